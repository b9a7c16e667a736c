"""The versions of one output, each with what changed since the one that was built before it."""

from __future__ import annotations

from typing import NamedTuple

from pretok_dagster.core.errors import StoreError
from pretok_dagster.inspecting.causes import causes
from pretok_dagster.io.folder import Folder
from pretok_dagster.store.manifest import Manifest
from pretok_dagster.store.output_manifests import shards_of
from pretok_dagster.store.versions import RETIRED, Versions


class Listed(NamedTuple):
    """`bytes` counts a source's shards too, which its versions may share. `changes` is empty for the oldest."""

    version: str
    created: str
    current: bool
    damaged: bool
    path: str
    rows: int
    tokens: int | None
    bytes: int
    changes: dict[str, list[str]]


def list_versions(versions: Versions) -> list[Listed]:
    """The finished ones, the oldest first."""
    current, marks = versions.current_name(), versions.folder.names()
    manifests = sorted(versions.finished(), key=lambda manifest: (manifest.created, manifest.version))
    return [
        Listed(
            manifest.version,
            manifest.created,
            manifest.version == current,
            manifest.version + RETIRED in marks,
            manifest.path,
            manifest.rows,
            None if manifest.kind == "subset" else manifest.tokens,
            sum(file.size for file in manifest.files) + sum(use.stored_bytes for use in shards_of(manifest)),
            _changes(versions.store, before, manifest) if before else {},
        )
        for before, manifest in zip([None, *manifests], manifests, strict=False)
    ]


def _changes(store: Folder, before: Manifest, after: Manifest) -> dict[str, list[str]]:
    if before.key == after.key:
        return {after.subject: ["built again, from the same settings and files"]}
    if before.kind != after.kind:
        return {after.subject: [f"the name was that of the {before.kind} of an earlier recipe"]}
    try:
        return causes(store, before, after) or {after.subject: ["built by another release of pretok"]}
    except StoreError:
        return {after.subject: ["unknown, since an output that one of the two was made from is missing or damaged"]}
