"""What an output left out, reason by reason, with the first few examples of each."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pretok_dagster.core.reasons import BLOCKED, DOCUMENTS_CUT, MAX_DOCUMENT_TOKENS, REMAINDER, TRUNCATED
from pretok_dagster.curation.drop_lists import DROP_LISTS
from pretok_dagster.inspecting.decoding import Decoder, Run
from pretok_dagster.inspecting.figures import Loss, losses_of
from pretok_dagster.inspecting.shard_lines import ShardFinder
from pretok_dagster.inspecting.traced_rows import Row, numbered_document, part_rows, read_rows
from pretok_dagster.inspecting.tracing import InRow, sources_of, trace_line
from pretok_dagster.io.folder import Folder, StoredFile
from pretok_dagster.store.bundle_lists import with_members
from pretok_dagster.store.cuts import uncut_lengths
from pretok_dagster.store.manifest import Manifest
from pretok_dagster.store.output_manifests import EvalManifest, entries_of, records_of, shards_of
from pretok_dagster.store.places import Place, Places
from pretok_dagster.store.raw import raw_name
from pretok_dagster.store.records import load_records, records_folder
from pretok_dagster.store.shards import Part, ShardUse, load_shard, read_index, shard_folder
from pretok_dagster.store.sidecars import batches, left_out_files
from pretok_dagster.store.versions import folder_of, input_of

_EXAMPLES = 3
_MOST_LISTS = 256
"""A rare reason's examples may be anywhere, and are not worth reading all of a large mixture's lists for."""
_SHARDS_AT_ONCE = 64


class Example(NamedTuple):
    """`runs` is the document, decoded. A record that a source dropped never became one."""

    place: Place
    detail: str | None
    runs: list[Run]


@dataclass
class Drops:
    """One loss of the output `by`."""

    by: str
    loss: Loss
    examples: list[Example] = field(default_factory=list)

    @property
    def reason(self) -> str:
        return self.loss.reason

    @property
    def wanted(self) -> int:
        """How many more examples to look for."""
        return min(_EXAMPLES, max(1, self.loss.records + self.loss.documents)) - len(self.examples)


def drops_of(store: Folder, manifest: Manifest) -> list[Drops]:
    """From the files on: a mixture's sources come first."""
    sources = sources_of(store, manifest) if manifest.kind == "mixture" else []
    return [drops for made in (*sources, manifest) for drops in own_drops(store, made)]


def own_drops(store: Folder, manifest: Manifest) -> list[Drops]:
    search = _Search(store, manifest, [Drops(manifest.name, loss) for loss in losses_of(manifest)])
    if search.found:
        ways = {"records": search.in_records, "curated": search.in_drop_lists, "mixture": search.in_left_out}
        ways.get(manifest.kind, search.in_shards)()
    return search.found


