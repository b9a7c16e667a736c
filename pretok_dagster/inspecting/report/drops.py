"""What an output and its sources left out, reason by reason, with the first few of each."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pretok_dagster.core.errors import TRANSFORM
from pretok_dagster.core.reasons import meaning
from pretok_dagster.inspecting.decoding import Decoder, Run
from pretok_dagster.inspecting.losses import CUT_NOTES, Loss, losses_of
from pretok_dagster.inspecting.shard_lines import ShardFinder
from pretok_dagster.inspecting.tracing import sources_of
from pretok_dagster.io.folder import Folder
from pretok_dagster.store.manifest import Manifest
from pretok_dagster.store.output_manifests import shards_of
from pretok_dagster.store.places import Place, Places
from pretok_dagster.store.records import dropped_by_transform
from pretok_dagster.store.shards import Part, load_shard, read_index, shard_folder
from pretok_dagster.store.sidecars import batches, left_out_files
from pretok_dagster.store.versions import folder_of

_EXAMPLES = 3
_MOST_LISTS = 256
"""A rare reason's examples may be anywhere, and are not worth reading all of a large mixture's lists for."""


class Example(NamedTuple):
    """`runs` is the document, decoded. A record that a source dropped never became one."""

    place: str
    detail: str | None
    runs: list[Run]


@dataclass
class Drops:
    """Of the output `by`."""

    by: str
    loss: Loss
    examples: list[Example] = field(default_factory=list)
    is_by_transform: bool = False

    @property
    def reason(self) -> str:
        return self.loss.reason

    @property
    def meaning(self) -> str:
        if self.is_by_transform and self.reason != TRANSFORM:
            return "The source's `transform` gave this reason."
        return meaning(self.reason)

    @property
    def wanted(self) -> int:
        return min(_EXAMPLES, max(1, self.loss.documents)) - len(self.examples)


def drops_of(store: Folder, manifest: Manifest) -> list[Drops]:
    """In the order of the work: a mixture's sources first."""
    found = []
    for source in sources_of(store, manifest):
        found += (own := _counts(source))
        _add_source_examples(store, source, own)
    if manifest.kind == "mixture":
        found += (own := _counts(manifest))
        _add_mixture_examples(store, manifest, own)
    return found


def _counts(manifest: Manifest) -> list[Drops]:
    own = dropped_by_transform(manifest.ledger)
    return [
        Drops(manifest.name, loss, is_by_transform=0 < own[loss.reason] == loss.documents)
        for loss in losses_of(manifest)
    ]


def _add_source_examples(store: Folder, source: Manifest, found: list[Drops]) -> None:
    options = source.basis.options
    for use in shards_of(source):
        if not any(drops.wanted for drops in found):
            return
        shard = load_shard(store, use.key)
        places = Places(use.file, shard.paths)
        for part in shard.parts:
            here = part.ledger.records.dropped + part.ledger.documents.dropped
            if part.drops and any(drops.wanted and here[drops.reason] for drops in found):
                for drops, entry in _wanted(shard_folder(store, use.key).read_table(part.drops), found):
                    drops.examples.append(Example(places.of(entry["line"]).short, entry["detail"], []))
            for drops in found:
                if drops.reason in CUT_NOTES and drops.wanted:
                    limit = options["sequence_len" if drops.reason == "truncated" else drops.reason]
                    for line in _lines_cut(store, use.key, part, drops.reason, limit)[: drops.wanted]:
                        detail = f"only its first {limit:,} tokens are kept."
                        drops.examples.append(Example(places.of(line).short, detail, []))


def _lines_cut(store: Folder, key: str, part: Part, reason: str, limit: int) -> list[int]:
    """An eval's shards hold its documents whole. A source's hold them as cut, so only their length shows a cut."""
    if reason != "truncated" and not part.ledger.notes[CUT_NOTES[reason]]:
        return []
    index = read_index(store, key, part)
    lengths, lines = index["length"].to_numpy(), index["line"].to_numpy()
    if reason == "truncated":
        return lines[lengths > limit].tolist()
    at_limit = np.flatnonzero(lengths == limit)
    if len(at_limit) > part.ledger.notes[CUT_NOTES[reason]]:
        return []
    return lines[at_limit].tolist()


def _add_mixture_examples(store: Folder, mixture: Manifest, found: list[Drops]) -> None:
    finder = ShardFinder(store, sources_of(store, mixture))
    decoder = Decoder.of(store, mixture, most_tokens=48, most_runs=4)
    folder = folder_of(store, mixture)
    for batch in (batch for file in left_out_files(mixture)[:_MOST_LISTS] for batch in batches(folder, file)):
        for drops, entry in _wanted(batch, found):
            place = Place(entry["file"], entry["line"])
            documents = list(islice(finder.documents(entry["source"], place), 2))
            # Of several documents on one line, there is no telling which it was.
            runs = list(decoder.runs(documents[0])) if len(documents) == 1 else []
            tokens = [run for run in runs if run.kind not in ("document", "cutoff")]
            drops.examples.append(Example(place.short, entry["detail"], tokens))
        if not any(drops.wanted for drops in found):
            return


def _wanted(entries: pa.Table | pa.RecordBatch, found: list[Drops]) -> Iterator[tuple[Drops, dict[str, Any]]]:
    for drops in found:
        if drops.wanted:
            for entry in entries.filter(pc.equal(entries["reason"], drops.reason)).slice(0, drops.wanted).to_pylist():
                yield drops, entry
