"""A record's tokens by `transformers`, one record at a time and in plain lists.

Only the reading of a record is shared with the build. The encoding, BOS and EOS, labels and cuts are written a second
time on purpose, so that a fault in the fast path cannot hide here too.
"""

from __future__ import annotations

import datetime
import json
import re
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import jinja2

from pretok_dagster.core.errors import BadRow
from pretok_dagster.core.schema import UNTRAINED
from pretok_dagster.io.folder import Folder
from pretok_dagster.reading.records import Fields, find
from pretok_dagster.recipe.sources.base import Capped, Source
from pretok_dagster.recipe.sources.chat import ChatSource
from pretok_dagster.recipe.sources.preference import PromptedSource, PromptSource, RepliedSource
from pretok_dagster.recipe.sources.pretokenized import TokenSource
from pretok_dagster.recipe.sources.prompt_completion import Pairs
from pretok_dagster.recipe.sources.text import Fim, TextSource
from pretok_dagster.recipe.sources.turns import TurnSource
from pretok_dagster.records.chats.conversation import Conversation, Message, strings_in
from pretok_dagster.records.kinds.preference import Prompted
from pretok_dagster.records.kinds.pretokenized import LOSS_MASKS
from pretok_dagster.records.kinds.prompt_completion import Pair
from pretok_dagster.store.manifest import Manifest
from pretok_dagster.store.output_manifests import tokenizer_of
from pretok_dagster.store.versions import folder_of
from pretok_dagster.tokenizing.chats.rendering import Renderer
from pretok_dagster.tokenizing.fim import Example
from pretok_dagster.tokenizing.kinds.item_encoder import ItemEncoder
from pretok_dagster.tokenizing.kinds.prompt_completion import PairEncoder
from pretok_dagster.tokenizing.kinds.text import TextEncoder
from pretok_dagster.tokenizing.resolving import flag_as_special, load_pretrained
from pretok_dagster.tokenizing.stored_tokenizer import PRETRAINED
from pretok_dagster.verifying.continuation import Continuation
from pretok_dagster.verifying.preference import ExpectedSides, common_start


class Expected(NamedTuple):
    """`labels` is None for a chat: `transformers` gives no mask for most templates."""

    ids: list[int]
    labels: list[int] | None


def load_stored(store: Folder, tokenizer: Manifest) -> Any:
    """The stored tokenizer, as `transformers` loads it, with every token that marks structure flagged as special."""
    folder = folder_of(store, tokenizer)
    with TemporaryDirectory() as copy:
        for name in tokenizer.parts(PRETRAINED):
            (path := Path(copy, name)).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(folder.read(name))
        loaded = load_pretrained(str(Path(copy, PRETRAINED)))
    flag_as_special(loaded.backend_tokenizer, tokenizer_of(tokenizer).special_tokens)
    if getattr(loaded.backend_tokenizer.model, "dropout", None):
        loaded.backend_tokenizer.model.dropout = None
    return loaded


