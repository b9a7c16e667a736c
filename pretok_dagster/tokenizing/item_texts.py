"""The text of any kind's items, for curation to search.

Token files are the one exception to "items need no tokenizer": they have text only once they are decoded.
"""

from dataclasses import dataclass

import numpy as np

from pretok_dagster.core.keys import key_of
from pretok_dagster.core.schema import UNTRAINED
from pretok_dagster.recipe.sources.base import Source
from pretok_dagster.recipe.sources.pretokenized import TokenSource
from pretok_dagster.records.content import Words
from pretok_dagster.records.items import ItemReader, ParsedBlock
from pretok_dagster.records.kinds.pretokenized import Tokens
from pretok_dagster.tokenizing.stored_tokenizer import StoredTokenizer


@dataclass(frozen=True)
class ItemTexts:
    """Of one source. It travels to workers."""

    options: Source
    tokenizer: StoredTokenizer

    @property
    def key(self) -> str:
        """Of all that decides a file's texts besides the file."""
        key, tokenizer = ItemReader(self.options).key, self.tokenizer.tokenizer
        if isinstance(self.options, TokenSource):
            return key_of([key, tokenizer.identity, sorted(tokenizer.special_tokens)])[:16]
        return key

    def of(self, reader: ItemReader, block: ParsedBlock) -> list[Words]:
        if isinstance(self.options, TokenSource):
            return list(map(self._decoded, block.items))
        return list(map(reader.words, block.accepted))

    def _decoded(self, item: Tokens) -> Words:
        """What is not trained is its prompt."""
        # A row with an id outside the vocabulary is a bad row, which gave no document.
        if item.ids.min() < 0 or item.ids.max() >= self.tokenizer.tokenizer.vocab_size:
            return Words(())
        said = (self._text(item.ids),)
        if item.labels is None or (is_trained := item.labels != UNTRAINED)[1:].all():
            return Words(said)
        return Words(said, (), (self._text(item.ids[~is_trained]),), (self._text(item.ids[is_trained]),))

    def _text(self, ids: np.ndarray) -> str:
        decoded = self.tokenizer.engines.reference.decode(ids.tolist(), skip_special_tokens=False)
        # A space for each special token: `<|im_start|>` must neither count as words nor join its neighbours.
        return self.tokenizer.tokenizer.special_text.sub(" ", decoded)
