"""The annotator for decontamination."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

import pyarrow as pa

from pretok_dagster.attributes.annotator import Annotator, Batch, WordsOf
from pretok_dagster.attributes.overlap.finding import METHOD_VERSION, EvalItem, OverlapFinder
from pretok_dagster.attributes.words import with_unescaped
from pretok_dagster.core.keys import key_of
from pretok_dagster.io.folder import Folder, StoredFile

OVERLAP = "overlap"
"""The column that has the eval's item and the shared text, or null."""


@dataclass(frozen=True)
class EvalItems:
    """An eval's uncut prompts and solutions, as stored."""

    folder: Folder
    file: StoredFile

    def read(self) -> list[EvalItem]:
        return [EvalItem(**item) for item in self.folder.read_table(self.file).to_pylist()]

    @lru_cache(maxsize=16)  # noqa: B019 - the instance is small, and a worker meets it again and again
    def finder(self) -> OverlapFinder:
        return OverlapFinder(self.read())


@dataclass(frozen=True)
class Scanner(Annotator):
    """`words_key` stands for what `words_of` depends on besides the records."""

    items: EvalItems
    words_of: WordsOf
    words_key: str

    @property
    def key(self) -> str:
        return key_of(["overlap", METHOD_VERSION, self.items.file.checksum, self.words_key])

    def annotate(self, batch: Batch) -> dict[str, pa.Array]:
        texts = [with_unescaped(words.everything) for words in self.words_of(batch.reader, batch.records)]
        found: list[str | None] = [None] * len(texts)
        for overlap in self.items.finder().find(texts):
            found[overlap.document] = f"item {overlap.item}: {overlap.text}"
        return {OVERLAP: pa.array(found, pa.string())}