class Retokenizer:
    def __init__(self, pretrained: Any, kind: ItemEncoder[Any, Any]) -> None:
        self._pretrained = pretrained
        self._kind = kind
        self._continuation = Continuation(pretrained.backend_tokenizer)
        self._special_tokens = kind.tokenizer.special_tokens
        options = kind.parser.options
        parsed = "parse" if isinstance(options, TokenSource) else options.special_token_text
        self._parsed = set(self._special_tokens if parsed == "parse" else () if parsed == "plain" else parsed)
        if isinstance(options, TextSource) and options.fim:
            self._parsed -= set(options.fim.markers)
        self._plain = self._special_tokens.keys() - self._parsed

    def documents(self, fields: Fields, item: Any) -> list[Expected] | list[ExpectedSides] | None:
        """None where `transformers` cannot say, as where special tokens are parsed beside others that stay text."""
        options = self._kind.parser.options
        if isinstance(options, PromptedSource):
            sides = (self._sides_of_text if item.is_text else self._sides_of_turns)(fields, item, options)
            return [sides] if sides else None
        made = []
        if isinstance(options, TextSource) and options.fim:
            made = self._infilled(find(fields, options.text), options, options.fim)
        elif isinstance(options, ChatSource) and options.train_on == "each":
            replies = sorted({at for at, turn in enumerate(item.messages) if turn["role"] == "assistant"} - item.muted)
            if options.allow_unprinted and any(item.messages[at].keys() - {"role", "content"} for at in replies):
                return None  # The template may print nothing of such a reply, which then has no document.
            made = [self.expected(fields, item.through(at)) for at in replies]
        made = made or [self.expected(fields, item)]
        return None if None in made else [document for document in made if document]

    def expected(self, fields: Fields, item: Any) -> Expected | None:
        options: Source = self._kind.parser.options
        made: Expected | None
        if isinstance(options, TokenSource):
            made = _given(fields, options)
        elif isinstance(options, TextSource):
            made = self._text(find(fields, options.text), options)
        elif isinstance(options, Pairs):
            made = self._pair(fields, item, options)
        else:
            assert isinstance(options, ChatSource)
            made = self._chat(fields, item, options)
        cap = options.max_document_tokens if isinstance(options, Capped) else None
        return made and Expected(made.ids[:cap], made.labels and made.labels[:cap])

    def _text(self, text: str, options: TextSource) -> Expected | None:
        bos, eos = self._ends(options)
        ids = self._encode(self._ended(text.removeprefix(self._spelling(bos)), eos))
        if ids is None:
            return None
        ids = _lacking(bos, ids[:1]) + ids + _lacking(eos, ids[-1:])
        return Expected(ids, ids)

    def _infilled(self, text: str, options: TextSource, fim: Fim) -> list[Expected | None]:
        """Empty if the text stays as it is. The build's dice choose the cuts, and the parts must join up again."""
        assert isinstance(self._kind, TextEncoder) and self._kind.infiller
        (bos, eos), cutter = self._ends(options), self._kind.infiller.cutter
        bos_text, eos_text = ("".join(self._pretrained.convert_ids_to_tokens(end)) for end in (bos, eos))
        text = text if self._spelling(eos) else self._ended(text, eos)
        if not cutter.is_chosen(text := text.removeprefix(bos_text).removesuffix(eos_text)):
            return []
        encoded: list[list[int] | None] = []

        def parts_of(example: Example) -> list[list[int]]:
            encoded.extend(self._encode(part, after=fim.prefix) for part in example[1:])
            return [ids or [] for ids in encoded[-3:]]

        examples = cutter.examples(text, lambda some: [sum(map(len, parts_of(one))) for one in some])
        if "".join(part for example in examples for part in example[1:]) != text:
            raise BadRow("its examples do not join up to its text")
        pre, suf, *mid = self._pretrained.convert_tokens_to_ids(list(fim.markers))
        made: list[Expected | None] = []
        for prefix, middle, suffix in map(parts_of, examples):
            ids = [pre, *prefix, suf, *suffix, *mid] if fim.order == "psm" else [pre, suf, *suffix, *mid, *prefix]
            if not mid:
                ids = [suf, *suffix, pre, *prefix]
            ids = bos + ids + middle
            ids += _lacking(eos, ids[-1:])
            made.append(Expected(ids, ids))
        return [None] if None in encoded else made

    def _pair(self, fields: Fields, pair: Pair, options: Pairs) -> Expected | None:
        bos, eos = self._ends(options)
        if (options.prompt_template or options.completion_template) and self._spells_special(fields):
            return None
        assert isinstance(self._kind, PairEncoder)
        if any(half.covered for half in self._kind.shielded(pair)):
            return None  # Several values, or a filter, made up a special token.
        prompt = pair.prompt if options.prompt_template else pair.prompt.removeprefix(self._spelling(bos))
        completion = self._ended(pair.completion, eos, bool(options.completion_template))
        first = self._encode(prompt, bool(options.prompt_template))
        second = self._encode(completion, bool(options.completion_template), after=prompt)
        if first is None or second is None:
            return None
        joined = first + second
        first, second = _lacking(bos, joined[:1]) + first, second + _lacking(eos, joined[-1:])
        return Expected(first + second, (first if options.train_on == "all" else [UNTRAINED] * len(first)) + second)

    def _ends(self, options: TextSource | Pairs | RepliedSource | PromptSource) -> tuple[list[int], list[int]]:
        """BOS and EOS, each as a list of one id or of none."""
        pretrained = self._pretrained
        probe = pretrained("a", return_special_tokens_mask=True)
        bos = probe["input_ids"][:1] if probe["special_tokens_mask"][0] else []
        if options.bos is not None:
            bos = (bos or [pretrained.bos_token_id]) if options.bos else []
        has_eos = not isinstance(options, PromptSource) and options.eos
        return bos, [pretrained.eos_token_id] if has_eos else []

    def _spelling(self, end: list[int]) -> str:
        """The text that stands for BOS or EOS at a record's edge, if it is not parsed anyway."""
        return next((token for token in self._plain if [self._special_tokens[token]] == end), "")

    def _ended(self, text: str, eos: list[int], is_templated: bool = False) -> str:
        """Less a last EOS that would stay text, or the white space after one that is parsed."""
        if (spelling := self._spelling(eos)) and not is_templated:
            return text.removesuffix(spelling)
        is_closed = eos and text.rstrip().endswith(self._pretrained.eos_token)
        return text.rstrip() if is_closed else text

    def _encode(self, text: str, is_templated: bool = False, after: str = "") -> list[int] | None:
        parse = is_templated or not self._plain or any(token in text for token in self._parsed)
        if parse and not is_templated and self._spells_special(text):
            return None
        if after and self._continuation.is_needed:
            ids = self._continuation.ids(after, text, parse)
        else:
            ids = self._pretrained(text, add_special_tokens=False, split_special_tokens=not parse)["input_ids"]
        if ids and not parse and not set(ids).isdisjoint(self._kind.tokenizer.forgeable_ids):
            return None
        return ids

    def _chat(self, fields: Fields, conversation: Conversation, options: TurnSource) -> Expected | None:
        # Such text may show only once the record's JSON strings are decoded and its content parts joined.
        turns = None if conversation.templated_prompt else conversation.messages
        if self._spells_special([fields, conversation.tools, turns]):
            return None
        _, spell = Renderer(options, self._kind.tokenizer).render_accepted(conversation)
        variables = {**json.loads(json.dumps(options.template_args, default=str)), **conversation.variables}
        if conversation.tools is not None:
            variables["tools"] = conversation.tools
        template = self._pretrained.get_chat_template(tools=variables.get("tools"))
        variables["chat_template"] = _on_day(options.date, template, options.template_args)
        try:
            text = self._pretrained.apply_chat_template(spell(conversation.messages), tokenize=False, **variables)
        except (jinja2.TemplateError, TypeError, ValueError) as error:
            raise BadRow(f"transformers refuses it: {error}") from None
        return Expected(self._pretrained(text, add_special_tokens=False, split_special_tokens=False)["input_ids"], None)

    def _sides_of_text(self, fields: Fields, item: Prompted, options: PromptedSource) -> ExpectedSides | None:
        assert isinstance(options, RepliedSource | PromptSource)
        (bos, eos), is_templated = self._ends(options), bool(options.prompt_template)
        prompt = item.prompt.messages[0]["content"].removeprefix(self._spelling(bos))
        replies = [self._ended(turn["content"], eos) for (turn,) in item.replies]
        if is_templated and self._spells_special(fields):
            return None
        encoded = [self._encode(prompt + reply, is_templated) for reply in ("", *replies)]
        if None in encoded:
            return None
        alone, *wholes = (ids or [] for ids in encoded)
        length = common_start(alone, wholes)
        bos = _lacking(bos, alone[:length][:1])
        sides = [bos + ids + _lacking(eos, ids[length:][-1:]) for ids in wholes or [alone]]
        length += len(bos)
        return ExpectedSides(sides, range(length, length + 1), item.label, options.max_document_tokens)

    def _sides_of_turns(self, fields: Fields, item: Prompted, options: PromptedSource) -> ExpectedSides | None:
        def ids_of(reply: list[Message]) -> list[int]:
            is_open = not reply and item.prompt.messages[-1]["role"] == "assistant"
            ending = {"continue_final_message": True} if is_open else {"add_generation_prompt": not reply}
            variables = {**item.prompt.variables, **ending}
            whole = replace(item.prompt, messages=item.prompt.messages + reply, variables=variables)
            made = self._chat(fields, whole, options)
            return made.ids if made else []

        def is_trailer(ids: list[int]) -> bool:
            """Whether the template writes them after any reply."""
            others = (
                ids_of([{"role": "assistant", "content": "Yes"}]),
                ids_of([{"role": "assistant", "content": "No"}]),
            )
            trailer = self._pretrained.decode(ids).strip()
            return all(self._pretrained.decode(other).rstrip().endswith(trailer) for other in others)

        if not all(sides := list(map(ids_of, item.replies or [[]]))):
            return None
        shared, prompting = common_start(sides[0], sides[1:]), ids_of([])
        # A token may join the generation prompt to a reply, and a template may lead into a reply with more than that.
        least = common_start(prompting, sides)
        lengths = range(max(0, least - 1), shared + 1) if item.replies else range(shared, shared + 1)
        return ExpectedSides(sides, lengths, item.label, options.max_document_tokens, is_trailer)

    def _spells_special(self, value: Any) -> bool:
        text = "\0".join(strings_in(value))
        return any(token in text for token in self._plain)


