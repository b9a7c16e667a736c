"""A split's selected documents in their final order, before lay-out. Rows and exports are both made from it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pretok_dagster.core.schema import SELECTION
from pretok_dagster.executor.base import Executor
from pretok_dagster.executor.exchange import Exchange
from pretok_dagster.io.folder import Folder, StoredFile
from pretok_dagster.store.catalog import Catalog
from pretok_dagster.store.spans import Span


class OrderStretch(NamedTuple):
    """A stretch of the order, in a file. `pieces` counts its documents once they are cut to the size of a row."""

    split: str
    file: StoredFile
    documents: int
    tokens: int
    pieces: int


@dataclass(frozen=True)
class Order:
    """Of one split."""

    folder: Folder
    stretches: list[OrderStretch]

    @property
    def documents(self) -> int:
        return sum(stretch.documents for stretch in self.stretches)

    @property
    def tokens(self) -> int:
        return sum(stretch.tokens for stretch in self.stretches)

    def read(self) -> tuple[np.ndarray, np.ndarray]:
        """The documents, and their lengths. Only for an order that has been cut down to a few stretches."""
        table = pa.concat_tables(_of_split(self.folder.read_table(one.file), one.split) for one in self.stretches)
        return table["document"].to_numpy(), table["length"].to_numpy()


def piece_counts(lengths: np.ndarray, row_size: int | None) -> np.ndarray:
    return np.maximum(1, -(-lengths // row_size)) if row_size else np.ones_like(lengths)


def write_stretch(
    folder: Folder, path: str, split: str, documents: np.ndarray, lengths: np.ndarray, row_size: int | None
) -> OrderStretch:
    splits = pa.DictionaryArray.from_arrays(np.zeros(len(documents), np.int32), [split])
    file = folder.write_table(path, SELECTION, [pa.record_batch([splits, documents, lengths], SELECTION)])
    return OrderStretch(split, file, len(documents), int(lengths.sum()), int(piece_counts(lengths, row_size).sum()))


def orders_of(folder: Folder, stretches: Sequence[OrderStretch]) -> dict[str, Order]:
    by_split = defaultdict(list)
    for stretch in stretches:
        by_split[stretch.split].append(stretch)
    return {split: Order(folder, its_stretches) for split, its_stretches in by_split.items()}


def order_as_read(exchange: Exchange, catalog: Catalog, split: str, longest: int) -> tuple[Order, int]:
    """Every document in its place, cut to `longest`; and how many were cut."""
    spans = catalog.spans()
    tasks = ((span, split, longest) for span in spans)
    written = exchange.executor.map("Counting", _as_read, tasks, [span.cost for span in spans], "")
    return Order(catalog.scratch, [stretch for stretch, _ in written]), sum(cut for _, cut in written)


def _as_read(task: tuple[Span, str, int]) -> tuple[OrderStretch, int]:
    span, split, longest = task
    documents, lengths = np.arange(span.first, span.end), span.index().length
    stretch = write_stretch(
        span.catalog.scratch, f"order/{span.name}", split, documents, lengths.clip(max=longest), None
    )
    return stretch, int(np.count_nonzero(lengths > longest))


def read_orders(executor: Executor, folder: Folder, files: Sequence[StoredFile]) -> dict[str, Order]:
    """From a mixture's files, with each document as one piece."""
    counted = executor.map("Counting", _count, ((folder, file) for file in files), [file.size for file in files], "")
    return orders_of(folder, [stretch for stretches in counted for stretch in stretches])


def _count(task: tuple[Folder, StoredFile]) -> list[OrderStretch]:
    """A file of store format 1 holds every split."""
    folder, file = task
    table = folder.read_table(file)
    lengths = {split: _of_split(table, split)["length"] for split in pc.unique(table["split"]).to_pylist()}
    return [OrderStretch(split, file, len(its), pc.sum(its).as_py(), len(its)) for split, its in lengths.items()]


def _of_split(table: pa.Table, split: str) -> pa.Table:
    if table["split"].chunk(0).dictionary.to_pylist() == [split]:
        return table
    return table.filter(pc.equal(table["split"], split))
