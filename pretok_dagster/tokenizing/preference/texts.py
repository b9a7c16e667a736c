"""Records of text alone. As in TRL, a reply is encoded with its prompt, and starts where the prompt's own ids end."""

from collections import Counter
from collections.abc import Sequence
from itertools import count
from typing import NamedTuple

import numpy as np

from pretok_dagster.core.errors import BadRow, Dropped
from pretok_dagster.core.tokenizer import Tokenizer
from pretok_dagster.recipe.sources.preference import RepliedSource
from pretok_dagster.records.kinds.preference import Prompted, PromptedParser
from pretok_dagster.tokenizing.encoder import Encoder
from pretok_dagster.tokenizing.kinds.ends import Ends
from pretok_dagster.tokenizing.plain_text import BREAK
from pretok_dagster.tokenizing.preference.parts import Parts, shared_length, trl_record
from pretok_dagster.tokenizing.shielding import Shield, encode_renders
from pretok_dagster.tokenizing.template_shielding import TemplateShield


class Texts(NamedTuple):
    """The prompt, and then the prompt with each reply. `covered` has the same with special-token text broken up."""

    item: Prompted
    texts: list[str]
    covered: list[str | None]


class TextEncoder:
    def __init__(self, parser: PromptedParser, tokenizer: Tokenizer) -> None:
        options = parser.options
        self._shield = shield = Shield(tokenizer, options.special_token_text)
        self._template = TemplateShield(parser.prompt_template, shield) if parser.prompt_template else None
        self._ends = Ends(shield, options.bos, isinstance(options, RepliedSource) and options.eos)

    def prepare(self, item: Prompted, notes: Counter[str]) -> Texts:
        written = item.prompt.messages[0]["content"]
        prompt = written.removeprefix(self._ends.bos_text)
        replies = [self._ends.trim_end(turn["content"]) for (turn,) in item.replies]
        texts = [prompt, *(prompt + reply for reply in replies)]
        if self._template and item.prompt.templated_prompt:
            covered = self._covered_apart(self._template.covered(item.prompt.templated_prompt[1], written), texts)
        else:
            covered = list(map(self._shield.covered, texts))
        notes["empty_completions"] += replies.count("")
        return Texts(item, texts, covered)

    def _covered_apart(self, covered_prompt: str | None, texts: list[str]) -> list[str | None]:
        """The special tokens that `prompt_template` writes stay whole."""
        shield, prompt = self._shield, texts[0]
        start = (covered_prompt or prompt).removeprefix(self._ends.bos_text)
        start = start.removeprefix(shield.cover(self._ends.bos_text))
        for text in filter(shield.finds, texts[1:]):
            if any(found.start() < len(prompt) < found.end() for found in shield.tokenizer.special_text.finditer(text)):
                raise BadRow("the end of its prompt and the start of a reply spell out a special token together.")
        covered = (start + (shield.covered(reply := text[len(prompt) :]) or reply) for text in texts)
        return [cover if BREAK in cover and cover != text else None for cover, text in zip(covered, texts, strict=True)]

    def encode(self, prepared: Sequence[Texts], encoder: Encoder) -> list[Parts | Dropped]:
        counted = encoder.notes["special_token_text"]
        texts, covered = [text for one in prepared for text in one.texts], [c for one in prepared for c in one.covered]
        flat, positions = encode_renders(texts, covered, encoder), count()
        # Once for a record, though its prompt is encoded again with each reply.
        encoder.notes["special_token_text"] = counted + sum(any(one.covered) for one in prepared)
        return [self._parts(one.item, *(flat.at(next(positions)) for _ in one.texts)) for one in prepared]

    def _parts(self, item: Prompted, alone: np.ndarray, *wholes: np.ndarray) -> Parts:
        bos, eos, added = self._ends.bos, self._ends.eos, []
        length = shared_length(alone, wholes)
        prompt, replies = alone[:length], [whole[length:] for whole in wholes]
        if bos is not None and not (length and prompt[0] == bos):
            prompt = np.concatenate([np.array([bos], prompt.dtype), prompt])
            added.append("bos")
        for at, reply in enumerate(replies):
            if eos is not None and not (len(reply) and reply[-1] == eos):
                replies[at] = np.concatenate([reply, np.array([eos], reply.dtype)])
                added.append("eos")
        texts = [turn["content"] for (turn,) in item.replies]
        if self._ends.parses_eos:  # Or TRL, which encodes the record itself, would add a second.
            texts = list(map(self._ends.up_to_eos, texts))
        return Parts(prompt, replies, trl_record(item.prompt.messages[0]["content"], texts, item.label), added)
