"""`find`: the records that match, and every version that holds each."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from pretok_dagster.building.workspace import Workspace
from pretok_dagster.core.errors import StoreError
from pretok_dagster.core.reasons import BLOCKED
from pretok_dagster.core.safe_text import counted, some_of
from pretok_dagster.core.schema import TRAIN
from pretok_dagster.inspecting.shard_lines import ShardFinder, ShardLines
from pretok_dagster.io.folder import Folder
from pretok_dagster.recipe.blocklist import BlockEntry
from pretok_dagster.records.matching import Wanted
from pretok_dagster.store.bundle_lists import with_members
from pretok_dagster.store.census import take_census
from pretok_dagster.store.manifest import Manifest
from pretok_dagster.store.output_manifests import shards_of
from pretok_dagster.store.places import Place
from pretok_dagster.store.raw import raw_name
from pretok_dagster.store.versions import input_of
from pretok_dagster.takedown.holders import RecordPlace, holdings, purged_paths, searchable, versions_in
from pretok_dagster.takedown.raw_search import search_files
from pretok_dagster.takedown.store_search import Clues, Found, StoreSearch, path_of, uses_of


class InOutput(NamedTuple):
    """Of a mixture, an eval or an export."""

    name: str
    version: str
    split: str
    rows: list[int]


@dataclass
class FoundRecord:
    """`stored` has the versions of its source, of its transformed records and of attributes that have something of it.

    One that `is_blocked` is only in its raw file.
    """

    outputs: list[InOutput] = field(default_factory=list)
    stored: list[tuple[str, str]] = field(default_factory=list)
    is_blocked: bool = False


def find(workspace: Workspace, entry: BlockEntry) -> dict[RecordPlace, FoundRecord]:
    """In the order of their places. Warnings say what could not be searched."""
    store, name, wanted = workspace.store, workspace.recipe.name, Wanted.of({entry.key: entry})
    records: dict[RecordPlace, FoundRecord] = defaultdict(FoundRecord)
    clues = Clues(name)
    for source, file, places, lines in search_files(workspace, wanted):
        clues.add_file(source, file.content, lines)
        records.update({RecordPlace(source, *places.of(line)): FoundRecord() for line in lines})

    outputs = [output for output in take_census(store) if output.versions.recipe == name]
    purged = purged_paths(outputs)
    versions = searchable(versions_in(outputs), purged)
    found = StoreSearch(workspace, wanted, versions, clues, trusts_files=True).in_records_and_shards()
    whole = sorted((one for one in versions if one.path not in purged), key=lambda one: (one.name, one.created))
    held = holdings(store, whole, found.hits)
    for manifest in versions:
        for place in dict.fromkeys(_places_in(store, manifest, found)):
            records[place].stored.append((manifest.name, manifest.version))
    for manifest in (one for one in whole if one.path in held):
        its = held[manifest.path]
        unrowed = {place: {TRAIN: set[int]()} for place in its.remainder if manifest.kind == "export"}
        for place, splits in (unrowed | its.rows).items():
            for split, rows in sorted(splits.items()):
                records[place].outputs.append(InOutput(manifest.name, manifest.version, split, sorted(rows)))

    finder = ShardFinder(store, [one for one in versions if one.listed and shards_of(one)])
    for place, record in records.items():
        record.is_blocked = not record.stored and _is_blocked(store, finder, place)
    for path in [*found.unreadable, *(one.manifest_path(version) for one in outputs for version in one.unreadable)]:
        workspace.observer.warn(f"{path} is damaged or incomplete, and was not searched.")
    if entry.field and (unsure := without_their_files(versions, clues, [entry.field])):
        names = some_of([f"{one.name}@{one.version[:8]}" for one in unsure])
        workspace.observer.warn(
            f"{counted(len(unsure), 'version')} came from files that have changed or gone, and did not keep "
            f"`{entry.field}`, so a record may be missed there: {names}. Search for its text too."
        )
    return dict(sorted(records.items()))


def without_their_files(versions: list[Manifest], clues: Clues, paths: list[str]) -> list[Manifest]:
    """The versions of sources of which only a raw file that was not read could tell one of these fields."""

    def keeps_all(manifest: Manifest) -> bool:
        options = manifest.basis.options
        return {*options.get("keep_fields", {}).values(), options.get("group_by")}.issuperset(paths)

    return [
        one for one in versions if not keeps_all(one) and any(use.content not in clues.read for use in shards_of(one))
    ]


def _places_in(store: Folder, manifest: Manifest, found: Found) -> Iterator[RecordPlace]:
    if not (uses := [use for use in uses_of(manifest) if path_of(use) in found.hits]):
        return
    listing = input_of(store, manifest, raw_name(manifest.subject))
    bundles = {entry.name: members for entry, members in with_members(store, listing) if entry.members}
    for use in uses:
        for hit in found.hits[path_of(use)]:
            place = (bundles[use.file][hit.line - 1].name, 1) if use.file in bundles else (use.file, hit.line)
            yield RecordPlace(manifest.subject, *place)


def _is_blocked(store: Folder, finder: ShardFinder, place: RecordPlace) -> bool:
    try:
        for use in finder.uses_of(place.source, place.file)[:1]:
            shard = ShardLines(store, place.source, use)
            line = shard.places.line_of(Place(place.file, place.line)) or 0
            return any(drop["reason"] == BLOCKED for drop in shard.drops(line))
    except StoreError:
        pass  # A warning names the shard.
    return False
