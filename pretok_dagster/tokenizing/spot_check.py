"""Compare a fixed share of the fast engine's ids, the very ones that are stored, with the reference's."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pretok_dagster.core.documents import offsets_of

if TYPE_CHECKING:
    from pretok_dagster.tokenizing.encoder import Engines, Flat

CHECKED_SHARE = 0.001
_EXCERPT_CHARS = 1000  # the reference is slower on longer texts, and shorter ones cost more to pick
_EDGE_TOKENS = 16  # may differ where an excerpt was cut from its text
_WINDOW_TOKENS = 2**15
_MAX_SPELLED_CHARS = 2**18
_GOLDEN_STEP = 0.6180339887498949  # spreads any number of spots evenly
_WORD_END = re.compile(r"(?<=[^\W\d_])[\s，。]")


class EngineMismatch(Exception):
    """The fast engine gave other ids than the reference. The shard is redone on the reference."""


class _Sample(NamedTuple):
    """`text[start:end]` goes to the reference. `ids` are those of the whole text, which is at `position`."""

    position: int
    text: str
    ids: np.ndarray
    start: int
    end: int


class SpotCheck:
    """Serves one block. Short texts are compared whole, and long ones by excerpts."""

    def __init__(self, engines: Engines) -> None:
        self._engines = engines
        self._credit = 1.0

    def check(self, texts: Sequence[str], flat: Flat, parse_special: bool) -> int:
        """How many characters the reference encoded. Raises EngineMismatch."""
        offsets = offsets_of([len(text) for text in texts])
        self._credit += offsets[-1] * CHECKED_SHARE
        if not offsets[-1] or self._credit <= 0:
            return 0
        # Some faults strike only long texts. So the longest is always taken, at its end, and spelled out whole.
        longest = int(np.diff(offsets).argmax())
        samples = [self._sample(texts, flat, longest, len(texts[longest]))]
        spot = 0.0
        while self._credit > 0:
            spot = (spot + _GOLDEN_STEP) % 1
            character = int(spot * offsets[-1])
            position = int(np.searchsorted(offsets, character, side="right")) - 1
            samples.append(self._sample(texts, flat, position, character - int(offsets[position])))

        excerpts = [sample.text[sample.start : sample.end] for sample in samples]
        expected = self._engines.encode_reference(excerpts, parse_special)
        doubted = {sample.text: sample.ids for sample in _not_held(samples, expected)}
        text, ids = texts[longest], flat.at(longest)
        must_spell = _EXCERPT_CHARS < len(text) <= _MAX_SPELLED_CHARS
        # The reference's own ids show whether this tokenizer's ids spell their text at all.
        if must_spell and self._spells(expected.at(0), excerpts[0]) and not self._spells(ids, text):
            doubted[text] = ids
        # An excerpt can differ through no fault, as can a normalized text. The whole text settles it.
        for text, ids in doubted.items():
            if not np.array_equal(ids, self._engines.encode_reference([text], parse_special).ids):
                raise EngineMismatch
        return sum(map(len, [*excerpts, *doubted]))

    def _sample(self, texts: Sequence[str], flat: Flat, position: int, near: int) -> _Sample:
        """An excerpt starts where a word ends or, if none does, with the text."""
        text = texts[position]
        start, end = 0, min(len(text), _EXCERPT_CHARS)
        earliest = min(near, len(text) - _EXCERPT_CHARS)
        if earliest > 0 and (word_end := _WORD_END.search(text, earliest, earliest + _EXCERPT_CHARS // 2)):
            start, end = word_end.start(), earliest + _EXCERPT_CHARS
        self._credit -= end - start
        return _Sample(position, text, flat.at(position), start, end)

    def _spells(self, ids: np.ndarray, text: str) -> bool:
        """Perhaps behind the space that the tokenizer adds."""
        spelled, data = self._engines.token_bytes.joined(ids), text.encode()
        return spelled in (data, b" " + data)


def _not_held(samples: Sequence[_Sample], expected: Flat) -> Iterator[_Sample]:
    """Those whose text's ids do not hold the ids of their excerpt. A text's ids are searched once, in order."""
    searched, found = None, 0
    for at, sample in sorted(enumerate(samples), key=lambda pair: (pair[1].position, pair[1].start)):
        position, text, ids, start, end = sample
        inner = expected.at(at)[_EDGE_TOKENS if start else 0 : -_EDGE_TOKENS if end < len(text) else None]
        if start == 0:
            holds = np.array_equal(ids if end == len(text) else ids[: len(inner)], inner)
        elif end == len(text):
            holds = np.array_equal(ids[len(ids) - len(inner) :], inner)
        else:
            searched, found = position, _find(ids, inner, found if searched == position else 0)
            holds = found >= 0
        if not holds:
            searched = None
            yield sample


def _find(ids: np.ndarray, wanted: np.ndarray, first: int) -> int:
    """Where `wanted` first stands in `ids`, from `first` on, or -1."""
    data = wanted.astype(ids.dtype).tobytes()
    for window in range(first, len(ids), _WINDOW_TOKENS):
        if (at := ids[window : window + _WINDOW_TOKENS + len(wanted)].tobytes().find(data)) >= 0:
            return window + at // ids.itemsize
    return -1
