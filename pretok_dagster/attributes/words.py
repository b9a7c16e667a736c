"""What a word is, and which phrases of an eval item give it away."""

from __future__ import annotations

import functools
import itertools
import json
import re
import sys
import unicodedata
from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

GRAM_WORDS = 13
FEWEST_WORDS = 8
FEWEST_TELLING_WORDS = 4
TEMPLATE_PROMPTS = 3

# Where words are not spaced, a usual word's worth of characters counts as one.
HAN_AND_KANA = "\u3005-\u3007\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
THAI_AND_KIN = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"
_WORD = re.compile(f"[^ {HAN_AND_KANA}{THAI_AND_KIN}]+|[{HAN_AND_KANA}]{{1,2}}|[{THAI_AND_KIN}]{{1,4}}")
_SPACED_PAIR = re.compile(f"[^ {HAN_AND_KANA}{THAI_AND_KIN}]{{2}}")
# An apostrophe and some parts of emoji, which Unicode files under letters and marks.
_NO_LETTER = re.compile("[\u02bc\u20e3\ufe00-\ufe0f]")

_RECITED = re.compile(
    "zero|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|(thir|four|fif|six|seven|eigh|nine)teen"
    "|(twen|thir|for|fif|six|seven|eigh|nine)ty|(mon|tues|wednes|thurs|fri|satur|sun)day"
    "|january|february|march|april|may|june|july|august|september|october|november|december"
)
_IMPORT = re.compile(
    r"^[ \t]*(?:(?:from [\w.]+ )?import (?:\([^()]*\)|(?:static )?[\w.*]+(?: as \w+)?(?:, ?[\w.]+(?: as \w+)?)*;?)"
    r"|import .*['\"];?|#include ?[<\"].*|(?:using|use|package) (?:namespace )?[\w.:*]+(?:\{.*\})?;)[ \t\r]*$",
    re.MULTILINE,
)
_LICENCE = re.compile(
    "spdx license identifier|all rights reserved|licensed under the|licensed to the apache|apache org licenses"
    "|obtain a copy of the license|unless required by applicable law|see the license for the specific"
    "|permission is hereby granted|the above copyright notice|software is provided (as is|by the)"
    "|is free software you can|distributed in the hope that|received a copy of the gnu|use of this source code is"
    "|redistribution and use in source|endorse or promote products|subject to the terms of the mozilla"
)
_COMMENT_MARK = re.compile(r"\s*(#|//|/?\*|--|;)")
_DOCSTRING = re.compile(r"(\"\"\"|''').*?\1", re.DOTALL)
_HIDDEN_BY_ESCAPE = re.compile(r"\\[nrtu]")
_ESCAPE = re.compile(r"\\([nrt\\]|u[0-9a-fA-F]{4}(?:\\u[dD][c-fC-F][0-9a-fA-F]{2})?)")
_MOST_ESCAPES = 3
"""JSON text may stand in JSON text."""
_ANSWER_LABELS = ("", "a", "answer", "assistant", "output", "response", "solution")


@functools.cache
def fold(character: str) -> str:
    """The letters and digits that a character stands for, without case or accents. Often none."""
    if unicodedata.category(character)[0] not in "LNM" or _NO_LETTER.match(character):
        return ""
    plain = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", character).casefold())
    kept = (part for part in plain if unicodedata.category(part)[0] in "LNM" and not unicodedata.combining(part))
    return unicodedata.normalize("NFC", "".join(kept).replace("ı", "i"))


class _Spacing(dict[int, str]):
    """A table for `str.translate` that folds letters and turns whatever parts two words into a space."""

    def __missing__(self, point: int) -> str:
        character = chr(point)
        self[point] = fold(character) or ("" if unicodedata.combining(character) else " ")
        return self[point]


_SPACING = _Spacing()


def spaced(text: str) -> str:
    """Folded, with a space for whatever parts two words."""
    return text.translate(_SPACING)


def words_of(text: str) -> list[str]:
    plain = spaced(text)
    return plain.split() if plain.isascii() else _WORD.findall(plain)


