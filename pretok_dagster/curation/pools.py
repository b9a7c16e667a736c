"""The records of a span that may be near duplicates, as scratch files.

A record is known by its *rank*, the order in which copies stay: its priority (see `holdout`), then its first document.
"""

from __future__ import annotations

import uuid
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from pretok_dagster.attributes.likeness.comparing import Signed
from pretok_dagster.io.folder import StoredFile
from pretok_dagster.store.catalog import Catalog
from pretok_dagster.store.spans import Span


def ranks_of(catalog: Catalog, priorities: np.ndarray, documents: np.ndarray) -> np.ndarray:
    return priorities.astype(np.int64) * catalog.documents + documents


def documents_of(catalog: Catalog, ranks: np.ndarray) -> np.ndarray:
    return ranks % catalog.documents


def spans_of(catalog: Catalog, ranks: np.ndarray) -> np.ndarray:
    return catalog.span_of(documents_of(catalog, ranks))


class Records(NamedTuple):
    """A value for each record, in order of rank.

    `content` is the second word of its hash, which records share that differ only in their flags or that have one
    prompt. `documents` is how many it gave. One that `must_stay` has had another dropped in its favour.
    """

    rank: np.ndarray
    content: np.ndarray
    line: np.ndarray
    documents: np.ndarray
    must_stay: np.ndarray

    def take(self, chosen: np.ndarray) -> Records:
        return Records(*(column[chosen] for column in self))


@dataclass(frozen=True)
class Pool:
    """Travels to workers. `number` is that of its span."""

    span: Span
    number: int
    size: int
    records_file: StoredFile
    signatures_file: StoredFile

    @classmethod
    def write(cls, span: Span, records: Records, signed: Signed) -> Pool | None:
        if not len(records.rank):
            return None
        scratch, name = span.catalog.scratch, f"pools/{uuid.uuid4().hex}"
        tables = pa.table(records._asdict()), pa.table(signed.columns())
        files = (scratch.write_table(f"{name}-{at}.arrow", table.schema, [table]) for at, table in enumerate(tables))
        return cls(span, int(span.catalog.span_of(np.array(span.first))), len(records.rank), *files)

    @property
    def catalog(self) -> Catalog:
        return self.span.catalog

    @property
    def cost(self) -> int:
        return self.signatures_file.size

    def records(self) -> Records:
        return Records(*self.load(self.records_file))

    def signatures(self) -> Signed:
        return Signed.from_arrow(self.catalog.scratch.read_table(self.signatures_file))

    def save(self, **columns: np.ndarray) -> StoredFile:
        """What one task found out about the pool, for a later one to `load`."""
        table = pa.table(columns)
        return self.catalog.scratch.write_table(f"pools/{uuid.uuid4().hex}.arrow", table.schema, [table])

    def load(self, file: StoredFile) -> list[np.ndarray]:
        return [column.to_numpy() for column in self.catalog.scratch.read_table(file).columns]


def distinct(values: np.ndarray) -> np.ndarray:
    """In order. `np.unique` hashes them, which takes several times as long."""
    values = np.sort(values)
    return values[starts_run(values)]


def starts_run(values: np.ndarray) -> np.ndarray:
    """Whether each differs from the one before."""
    starts = np.ones(len(values), bool)
    starts[1:] = values[1:] != values[:-1]
    return starts
