"""From a training step to its documents, and each member's share of it."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from pretok_dagster.core.errors import StoreError
from pretok_dagster.inspecting.decoding import Decoder
from pretok_dagster.inspecting.shard_lines import ShardFinder, ShardLines
from pretok_dagster.inspecting.sidecar_entries import entries_from
from pretok_dagster.inspecting.traced_rows import Row, read_rows
from pretok_dagster.inspecting.tracing import sources_of
from pretok_dagster.io.folder import Folder
from pretok_dagster.loading.stream import no_such_step
from pretok_dagster.store.manifest import Manifest
from pretok_dagster.store.output_manifests import MixtureManifest, RowsManifest, shards_of
from pretok_dagster.store.places import Place
from pretok_dagster.store.sidecars import placement_files
from pretok_dagster.store.versions import folder_of


class Found(NamedTuple):
    """What one row holds of one document: `tokens` of them, from its token `start`."""

    source: str
    file: str
    line: int
    row: int
    member: str
    start: int
    tokens: int
    text: str | None


class Share(NamedTuple):
    name: str
    tokens: int
    share: float


def require_steps(manifest: Manifest) -> None:
    if not isinstance(manifest, RowsManifest):
        raise StoreError(f"{manifest.name!r} is neither a mixture nor an eval, so it has no steps. Name a mixture.")


def rows_of_step(store: Folder, manifest: Manifest, split: str, step: int, batch_size: int) -> Iterator[Row]:
    require_steps(manifest)
    if step_of(manifest, split, step * batch_size, batch_size) is None:
        raise no_such_step(step, batch_size, manifest.splits[split].rows)
    return islice(read_rows(store, manifest, split, step * batch_size), batch_size)


def step_of(manifest: Manifest, split: str, row: int, batch_size: int) -> int | None:
    """None for a row behind the last full step."""
    step = row // batch_size
    return step if step < manifest.splits[split].rows // batch_size else None


def documents_in(store: Folder, manifest: Manifest, split: str, rows: Iterable[Row], with_text: bool) -> list[Found]:
    """In their order. A document that goes on in another row is there once for each."""
    members, found = _Members(store, manifest, split), []
    engine = Decoder.of(store, manifest).stored.engines.reference if with_text else None
    for row in rows:
        position = 0
        for piece, member in zip(row.slices, members.of(row), strict=True):
            ids = row.ids[position : (position := position + piece.length)]
            text = engine.decode(ids.tolist(), skip_special_tokens=False) if engine else None
            found.append(Found(*piece[:3], row.number, member, piece.start, piece.length, text))
    return found


def shares_of(manifest: Manifest, documents: Sequence[Found]) -> list[Share]:
    """By tokens. A member with none is listed too, as its absence may be what is looked for."""
    tokens = Counter(dict.fromkeys(_member_names(manifest), 0))
    for document in documents:
        tokens[document.member] += document.tokens
    return [Share(name, count, count / (tokens.total() or 1)) for name, count in tokens.items()]


def _member_names(manifest: Manifest) -> list[str]:
    return [member.name for member in manifest.details.members] if isinstance(manifest, MixtureManifest) else []


class _Members:
    """Provenance names only the source. Where members are groups, the shards' indexes tell which."""

    def __init__(self, store: Folder, manifest: Manifest, split: str) -> None:
        self._store, self._manifest, self._split = store, manifest, split
        self._grouped = {name.partition(":")[0] for name in _member_names(manifest) if ":" in name}
        self._finder = ShardFinder(store, sources_of(store, manifest) if self._grouped else [])
        self._shards: dict[tuple[str, str, str], tuple[ShardLines, int]] = {}
        first = 0
        for source in self._finder.sources:
            for use in shards_of(source):
                self._shards[source.subject, use.split, use.file] = ShardLines(store, source.subject, use), first
                first += use.documents

    def of(self, row: Row) -> list[str]:
        """That of each slice."""
        places = dict.fromkeys(piece[:3] for piece in row.slices if piece.source in self._grouped)
        groups = dict(zip(places, self._store.for_each(lambda place: self._groups(row, *place), places), strict=True))
        return [
            f"{piece.source}:{groups[piece[:3]][piece[3:]].pop(0)}" if piece[:3] in groups else piece.source
            for piece in row.slices
        ]

    def _groups(self, row: Row, source: str, file: str, line: int) -> dict[tuple[int, int], list[str | None]]:
        """The groups of the row's slices from one line, by their start and length."""
        by_number: dict[int, str | None] = {}
        for use in self._finder.uses_of(source, file):
            shard, first = self._shards[source, use.split, use.file]
            groups = shard.groups(shard.places.line_of(Place(file, line)) or 0)
            by_number.update((first + number, group) for number, group in groups)
        numbers, found = range(min(by_number), max(by_number) + 1), defaultdict(list)
        if len(set(by_number.values())) == 1:
            for piece in row.slices:
                found[piece.start, piece.length].append(by_number[numbers.start])
            return found
        # Records of several groups start on this line.
        placements = placement_files(self._manifest, numbers)
        for entry in entries_from(folder_of(self._store, self._manifest), placements, file, line):
            if (entry["source"], entry["split"], entry["row"]) == (source, self._split, row.number):
                found[entry["start"], entry["length"]].append(by_number[entry.get("document", numbers.start)])
        return found