def with_unescaped(texts: Sequence[str]) -> Sequence[str]:
    """And each one that has JSON's escapes as it reads without them, since `\\n` would join a letter to a word."""
    found = list(texts)
    for text in texts:
        for _ in range(_MOST_ESCAPES):
            if "\\" not in text or not _HIDDEN_BY_ESCAPE.search(text):
                break
            found.append(text := _ESCAPE.sub(_unescaped, text))
    return found


def _unescaped(escape: re.Match[str]) -> str:
    if escape[1] in "nrt":
        return "\n"
    return json.loads(f'"{escape[0]}"').encode(errors="replace").decode()


def is_word_edge(text: str, position: int) -> bool:
    before, after = text[max(position - 1, 0) : position], text[position : position + 1]
    return not _SPACED_PAIR.match(before.translate(_SPACING)[-1:] + after.translate(_SPACING)[:1])


class Phrases(NamedTuple):
    """Slices of `letters`, which is folded text without its spaces. A document that holds one holds the item."""

    letters: str
    spans: list[tuple[int, int]]


class _Part:
    """A prompt or a solution. Its stock words are those of import lines and licence notices.

    All of an eval's are held at once, so they keep no Python object of their own for each word.
    """

    def __init__(self, text: str) -> None:
        self.words: list[str] = []
        self.stock = bytearray()
        for words, stock in _passages(text):
            self.words += map(sys.intern, words)
            self.stock += bytes([stock]) * len(words)
        self.letters = "".join(self.words)
        self.edges = array("I", itertools.accumulate(map(len, self.words), initial=0))
        self.gram_words = max(FEWEST_WORDS, min(GRAM_WORDS, len(self.words)))
        grams = zip(self.edges, self.edges[self.gram_words :], strict=False)
        self.gram_hashes = array("q", [hash(self.letters[start:end]) for start, end in grams])
        self.docstrings = list(_docstrings(text))
        self.docstring_hashes = array("q", [hash("".join(self.words[start:end])) for start, end in self.docstrings])

    def spans(self, template: set[int], *, is_prompt: bool, given: set[str] | None = None) -> list[tuple[int, int]]:
        """The n-grams and the unbroken runs of the part's own words, or failing those all of it.

        Where only the `given` words are the record's, a span must have enough of those.
        """
        own = [not stock for stock in self.stock]
        for first, gram in enumerate(self.gram_hashes):
            if gram in template:
                own[first : first + self.gram_words] = [False] * self.gram_words
        runs = [run.span() for run in re.finditer(b"\1+", bytes(own))]
        telling = [word if _is_telling(word) else "" for word in self.words]
        found = [
            (first, first + GRAM_WORDS)
            for start, end in runs
            for first in range(start, end - GRAM_WORDS + 1)
            if len({"", *telling[first : first + GRAM_WORDS]}) > FEWEST_TELLING_WORDS
        ]
        # Long runs are matched whole too, which finds them when the words inside have been run together.
        wholes = [(start, end) for start, end in runs if not found or end - start > GRAM_WORDS]
        for (start, end), docstring in zip(self.docstrings, self.docstring_hashes, strict=True):
            if docstring not in template and all(own[start:end]):
                wholes.append((start, end))
        found += [(start, end) for start, end in wholes if _stands_alone(self.words[start:end])]
        if given is not None:
            found = [span for span in found if sum(map(given.__contains__, self.words[slice(*span)])) >= FEWEST_WORDS]
        if not found and (not all(self.stock) if is_prompt else any(own)) and _stands_alone(self.words):
            found = [(0, len(self.words))]
        return [(self.edges[start], self.edges[end]) for start, end in dict.fromkeys(found)]


class _Half:
    """An item's prompt or solution. Of one that a template wrote, `printed` has the record's own texts in it."""

    def __init__(self, text: str, fields: Sequence[str]) -> None:
        self.whole = _Part(text)
        known = set(self.whole.words)
        # A filter of the template may have changed a few of a field's words.
        printed = [
            field for field in fields if 2 * sum(word in known for word in words_of(field)) > len(words_of(field))
        ]
        self.printed = [] if text in fields else [_Part(field) for field in printed]
        self.own_text = "\n".join(printed) if self.printed else text
        self.own = _Part(self.own_text) if self.printed else self.whole

    def phrases(self, template: set[int], *, is_prompt: bool) -> Iterator[Phrases]:
        given = set(self.own.words) if self.printed else None
        yield Phrases(self.whole.letters, self.whole.spans(template, is_prompt=is_prompt, given=given))
        for part in [self.own, *self.printed] if self.printed else ():
            yield Phrases(part.letters, part.spans(template, is_prompt=is_prompt and part is self.own))


