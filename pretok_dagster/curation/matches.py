"""Checks candidates against the threshold. A span asks for each signature once, however many of its records need it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from pretok_dagster.attributes.likeness.comparing import Signed
from pretok_dagster.core.documents import counting_within
from pretok_dagster.curation.pools import Pool, distinct, spans_of
from pretok_dagster.executor.exchange import Exchange, Partition, Send
from pretok_dagster.io.folder import StoredFile

_PAIRS_PER_CHECK = 2**12
_SIGNATURES_PER_SEND = 2**16


class Matches(NamedTuple):
    """The pairs that passed, in order: a `row` of the pool, and the `rank` and `line` of an earlier record."""

    row: np.ndarray
    rank: np.ndarray
    line: np.ndarray
    similarity: np.ndarray


@dataclass(frozen=True)
class MatchedPool:
    """`watchers` has the `match` and `span` of each of its records that is a match for a record of some span."""

    pool: Pool
    pairs_file: StoredFile | None = None
    matches_file: StoredFile | None = None
    watchers: Sequence[Partition] = ()

    def paired_rows(self) -> np.ndarray:
        return self.pool.load(self.pairs_file)[0] % self.pool.size if self.pairs_file else np.empty(0, np.int64)

    def matches(self) -> Matches:
        return Matches(*self.pool.load(self.matches_file)) if self.matches_file else _NO_MATCHES

    def watched(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for piece in self.watchers:
            table = piece.read()
            yield table["match"].to_numpy(), table["span"].to_numpy()


_NO_MATCHES = Matches(np.empty(0, np.int32), np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0, np.float32))


@contextmanager
def checked(
    exchange: Exchange, pools: Sequence[Pool], candidates: Mapping[int, Partition], threshold: float
) -> Iterator[list[MatchedPool]]:
    """The pools that have a record in some pair."""
    by_number, count = {pool.number: pool for pool in pools}, pools[0].catalog.span_count
    label, piece_bytes = "Comparing signatures", exchange.task_bytes // 2

    def tasks(partitions: Sequence[Partition]) -> Iterator[tuple[Pool, list[Partition]]]:
        return ((by_number[partition.number], partition.divided(piece_bytes)) for partition in partitions)

    def costs(partitions: Sequence[Partition]) -> list[int]:
        return [by_number[partition.number].cost + partition.size for partition in partitions]

    paired = list(candidates.values())
    with (
        exchange.partition(label, _send_requests, tasks(paired), costs(paired), count) as (pairs_files, requests),
        exchange.partition(label, _send_signatures, tasks(requests), costs(requests), count) as (_, answers),
    ):
        # A span with a pair has asked for something, so `answers` has the same spans as `paired`.
        checks = ((*task, file, threshold) for task, file in zip(tasks(answers), pairs_files, strict=True))
        with exchange.partition(label, _check, checks, costs(answers), count) as (matches_files, watchers):
            pairs, matches = (dict(zip(candidates, files, strict=True)) for files in (pairs_files, matches_files))
            pieces = {partition.number: partition.divided(piece_bytes) for partition in watchers}
            yield [
                MatchedPool(by_number[number], pairs.get(number), matches.get(number), pieces.get(number, ()))
                for number in sorted({*pairs, *pieces})
            ]


def _send_requests(task: tuple[Pool, list[Partition]], send: Send) -> StoredFile:
    """Gives the distinct pairs, each as one number, so that they sort by their match."""
    pool, pieces = task
    ranks, pairs = pool.records().rank, np.empty(0, np.int64)
    for piece in pieces:
        table = piece.read()
        more = table["match"].to_numpy() * pool.size + ranks.searchsorted(table["rank"].to_numpy())
        pairs = distinct(np.append(pairs, more))
    _send_to_spans_of(distinct(pairs // pool.size), pool, send)
    return pool.save(pair=pairs)


def _send_to_spans_of(matches: np.ndarray, sender: Pool, send: Send) -> None:
    table = pa.table({"match": matches, "span": np.full(len(matches), sender.number)})
    send(spans_of(sender.catalog, matches), table)


def _send_signatures(task: tuple[Pool, list[Partition]], send: Send) -> None:
    pool, pieces = task
    records, signatures = pool.records(), pool.signatures()
    for piece in pieces:
        for requests in piece.read().to_batches(_SIGNATURES_PER_SEND):
            rows = records.rank.searchsorted(requests["match"].to_numpy())
            columns = {"rank": records.rank[rows], "content": records.content[rows], "line": records.line[rows]}
            send(requests["span"].to_numpy(), pa.table({**columns, **signatures.take(rows).columns()}))


def _check(task: tuple[Pool, list[Partition], StoredFile, float], send: Send) -> StoredFile:
    pool, pieces, pairs_file, threshold = task
    records, signatures, [pairs] = pool.records(), pool.signatures(), pool.load(pairs_file)
    found = [_NO_MATCHES]
    for piece in pieces:
        table = piece.read()
        ranks, contents, lines = (table[name].to_numpy() for name in ("rank", "content", "line"))
        theirs = Signed.from_arrow(table)
        firsts = pairs.searchsorted(ranks * pool.size)
        counts = pairs.searchsorted((ranks + 1) * pool.size) - firsts
        all_others = np.repeat(np.arange(len(ranks)), counts)
        all_rows = pairs[firsts[all_others] + counting_within(counts)] % pool.size
        for first in range(0, len(all_rows), _PAIRS_PER_CHECK):
            rows, others = all_rows[first : first + _PAIRS_PER_CHECK], all_others[first : first + _PAIRS_PER_CHECK]
            are_copies, similarity = signatures.take(rows).compared(theirs.take(others), threshold)
            # Such records differ in their flags, or in their replies to one prompt, and so train something else.
            may_go = (records.content[rows] != contents[others]) & ~records.must_stay[rows]
            passed = may_go & are_copies
            rows, others, similarity = rows[passed], others[passed], similarity[passed]
            found.append(Matches(rows.astype(np.int32), ranks[others], lines[others], similarity.astype(np.float32)))
    matches = Matches(*map(np.concatenate, zip(*found, strict=True)))
    _send_to_spans_of(distinct(matches.rank), pool, send)
    order = np.lexsort((matches.rank, matches.row))
    return pool.save(**{name: column[order] for name, column in matches._asdict().items()})
