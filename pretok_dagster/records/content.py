"""What makes two records the same. Dedup, hold-outs, phases and decontamination all go by this module.

A record's *content* is all that a template, a loss or a reward function gets of it, however the file spells it. Its
*side* is the split that it belongs to. Records that must not be parted, such as all pairs with one prompt, share one.
Each kind's parser says which of its parts play which role.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import xxhash

from pretok_dagster.records.chats.conversation import REASONING_KEYS, Conversation, Message, strings_in

SEPARATOR = b"\xff"
"""No UTF-8 text holds this byte."""

_USUAL_KEYS = frozenset(["role", "content", "tool_calls", "tool_call_id", *REASONING_KEYS])
_USUAL_ANSWER_KEYS = _USUAL_KEYS | {"name"}
"""In a tool's answer, the name only repeats that of the call."""
_USUAL_CALL_KEYS = frozenset(["id", "type", "function"])
_FRAMING_ROLES = ("system", "developer")

_canonical_json = json.JSONEncoder(ensure_ascii=False, sort_keys=True, check_circular=False, default=str).encode


class Identity(NamedTuple):
    """A record's `content`, and the part of it that decides its `side`. None stands for all of it.

    Records of different kinds have no content in common, so phases know them by two plainer things: the `prompt`, which
    is what the user said, and the `wording`, which is the prompt and the trained replies end to end, as one text.
    A chat in which the user speaks again also has an `opening`, the prompt of its first reply.
    """

    content: bytes
    side: bytes | None = None
    prompt: str | None = None
    wording: str | None = None
    is_side_known: bool = True
    opening: str | None = None

    def hash(self) -> bytes:
        """Two words of 8 bytes. Both together find duplicates, and the second alone picks the side."""
        digest = xxhash.xxh3_128_digest(self.content)
        return digest if self.side is None else digest[:8] + xxhash.xxh3_128_digest(self.side)[8:]

    def with_fields(self, kept: Mapping[str, str | None]) -> "Identity":
        """Kept fields as part of the content. They leave the side as it is."""
        if not (given := sorted(item for item in kept.items() if item[1] is not None)):
            return self
        side = self.content if self.side is None else self.side
        return self._replace(content=self.content + SEPARATOR + _canonical_json(given).encode(), side=side)


class Words(NamedTuple):
    """A record's text, without any chat template's.

    `said` has its own text, in order. Where it has a `prompt`, that and the `replies` have the same text in two lots.
    `frame` has what surrounds it, and what many records may share: a system prompt, tools, a reward function's fields.
    """

    said: Sequence[str]
    frame: Sequence[str] = ()
    prompt: Sequence[str] | None = None
    replies: Sequence[str] = ()

    @property
    def everything(self) -> Sequence[str]:
        return [*self.frame, *self.said] if self.frame else self.said


def key_of_text(text: str | None) -> int:
    """The second word of the hash that a record of this text has, or 0 for no text."""
    return int.from_bytes(xxhash.xxh3_128_digest(text.encode())[8:], "little") if text else 0


def spoken(conversation: Conversation) -> bytes:
    """Who said what, with which tools. Call ids and the order of keys are spelling, and left out."""
    parts = []
    for message in conversation.messages:
        text = message.get("content", "")
        parts.append(f"{message['role']} {len(text)} {text}")
        if "reasoning_content" in message or "tool_calls" in message:
            calls = [call["function"] for call in message.get("tool_calls", ())]
            parts.append(_canonical_json([message.get("reasoning_content", ""), calls]))
    if conversation.tools or conversation.variables:
        parts.append(_canonical_json([conversation.tools, conversation.variables]))
    return "\n".join(parts).encode()


def unspoken(conversation: Conversation, flags: bool = True) -> bytes:
    """The rest of its content, which most chats lack: which replies are flagged, and the turns' further keys."""
    weights, text = conversation.weights, ""
    if flags and weights and (flagged := sorted(at for at in conversation.muted if weights.get(at) is False)):
        text = f"\nmuted {flagged}"
    if any(further := [_further(message) for message in conversation.messages]):
        text += f"\n{_canonical_json(further)}"
    return text.encode()


def said_by(role: str, messages: Iterable[Message]) -> str:
    return "".join(message.get("content", "") for message in messages if message["role"] == role)


def words_of_turns(conversation: Conversation, replies: Sequence[Message] | None = None) -> Words:
    """Its replies are the assistant's turns, unless others are given, which then follow it."""
    said: list[str] = []
    prompt: list[str] = []
    answers: list[str] = []
    frame = strings_in([conversation.tools, conversation.variables], keys=False)
    for message in conversation.messages:
        texts = _texts(message)
        if message["role"] in _FRAMING_ROLES:
            frame += texts
        else:
            said += texts
            (answers if message["role"] == "assistant" and replies is None else prompt).extend(texts)
    following = [text for message in replies or () for text in _texts(message)]
    return Words(said + following, frame, prompt, answers + following)


def _texts(message: Message) -> list[str]:
    return Conversation([message]).texts() + strings_in(_further(message), keys=False)


def _further(message: Message) -> list[object]:
    """What a turn and its calls have besides the usual keys. Templates get that too."""
    if len(message) == 2 and "content" in message:
        return []
    own = _USUAL_ANSWER_KEYS if message["role"] == "tool" else _USUAL_KEYS
    holders = [(message, own), *((call, _USUAL_CALL_KEYS) for call in message.get("tool_calls", ()))]
    further = [{key: value for key, value in holder.items() if key not in usual} for holder, usual in holders]
    return list(further) if any(further) else []
