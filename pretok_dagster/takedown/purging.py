"""What a purge must remove, and what it cannot reach. What cannot be shown to be clean is not taken for clean."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from pretok_dagster.building.blocking import blocking
from pretok_dagster.building.inventory import cuts, inventory
from pretok_dagster.building.workspace import Workspace
from pretok_dagster.core.errors import StoreError
from pretok_dagster.core.reasons import CONTAMINATED
from pretok_dagster.core.safe_text import counted, some_of
from pretok_dagster.inspecting.origins import pinned
from pretok_dagster.inspecting.tracing import sources_of
from pretok_dagster.io.folder import Folder
from pretok_dagster.records.blocking import WHOLE
from pretok_dagster.records.chats.conversation import strings_in
from pretok_dagster.steps.graph import steps_of
from pretok_dagster.store.attributes import ATTRIBUTES, records_key_of
from pretok_dagster.store.bundle_lists import with_members
from pretok_dagster.store.census import Output, take_census
from pretok_dagster.store.garbage import Garbage, leftovers
from pretok_dagster.store.manifest import MANIFEST, Manifest
from pretok_dagster.store.output_manifests import CuratedManifest, MixtureManifest, RawManifest, shards_of
from pretok_dagster.store.records import RECORDS, RECORDS_MANIFEST, load_records, records_folder
from pretok_dagster.store.shards import SHARD_MANIFEST, SHARDS
from pretok_dagster.store.sidecars import placement_files, selection_files
from pretok_dagster.store.versions import KEY_DIGITS, folder_of
from pretok_dagster.takedown.finding import without_their_files
from pretok_dagster.takedown.holders import Holding, holdings, purged_paths, searchable, versions_in
from pretok_dagster.takedown.part_search import Hit
from pretok_dagster.takedown.store_search import Clues, StoreSearch, path_of, uses_of

_KINDS = {SHARDS: "shard", RECORDS: "stored records", ATTRIBUTES: "attribute"}
_Node = tuple[str, str, str]
"""A recipe, an output and the start of a key. A repair stands for the version that it replaced."""


@dataclass
class Purge:
    """Versions are `removed` whole, or `emptied` of all but their hashes where one that stays was made from them.

    `blanked` has the shards that emptied sources keep, by their keys, with what must go of each. `stuck` has the
    current versions that hold blocked text, and `clean` the versions whose previews can show none. `counts` has how
    many blocked records each version holds, and `holdings` in which rows; both are by its path.
    """

    outputs: list[Output]
    removed: list[Manifest] = field(default_factory=list)
    emptied: list[Manifest] = field(default_factory=list)
    blanked: dict[str, list[Hit]] = field(default_factory=dict)
    garbage: list[Garbage] = field(default_factory=list)
    stuck: list[Manifest] = field(default_factory=list)
    clean: set[str] = field(default_factory=set)
    counts: dict[str, int] = field(default_factory=dict)
    holdings: dict[str, Holding] = field(default_factory=dict)
    out_of_reach: list[str] = field(default_factory=list)


class Survey:
    """Of a store whose current versions were just built with the blocklist. Making one searches it."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._store, self._name = workspace, workspace.store, workspace.recipe.name
        self._blocking = blocking(workspace)
        self._outputs = take_census(self._store)
        _require_readable(self._outputs)
        self._versions, self._purged = versions_in(self._outputs), purged_paths(self._outputs)
        self._by_node = {_node(one): one for one in self._versions}
        self._clues, self._raw_places = Clues(self._name), list[str]()
        self._note_blocked_lines()
        self._searched = searchable(self._versions, self._purged)
        search = StoreSearch(workspace, self._blocking.wanted, self._searched, self._clues, self._blocking.hashes())
        search.in_records_and_shards()
        self._found = search.in_attributes()

    def lock_what_only_the_store_has(self) -> bool:
        """A record that a stored field shows to be blocked may be in no file any more, and still have copies in one.

        Returns whether the lock gained a hash, so that a build has work to do.
        """
        blocklist, known = self._blocking.blocklist, {None, *self._blocking.hashes()}
        new = [hit for hits in self._found.hits.values() for hit in hits if hit.by_field and hit.content not in known]
        if new:
            locked = blocklist.read_lock()
            for hit in new:
                for key in hit.by_field:
                    locked.setdefault(key, {})[(hit.content or b"").hex()] = ""
            blocklist.write_lock(locked)
        return bool(new)

    def plan(self) -> Purge:
        purge, steps = Purge(self._outputs), steps_of(self._workspace.recipe)
        whole = [one for one in self._versions if one.path not in self._purged]
        purge.holdings = holdings(self._store, whole, self._found.hits)
        for manifest in self._searched:
            lines = {(use.file, hit.line) for use in uses_of(manifest) for hit in self._hits(path_of(use))}
            held = purge.holdings.get(manifest.path, Holding())
            purge.counts[manifest.path] = len(lines or {*held.rows, *held.remainder, *held.quoted})
        tainted = self._tainted(purge)
        own = [one for one in self._versions if one.recipe == self._name]
        current = {one.versions.output: one.current for one in self._outputs if one.versions.recipe == self._name}
        is_current = {one.path for one in own if one.name in steps and one.version == current[one.name]}
        going = {one.path for one in own} & (tainted | self._purged) - is_current
        intact = [one for one in self._versions if one.path not in going]
        needed = self._with_inputs(intact)
        for manifest in (one for one in own if one.path in going):
            (purge.emptied if _node(manifest) in needed else purge.removed).append(manifest)
        purge.stuck = [one for one in own if one.path in tainted & is_current]

        in_use = {path_of(use) for one in intact for use in uses_of(one)}
        for use in (use for one in purge.emptied for use in shards_of(one)):
            if path_of(use) not in in_use and (hits := self._hits(path_of(use))):
                purge.blanked[use.key] = hits
        in_use |= {path_of(use) for one in purge.emptied for use in shards_of(one)}
        purge.garbage = [*self._unused(in_use | self._used_in_curation(intact, purge.emptied)), *self._unsearched()]
        shown = [one for one in intact if one.recipe == self._name and one.path not in tainted]
        unread = {one.path for one in intact if any(path_of(use) in self._found.unreadable for use in uses_of(one))}
        suspects = tainted | self._purged | unread
        purge.clean = {
            one.version for one in shown if suspects.isdisjoint(s.path for s in sources_of(self._store, one))
        }
        purge.out_of_reach = list(self._out_of_reach([one for one in intact if one.path in tainted], intact, purge))
        purge.emptied = [
            one
            for one in purge.emptied
            if one.path not in self._purged or purge.counts.get(one.path) or files_to_drop(self._store, one)
        ]
        return purge

    def _hits(self, path: str) -> list[Hit]:
        return self._found.hits.get(path, [])

    def _note_blocked_lines(self) -> None:
        workspace, recipe = self._workspace, self._workspace.recipe
        for source in (*recipe.sources, *recipe.evals):
            for entry, file in inventory(workspace, source).files.items():
                if (marks := self._blocking.marks(source, entry)) is None or file is None:
                    raise StoreError(f"{entry.name} or the blocklist changed just now. Run `pretok purge` again.")
                self._raw_places += [file.places.of(line).short for line in sorted({mark.line for mark in marks})]
                was_read = entry.content in self._clues.read
                self._clues.add_file(source, entry.content, [mark.line for mark in marks if mark.piece == WHOLE])
                if not was_read and recipe.has_records(source) and entry in cuts(workspace, source):
                    self._clues.read.remove(entry.content)  # The records that `take` leaves out were not screened.

    def _tainted(self, purge: Purge) -> set[str]:
        """The paths of the versions that hold a blocked record, or may quote one or an entry."""
        tainted = {path for path, count in purge.counts.items() if count}
        quoting = {_node(one) for one in self._versions if self._quotes_an_entry(one)}
        for manifest in self._versions if quoting else ():
            if not quoting.isdisjoint(self._with_inputs([manifest])) and (
                manifest.splits or _node(manifest) in quoting
            ):
                tainted.add(manifest.path)  # Its card has the recipe of all that it was made from.
        by_node = self._by_node
        for kind, quoted in (
            ("subset", {"attribute", "subset"}),
            ("curated", {"source", "subset", "eval"}),
            ("mixture", {"eval"}),
            ("export", {"mixture"}),
        ):
            # A subset is made after its parent. A mixture's lists quote the evals of its curation.
            for manifest in sorted((one for one in self._versions if one.kind == kind), key=lambda one: one.created):
                inputs = [by_node[node] for node in _inputs(manifest) if node in by_node]
                if kind == "mixture" and manifest.ledger.documents.dropped[CONTAMINATED]:
                    inputs = [by_node[node] for node in self._with_inputs([manifest]) if node in by_node]
                if any(one.kind in quoted and one.path in tainted for one in inputs):
                    tainted.add(manifest.path)
        return tainted

    def _quotes_an_entry(self, manifest: Manifest) -> bool:
        """As a `where` that once kept a URL out does, or the name of a group or of a file."""
        matcher = self._blocking.wanted.matcher
        if isinstance(manifest, RawManifest):
            names = (file.name for _, files in with_members(self._store, manifest) for file in files)
            return bool(matcher.phrases.within("\0".join(names)))
        options = manifest.basis.options
        said = strings_in([options.get(key) for key in ("where", "transform_args", "args")], keys=False)
        said += [*manifest.warnings, *(check.message for check in manifest.checks if not check.passed)]
        if isinstance(manifest, MixtureManifest):
            said += [member.name.partition(":")[2] for member in manifest.details.members]
        return bool(matcher.quoted_in("\0".join(said)))

    def _with_inputs(self, versions: Iterable[Manifest]) -> set[_Node]:
        by_node = self._by_node
        found = set(waiting := [_node(one) for one in versions])
        for node in waiting:
            new = _inputs(by_node[node]) - found if node in by_node else set()
            found |= new
            waiting += new
        return found

    def _used_in_curation(self, intact: list[Manifest], emptied: list[Manifest]) -> set[str]:
        """Overlaps with evals quote a record. Signatures are hashes, and a later phase needs those of an earlier."""

        def folders(versions: list[Manifest]) -> set[str]:
            return {name for one in versions if isinstance(one, CuratedManifest) for name in one.details.attributes}

        def files(versions: list[Manifest]) -> set[str]:
            return {records_key_of(use.key) for one in versions for use in shards_of(one)}

        def has_signatures(key: str) -> bool:
            with suppress(StoreError):
                first = load_records(self._store, key, ATTRIBUTES).files[:1]
                folder = records_folder(self._store, key, ATTRIBUTES)
                return all("signature" in folder.read_table(file).column_names for file in first)
            return False

        keys = {f"{folder}/{file}" for folder in folders(intact) for file in files(intact)}
        others = {f"{folder}/{file}" for folder in folders(intact + emptied) for file in files(emptied)} - keys
        return {f"{ATTRIBUTES}/{key}" for key in (*keys, *filter(has_signatures, others))}

    def _unused(self, in_use: Collection[str]) -> Iterator[Garbage]:
        """What no version uses cannot be searched, as nothing tells how it was made."""
        for top, kind in _KINDS.items():
            folders: dict[str, dict[str, int]] = defaultdict(dict)
            for path, size in (self._store / top).sizes().items():
                key, _, name = path.rpartition("/")
                folders[f"{top}/{key}"][name] = size
            for path, sizes in sorted(folders.items()):
                if path.count("/") == 2 and path not in in_use:
                    reason = kind if path in self._found.hits else f"unused {kind}"
                    first = [f"{path}/{SHARD_MANIFEST if top == SHARDS else RECORDS_MANIFEST}"]
                    yield Garbage(path, sum(sizes.values()), reason, first)
                elif path in self._found.files:
                    for name in (name for name in sizes.keys() - self._found.files[path] if name.endswith(".arrow")):
                        yield Garbage(f"{path}/{name}", sizes[name], "part of a stopped build")

    def _unsearched(self) -> Iterator[Garbage]:
        yield from (one for one in leftovers(self._store) if one.size)
        for output in (one for one in self._outputs if one.versions.recipe == self._name):
            for version in (*output.unfinished, *output.unreadable):
                size = sum((output.versions.folder / version).sizes().values())
                yield Garbage(output.versions.folder.prefix + version, size, "unfinished version")

    def _out_of_reach(self, holders: list[Manifest], intact: list[Manifest], purge: Purge) -> Iterator[str]:
        if places := list(dict.fromkeys(self._raw_places)):
            yield f"Raw files, which still have {counted(len(places), 'blocked record')}: {some_of(places, 20)}."
        if others := [f"{one.recipe}/{pinned(one)}" for one in holders if one.recipe != self._name]:
            yield f"Other recipes' outputs, with their shards. Purge with those recipes too: {', '.join(others)}."
        theirs = (one for one in self._outputs if one.versions.recipe != self._name and one.unfinished)
        if unfinished := sorted({one.versions.recipe for one in theirs}):
            yield f"Unfinished versions of other recipes, which `pretok gc` removes: {', '.join(unfinished)}."
        staying = [*intact, *(one for one in purge.emptied if shards_of(one))]
        fields = self._blocking.wanted.matcher.fields
        own = [one for one in staying if one.recipe == self._name]
        if unsure := without_their_files(own, self._clues, fields):
            yield (
                "Versions whose files have changed or gone, so that a record which only a `field` entry matches may be "
                f"missed in them and in their mixtures. Add an entry with its text: {', '.join(map(pinned, unsure))}."
            )
        for manifest in staying:
            if fault := next(filter(None, map(self._found.unreadable.get, map(path_of, uses_of(manifest)))), None):
                yield f"{pinned(manifest)} and its mixtures, which could not be searched: {fault}"
        yield "Near copies, which only mixtures with `dedup: near` drop. The sources' shards keep them."
        yield "Copies outside the store: `datasets`' cache, reports, backups, a bucket's old object versions, models."


def files_to_drop(store: Folder, manifest: Manifest) -> list[str]:
    """Of a version that is emptied. A later phase reads which documents a mixture selected, and in which rows."""
    kept = []
    if isinstance(manifest, MixtureManifest):
        kept = [*selection_files(manifest), *placement_files(manifest, range(2**62))]
    return sorted(folder_of(store, manifest).sizes().keys() - {MANIFEST, *(file.path for file in kept)})


def _node(manifest: Manifest) -> _Node:
    return manifest.recipe, manifest.name, manifest.version[:KEY_DIGITS]


def _inputs(manifest: Manifest) -> set[_Node]:
    return {(manifest.recipe, name, version[:KEY_DIGITS]) for name, version in manifest.inputs.items()}


def _require_readable(outputs: list[Output]) -> None:
    for output in outputs:
        for version in set(output.unreadable) - output.retired:
            raise StoreError(
                f"{output.manifest_path(version)} cannot be read, so there is no telling what that version holds or "
                "needs. Restore it or delete its folder, and run `pretok purge` again."
            )
