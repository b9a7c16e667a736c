"""The documents that one output has and another lacks, by source and reason, with examples."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from pretok_dagster.executor.base import Executor
from pretok_dagster.executor.exchange import Exchange
from pretok_dagster.inspecting.decoding import Decoder
from pretok_dagster.inspecting.diff.matching import CHANGED, GAINED, LOST, Matcher
from pretok_dagster.inspecting.diff.outcomes import DroppedRecords, file_hash, spans_of
from pretok_dagster.inspecting.traced_rows import Row, part_rows
from pretok_dagster.inspecting.tracing import sources_of
from pretok_dagster.io.folder import Folder
from pretok_dagster.io.location import Location
from pretok_dagster.loading.views import tokens_behind
from pretok_dagster.store.catalog import Catalog
from pretok_dagster.store.manifest import Manifest
from pretok_dagster.store.output_manifests import MixtureManifest, shards_of
from pretok_dagster.store.shards import ShardUse, load_shard, places_of

_EXAMPLE_TOKENS = 64


class Example(NamedTuple):
    """`text` is the start of the document, or that of its prompt and of each reply."""

    file: str
    line: int
    text: str


class Group(NamedTuple):
    """`tokens` counts each document once and whole, by the tokenizer of the output that has it."""

    source: str
    reason: str
    documents: int
    tokens: int
    examples: list[Example]


class Documents(NamedTuple):
    """`kept` counts those in the rows of both. Those among them whose split or repeats differ are also `changed`."""

    kept: int
    gained: list[Group]
    lost: list[Group]
    changed: list[Group]


@dataclass(frozen=True)
class _Side:
    """`numbers` has one for each of its sources, which the other side's source of that name has too."""

    store: Folder
    manifest: Manifest
    shards: Mapping[str, list[ShardUse]]
    numbers: Mapping[str, int]

    def files(self) -> dict[int, np.ndarray]:
        def hashes(use: ShardUse) -> list[int]:
            return [file_hash(use.split, name) for name in places_of(self.store, use).files]

        return {
            self.numbers[source]: np.array([one for some in self.store.for_each(hashes, uses) for one in some], "u8")
            for source, uses in self.shards.items()
        }

    def dropped_unlike(self, other: _Side, is_after: bool) -> Iterator[DroppedRecords]:
        """Of the sources that both have, the shards that may have dropped a record which the other side has."""
        theirs = {
            other.numbers[source]: {(use.split, use.file, use.key) for use in uses}
            for source, uses in other.shards.items()
        }
        for source, uses in self.shards.items():
            if (number := self.numbers[source]) in theirs:
                unlike = (use for use in uses if (use.split, use.file, use.key) not in theirs[number])
                yield from (DroppedRecords(self.store, use, number, is_after) for use in unlike)

    def row(self, document: int) -> Row:
        for source, use in ((source, use) for source, uses in self.shards.items() for use in uses):
            if document >= use.documents:
                document -= use.documents
                continue
            for part in load_shard(self.store, use.key).parts:
                if document < part.ledger.documents.out:
                    return next(part_rows(self.store, source, use, part, document))
                document -= part.ledger.documents.out
        raise IndexError(document)


def compare_documents(
    store: Folder, before: Manifest, after: Manifest, executor: Executor, task_tokens: int, examples: int
) -> Documents:
    """It writes only to a temporary folder of this machine, so `executor` must run there."""
    names, sides = _sides(store, before, after)
    with TemporaryDirectory(prefix="pretok-diff-") as folder:
        scratch = Folder(Location(Path(folder).as_posix()))
        catalogs = [Catalog.of(store, scratch / str(at), side.shards, task_tokens) for at, side in enumerate(sides)]
        spans = [
            span
            for side, catalog, is_after in zip(sides, catalogs, (False, True), strict=True)
            for span in spans_of(store, side.manifest, catalog, side.numbers, is_after)
        ]
        dropped = [*sides[0].dropped_unlike(sides[1], False), *sides[1].dropped_unlike(sides[0], True)]
        partitions = catalogs[0].partitions_for(sum(catalog.documents for catalog in catalogs))
        with Exchange.open(executor, scratch, task_tokens) as exchange:
            matcher = Matcher(partitions, examples, (sides[0].files(), sides[1].files()))
            tally = matcher.tally(exchange, spans, dropped)

    def groups(how: str, side: _Side) -> list[Group]:
        counts = sorted((change, count) for change, count in tally.counts.items() if change.how == how)
        decoder = Decoder.of(store, tokens_behind(store, side.manifest)) if counts and examples else None
        return [
            Group(
                names[change.source],
                change.reason,
                count.documents,
                count.tokens,
                [_example(side.row(document), decoder) for document in count.first if decoder],
            )
            for change, count in counts
        ]

    return Documents(tally.kept, groups(GAINED, sides[1]), groups(LOST, sides[0]), groups(CHANGED, sides[1]))


def _sides(store: Folder, before: Manifest, after: Manifest) -> tuple[list[str], list[_Side]]:
    """The sources' names by their numbers, and both sides. Two sources that are compared count as one."""
    sources = [sources_of(store, tokens_behind(store, one)) for one in (before, after)]
    shards = [{source.subject: shards_of(source) for source in some} for some in sources]
    names = list({**shards[1], **shards[0]})
    numbers = {name: number for number, name in enumerate(names)}
    if not any(isinstance(one, MixtureManifest) for one in (before, after)):
        numbers = dict.fromkeys(names, 0)
    return names, [_Side(store, one, its, numbers) for one, its in zip((before, after), shards, strict=True)]


def _example(row: Row, decoder: Decoder) -> Example:
    def start(ids: np.ndarray) -> str:
        text = decoder.stored.engines.reference.decode(ids[:_EXAMPLE_TOKENS].tolist(), skip_special_tokens=False)
        return text + "…" * (len(ids) > _EXAMPLE_TOKENS)

    return Example(row.slices[0].file, row.slices[0].line, " ┆ ".join(map(start, row.parts.values() or [row.ids])))
