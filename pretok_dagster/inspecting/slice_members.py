"""Which member of a mixture each slice of a row belongs to.

Provenance names only the source. Where that has several members, as groups or subsets, the mixture's own rule is asked.
"""

from __future__ import annotations

from collections import defaultdict
from functools import cached_property

from pretok_dagster.inspecting.shard_lines import ShardFinder, ShardLines
from pretok_dagster.inspecting.sidecar_entries import entries_from
from pretok_dagster.inspecting.traced_rows import Row
from pretok_dagster.inspecting.tracing import sources_of
from pretok_dagster.io.folder import Folder
from pretok_dagster.recipe.mixtures import Member
from pretok_dagster.store.catalog import Catalog
from pretok_dagster.store.manifest import Manifest
from pretok_dagster.store.members import Members
from pretok_dagster.store.output_manifests import MixtureManifest, SubsetManifest, shards_of
from pretok_dagster.store.places import Place
from pretok_dagster.store.sidecars import placement_files
from pretok_dagster.store.spans import Span
from pretok_dagster.store.versions import folder_of, input_of

_SPAN_TOKENS = 2**30
"""The catalog's own spans are not used here, so they may be few."""


class SliceMembers:
    """`scratch` is for the list of the sources' files."""

    def __init__(self, store: Folder, scratch: Folder, manifest: Manifest, split: str) -> None:
        self._store, self._scratch, self._manifest, self._split = store, scratch, manifest, split
        self._members = _members_of(store, manifest) if isinstance(manifest, MixtureManifest) else Members()

    def of(self, row: Row) -> list[str]:
        names = defaultdict(list)
        for member in self._members.members:
            names[member.source].append(member.name)
        places = dict.fromkeys(piece[:3] for piece in row.slices if len(names[piece.source]) > 1)
        found = dict(zip(places, self._store.for_each(lambda place: self._on_line(row, *place), places), strict=True))
        return [
            found[piece[:3]][piece[3:]].pop(0) if piece[:3] in found else next(iter(names[piece.source]), piece.source)
            for piece in row.slices
        ]

    def _on_line(self, row: Row, source: str, file: str, line: int) -> dict[tuple[int, int], list[str]]:
        """The members of the row's slices from one line, by their start and length."""
        by_document: dict[int, int] = {}
        for use in self._finder.uses_of(source, file):
            shard, first = self._shards[source, use.split, use.file]
            if own := shard.numbers(shard.places.line_of(Place(file, line)) or 0):
                span = Span(self._catalog, source, first + own.start, first + own.stop, 0)
                by_document.update(enumerate(self._members.of(span, span.index()).tolist(), span.first))
        numbers, found = range(min(by_document), max(by_document) + 1), defaultdict(list)
        if len(set(by_document.values())) == 1:
            slices = [(piece.start, piece.length, numbers.start) for piece in row.slices]
        else:  # Records of several members start on this line.
            folder, files = folder_of(self._store, self._manifest), placement_files(self._manifest, numbers)
            slices = [
                (entry["start"], entry["length"], entry.get("document", numbers.start))
                for entry in entries_from(folder, files, file, line)
                if (entry["source"], entry["split"], entry["row"]) == (source, self._split, row.number)
            ]
        names = [*(member.name for member in self._members.members), source]
        for start, length, document in slices:
            found[start, length].append(names[by_document[document]])
        return found

    @cached_property
    def _finder(self) -> ShardFinder:
        return ShardFinder(self._store, sources_of(self._store, self._manifest))

    @cached_property
    def _catalog(self) -> Catalog:
        shards = {source.subject: shards_of(source) for source in self._finder.sources}
        return Catalog.of(self._store, self._scratch, shards, _SPAN_TOKENS)

    @cached_property
    def _shards(self) -> dict[tuple[str, str, str], tuple[ShardLines, int]]:
        """By source, split and file, each with the number of its first document."""
        found, first = {}, 0
        for source in self._finder.sources:
            for use in shards_of(source):
                found[source.subject, use.split, use.file] = ShardLines(self._store, source.subject, use), first
                first += use.documents
        return found


def _members_of(store: Folder, mixture: MixtureManifest) -> Members:
    members, subsets = [], {}
    for share in mixture.details.members:
        whole, grouped, group = share.name.partition(":")
        source = whole
        if whole not in mixture.details.sources:
            subset = input_of(store, mixture, whole).of_kind(SubsetManifest)
            source, subsets[whole] = subset.details.source, folder_of(store, subset)
        members.append(Member(share.name, whole, source, group if grouped else None, share.asked))
    return Members(members, [at for at, member in enumerate(members) if not member.weight], subsets)
