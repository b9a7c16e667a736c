"""Turns and tools as Gemini's and Anthropic's APIs write them, in OpenAI's spelling."""

from typing import Any

from pretok_dagster.reading.padding import without_padding
from pretok_dagster.records.chats.content_parts import read_content
from pretok_dagster.records.chats.tool_shapes import json_objects
from pretok_dagster.records.chats.values import is_null, without_nulls

GEMINI_TURNS = "contents"
GEMINI_SYSTEM = ("systemInstruction", "system_instruction")
_SCHEMA_KEYS = ("input_schema", "parametersJsonSchema", "parameters_json_schema")


def openai_turns(turn: Any, name: str) -> list[Any]:
    """Both APIs put tools' answers among the parts of a user's turn. Here each is a turn, in the same order."""
    if not isinstance(turn, dict):
        return [turn]
    if turn.get("content") is None and isinstance(turn.get("parts"), list):
        turn = {**turn, "content": list(map(_gemini_part, turn["parts"])), "parts": None}
    parts = turn.get("content")
    if not isinstance(parts, list) or not any(map(_is_tool_result, parts)):
        return [turn]
    turns: list[dict[str, Any]] = []
    for at, part in enumerate(parts):
        if _is_tool_result(part):
            turns.append(_tool_turn(part, name))
        elif at and not _is_tool_result(parts[at - 1]):
            turns[-1]["content"].append(part)
        else:
            turns.append({**turn, "content": [part]})
    return turns


def read_tools(value: Any, path: str) -> list[dict[str, Any]] | None:
    """None where there are none."""
    if is_null(value) or (isinstance(value, str) and not value.strip()):
        return None
    written = json_objects(without_padding(value), f"field `{path}`")
    return [tool for one in written for tool in _openai_tools(one)] or None


def _openai_tools(tool: dict[str, Any]) -> list[dict[str, Any]]:
    """One of Gemini's tools declares several functions. A bare function is wrapped."""
    declared = tool.get("functionDeclarations") or tool.get("function_declarations")
    if isinstance(declared, list) and all(isinstance(function, dict) for function in declared):
        return list(map(_function_tool, declared))
    return [_function_tool(tool) if "name" in tool and not tool.get("type") else tool]


def _function_tool(function: dict[str, Any]) -> dict[str, Any]:
    renamed = {"parameters" if key in _SCHEMA_KEYS else key: value for key, value in function.items()}
    return {"type": "function", "function": renamed}


def _gemini_part(part: Any) -> Any:
    if not isinstance(part, dict):
        return part
    if isinstance(call := part.get("functionCall") or part.get("function_call"), dict):
        return {"type": "tool_call", "tool_call": call}
    if isinstance(answer := part.get("functionResponse") or part.get("function_response"), dict):
        return {
            "type": "tool_result",
            "name": answer.get("name"),
            "tool_use_id": answer.get("id"),
            "content": answer.get("response"),
        }
    return part


def _is_tool_result(part: Any) -> bool:
    return isinstance(part, dict) and part.get("type") == "tool_result"


def _tool_turn(part: dict[str, Any], name: str) -> dict[str, Any]:
    content = part.get("content")
    if isinstance(content, list):
        # Read as a user's parts, an image among them is refused and not printed as JSON.
        content = read_content(content, name, "user").text
    known = {
        "name": part.get("name"),
        "tool_call_id": part.get("tool_use_id"),
        "is_error": part.get("is_error") or None,
    }
    return {"role": "tool", "content": "" if content is None else content, **without_nulls(known)}
