"""Samples that close the chain: documents against the raw files, and rows against the documents.

A version's key seeds its sample, so a repair looks at what the check before it did.
"""

from __future__ import annotations

import random
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice, pairwise
from math import ceil
from typing import Any

import numpy as np

from pretok_dagster.building.inventory import inventory, reopen
from pretok_dagster.building.sharding import Sharder
from pretok_dagster.building.workspace import Workspace
from pretok_dagster.core.errors import Dropped, PretokError, RecipeError
from pretok_dagster.core.safe_text import counted
from pretok_dagster.core.schema import UNTRAINED
from pretok_dagster.inspecting.shard_lines import ShardFinder, ShardLines
from pretok_dagster.inspecting.traced_rows import Row, part_rows, read_rows
from pretok_dagster.inspecting.tracing import sources_of
from pretok_dagster.io.folder import Folder
from pretok_dagster.reading.records import Record
from pretok_dagster.records.items import ItemReader
from pretok_dagster.steps.source import SourceStep
from pretok_dagster.store.manifest import Manifest
from pretok_dagster.store.output_manifests import RowsManifest, entries_of, shards_of
from pretok_dagster.store.places import Place
from pretok_dagster.store.raw import raw_name
from pretok_dagster.store.shards import Part
from pretok_dagster.store.versions import TOKENIZER, input_of
from pretok_dagster.tokenizing.kinds.item_encoder import encoder_for
from pretok_dagster.verifying.preference import ExpectedSides
from pretok_dagster.verifying.repair import Damage
from pretok_dagster.verifying.retokenizing import Expected, Retokenizer

_DOCUMENTS_PER_PART = 16
_LARGEST_RECORD = 2**21
"""In bytes. `transformers` needs about a hundred times a text's size in memory."""
_SLICES_PER_ROW = 4


class DocumentSample:
    """Of a source or an eval. `damage` counts in `compared`, and says in `notes` what it had to pass over."""

    def __init__(self, workspace: Workspace, source: Manifest, size: int) -> None:
        self._workspace = workspace
        self._source = source
        self._size = size
        self._dice = random.Random(source.key)
        self.compared = 0
        self.notes: list[str] = []

    def damage(self, pretrained: Any) -> Iterator[Damage]:
        workspace, source, store = self._workspace, self._source, self._workspace.store
        recipe, name = workspace.recipe, source.subject
        if not self._has_same_settings():
            self.notes.append("nothing was re-tokenized, as its settings have changed since the build")
            return
        try:
            present = inventory(workspace, name).files
        except PretokError as error:
            self.notes.append(f"nothing was re-tokenized, as its files cannot be listed: {str(error).rstrip('.')}")
            return
        files = dict(zip(entries_of(input_of(store, source, raw_name(name))), shards_of(source), strict=True))
        if gone := sum(entry.file_count for entry in files if entry not in present):
            shared = ", or share a shard with one that has," if any(entry.members for entry in files) else ","
            self.notes.append(
                f"{gone:,} of its files have changed or gone since the build{shared} and were not sampled"
            )

        sharder = Sharder(workspace, name, input_of(store, source, TOKENIZER))
        if older := {entry for entry, use in files.items() if use.key != sharder.key(entry)}:
            self.notes.append(
                f"{sum(entry.file_count for entry in older):,} of its files were tokenized by rules that have changed, "
                "and were not sampled: `pretok build` makes them anew"
            )

        reader = ItemReader(recipe.source(name))
        retokenizer = Retokenizer(pretrained, encoder_for(reader.parser, sharder.tokenizer.tokenizer))
        usable = [entry for entry, use in files.items() if entry in present and entry not in older and use.documents]
        part_count = ceil(self._size / _DOCUMENTS_PER_PART)
        entries = self._dice.sample(usable, min(part_count, len(usable)))
        for entry, share in zip(entries, _shares(self._size, len(entries)), strict=True):
            shard = ShardLines(store, name, files[entry])
            filled = [part for part in shard.parts if part.ledger.documents.out]
            parts = self._dice.sample(filled, min(len(filled), ceil(share / _DOCUMENTS_PER_PART)))
            wanted = {part.block: (part, count) for part, count in zip(parts, _shares(share, len(parts)), strict=True)}
            for block in reader.blocks(reopen(workspace, name, entry)):
                fault = None
                if block.number in wanted:
                    fault = self._fault(reader, retokenizer, shard, list(block.records()), *wanted[block.number])
                if fault:
                    yield Damage(source.name, source.version, fault, shard.use.key, spreads=True)
                if fault or block.number >= max(wanted):
                    break

    def _has_same_settings(self) -> bool:
        recipe, name = self._workspace.recipe, self._source.subject
        with suppress(RecipeError):  # the file of its transform is gone, or half written
            if name in {*recipe.sources, *recipe.evals}:
                return SourceStep(recipe, name).settings(self._workspace) == self._source.basis.settings
        return False

    def _fault(
        self,
        reader: ItemReader,
        retokenizer: Retokenizer,
        shard: ShardLines,
        records: list[Record],
        part: Part,
        count: int,
    ) -> str | None:
        read, listed = Counter(record.line for record in records), Counter(shard.record_lines(part).tolist())
        # A record may lose some of its documents, and each of those is listed too.
        if (
            read.keys() != listed.keys()
            or read - listed
            or (listed - read).total() > part.ledger.documents.added.total()
        ):
            return f"{shard.use.file}: its shard does not account for the records of block {part.block}"
        firsts = shard.first_documents(part)
        lines = shard.document_lines(part)[firsts].tolist()
        # Where records share a line and one was dropped, there is no telling which record a document came from.
        kept, bounds = Counter(lines), pairwise([*firsts.tolist(), part.ledger.documents.out])
        clear = {line for line, count in kept.items() if count == read[line] == listed[line]}
        documents = [its for its, line in zip(bounds, lines, strict=True) if line in clear]
        pairs = zip(documents, [record for record in records if record.line in clear], strict=True)
        candidates = [(its, record) for its, record in pairs if record.size <= _LARGEST_RECORD]
        for (first, end), record in sorted(self._dice.sample(candidates, min(count, len(candidates)))):
            parsed = reader.parse([record])
            try:
                if parsed.drops:
                    raise Dropped(parsed.drops[0].reason, parsed.drops[0].detail)
                assert isinstance(record.fields, dict)
                expected = retokenizer.documents(record.fields, parsed.items[0])
                if expected is None:
                    continue
                stored = islice(part_rows(shard.store, shard.source, shard.use, part, first), end - first)
                difference = _first_difference(list(stored), expected)
            except Dropped as dropped:
                difference = f"the shard has a document, but the record gives none ({dropped})"
            if difference:
                return f"{shard.places.of(record.line)}: {difference}"
            self.compared += 1
        return None


