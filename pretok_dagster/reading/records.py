"""What every format is read into, and how a record's fields are addressed."""

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pretok_dagster.core.errors import BadRow, Dropped
from pretok_dagster.core.safe_text import quote

Fields = dict[str, Any]
"""JSON values. A list of numbers may be a NumPy array."""

MISSING: Any = object()


class Cells(dict[str, Any]):
    """The fields of a row of CSV or TSV, which has only text to hold a list, an object or a null in."""

    __slots__ = ()


class Record(NamedTuple):
    """`line` counts from 1: the line on which the record starts or, in a format with no lines, its row."""

    line: int
    size: int
    fields: Fields | Dropped


class Block(NamedTuple):
    """Consecutive records. Parsing waits for `records()`, so a worker passes over others' blocks cheaply.

    `done` is the share of the file that has been read, from 0 to 1. `weight` says how much work it is beside the
    file's other blocks, where the format knows that without parsing. `number` rises through the file, perhaps by
    more than one. A block that `is_above_header` has only a table's titles, as drops, which `take` does not count.
    Where parsing is dear, `outline` has each record's line and size, so that counting them needs none.
    """

    records: Callable[[], Iterable[Record]]
    done: float
    weight: int = 1
    number: int = 0
    is_above_header: bool = False
    outline: list[tuple[int, int]] | None = None


class RowRange(NamedTuple):
    """Rows of a columnar file, whose size only decoding tells. They are one block, or more if they expand a lot."""

    blocks: Callable[[], Iterator[Block]]
    rows_before: int


@dataclass(frozen=True)
class ReadOptions:
    """`columns` names the fields that will be used, with any dots; a columnar format reads no others. None is all.

    Some may be optional. In CSV and TSV, they tell the header from a title above it.
    """

    encoding: str = "utf-8-sig"
    delimiter: str | None = None
    max_record_bytes: int = 64 * 2**20
    block_bytes: int = 4 * 2**20
    columns: tuple[str, ...] | None = None


def too_large(size: int, options: ReadOptions) -> BadRow:
    return BadRow(f"the record has {size:,} bytes, more than `max_document_bytes` ({options.max_record_bytes:,}).")


def find(fields: Fields, path: str, default: Any = MISSING) -> Any:
    """The value at a name such as `text` or `instances.0.output`. Without a default, a missing one is a bad row."""
    if path in fields:
        return fields[path]
    value: Any = fields
    steps = path.split(".")
    for depth, step in enumerate(steps):
        if isinstance(value, dict) and step in value:
            value = value[step]
        elif isinstance(value, list | np.ndarray) and step.isdecimal() and int(step) < len(value):
            value = value[int(step)]
        elif default is not MISSING:
            return default
        else:
            holder = f"`{'.'.join(steps[:depth])}`" if depth else "the record"
            there = f"has: {field_names(value)}" if isinstance(value, dict) else f"is {quote(value)}"
            raise BadRow(f"there is no field `{path}`; {holder} {there}.{_hint(value, step)}")
    return value


def _hint(holder: Any, wanted: str) -> str:
    """For the usual causes, which lie in the recipe or in the whole file."""
    for name, value in holder.items() if isinstance(holder, dict) else ():
        if name.strip().lower() == wanted.lower():
            return f" Write the name in the recipe as the file does: {quote(name)}."
        if isinstance(value, list) and value and isinstance(value[0], dict) and wanted in value[0]:
            return f" The items of {quote(name)} have it. If they are the records, save that list as the whole file."
    return ""


def field_names(fields: Fields) -> str:
    names = [quote(name, 40) for name in list(fields)[:30]]
    return (", ".join(names) + (" …" if len(fields) > len(names) else "")) or "no fields"


def find_text(fields: Fields, path: str) -> str:
    value = find(fields, path)
    if not isinstance(value, str):
        raise BadRow(f"field `{path}` is {'null' if value is None else quote(value)}; expected text.")
    return value


def as_text(value: Any) -> str | None:
    """A field as kept columns, groups and `where` see it: text unchanged, null as null, anything else as JSON."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, dict | list | np.ndarray | int | float):
        return json.dumps(value, ensure_ascii=False, default=_as_json)
    return str(value)


def _as_json(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)
