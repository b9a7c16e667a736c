"""The lines or the paragraphs of some pages, as one Arrow array."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


@dataclass(frozen=True)
class Lines:
    """`page` has the number of each line's page, of which there are `pages`."""

    text: pa.Array
    page: np.ndarray
    pages: int

    @classmethod
    def split(cls, texts: pa.Array, separator: str) -> Lines:
        lists = pc.split_pattern(texts, separator)
        page = np.repeat(np.arange(len(texts), dtype=np.int32), np.diff(lists.offsets.to_numpy()))
        return cls(lists.values, page, len(texts))

    @cached_property
    def chars(self) -> np.ndarray:
        return pc.utf8_length(self.text).to_numpy()

    @cached_property
    def is_repeat(self) -> np.ndarray:
        """Whether an earlier line of its page is the same."""
        ids = self.text.dictionary_encode().indices.to_numpy()
        # Sorted by text and then by place, equal lines of a page stand together.
        keys = ids.astype(np.int64) << 32
        keys |= np.arange(len(ids), dtype=np.int32)
        keys.sort()
        rows = keys.astype(np.int32)
        ids, pages = ids[rows], self.page[rows]
        is_repeat = np.zeros(len(rows), bool)
        is_repeat[rows[1:]] = (ids[1:] == ids[:-1]) & (pages[1:] == pages[:-1])
        return is_repeat

    @property
    def is_last(self) -> np.ndarray:
        return np.append(self.page[1:] != self.page[:-1], True)

    def only(self, wanted: np.ndarray) -> Lines:
        return self if wanted.all() else Lines(self.text.filter(pa.array(wanted)), self.page[wanted], self.pages)

    def match(self, pattern: str) -> np.ndarray:
        """The pattern is RE2's, which takes linear time."""
        return np.asarray(pc.match_substring_regex(self.text, pattern))

    def count(self, wanted: np.ndarray | None = None) -> np.ndarray:
        """For each page, how many of its lines are `wanted`, or how many it has."""
        return np.bincount(self.page if wanted is None else self.page[wanted], minlength=self.pages)

    def count_chars(self, wanted: np.ndarray) -> np.ndarray:
        return np.bincount(self.page[wanted], self.chars[wanted], self.pages)
