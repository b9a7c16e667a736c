"""The words of some texts, as arrays with a row for each word."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pretok_dagster.attributes.rules.characters import (
    DIGIT,
    LETTER,
    NO_PUNCTUATION,
    SPACE,
    TERMINAL,
    code_points,
    has,
    kinds_of,
)
from pretok_dagster.attributes.rules.splitting import MARGIN, word_spans

COUNTS = ("all", "alphabetic", "plain", "plain_chars")
"""The columns of `Words.counts`. A plain word is one that is more than punctuation."""


class Words:
    """The words of text `i` are the rows from `bounds[i]` up to `bounds[i + 1]`. Equal words have equal `ids`."""

    def __init__(self, texts: Sequence[str]) -> None:
        points = code_points(" ".join([MARGIN, *texts, MARGIN]))
        kinds = kinds_of(points)
        starts, ends = word_spans(points, kinds)
        self.chars = np.fromiter(map(len, texts), np.int64, len(texts))
        self.bounds = np.searchsorted(starts, np.cumsum(np.append(len(MARGIN), self.chars + 1)))
        self.chars_before = np.zeros(len(starts) + 1, np.int32)
        """The sum of the lengths of all earlier words."""
        np.cumsum(ends - starts, out=self.chars_before[1:])
        buffers = [None, pa.py_buffer(self.chars_before * 4), pa.py_buffer(points.compress(~has(kinds, SPACE)))]
        encoded = pa.Array.from_buffers(pa.binary(), len(starts), buffers).dictionary_encode()
        self.ids, self._distinct = encoded.indices.to_numpy(), encoded.dictionary

    def text_of_each(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.chars), dtype=np.int32), np.diff(self.bounds))

    def counts(self) -> np.ndarray:
        """A row for each text, with the columns `COUNTS`."""
        is_plain = has(self._kinds, NO_PUNCTUATION)
        columns = has(self._kinds, LETTER), is_plain, np.diff(self.chars_before) * is_plain
        return np.column_stack([np.diff(self.bounds), *map(self._sums, columns)])

    def sentence_breaks(self) -> np.ndarray:
        """For each text, how often a word with a letter or a digit is the first such after the end of a sentence."""
        is_stop = has(self._kinds, TERMINAL) & (np.diff(self.chars_before) == 1)
        rows = np.flatnonzero(is_stop | has(self._kinds, LETTER | DIGIT))
        texts, is_stop = self.text_of_each()[rows], is_stop[rows]
        starts = is_stop[:-1] & ~is_stop[1:] & (texts[:-1] == texts[1:])
        return np.bincount(texts[1:][starts], minlength=len(self.chars))

    def different_among(self, wanted: Sequence[str]) -> np.ndarray:
        """How many of the `wanted` words each text has."""
        encoded = pa.array([word.encode("utf-32-le") for word in wanted], pa.binary())
        rows = np.flatnonzero(np.asarray(pc.is_in(self._distinct, encoded)).take(self.ids))
        pairs = np.unique(self.text_of_each()[rows].astype(np.int64) << 32 | self.ids[rows])
        return np.bincount(pairs >> 32, minlength=len(self.chars))

    @cached_property
    def _kinds(self) -> np.ndarray:
        """For each word, the kinds of all its characters together."""
        if not len(self.ids):
            return np.zeros(0, np.uint16)
        _, offsets, data = self._distinct.buffers()
        starts = np.frombuffer(offsets, np.int32, len(self._distinct) + 1) // 4
        return np.bitwise_or.reduceat(kinds_of(np.frombuffer(data, "<u4", starts[-1])), starts[:-1]).take(self.ids)

    def _sums(self, values: np.ndarray) -> np.ndarray:
        sums, has_words = np.zeros(len(self.chars), np.int64), np.diff(self.bounds) > 0
        sums[has_words] = np.add.reduceat(values, self.bounds[:-1][has_words], dtype=np.int32)
        return sums
