"""Arrow tables as what a training loop takes: rows of Python values, or columns of NumPy arrays."""

import json
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from pretok_dagster.core.schema import FIELD_TYPES

_ROWS_AS_OBJECTS = 64


def json_columns(schema: pa.Schema) -> list[str]:
    return [column.name for column in schema if column.type == FIELD_TYPES["json"]]


def decoded(text: str | None) -> Any:
    return None if text is None else json.loads(text)


def as_rows(table: pa.Table) -> Iterator[dict[str, Any]]:
    in_json = json_columns(table.schema)
    for batch in table.to_batches(_ROWS_AS_OBJECTS):
        for row in batch.to_pylist():
            row.update((name, decoded(row[name])) for name in in_json)
            yield row


def has_one_length(layout: str) -> bool:
    return layout in ("concat", "padded")


def as_columns(table: pa.Table, layout: str) -> dict[str, Any]:
    """Tokens are a two-dimensional array where rows have one length, and else a list of arrays. The rest are lists.

    The arrays are copies, so that torch may write to them, and so that a batch does not keep its row group alive.
    """
    columns: dict[str, Any] = {}
    for field, column in zip(table.schema, table.columns, strict=True):
        if not isinstance(field.type, pa.ListType | pa.LargeListType):
            values = column.to_pylist()
            columns[field.name] = list(map(decoded, values)) if field.type == FIELD_TYPES["json"] else values
            continue
        chunks = [(_view(chunk.values), _view(chunk.offsets)) for chunk in column.chunks if len(chunk)]
        if has_one_length(layout) and field.name != "seq_lengths":
            joined = np.concatenate([values[offsets[0] : offsets[-1]] for values, offsets in chunks])
            columns[field.name] = joined.reshape(len(table), -1)
        else:
            columns[field.name] = [
                values[start:end].copy() for values, offsets in chunks for start, end in pairwise(offsets.tolist())
            ]
    return columns


def _view(numbers: pa.Array) -> np.ndarray:
    """Arrow's `to_numpy` would import pandas."""
    width = numbers.type.byte_width
    return np.frombuffer(numbers.buffers()[1] or b"", f"i{width}", len(numbers), numbers.offset * width)


def regrouped(tables: Iterator[pa.Table], size: int) -> Iterator[pa.Table]:
    """Tables of `size` rows. The last may have fewer."""
    waiting, count = [], 0
    for table in tables:
        waiting.append(table)
        if (count := count + len(table)) >= size:
            joined, whole = pa.concat_tables(waiting), count - count % size
            yield from (joined.slice(first, size) for first in range(0, whole, size))
            waiting, count = [joined.slice(whole)], count - whole
    if count:
        yield pa.concat_tables(waiting)