def _on_day(day: datetime.date, template: str, arguments: dict[str, Any]) -> str:
    """`transformers` has no argument for the day that a template takes for today, so a macro hides its clock."""
    if "strftime_now" not in template:
        return template
    codes = sorted(set(re.findall(r"%-?[A-Za-z]", template + str(arguments))))
    filters = "".join(f" | replace({code!r}, {day.strftime(code)!r})" for code in codes)
    return "{% macro strftime_now(format) %}{{ format" + filters + " }}{% endmacro %}\n" + template


def _lacking(end: list[int], present: list[int]) -> list[int]:
    return [] if present == end else end


def _given(fields: Fields, options: TokenSource) -> Expected:
    def column(name: str | None) -> list[int] | None:
        values = None if name is None else find(fields, name, None)
        if isinstance(values, str):
            values = json.loads(values or "null")
        return None if values is None else [int(value) for value in values]

    ids = column(options.input_ids) or []
    labels = ids if options.labels == options.loss_mask else column(options.labels) or ids
    names = [options.loss_mask] if "loss_mask" in options.model_fields_set else set(LOSS_MASKS) - {options.labels}
    for mask in filter(None, map(column, names)):
        labels = [label if flag else UNTRAINED for label, flag in zip(labels, mask, strict=True)]
    real = [at for at, flag in enumerate(column(options.attention_mask) or [1] * len(ids)) if flag]
    return Expected([ids[at] for at in real], [labels[at] for at in real])
