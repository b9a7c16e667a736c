"""Finds the documents that hold a phrase of an eval item.

Documents are never split into words. Each is boiled down to one byte, a *code*, for each letter or digit, and a phrase
is a substring of that. A sieve looks at every eighth position; what passes is checked against the real text.
"""

from __future__ import annotations

import bisect
import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from pretok_dagster.attributes.words import FEWEST_WORDS, fold, is_word_edge, phrases_of, words_of
from pretok_dagster.core.documents import counting_within

METHOD_VERSION = 2
LONGEST_QUOTE = 300

_PIECE_CHARACTERS = 1 << 14
_SAMPLES_AT_ONCE = 1 << 14
_CANDIDATES_AT_ONCE = 1 << 9
_LONG_PHRASE = 23  # The shortest that holds 16 codes from a multiple of 8, wherever it starts.
_MIXERS = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xC2B2AE3D27D4EB4F)


class EvalItem(NamedTuple):
    """Where a template wrote the prompt or the solution, `fields` has the record's texts that it may have printed."""

    name: str
    prompt: str
    solution: str
    fields: Sequence[str] = ()


class Overlap(NamedTuple):
    """The document at a position holds `text`, which is from the eval item of that name."""

    document: int
    item: str
    text: str


@dataclass
class _Evidence:
    """The phrases of one item in one document, and the first passage of them, as a span of codes."""

    start: int
    end: int
    phrases: set[int] = field(default_factory=set)


def unmatchable(items: Sequence[EvalItem]) -> list[str]:
    """The names of those that are too short to be looked for."""
    short = [item for item in items if len(words_of(item.prompt)) + len(words_of(item.solution)) < FEWEST_WORDS]
    found = phrases_of([(item.prompt, item.solution, item.fields) for item in short])
    return [item.name for item, phrases in zip(short, found, strict=True) if not phrases.spans]


class OverlapFinder:
    """An index of one eval."""

    def __init__(self, items: Sequence[EvalItem]) -> None:
        self._names = [item.name for item in items]
        letters, spans, offset = [], [np.empty((0, 2), np.int32)], 0
        codes = bytearray()
        for phrases in phrases_of([(item.prompt, item.solution, item.fields) for item in items]):
            letters.append(phrases.letters)
            codes += _codes_of_letters(phrases.letters)
            spans.append(np.array(phrases.spans, np.int32).reshape(-1, 2) + offset)
            offset += len(phrases.letters)
        self._phrase_counts = [len(item_spans) for item_spans in spans[1:]]

        self._letters = "".join(letters)
        self._owners = np.repeat(np.arange(len(items), dtype=np.int32), self._phrase_counts)
        self._starts, ends = np.concatenate(spans).T
        self._lengths = ends - self._starts
        del letters, spans
        long = self._lengths >= _LONG_PHRASE
        self._sieves = [
            _Sieve(bytes(codes), self._starts, self._lengths, np.flatnonzero(chosen).astype(np.int32), width)
            for chosen, width in ((long, 16), (~long, 8))
            if chosen.any()
        ]

    def find(self, documents: Sequence[Sequence[str]]) -> list[Overlap]:
        """The best overlap of each document that has one, in order. A document's texts are read as one."""
        block = _Block(documents)
        found: defaultdict[int, dict[int, _Evidence]] = defaultdict(dict)
        for sieve in self._sieves:
            for starts, phrases in sieve.search(block.codes):
                columns = starts, starts + self._lengths[phrases], phrases, self._owners[phrases]
                for start, end, phrase, item in zip(*(column.tolist() for column in columns), strict=True):
                    document = bisect.bisect(block.starts, start) - 1
                    if end > block.starts[document + 1]:
                        continue
                    evidence = found[document].get(item)
                    if evidence is None:
                        if not self._holds(*block.locate(start, end), phrase):
                            continue
                        evidence = found[document][item] = _Evidence(start, end)
                    evidence.phrases.add(phrase)
                    if start <= evidence.end and end >= evidence.start:
                        evidence.start, evidence.end = min(start, evidence.start), max(end, evidence.end)
        return [self._best(block, document, found[document]) for document in sorted(found) if found[document]]

    def _holds(self, text: str, start: int, end: int, phrase: int) -> bool:
        """Codes can collide, and know nothing of where words begin."""
        letters = self._letters[self._starts[phrase] : self._starts[phrase] + self._lengths[phrase]]
        return is_word_edge(text, start) and is_word_edge(text, end) and "".join(words_of(text[start:end])) == letters

    def _best(self, block: _Block, document: int, found: dict[int, _Evidence]) -> Overlap:
        """The item with the most phrases there, then the one with the fewest missing, then the first."""
        item = min(found, key=lambda item: (-len(found[item].phrases), self._phrase_counts[item], item))
        text, start, end = block.locate(found[item].start, found[item].end)
        return Overlap(document, self._names[item], text[start : min(end, start + LONGEST_QUOTE)])


