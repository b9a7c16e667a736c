"""The many spellings of tool calls, reduced to OpenAI's, with arguments as objects."""

from typing import Any

from pretok_dagster.core.errors import BadRow
from pretok_dagster.core.safe_text import quote
from pretok_dagster.reading.records import field_names
from pretok_dagster.records.chats.values import parse_json, without_nulls

_ARGUMENT_KEYS = ("arguments", "parameters", "args", "input")
_CALL_KEYS = {"type", "function", "name", *_ARGUMENT_KEYS}


def read_calls(written: Any, turn: str) -> list[dict[str, Any]]:
    calls = []
    for call in map(without_nulls, json_objects(written, f"the tool call of {turn}")):
        function = without_nulls(call["function"]) if isinstance(call.get("function"), dict) else call
        if not isinstance(function.get("name"), str) or not function["name"]:
            raise BadRow(f"a tool call of {turn} has no `name`; it has: {field_names(function)}.")
        others = {key: value for key, value in call.items() if key not in _CALL_KEYS}
        function = {"name": function["name"], "arguments": _arguments(function, call, turn)}
        calls.append({**others, "type": "function", "function": function})
    return calls


def _arguments(function: dict[str, Any], call: dict[str, Any], turn: str) -> dict[str, Any]:
    written = [holder[key] for holder in (function, call) for key in _ARGUMENT_KEYS if key in holder]
    if not written:
        if any(value and isinstance(value, dict) for value in function.values()):
            raise BadRow(f"a tool call of {turn} has no `arguments`; it has: {field_names(function)}.")
        return {}
    arguments = written[0]
    if isinstance(arguments, str):
        arguments = parse_json(arguments.strip() or "{}", f"`arguments` in {turn}")
    if not isinstance(arguments, dict | None):
        raise BadRow(f"`arguments` in {turn} is {quote(arguments)}; expected an object.")
    return arguments or {}


def json_objects(value: Any, name: str) -> list[dict[str, Any]]:
    """One object or a list of them, where the whole or each item may be a JSON string."""
    parsed = parse_json(value, name) if isinstance(value, str) else value
    items = parsed if isinstance(parsed, list) else [] if parsed is None else [parsed]
    objects = [parse_json(item, name) if isinstance(item, str) else item for item in items]
    if not all(isinstance(item, dict) for item in objects):
        raise BadRow(f"{name} is {quote(value)}; expected an object or a list of objects.")
    return objects
