"""From a training step to its documents, and each member's share of it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from tempfile import TemporaryDirectory
from typing import NamedTuple

from pretok_dagster.core.errors import StoreError
from pretok_dagster.inspecting.decoding import Decoder
from pretok_dagster.inspecting.slice_members import SliceMembers
from pretok_dagster.inspecting.traced_rows import Row, read_rows
from pretok_dagster.io.folder import Folder
from pretok_dagster.io.location import Location
from pretok_dagster.loading.stream import no_such_step
from pretok_dagster.store.manifest import Manifest
from pretok_dagster.store.output_manifests import MixtureManifest, RowsManifest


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
    engine, found = Decoder.of(store, manifest).stored.engines.reference if with_text else None, []
    with TemporaryDirectory() as scratch:
        members = SliceMembers(store, Folder(Location(scratch)), manifest, split)
        for row in rows:
            position = 0
            for piece, member in zip(row.slices, members.of(row), strict=True):
                ids = row.ids[position : (position := position + piece.length)]
                text = engine.decode(ids.tolist(), skip_special_tokens=False) if engine else None
                found.append(Found(*piece[:3], row.number, member, piece.start, piece.length, text))
    return found


def shares_of(manifest: Manifest, documents: Sequence[Found]) -> list[Share]:
    """By tokens. A member with none is listed too, as its absence may be what is looked for."""
    members = manifest.details.members if isinstance(manifest, MixtureManifest) else []
    tokens = Counter({member.name: 0 for member in members})
    for document in documents:
        tokens[document.member] += document.tokens
    return [Share(name, count, count / (tokens.total() or 1)) for name, count in tokens.items()]
