"""Puts each split's selected documents in their final order.

Before the shuffle they stand in source, pass, file and line order. Counts give each span its positions in that order,
a position gives a seeded key, and the exchange sorts by key.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from pretok_dagster.core.documents import DOCUMENT_COST, offsets_of
from pretok_dagster.executor.exchange import Exchange, Partition, Send, key_range
from pretok_dagster.io.folder import Folder
from pretok_dagster.mixing.selecting.selection import SelectedSpan, Selection
from pretok_dagster.mixing.shuffling.order import Order, OrderStretch, orders_of, write_stretch
from pretok_dagster.mixing.shuffling.seeds import order_by, random_keys
from pretok_dagster.recipe.mixtures import Mixture
from pretok_dagster.store.catalog import Catalog
from pretok_dagster.store.sidecars import selection_path


class _Passes(NamedTuple):
    """Passes over one source that take the same documents: all of the tiers in `whole`, and those of a last pass
    from the tiers in `partial`. One span's `documents` start at each of `positions`."""

    split: int
    whole: np.ndarray
    partial: np.ndarray
    documents: int
    positions: range


def shuffle(
    catalog: Catalog, exchange: Exchange, selection: Selection, mixture: Mixture, folder: Folder
) -> dict[str, Order]:
    """Writes the order of each split that has documents into `folder`."""
    passes, totals = _positions(selection, len(catalog.splits))
    edges = offsets_of([catalog.partitions_for(total) for total in totals]).tolist()
    partitions = [range(first, end) for first, end in pairwise(edges)]
    seed = mixture.seed if mixture.shuffle else None
    tasks = [_SendKeys(span, its, partitions, seed) for span, its in zip(selection.spans, passes, strict=True) if its]
    costs = [DOCUMENT_COST * sum(one.documents * len(one.positions) for one in task.passes) for task in tasks]
    with exchange.partition("Shuffling", _SendKeys.run, tasks, costs, edges[-1]) as (_, filled):
        sorts = (
            _Sort(partition, folder, catalog.splits[split], partition.number - edges[split], mixture.piece_size)
            for partition in filled
            for split in [int(np.searchsorted(edges, partition.number, "right")) - 1]
        )
        return orders_of(folder, exchange.executor.map("Shuffling", _Sort.run, sorts, [one.size for one in filled], ""))


def _positions(selection: Selection, splits: int) -> tuple[list[list[_Passes]], list[int]]:
    """The passes of each span, and how many documents each split has."""
    spans = selection.spans
    found: list[list[_Passes]] = [[] for _ in spans]
    totals = [0] * splits
    for _, grouped in groupby(range(len(spans)), key=lambda number: spans[number].candidates.span.source):
        numbers = list(grouped)
        usable = np.stack([spans[number].candidates.usable for number in numbers])
        last = selection.last_documents[numbers]
        for split, whole, partial, count in _kinds_of_pass(
            selection.passes, usable.sum(axis=0) > 0, last.sum(axis=0) > 0
        ):
            firsts = (
                totals[split] + offsets_of(usable[:, split, whole].sum(axis=1) + last[:, partial].sum(axis=1))
            ).tolist()
            stride = firsts[-1] - firsts[0]
            for number, (first, end) in zip(numbers, pairwise(firsts), strict=True):
                if first < end:
                    positions = range(first, first + count * stride, stride)
                    found[number].append(_Passes(split, whole, partial, end - first, positions))
            totals[split] += count * stride
    return found, totals


def _kinds_of_pass(
    passes: np.ndarray, is_usable: np.ndarray, has_last: np.ndarray
) -> Iterator[tuple[int, np.ndarray, np.ndarray, int]]:
    """Of one source: the split, which tiers are whole and which partial, and how many such passes follow."""
    changes = np.unique(np.concatenate([[0], passes[is_usable[0]], passes[has_last] + 1])).tolist()
    for first, end in pairwise(changes):
        yield 0, is_usable[0] & (passes >= end), has_last & (passes == first), end - first
    for split in range(1, len(is_usable)):
        yield split, is_usable[split], np.zeros_like(has_last), 1


@dataclass(frozen=True)
class _SendKeys:
    """`partitions` has those of each split. With no `seed`, a document's key is its position."""

    span: SelectedSpan
    passes: list[_Passes]
    partitions: list[range]
    seed: int | None

    def run(self, send: Send) -> None:
        span, found = self.span.candidates.span, self.span.candidates.read()
        in_last_pass, waiting, count = self.span.in_last_pass(found), [], 0
        for split, whole, partial, _, positions in self.passes:
            usable = np.flatnonzero(found.usable_in(split))
            tiers = found.tier[usable]
            documents = usable[whole[tiers] | (partial[tiers] & in_last_pass[usable])]
            for first in positions:
                waiting.append(
                    (*self._keys(split, first, len(documents)), span.first + documents, found.length[documents])
                )
                if (count := count + len(documents)) >= span.catalog.task_documents:
                    _send_all(waiting, send)
                    waiting, count = [], 0
        _send_all(waiting, send)

    def _keys(self, split: int, first: int, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The partition, the key and the position of each of some documents."""
        catalog, partitions = self.span.candidates.span.catalog, self.partitions[split]
        positions = np.arange(first, first + count)
        if self.seed is None:
            return partitions.start + positions // catalog.task_documents, positions, positions
        keys = random_keys(self.seed, f"shuffle {catalog.splits[split]}", first, count)
        return partitions.start + key_range(keys, len(partitions)), keys, positions


def _send_all(waiting: Sequence[tuple[np.ndarray, ...]], send: Send) -> None:
    if waiting:
        partitions, *columns = map(np.concatenate, zip(*waiting, strict=True))
        send(partitions, pa.table(columns, ["key", "position", "document", "length"]))


@dataclass(frozen=True)
class _Sort:
    partition: Partition
    folder: Folder
    split: str
    number: int
    row_size: int | None

    def run(self) -> OrderStretch:
        keys, positions, documents, lengths = (column.to_numpy() for column in self.partition.read().columns)
        order, path = order_by(keys, positions), selection_path(self.split, self.number)
        return write_stretch(self.folder, path, self.split, documents[order], lengths[order], self.row_size)
