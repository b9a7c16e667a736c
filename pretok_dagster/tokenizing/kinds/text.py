"""`text` and `pile`: BOS, text, EOS, all trained. With `fim`, some texts are cut and put in another order."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pretok_dagster.core.errors import RecipeError
from pretok_dagster.core.safe_text import quote
from pretok_dagster.core.tokenizer import Tokenizer
from pretok_dagster.recipe.sources.text import Fim
from pretok_dagster.records.kinds.text import TextParser
from pretok_dagster.tokenizing.encoder import Encoder, Flat
from pretok_dagster.tokenizing.fim import Cutter, Example
from pretok_dagster.tokenizing.kinds.ends import ONE_EOS, Ends
from pretok_dagster.tokenizing.kinds.item_encoder import Encoded, ItemEncoder, sift
from pretok_dagster.tokenizing.shielding import Shield


class TextEncoder(ItemEncoder[TextParser, str]):
    def __init__(self, parser: TextParser, tokenizer: Tokenizer) -> None:
        super().__init__(parser, tokenizer)
        options = parser.options
        self._shield = Shield(tokenizer, options.special_token_text, options.fim.markers if options.fim else ())
        self._ends = Ends(self._shield, options.bos, options.eos)
        self.infiller = Infiller(options.fim, self._shield, self._ends) if options.fim else None

    def depends_on(self) -> dict[str, Any]:
        basis = {"bos": self._ends.bos, "eos": self._ends.eos, **self.tokenizer.depends_on()}
        return basis | ONE_EOS if self._ends.parses_eos else basis

    def encode(self, items: Sequence[str], encoder: Encoder) -> Encoded:
        if self.infiller:
            return self._encode_with_fim(items, self.infiller, encoder)
        items, dropped = sift(items, self._shield.check_value) if self._shield.is_partial else (items, {})
        if not items:
            return Encoded.nothing(dropped)
        bare = self._encode_plain(items, encoder)
        flat, _, added = self._ends.add(bare)
        return Encoded(flat, len(bare.ids), dropped=dropped, added=added)

    def _encode_plain(self, texts: Sequence[str], encoder: Encoder) -> Flat:
        texts = [self._ends.trim_end(text.removeprefix(self._ends.bos_text)) for text in texts]
        return self._shield.encode_values(texts, encoder)

    def _encode_with_fim(self, items: Sequence[str], infiller: "Infiller", encoder: Encoder) -> Encoded:
        cut, dropped = sift(items, lambda text: (text, infiller.cut(self._shield.check_value(text), encoder)))
        if not cut:
            return Encoded.nothing(dropped)
        plain = self._encode_plain([text for text, examples in cut if not examples], encoder)
        infilled = infiller.encode([example for _, examples in cut for example in examples], encoder)
        counts = np.array([len(examples) or 1 for _, examples in cut])
        is_example = np.repeat([bool(examples) for _, examples in cut], counts)
        plains, examples = map(plain.at, range(len(plain.offsets))), iter(infilled)
        bare = Flat.join([next(examples if one else plains) for one in is_example.tolist()])

        flat, _, added = self._ends.add(bare)
        added["fim_markers"] = len(infiller.markers) * len(infilled)
        encoder.notes["fim_examples"] += len(infilled)
        tokens_in = len(plain.ids) + sum(map(len, infilled)) - added["fim_markers"]
        # Like a supervised document, an example is of no use in two halves.
        return Encoded(flat, tokens_in, supervised=is_example, dropped=dropped, added=added, counts=counts)


class Infiller:
    """The examples of `fim`, as ids without BOS and EOS."""

    def __init__(self, fim: Fim, shield: Shield, ends: Ends) -> None:
        tokenizer, special = shield.tokenizer, shield.tokenizer.special_tokens
        for marker in fim.markers:
            if marker not in special:
                raise RecipeError(
                    f"`fim` names {quote(marker)}, which is no special or added token of {tokenizer.name}. "
                    "Correct it, or add it with `add_tokens` under `tokenizer`."
                )
            if special[marker] in (tokenizer.bos_id, tokenizer.eos_id):
                raise RecipeError(f"`fim` names {quote(marker)}, which starts or ends a document. Choose another.")
        self.markers = [np.array([special[marker]], np.uint32) for marker in fim.markers]
        parsed = [*tokenizer.added_tokens, *(special.keys() - shield.tokens)]
        self.cutter = Cutter(fim, parsed, (ends.bos is not None) + (ends.eos is not None))
        self._is_psm = fim.order == "psm"
        self._shield = shield
        self._ends = ends
        spelled = {id_: text for text, id_ in special.items()}
        self._bos_text, self._eos_text = ("" if end is None else spelled.get(end, "") for end in (ends.bos, ends.eos))

    def cut(self, text: str, encoder: Encoder) -> list[Example]:
        """No example, if the text stays as it is."""
        text = self._ends.up_to_eos(text) if self._ends.parses_eos else text
        text = text.removeprefix(self._bos_text).removesuffix(self._eos_text)
        if not self.cutter.is_chosen(text):
            return []

        def count_tokens(examples: Sequence[Example]) -> list[int]:
            return np.diff(self._parts(examples, encoder.unnoted()).offsets[::3]).tolist()

        return self.cutter.examples(text, count_tokens)

    def encode(self, examples: Sequence[Example], encoder: Encoder) -> list[np.ndarray]:
        parts, (pre, suf, *mid), documents = self._parts(examples, encoder), self.markers, []
        for at in range(0, 3 * len(examples), 3):
            prefix, middle, suffix = map(parts.at, range(at, at + 3))
            if self._is_psm:
                given = [pre, prefix, suf, suffix, *mid]
            else:
                given = [pre, suf, suffix, *mid, prefix] if mid else [suf, suffix, pre, prefix]
            documents.append(np.concatenate([*given, middle]))
        return documents

    def _parts(self, examples: Sequence[Example], encoder: Encoder) -> Flat:
        """No part gains the space that some tokenizers put before a text, or the parts would not join up again."""
        return self._shield.encode_values([part for example in examples for part in example[1:]], encoder.continuing())


ENCODER = TextEncoder
