"""`prompt_completion`, and evals: the halves are encoded apart, as they meet at inference."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pretok_dagster.core.documents import counting_within
from pretok_dagster.core.schema import UNTRAINED
from pretok_dagster.core.tokenizer import Tokenizer
from pretok_dagster.reading.records import Fields
from pretok_dagster.records.kinds.prompt_completion import Pair, PairParser
from pretok_dagster.records.templates import RecordTemplate
from pretok_dagster.tokenizing.encoder import Encoder, Flat
from pretok_dagster.tokenizing.kinds.ends import ONE_EOS, Ends
from pretok_dagster.tokenizing.kinds.item_encoder import Encoded, ItemEncoder, sift
from pretok_dagster.tokenizing.shielding import Shield, encode_renders
from pretok_dagster.tokenizing.template_shielding import TemplateShield


class Half(NamedTuple):
    """`covered` is set where a template printed a value that spells out a special token."""

    text: str
    covered: str | None = None


class _HalfEncoder:
    """One half of a pair: a field, or a template over the record."""

    def __init__(self, template: RecordTemplate | None, shield: Shield) -> None:
        self._template = TemplateShield(template, shield) if template else None
        self._shield = shield

    def shielded(self, text: str, fields: Fields | None) -> Half:
        if self._template:
            return Half(text, self._template.covered(fields or {}, text))
        return Half(self._shield.check_value(text))

    def trimmed(self, half: Half, bos_text: str = "", eos_text: str = "") -> Half:
        """Less an end that the record spells out."""
        if self._template and not half.covered:
            return half
        covered = half.covered
        if covered:
            covered = covered.removeprefix(self._shield.cover(bos_text)).removesuffix(self._shield.cover(eos_text))
            if covered == half.covered:
                return half
        return Half(half.text.removeprefix(bos_text).removesuffix(eos_text), covered)

    def encode(self, halves: Sequence[Half], encoder: Encoder) -> Flat:
        texts = [half.text for half in halves]
        if self._template:
            return encode_renders(texts, [half.covered for half in halves], encoder)
        return self._shield.encode_values(texts, encoder)


class PairEncoder(ItemEncoder[PairParser, Pair]):
    def __init__(self, parser: PairParser, tokenizer: Tokenizer) -> None:
        super().__init__(parser, tokenizer)
        shield = Shield(tokenizer, parser.options.special_token_text)
        self._ends = Ends(shield, parser.options.bos, parser.options.eos)
        self._prompt = _HalfEncoder(parser.prompt.template, shield)
        self._completion = _HalfEncoder(parser.completion.template, shield)
        self._may_parse_eos = self._ends.parses_eos or bool(parser.options.eos and parser.completion.template)

    def depends_on(self) -> dict[str, Any]:
        basis = {"bos": self._ends.bos, "eos": self._ends.eos, "completion": "continues", **self.tokenizer.depends_on()}
        return basis | ONE_EOS if self._may_parse_eos else basis

    def shielded(self, pair: Pair) -> tuple[Half, Half]:
        return self._prompt.shielded(pair.prompt, pair.fields), self._completion.shielded(pair.completion, pair.fields)

    def encode(self, items: Sequence[Pair], encoder: Encoder) -> Encoded:
        pairs, dropped = sift(items, self.shielded)
        if not pairs:
            return Encoded.nothing(dropped)
        firsts = [self._prompt.trimmed(prompt, self._ends.bos_text) for prompt, _ in pairs]
        seconds = [self._completion.trimmed(self._up_to_eos(half), "", self._ends.eos_text) for _, half in pairs]
        prompts, completions = self._prompt.encode(firsts, encoder), self._encode_completions(firsts, seconds, encoder)
        encoder.notes["empty_completions"] += sum(not completion.text for _, completion in pairs)

        halves = Flat.join([half.at(position) for position in range(len(pairs)) for half in (prompts, completions)])
        flat, gained_bos, added = self._ends.add(Flat(halves.ids, halves.offsets[::2]))
        cutoffs = np.diff(prompts.offsets) + gained_bos
        labels = None
        if self.parser.options.train_on == "completion":
            lengths = np.diff(flat.offsets)
            labels = flat.ids.astype(np.int32)
            labels[counting_within(lengths) < np.repeat(cutoffs, lengths)] = UNTRAINED
        tokens_in = len(prompts.ids) + len(completions.ids)
        return Encoded(flat, tokens_in, labels, cutoffs, supervised=True, dropped=dropped, added=added)

    def _up_to_eos(self, completion: Half) -> Half:
        """An EOS that stays text is broken up in `covered`, and ends nothing."""
        text, covered = completion
        if not self._may_parse_eos or (covered and self._ends.up_to_eos(covered) == covered):
            return completion
        return Half(self._ends.up_to_eos(text), covered and self._ends.up_to_eos(covered))

    def _encode_completions(self, prompts: list[Half], completions: list[Half], encoder: Encoder) -> Flat:
        """The space that some tokenizers put before a text belongs before the prompt alone."""
        continuing = encoder.continuing()
        if continuing is encoder:
            return self._completion.encode(completions, encoder)
        pieces: dict[int, np.ndarray] = {}
        following, opening = {}, {}
        for position, (prompt, (text, covered)) in enumerate(zip(prompts, completions, strict=True)):
            if not prompt.text:
                opening[position] = Half(text, covered)
            elif encoder.engines.drops_trailing_space and prompt.text[-1].isspace() and text[:1].strip():
                # T5 gives the space between two words to the second.
                following[position] = Half(f" {text}", covered and f" {covered}")
            else:
                following[position] = Half(text, covered)
        for halves, their_encoder in ((following, continuing), (opening, encoder)):
            flat = self._completion.encode(list(halves.values()), their_encoder)
            pieces.update((position, flat.at(at)) for at, position in enumerate(halves))
        return Flat.join([pieces[position] for position in range(len(prompts))])


ENCODER = PairEncoder
