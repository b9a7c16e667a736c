"""Candidates for near duplicates: records with a band in common, which share a *bucket*.

Only a bucket's first few records are all paired with each other. In a *crowded* one, each of the rest is paired with
the very first, so that a million records which are alike give a million pairs.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from math import ceil

import numpy as np
import pyarrow as pa

from pretok_dagster.attributes.likeness import minhash
from pretok_dagster.core.documents import counting_within
from pretok_dagster.curation.pools import Pool, spans_of, starts_run
from pretok_dagster.executor.exchange import Exchange, Partition, Send, key_range
from pretok_dagster.store.catalog import Catalog

_FULLY_PAIRED = 8
_RECORDS_PER_HASHING = 2**10
_ENTRIES_PER_SEND = 2**20
_BYTES_PER_ENTRY = 96
"""What a task needs for each entry of its buckets, with the sort and the pairs."""


@contextmanager
def candidates(
    exchange: Exchange, pools: Sequence[Pool], threshold: float
) -> Iterator[tuple[dict[int, Partition], bool]]:
    """Pairs of a `rank` and an earlier `match`, by the span of the first, and whether any bucket was crowded.

    A pair may come several times. The first record of a crowded bucket is also paired with itself.
    """
    catalog, width = pools[0].catalog, minhash.band_width(threshold)
    entries = sum(pool.size for pool in pools) * (minhash.BINS // width)
    count = min(ceil(entries * _BYTES_PER_ENTRY / exchange.task_bytes), 4 * catalog.partitions_for(entries))
    tasks, costs = ((pool, width, count) for pool in pools), [pool.cost for pool in pools]
    with exchange.partition("Sorting signatures", _send_bands, tasks, costs, count) as (_, by_key):
        pieces = ((partition.divided(exchange.task_bytes // 2), catalog) for partition in by_key)
        sizes = [partition.size for partition in by_key]
        with exchange.partition("Pairing", _send_pairs, pieces, sizes, catalog.span_count) as (crowded, by_span):
            yield {partition.number: partition for partition in by_span}, any(crowded)


def _send_bands(task: tuple[Pool, int, int], send: Send) -> None:
    pool, width, count = task
    ranks, signatures = pool.records().rank, pool.signatures().whole
    bands = minhash.BINS // width
    for first in range(0, pool.size, step := _ENTRIES_PER_SEND // bands):
        some = signatures[first : first + step]
        batches = np.array_split(some, ceil(len(some) / _RECORDS_PER_HASHING))
        keys = np.concatenate([minhash.band_keys(batch, width).ravel() for batch in batches])
        send(key_range(keys, count), pa.table({"key": keys, "rank": np.repeat(ranks[first : first + step], bands)}))


def _send_pairs(task: tuple[list[Partition], Catalog], send: Send) -> bool:
    """A bucket may be more than a worker can hold, so a first pass finds the first few records of each."""
    pieces, catalog = task

    def send_pairs(ranks: np.ndarray, matches: np.ndarray) -> None:
        send(spans_of(catalog, ranks), pa.table({"rank": ranks, "match": matches}))

    keys, ranks = np.empty(0, np.uint64), np.empty(0, np.int64)
    for piece in pieces:
        more_keys, more_ranks = _entries(piece)
        keys, ranks = np.append(keys, more_keys), np.append(ranks, more_ranks)
        if len(pieces) == 1:
            keys, ranks = _without_singles(keys, ranks)
        order = np.lexsort((ranks, keys))
        # One more than is paired, which shows that the bucket is crowded.
        order = order[_places(keys[order]) <= _FULLY_PAIRED]
        keys, ranks = keys[order], ranks[order]

    places = _places(keys)
    for distance in range(1, _FULLY_PAIRED):
        later = np.flatnonzero((places >= distance) & (places < _FULLY_PAIRED))
        send_pairs(ranks[later], ranks[later - distance])

    beyond = np.flatnonzero(places == _FULLY_PAIRED)
    crowded, firsts, lasts = keys[beyond], ranks[beyond - _FULLY_PAIRED], ranks[beyond - 1]
    send_pairs(firsts, firsts)
    for piece in pieces if len(crowded) else ():
        keys, ranks = _entries(piece)
        buckets = np.minimum(crowded.searchsorted(keys), len(crowded) - 1)
        rest = np.flatnonzero((crowded[buckets] == keys) & (ranks > lasts[buckets]))
        send_pairs(ranks[rest], firsts[buckets[rest]])
    return bool(len(crowded))


def _entries(piece: Partition) -> tuple[np.ndarray, np.ndarray]:
    table = piece.read()
    return table["key"].to_numpy(), table["rank"].to_numpy()


def _without_singles(keys: np.ndarray, ranks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Most buckets have one record, and this spares them the slower sort by two columns."""
    order = np.argsort(keys)
    is_first = starts_run(keys[order])
    shared = order[~(is_first & np.append(is_first[1:], True))]
    return keys[shared], ranks[shared]


def _places(keys: np.ndarray) -> np.ndarray:
    """Of each entry in its bucket, where the keys are in order."""
    return counting_within(np.diff(np.flatnonzero(starts_run(keys)), append=len(keys)))
