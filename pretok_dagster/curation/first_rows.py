"""The documents that have a token in the first rows of a mixture's `train`, for a phase that branches off there."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pretok_dagster.core.errors import DataError
from pretok_dagster.core.schema import TRAIN
from pretok_dagster.io.folder import Folder, StoredFile
from pretok_dagster.store.catalog import Catalog
from pretok_dagster.store.output_manifests import MixtureManifest
from pretok_dagster.store.sidecars import batches, placement_files


@dataclass(frozen=True)
class FirstRows:
    """Reads one file of placements, which has every slice of some documents. Travels to workers."""

    catalog: Catalog
    folder: Folder
    file: StoredFile
    rows: int
    is_concat: bool

    @classmethod
    def of(cls, mixture: MixtureManifest, folder: Folder, catalog: Catalog, rows: int) -> list[FirstRows]:
        if mixture.format_version < 2:
            raise DataError(
                f"{mixture.name}@{mixture.version[:8]} has store format 1, which does not record which document each "
                "row holds. Remove `rows`, or name a later version."
            )
        files = placement_files(mixture, range(catalog.documents))
        return [cls(catalog, folder, file, rows, mixture.details.layout == "concat") for file in files]

    @property
    def size(self) -> int:
        return self.file.size

    def selection(self) -> pa.Table:
        """A `document` and its `split`, for each pass over it that was begun."""
        documents, passes, _, _ = self._begun()
        return pa.table({"document": np.repeat(documents, passes), "split": pa.repeat(TRAIN, int(passes.sum()))})

    def count(self) -> np.ndarray:
        """The passes over documents that were begun, and how many of their tokens are not in these rows."""
        documents, passes, seen, lengths = self._begun()
        if self.is_concat:  # A document's end may lie behind the last full row, and so in no slice.
            for span in map(self.catalog.span, np.unique(self.catalog.span_of(documents)).tolist()):
                here = (documents >= span.first) & (documents < span.end)
                lengths[here] = span.index().length[documents[here] - span.first]
        return np.array([passes.sum(), (passes * lengths - seen).sum()], np.int64)

    def _begun(self) -> tuple[np.ndarray, ...]:
        """The documents, and for each: its passes, its tokens in these rows, and how far its slices reach in any row.

        `packed` shuffles the pieces of a long document, so any may come first. The most frequent one tells the passes.
        """
        known: list[pa.Table] = []
        for batch in batches(self.folder, self.file):
            batch = batch.filter(pc.equal(batch["split"], TRAIN))
            start, length, row = (batch[name].to_numpy() for name in ("start", "length", "row"))
            times = (row < self.rows).astype(np.int64)
            slices = {"document": batch["document"], "start": start, "times": times, "seen": times * length}
            table = pa.concat_tables([*known, pa.table({**slices, "end": start + length})])
            known = [grouped(table, ["document", "start"], times="sum", seen="sum", end="max")]
        table = grouped(known[0], ["document"], times="max", seen="sum", end="max").filter(pc.field("times") > 0)
        return tuple(table[name].to_numpy().astype(np.int64) for name in ("document", "times", "seen", "end"))


def grouped(table: pa.Table, keys: list[str], **functions: str) -> pa.Table:
    """Each column that is named is aggregated by its function, and keeps its name."""
    found = table.group_by(keys, use_threads=False).aggregate(list(functions.items()))
    return found.rename_columns({f"{column}_{function}": column for column, function in functions.items()})
