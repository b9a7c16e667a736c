"""`preference`, `feedback` and `prompt`: a prompt with two replies, one or none, as text or as turns."""

import os.path
from collections.abc import Collection, Sequence
from itertools import chain
from typing import Any, NamedTuple

from pretok_dagster.core.errors import BadRow, Dropped
from pretok_dagster.core.reasons import EMPTY
from pretok_dagster.core.safe_text import quote
from pretok_dagster.reading.records import Fields, field_names, find
from pretok_dagster.recipe.sources.preference import FeedbackSource, PreferenceSource, PromptedSource
from pretok_dagster.records.alpaca import may_lose_input, refuse_lost_input
from pretok_dagster.records.chats.context import TURN_FIELDS, ContextReader, as_turns
from pretok_dagster.records.chats.conversation import Conversation, Message
from pretok_dagster.records.chats.shapes import Turns, read_turns
from pretok_dagster.records.chats.sides import parted
from pretok_dagster.records.chats.values import is_null, show
from pretok_dagster.records.content import SEPARATOR, Identity, Words, said_by, spoken, unspoken, words_of_turns
from pretok_dagster.records.field_types import as_bool
from pretok_dagster.records.kinds.parser import Parser
from pretok_dagster.records.templates import RecordTemplate

_REVISION = 2
"""Shards from before it may take two records that differ for one, and do not tell later phases of their prompts."""
_LABEL_FIELDS = ("label", "kto_tag")
_OTHER_PROMPT_FIELDS = ("question", "instruction", "query", "problem", "input", "context")
_REASONING_FIELDS = ("reasoning_content", "chosen_reasoning_content", "rejected_reasoning_content")
_LAST_CUE = "\n\nAssistant:"
"""Ends the prompt in transcripts like those of HH-RLHF. The start that two of them share runs on into the replies."""


class Prompted(NamedTuple):
    """A record of text alone is held as a user's turn and its replies, with `is_text` set.

    `is_implicit`: its prompt is the start that two texts share, which may end within a word.
    """

    prompt: Conversation
    replies: Sequence[list[Message]]
    label: bool | None
    is_text: bool
    is_implicit: bool


