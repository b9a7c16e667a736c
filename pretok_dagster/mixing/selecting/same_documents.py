"""`same_documents_as`: another mixture's selection, splits and order, in place of selecting and shuffling."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import reduce
from pathlib import PurePosixPath

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pretok_dagster.core.errors import DataError
from pretok_dagster.core.reasons import UNSELECTED
from pretok_dagster.core.safe_text import counted, printable
from pretok_dagster.curation.drop_lists import DROP_LIST, DROP_LISTS, MOVED, DropLists, drop_list
from pretok_dagster.curation.use_counts import SpanUseCounts, UseCounts
from pretok_dagster.executor.exchange import Exchange, Partition, Send
from pretok_dagster.io.folder import Folder, StoredFile
from pretok_dagster.mixing.choice import Choice
from pretok_dagster.mixing.selecting.candidates import USABLE, SpanCandidates, find_candidates, length_limit
from pretok_dagster.mixing.selecting.counterparts import EXAMPLES, NOT_TAKEN, Misfits, Original, counterparts
from pretok_dagster.mixing.selecting.selection import as_tallied
from pretok_dagster.mixing.shuffling.order import OrderStretch, orders_of, write_stretch
from pretok_dagster.recipe.mixtures import Mixture
from pretok_dagster.store.catalog import Catalog
from pretok_dagster.store.members import Members
from pretok_dagster.store.spans import Span

_LABEL = "Taking the same documents"


def choose_the_same(
    catalog: Catalog,
    exchange: Exchange,
    mixture: Mixture,
    members: Members,
    original: Original,
    split_by_tokens: Collection[str],
    folder: Folder,
) -> Choice:
    """Writes the order into `folder`. Raises `DataError` unless every document of the original can be had."""
    spans, scratch, executor = catalog.spans(), exchange.scratch, exchange.executor
    costs, stretches = [span.cost for span in spans], original.selected.files
    with counterparts(catalog, exchange, original, split_by_tokens) as (matches, misfits):
        _require_none(
            misfits, original, "Filter such records out of the source, or list `sources` in this mixture too."
        )
        tasks = (_Translate(span, its, length_limit(mixture)) for span, its in zip(spans, matches, strict=True))
        drop_files, times, earlier = zip(*executor.map(_LABEL, _Translate.run, tasks, costs, ""), strict=True)
        drops, uses = DropLists(scratch, list(filter(None, drop_files))), UseCounts.joined(scratch / "uses", times)
        candidates, on_offer = find_candidates(catalog, exchange, mixture, members, drops, uses)

        sends = ((found, its, mixture.sequence_len) for found, its in zip(candidates, matches, strict=True))
        with exchange.partition(_LABEL, _send_order, sends, costs, len(stretches)) as (misfits, filled):
            remedy = (
                f"Raise `sequence_len`, or let {original.selected.name!r} drop them too, with `overlong: drop` and a "
                "lower `sequence_len`."
            )
            _require_none(misfits, original, remedy)
            writes = ((one, folder, stretches[one.number].path, mixture.piece_size) for one in filled)
            orders = orders_of(folder, executor.map(_LABEL, _write_order, writes, [one.size for one in filled], ""))
    selection = as_tallied(candidates, on_offer.usable, uses.levels, mixture)
    return Choice(drops, UseCounts.joined(scratch / "earlier", earlier), uses.levels, on_offer, selection, orders)


def _require_none(found: Iterable[Misfits], original: Original, remedy: str) -> None:
    if (misfits := reduce(Misfits.joined, found, Misfits())).documents:
        lines = [f"it cannot have {counted(misfits.documents, 'document')} of {original.selected.name!r}:"]
        lines += [f"  {example}" for example in misfits.examples]
        if more := misfits.documents - len(misfits.examples):
            lines.append(f"  … and {more:,} more.")
        raise DataError(printable("\n".join([*lines, remedy])))


@dataclass(frozen=True)
class _Translate:
    """What the original did with a span's documents, as a drop list, a tally of its uses and one of earlier phases."""

    span: Span
    matches: list[Partition]
    limit: int | None

    def run(self) -> tuple[StoredFile | None, SpanUseCounts, SpanUseCounts]:
        span, index, scratch = self.span, self.span.index(), self.span.catalog.scratch
        times, earlier = np.zeros((2, len(span)), np.int64)
        is_moved, is_dropped, lists = np.zeros(len(span), bool), np.zeros(len(span), bool), []
        for table in map(Partition.read, self.matches):
            documents = table["document"].to_numpy() - span.first
            np.add.at(times, documents[table["stretch"].to_numpy() != NOT_TAKEN], 1)
            earlier[documents] = table["earlier"].to_numpy()
            is_moved[documents] = (table["split"].to_numpy() > 0) | pc.equal(table["reason"], MOVED).fill_null(False)
            lists.append(table.select(DROP_LIST.names).filter(pc.not_equal(table["reason"], MOVED)))
            is_dropped[lists[-1]["document"].to_numpy() - span.first] = True

        # What was not taken stays a candidate, and so counts as available, only if `train` could have had it.
        is_unfit = is_moved | (index.split != 0)
        if self.limit:
            is_unfit |= index.supervised & (index.longest > self.limit)
        for chosen, reason in (
            ((times > 0) & is_moved & (index.split == 0), MOVED),
            ((times == 0) & is_unfit & ~is_dropped, UNSELECTED),
        ):
            lists.append(drop_list(span.first + np.flatnonzero(chosen), reason))
        drops = pa.concat_tables(lists).sort_by("document").combine_chunks()
        return (
            scratch.write_table(f"{DROP_LISTS}/{span.name}", DROP_LIST, [drops]) if len(drops) else None,
            SpanUseCounts.write(scratch / "uses", span, times),
            SpanUseCounts.write(scratch / "earlier", span, earlier),
        )


def _send_order(task: tuple[SpanCandidates, list[Partition], int | None], send: Send) -> Misfits:
    candidates, matches, limit = task
    span, found = candidates.span, candidates.read()
    is_taken = np.zeros(len(span), bool)
    for table in map(Partition.read, matches):
        uses = table.filter(pc.not_equal(table["stretch"], NOT_TAKEN))
        is_taken[documents := uses["document"].to_numpy() - span.first] = True
        rows = uses.select(["position", "document"]).append_column("length", [found.length[documents]])
        send(uses["stretch"].to_numpy(), rows)
    lost = np.flatnonzero(is_taken & (found.reason != USABLE))
    why = [f"{length:,} tokens, more than `sequence_len` ({limit:,})." for length in found.longest[lost[:EXAMPLES]]]
    return Misfits.of(span.catalog, span.first + lost, found.line[lost], why)


def _write_order(task: tuple[Partition, Folder, str, int | None]) -> OrderStretch:
    """Under the path that the original has for this stretch, whose folder is named after the split."""
    partition, folder, path, row_size = task
    _, documents, lengths = (column.to_numpy() for column in partition.read().sort_by("position").columns)
    return write_stretch(folder, path, PurePosixPath(path).parent.name, documents, lengths, row_size)
