"""Records of turns. Each reply is encoded as the end of its whole conversation, and then parted from it."""

import os.path
from collections import Counter
from collections.abc import Sequence
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from pretok_dagster.core.errors import BadRow, Dropped
from pretok_dagster.core.tokenizer import Tokenizer
from pretok_dagster.records.chats.conversation import Conversation, Message
from pretok_dagster.records.kinds.preference import Prompted, PromptedParser
from pretok_dagster.tokenizing.chats.accounting import Accountant, Loss
from pretok_dagster.tokenizing.chats.marking import render_marked
from pretok_dagster.tokenizing.chats.masking import Render
from pretok_dagster.tokenizing.chats.outlines import Outlines
from pretok_dagster.tokenizing.chats.render_encoding import RenderEncoder
from pretok_dagster.tokenizing.chats.rendering import Renderer
from pretok_dagster.tokenizing.chats.replies import ReplyFinder
from pretok_dagster.tokenizing.chats.spellings import Spelling, as_given
from pretok_dagster.tokenizing.encoder import Encoder
from pretok_dagster.tokenizing.preference.parts import Parts, shared_length, trl_record


class Side(NamedTuple):
    """The prompt with one reply or, where there is none, with the generation prompt."""

    shown: Conversation
    render: Render
    spelling: Spelling
    losses: set[Loss]
    is_closed: bool


class Renders(NamedTuple):
    record: dict[str, Any]
    renders: list[Render]