class PromptedParser(Parser[PromptedSource, Prompted]):
    def __init__(self, options: PromptedSource) -> None:
        super().__init__(options)
        self.kept_fields_are_content = options.family == "prompt"  # A reward function reads them.
        self.prompt_template = None
        if options.prompt_template:
            self.prompt_template = RecordTemplate("prompt_template", options.prompt_template, options.skips_bad_rows)
        self._reply_fields: list[str] = []
        self._label_fields: Sequence[str] = ()
        if isinstance(options, PreferenceSource):
            self._reply_fields = [options.chosen, options.rejected]
        elif isinstance(options, FeedbackSource):
            self._reply_fields = [options.completion or "completion"]
            self._label_fields = [options.label] if options.label else _LABEL_FIELDS

        self._finds_prompt = options.prompt is None and not (options.messages or self.prompt_template)
        self._prompt_fields: list[str] = []
        if named := options.messages or options.prompt:
            self._prompt_fields = [named]
        elif self._finds_prompt:
            self._prompt_fields = [path for path in ("prompt", *TURN_FIELDS) if path not in self._reply_fields]
        self._named = [*self._prompt_fields, *self._reply_fields, *self._label_fields]
        self._named += self.prompt_template.columns if self.prompt_template else ()
        if isinstance(options, FeedbackSource):
            self._named += TURN_FIELDS
        used = {
            path.partition(".")[0]
            for path in (*self._named, *options.keep_fields.values(), *options.template_fields.values())
        }
        self._unused = [name for name in _REASONING_FIELDS if name not in used] if self._reply_fields else []
        self._may_lose_input = may_lose_input(options.prompt, used)
        self._context = ContextReader(options, self._named, has_history=True)

    def columns(self) -> list[str]:
        others = _OTHER_PROMPT_FIELDS if self._finds_prompt or self._may_lose_input else ()
        return [*self._context.columns(), *self._unused, *others]

    def optional_fields(self) -> list[str]:
        options = self.options
        paths = [options.system, options.history, options.tools, *options.template_fields.values()]
        return [path for path in paths if isinstance(path, str)]

    def parse(self, fields: Fields) -> Prompted:
        sides = self._sides(fields)
        given = self._given_prompt(fields, sides)
        self._refuse_reasoning(fields)
        texts = [side for side in sides.values() if isinstance(side, str)]
        is_text = not (self.options.as_chat or isinstance(given, Turns)) and len(texts) == len(sides)
        if is_implicit := given is None and is_text and len(texts) == 2:
            given = self._shared_text(fields, *texts)
            sides = {path: text[len(given) :] for path, text in zip(sides, texts, strict=True)}
        if given == "" and not any(sides.values()):
            raise Dropped(EMPTY)
        if given is None:
            given = self._prompt_of_one_side(fields, sides)
        turns, replies = parted(given, {path: as_turns(side, "assistant") for path, side in sides.items()})

        prompt = self._context.conversation(fields, turns)
        if is_text and (len(prompt.messages) > 1 or prompt.tools or prompt.variables):
            raise BadRow(
                "it has a system prompt, a history, tools or template variables, but text alone is encoded as it is, "
                "without them. Set `as_chat: true`, or leave one out, as with `system: false`."
            )
        if self._may_lose_input:
            refuse_lost_input(fields, prompt.texts())
        if self._finds_prompt and not is_null(fields.get("prompt")):
            self._refuse_lost_turns(fields, prompt, sides)
        if self.prompt_template:
            start = len(prompt.messages) - len(turns.messages)
            written = [at for at, turn in enumerate(prompt.messages) if at >= start and turn.get("content") is given]
            prompt.templated_prompt = (written[0], fields) if written else None
        return Prompted(prompt, replies, self._label(fields) if self._label_fields else None, is_text, is_implicit)

    def depends_on(self) -> dict[str, Any]:
        return {"revision": _REVISION}

    def identity(self, item: Prompted) -> Identity:
        """All that share a prompt fall on one side. Flags on its turns change nothing, since no prompt is trained."""
        asked, replies = spoken(item.prompt), map(Conversation, item.replies)
        parts = [asked + unspoken(item.prompt, flags=False), *(spoken(one) + unspoken(one) for one in replies)]
        content = SEPARATOR.join([*parts, b"" if item.label is None else b"%d" % item.label])
        prompt, turns = said_by("user", item.prompt.messages), chain(item.prompt.messages, *item.replies[:1])
        wording = prompt + said_by("assistant", turns) if item.replies else None
        if not item.is_implicit:
            return Identity(content, asked, prompt, wording)
        before_cue = prompt.rpartition(_LAST_CUE)[0]
        return Identity(content, before_cue.encode() or asked, prompt, wording, is_side_known=bool(before_cue))

    def words(self, item: Prompted) -> Words:
        words = words_of_turns(item.prompt, list(chain(*item.replies)))
        if item.label is not None:
            words = words._replace(frame=[str(item.label), *words.frame])
        return words._replace(said=self.texts(item)) if item.is_implicit else words

    def texts(self, item: Prompted) -> Sequence[str]:
        prompt, replies = item.prompt.texts(), [text for reply in item.replies for text in Conversation(reply).texts()]
        return [prompt[0] + reply for reply in replies] if item.is_implicit else [*prompt, *replies]

    def _sides(self, fields: Fields) -> dict[str, str | Turns]:
        """A side is a reply or a whole conversation, under the name of its field."""
        options = self.options
        lacks_completion = (
            isinstance(options, FeedbackSource) and not options.completion and is_null(fields.get("completion"))
        )
        if lacks_completion and (path := options.messages or _first_filled(fields, TURN_FIELDS)):
            return {path: read_turns(find(fields, path), path, self._context.roles)}
        return {path: self._context.text_or_turns(fields, path) for path in self._reply_fields}

    def _given_prompt(self, fields: Fields, sides: Collection[str]) -> str | Turns | None:
        """None if the record has no prompt apart from its sides."""
        if self.prompt_template:
            return self.prompt_template.render(fields)
        paths = [path for path in self._prompt_fields if path not in sides]
        path = _first_filled(fields, paths) if self._finds_prompt else next(iter(paths), None)
        if path is None:
            return None
        if self.options.messages or path in TURN_FIELDS:
            return read_turns(find(fields, path), path, self._context.roles)
        return self._context.text_or_turns(fields, path)

    def _refuse_reasoning(self, fields: Fields) -> None:
        for name in self._unused:
            if isinstance(text := fields.get(name), str) and text.strip():
                raise BadRow(
                    f"the record has `{name}`, which its replies would be trained without. Put it in a reply's turn, "
                    f"as `reasoning_content`. To leave it out, list `{name}` in `keep_fields`."
                )

    def _refuse_lost_turns(self, fields: Fields, prompt: Conversation, sides: Collection[str]) -> None:
        """Datasets often repeat just the question in `prompt`, while their turns also have what came before it."""
        for path in TURN_FIELDS:
            turns = fields.get(path)
            if path not in sides and isinstance(turns, list) and (lost := _lost_before(prompt, turns)):
                raise BadRow(
                    f"field `{path}` has an earlier turn that `prompt` lacks: {quote(lost, 60)}. Set `prompt: {path}` "
                    "to read those turns, or `prompt: prompt` to leave them out."
                )

    def _shared_text(self, fields: Fields, chosen: str, rejected: str) -> str:
        """As TRL takes it. A space before the first word that differs goes with that word."""
        shared = os.path.commonprefix([chosen, rejected]).removesuffix(" ")  # noqa: RUF071 - these are no paths
        if self._finds_prompt:
            others = (fields.get(name) for name in _OTHER_PROMPT_FIELDS)
            if not shared or any(isinstance(text, str) and text.strip() not in shared for text in others):
                raise self._no_prompt(fields)
        return shared

    def _prompt_of_one_side(self, fields: Fields, sides: dict[str, str | Turns]) -> Turns | None:
        """None if every side is a whole conversation. ms-swift has one that is, and a reply to replace its last."""
        turns = [side for side in sides.values() if isinstance(side, Turns)]
        wholes = [side for side in turns if len(side.messages) > 1 or side.messages[0]["role"] != "assistant"]
        if not wholes:
            raise self._no_prompt(fields)
        if len(wholes) == len(sides):
            return None
        return Turns(wholes[0].messages[:-1] or wholes[0].messages, {})

    def _no_prompt(self, fields: Fields) -> BadRow:
        if self.options.as_chat and len(self._reply_fields) == 2 and "prompt" not in fields:
            return BadRow(
                f"it has no prompt to make a user's turn of; the record has: {field_names(fields)}. Name its field "
                "with `prompt`, or remove `as_chat` if each reply is a text that starts with it."
            )
        if self.options.prompt is False:
            return BadRow("`prompt` is false, but its replies are no whole conversations. Name the prompt's field.")
        if "prompt" in fields:
            return BadRow("field `prompt` is null; expected text or turns.")
        remedy = "Name its field with `prompt`"
        if len(self._reply_fields) == 2:
            remedy += ", or set `prompt: false` if each reply starts with it"
        return BadRow(f"there is no field `prompt`; the record has: {field_names(fields)}. {remedy}.")

    def _label(self, fields: Fields) -> bool:
        path = _first_filled(fields, self._label_fields) or self._label_fields[0]
        label = as_bool(value := find(fields, path))
        if label is None:
            raise BadRow(f"field `{path}` is {show(value)}; expected true or false, or 1 or 0.")
        return label


def _first_filled(fields: Fields, names: Sequence[str]) -> str | None:
    return next((name for name in names if not is_null(fields.get(name))), None)


def _lost_before(prompt: Conversation, turns: list[Any]) -> str | None:
    """The text of a turn that the prompt lacks, and that comes before the prompt's last turn."""
    said, lost = "\n".join(prompt.texts()), None
    asked = prompt.messages[-1].get("content", "").strip()
    for turn in turns:
        if isinstance(turn, dict) and isinstance(text := turn.get("content") or turn.get("value"), str):
            if text.strip() == asked:
                return lost
            if not lost and text.strip() not in said:
                lost = text
    return None


PARSER = PromptedParser
