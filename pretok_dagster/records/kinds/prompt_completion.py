"""`prompt_completion`, and evals: two texts, each from a field or from a template over the record."""

import math
from decimal import Decimal
from typing import Any, NamedTuple

from pretok_dagster.core.errors import BadRow, Dropped
from pretok_dagster.core.reasons import EMPTY
from pretok_dagster.reading.records import Fields, find, find_text
from pretok_dagster.recipe.sources.prompt_completion import Pairs, PairSource
from pretok_dagster.records.alpaca import INPUT, may_lose_input, refuse_lost_input
from pretok_dagster.records.chats.flags import RECORD_FLAGS, refuse_flagged_record
from pretok_dagster.records.chats.shapes import ROLES
from pretok_dagster.records.chats.turns_in_text import turns_in_text
from pretok_dagster.records.content import SEPARATOR, Identity, Words
from pretok_dagster.records.kinds.parser import Parser
from pretok_dagster.records.templates import RecordTemplate

_REVISION = 2
"""Shards from before it may lack a part of a record, and do not tell later phases of their prompts."""

CHAT_FIELDS = ("system", "system_prompt", "history", "reasoning_content")
"""They bear on the answer, and a pair has no place for them but its templates."""


class Pair(NamedTuple):
    """`fields` is the record, where a template wrote a half. The encoder tells the record's text from its own by it."""

    prompt: str
    completion: str
    fields: Fields | None = None
    is_unsolved: bool = False


class HalfReader:
    def __init__(self, key: str, field: str, template: str | None, skips_bad_rows: bool) -> None:
        self._key, self._field = key, field
        self.template = None if template is None else RecordTemplate(key, template, skips_bad_rows)
        self.columns = self.template.columns if self.template else [field]

    def read(self, fields: Fields) -> str:
        if self.template:
            return self.template.render(fields)
        value = find(fields, self._field)
        if isinstance(value, str):
            return value
        if type(value) is int or (isinstance(value, float | Decimal) and math.isfinite(value)):
            return str(value)
        return find_text(fields, self._field)

    def refuse_turns(self, text: str) -> None:
        """A template that prints such text means it."""
        try:
            has_turns = not self.template and bool(turns_in_text(text, self._field, ROLES))
        except BadRow:  # They are turns, but not valid JSON.
            has_turns = True
        if has_turns:
            raise BadRow(
                f"field `{self._field}` holds turns as JSON, which a pair would be trained on as text. Use `kind: "
                f"chat`, with `prompt` and `completion`. To train on the JSON itself, print the field with "
                f"`{self._key}`."
            )


class PairParser(Parser[Pairs, Pair]):
    def __init__(self, options: Pairs) -> None:
        super().__init__(options)
        skips = options.skips_bad_rows
        self.prompt = HalfReader("prompt_template", options.prompt, options.prompt_template, skips)
        self.completion = HalfReader("completion_template", options.completion, options.completion_template, skips)

        names_completion = options.completion_template or "completion" in options.model_fields_set
        self._may_lack_solution = options.is_eval and not names_completion

        self._named = [*self.prompt.columns, *self.completion.columns]
        self._unhandled: frozenset[str] = frozenset()
        if isinstance(options, PairSource):
            paths = [*self._named, *options.where, *options.keep_fields.values(), options.group_by or ""]
            used = {path.partition(".")[0] for path in paths}
            self._unhandled = frozenset([*RECORD_FLAGS, *CHAT_FIELDS]) - used
            if not self.prompt.template and may_lose_input(options.prompt, used):
                self._unhandled |= {INPUT}

    def columns(self) -> list[str]:
        return [*self._named, *sorted(self._unhandled)]

    def depends_on(self) -> dict[str, Any]:
        return {"revision": _REVISION}

    def parse(self, fields: Fields) -> Pair:
        if not self._unhandled.isdisjoint(fields):
            _refuse_unused(fields, sorted(self._unhandled.intersection(fields)))
        is_unsolved = self._may_lack_solution and fields.get(self.options.completion) is None
        prompt, completion = self.prompt.read(fields), "" if is_unsolved else self.completion.read(fields)
        if not self.options.is_eval:
            self.prompt.refuse_turns(prompt)
            self.completion.refuse_turns(completion)
        if INPUT in self._unhandled:
            refuse_lost_input(fields, [prompt])
        if not (prompt or completion or self.options.is_eval):
            raise Dropped(EMPTY)
        is_templated = self.prompt.template or self.completion.template
        return Pair(prompt, completion, fields if is_templated else None, is_unsolved)

    def identity(self, item: Pair) -> Identity:
        content = item.prompt.encode() + SEPARATOR + item.completion.encode()
        return Identity(content, None, item.prompt, item.prompt + item.completion)

    def words(self, item: Pair) -> Words:
        return Words((item.prompt, item.completion), (), (item.prompt,), (item.completion,))


def _refuse_unused(fields: Fields, keys: list[str]) -> None:
    refuse_flagged_record(fields, [key for key in keys if key in RECORD_FLAGS])
    for key in keys:
        if key in CHAT_FIELDS and isinstance(value := fields[key], str | list) and value not in ("", "[]", []):
            raise BadRow(
                f"the record has `{key}`, which a pair would be trained without. Use `kind: chat`, or print it in a "
                f"template. To leave it out, list `{key}` in `keep_fields`."
            )


PARSER = PairParser
