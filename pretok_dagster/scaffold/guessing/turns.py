"""Whether some turns are a whole chat, a prompt or a reply."""

from typing import Any, Literal

from pretok_dagster.records.chats.shapes import ROLES

Turns = Literal["a chat", "turns of a prompt", "turns of a reply", "turns of unknown roles", "a tree of turns"]

_KNOWN_ROLES = {
    **dict.fromkeys(("bot", "chatbot", "ai", "chatgpt", "agent"), "assistant"),
    **dict.fromkeys(("prompter", "customer"), "user"),
    **dict.fromkeys(("ipython", "function-response", "function_response"), "tool"),
    **ROLES,
}
_CONTENT_KEYS = ("content", "value", "parts", "tool_calls", "function_call")


def turns_in(value: Any) -> list[dict[str, Any]]:
    """Of a list of turns, or of one turn alone. There are none in any other value."""
    items = value if isinstance(value, list) else [value]
    return [item for item in items if isinstance(item, dict)] if items and _is_turn(items[0]) else []


def sort_of(turns: list[dict[str, Any]]) -> Turns:
    if any(isinstance(value, list) and turns_in(value) for turn in turns for value in turn.values()):
        return "a tree of turns"
    roles = [known_role(role_of(turn)) for turn in turns]
    if None in roles:
        return "turns of unknown roles"
    if roles[0] == "assistant" and "user" not in roles:
        return "turns of a reply"
    return "a chat" if roles[-1] == "assistant" and not _is_unfinished(turns[-1]) else "turns of a prompt"


def role_of(turn: dict[str, Any]) -> str:
    """Gemini needs no role on a tool's answer."""
    return str(turn.get("role") or turn.get("from") or ("tool" if "parts" in turn else None))


def known_role(written: str) -> str | None:
    return _KNOWN_ROLES.get(written.lower())


def _is_turn(value: Any) -> bool:
    return (
        isinstance(value, dict) and ("role" in value or "from" in value) and any(map(value.__contains__, _CONTENT_KEYS))
    )


def _is_unfinished(reply: dict[str, Any]) -> bool:
    text = reply.get("content") or reply.get("value")
    return isinstance(text, str) and text.lstrip().startswith("<think>") and "</think>" not in text
