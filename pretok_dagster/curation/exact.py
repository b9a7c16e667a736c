"""Documents with the same content. The first of those with the lowest `priority` stays (see `holdout`).

A content hash has two words. Both find duplicates. The second alone finds what must stay on one side of a split, such
as copies of a chat that differ in their flags. The documents of one record share its hash, and stay or go together.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pretok_dagster.core.reasons import DUPLICATE, HELD_OUT
from pretok_dagster.curation.drop_lists import drop_list
from pretok_dagster.curation.holdout import HoldOut
from pretok_dagster.executor.exchange import Exchange, Partition, Send, key_range
from pretok_dagster.store.catalog import Catalog
from pretok_dagster.store.members import Members
from pretok_dagster.store.spans import Span


@dataclass(frozen=True)
class CopyFinder:
    """A training file's copy of a held-out document always goes. With `dedup`, every other copy does too."""

    catalog: Catalog
    members: Members
    hold_out: HoldOut
    dedup: bool

    @contextmanager
    def drops(self, exchange: Exchange) -> Iterator[dict[int, Partition]]:
        """A drop list for each span that has a copy, by the span's number."""
        catalog, spans = self.catalog, self.catalog.spans()
        count = catalog.partitions_for(catalog.documents)
        tasks, costs = ((span, count, self) for span in spans), [span.cost for span in spans]
        with exchange.partition("Comparing contents", _send_hashes, tasks, costs, count) as (_, by_hash):
            pieces = ((partition.divided(exchange.task_bytes), self) for partition in by_hash)
            sizes = [partition.size for partition in by_hash]
            with exchange.partition("Finding copies", _send_copies, pieces, sizes, len(spans)) as (_, by_span):
                yield {partition.number: partition for partition in by_span}


def _send_hashes(task: tuple[Span, int, CopyFinder], send: Send) -> None:
    span, count, finder = task
    index = span.index()
    used = np.flatnonzero(finder.members.is_used(finder.members.of(span, index)))
    columns = {
        "high": index.hash[used, 0],
        "low": index.hash[used, 1],
        "priority": finder.hold_out.priorities(span, index)[used],
        "document": span.first + used,
        "sibling": index.sibling[used].astype(np.int32),
        "line": index.line[used],
    }
    send(key_range(columns["low"], count), pa.table(columns))


def _send_copies(task: tuple[list[Partition], CopyFinder], send: Send) -> None:
    """One content may have more copies than a worker can hold. Then a first pass finds the originals."""
    pieces, finder = task
    originals: list[pa.Table] = []
    for piece in pieces if len(pieces) > 1 else ():
        table = pa.concat_tables([*originals, piece.read()])
        originals = [table.filter(_originals(table, "low", "high") == np.arange(len(table)))]
    for piece in pieces:
        table = pa.concat_tables([*originals, piece.read()])
        document, priority, original = (
            table["document"].to_numpy(),
            table["priority"].to_numpy(),
            _originals(table, "low"),
        )
        is_copy = leaks = priority > priority[original]
        if finder.dedup:
            original = np.where(leaks, original, _originals(table, "low", "high"))
            record = document - table["sibling"].to_numpy()
            is_copy = record != record[original]
        before = sum(map(len, originals))
        copies = before + np.flatnonzero(is_copy[before:])
        places = finder.catalog.described(document[original[copies]], table["line"].to_numpy()[original[copies]])
        high = table["high"].to_numpy()
        relations = pc.if_else(pa.array(high[copies] == high[original[copies]]), "the same as ", "a variant of ")
        details = pc.binary_join_element_wise(relations, places, ".", "")
        reasons = pc.if_else(pa.array(leaks[copies]), HELD_OUT, DUPLICATE)
        send(finder.catalog.span_of(document[copies]), drop_list(document[copies], reasons, details))


def _originals(table: pa.Table, *words: str) -> np.ndarray:
    """For each row, the row that stays of those with the same `words`."""
    keys = [table[word].to_numpy() for word in words]
    # The first word rules out nearly every document, so the wide sort is over few.
    order = np.argsort(keys[0])
    is_repeat = np.diff(keys[0][order]) == 0
    suspects = order[np.append(is_repeat, False) | np.append(False, is_repeat)]
    ranks = [table["document"].to_numpy(), table["priority"].to_numpy(), *reversed(keys)]
    suspects = suspects[np.lexsort([rank[suspects] for rank in ranks])]
    is_first = np.ones(len(suspects), bool)
    is_first[1:] = np.any([np.diff(key[suspects]) != 0 for key in keys], axis=0)
    originals = np.arange(len(table))
    originals[suspects] = suspects[is_first][np.cumsum(is_first) - 1]
    return originals
