"""`field_types`: a kept field's value as the one spelling of its type, which Arrow casts to that type's column."""

import json
import math
from collections.abc import Callable
from decimal import Decimal, InvalidOperation
from typing import Any

import jiter
import numpy as np

from pretok_dagster.core.errors import BadRow
from pretok_dagster.core.safe_text import quote
from pretok_dagster.reading.padding import without_padding
from pretok_dagster.reading.records import Cells, Fields, find
from pretok_dagster.recipe.sources.base import Source
from pretok_dagster.records.chats.values import is_null

_TRUTH = {"true": True, "false": False, "1": True, "0": False, "1.0": True, "0.0": False}


class TypedFields:
    """`keys` says, for each kept field's name, where `Parsed.optional` has its text."""

    def __init__(self, options: Source) -> None:
        self.keys = dict(options.keep_fields)
        self._typed: dict[str, tuple[str, str]] = {}
        for name, written in options.field_types.items():
            if written != "text":
                # The same field may also be kept as text, or name a group.
                self.keys[name] = f"{name}\0{written}"
                self._typed[self.keys[name]] = options.keep_fields[name], written

    def __bool__(self) -> bool:
        return bool(self._typed)

    def read(self, fields: Fields) -> dict[str, str | None]:
        return {key: _spelled(fields, path, written) for key, (path, written) in self._typed.items()}


def as_bool(value: Any) -> bool | None:
    """True or false as JSON, CSV or a spreadsheet spells it. None for any other value."""
    return _TRUTH.get(str(value).strip().lower())


def _spelled(fields: Fields, path: str, written: str) -> str | None:
    """Null fits every type, and so does the empty cell by which CSV means it."""
    value = find(fields, path, None)
    if isinstance(value, str) and written == "json" and not isinstance(fields, Cells):
        return as_json(value)
    if is_null(value) or (isinstance(value, str) and not value.strip()):
        return None
    spell, expected = _SPELLINGS[written]
    try:
        return spell(value)
    except (ValueError, InvalidOperation):
        raise BadRow(
            f"field `{path}` is {quote(value)}; `field_types` says {written}, so expected {expected}."
        ) from None


def _int(value: Any) -> str:
    number = Decimal(str(value))
    if not -(2**63) <= number < 2**63 or number != int(number):
        raise ValueError(value)
    return str(int(number))


def _float(value: Any) -> str:
    number = float(str(value))
    if not math.isfinite(number):
        raise ValueError(value)
    return repr(number)


def _bool(value: Any) -> str:
    truth = as_bool(value)
    if truth is None:
        raise ValueError(value)
    return json.dumps(truth)


def _json(value: Any) -> str:
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        # A CSV cell holds its list or object as JSON text.
        value = jiter.from_json(value.encode())
    return json.dumps(without_padding(value), ensure_ascii=False, allow_nan=False, default=_plain)


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)


as_json = json.JSONEncoder(ensure_ascii=False, check_circular=False, default=_plain).encode

_SPELLINGS: dict[str, tuple[Callable[[Any], str], str]] = {
    "int": (_int, "a whole number that fits 64 bits"),
    "float": (_float, "a finite number"),
    "bool": (_bool, "true or false"),
    "json": (_json, "valid JSON"),
}