@dataclass
class _Search:
    """Each method looks where one kind of output lists what it left out, and stops when it has enough."""

    store: Folder
    manifest: Manifest
    found: list[Drops]

    @property
    def _is_done(self) -> bool:
        return not any(drops.wanted for drops in self.found)

    @cached_property
    def _decoder(self) -> Decoder:
        return Decoder.of(self.store, self.manifest, most_tokens=48, most_runs=4)

    def in_records(self) -> None:
        for use in records_of(self.manifest):
            stored = load_records(self.store, use.key)
            for file in stored.files:
                if any(drops.wanted and stored.ledger.records.dropped[drops.reason] for drops in self.found):
                    table = records_folder(self.store, use.key).read_table(file)
                    self._add_records(table, partial(self._place_in_listed, use.file))
            if self._is_done:
                return

    def in_shards(self) -> None:
        uses = shards_of(self.manifest)
        for some in (uses[first : first + _SHARDS_AT_ONCE] for first in range(0, len(uses), _SHARDS_AT_ONCE)):
            shards = self.store.for_each(lambda use: load_shard(self.store, use.key), some)
            for use, shard in zip(some, shards, strict=True):
                for part in shard.parts:
                    here = part.ledger.records.dropped + part.ledger.documents.dropped
                    if part.drops and any(drops.wanted and here[drops.reason] for drops in self.found):
                        table = shard_folder(self.store, use.key).read_table(part.drops)
                        self._add_records(table, Places(use.file, shard.paths).of)
                    for drops in self.found:
                        if drops.loss.is_cut and drops.wanted:
                            drops.examples += islice(self._cuts(use, part, drops.reason), drops.wanted)
            if self._is_done:
                return

    def in_drop_lists(self) -> None:
        sources = sources_of(self.store, self.manifest)
        for drops, entry in self._listed(self.manifest.files_in(DROP_LISTS)):
            document = numbered_document(self.store, sources, entry["document"])
            runs = [] if drops.reason == BLOCKED else self._decoder.loss(document)
            drops.examples.append(Example(_place(document), entry["detail"], runs))

    def in_left_out(self) -> None:
        finder = ShardFinder(self.store, sources_of(self.store, self.manifest))
        for drops, entry in self._listed(left_out_files(self.manifest)):
            place, runs = Place(entry["file"], entry["line"]), []
            documents = list(islice(finder.documents(entry["source"], place), 2))
            # Of several on one line, the list does not tell which it was. A blocked record's near copy is not shown.
            if len(documents) == 1 and drops.reason != BLOCKED:
                is_cut = drops.reason in (TRUNCATED, REMAINDER)
                runs = self._decoder.loss(documents[0], self._in_rows(finder, documents[0]) if is_cut else ())
            drops.examples.append(Example(place, entry["detail"], runs))

    def _add_records(self, entries: pa.Table, place_of: Callable[[int], Place]) -> None:
        for drops, entry in self._wanted(entries.select(["line", "reason", "detail"])):
            drops.examples.append(Example(place_of(entry["line"]), entry["detail"], []))

    def _place_in_listed(self, file: str, line: int) -> Place:
        """Stored records do not name the files of a bundle, but the listing does."""
        listing = input_of(self.store, self.manifest, raw_name(self.manifest.subject))
        others = {entry for entry in entries_of(listing) if entry.name != file}
        entry, members = next(with_members(self.store, listing, others))
        return Place(members[line - 1].name, 1) if entry.members else Place(file, line)

    def _cuts(self, use: ShardUse, part: Part, reason: str) -> Iterator[Example]:
        """A source's shards hold its documents as cut. An eval's hold them as they were before `sequence_len`."""
        if reason == MAX_DOCUMENT_TOKENS and not part.ledger.notes[DOCUMENTS_CUT]:
            return
        index = read_index(self.store, use.key, part)
        kept, before = index["length"].to_numpy(), uncut_lengths(index)
        if reason == TRUNCATED:
            kept, before = kept.clip(max=self.manifest.of_kind(EvalManifest).details.sequence_len), kept
        for at in np.flatnonzero(kept < before).tolist():
            document = next(part_rows(self.store, self.manifest.subject, use, part, at))
            lengths = [len(ids) for ids in document.parts.values()] or [int(kept[at])]
            detail = (
                f"only {'' if len(lengths) > 2 else 'the first '}{kept[at]:,} of its {before[at]:,} tokens are kept."
            )
            yield Example(_place(document), detail, self._decoder.loss(document, lengths))

    def _in_rows(self, finder: ShardFinder, document: Row) -> list[int]:
        """How many tokens of the document, or of each of its parts, the mixture's rows hold."""
        outcomes = trace_line(self.store, self.manifest, *_place(document), finder)
        placed = [one for one in outcomes if isinstance(one, InRow) and one.source == document.slices[0].source]
        if placed and document.parts:
            row = next(read_rows(self.store, self.manifest, placed[0].split, placed[0].row))
            return [len(ids) for ids in row.parts.values()]
        return [max(one.start + one.length for one in placed)] if placed else []

    def _listed(self, files: Sequence[StoredFile]) -> Iterator[tuple[Drops, dict[str, Any]]]:
        folder = folder_of(self.store, self.manifest)
        for batch in (batch for file in files[:_MOST_LISTS] for batch in batches(folder, file)):
            yield from self._wanted(batch)
            if self._is_done:
                return

    def _wanted(self, entries: pa.Table | pa.RecordBatch) -> Iterator[tuple[Drops, dict[str, Any]]]:
        for drops in self.found:
            if drops.wanted:
                for entry in entries.filter(pc.equal(entries["reason"], drops.reason))[: drops.wanted].to_pylist():
                    yield drops, entry


def _place(document: Row) -> Place:
    return Place(document.slices[0].file, document.slices[0].line)
