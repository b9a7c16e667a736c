"""BOS and EOS: each added on request, and never doubled."""

from collections import Counter

import numpy as np

from pretok_dagster.core.documents import offsets_of
from pretok_dagster.core.errors import RecipeError
from pretok_dagster.core.schema import id_dtype
from pretok_dagster.tokenizing.encoder import Flat
from pretok_dagster.tokenizing.shielding import Shield

ONE_EOS = {"space_after_eos": "removed"}
"""Enters the key of a shard whose texts may end in a parsed EOS."""


class Ends:
    """`bos` and `eos` are the ids to add, or None.

    A record's text that spells out an end that is about to be added means that end. `bos_text` and `eos_text` are what
    to take off for that. They are empty for an end that is parsed, which stays in the text.
    """

    def __init__(self, shield: Shield, bos: bool | None, eos: bool) -> None:
        tokenizer = shield.tokenizer
        if bos and tokenizer.bos_id is None:
            raise RecipeError(f"`bos: true`, but {tokenizer.name} has no BOS token. Set `bos: false`.")
        if eos and tokenizer.eos_id is None:
            raise RecipeError(
                f"{tokenizer.name} has no EOS token. Name one with `eos_token` under `tokenizer`, or set `eos: false`."
            )
        self.bos = tokenizer.bos_id if (tokenizer.adds_bos if bos is None else bos) else None
        self.eos = tokenizer.eos_id if eos else None
        self._dtype = id_dtype(tokenizer.vocab_size)
        spelled = {tokenizer.special_tokens[text]: text for text in shield.tokens}
        self.bos_text = "" if self.bos is None else spelled.get(self.bos, "")
        self.eos_text = "" if self.eos is None else spelled.get(self.eos, "")
        self._eos_spellings = tuple(text for text, id_ in tokenizer.special_tokens.items() if id_ == self.eos)
        self.parses_eos = self.eos is not None and not self.eos_text

    def up_to_eos(self, text: str) -> str:
        """Less the white space after a last EOS, behind which a second EOS would be added."""
        return closed if (closed := text.rstrip()).endswith(self._eos_spellings) else text

    def trim_end(self, text: str) -> str:
        """A record's own text, ready to be encoded and to end in one EOS."""
        return self.up_to_eos(text) if self.parses_eos else text.removesuffix(self.eos_text)

    def add(self, flat: Flat) -> tuple[Flat, np.ndarray, Counter[str]]:
        """The documents with their ends, which of them gained a BOS, and the counts for the ledger."""
        gains_bos = _lacks(flat, flat.offsets[:-1], self.bos)
        gains_eos = _lacks(flat, flat.offsets[1:] - 1, self.eos)
        offsets = flat.offsets + offsets_of(gains_bos.astype(np.int64) + gains_eos)
        ids = np.empty(offsets[-1], self._dtype)
        bounds = flat.offsets.tolist()
        for target, first, end in zip((offsets[:-1] + gains_bos).tolist(), bounds, bounds[1:], strict=False):
            ids[target : target + end - first] = flat.ids[first:end]
        ids[offsets[:-1][gains_bos]] = self.bos or 0
        ids[offsets[1:][gains_eos] - 1] = self.eos or 0
        return Flat(ids, offsets), gains_bos, Counter(bos=int(gains_bos.sum()), eos=int(gains_eos.sum()))


def _lacks(flat: Flat, positions: np.ndarray, id_: int | None) -> np.ndarray:
    lacks = np.full(len(positions), id_ is not None)
    if id_ is not None:
        filled = np.diff(flat.offsets) > 0
        lacks[filled] = flat.ids[positions[filled]] != id_
    return lacks
