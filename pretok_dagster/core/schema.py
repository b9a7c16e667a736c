"""The Arrow schemas of what is stored, and the one cast. Types are fixed here, never inferred from data."""

from collections.abc import Iterable, Mapping

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from pretok_dagster.core.families import Family, family_types

UNTRAINED = -100
"""The label of a token that the loss ignores."""

TRAIN, VALIDATION = "train", "validation"

INDEX = pa.schema(
    {
        "length": pa.int32(),
        "trained": pa.int32(),
        "supervised": pa.bool_(),
        "group": pa.dictionary(pa.int32(), pa.string()),
        "hash": pa.binary(16),
        "line": pa.int64(),
    }
)
"""What mixing knows of a document without touching its tokens. `hash` is of the raw content.

Where records may give several documents, a further column `sibling` counts those of each record from 0,
with no gaps.
Records with a prompt have a key of their `prompt` and of their `wording`, and long chats of their `opening`;
see `records/content.py`.
Where a transform split a record into pieces of different sides, they have that record's key as `origin`.
Preference pairs have `longest`, the length of the prompt with the longer reply.
A part in which documents were cut also has their lengths before; see `store/cuts.py`.
"""

DROPS = pa.schema({"line": pa.int64(), "reason": pa.string(), "detail": pa.string()})
"""The records of one file that gave no document."""

DETAILS = pa.schema({"prefix_cutoff": pa.int32(), "kept": pa.map_(pa.string(), pa.string())})
"""What travels with a document's tokens into its row."""

_PLACE = {
    "source": pa.dictionary(pa.int32(), pa.string()),
    "source_split": pa.dictionary(pa.int32(), pa.string()),
    "file": pa.dictionary(pa.int32(), pa.string()),
    "line": pa.int64(),
}

PROVENANCE = pa.schema(
    {
        "split": pa.dictionary(pa.int32(), pa.string()),
        "row": pa.int64(),
        **_PLACE,
        "start": pa.int32(),
        "length": pa.int32(),
    }
)
"""One entry for each slice of each row, in row order. `start` and `length` count the document's tokens."""

PLACEMENTS = PROVENANCE.append(pa.field("document", pa.int64()))
"""The same entries, in the order of their documents."""

LEFT_OUT = pa.schema({**_PLACE, "reason": pa.dictionary(pa.int32(), pa.string()), "detail": pa.string()})
"""The documents of a mixture's sources that reached no row, or that lost their end."""

SELECTION = pa.schema({"split": pa.dictionary(pa.int32(), pa.string()), "document": pa.int64(), "length": pa.int32()})
"""A mixture's documents in their order. `document` counts through all its sources."""

EVAL_ITEMS = pa.schema(
    {"name": pa.string(), "prompt": pa.string(), "solution": pa.string(), "fields": pa.list_(pa.string())}
)
"""An eval's uncut text, and the texts of the fields that its templates read."""

DOCUMENTS = {"input_ids": "list<int32>", "labels": "list<int64>", "prefix_cutoff": "int32"}
"""What a source of any kind offers to a mixture, besides its kept fields."""

TOKEN_COLUMNS = {
    "input_ids": pa.int32(),
    "attention_mask": pa.int8(),
    "labels": pa.int64(),
    "position_ids": pa.int32(),
    "seq_lengths": pa.int32(),
}
DOCUMENT_COLUMNS = {
    "prefix_cutoff": pa.int32(),
    "truncated": pa.bool_(),
    "source": pa.string(),
    "document_index": pa.int64(),
}
FIELD_TYPES = {"int": pa.int64(), "float": pa.float64(), "bool": pa.bool_(), "json": pa.json_(), "text": pa.string()}
"""The column of a kept field, by its entry in `field_types`."""


def row_schema(
    columns: Iterable[str],
    list_type: str = "list",
    field_types: Mapping[str, str] | None = None,
    family: Family = "sequence",
) -> pa.Schema:
    """The schema of what a trainer gets. A name that is not pretok's own is a kept field, by default of text."""
    list_of = pa.large_list if list_type == "large_list" else pa.list_
    types = {
        **{name: FIELD_TYPES[written] for name, written in (field_types or {}).items()},
        **{name: list_of(item) for name, item in TOKEN_COLUMNS.items()},
        **DOCUMENT_COLUMNS,
        **family_types(family, list_type),
    }
    return pa.schema({name: types.get(name, pa.string()) for name in columns})


def source_columns(family: Family, kept: Iterable[str], field_types: Mapping[str, str]) -> dict[str, str]:
    """What a source offers to a mixture, as its manifest records it."""
    own = describe(pa.schema(family_types(family))) or DOCUMENTS
    return {**own, **describe(row_schema(kept, field_types=field_types))}


def described_schema(columns: Mapping[str, str]) -> pa.Schema:
    """The reverse of `describe`."""

    def type_of(described: str) -> pa.DataType:
        outer, _, item = described.removesuffix(">").partition("<")
        if item:
            return (pa.large_list if outer == "large_list" else pa.list_)(pa.type_for_alias(item))
        return FIELD_TYPES["json"] if described == "json" else pa.type_for_alias(described)

    return pa.schema({name: type_of(described) for name, described in columns.items()})


def describe(schema: pa.Schema) -> dict[str, str]:
    """Column to type, as manifests record it: `list<int32>`, whatever a list calls its item."""

    def name(kind: pa.DataType) -> str:
        if pa.types.is_list(kind) or pa.types.is_large_list(kind):
            return f"{str(kind).partition('<')[0]}<{kind.value_type}>"
        return "json" if kind == FIELD_TYPES["json"] else str(kind)

    return {column.name: name(column.type) for column in schema}


def id_dtype(vocab_size: int) -> np.dtype:
    """How shards hold ids. Two bytes, where they do, halve what is written and read."""
    return np.dtype(np.uint16 if vocab_size <= 2**16 else np.uint32)


def cast(values: np.ndarray, dtype: npt.DTypeLike) -> np.ndarray:
    """`values` as the integer type `dtype`. Raises ValueError where a value would change."""
    if values.size and not np.can_cast(values.dtype, dtype):
        if values.dtype.kind == "f" and (fractions := values != np.floor(values)).any():
            raise ValueError(f"{values[fractions][0]} is not a whole number")
        limits = np.iinfo(np.dtype(dtype).name)
        for extreme in [0 if values.dtype.kind == "u" else values.min().item(), values.max().item()]:
            if not limits.min <= extreme <= limits.max:
                raise ValueError(f"{extreme} does not fit {limits.dtype}")
        if values.dtype == np.uint32 and np.dtype(dtype) == np.int32:
            return values.view(dtype)
    return values.astype(dtype, copy=False)