class _Sieve:
    """Finds some phrases in codes, by way of the `width` codes at every `stride`th position."""

    def __init__(self, codes: bytes, starts: np.ndarray, lengths: np.ndarray, phrases: np.ndarray, width: int) -> None:
        starts, lengths = starts[phrases], lengths[phrases]
        self._width = width
        self._stride = min(8, int(lengths.min()) - width + 1)

        # Wherever a phrase lies, one of its first `stride` positions is sampled.
        bits = int(np.clip(len(phrases).bit_length() + 9, 16, 24))
        self._shift = np.uint64(64 - bits)
        self._marks = np.zeros(1 << bits, bool)
        for skipped in range(self._stride):
            self._marks[self._slots(self._keys(codes, starts + skipped))] = True

        heads = self._keys(codes, starts)
        self._head_marks = np.zeros(1 << bits, bool)
        self._head_marks[self._slots(heads)] = True
        order = np.lexsort((lengths, heads))
        order = order[np.append(True, (np.diff(heads[order]) != 0) | (np.diff(lengths[order]) != 0))]
        self._heads, self._head_lengths = heads[order], lengths[order]

        del heads, order
        hashes = _hashes(codes, starts, lengths)
        order = np.argsort(hashes, kind="stable")
        self._hashes, self._phrases = hashes[order], phrases[order]

    def search(self, codes: bytes) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Batches of positions, in order, and the phrase whose hash matches at each."""
        for starts in self._candidates(codes):
            chosen, heads = _join(self._keys(codes, starts), self._heads)
            starts = starts[chosen]
            chosen, phrases = _join(_hashes(codes, starts, self._head_lengths[heads]), self._hashes)
            yield starts[chosen], self._phrases[phrases]

    def _candidates(self, codes: bytes) -> Iterator[np.ndarray]:
        """Batches of the positions where a phrase may start."""
        step, last = _SAMPLES_AT_ONCE * self._stride, len(codes) - self._width
        for first in range(0, last + 1, step):
            keys = self._keys(codes, slice(first, min(first + step, last + 1), self._stride))
            passed = first + self._stride * np.flatnonzero(self._marks.take(self._slots(keys)))
            starts = (passed[:, None] + np.arange(1 - self._stride, 1)).ravel()
            starts = starts[starts >= 0]
            starts = starts[self._head_marks.take(self._slots(self._keys(codes, starts)))]
            for batch in range(0, len(starts), _CANDIDATES_AT_ONCE):
                yield starts[batch : batch + _CANDIDATES_AT_ONCE]

    def _keys(self, codes: bytes, positions: np.ndarray | slice) -> np.ndarray:
        """A hash of the `width` codes at each position."""
        eights = np.ndarray(len(codes) - 7, np.uint64, codes, strides=(1,))
        keys = eights[positions] * _MIXERS[0]
        if self._width > 8:
            keys += eights[8:][positions] * _MIXERS[1]
        return keys

    def _slots(self, keys: np.ndarray) -> np.ndarray:
        return (keys >> self._shift).view(np.int64)


def _hashes(codes: bytes, starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    spans = zip(starts.data, (starts + lengths).data, strict=True)
    return np.fromiter((hash(codes[start:end]) for start, end in spans), np.int64, len(starts))


def _join(keys: np.ndarray, ordered: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every pair of positions at which `keys` and `ordered` are equal."""
    firsts = ordered.searchsorted(keys)
    counts = ordered.searchsorted(keys, "right") - firsts
    return np.arange(len(keys)).repeat(counts), firsts.repeat(counts) + counting_within(counts)


