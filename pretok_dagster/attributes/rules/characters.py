"""Text as an array of code points, and what kind of character each is."""

import unicodedata

import numpy as np

SPACE, LETTER, LOWER, UPPER, DIGIT, QUOTE, OPENS, CLOSES, SYMBOL, TERMINAL, NO_PUNCTUATION, UNSPACED, _KNOWN = (
    1 << bit for bit in range(13)
)
"""A character's kind is a sum of these. One that `OPENS` or `CLOSES` is split from the start or the end of a word."""

TERMINALS = ".!?։؝؞؟۔܀܁܂߹।॥።፧፨᙮᠃᠉‼‽⁇⁈⁉⸮꓿꘎꘏。﹒﹖﹗．！？｡"
"""What ends a sentence."""

_QUOTES = "'\"”“`‘´’‚,„»«「」『』（）〔〕【】《》〈〉⟦⟧"
_SEPARATORS = "…,:;!?¿؟¡()[]{}<>_#*&。？！，、；：～·।،۔؛٪—–"
_PUNCTUATION = "!\"#$%&'()*+,-./:;<=>?@[\\]^_`{|}~«´»–—’“”„…∶━►、〈〉《》「」【】％（），：；～" + TERMINALS
"""What datatrove takes for punctuation. A bullet, an opening single quote and an emoji are words to it."""
_UNSPACED = ((0xE00, 0xFFF), (0x1000, 0x109F), (0x1780, 0x17FF), (0x3040, 0x30FF), (0x3400, 0x9FFF), (0x20000, 0x3FFFF))
"""Thai, Lao and Tibetan; Burmese; Khmer; kana; and Han."""

_kinds = np.zeros(0x110000, np.uint16)
"""Filled as characters are met, since all of Unicode would take each worker seconds."""


def code_points(text: str) -> np.ndarray:
    return np.frombuffer(text.encode("utf-32-le"), "<u4")


def kinds_of(points: np.ndarray) -> np.ndarray:
    kinds = _kinds.take(points)
    if kinds.all():
        return kinds
    for point in np.unique(points[kinds == 0]).tolist():
        _kinds[point] = _kind_of(chr(point))
    return _kinds.take(points)


def has(kinds: np.ndarray, any_of: int) -> np.ndarray:
    return kinds & any_of != 0


def _kind_of(character: str) -> int:
    category, is_letter = unicodedata.category(character), character.isalpha()
    stands_alone = character in _QUOTES + _SEPARATORS or category == "So"
    traits = {
        SPACE: character.isspace(),
        LETTER: is_letter,
        # A letter of a script without case is both.
        LOWER: is_letter and not character.isupper(),
        UPPER: is_letter and not character.islower(),
        DIGIT: "0" <= character <= "9",
        QUOTE: character in _QUOTES,
        OPENS: stands_alone or character in "§%=+" or category == "Sc",
        CLOSES: stands_alone,
        SYMBOL: category == "So" or character == "…",
        TERMINAL: character in TERMINALS,
        NO_PUNCTUATION: not (character in _PUNCTUATION or category == "Cc" or character.isspace()),
        UNSPACED: any(first <= ord(character) <= last for first, last in _UNSPACED),
    }
    return _KNOWN + sum(kind for kind, holds in traits.items() if holds)
