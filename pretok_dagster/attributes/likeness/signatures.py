"""The annotator for near dedup."""

from dataclasses import dataclass

import pyarrow as pa

from pretok_dagster.attributes.annotator import Annotator, Batch, WordsOf
from pretok_dagster.attributes.likeness.comparing import Signed
from pretok_dagster.attributes.likeness.minhash import METHOD_VERSION
from pretok_dagster.core.keys import key_of


@dataclass(frozen=True)
class Signer(Annotator):
    """`words_key` stands for what `words_of` depends on besides the records."""

    words_of: WordsOf
    words_key: str

    @property
    def key(self) -> str:
        return key_of(["minhash", METHOD_VERSION, self.words_key])

    def annotate(self, batch: Batch) -> dict[str, pa.Array]:
        return Signed.of(self.words_of(batch.reader, batch.records)).columns()
