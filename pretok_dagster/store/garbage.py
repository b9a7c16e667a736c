"""What a recipe's outputs no longer need, and the shards that no recipe needs. What cannot be read is kept."""

from __future__ import annotations

import datetime
import os
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import compress

from pretok_dagster.core.errors import StoreError
from pretok_dagster.core.safe_text import counted
from pretok_dagster.io.folder import SCRATCH, SCRATCH_PREFIX, Folder, MissingFile
from pretok_dagster.recipe.model import Recipe
from pretok_dagster.store.attributes import ATTRIBUTES, records_key_of
from pretok_dagster.store.census import Output, take_census
from pretok_dagster.store.leases import LEASES, read_leases
from pretok_dagster.store.manifest import MANIFEST, DamagedManifest, Manifest
from pretok_dagster.store.output_manifests import CuratedManifest, entries_of, records_of, shards_of
from pretok_dagster.store.raw import COUNTS, HASHES
from pretok_dagster.store.records import RECORDS, RECORDS_MANIFEST, FileRecords
from pretok_dagster.store.screenings import SCREENINGS
from pretok_dagster.store.shards import SHARD_MANIFEST, SHARDS, SYNCED, Shard
from pretok_dagster.store.versions import KEY_DIGITS, POINTER, PURGED, REPLACED, RETIRED, TRIALS, is_dropped

_SHARD_KEY = re.compile(r"[0-9a-f]{16}/[0-9a-f]{32}")
_BEFORE_ATTRIBUTES = ("_pretok_signatures", "_pretok_overlaps")


@dataclass(frozen=True)
class Garbage:
    """Paths start at the store. `before` has the files that lead readers to `path`, and `after` the notes on it."""

    path: str
    size: int
    reason: str
    before: Sequence[str] = ()
    after: Sequence[str] = ()

    @property
    def kind(self) -> str:
        """Its `reason`, less the particulars that follow a comma."""
        return self.reason.partition(",")[0]

    def remove(self, store: Folder) -> None:
        for path in (*self.before, self.path, *self.after):
            store.remove(path)
        if self.after and store.root.is_local:
            with suppress(OSError):  # unless the output's folder still holds something
                os.rmdir(os.path.dirname(store.locate(self.path).url))


@dataclass
class Findings:
    """`faults` says what of the recipe's own cannot be read, and `notes` what else stays that one might miss."""

    garbage: list[Garbage] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)


def find_garbage(store: Folder, recipe: Recipe, cutoff: datetime.datetime | None = None) -> Findings:
    """A published version counts only if it is the recipe's own, was last in use before `cutoff`, and is the input of
    none that stays."""
    return _Search(store, recipe, cutoff).run()


