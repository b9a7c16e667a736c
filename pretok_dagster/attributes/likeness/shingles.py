"""Hashes of the word 5-grams of folded text. No word is ever a Python object.

Where words are not spaced, a shingle starts at every character and holds five usual words' worth of them. Cutting such
text into words first would let one added character shift all that follow.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

import numpy as np

from pretok_dagster.attributes.words import HAN_AND_KANA, THAI_AND_KIN, spaced
from pretok_dagster.core.documents import counting_within, offsets_of

SHINGLE_WORDS = 5

# A unit is a spaced word, or one character of a script without spaces. Its width is in quarters of a word.
_WORD_WIDTH = 4
_SHINGLE_WIDTH = SHINGLE_WORDS * _WORD_WIDTH
# Folded text has no capitals, so one before a character can say how wide it is.
_HAN_MARK, _THAI_MARK = "H", "T"
_WIDTHS = np.full(256, _WORD_WIDTH, np.int64)
_WIDTHS[[ord(_HAN_MARK), ord(_THAI_MARK)]] = 2, 1

_ASCII_FOLDING = "".join(spaced(chr(point)) for point in range(128)).encode() + bytes(range(128, 256))
_BEYOND_ASCII = re.compile("[^\0-\x7f][^a-z]*")
_BYTE_MASKS = np.array([2 ** (8 * count) - 1 for count in range(9)], np.uint64)
_BASE = 0x9E3779B97F4A7C15
_INVERSE_BASE = pow(_BASE, -1, 2**64)


class _Units(dict[int, str]):
    """A table for `str.translate` that folds, and sets apart each character of a script without spaces."""

    def __missing__(self, point: int) -> str:
        han_apart = re.sub(f"[{HAN_AND_KANA}]", rf" {_HAN_MARK}\g<0> ", spaced(chr(point)))
        self[point] = re.sub(f"[{THAI_AND_KIN}]", rf" {_THAI_MARK}\g<0> ", han_apart)
        return self[point]


_UNITS = _Units()


def folded(text: str) -> bytes:
    """The units of a text in UTF-8, with spaces between them."""
    data = text.encode(errors="replace").translate(_ASCII_FOLDING)
    if text.isascii():
        return data
    return _BEYOND_ASCII.sub(lambda run: run[0].translate(_UNITS), data.decode()).encode()


def overlapping_pieces(text: bytes, size: int) -> Iterator[bytes]:
    """Of a folded text. Together they have its shingles."""
    overlap, start = b"", 0
    while start < len(text):
        end = text.find(b" ", start + size) + 1 or len(text)
        yield (piece := overlap + text[start:end])
        overlap, start = b" ".join([*piece.rsplit(None, _SHINGLE_WIDTH)[-_SHINGLE_WIDTH:], b""]), end


def shingles(texts: Sequence[bytes], words: int = SHINGLE_WORDS) -> tuple[np.ndarray, np.ndarray]:
    """Of some folded texts: which text each shingle is from, and its hash. A text too short for one is one itself."""
    data = b" ".join([b"", *texts, b" " * 8])
    codes = np.frombuffer(data, np.uint8)
    is_letter = codes != ord(" ")
    starts, ends = (np.flatnonzero(is_letter[1:] != is_letter[:-1]) + 1).reshape(-1, 2).T.copy()
    edges = starts.searchsorted(offsets_of([len(text) + 1 for text in texts]))
    owners = np.repeat(np.arange(len(texts)), np.diff(edges))

    if _HAN_MARK.encode() in data or _THAI_MARK.encode() in data:
        widths = offsets_of(_WIDTHS[codes[starts]])
        afters = widths.searchsorted(widths[:-1] + words * _WORD_WIDTH)
    else:
        afters = np.arange(words, len(starts) + words)
    has_words = edges[1:] > edges[:-1]
    firsts = edges[:-1][has_words]
    afters[firsts] = np.minimum(afters[firsts], edges[1:][has_words])
    whole = np.flatnonzero(afters <= edges[1:][owners])

    # A polynomial over the units' hashes, taken for any stretch from two running sums.
    sums = np.zeros(len(starts) + 1, np.uint64)
    np.cumsum(_unit_hashes(data, starts, ends) * _powers(_BASE, len(starts)), out=sums[1:])
    hashes = (sums[afters[whole]] - sums[whole]) * _powers(_INVERSE_BASE, len(starts))[whole]
    return owners[whole], mixed(hashes)


def mixed(values: np.ndarray) -> np.ndarray:
    """The finalizer of SplitMix64: each bit of a value bears on every bit of its result."""
    values = values ^ (values >> 30)
    values *= 0xBF58476D1CE4E5B9
    values ^= values >> 27
    values *= 0x94D049BB133111EB
    values ^= values >> 31
    return values


def _unit_hashes(data: bytes, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Eight bytes at a time. Most words have no more."""
    eights = np.ndarray(len(data) - 7, "<u8", data, strides=(1,))

    def read(firsts: np.ndarray, limits: np.ndarray) -> np.ndarray:
        return mixed(eights[firsts] & _BYTE_MASKS[np.minimum(limits - firsts, 8)])

    hashes = read(starts, ends)
    long = np.flatnonzero(ends - starts > 8)
    counts = (ends[long] - starts[long] - 1) // 8
    steps = counting_within(counts) + 1
    rest = read(np.repeat(starts[long], counts) + 8 * steps, np.repeat(ends[long], counts))
    hashes[long] += np.add.reduceat(mixed(rest + steps.astype(np.uint64)), offsets_of(counts)[:-1])
    return hashes


def _powers(base: int, count: int) -> np.ndarray:
    return np.cumprod(np.full(count, base, np.uint64))
