"""The text of any kind's items, for curation to search.

Token files are the one exception to "items need no tokenizer": they have text only once they are decoded.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pretok_dagster.core.keys import key_of
from pretok_dagster.core.schema import UNTRAINED
from pretok_dagster.records.content import Words
from pretok_dagster.records.items import ItemReader, Parsed
from pretok_dagster.records.kinds.pretokenized import Tokens
from pretok_dagster.tokenizing.stored_tokenizer import StoredTokenizer


@dataclass(frozen=True)
class ItemTexts:
    """Of one source. It travels to workers. Only a source of token ids has a `tokenizer` here."""

    tokenizer: StoredTokenizer | None = None

    @property
    def key(self) -> str:
        """Of all that decides the texts besides the items."""
        stored = self.tokenizer
        return key_of([stored.tokenizer.identity, sorted(stored.tokenizer.special_tokens)]) if stored else ""

    def of(self, reader: ItemReader, records: Sequence[Parsed]) -> list[Words]:
        if self.tokenizer:
            return [_decoded(self.tokenizer, record.item) for record in records]
        return list(map(reader.words, records))


def _decoded(stored: StoredTokenizer, item: Tokens) -> Words:
    """What is not trained is its prompt."""

    def text(ids: np.ndarray) -> tuple[str]:
        decoded = stored.engines.reference.decode(ids.tolist(), skip_special_tokens=False)
        # A space for each special token: `<|im_start|>` must neither count as words nor join its neighbours.
        return (stored.tokenizer.special_text.sub(" ", decoded),)

    # A row with an id outside the vocabulary is a bad row, which gave no document.
    if item.ids.min() < 0 or item.ids.max() >= stored.tokenizer.vocab_size:
        return Words(())
    if item.labels is None or (is_trained := item.labels != UNTRAINED)[1:].all():
        return Words(text(item.ids))
    return Words(text(item.ids), (), text(item.ids[~is_trained]), text(item.ids[is_trained]))
