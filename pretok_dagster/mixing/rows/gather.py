"""Moves a plan's tokens from the shards into buckets, each a stretch of the output that one worker can hold.

The plan's slices are first sent to the spans of their documents. A worker then reads a span's parts from start to end
and sends each slice, with its tokens, to its bucket. So reads stay long and sequential however thorough the shuffle.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from pretok_dagster.core.documents import DOCUMENT_COST, Documents, as_bytes, cut_points, from_bytes, offsets_of
from pretok_dagster.core.preference import cut_to, is_paired
from pretok_dagster.core.schema import PLACEMENTS
from pretok_dagster.executor.exchange import Exchange, Partition, Send
from pretok_dagster.io.folder import Folder, StoredFile
from pretok_dagster.mixing.rows.plan import PlanStretch
from pretok_dagster.store.catalog import Catalog
from pretok_dagster.store.members import Members
from pretok_dagster.store.shards import read_documents
from pretok_dagster.store.sidecars import placements_path
from pretok_dagster.store.spans import Index, Span, SpanPart


class Bucket(NamedTuple):
    """Travels to the worker that writes it out."""

    partition: Partition

    def load(self) -> tuple[Documents, np.ndarray]:
        """Its slices, and the order in which the plan has them.

        Their details are those that were asked for, and `document`, `line`, `member`, `row`, `start` and `truncated`.
        """
        slices = from_bytes(self.partition.read())
        return slices, np.argsort(slices.details["position"].to_numpy())

    def pieces(self, tokens: int) -> Iterator[Documents]:
        """Its slices in order, about so many tokens at a time."""
        slices, order = self.load()
        for first, end in pairwise(cut_points(slices.lengths[order], tokens, DOCUMENT_COST)):
            yield slices.take(order[first:end])


class SpanFacts(NamedTuple):
    """`partly_trained` counts the slices of documents that have untrained tokens, and `example` has the first."""

    span: Span
    placements: StoredFile | None
    has_labels: bool
    partly_trained: int
    example: str


class Gathered(NamedTuple):
    buckets: dict[str, list[Bucket]]
    spans: list[SpanFacts]


@dataclass(frozen=True)
class Gatherer:
    """`bucket_tokens` is about what a worker holds at a time. With a `folder`, each span's placements go there."""

    catalog: Catalog
    exchange: Exchange
    bucket_tokens: int
    pad_to: int = 0
    details: Sequence[str] = ()
    members: Members = field(default_factory=Members)
    folder: Folder | None = None

    @contextmanager
    def gather(self, plans: Mapping[str, list[PlanStretch]]) -> Iterator[Gathered]:
        """The buckets last as long as the block."""
        exchange, splits, spans = self.exchange, list(plans), self.catalog.spans()
        costs = [sum(stretch.cost for stretch in plan) for plan in plans.values()]
        edges = offsets_of([-(-cost // self.bucket_tokens) for cost in costs]).tolist()
        tasks = [task for split, plan in enumerate(plans.values()) for task in self._routes(split, plan, edges[split])]
        sizes = [DOCUMENT_COST * task.stretch.slices for task in tasks]
        with exchange.partition("Planning reads", _Route.run, tasks, sizes, len(spans)) as (_, by_span):
            reads = (
                _Read(
                    spans[partition.number],
                    partition.divided(exchange.task_bytes),
                    splits,
                    self.bucket_tokens,
                    self.details,
                    self.members,
                    self.folder,
                )
                for partition in by_span
            )
            sizes = [max(1, spans[partition.number].tokens) for partition in by_span]
            with exchange.partition("Gathering", _Read.run, reads, sizes, edges[-1], "tokens") as (facts, filled):
                buckets = {
                    split: [Bucket(partition) for partition in filled if first <= partition.number < end]
                    for split, (first, end) in zip(splits, pairwise(edges), strict=True)
                }
                yield Gathered(buckets, facts)

    def _routes(self, split: int, plan: list[PlanStretch], first_bucket: int) -> Iterator[_Route]:
        position, row, cost = 0, 0, first_bucket * self.bucket_tokens
        for stretch in plan:
            yield _Route(self.catalog, stretch, split, position, row, cost, self.bucket_tokens, self.pad_to)
            position, row, cost = position + stretch.slices, row + len(stretch.rows), cost + stretch.cost


@dataclass(frozen=True)
class _Route:
    """Numbers the slices and rows of a stretch, gives each row its bucket, and sends the slices to their spans."""

    catalog: Catalog
    stretch: PlanStretch
    split: int
    first_position: int
    first_row: int
    first_cost: int
    bucket_tokens: int
    pad_to: int

    def run(self, send: Send) -> None:
        plan = self.stretch.read(self.catalog.scratch)
        row = np.repeat(np.arange(len(plan)), np.diff(plan.rows))
        buckets = (self.first_cost + offsets_of(plan.row_costs(self.pad_to))) // self.bucket_tokens
        columns = {
            "document": plan.document,
            "start": plan.start,
            "length": plan.length,
            "position": self.first_position + np.arange(len(row)),
            "row": self.first_row + row,
            "bucket": buckets[row].astype(np.int32),
            "split": np.full(len(row), self.split, np.int16),
        }
        send(self.catalog.span_of(plan.document), pa.table(columns))


@dataclass(frozen=True)
class _Read:
    """Repeats can give a span more slices than a worker can hold, so they come in `pieces`."""

    span: Span
    pieces: list[Partition]
    splits: list[str]
    bucket_tokens: int
    details: Sequence[str]
    members: Members
    folder: Folder | None

    def run(self, send: Send) -> SpanFacts:
        span, uses = self.span, np.zeros(len(self.span), np.int64)
        index = span.index(parts := span.parts())

        def placements() -> Iterator[pa.Table]:
            for piece in self.pieces:
                table = piece.read()
                order = np.argsort(table["document"].to_numpy(), kind="stable")
                slices = {name: table[name].to_numpy()[order] for name in table.column_names}
                self._send_tokens(slices, parts, index, send)
                np.add.at(uses, slices["document"] - span.first, 1)
                yield self._placements(slices, index)

        if self.folder:
            file = self.folder.write_table(placements_path(span), PLACEMENTS, placements())
        else:
            file, _ = None, sum(map(len, placements()))

        partly, example = np.flatnonzero((uses > 0) & (index.trained < index.length)), ""
        if len(partly):
            place = span.catalog.described(span.first + partly[:1], index.line[partly[:1]])[0].as_py()
            example = f"{place} of source {span.source!r}"
        return SpanFacts(span, file, bool(index.supervised[uses > 0].any()), int(uses[partly].sum()), example)

    def _send_tokens(self, slices: dict[str, np.ndarray], parts: list[SpanPart], index: Index, send: Send) -> None:
        document, start, length = slices["document"], slices["start"], slices["length"]
        within, part_firsts = document - self.span.first, np.array([part.first for part in parts])
        facts = {
            **{name: slices[name] for name in ("position", "row", "document", "start")},
            "line": index.line[within],
            "member": self.members.of(self.span, index)[within],
            "truncated": index.supervised[within] & (length < index.length[within]),
        }

        @lru_cache(maxsize=1)
        def documents_of(number: int) -> Documents:
            return read_documents(self.span.catalog.store, parts[number].key, parts[number].part)

        for first, end in pairwise(cut_points(length, self.bucket_tokens, DOCUMENT_COST).tolist()):
            numbers, starts = np.unique(part_firsts.searchsorted(document[first:end], "right") - 1, return_index=True)
            taken = Documents.concat(
                [
                    _sliced(documents_of(number), document[a:b] - part_firsts[number], start[a:b], length[a:b])
                    for number, (a, b) in zip(numbers.tolist(), pairwise([*(first + starts), end]), strict=True)
                ]
            )
            details = {name: values[first:end] for name, values in facts.items()}
            details.update({name: taken.details[name] for name in self.details})
            send(slices["bucket"][first:end], as_bytes(taken.with_details(details)))

    def _placements(self, slices: dict[str, np.ndarray], index: Index) -> pa.Table:
        columns = {
            **slices,
            **self.span.catalog.places(slices["document"], index.line[slices["document"] - self.span.first], self.span),
            "split": pa.DictionaryArray.from_arrays(slices["split"].astype(np.int32), self.splits),
        }
        return pa.table({name: columns[name] for name in PLACEMENTS.names}, PLACEMENTS)


def _sliced(documents: Documents, chosen: np.ndarray, starts: np.ndarray, lengths: np.ndarray) -> Documents:
    """A pair that is cut loses the end of each reply."""
    return cut_to(documents.take(chosen), lengths) if is_paired(documents) else documents.take(chosen, starts, lengths)
