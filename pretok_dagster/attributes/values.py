"""An attribute's values as a column, and such a column as numbers or as text."""

import math
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pretok_dagster.reading.records import as_text

_SIMPLEST = (({bool}, pa.bool_()), ({int}, pa.int64()), ({int, float}, pa.float64()))


def column_of(values: Iterable[Any]) -> pa.Array:
    """Of the simplest type that holds them all. Lists and objects become JSON text, and NaN becomes null."""
    plain = [value.tolist() if hasattr(value, "tolist") else value for value in values]
    plain = [None if isinstance(value, float) and math.isnan(value) else value for value in plain]
    if not (types := set(map(type, plain)) - {type(None)}):
        return pa.nulls(len(plain))
    for allowed, arrow_type in _SIMPLEST:
        if types <= allowed:
            with suppress(OverflowError, pa.ArrowInvalid):
                return pa.array(plain, arrow_type)
    return pa.array(map(as_text, plain), pa.large_string(), size=len(plain))


def as_numbers(column: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """NaN stands for null, and for text that is no number."""
    if not pa.types.is_large_string(column.type):
        return np.asarray(column.cast(pa.float64(), safe=False).fill_null(math.nan)) + 0.0
    with suppress(pa.ArrowInvalid):
        return as_numbers(column.cast(pa.float64()))
    distinct = pc.unique(column)
    return np.array(list(map(_number, distinct.to_pylist())))[np.asarray(pc.index_in(column, distinct))]


def _number(text: str | None) -> float:
    with suppress(TypeError, ValueError):
        return float(text) + 0.0  # type: ignore[arg-type]
    return math.nan


def as_texts(column: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """A whole number has no decimal point, whatever the type of its part."""
    return column.cast(pa.string())
