"""How many records and tokens have each value, in memory that does not grow with the records."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pretok_dagster.attributes.values import as_numbers, as_texts

MOST_VALUES = 2**16
_LONGEST_TEXT = 200
_SIGN = np.uint64(2**63)


class Weighed(NamedTuple):
    """Some values, and how many records and tokens each stands for."""

    values: pa.Array
    records: np.ndarray
    tokens: np.ndarray

    def only(self, chosen: np.ndarray) -> Weighed:
        return Weighed(self.values.filter(chosen), self.records[chosen], self.tokens[chosen])


class Amount(NamedTuple):
    records: int = 0
    tokens: int = 0

    def plus(self, records: np.ndarray, tokens: np.ndarray) -> Amount:
        return Amount(self.records + int(records.sum()), self.tokens + int(tokens.sum()))


class Quantile(NamedTuple):
    """`records` and `tokens` are those with that value or a greater one."""

    percentile: float
    value: float
    records: int
    tokens: int


class Count(NamedTuple):
    value: str
    records: int
    tokens: int


class NotNumbers(Exception):
    """Only `Texts` can count these values."""


class Numbers:
    """Exact up to `most` distinct numbers. Past that, those with the same leading bits count as their least."""

    def __init__(self, most: int = MOST_VALUES) -> None:
        self.total, self.missing, self.greatest = Amount(), Amount(), -np.inf
        self._most, self._lost_bits, self._sum = most, 0, 0.0
        self._waiting = [(np.empty(0), np.empty(0, np.int64), np.empty(0, np.int64))]
        self._added = 0

    def add(self, some: Weighed) -> None:
        if pa.types.is_boolean(some.values.type):
            raise NotNumbers
        is_text = pa.types.is_string(some.values.type) or pa.types.is_large_string(some.values.type)
        numbers = as_numbers(some.values.cast(pa.large_string()) if is_text else some.values)
        is_missing = np.isnan(numbers)
        if is_text and pc.any(pc.not_equal(pc.utf8_trim_whitespace(some.values.filter(is_missing)), "")).as_py():
            raise NotNumbers
        self.total = self.total.plus(some.records, some.tokens)
        self.missing = self.missing.plus(some.records[is_missing], some.tokens[is_missing])
        numbers, records, tokens = (column[~is_missing] for column in (numbers, some.records, some.tokens))
        with np.errstate(all="ignore"):
            self._sum += float(numbers @ records)
        self.greatest = float(numbers.max(initial=self.greatest))
        self._waiting.append((numbers, records, tokens))
        self._added += len(numbers) + 16
        if self._added > 2 * self._most:
            self.distinct()

    def distinct(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The numbers, rising, and the records and tokens of each."""
        numbers, records, tokens = map(np.concatenate, zip(*self._waiting, strict=True))
        if len(numbers):
            order = numbers.argsort()
            bits = numbers[order].view(np.uint64)
            keys = np.where(bits & _SIGN, ~bits, bits | _SIGN)
            differences = keys[1:] ^ keys[:-1]
            while np.count_nonzero(are_new := differences >> np.uint64(self._lost_bits)) >= self._most:
                self._lost_bits += 1
            starts = np.append(0, np.flatnonzero(are_new) + 1)
            numbers = numbers[order[starts]]
            records, tokens = (np.add.reduceat(column[order], starts) for column in (records, tokens))
        self._waiting, self._added = [(numbers, records, tokens)], 0
        return numbers, records, tokens

    @property
    def is_exact(self) -> bool:
        self.distinct()
        return not self._lost_bits

    @property
    def mean(self) -> float | None:
        return self._sum / count if (count := self.total.records - self.missing.records) else None

    def quantiles(self, percentiles: Iterable[int]) -> Iterator[Quantile]:
        """Each is the value at the rank where a subset's `percentile` begins. That of 100 is the greatest."""
        numbers, records, tokens = self.distinct()
        ends = records.cumsum()
        for percentile in percentiles if len(numbers) else ():
            at = min(len(numbers) - 1, int(ends.searchsorted(int(ends[-1]) * percentile // 100, "right")))
            value = self.greatest if percentile == 100 else float(numbers[at])
            yield Quantile(percentile, value, int(records[at:].sum()), int(tokens[at:].sum()))

    def counts(self) -> list[Count]:
        numbers, records, tokens = self.distinct()
        return list(map(Count, as_texts(pa.array(numbers)).to_pylist(), records.tolist(), tokens.tolist()))


class Texts:
    """Exact up to `most` distinct texts. Past that it forgets the rarest, so that a count may be too low."""

    def __init__(self, most: int = MOST_VALUES) -> None:
        self.total, self.missing = Amount(), Amount()
        self._most, self._has_forgotten, self._added = most, False, 0
        self._waiting = [pa.schema({"value": pa.string(), "records": pa.int64(), "tokens": pa.int64()}).empty_table()]

    def add(self, some: Weighed) -> None:
        is_missing = np.asarray(some.values.is_null())
        self.total = self.total.plus(some.records, some.tokens)
        self.missing = self.missing.plus(some.records[is_missing], some.tokens[is_missing])
        columns = [labels_of(some.values), some.records, some.tokens]
        self._waiting.append(pa.table(columns, self._waiting[0].schema).filter(~is_missing))
        self._added += len(is_missing) + 64
        if self._added > 2 * self._most:
            self._merged()

    def _merged(self) -> pa.Table:
        groups = pa.concat_tables(self._waiting).group_by("value", use_threads=False)
        table = groups.aggregate([("records", "sum"), ("tokens", "sum")]).rename_columns(list(Count._fields))
        self._has_forgotten |= len(table) > self._most
        table = table.sort_by([("records", "descending"), ("value", "ascending")])[: self._most]
        self._waiting, self._added = [table], 0
        return table

    @property
    def is_exact(self) -> bool:
        self._merged()
        return not self._has_forgotten

    def counts(self) -> list[Count]:
        """The commonest come first."""
        return [Count(**row) for row in self._merged().to_pylist()]


Tally = Numbers | Texts


def labels_of(values: pa.Array) -> pa.Array:
    """A long text counts as its start."""
    return pc.utf8_slice_codeunits(as_texts(values), 0, _LONGEST_TEXT)
