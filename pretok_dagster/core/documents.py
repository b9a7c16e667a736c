"""Tokenized documents of every kind, held as flat arrays so that no token is ever a Python object."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from pretok_dagster.core.schema import UNTRAINED

DOCUMENT_COST = 16
"""What the bookkeeping of a document, or of a slice of one, weighs in tokens."""


@dataclass(frozen=True)
class Documents:
    """Document `i` is `ids[offsets[i]:offsets[i + 1]]`. `labels` is None where every token is trained as it stands.

    `details` has one row for each document: the columns of `schema.DETAILS`, and any that a step adds in passing.
    """

    ids: np.ndarray
    offsets: np.ndarray
    labels: np.ndarray | None
    details: pa.Table

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)

    def all_labels(self) -> np.ndarray:
        return self.ids.astype(np.int32) if self.labels is None else self.labels

    def trained_counts(self) -> np.ndarray:
        return self.lengths if self.labels is None else sum_within(self.labels != UNTRAINED, self.offsets)

    def take(self, chosen: np.ndarray, starts: np.ndarray | int = 0, lengths: np.ndarray | None = None) -> Documents:
        """The chosen documents in that order, or a slice of each."""
        whole = self.offsets[chosen + 1] - self.offsets[chosen]
        lengths = whole if lengths is None else lengths

        def gather(values: np.ndarray) -> np.ndarray:
            if np.array_equal(lengths, whole):
                return _take_runs(values, self.offsets, chosen)
            return _take_slices(values, self.offsets[chosen] + starts, lengths)

        labels = None if self.labels is None else gather(self.labels)
        return Documents(gather(self.ids), offsets_of(lengths), labels, self.details.take(chosen))

    def with_details(self, details: Mapping[str, Any]) -> Documents:
        """In place of those that it has."""
        return Documents(self.ids, self.offsets, self.labels, pa.table(details))

    @classmethod
    def concat(cls, batches: Sequence[Documents]) -> Documents:
        if len(batches) == 1:
            return batches[0]
        labelled = any(batch.labels is not None for batch in batches)
        return cls(
            np.concatenate([batch.ids for batch in batches]),
            offsets_of(np.concatenate([batch.lengths for batch in batches])),
            np.concatenate([batch.all_labels() for batch in batches]) if labelled else None,
            pa.concat_tables([batch.details for batch in batches]).combine_chunks(),
        )

    def to_arrow(self) -> pa.Table:
        """`input_ids`, `labels` (null where `self.labels` is None) and the details. Shares this object's memory."""
        labels = (
            pa.nulls(len(self), pa.large_list(pa.int32()))
            if self.labels is None
            else pa.LargeListArray.from_arrays(self.offsets, self.labels)
        )
        ids = pa.LargeListArray.from_arrays(self.offsets, self.ids)
        return self.details.add_column(0, "labels", labels).add_column(0, "input_ids", ids)

    @classmethod
    def from_arrow(cls, table: pa.Table) -> Documents:
        """The reverse of `to_arrow`."""
        ids, labels = table["input_ids"].chunk(0), table["labels"].chunk(0)
        return cls(
            ids.values.to_numpy(),
            ids.offsets.to_numpy(),
            None if labels.null_count else labels.values.to_numpy(),
            table.drop_columns(["input_ids", "labels"]),
        )


def as_bytes(documents: Documents) -> pa.Table:
    """As `to_arrow`, but with each document's ids and labels as one byte string, which Arrow moves far faster."""
    ids, labels, offsets = documents.ids, documents.labels, documents.offsets
    label_bytes = pa.nulls(len(documents), pa.large_binary()) if labels is None else _byte_strings(labels, offsets)
    field = pa.field("input_ids", pa.large_binary(), metadata={"dtype": ids.dtype.name})
    return documents.details.add_column(0, "labels", label_bytes).add_column(0, field, _byte_strings(ids, offsets))


def from_bytes(table: pa.Table) -> Documents:
    """The reverse of `as_bytes`, for a table of one chunk. Only some of its documents may have labels."""
    ids, offsets = _numbers(table["input_ids"].chunk(0), table.field("input_ids").metadata[b"dtype"].decode())
    labelled, labels = table["labels"].chunk(0), None
    if not labelled.null_count:
        labels, _ = _numbers(labelled, "int32")
    elif labelled.null_count < len(table):
        labels = ids.astype(np.int32)
        labels[np.repeat(labelled.is_valid().to_numpy(False), np.diff(offsets))], _ = _numbers(labelled, "int32")
    return Documents(ids, offsets, labels, table.drop_columns(["input_ids", "labels"]))


def _byte_strings(values: np.ndarray, offsets: np.ndarray) -> pa.Array:
    buffers = [None, pa.py_buffer(offsets * values.itemsize), pa.py_buffer(values)]
    return pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, buffers)


def _numbers(strings: pa.Array, dtype: str) -> tuple[np.ndarray, np.ndarray]:
    _, offsets, data = strings.buffers()
    bounds = np.frombuffer(offsets, np.int64, len(strings) + 1, 8 * strings.offset)
    return np.frombuffer(data[bounds[0] : bounds[-1]], dtype), (bounds - bounds[0]) // np.dtype(dtype).itemsize


def cut_points(sizes: np.ndarray, most: int, overhead: int = 0) -> np.ndarray:
    """Where to cut some items into runs of about `most`, from 0 to their number. Each item also costs `overhead`."""
    stretches = offsets_of(sizes + overhead)[:-1] // most
    return np.append(np.flatnonzero(np.diff(stretches, prepend=-1)), len(sizes))


def offsets_of(lengths: np.ndarray | Sequence[int]) -> np.ndarray:
    """Where each of some runs starts when they are laid end to end, and where the last one ends."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, dtype=np.int64, out=offsets[1:])
    return offsets


def counting_within(lengths: np.ndarray) -> np.ndarray:
    """0, 1, 2 … along each run: lengths (2, 3) give 0 1 0 1 2."""
    offsets = offsets_of(lengths)
    return np.arange(offsets[-1]) - np.repeat(offsets[:-1], lengths)


def _take_runs(values: np.ndarray, offsets: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """As byte strings, which Arrow copies several times as fast as slices where they are short."""
    if len(chosen) and (np.diff(chosen) == 1).all():
        return values[offsets[chosen[0]] : offsets[chosen[-1] + 1]]
    return np.frombuffer(_byte_strings(values, offsets).take(chosen).buffers()[2], values.dtype)


def _take_slices(values: np.ndarray, firsts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Slices of `values`, end to end."""
    slices = pa.LargeListViewArray.from_arrays(firsts.astype(np.int64), lengths.astype(np.int64), pa.array(values))
    return slices.flatten().to_numpy()


def sum_within(values: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """The sum of each run of `values`. A run may be empty."""
    sums, filled = np.zeros(len(offsets) - 1, np.int64), np.flatnonzero(np.diff(offsets))
    if len(filled):
        # Unlike a running sum, it makes no number for each value.
        sums[filled] = np.add.reduceat(
            values[: offsets[-1]], offsets[filled], dtype=np.int32 if values.dtype == bool else np.int64
        )
    return sums
