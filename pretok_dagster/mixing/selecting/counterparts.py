"""For each document of another mixture, the one that its record gave under this mixture's tokenizer.

Their numbers may differ, as a tokenizer can drop a record that another keeps. So they are matched by file, line,
content and sibling, and identical records that share a line by their order.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import xxhash

from pretok_dagster.curation.drop_lists import DropLists, drop_list
from pretok_dagster.curation.selected import Selected
from pretok_dagster.curation.use_counts import UseCounts
from pretok_dagster.executor.exchange import Exchange, Partition, Send, key_range
from pretok_dagster.store.catalog import Catalog
from pretok_dagster.store.spans import Span

NOT_TAKEN = -1
"""In place of a `stretch`."""
EXAMPLES = 5
_RECORD = ("file", "line", "high", "low")
_CARRIED = ("split", "stretch", "position", "reason", "detail", "earlier")
_SPREAD = np.uint64(0x9E3779B97F4A7C15)


class Original(NamedTuple):
    """The other mixture: its selection, of `uses` documents with their repeats, and what its curation found."""

    selected: Selected
    uses: int
    drops: DropLists
    earlier: UseCounts


class Misfits(NamedTuple):
    """Documents that the original has and this mixture cannot: how many, and the first few in words."""

    documents: int = 0
    examples: Sequence[str] = ()

    @classmethod
    def of(cls, catalog: Catalog, documents: np.ndarray, lines: np.ndarray, why: Sequence[str]) -> Misfits:
        """`why` is for the first `EXAMPLES`."""
        if not len(documents):
            return cls()
        places = catalog.described(documents[:EXAMPLES], lines[:EXAMPLES]).to_pylist()
        return cls(len(documents), [f"{place}: {said}" for place, said in zip(places, why, strict=True)])

    def joined(self, other: Misfits) -> Misfits:
        return Misfits(self.documents + other.documents, [*self.examples, *other.examples][:EXAMPLES])


@contextmanager
def counterparts(
    catalog: Catalog, exchange: Exchange, original: Original, split_by_tokens: Collection[str]
) -> Iterator[tuple[list[list[Partition]], list[Misfits]]]:
    """For each span, in pieces: a row for each use of a document in the original, or one if it has none.

    A row has this catalog's `document`, the columns of `Selected.by_span`, the `reason` and `detail` of the original's
    drop list, and its tally as `earlier`. In the sources `split_by_tokens`, a record's pieces have no counterparts.
    """
    label, spans, theirs = f"Matching {original.selected.name}", catalog.spans(), original.selected.catalog
    count = catalog.partitions_for(catalog.documents + theirs.documents + original.uses)
    with ExitStack() as stack:
        tasks = [_SendRecords(span, count, span.source in split_by_tokens) for span in spans]
        tasks += [
            _SendRecords(
                span, count, span.source in split_by_tokens, uses, original.drops.of(span), original.earlier.of(span)
            )
            for span, uses in stack.enter_context(original.selected.by_span(exchange))
        ]
        costs = [task.span.cost for task in tasks]
        _, by_record = stack.enter_context(exchange.partition(label, _SendRecords.run, tasks, costs, count))
        joins, sizes = ((one, theirs, catalog) for one in by_record), [one.size for one in by_record]
        misfits, by_span = stack.enter_context(exchange.partition(label, _send_matches, joins, sizes, len(spans)))
        pieces = {partition.number: partition.divided(exchange.task_bytes) for partition in by_span}
        yield [pieces.get(number, []) for number in range(len(spans))], misfits


@dataclass(frozen=True)
class _SendRecords:
    """A span of the original has `uses`, `drops` and `earlier`."""

    span: Span
    partitions: int
    is_split_by_tokens: bool
    uses: Sequence[Partition] = ()
    drops: DropLists | None = None
    earlier: UseCounts | None = None

    def run(self, send: Send) -> None:
        records, is_taken = self._records(), np.zeros(len(self.span), bool)

        def send_rows(documents: np.ndarray, **use: pa.ChunkedArray | np.ndarray) -> None:
            rows = records.take(documents)
            file, line, low = (rows[name].to_numpy().view(np.uint64) for name in ("file", "line", "low"))
            table = pa.table({**dict(zip(rows.column_names, rows.columns, strict=True)), **use})
            send(key_range(low + file + line * _SPREAD, self.partitions), table)

        for uses in map(Partition.read, self.uses):
            is_taken[documents := uses["document"].to_numpy() - self.span.first] = True
            send_rows(documents, split=uses["split"], stretch=uses["stretch"], position=uses["position"])
        nowhere = np.full(np.count_nonzero(~is_taken), NOT_TAKEN, np.int32)
        send_rows(np.flatnonzero(~is_taken), split=nowhere.astype(np.int16), stretch=nowhere, position=nowhere)

    def _records(self) -> pa.Table:
        span, index, files = self.span, self.span.index(), self.span.catalog.files
        names = (f"{span.source}/{files.split[number]}/{files.name[number]}" for number in span.files)
        file_keys = np.array([xxhash.xxh3_64_intdigest(name.encode()) for name in names], np.uint64)
        documents = np.arange(span.first, span.end)
        drops = self.drops.read(span) if self.drops else drop_list([], "")
        entries = np.full(len(span), -1)
        entries[drops["document"].to_numpy() - span.first] = np.arange(len(drops))
        drops = drops.take(pa.array(entries, mask=entries < 0))
        columns = {
            "file": file_keys[span.catalog.file_of(documents) - span.files.start],
            "line": index.line,
            "high": index.hash[:, 0],
            "low": index.hash[:, 1],
            "sibling": index.sibling,
            "is_piece": (index.sibling > 0) & self.is_split_by_tokens,
            "is_own": np.full(len(span), self.drops is None),
            "document": documents,
            "reason": drops["reason"],
            "detail": drops["detail"],
            "earlier": self.earlier.read(span) if self.earlier else np.zeros(len(span), np.int64),
        }
        return pa.table(columns)


def _send_matches(task: tuple[Partition, Catalog, Catalog], send: Send) -> Misfits:
    partition, theirs, catalog = task
    table = partition.read().sort_by([(name, "ascending") for name in (*_RECORD, "sibling", "is_own", "document")])
    document, is_own = table["document"].to_numpy(), table["is_own"].to_numpy()

    def runs(*columns: str) -> np.ndarray:
        """Numbers the stretches of rows that agree in these columns."""
        changes = [values[1:] != values[:-1] for values in (table[name].to_numpy() for name in columns)]
        return np.append(0, np.cumsum(np.any(changes, axis=0)))

    record, alike, distinct = runs(*_RECORD), runs(*_RECORD, "sibling"), runs("is_own", "document")
    # Among rows that are alike, the original's come first, and each of this mixture's documents has one row.
    rank = distinct - distinct[alike.searchsorted(alike)]
    own_count = np.bincount(alike, is_own).astype(np.int64)[alike]
    match = alike.searchsorted(alike, "right") - own_count + rank
    is_in_pieces = np.bincount(record, table["is_piece"].to_numpy())[record] > 0
    has_match = ~is_own & (rank < own_count) & ~is_in_pieces

    matched = document[match[has_match]]
    send(catalog.span_of(matched), table.select(_CARRIED).filter(has_match).append_column("document", [matched]))

    lost = np.flatnonzero(~has_match & (table["stretch"].to_numpy() != NOT_TAKEN))
    lost = lost[np.unique(document[lost], return_index=True)[1]]
    why = [
        "`fim.span` cuts it by tokens, so its pieces differ." if is_cut else "it gives no document with this tokenizer."
        for is_cut in is_in_pieces[lost[:EXAMPLES]]
    ]
    return Misfits.of(theirs, document[lost], table["line"].to_numpy()[lost], why)
