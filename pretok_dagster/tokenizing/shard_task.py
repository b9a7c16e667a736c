"""What a worker does: one stripe of one file to parts in the store."""

from __future__ import annotations

import gc
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from pretok_dagster.attributes.annotating import Annotated, Annotating, Job
from pretok_dagster.core.errors import DataError
from pretok_dagster.core.tokenizer import EngineName
from pretok_dagster.executor.memory import release_memory, release_now_and_then
from pretok_dagster.io.folder import Folder
from pretok_dagster.reading.records import Block
from pretok_dagster.recipe.sources.base import Source
from pretok_dagster.records.bad_rows import line_of_fault, refuse_bad_rows
from pretok_dagster.records.items import ItemReader
from pretok_dagster.records.stripes import Stripe
from pretok_dagster.store.shards import (
    SHARD_MANIFEST,
    BlockSummary,
    Part,
    Shard,
    ShardSummary,
    finished_parts,
    shard_folder,
    write_part,
)
from pretok_dagster.tokenizing.block import BlockTokenizer
from pretok_dagster.tokenizing.encoder import EngineMismatch
from pretok_dagster.tokenizing.kinds.item_encoder import ItemEncoder, encoder_for
from pretok_dagster.tokenizing.stored_tokenizer import StoredTokenizer

Outcome = ShardSummary | DataError | EngineMismatch


@dataclass(frozen=True)
class ShardTask:
    store: Folder
    key: str
    content: str
    source: str
    options: Source
    tokenizer: StoredTokenizer
    stripe: Stripe
    refusal: str | None
    """Why the reference must run, if that is known already."""
    jobs: Sequence[Job] = ()
    """Attributes to make in the same pass."""

    def run(self) -> tuple[Outcome | list[Part], list[Annotated]]:
        """The shard if this stripe is the whole file, else its parts. A fault is returned, to stop no other file."""
        reader = ItemReader(self.options)
        annotating = Annotating(self.store, self.jobs, reader, self.stripe.file.places)
        try:
            parts = self._build_parts(reader, annotating)
        except (DataError, EngineMismatch) as fault:
            return fault, []
        return self._finish(parts) if self.stripe.count == 1 else parts, annotating.results

    def conclude(self, results: list[Outcome | list[Part]]) -> Outcome:
        """Of what all the file's stripes gave."""
        if others := [result for result in results if not isinstance(result, list)]:
            return min(others, key=line_of_fault)
        return self._finish([part for result in results if isinstance(result, list) for part in result])

    def _finish(self, parts: list[Part]) -> ShardSummary:
        parts = sorted(parts, key=lambda part: part.block)
        tokenizer = self.tokenizer.tokenizer.identity
        shard = Shard(
            key=self.key,
            content=self.content,
            tokenizer=tokenizer,
            parts=parts,
            paths=list(self.stripe.file.places.paths),
        )
        shard.save(shard_folder(self.store, self.key), SHARD_MANIFEST)
        return ShardSummary.of(shard)

    def _build_parts(self, reader: ItemReader, annotating: Annotating) -> list[Part]:
        file = self.stripe.file
        # With no signature, only a second hash at the end shows that the bytes were the right ones.
        found = finished_parts(shard_folder(self.store, self.key)) if file.signature else []
        finished = {part.block: part for part in found if part.engine == self._engine}
        kind, parts = encoder_for(reader.parser, self.tokenizer.tokenizer), []
        for block in reader.blocks(self.stripe):
            if (part := finished.get(block.number)) and self.jobs:
                annotating.add(block.number, reader.parse(block.records()))
            parts.append(part or self._build_part(reader, kind, block, annotating))
        self.stripe.assert_content(self.content)
        return parts

    @property
    def _refusal(self) -> str | None:
        return self.refusal or self.tokenizer.refusal

    @property
    def _engine(self) -> EngineName:
        return "reference" if self._refusal else "fast"

    def _build_part(
        self, reader: ItemReader, kind: ItemEncoder[Any, Any], block: Block, annotating: Annotating
    ) -> Part:
        parsed = reader.parse(block.records())
        annotating.add(block.number, parsed)
        if has_long_document := parsed.ledger.bytes.taken_in > 2 * self.stripe.block_bytes:
            release_memory()  # its ids would not fit the gaps that shorter ones left
        made = BlockTokenizer(reader, kind, self.tokenizer.encoder(self._engine)).tokenize(parsed)
        del parsed
        self.stripe.assert_unchanged()
        refuse_bad_rows(made.drops, self.stripe.file.places, self.source, self.options)
        summary = BlockSummary(
            block=block.number,
            engine=self._engine,
            refusal=self._refusal,
            ledger=made.ledger,
            trained_tokens=sum(made.index["trained"].to_pylist()),
            highest_id=int(made.documents.ids.max(initial=0)),
            missing_fields=made.missing_fields,
        )
        part = write_part(shard_folder(self.store, self.key), summary, made.documents, made.index, made.drops)
        del made
        if has_long_document:
            release_memory()  # or the engine's cache grows on top of what a long document took
        else:
            release_now_and_then(part.ledger.bytes.taken_in)
        return part


def warm_up() -> None:
    """To call this, a worker imports all that a task needs."""
    pa.array([0])  # Arrow's first array imports pandas.
    gc.freeze()  # The pool collects garbage after a worker's first call, and would walk all that was imported.
