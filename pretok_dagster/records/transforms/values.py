"""Records as a transform gets them, and as they are stored."""

import base64
import datetime
import decimal
import json
import uuid
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

import numpy as np
import xxhash

from pretok_dagster.core.errors import BadRow
from pretok_dagster.reading.padding import padding_of
from pretok_dagster.reading.records import Fields

_JSON_SCALARS = frozenset([str, int, float, bool, type(None)])
_STORED_AS_TEXT = (datetime.date, datetime.time, datetime.timedelta, decimal.Decimal, uuid.UUID, PurePath)
_MOST_NESTED = 190
_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False).encode


def with_lists(value: Any) -> Any:
    """Columnar formats give lists of numbers as read-only arrays. A function should not have to know the format."""
    if isinstance(value, np.ndarray):
        return value.tolist()
    if isinstance(value, dict):
        value.update({name: with_lists(item) for name, item in value.items() if type(item) not in _JSON_SCALARS})
    elif isinstance(value, list):
        return [with_lists(item) for item in value]
    return value


def origin_of(plain: Fields, is_text_file: bool) -> int:
    """A hash of a raw record's content, whatever its file, its format and the order of its fields."""
    content = {"text": plain["text"]} if is_text_file else plain
    return xxhash.xxh3_64_intdigest(json.dumps(content, sort_keys=True, check_circular=False).encode())


def removed_fields(before: Fields, pieces: list[Fields]) -> list[str]:
    """Those that held something, and that some piece lacks. One inside another is written with a dot."""
    removed: set[str] = set()
    for piece in pieces:
        for name, value in before.items():
            if name not in piece and _is_filled(value):
                removed.add(name)
            elif isinstance(value, dict) and isinstance(kept := piece.get(name), Mapping):
                removed.update(f"{name}.{inner}" for inner in value.keys() - kept.keys() if _is_filled(value[inner]))
    return sorted(removed)


def _is_filled(value: Any) -> bool:
    return bool(value) if isinstance(value, str | list | dict) else value is not None


def to_json(fields: Fields) -> bytes:
    """Raises `BadRow` with what follows "the function returned"."""
    try:
        return _encode({str(name): _plain(value, name, 0) for name, value in fields.items()}).encode()
    except UnicodeEncodeError:
        raise BadRow("text with half of a surrogate pair, which is no character.") from None
    except ValueError as error:
        raise BadRow(f"a value that cannot be stored: {error}.") from None


def _plain(value: Any, field: str, depth: int) -> Any:
    if type(value) in _JSON_SCALARS:
        return value
    if depth > _MOST_NESTED:
        raise BadRow(f"field `{field}` nested more than {_MOST_NESTED} levels deep.")
    if isinstance(value, Mapping):
        padding = padding_of(value)
        return {
            str(name): _plain(item, field, depth + 1)
            for name, item in value.items()
            if item is not None or name not in padding
        }
    if isinstance(value, list | tuple):
        return value if _JSON_SCALARS.issuperset(map(type, value)) else [_plain(one, field, depth + 1) for one in value]
    if isinstance(value, np.ndarray | np.generic):
        return _plain(value.tolist(), field, depth + 1)
    if isinstance(value, str | int | float):
        return value
    if isinstance(value, _STORED_AS_TEXT):
        return str(value)
    if isinstance(value, bytes):
        # An image may pass through. As an object, it can never be taken for text.
        return {"base64": base64.b64encode(value).decode()}
    raise BadRow(f"a `{type(value).__name__}` in field `{field}`. Make it text, a number, a list or a dict.")
