"""Where a prompt ends and its replies start. A *side* is a reply, or a whole conversation that ends in one."""

from collections.abc import Mapping
from itertools import takewhile

from pretok_dagster.core.errors import BadRow
from pretok_dagster.core.safe_text import quote
from pretok_dagster.records.chats.context import as_turns, joined
from pretok_dagster.records.chats.conversation import Message
from pretok_dagster.records.chats.shapes import Turns


def parted(given: str | Turns | None, sides: Mapping[str, Turns]) -> tuple[Turns, list[list[Message]]]:
    """The prompt, and each side's reply. `given` is what the prompt's own field holds, and `sides` is by field."""
    prompt = Turns([], {}) if given is None else as_turns(given, "user")
    wholes = {path: side if _is_whole(side, prompt) else _continued(prompt, side) for path, side in sides.items()}
    if not wholes:
        return _left_open(prompt), []
    for path, whole in wholes.items():
        if (role := whole.messages[-1]["role"]) != "assistant":
            raise BadRow(f"field `{path}` ends with a {role} turn; expected an assistant's reply.")
    conversations = [whole.messages for whole in wholes.values()]
    # Beside whole conversations, the given prompt may be only their first question.
    is_continued = any(wholes[path] is not side for path, side in sides.items())
    start = _first_reply(prompt.messages if is_continued else [], conversations)
    if any(turns[start]["role"] != "assistant" for turns in conversations):
        raise BadRow(
            f"{' and '.join(f'`{path}`' for path in wholes)} differ in turn {start + 1}, which is no reply in both, "
            "so they share no prompt."
        )
    if not start:
        raise BadRow("no turn comes before its reply, so it has no prompt.")
    for path, whole in wholes.items():
        if not all(trains for at, trains in whole.weights.items() if at >= start):
            raise BadRow(f"a turn of `{path}` is flagged as not to be trained, but a reply is trained whole.")
    shared = conversations[0][:start]
    if given is not None and not _agrees(given, shared, conversations):
        raise BadRow(
            f"its prompt, {quote(prompt.messages[-1].get('content', ''), 60)}, is not that of the conversation in "
            f"`{next(iter(wholes))}`. To take the prompt from whole conversations alone, set `prompt: false`."
        )
    return Turns(shared, {}), [turns[start:] for turns in conversations]


def _is_whole(side: Turns, prompt: Turns) -> bool:
    return side.messages[0]["role"] != "assistant" or side.messages[: len(prompt.messages)] == prompt.messages


def _left_open(prompt: Turns) -> Turns:
    """The model goes on from the text of a last turn of the assistant, so nothing may follow that text."""
    last = prompt.messages[-1]
    if last["role"] == "assistant" and ("content" not in last or "tool_calls" in last):
        raise BadRow(
            "its prompt ends with an assistant's turn that does not end in text, so the model cannot go on from it. "
            "Add the tool's answer, or take that turn off with a `transform`."
        )
    return prompt


def _continued(prompt: Turns, reply: Turns) -> Turns:
    if prompt.messages[-1]["role"] == "assistant":
        raise BadRow(
            "its prompt ends with an assistant's turn, so no reply can follow. Take that turn off, as with a "
            "`transform`."
        )
    return joined(prompt, reply)


def _first_reply(prompt: list[Message], conversations: list[list[Message]]) -> int:
    """The position after the given prompt, else that of the first turn that differs, else that of the last."""
    last, size = min(map(len, conversations)) - 1, len(prompt)
    if 0 < size <= last and all(
        turns[:size] == prompt and turns[size]["role"] == "assistant" for turns in conversations
    ):
        return size
    same = takewhile(lambda turns: turns[0] == turns[-1], zip(*conversations, strict=False))
    return min(sum(1 for _ in same), last)


def _agrees(given: str | Turns, shared: list[Message], conversations: list[list[Message]]) -> bool:
    """Whether nothing of the prompt's own field is lost. Datasets repeat a turn there, or a whole conversation."""
    if isinstance(given, str):
        return any(given.strip() in turn.get("content", "") for turn in shared)
    return given.messages in conversations or all(turn in shared for turn in given.messages)
