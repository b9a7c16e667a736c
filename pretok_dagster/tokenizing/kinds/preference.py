"""`preference`, `feedback` and `prompt`: a document is the prompt and its replies, end to end."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from pretok_dagster.core.documents import offsets_of
from pretok_dagster.core.errors import Dropped
from pretok_dagster.core.families import CHOSEN_LENGTH, LABEL, RECORD
from pretok_dagster.core.schema import UNTRAINED
from pretok_dagster.core.tokenizer import Tokenizer
from pretok_dagster.records.field_types import as_json
from pretok_dagster.records.kinds.preference import Prompted, PromptedParser
from pretok_dagster.tokenizing.encoder import Encoder, Flat
from pretok_dagster.tokenizing.kinds.chat import ChatEncoder
from pretok_dagster.tokenizing.kinds.ends import ONE_EOS
from pretok_dagster.tokenizing.kinds.item_encoder import Encoded, ItemEncoder, sift
from pretok_dagster.tokenizing.preference.parts import Parts
from pretok_dagster.tokenizing.preference.texts import TextEncoder
from pretok_dagster.tokenizing.preference.turns import TurnEncoder


class PromptedEncoder(ItemEncoder[PromptedParser, Prompted]):
    """Text needs no chat template and turns need no EOS, so each is asked for only when a record needs it."""

    warnings = {
        **ChatEncoder.warnings,
        "earlier_reasoning_not_in_template": (
            "earlier assistant turn",
            "lost reasoning, which the chat template drops by design.",
        ),
        "prompts_left_open": (
            "prompt",
            "ended in an assistant's turn, which the model will go on from. If that turn is the answer, take it off.",
        ),
        "replies_with_other_turns": (
            "completion",
            "held a user's or a tool's turn, whose tokens a trainer scores like the assistant's own.",
        ),
    }

    def __init__(self, parser: PromptedParser, tokenizer: Tokenizer) -> None:
        super().__init__(parser, tokenizer)
        if parser.options.as_chat:
            self._turns  # noqa: B018 - a missing template is told before any file is read

    @cached_property
    def _turns(self) -> TurnEncoder:
        return TurnEncoder(self.parser, self.tokenizer)

    @cached_property
    def _texts(self) -> TextEncoder:
        return TextEncoder(self.parser, self.tokenizer)

    def depends_on(self) -> dict[str, Any]:
        tokenizer = self.tokenizer
        sources = tokenizer.chat_templates
        used = {name: token for name, token in tokenizer.named_tokens.items() if name in "".join(sources.values())}
        ends = [tokenizer.adds_bos, tokenizer.bos_id, tokenizer.eos_id]
        basis = {"chat_templates": sources, "named_tokens": used, "ends": ends, **tokenizer.depends_on()}
        if self.parser.options.family == "prompt":
            return {**basis, "last_reply": "open"}
        return basis if self.parser.options.special_token_text == "plain" else basis | ONE_EOS

    def encode(self, items: Sequence[Prompted], encoder: Encoder) -> Encoded:
        results: dict[int, Parts | Dropped] = {}
        for is_text in {item.is_text for item in items}:
            positions = [at for at, item in enumerate(items) if item.is_text == is_text]
            found = _encode(self._texts if is_text else self._turns, [items[at] for at in positions], encoder)
            results.update(zip(positions, found, strict=True))
        ordered = sorted(results.items())
        dropped = {at: result for at, result in ordered if isinstance(result, Dropped)}
        return self._documents([result for _, result in ordered if isinstance(result, Parts)], dropped)

    def _documents(self, records: list[Parts], dropped: dict[int, Dropped]) -> Encoded:
        if not records:
            return Encoded.nothing(dropped)
        pieces = Flat.join([ids for parts in records for ids in (parts.prompt, *parts.replies)])
        lengths = np.diff(pieces.offsets).reshape(len(records), -1)
        labels = pieces.ids.astype(np.int32)
        labels[np.tile(np.arange(lengths.shape[1]) == 0, len(records)).repeat(lengths.ravel())] = UNTRAINED

        details = {RECORD: pa.array([as_json(parts.record) for parts in records], pa.large_string())}
        if self.parser.options.family == "preference":
            details[CHOSEN_LENGTH] = pa.array(lengths[:, 1].astype(np.int32))
        elif self.parser.options.family == "feedback":
            details[LABEL] = pa.array([parts.record[LABEL] for parts in records], pa.bool_())
        added = Counter(token for parts in records for token in parts.added)
        flat, tokens_in = Flat(pieces.ids, offsets_of(lengths.sum(axis=1))), len(pieces.ids) - added.total()
        return Encoded(flat, tokens_in, labels, lengths[:, 0], True, dropped, added, details=details)


def _encode(form: TextEncoder | TurnEncoder, items: list[Prompted], encoder: Encoder) -> list[Parts | Dropped]:
    prepared: list[Any]
    prepared, dropped = sift(items, lambda item: form.prepare(item, encoder.notes))
    encoded = iter(form.encode(prepared, encoder) if prepared else ())
    return [dropped[at] if at in dropped else next(encoded) for at in range(len(items))]


ENCODER = PromptedEncoder
