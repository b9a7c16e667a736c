"""The many spellings of turns, reduced to OpenAI's."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from pretok_dagster.core.errors import BadRow
from pretok_dagster.core.safe_text import quote
from pretok_dagster.reading.padding import without_padding
from pretok_dagster.reading.records import field_names
from pretok_dagster.records.chats.content_parts import Content, has_parts, read_content, reasoning_in
from pretok_dagster.records.chats.conversation import REASONING_KEYS, Message
from pretok_dagster.records.chats.flags import one_weight, take_weight
from pretok_dagster.records.chats.other_apis import openai_turns
from pretok_dagster.records.chats.tool_shapes import read_calls
from pretok_dagster.records.chats.values import parse_json, show, without_nulls

ROLES = {
    **{role: role for role in ("system", "developer", "user", "assistant", "tool")},
    "human": "user",
    "gpt": "assistant",
    "model": "assistant",
    "function_call": "assistant",
    "tool_call": "assistant",
    "observation": "tool",
    "function": "tool",
    "tool_response": "tool",
}
_CALLING_ROLES = ("function_call", "tool_call")
_OTHER_REASONING_KEYS = ("reasoning_text", "thought", "thoughts", "think", "thinking_blocks", "reasoning_details")


class Turns(NamedTuple):
    """`weights` has, by position, whether to train each turn that has a flag."""

    messages: list[Message]
    weights: dict[int, bool]


def read_turns(value: Any, path: str, roles: Mapping[str, str]) -> Turns:
    """The turns in the field `path`."""
    turns = parse_json(value, f"field `{path}`") if isinstance(value, str) else value
    if not isinstance(turns, list) or not turns:
        raise BadRow(f"field `{path}` is {show(value)}; expected a list of turns.")
    messages: list[Message] = []
    weights: dict[int, bool] = {}
    for number, turn in enumerate(turns, 1):
        if type(turn) is dict and len(turn) == 2:
            role, text = (
                (turn["role"], turn.get("content")) if "role" in turn else (turn.get("from"), turn.get("value"))
            )
            if type(text) is str and type(role) is str and role in roles and role not in _CALLING_ROLES:
                messages.append({"role": roles[role], "content": text})
                continue
        name = f"turn {number}"
        for written in openai_turns(turn, name):
            message, weight = _read_turn(written, name, roles)
            if _continues_reply(written, message, messages):
                # ms-swift writes each call of one reply as a turn, and flags only the first of a run.
                reply, earlier = messages[-1], weights.get(len(messages) - 1)
                weight = one_weight(
                    earlier if "tool_calls" in reply else None, [earlier, weight], f"the reply in {name}"
                )
                reply["tool_calls"] = [*reply.get("tool_calls", ()), *message["tool_calls"]]
            else:
                messages.append(message)
            if weight is not None:
                weights[len(messages) - 1] = weight
    return Turns(messages, weights)


def _continues_reply(turn: dict[str, Any], message: Message, earlier: list[Message]) -> bool:
    is_bare_call = "tool_calls" in message and "reasoning_content" not in message and "content" not in message
    follows_reply = bool(earlier) and earlier[-1]["role"] == "assistant"
    return is_bare_call and follows_reply and (turn.get("role") or turn.get("from")) == "tool_call"


def _read_turn(turn: Any, name: str, roles: Mapping[str, str]) -> tuple[Message, bool | None]:
    if not isinstance(turn, dict):
        raise BadRow(f"{name} is {show(turn)}; expected an object with `role` and `content`.")
    rest = without_nulls(without_padding(turn))
    role, written = rest.pop("role", rest.pop("from", None)), rest.pop("content", rest.pop("value", None))
    if role is None:
        raise BadRow(f"{name} has no `role` or `from`; it has: {field_names(without_nulls(turn))}.")
    if not isinstance(role, str) or role not in roles:
        raise BadRow(
            f"{name} has role {quote(role)}; expected system, developer, user, assistant or tool. "
            "The source's `roles` can map it to one."
        )
    message: Message = {"role": roles[role]}
    if not written and isinstance(rest.get("refusal"), str) and rest["refusal"]:
        written = rest.pop("refusal")
    if role in _CALLING_ROLES and message["role"] == "assistant" and written and not has_parts(written):
        content = Content(None, calls=tuple(read_calls(written, name)))
    else:
        content = read_content(written, name, message["role"])
    if content.text is not None:
        message["content"] = content.text
    calls = _take_calls(rest, list(content.calls), name)
    if calls:
        message["tool_calls"] = calls
    pieces = [*content.weights, *(take_weight(call, name) for call in calls)]
    weight = one_weight(take_weight(rest, name), pieces, name)
    message |= _take_reasoning(rest, content, name)
    if len(message) == 1:
        raise BadRow(f"{name} has no `content` or `value`; it has: {field_names(without_nulls(turn))}.")
    return message | rest, weight


def _take_calls(rest: dict[str, Any], calls: list[dict[str, Any]], name: str) -> list[dict[str, Any]]:
    """Logs may repeat a call under a second key."""
    for key in ("tool_calls", "function_call", "tool_call"):
        if written := rest.pop(key, None):
            known = [call["function"] for call in calls]
            calls = calls + [call for call in read_calls(written, name) if call["function"] not in known]
    return calls


def _take_reasoning(rest: dict[str, Any], content: Content, name: str) -> dict[str, str]:
    """Under the keys that the turn has, and the two that templates read."""
    texts = {key: rest.pop(key) for key in REASONING_KEYS if key in rest}
    for key, text in texts.items():
        if not isinstance(text, str):
            raise BadRow(f"{name} has {quote(text)} as `{key}`; expected text.")
    # Agents' logs repeat the start of the content under such keys.
    others = [reasoning_in(rest[key]) for key in _OTHER_REASONING_KEYS if key in rest]
    found = [*texts.values(), content.reasoning, *(text for text in others if text.strip() not in (content.text or ""))]
    distinct = list(dict.fromkeys(text for text in found if text.strip()))
    if len({"".join(text.split()) for text in distinct}) > 1:
        raise BadRow(f"{name} has two reasonings: {quote(distinct[0])} and {quote(distinct[1])}. Keep one.")
    if not (texts or distinct):
        return {}
    return dict.fromkeys(["thinking", *texts, "reasoning_content"], (distinct or found)[0])