def phrases_of(items: Sequence[tuple[str, str, Sequence[str]]]) -> Iterator[Phrases]:
    """Of an eval's prompts, solutions and templates' fields. Only an item under `FEWEST_WORDS` in all has none."""
    halves = [(_Half(prompt, fields), _Half(solution, fields)) for prompt, solution, fields in items]
    template = _template_grams(halves)
    for prompt, solution in halves:
        found = [*prompt.phrases(template, is_prompt=True), *solution.phrases(template, is_prompt=False)]
        wholes = []
        if not any(phrases.spans for phrases in found):
            for asked, answer in dict.fromkeys([(prompt.whole, solution.whole), (prompt.own, solution.own)]):
                if len(asked.words) + len(answer.words) >= FEWEST_WORDS:
                    wholes += [asked.letters + label + answer.letters for label in _ANSWER_LABELS]
        if solution.own.words and prompt.own.docstrings:
            # A short function, copied without its docstring, keeps no n-gram of either part.
            function = words_of(_IMPORT.sub("", _DOCSTRING.sub(" ", prompt.own_text))) + solution.own.words
            wholes += ["".join(function)] if _stands_alone(function) else []
        letters, spans = "", []
        for phrases in [*found, *(Phrases(whole, [(0, len(whole))]) for whole in wholes)]:
            spans += [(len(letters) + start, len(letters) + end) for start, end in phrases.spans]
            letters += phrases.letters
        yield Phrases(letters, spans)


def _template_grams(items: Sequence[tuple[_Half, _Half]]) -> set[int]:
    """Hashes of the n-grams that many items share. Items with one prompt count once, so copies make no template."""
    by_prompt: defaultdict[str, array[int]] = defaultdict(lambda: array("q"))
    for prompt, solution in items:
        for part in (part for half in (prompt, solution) for part in {half.whole, half.own, *half.printed}):
            by_prompt[prompt.whole.letters or solution.whole.letters] += part.gram_hashes + part.docstring_hashes
    hashes = np.fromiter(itertools.chain.from_iterable(map(set, by_prompt.values())), np.int64)
    distinct, prompts = np.unique(hashes, return_counts=True)
    return set(distinct[prompts >= TEMPLATE_PROMPTS].tolist())


def _docstrings(text: str) -> Iterator[tuple[int, int]]:
    """The span of words in each triple-quoted string. In a coding task that is the task, and it travels alone."""
    position = end = 0
    for docstring in _DOCSTRING.finditer(text):
        start = end + len(words_of(text[position : docstring.start()]))
        position, end = docstring.end(), start + len(words_of(docstring[0]))
        yield start, end


def _passages(text: str) -> Iterator[tuple[list[str], bool]]:
    """The words of each paragraph, comment or import statement, and whether they are stock."""
    position = 0
    for statement in _IMPORT.finditer(text):
        yield from _paragraphs(text[position : statement.start()])
        yield words_of(statement[0]), True
        position = statement.end()
    yield from _paragraphs(text[position:])


def _paragraphs(text: str) -> Iterator[tuple[list[str], bool]]:
    lines = [(words_of(line), bool(_COMMENT_MARK.match(line))) for line in text.splitlines()]
    for _, paragraph in itertools.groupby(lines, lambda line: (bool(line[0]), line[1])):
        words = [word for line_words, _ in paragraph for word in line_words]
        yield words, bool(_LICENCE.search(" ".join(words)))


@functools.lru_cache(1 << 16)
def _is_telling(word: str) -> bool:
    return len(word) > 1 and not word.isdecimal() and not _RECITED.fullmatch(word)


def _stands_alone(words: Sequence[str]) -> bool:
    """Whether some words are enough to be matched whole, and are more than a count, an alphabet or a calendar."""
    if len(words) < FEWEST_WORDS:
        return False
    if any(map(_is_telling, words)):
        return True
    values = [int(word[-18:]) if word.isdecimal() else ord(word) if len(word) == 1 else 0 for word in words]
    return len({after - before for before, after in itertools.pairwise(values)}) > 1
