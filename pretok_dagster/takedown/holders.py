"""From the documents that a search found to the rows of each version that hold them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from pretok_dagster.core.reasons import CONTAMINATED, REMAINDER, SUBSET
from pretok_dagster.inspecting.tracing import sources_of
from pretok_dagster.io.folder import Folder, StoredFile
from pretok_dagster.store.census import Output
from pretok_dagster.store.manifest import Manifest
from pretok_dagster.store.output_manifests import ExportManifest, RowsManifest, shards_of
from pretok_dagster.store.shards import places_of
from pretok_dagster.store.sidecars import batches, left_out_files, placement_files
from pretok_dagster.store.versions import folder_of
from pretok_dagster.takedown.part_search import Hit
from pretok_dagster.takedown.store_search import path_of


class RecordPlace(NamedTuple):
    source: str
    file: str
    line: int


@dataclass
class Holding:
    """What one version has of some records. `rows` is by record and split.

    The rows of `concat` end before the documents in `remainder`, which some exports have all the same. The list of
    what was left out may quote those in `quoted`.
    """

    rows: dict[RecordPlace, dict[str, set[int]]] = field(default_factory=dict)
    remainder: set[RecordPlace] = field(default_factory=set)
    quoted: set[RecordPlace] = field(default_factory=set)

    def __bool__(self) -> bool:
        return bool(self.rows or self.remainder or self.quoted)


def versions_in(outputs: Sequence[Output]) -> list[Manifest]:
    """The current ones come first, and they alone have `listed`."""
    found = [
        manifest.model_copy(update={"listed": output.pointer.listed})
        if output.pointer and version == output.current
        else manifest
        for output in outputs
        for version, manifest in output.published.items()
    ]
    return sorted(found, key=lambda manifest: not manifest.listed)


def purged_paths(outputs: Sequence[Output]) -> set[str]:
    return {output.published[name].path for output in outputs for name in output.purged if name in output.published}


def searchable(versions: Sequence[Manifest], purged: set[str]) -> list[Manifest]:
    """Of the versions that a purge has emptied, only sources still have something: their other documents."""
    return [one for one in versions if one.path not in purged or shards_of(one)]


def holdings(store: Folder, versions: Sequence[Manifest], hits: Mapping[str, Sequence[Hit]]) -> dict[str, Holding]:
    """By the path of each mixture, eval and export that has something. An export has the rows of its mixture."""
    with_rows = [one for one in versions if isinstance(one, RowsManifest)] if hits else []
    found = {one.path: _holding(store, one, hits) for one in with_rows}
    by_key = {(one.recipe, one.key): found[one.path] for one in with_rows}
    for export in (one for one in versions if isinstance(one, ExportManifest)):
        if held := by_key.get((export.recipe, export.basis.inputs[export.subject])):
            has_documents = export.details.dtype or export.details.format == "trl"
            found[export.path] = Holding(held.rows, held.remainder if has_documents else set(), held.quoted)
    return {path: held for path, held in found.items() if held}


def _holding(store: Folder, manifest: Manifest, hits: Mapping[str, Sequence[Hit]]) -> Holding:
    numbers: dict[RecordPlace, set[int]] = defaultdict(set)
    first, held = 0, Holding()
    for source in sources_of(store, manifest):
        for use in shards_of(source):
            places = places_of(store, use) if path_of(use) in hits else None
            for hit in hits.get(path_of(use), ()):
                if places and hit.document is not None:
                    numbers[RecordPlace(source.subject, *places.of(hit.line))].add(first + hit.document)
            first += use.documents
    folder, lines = folder_of(store, manifest), pa.array({place.line for place in numbers}, pa.int64())

    def entries(files_of: Callable[[Manifest, range], list[StoredFile]]) -> Iterator[tuple[RecordPlace, Any]]:
        about = {number for its in numbers.values() for number in its}
        for file in {file for number in about for file in files_of(manifest, range(number, number + 1))}:
            for batch in batches(folder, file):
                for entry in batch.filter(pc.is_in(batch["line"], lines)).to_pylist():
                    its = numbers.get(place := RecordPlace(entry["source"], entry["file"], entry["line"]))
                    if its and ("document" not in entry or entry["document"] in its):
                        yield place, entry

    for place, entry in entries(placement_files):
        held.rows.setdefault(place, {}).setdefault(entry["split"], set()).add(entry["row"])
    for place, entry in entries(left_out_files):
        if entry["reason"] == REMAINDER:
            held.remainder.add(place)
        elif entry["reason"] in (SUBSET, CONTAMINATED):
            held.quoted.add(place)
    return held