class _Search:
    def __init__(self, store: Folder, recipe: Recipe, cutoff: datetime.datetime | None) -> None:
        self._store = store
        self._recipe = recipe
        self._cutoff = cutoff
        self._outputs = take_census(store)
        self._own = {one.versions.output: one for one in self._outputs if one.versions.recipe == recipe.name}
        self._found = Findings(leftovers(store))
        self._kept: set[tuple[str, str]] = set()
        # The recipes with a version that stays and cannot be read. There is no telling what that one needs.
        self._in_doubt: set[str] = set()

    def run(self) -> Findings:
        for output in self._outputs:
            self._report_unreadable(output)
        for output in self._own.values():
            for version, manifest in output.published.items():
                if self._is_in_use(output, manifest):
                    self._keep(output, version)
        for output in self._own.values():
            self._add_versions(output)
        if not self._in_doubt:
            staying = [
                manifest
                for output in self._outputs
                for version, manifest in output.published.items()
                if output.versions.recipe != self._recipe.name or (output.versions.output, version) in self._kept
            ]
            self._add_unused_records(staying, RECORDS, set())
            self._add_unused_records(staying, ATTRIBUTES, _used_in_curation(staying))
            self._add_unused_shards(staying)
        path = f"{SCREENINGS}/{self._recipe.name}"
        if not self._recipe.blocklist and (sizes := (self._store / path).sizes()):
            self._found.garbage.append(Garbage(path, sum(sizes.values()), "screenings for a former blocklist"))
        return self._found

    def _report_unreadable(self, output: Output) -> None:
        versions = output.versions
        is_own = versions.recipe == self._recipe.name
        said = self._found.faults if is_own else self._found.notes
        if is_own and output.is_pointer_damaged:
            remedy = "Run `pretok build` to write it again"
            if is_dropped(self._recipe, versions.output):
                remedy = f"The recipe no longer has it: if nothing reads it, delete {versions.folder}"
            said.append(
                f"{versions.folder.locate(POINTER)} is damaged, so every version of {versions.output!r} is kept. "
                f"{remedy}."
            )
        for version in output.unreadable:
            if version == output.current or version not in output.retired:
                self._in_doubt.add(versions.recipe)
                remedy = (
                    "Run `pretok verify --repair`" if version == output.current else "Restore it, or delete its folder"
                )
                said.append(
                    f"{output.manifest_path(version)} cannot be read, so all shards and the versions of the recipe "
                    f"{versions.recipe!r} are kept. {remedy}."
                )

    def _is_in_use(self, output: Output, manifest: Manifest) -> bool:
        versions = output.versions
        dropped = is_dropped(self._recipe, versions.output)
        if versions.recipe in self._in_doubt or output.is_pointer_damaged:
            return True
        named = (mixture.named_versions.get(versions.output) for mixture in self._recipe.mixtures.values())
        if any(version and manifest.key.startswith(version[:KEY_DIGITS]) for version in named):
            return True
        if output.pointer is None and not dropped:
            note = f"{versions.folder.locate(POINTER)} is missing, so every version of {versions.output!r} is kept."
            self._found.notes.append(f"{note} Run `pretok build` to write it again.")
            return True
        if output.pointer and manifest.version == output.current:
            if not dropped:
                return True
            # Until a build has noted when it was dropped, the recipe's last edit is the latest that it can have been.
            last_used = output.pointer.dropped or _modified(self._recipe)
            if self._cutoff and last_used <= self._cutoff:
                return False
            self._found.notes.append(
                f"{versions.output!r} is no longer in the recipe, since {last_used:%Y-%m-%d}. "
                "`--older-than AGE` removes it once that is AGE ago, and `--older-than 0` at once."
            )
            return True
        try:
            return self._cutoff is None or versions.last_current(manifest) > self._cutoff
        except StoreError:
            path = versions.folder.locate(manifest.version + REPLACED)
            self._found.notes.append(f"{path} cannot be read, so its version is kept. Delete that file to let it go.")
            return True

    def _keep(self, output: Output, version: str) -> None:
        """With all that it was made from."""
        if (output.versions.output, version) in self._kept:
            return
        self._kept.add((output.versions.output, version))
        if version in output.retired or version not in output.published:
            key = version.partition("-")[0]
            for repair in (name for name in output.published if name.startswith(key) and name not in output.retired):
                self._keep(output, repair)
        if manifest := output.published.get(version):
            for name, input_version in manifest.inputs.items():
                if name in self._own:
                    self._keep(self._own[name], input_version)

    def _add_versions(self, output: Output) -> None:
        versions, reasons = output.versions, {}
        for version, manifest in output.published.items():
            what = "no longer in the recipe" if version == output.current else "old version"
            reasons[version] = f"{what}, of {manifest.created[:10]}"
        if not output.is_pointer_damaged and versions.recipe not in self._in_doubt:
            reasons |= dict.fromkeys(output.unfinished, "unfinished version")
            if self._cutoff:
                replaced = [name for name in output.unreadable if versions.was_replaced_by(name, self._cutoff)]
                reasons |= dict.fromkeys(replaced, "damaged version, since repaired")
        for version, reason in reasons.items():
            if (versions.output, version) not in self._kept:
                path, size = versions.folder.prefix + version, sum((versions.folder / version).sizes().values())
                before, after = [f"{path}/{MANIFEST}"], [path + RETIRED, path + REPLACED, path + PURGED]
                if version == output.current:
                    before.insert(0, versions.folder.prefix + POINTER)
                    after += [versions.folder.prefix + name for name in (HASHES, COUNTS)]
                self._found.garbage.append(Garbage(path, size, reason, before, after))

    def _add_unused_records(self, staying: list[Manifest], top: str, also_used: set[str]) -> None:
        """Of transforms, or of attributes."""
        used = also_used | {use.key for manifest in staying for use in records_of(manifest)}
        versions = [one for output in self._outputs for one in output.published.values()]
        published = _used_in_curation(versions) | {use.key for one in versions for use in records_of(one)}
        sizes, what = self._sizes_by_key(top, used), "records" if top == RECORDS else "attributes"
        waiting = self._awaiting_a_build(FileRecords, top, RECORDS_MANIFEST, sizes.keys() - published)
        if waiting:
            self._found.notes.append(
                f"the {'transformed records' if top == RECORDS else what} of {counted(len(waiting), 'file')} from a "
                "backfill or a build that stopped, which the next build may use. `--older-than AGE` removes those "
                "made that long ago."
            )
        for key in sorted(sizes.keys() - waiting):
            path = f"{top}/{key}"
            self._found.garbage.append(Garbage(path, sizes[key], f"unused {what}", [f"{path}/{RECORDS_MANIFEST}"]))

    def _sizes_by_key(self, folder: str, used: set[str]) -> Counter[str]:
        """Of the shards or the records that are not `used`."""
        sizes: Counter[str] = Counter()
        for path, size in (self._store / folder).sizes().items():
            if _SHARD_KEY.fullmatch(key := path.rpartition("/")[0]) and key not in used:
                sizes[key] += size
        return sizes

    def _add_unused_shards(self, staying: list[Manifest]) -> None:
        used = {use.key for manifest in staying for use in shards_of(manifest)}
        published = {use.key for output in self._outputs for one in output.published.values() for use in shards_of(one)}
        sizes = self._sizes_by_key(SHARDS, used)
        waiting = self._awaiting_a_build(Shard, SHARDS, SHARD_MANIFEST, sizes.keys() - published)
        if waiting:
            self._found.notes.append(
                f"{counted(len(waiting), 'shard')} from a backfill or a build that stopped, which the next build may "
                "use. `--older-than AGE` removes those made that long ago."
            )
        for key in sorted(sizes.keys() - waiting):
            path = f"{SHARDS}/{key}"
            before = (f"{path}/{SHARD_MANIFEST}", f"{path}/{SYNCED}")
            self._found.garbage.append(Garbage(path, sizes[key], "unused shard", before))

    def _awaiting_a_build(
        self, model: type[Shard | FileRecords], top: str, manifest: str, unpublished: set[str]
    ) -> set[str]:
        """The finished shards or records of files that a source has now."""
        listings = [one.published[one.current] for one in self._outputs if one.current and one.current in one.published]
        contents = {entry.content for raw in listings if raw.kind == "raw" for entry in entries_of(raw)}

        def awaits(key: str) -> bool:
            with suppress(MissingFile, DamagedManifest):
                folder = self._store / top / key
                if model.load(folder, manifest).content in contents:
                    return self._cutoff is None or folder.modified(manifest) > self._cutoff
            return False

        return set(compress(unpublished, self._store.for_each(awaits, unpublished)))


