"""What a record has besides its turns: a system prompt, earlier exchanges, tools, variables, flags and media."""

from collections.abc import Sequence
from itertools import takewhile
from typing import Any

import numpy as np

from pretok_dagster.core.errors import BadRow
from pretok_dagster.reading.padding import without_padding
from pretok_dagster.reading.records import Fields, find
from pretok_dagster.recipe.sources.turns import TurnSource
from pretok_dagster.records.chats.content_parts import read_content
from pretok_dagster.records.chats.conversation import Conversation, Message
from pretok_dagster.records.chats.flags import RECORD_FLAGS, refuse_flagged_record
from pretok_dagster.records.chats.media import MEDIA_FIELDS, refuse_media
from pretok_dagster.records.chats.other_apis import GEMINI_SYSTEM, GEMINI_TURNS, read_tools
from pretok_dagster.records.chats.shapes import ROLES, Turns, read_turns
from pretok_dagster.records.chats.turns_in_text import turns_in_text
from pretok_dagster.records.chats.values import is_null, is_number, parse_json, show, without_nulls

TURN_FIELDS = ("messages", "conversations", GEMINI_TURNS)
VARIABLES_FIELD = "chat_template_kwargs"
_TOOL_FIELDS = ("tools", "functions")
_SYSTEM_FIELDS = ("system", "system_prompt", "system_message", *GEMINI_SYSTEM)
_NO_VARIABLES = {"messages", "tools", "add_generation_prompt", "continue_final_message", "chat_template", "tokenize"}


class ContextReader:
    """`named` are the fields that the kind reads itself."""

    def __init__(self, options: TurnSource, named: Sequence[str], has_history: bool) -> None:
        self._options = options
        self.roles: dict[str, str] = {**ROLES, **options.roles}
        self._named = [*named, *options.template_fields.values()]
        self._tool_fields = [options.tools] if options.tools else _TOOL_FIELDS
        self._system_fields = self._fields_for(options.system, _SYSTEM_FIELDS)
        self._history_fields = self._fields_for(options.history, ("history",)) if has_history else []
        handled = {*self._named, *options.where, *options.keep_fields.values(), options.group_by}
        self._flags = [name for name in RECORD_FLAGS if name not in handled]
        self._media = [name for name in MEDIA_FIELDS if name not in handled]
        self._reads_variables = VARIABLES_FIELD not in handled
        self._optional = [*self._system_fields, *self._history_fields, *self._tool_fields, *self._flags, *self._media]
        self._optional.append(VARIABLES_FIELD)
        self._optional_tops = frozenset([*self._optional, *(path.partition(".")[0] for path in self._optional)])

    def _fields_for(self, named: str | bool | None, defaults: tuple[str, ...]) -> list[str]:
        """A field that the recipe already uses for something else is no default."""
        if named is None:
            used = {path.partition(".")[0] for path in self._named}
            return [name for name in defaults if name not in used]
        return [named] if isinstance(named, str) else []

    def columns(self) -> list[str]:
        return list(dict.fromkeys([*self._named, *self._optional]))

    def conversation(self, fields: Fields, turns: Turns) -> Conversation:
        """Of `turns`, after those that the other fields put before them."""
        conversation = Conversation(turns.messages)
        if not self._optional_tops.isdisjoint(fields):
            refuse_flagged_record(fields, filter(fields.__contains__, self._flags))
            refuse_media(fields, filter(fields.__contains__, self._media))
            conversation.tools = self._tools(fields)
            if self._reads_variables:
                conversation.variables = _own_variables(fields.get(VARIABLES_FIELD))
            turns = _with_history(turns, self._history(fields))
            turns = joined(self._system(fields, turns.messages[0]), turns)
            conversation.messages = turns.messages
        if turns.weights:
            conversation.weights = turns.weights
            conversation.muted = frozenset(
                at for at, trains in turns.weights.items() if not trains and turns.messages[at]["role"] == "assistant"
            )
        if template_fields := self._options.template_fields:
            values = {name: find(fields, path, None) for name, path in template_fields.items()}
            conversation.variables |= without_nulls(without_padding(values))
        return conversation

    def text_or_turns(self, fields: Fields, path: str) -> str | Turns:
        value = find(fields, path)
        if isinstance(value, str):
            value = turns_in_text(value, path, self.roles) or value
        if isinstance(value, list):
            return read_turns(value, path, self.roles)
        if isinstance(value, dict) and ("role" in value or "from" in value):
            return read_turns([value], path, self.roles)
        return _flat_text(value, f"field `{path}`")

    def _tools(self, fields: Fields) -> list[dict[str, Any]] | None:
        for path in self._tool_fields:
            if tools := read_tools(find(fields, path, None), path):
                return tools
        return None

    def _system(self, fields: Fields, first: Message) -> Turns:
        """None is added where the first turn already says the same."""
        for path in self._system_fields:
            if is_null(value := find(fields, path, None)):
                continue
            if isinstance(value, dict) and "parts" in value:
                value = value["parts"]
            if not isinstance(value, str | list):
                raise BadRow(
                    f"field `{path}` is {show(value)}; expected text. If it is no system prompt, set `system: false`."
                )
            if text := read_content(without_padding(value), f"field `{path}`", "system").text:
                is_there = first["role"] in ("system", "developer") and first.get("content") == text
                return Turns([] if is_there else [{"role": "system", "content": text}], {})
        return Turns([], {})

    def _history(self, fields: Fields) -> Turns:
        for path in self._history_fields:
            try:
                return self._exchanges(find(fields, path, None), path)
            except BadRow as fault:
                raise BadRow(f"{fault} If `{path}` holds no earlier turns, set `history: false`.") from None
        return Turns([], {})

    def _exchanges(self, value: Any, path: str) -> Turns:
        if isinstance(value, str):
            value = parse_json(value.strip() or "[]", f"field `{path}`")
        if is_null(value) or (isinstance(value, list | np.ndarray) and not len(value)):
            return Turns([], {})
        if isinstance(value, list) and isinstance(value[0], dict):
            return read_turns(value, path, self.roles)
        if not isinstance(value, list) or not all(isinstance(pair, list) and len(pair) == 2 for pair in value):
            raise BadRow(f"field `{path}` is {show(value)}; expected a list of [prompt, reply] pairs.")
        messages = []
        for prompt, reply in value:
            messages.append({"role": "user", "content": _flat_text(prompt, f"a prompt in field `{path}`")})
            messages.append({"role": "assistant", "content": _flat_text(reply, f"a reply in field `{path}`")})
        return Turns(messages, {})


