"""How many times other mixtures took each document, in a file for each span of which they took any."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from pretok_dagster.io.folder import Folder, StoredFile
from pretok_dagster.store.catalog import files_about
from pretok_dagster.store.spans import Span

TALLIES = "tallies"
_TALLY = pa.schema({"document": pa.int64(), "times": pa.int64()})


class SpanUseCounts(NamedTuple):
    file: StoredFile | None
    levels: list[int]

    @classmethod
    def write(cls, folder: Folder, span: Span, times: np.ndarray) -> SpanUseCounts:
        if not len(taken := np.flatnonzero(times)):
            return cls(None, [])
        table = pa.table([span.first + taken, times[taken]], _TALLY)
        return cls(folder.write_table(f"{TALLIES}/{span.name}", _TALLY, [table]), np.unique(times[taken]).tolist())


@dataclass(frozen=True)
class UseCounts:
    """`levels` has 0 and every other number that occurs, in order."""

    folder: Folder
    files: Sequence[StoredFile] = ()
    levels: Sequence[int] = (0,)

    @classmethod
    def joined(cls, folder: Folder, spans: Iterable[SpanUseCounts]) -> UseCounts:
        files, levels = [], {0}
        for span in spans:
            files += [span.file] if span.file else []
            levels.update(span.levels)
        return cls(folder, files, sorted(levels))

    def of(self, span: Span) -> UseCounts:
        """Just the files that a task on this span needs."""
        return replace(self, files=files_about(self.files, span.first, span.end))

    def read(self, span: Span) -> np.ndarray:
        """For each of its documents."""
        times = np.zeros(len(span), np.int64)
        for table in map(self.folder.read_table, self.of(span).files):
            documents = table["document"].to_numpy()
            is_here = (documents >= span.first) & (documents < span.end)
            times[documents[is_here] - span.first] = table["times"].to_numpy()[is_here]
        return times
