"""Each tier's usable documents in a seeded order. A pass that is not whole takes the start of that order."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from pretok_dagster.core.documents import offsets_of
from pretok_dagster.executor.exchange import Exchange, Partition, Send, key_range
from pretok_dagster.mixing.selecting.candidates import Candidates, SpanCandidates
from pretok_dagster.mixing.shuffling.seeds import order_by, random_keys
from pretok_dagster.recipe.mixtures import Mixture


class Cutoff(NamedTuple):
    """The start of an order: all before the document with this key and number, and the later ones in `extra`."""

    key: int
    document: int
    extra: list[int]

    def takes(self, keys: np.ndarray, documents: np.ndarray) -> np.ndarray:
        is_before = (keys < self.key) | ((keys == self.key) & (documents < self.document))
        return is_before | np.isin(documents, self.extra)


class RankedSpan(NamedTuple):
    """`before` has, for each tier, how many of its usable `train` documents earlier spans hold."""

    candidates: SpanCandidates
    before: np.ndarray
    names: Sequence[str]
    seed: int

    def keys(self, found: Candidates, tier: int) -> tuple[np.ndarray, np.ndarray]:
        """A tier's usable `train` documents, counted from the span's first, and their keys."""
        documents = np.flatnonzero(found.usable_in(0) & (found.tier == tier))
        return documents, random_keys(self.seed, f"select {self.names[tier]}", int(self.before[tier]), len(documents))


def ranked_spans(spans: list[SpanCandidates], mixture: Mixture, levels: Sequence[int]) -> list[RankedSpan]:
    usable = np.stack([span.usable[0] for span in spans])
    names = [f"{name} after {level}" if level else name for name in mixture.sources for level in levels]
    befores = np.cumsum(usable, axis=0) - usable
    return [RankedSpan(span, before, names, mixture.seed) for span, before in zip(spans, befores, strict=True)]


class _Totals(NamedTuple):
    amount: int
    tokens: int
    smallest: int


class _Sorted(NamedTuple):
    key: np.ndarray
    document: np.ndarray
    amount: np.ndarray
    length: np.ndarray


class Ranking:
    """One tier's order, in partitions by key. Their totals say which single partition a question falls into."""

    def __init__(self, partitions: list[Partition], totals: list[_Totals]) -> None:
        self._partitions = partitions
        self._amounts = offsets_of([total.amount for total in totals])
        self._tokens = offsets_of([total.tokens for total in totals])
        self._smallest = np.array([total.smallest for total in totals])
        self._last_read: tuple[int, _Sorted] | None = None

    def tokens_within(self, amount: int) -> int:
        """Of the longest start of the order that has no more than `amount`, which is less than there is."""
        number, count, _ = self._locate(amount)
        return int(self._tokens[number] + self._read(number).length[:count].sum())

    def cutoff(self, amount: int, top_up: bool) -> Cutoff:
        """With `top_up`, later documents of the order fill what the first that is too long leaves."""
        number, count, gap = self._locate(amount)
        here = self._read(number)
        cutoff = Cutoff(int(here.key[count]), int(here.document[count]), [])
        while top_up and gap:
            fitting = count + np.flatnonzero(here.amount[count:] <= gap)
            for document, size in zip(here.document[fitting].tolist(), here.amount[fitting].tolist(), strict=True):
                if size <= gap:
                    cutoff.extra.append(document)
                    gap -= size
            if not len(later := np.flatnonzero(self._smallest[number + 1 :] <= gap)):
                break
            number, count = number + 1 + int(later[0]), 0
            here = self._read(number)
        return cutoff

    def _locate(self, amount: int) -> tuple[int, int, int]:
        """The partition in which `amount` is passed, how many of its documents fit, and what is then still wanted."""
        number = int(self._amounts.searchsorted(amount, "right")) - 1
        running = self._amounts[number] + offsets_of(self._read(number).amount)
        count = int(running.searchsorted(amount, "right")) - 1
        return number, count, amount - int(running[count])

    def _read(self, number: int) -> _Sorted:
        if not self._last_read or self._last_read[0] != number:
            columns = [column.to_numpy() for column in self._partitions[number].read().columns]
            order = order_by(*columns[:2])
            self._last_read = number, _Sorted(*(column[order] for column in columns))
        return self._last_read[1]


@contextmanager
def rankings(exchange: Exchange, spans: list[RankedSpan], tiers: list[int], unit: str) -> Iterator[dict[int, Ranking]]:
    """Of some tiers, with amounts in `unit`."""
    catalog, usable = spans[0].candidates.span.catalog, np.sum([span.candidates.usable[0] for span in spans], axis=0)
    edges = offsets_of([catalog.partitions_for(usable[tier]) for tier in tiers]).tolist()
    ranges = {tier: range(first, end) for tier, first, end in zip(tiers, edges, edges[1:], strict=False)}
    spans = [span for span in spans if span.candidates.usable[0, tiers].any()]
    tasks, costs = (_SendKeys(span, ranges, unit) for span in spans), [span.candidates.span.cost for span in spans]
    with exchange.partition("Selecting", _SendKeys.run, tasks, costs, edges[-1]) as (_, partitions):
        totals = exchange.executor.map("Selecting", _add_up, partitions, [one.size for one in partitions], "")
        numbers = np.array([partition.number for partition in partitions])
        own = {tier: slice(*numbers.searchsorted([its.start, its.stop])) for tier, its in ranges.items()}
        yield {tier: Ranking(partitions[its], totals[its]) for tier, its in own.items()}


@dataclass(frozen=True)
class _SendKeys:
    span: RankedSpan
    partitions: dict[int, range]
    unit: str

    def run(self, send: Send) -> None:
        found, numbers, tables = self.span.candidates.read(), [], []
        for tier, partitions in self.partitions.items():
            documents, keys = self.span.keys(found, tier)
            first = self.span.candidates.span.first
            columns = _Sorted(keys, first + documents, found.amounts(self.unit)[documents], found.length[documents])
            numbers.append(partitions.start + key_range(keys, len(partitions)))
            tables.append(pa.table(columns._asdict()))
        send(np.concatenate(numbers), pa.concat_tables(tables))


def _add_up(partition: Partition) -> _Totals:
    table = partition.read()
    amounts = table["amount"].to_numpy()
    return _Totals(int(amounts.sum()), int(table["length"].to_numpy().sum()), int(amounts.min()))