def _own_variables(value: Any) -> dict[str, Any]:
    """TRL hands each record's `chat_template_kwargs` to the template."""
    name, remedy = f"field `{VARIABLES_FIELD}`", f"To leave it out, list `{VARIABLES_FIELD}` in `keep_fields`."
    if isinstance(value, str):
        value = parse_json(value.strip() or "null", name)
    if is_null(value):
        return {}
    if not isinstance(value, dict):
        raise BadRow(f"{name} is {show(value)}; expected an object of the chat template's variables. {remedy}")
    variables = without_nulls(without_padding(value))
    if refused := variables.keys() & _NO_VARIABLES:
        raise BadRow(f"{name} sets `{min(refused)}`, which is not a record's to set. {remedy}")
    return variables


def _with_history(turns: Turns, history: Turns) -> Turns:
    """It goes after their system prompt. None is added where the turns already start with it."""
    if not history.messages:
        return turns
    opening, rest = _after_system(turns)
    if (its := _after_system(history))[0].messages == opening.messages:
        history = its[1]
    count = len(history.messages)
    if len(rest.messages) > count and rest.messages[:count] == history.messages:
        return turns
    return joined(joined(opening, history), rest)


def _after_system(turns: Turns) -> tuple[Turns, Turns]:
    """The system turns that they start with, and the rest."""
    messages, weights = turns
    at = len(list(takewhile(lambda message: message["role"] in ("system", "developer"), messages)))
    opening = Turns(messages[:at], {position: weight for position, weight in weights.items() if position < at})
    return opening, Turns(
        messages[at:], {position - at: weight for position, weight in weights.items() if position >= at}
    )


def _flat_text(value: Any, name: str) -> str:
    if not isinstance(value, str) and not is_number(value):
        raise BadRow(f"{name} is {show(value)}; expected text.")
    return str(value)


def as_turns(value: str | Turns, role: str) -> Turns:
    return Turns([{"role": role, "content": value}], {}) if isinstance(value, str) else value


def joined(first: Turns, second: Turns) -> Turns:
    later = {len(first.messages) + position: weight for position, weight in second.weights.items()}
    return Turns(first.messages + second.messages, first.weights | later)
