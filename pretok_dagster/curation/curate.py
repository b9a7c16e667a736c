"""Joins what each kind of curation found into one drop list for each span, and counts it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pretok_dagster.attributes.likeness.minhash import SIGNATURE
from pretok_dagster.core.ledger import Ledger
from pretok_dagster.core.reasons import SUBSET
from pretok_dagster.curation.decontamination import Overlaps
from pretok_dagster.curation.drop_lists import DROP_LIST, DROP_LISTS, MOVED, DropLists, drop_list
from pretok_dagster.curation.exact import CopyFinder
from pretok_dagster.curation.holdout import HoldOut
from pretok_dagster.curation.near import NearFinder
from pretok_dagster.curation.near_blocked import NearBlocked
from pretok_dagster.curation.pools import Pool
from pretok_dagster.executor.exchange import Exchange, Partition
from pretok_dagster.io.folder import Folder, StoredFile
from pretok_dagster.store.catalog import Catalog
from pretok_dagster.store.members import Members
from pretok_dagster.store.spans import Index, Span, SpanPart


@dataclass(frozen=True)
class Curation:
    """What is to be done. It travels to workers."""

    members: Members
    hold_out: HoldOut
    dedup: bool
    overlaps: Overlaps
    near: NearFinder | None
    blocked: NearBlocked | None = None

    def run(self, catalog: Catalog, exchange: Exchange, folder: Folder) -> tuple[DropLists, Ledger]:
        spans, files, ledger = catalog.spans(), [], Ledger()
        costs = [span.cost for span in spans]
        found: list[list[Partition]] = [[] for _ in spans]

        def tasks() -> Iterator[_CurateSpan]:
            return (_CurateSpan(self, span, its, folder) for span, its in zip(spans, found, strict=True))

        with ExitStack() as stack:
            if self.dedup or catalog.has_held_out_files or self.hold_out.may_part_copies:
                finder = CopyFinder(catalog, self.members, self.hold_out, self.dedup)
                for number, copies in stack.enter_context(finder.drops(exchange)).items():
                    found[number].append(copies)
            # It comes last, so that no document goes in favour of one that leaves for another reason.
            if self.near:
                sizes = [len(span) * SIGNATURE.byte_width for span in spans]
                pools = exchange.executor.map("Reading signatures", _CurateSpan.pool, tasks(), sizes, "")
                for number, lists in stack.enter_context(self.near.drops(exchange, list(filter(None, pools)))).items():
                    found[number] += lists
            for file, counted in exchange.executor.in_order("Curating", _CurateSpan.write, tasks(), costs, ""):
                files += [file] if file else []
                ledger = Ledger.sum([ledger, counted])
        ledger.documents.taken_in, ledger.tokens.taken_in = catalog.documents, catalog.tokens
        return DropLists(folder, files), ledger


@dataclass(frozen=True)
class _CurateSpan:
    """`copies` has the span's drop lists from the exchange so far."""

    curation: Curation
    span: Span
    copies: list[Partition]
    folder: Folder

    def pool(self) -> Pool | None:
        span, near = self.span, self.curation.near
        index = span.index(parts := span.parts())
        _, is_left = self._drop_lists(parts, index)
        priorities = self.curation.hold_out.priorities(span, index)
        return near.pool(span, parts, index, is_left & (index.sibling == 0), priorities) if near else None

    def write(self) -> tuple[StoredFile | None, Ledger]:
        span, ledger = self.span, Ledger()
        index = span.index(parts := span.parts())
        lists, is_left = self._drop_lists(parts, index)
        outside, why = self.curation.members.outside_subsets(span, index)
        lists.append(drop_list(span.first + outside, SUBSET, why))
        is_listed = is_left.copy()
        for found in lists:
            is_listed[found["document"].to_numpy() - span.first] = True
        unused = index.length[~is_listed]
        ledger.documents.unselected, ledger.tokens.unselected = len(unused), int(unused.sum())
        for found in lists:
            documents = found["document"].to_numpy() - span.first
            for reason in pc.unique(found["reason"]).to_pylist():
                lengths = index.length[documents[pc.equal(found["reason"], reason).to_numpy()]]
                ledger.documents.dropped[reason] += len(lengths)
                ledger.tokens.dropped[reason] += int(lengths.sum())
        ledger.documents.out, ledger.tokens.out = int(is_left.sum()), int(index.length[is_left].sum())

        moved = np.flatnonzero(is_left & self.curation.hold_out.moves(span, index))
        ledger.notes["documents_moved_to_validation"] = len(moved)
        table = pa.concat_tables([*lists, drop_list(span.first + moved, MOVED)]).sort_by("document").combine_chunks()
        return self.folder.write_table(f"{DROP_LISTS}/{span.name}", DROP_LIST, [table]) if len(table) else None, ledger

    def _drop_lists(self, parts: list[SpanPart], index: Index) -> tuple[list[pa.Table], np.ndarray]:
        """And whether each document is left. One leaves under the first reason that it has."""
        span, members, lists = self.span, self.curation.members, []
        is_left = members.is_used(members.of(span, index))
        for found in [
            *([self.curation.blocked.drop_list(span, parts)] if self.curation.blocked else []),
            *self.curation.hold_out.drop_lists(span, index),
            *map(Partition.read, self.copies),
            *self.curation.overlaps.drop_lists(span, parts),
        ]:
            lists.append(found.filter(is_left[found["document"].to_numpy() - span.first]))
            is_left[found["document"].to_numpy() - span.first] = False
        return lists, is_left