class TurnEncoder:
    def __init__(self, parser: PromptedParser, tokenizer: Tokenizer) -> None:
        options = parser.options
        self._template_args = options.template_args
        self._encoding = encoding = RenderEncoder(options, tokenizer, parser.prompt_template)
        self._renderer = Renderer(options, tokenizer)
        self._finder = ReplyFinder(self._renderer, encoding.structure_text, encoding.structure_tokens)
        self._unprompted, self._open_accountant = self._renderer, Accountant(options, self._renderer)
        if reply_follows := options.family == "prompt":
            prompting = {"template_args": {**options.template_args, "add_generation_prompt": True}}
            self._renderer = Renderer(options.model_copy(update=prompting), tokenizer)
        self._outlines = Outlines(self._renderer, self._finder)
        self._accountant = Accountant(options, self._renderer, reply_follows)

    def prepare(self, item: Prompted, notes: Counter[str]) -> Renders:
        if not item.replies and item.prompt.messages[-1]["role"] == "assistant":
            sides = [self._open_side(item.prompt)]
            notes["prompts_left_open"] += 1
        else:
            sides = [self._side(item.prompt, reply) for reply in item.replies or [[]]]
        if len(sides) == 2:
            self._require_one_prompt(sides, len(item.prompt.messages))
        self._count(item, sides, notes)
        return Renders(self._record(item, sides), [side.render for side in sides])

    def encode(self, prepared: Sequence[Renders], encoder: Encoder) -> list[Parts | Dropped]:
        flat, in_reply = self._encoding.encode([render for one in prepared for render in one.renders], encoder)
        replied = np.flatnonzero(in_reply)
        edges = replied.searchsorted(flat.offsets)
        replied = np.append(replied, 0)
        firsts, ends = replied[edges[:-1]].tolist(), (replied[edges[1:] - 1] + 1).tolist()
        offsets, has_reply = flat.offsets.tolist(), (np.diff(edges) > 0).tolist()

        results: list[Parts | Dropped] = []
        positions = count()
        for record, renders in prepared:
            own = [next(positions) for _ in renders]
            if not renders[0].bounds:
                results.append(Parts(flat.at(own[0]), [], record))
            elif not all(has_reply[at] for at in own):
                results.append(BadRow("a reply gives no token, so there is nothing to train on."))
            else:
                # A token may join the end of the prompt to the start of one reply. It then goes with both replies.
                prompt, *others = (flat.ids[offsets[at] : firsts[at]] for at in own)
                length = shared_length(prompt, others)
                results.append(
                    Parts(prompt[:length], [flat.ids[offsets[at] + length : ends[at]] for at in own], record)
                )
        return results

    def _side(self, prompt: Conversation, reply: list[Message]) -> Side:
        whole = Conversation(
            prompt.messages + reply, prompt.tools, prompt.variables, templated_prompt=prompt.templated_prompt
        )
        covered = self._encoding.shielded(whole)
        shown = covered or whole
        text, spelling = self._renderer.render_accepted(shown)
        replies, losses = self._outlines.replies(shown, text), set()
        if replies is None:
            marked = render_marked(self._renderer, shown, text, spelling)
            losses = self._accountant.losses(shown, text, marked, spelling)
            replies = self._finder.find(shown, text, marked.marks()) if reply else []
        own = [one for one in replies if one.position >= len(prompt.messages)]
        if reply and not (own and own[0].start < own[-1].end):
            raise BadRow("the chat template prints nothing of a reply, so there is nothing to train on.")
        bounds = [own[0].start, own[-1].end] if own else []
        return Side(shown, Render(text, bounds, covered is not None), spelling, losses, not own or own[-1].closed)

    def _open_side(self, prompt: Conversation) -> Side:
        """Of a prompt that ends inside an assistant's turn, which no generation prompt follows."""
        covered = self._encoding.shielded(prompt)
        shown, renderer = covered or prompt, self._unprompted
        closed, spelling = renderer.render_accepted(shown)
        losses = self._open_accountant.losses(shown, closed, render_marked(renderer, shown, closed, spelling), spelling)
        render = Render(renderer.render_open(shown, spelling), [], covered is not None)
        return Side(shown, render, spelling, losses, True)

    def _require_one_prompt(self, sides: list[Side], turns: int) -> None:
        """The two may differ in how a reply opens, as by an empty thinking block, but in nothing before that."""
        chosen, rejected = (side.render.text[: side.render.bounds[0]] for side in sides)
        if chosen == rejected:
            return
        shared = len(os.path.commonprefix([chosen, rejected]))  # noqa: RUF071 - these are no paths
        for side in sides:
            marks = render_marked(self._renderer, side.shown, side.render.text, side.spelling).marks()
            if any(at > shared for at, position, _ in marks if position < turns):
                raise BadRow(
                    "the chat template prints the prompt in one way before the chosen reply and in another before the "
                    "rejected one, so they cannot share `prompt_ids`. It may keep earlier reasoning for only one."
                )

    def _count(self, item: Prompted, sides: list[Side], notes: Counter[str]) -> None:
        """What the prompt has lost counts once."""
        turns = len(item.prompt.messages)
        losses = {(loss, loss.position >= turns and at) for at, side in enumerate(sides) for loss in side.losses}
        for loss, _ in losses:
            notes[loss.note] += 1
        if any(side.render.shielded for side in sides):
            notes["special_token_text"] += 1
        if self._renderer.ignores_any(item.prompt.variables):
            notes["template_fields_not_in_template"] += 1
        for side, reply in zip(sides, item.replies, strict=False):
            if not side.is_closed:
                notes["replies_without_end_token"] += 1
            if len(reply) > 1 and any(turn["role"] != "assistant" for turn in reply):
                notes["replies_with_other_turns"] += 1
            if not (reply[-1].get("content") or reply[-1].get("reasoning_content") or "tool_calls" in reply[-1]):
                notes["empty_completions"] += 1

    def _record(self, item: Prompted, sides: list[Side]) -> dict[str, Any]:
        """In the spelling that the template took, so that it takes the record from a trainer too."""
        prompt, replies = item.prompt.messages, list(item.replies or [[]])
        for at, side in enumerate(sides):
            if side.spelling is not as_given:
                spelled = side.spelling(item.prompt.messages + replies[at])
                prompt, replies[at] = spelled[: len(prompt)], spelled[len(prompt) :]
        record = trl_record(prompt, replies if item.replies else [], item.label)
        if item.prompt.tools:
            record["tools"] = item.prompt.tools
        if variables := {**self._template_args, **item.prompt.variables}:
            record["chat_template_kwargs"] = variables
        return record
