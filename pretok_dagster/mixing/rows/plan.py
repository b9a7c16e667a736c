"""Which slices of which documents make each row. The plan is also the provenance."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from pretok_dagster.core.documents import DOCUMENT_COST, offsets_of
from pretok_dagster.io.folder import Folder, StoredFile


@dataclass(frozen=True)
class RowPlan:
    """Slice `i` is `length[i]` tokens from `start[i]` of `document[i]`. Row `r` is slices `rows[r]:rows[r + 1]`."""

    document: np.ndarray
    start: np.ndarray
    length: np.ndarray
    rows: np.ndarray

    @classmethod
    def one_each(cls, documents: np.ndarray, lengths: np.ndarray, starts: np.ndarray | None = None) -> RowPlan:
        """A row for each slice."""
        starts = np.zeros(len(documents), np.int32) if starts is None else starts
        return cls(documents, starts.astype(np.int32), lengths.astype(np.int32), np.arange(len(documents) + 1))

    def __len__(self) -> int:
        return len(self.rows) - 1

    @property
    def row_lengths(self) -> np.ndarray:
        return np.diff(offsets_of(self.length)[self.rows])

    def row_costs(self, pad_to: int) -> np.ndarray:
        """What each row weighs when rows are shared out among parts, in tokens."""
        return np.maximum(self.row_lengths, pad_to) + DOCUMENT_COST * np.diff(self.rows)

    def write(self, folder: Folder, path: str) -> StoredFile:
        row = np.repeat(np.arange(len(self), dtype=np.int32), np.diff(self.rows))
        table = pa.table({"document": self.document, "start": self.start, "length": self.length, "row": row})
        return folder.write_table(path, table.schema, [table])


class PlanStretch(NamedTuple):
    """Some rows of a plan that a task has written. `cost` is the sum of their `row_costs`."""

    file: StoredFile
    rows: range
    slices: int
    cost: int

    def read(self, folder: Folder) -> RowPlan:
        *columns, row = (column.to_numpy() for column in folder.read_table(self.file).columns)
        bounds = row.searchsorted(np.arange(self.rows.start, self.rows.stop + 1))
        document, start, length = (column[bounds[0] : bounds[-1]] for column in columns)
        return RowPlan(document, start, length, bounds - bounds[0])