def _shares(total: int, count: int) -> list[int]:
    return [len(range(at, total, count)) for at in range(count)]


def _first_difference(documents: list[Row], expected: Sequence[Expected | ExpectedSides]) -> str | None:
    if len(documents) != len(expected):
        return f"the shard has {counted(len(documents), 'document')}, but the record gives {len(expected):,}"
    return next(filter(None, map(_difference, documents, expected)), None)


def _difference(document: Row, expected: Expected | ExpectedSides) -> str | None:
    if isinstance(expected, ExpectedSides):
        return expected.difference(document)
    ids, labels = document.ids.tolist(), document.labels.tolist()
    if len(ids) != len(expected.ids):
        return f"the shard has {len(ids):,} tokens, but transformers gives {len(expected.ids):,}"
    for at, (id_, right) in enumerate(zip(ids, expected.ids, strict=True)):
        if id_ != right:
            return f"token {at:,} is {id_} in the shard, but transformers gives {right}"
        if labels[at] not in ((id_, UNTRAINED) if expected.labels is None else (expected.labels[at],)):
            return f"token {at:,} has the wrong label in the shard, {labels[at]}"
    return None


def sample_rows(manifest: Manifest, size: int) -> list[tuple[str, int]]:
    """Each as its split and its number. A row costs several reads, so there are fewer of them than of documents."""
    dice, count = random.Random(manifest.key), ceil(size / _DOCUMENTS_PER_PART)
    return [
        (name, number)
        for name, split in manifest.splits.items()
        for number in dice.sample(range(split.rows), min(count, split.rows))
    ]


def row_damage(store: Folder, manifest: Manifest, rows: list[tuple[str, int]]) -> Iterator[Damage]:
    """Of an eval or a mixture: a row must hold the tokens that its provenance names."""
    finder = ShardFinder(store, sources_of(store, manifest))
    # Packing takes the label off each slice's first token.
    sealed = int(manifest.of_kind(RowsManifest).details.layout == "packed")
    for split, number in rows:
        row, position = next(read_rows(store, manifest, split, number)), 0
        for piece in row.slices[:_SLICES_PER_ROW]:
            here, there = slice(position, position + piece.length), slice(piece.start, piece.start + piece.length)
            position = here.stop
            if not any(
                _has_parts_of(row, document)
                if row.parts
                else np.array_equal(row.ids[here], document.ids[there])
                and (
                    "labels" not in manifest.columns
                    or np.array_equal(row.labels[here][sealed:], document.labels[there][sealed:])
                )
                for document in finder.documents(piece.source, Place(piece.file, piece.line))
            ):
                message = f"row {number} of `{split}` differs from the document of {piece.file}, line {piece.line}"
                yield Damage(manifest.name, manifest.version, message, spreads=True)
                return


def _has_parts_of(row: Row, document: Row) -> bool:
    """The whole prompt, and of each reply as much as the row's provenance counts."""
    return (
        (row.label, len(row.ids)) == (document.label, row.length)
        and len(row.parts["prompt_ids"]) == len(document.parts["prompt_ids"])
        and all(np.array_equal(ids, document.parts[name][: len(ids)]) for name, ids in row.parts.items())
    )
