"""The lines of some pages, as one Arrow array."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pretok_dagster.core.documents import offsets_of


@dataclass(frozen=True)
class Lines:
    """`page` has the number of each line's page, of which there are `pages`."""

    text: pa.Array
    page: np.ndarray
    pages: int

    @classmethod
    def split(cls, texts: Sequence[str]) -> Lines:
        """Several times as fast as Arrow's `split_pattern`."""
        encoded = [text.encode() + b"\n" for text in texts]
        breaks = np.flatnonzero(np.frombuffer(data := b"".join(encoded), np.uint8) == ord("\n"))
        offsets = np.append(0, breaks - np.arange(len(breaks))).astype(np.int32)
        lines = pa.StringArray.from_buffers(len(breaks), pa.py_buffer(offsets), pa.py_buffer(data.replace(b"\n", b"")))
        counts = np.diff(breaks.searchsorted(offsets_of(list(map(len, encoded)))))
        return cls(lines, np.repeat(np.arange(len(texts), dtype=np.int32), counts), len(texts))

    @cached_property
    def chars(self) -> np.ndarray:
        return pc.utf8_length(self.text).to_numpy()

    def only(self, wanted: np.ndarray) -> Lines:
        return self if wanted.all() else Lines(self.text.filter(pa.array(wanted)), self.page[wanted], self.pages)

    def match(self, pattern: str) -> np.ndarray:
        """The pattern is RE2's, which takes linear time."""
        return np.asarray(pc.match_substring_regex(self.text, pattern))

    def count(self, wanted: np.ndarray | None = None) -> np.ndarray:
        """For each page, how many of its lines are `wanted`, or how many it has."""
        return np.bincount(self.page if wanted is None else self.page[wanted], minlength=self.pages)
