"""Slices to the columns of rows."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pretok_dagster.core.documents import Documents, counting_within, offsets_of, sum_within
from pretok_dagster.core.families import FAMILY_COLUMNS, FAMILY_DETAILS, LABEL, Family, id_columns
from pretok_dagster.core.preference import take_parts
from pretok_dagster.core.schema import DOCUMENT_COLUMNS, TOKEN_COLUMNS, UNTRAINED, cast
from pretok_dagster.store.catalog import Catalog


@dataclass(frozen=True)
class RowFormat:
    """With `pad_to`, rows are filled up with `pad_id`. With `sealed`, no slice's first token is trained."""

    schema: pa.Schema
    pad_to: int = 0
    pad_id: int = 0
    sealed: bool = False
    family: Family = "sequence"

    @property
    def details(self) -> list[str]:
        """What must travel with the tokens."""
        names = set(self.schema.names)
        kept = ["kept"] if names - {*TOKEN_COLUMNS, *DOCUMENT_COLUMNS, *FAMILY_COLUMNS.get(self.family, ())} else []
        return [*FAMILY_DETAILS.get(self.family, names & {"prefix_cutoff"}), *kept]


@dataclass(frozen=True)
class Rows:
    """Row `r` is `slices[bounds[r]:bounds[r + 1]]`. The slices have the details of a bucket's."""

    format: RowFormat
    slices: Documents
    bounds: np.ndarray
    catalog: Catalog

    def table(self) -> pa.Table:
        schema = self.format.schema
        return pa.Table.from_arrays([self._column(column) for column in schema], schema=schema)

    def trained_counts(self) -> np.ndarray:
        """For each slice."""
        if self.slices.labels is None or self._labels is None:
            return self.slices.lengths - self.format.sealed
        return sum_within(self._labels != UNTRAINED, self.slices.offsets)

    @cached_property
    def _labels(self) -> np.ndarray | None:
        if not self.format.sealed:
            return self.slices.labels
        labels = self.slices.all_labels().copy()
        labels[self.slices.offsets[:-1]] = UNTRAINED
        return labels

    def _column(self, column: pa.Field) -> pa.Array | pa.ChunkedArray:
        slices = self.slices
        match column.name:
            case "input_ids":
                return self._by_token(column, slices.ids, self.format.pad_id)
            case name if name in (parts := id_columns(self.format.family)):
                part = take_parts(slices, [parts.index(name)])
                return _lists(column, part.offsets, part.ids)
            case "label" if self.format.family == "feedback":
                return slices.details[LABEL]
            case "attention_mask":
                return self._by_token(column, np.ones(len(slices.ids), np.int8), 0)
            case "labels":
                return self._by_token(column, slices.ids if self._labels is None else self._labels, UNTRAINED)
            case "position_ids":
                return self._by_token(column, counting_within(slices.lengths), 0)
            case "seq_lengths":
                return _lists(column, self.bounds, slices.lengths)
            case "prefix_cutoff":
                cutoffs = slices.details["prefix_cutoff"].to_numpy() - slices.details["start"].to_numpy()
                return pa.array(cast(np.clip(cutoffs, 0, slices.lengths), np.int32))
            case "truncated":
                return slices.details["truncated"]
            case name if name in DOCUMENT_COLUMNS:
                return self.catalog.places(slices.details["document"].to_numpy())[name].cast(column.type)
            case _:
                return kept_column(slices.details["kept"], column)

    def _by_token(self, column: pa.Field, values: np.ndarray, padding: int) -> pa.Array:
        offsets = self.slices.offsets[self.bounds]
        if not (size := self.format.pad_to):
            return _lists(column, offsets, values)
        padded = np.full((len(offsets) - 1, size), padding, _item_type(column))
        padded[np.arange(size) < np.diff(offsets)[:, None]] = cast(values, padded.dtype)
        return _lists(column, offsets_of(np.full(len(padded), size)), padded.ravel())


def kept_column(kept: pa.ChunkedArray, column: pa.Field) -> pa.ChunkedArray:
    """Shards hold every kept field as text, in a spelling that Arrow casts to its type."""
    return pc.map_lookup(kept, column.name, "first").cast(column.type)


def _item_type(column: pa.Field) -> np.dtype:
    return np.dtype(str(column.type.value_type))


def _lists(column: pa.Field, offsets: np.ndarray, values: np.ndarray) -> pa.Array:
    return pa.LargeListArray.from_arrays(offsets, cast(values, _item_type(column))).cast(column.type)
