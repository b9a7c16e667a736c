"""Which records a subset has. Only attributes are read: no raw file, and no token."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import yaml

from pretok_dagster.attributes.annotator import VALUE
from pretok_dagster.attributes.values import as_numbers, as_texts
from pretok_dagster.core.errors import BadRow, DataError
from pretok_dagster.core.safe_text import printable, quote
from pretok_dagster.core.schema import TRAIN
from pretok_dagster.curation.percentiles import Key, are_below, keys_at, rank_keys
from pretok_dagster.executor.base import Executor
from pretok_dagster.io.folder import Folder
from pretok_dagster.recipe.attributes import Subset, SubsetCondition
from pretok_dagster.records.where import FieldFilter
from pretok_dagster.store.attributes import KEYS, Values
from pretok_dagster.store.members import VERDICTS

_BYTES_PER_RECORD = 32
_LONGEST_QUOTE = 80


@dataclass(frozen=True)
class Chunk:
    """Records `first` to `end` of a file, which has `before` training records before it.

    `attributes` has the folders of the file's values, and `parent` that of the verdicts of the subset above, if any.
    """

    split: str
    file: str
    first: int
    end: int
    before: int
    attributes: Mapping[str, Folder]
    parent: Folder | None

    @property
    def size(self) -> int:
        return (self.end - self.first) * _BYTES_PER_RECORD

    def tables(self, attribute: str) -> list[pa.Table]:
        return list(Values(self.attributes[attribute]).tables(self.first, self.end))

    def inherited(self) -> pa.Table:
        """The verdicts that it starts from."""
        if self.parent:
            return Values(self.parent).read(self.first, self.end)
        keys = pa.concat_tables(table.select(KEYS) for table in self.tables(next(iter(self.attributes))))
        return pa.table([*keys.columns, np.ones(len(keys), bool), pa.nulls(len(keys), pa.string())], VERDICTS.remove(4))

    def rank_keys(self, attribute: str, verdicts: pa.Table) -> tuple[np.ndarray, np.ndarray]:
        """Of the records that `verdicts` keeps and that have a value, and which those are."""
        tables, is_kept = self.tables(attribute), verdicts["kept"].to_numpy()
        numbers = np.concatenate([as_numbers(table[VALUE]) for table in tables])
        texts = pa.chunked_array([table[VALUE].is_valid().combine_chunks() for table in tables]).to_numpy()
        for row in np.flatnonzero(is_kept & texts & np.isnan(numbers)).tolist():
            value = pa.chunked_array([as_texts(table[VALUE].combine_chunks()) for table in tables])[row].as_py()
            if value.strip():
                place = f"{self.file}, line {verdicts['line'][row]}"
                raise DataError(printable(f"{place}: `{attribute}` is {quote(value)}, but `percentile` ranks numbers."))
        rows = np.flatnonzero(is_kept & ~np.isnan(numbers))
        places = (self.before + self.first + rows) * (self.split == TRAIN)
        return rank_keys(numbers[rows], verdicts["content"].to_numpy()[rows], places), rows


class Bounds(NamedTuple):
    """The keys of the first record that a percentile takes, and of the first after those. None is no bound."""

    low: Key | None
    high: Key | None
    is_empty: bool = False


class _Ranked(NamedTuple):
    chunk: Chunk
    attribute: str

    @property
    def size(self) -> int:
        return self.chunk.size

    def keys(self) -> np.ndarray:
        return self.chunk.rank_keys(self.attribute, self.chunk.inherited())[0]


def find_bounds(executor: Executor, subset: Subset, chunks: list[Chunk]) -> dict[str, Bounds]:
    """For each attribute that the subset takes a percentile of."""
    found = {}
    for name, wanted in subset.where.items():
        if isinstance(wanted, SubsetCondition) and wanted.percentile:
            low, high = keys_at(executor, [_Ranked(one, name) for one in chunks if one.split == TRAIN], wanted.ranks)
            # A held-out record may lie below every training record.
            found[name] = Bounds(low if wanted.percentile[0] else None, high, low is None)
    return found


@dataclass(frozen=True)
class Rule:
    """Of one subset. It travels to workers."""

    name: str
    subset: Subset
    bounds: Mapping[str, Bounds]

    def verdicts(self, chunk: Chunk, inherited: pa.Table) -> pa.Table:
        is_kept, why = inherited["kept"].to_numpy().copy(), inherited["why"].combine_chunks()
        for attribute in self.subset.where:
            columns = [table[VALUE].combine_chunks() for table in chunk.tables(attribute)]
            fails = is_kept & ~(
                self._meets(chunk, attribute, columns) & self._ranks_within(chunk, attribute, inherited)
            )
            texts = pa.concat_arrays(list(map(as_texts, columns))).filter(fails)
            texts = pc.utf8_slice_codeunits(texts.fill_null("null"), 0, _LONGEST_QUOTE)
            said = pc.binary_join_element_wise(f"`{attribute}` is ", texts, self._wish(attribute), "")
            why = pc.replace_with_mask(why, pa.array(fails), said)
            is_kept &= ~fails
        verdicts = {name: inherited[name] for name in inherited.column_names} | {"kept": is_kept, "why": why}
        if self.subset.group_by:
            groups = (as_texts(table[VALUE].combine_chunks()) for table in chunk.tables(self.subset.group_by))
            verdicts["group"] = pa.concat_arrays(list(groups))
        return pa.table(verdicts)

    def _wish(self, attribute: str) -> str:
        wanted = self.subset.model_dump(mode="json", exclude_defaults=True)["where"][attribute]
        shown = yaml.safe_dump(wanted, default_flow_style=True, allow_unicode=True, width=10**6).strip()
        return f", but {self.name} wants {shown.replace('.0,', ',').replace('.0]', ']')[:200]}."

    def _meets(self, chunk: Chunk, attribute: str, columns: list[pa.Array]) -> np.ndarray:
        wanted = FieldFilter(attribute, self.subset.where[attribute])
        try:
            return np.concatenate([meets(wanted, column) for column in columns])
        except BadRow as fault:
            raise DataError(printable(f"{chunk.file}: {fault.detail}")) from None

    def _ranks_within(self, chunk: Chunk, attribute: str, inherited: pa.Table) -> np.ndarray:
        is_within = np.full(len(inherited), attribute not in self.bounds)
        if (bounds := self.bounds.get(attribute)) and not bounds.is_empty:
            keys, rows = chunk.rank_keys(attribute, inherited)
            is_within[rows] = True
            if bounds.low:
                is_within[rows] &= ~are_below(keys, bounds.low)
            if bounds.high:
                is_within[rows] &= are_below(keys, bounds.high)
        return is_within


def meets(wanted: FieldFilter, column: pa.Array) -> np.ndarray:
    """Whether each value passes, as it would in a source's `where`. A `percentile` plays no part."""
    if wanted.is_only_bounds and not pa.types.is_large_string(column.type) and not pa.types.is_boolean(column.type):
        return wanted.within_bounds(as_numbers(column))
    texts = as_texts(column)
    distinct = pc.unique(texts)
    is_float = pa.types.is_floating(column.type)
    passes = [wanted.accepts(text, may_be_float=is_float) for text in distinct.to_pylist()]
    return np.array(passes, bool)[np.asarray(pc.index_in(texts, distinct))]