def _used_in_curation(manifests: list[Manifest]) -> set[str]:
    """The keys of signatures and overlaps, which no manifest lists one by one."""
    folders = {folder for one in manifests if isinstance(one, CuratedManifest) for folder in one.details.attributes}
    files = {records_key_of(use.key) for manifest in manifests for use in shards_of(manifest)}
    return {f"{folder}/{file}" for folder in folders for file in files}


def _modified(recipe: Recipe) -> datetime.datetime:
    return datetime.datetime.fromtimestamp(recipe.path.stat().st_mtime, datetime.UTC)


def leftovers(store: Folder) -> list[Garbage]:
    scratch: Counter[str] = Counter()
    for path, size in (store / SCRATCH).sizes().items():
        if path.startswith(SCRATCH_PREFIX):
            scratch[path.partition("/")[0]] += size
    garbage = [Garbage(f"{SCRATCH}/{name}", size, "scratch of a stopped build") for name, size in scratch.items()]
    if trials := (store / TRIALS).sizes():
        garbage.append(Garbage(TRIALS, sum(trials.values()), "trial builds"))
    for name in _BEFORE_ATTRIBUTES:
        if files := (store / name).sizes():
            garbage.append(Garbage(name, sum(files.values()), "signatures and overlaps of an earlier release"))
    ended = [name for name, lease in read_leases(store).items() if not lease.is_live()]
    return garbage + [Garbage(f"{LEASES}/{name}", 0, "lease of a stopped process") for name in ended]