class _Block:
    """The codes of some documents, end to end, and the way back to their text. Long texts are coded in pieces."""

    def __init__(self, documents: Sequence[Sequence[str]]) -> None:
        texts = ["\n".join(document) for document in documents]
        firsts = [range(0, len(text), _PIECE_CHARACTERS) for text in texts]
        self._pieces = [(text, first) for text, its in zip(texts, firsts, strict=True) for first in its]
        codes = [_codes_of(text[first : first + _PIECE_CHARACTERS]) for text, first in self._pieces]
        self._piece_starts = [0, *itertools.accumulate(map(len, codes))]
        self.starts = [self._piece_starts[piece] for piece in itertools.accumulate(map(len, firsts), initial=0)]
        self.codes = b"".join(codes)
        self._counted = -1, np.empty(0)

    def locate(self, start: int, end: int) -> tuple[str, int, int]:
        """The text that a span of codes came from, and the span in it."""
        text, first = self._character_of(start)
        return text, first, self._character_of(end - 1)[1] + 1

    def _character_of(self, code: int) -> tuple[str, int]:
        piece = bisect.bisect(self._piece_starts, code) - 1
        text, first = self._pieces[piece]
        if self._counted[0] != piece:
            self._counted = piece, _WIDTHS.take(_points(text[first : first + _PIECE_CHARACTERS])).cumsum(dtype=int)
        return text, first + int(self._counted[1].searchsorted(code - self._piece_starts[piece], "right"))


# Each character's code and its number of letters, filled in as characters are met. A code of 0 is no letter, and
# `_SPELL_OUT` is a character that is new, or that stands for several letters.
_SPELL_OUT = 255
_CODES = np.full(0x110000, _SPELL_OUT, np.uint8)
_WIDTHS = np.zeros(0x110000, np.uint8)


def _points(text: str) -> np.ndarray:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")


def _codes_of_letters(letters: str) -> bytes:
    points = _points(letters)
    return np.where(points < 128, points, 128 + points % 127).astype(np.uint8).tobytes()


def _learn(point: int) -> bytes:
    codes = _codes_of_letters(fold(chr(point)))
    _WIDTHS[point] = len(codes)
    _CODES[point] = _SPELL_OUT if len(codes) > 1 else sum(codes)
    return codes


_ASCII_CODES = b"".join(_learn(point) or b"\0" for point in range(128)).ljust(256, b"\0")
_ASCII_GAPS = bytes(point for point in range(128) if not _ASCII_CODES[point])


def _codes_of(text: str) -> bytes:
    if text.isascii():
        return text.encode().translate(_ASCII_CODES, _ASCII_GAPS)
    points = _points(text)
    table_codes = _CODES.take(points)
    codes = table_codes.tobytes().translate(None, b"\0")
    if _SPELL_OUT not in codes:
        return codes
    unusual = points[table_codes == _SPELL_OUT].tolist()
    spelled = {point: _learn(point) for point in set(unusual)}
    between = codes.split(bytes([_SPELL_OUT]))
    return b"".join(itertools.chain(*zip(between, map(spelled.__getitem__, unusual), strict=False), between[-1:]))
