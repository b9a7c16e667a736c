"""The versions of one output: data first, then the manifest, then the pointer."""

from __future__ import annotations

import datetime
import re
import uuid
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass

from pretok_dagster.core.errors import StoreError
from pretok_dagster.core.output_names import attribute_name, under_tokenizer
from pretok_dagster.core.schema import TRAIN
from pretok_dagster.io.folder import Folder, MissingFile
from pretok_dagster.recipe.model import Recipe
from pretok_dagster.store.leases import exclusively
from pretok_dagster.store.manifest import MANIFEST, DamagedManifest, Manifest, Versioned
from pretok_dagster.store.output_manifests import load_manifest
from pretok_dagster.store.raw import raw_name
from pretok_dagster.store.records import records_name

TOKENIZER = "tokenizer"
TRIALS = "_pretok_trials"
POINTER = "current.json"
RETIRED = ".damaged"
REPLACED = ".replaced"
PURGED = ".purged"
"""Beside a version of which `pretok purge` has left only the manifest and the hashes."""
KEY_DIGITS = 16
_VERSION = re.compile(r"[0-9a-f]{16}-[0-9a-f]{8}")


class Pointer(Versioned):
    """`listed` has when the files of each source behind `version` were listed.

    `dropped` is when a build first saw that the recipe no longer has this output.
    """

    version: str
    listed: dict[str, float] = {}
    dropped: datetime.datetime | None = None


class _Replaced(Versioned):
    at: datetime.datetime


@dataclass(frozen=True)
class Versions:
    """`<store>/<recipe>/<output>/`."""

    store: Folder
    recipe: str
    output: str

    @property
    def folder(self) -> Folder:
        return self.store / self.recipe / self.output

    def names(self) -> list[str]:
        """Every attempt, finished or not."""
        return [name for name in self.folder.names() if _VERSION.fullmatch(name)]

    def new_name(self, key: str) -> str:
        return f"{key[:KEY_DIGITS]}-{uuid.uuid4().hex[:8]}"

    def load(self, version: str) -> Manifest:
        return load_manifest(self.folder / version)

    def finished(self, names: list[str] | None = None) -> Iterator[Manifest]:
        for name in self.names() if names is None else names:
            with suppress(MissingFile, DamagedManifest):
                yield self.load(name)

    def pointer(self) -> Pointer | None:
        """None if there is none that can be read."""
        try:
            return Pointer.load(self.folder, POINTER)
        except (MissingFile, DamagedManifest):
            return None

    def current_name(self) -> str | None:
        pointer = self.pointer()
        return pointer.version if pointer else None

    def current(self) -> Manifest | None:
        """None if there is none that can be read."""
        if pointer := self.pointer():
            with suppress(MissingFile, DamagedManifest):
                return self._pointed_at(pointer)
        return None

    def _pointed_at(self, pointer: Pointer) -> Manifest:
        return self.load(pointer.version).model_copy(update={"listed": pointer.listed})

    def previous(self, manifest: Manifest) -> Manifest | None:
        """The version that was current before `manifest`, if the store still has it. A repair counts as no change."""
        replaced = {name: at for name in self.names() if (at := self._replaced_at(name))}
        purged = self.purged()
        until = None if manifest.version == self.current_name() else replaced.get(manifest.version)
        earlier = [name for name, at in replaced.items() if (until is None or at < until) and name not in purged]
        earlier.sort(key=replaced.__getitem__, reverse=True)
        return next((other for other in self.finished(earlier) if other.key != manifest.key), None)

    def get(self, version: str | None = None) -> Manifest:
        """The current version, or the one whose name starts with `version`."""
        if version is None:
            if pointer := self.pointer():
                return self._pointed_at(pointer)
            if POINTER in self.folder.names():
                raise StoreError(f"{self.folder.locate(POINTER)} is damaged. Run `pretok build` to write it again.")
            raise StoreError(f"{self.output!r} has not been built in {self.store}. Run `pretok build`.")
        found = list(self.finished([name for name in self.names() if name.startswith(version)]))
        if len(found) != 1:
            known = "".join(
                f"\n  {manifest.version}  {manifest.created}"
                for manifest in sorted(self.finished(), key=lambda manifest: manifest.created)
            )
            state = "more than one version" if found else "no version"
            raise StoreError(f"{self.output!r} has {state} {version!r}. It has:{known or ' none'}")
        if found[0].version in self.purged():
            raise StoreError(
                f"{self.output}@{version} held blocked text, and `pretok purge` has left only its hashes. Take a later "
                f"version; `pretok versions {self.output}` lists them."
            )
        return found[0]

    def purged(self) -> set[str]:
        return {name.removesuffix(PURGED) for name in self.folder.names() if name.endswith(PURGED)}

    def with_key(self, key: str) -> Iterator[Manifest]:
        """The finished versions that a build may reuse, the current one first. `key` may be cut as in their names."""
        names, current = self.folder.names(), self.current_name()
        usable = [
            name
            for name in names
            if name.startswith(key[:KEY_DIGITS]) and _VERSION.fullmatch(name) and name + RETIRED not in names
        ]
        usable.sort(key=lambda name: name != current)
        return (manifest for manifest in self.finished(usable) if manifest.key.startswith(key))

    def point_to(self, version: str, listed: Mapping[str, float]) -> bool:
        """Make `version` current, unless the current one comes from a later listing. Returns whether it is current.

        `listed` has when the files of each source behind `version` were listed, or 0 where that is not recorded.
        """
        if self._says(self.pointer(), version, listed):
            return True
        with exclusively(self.store, "pointer", self.folder.prefix):
            pointer = self.pointer()
            if pointer and self._is_later(pointer, listed):
                return pointer.version == version
            # A build that was killed can leave a manifest whose name is not on disk yet.
            (self.folder / version).sync([MANIFEST])
            if pointer and pointer.version != version:
                _Replaced(at=_now()).save(self.folder, pointer.version + REPLACED, durable=True)
            Pointer(version=version, listed=dict(listed)).save(self.folder, POINTER, durable=True)
        return True

    @staticmethod
    def _says(pointer: Pointer | None, version: str, listed: Mapping[str, float]) -> bool:
        if pointer is None or pointer.version != version or pointer.dropped:
            return False
        return all(pointer.listed.get(source, 0) >= at for source, at in listed.items())

    def _is_later(self, pointer: Pointer, listed: Mapping[str, float]) -> bool:
        # A source's latest listing always wins, even where an older pretok has wiped the record of its time.
        return any(
            pointer.listed.get(source, 0) > at and last_listed(self.store, self.recipe, source) > at
            for source, at in listed.items()
        )

    def note_dropped(self) -> None:
        """Starts the clock for `gc`, the first time."""
        if (pointer := self.pointer()) and not pointer.dropped:
            with exclusively(self.store, "pointer", self.folder.prefix):
                if pointer == self.pointer():
                    pointer.model_copy(update={"dropped": _now()}).save(self.folder, POINTER, durable=True)

    def last_current(self, manifest: Manifest) -> datetime.datetime:
        """The last moment at which a job can have been handed this version, which is no longer current."""
        try:
            return _Replaced.load(self.folder, manifest.version + REPLACED).at
        except MissingFile:
            return datetime.datetime.fromisoformat(manifest.created)

    def was_replaced_by(self, version: str, moment: datetime.datetime) -> bool:
        at = self._replaced_at(version)
        return at is not None and at <= moment

    def _replaced_at(self, version: str) -> datetime.datetime | None:
        with suppress(MissingFile, DamagedManifest):
            return _Replaced.load(self.folder, version + REPLACED).at
        return None

    def retire(self, version: str) -> None:
        """Keep builds from reusing a damaged version, without touching what a training job may be reading."""
        self.folder.write(version + RETIRED, b"", durable=True)


def _now() -> datetime.datetime:
    return datetime.datetime.now(datetime.UTC)


def last_listed(store: Folder, recipe: str, source: str) -> float:
    """When the current list of a source's files was taken, or 0 if that is not recorded."""
    pointer = Versions(store, recipe, raw_name(source)).pointer()
    return pointer.listed.get(source, 0) if pointer else 0


def store_of(recipe: Recipe, trial: bool = False) -> Folder:
    """Trials have a store of their own inside the real one, so that they move none of its pointers."""
    root = recipe.locate(recipe.store)
    return Folder(root / TRIALS if trial else root)


def folder_of(store: Folder, manifest: Manifest) -> Folder:
    return Versions(store, manifest.recipe, manifest.name).folder / manifest.version


def input_of(store: Folder, manifest: Manifest, output: str) -> Manifest:
    """The version of `output` that `manifest` was made from, or the repair that took its place."""
    output = manifest.input_name(output)
    versions, version = Versions(store, manifest.recipe, output), manifest.inputs[output]
    return next(versions.with_key(version[:KEY_DIGITS]), None) or versions.load(version)


def lineage(store: Folder, manifest: Manifest) -> dict[str, Manifest]:
    """`manifest` and all that it was made from, by name, the nearest first."""
    found, waiting = {manifest.name: manifest}, [manifest]
    for made in waiting:
        for output in made.inputs:
            if output not in found:
                found[output] = input_of(store, made, output)
                waiting.append(found[output])
    return found


def is_dropped(recipe: Recipe, output: str) -> bool:
    """Whether an output in the store is one that its recipe no longer has."""
    subject = output.partition(".")[0]
    if subject in recipe.mixtures:
        if output == curated_name(subject):
            return not needs_curation(recipe, subject)
        return output not in (subject, *(export_name(subject, export) for export in recipe.mixtures[subject].exports))
    if subject in recipe.subsets or subject in recipe.side_files:
        return output != (subject if subject in recipe.subsets else raw_name(subject))
    if subject in recipe.sources or subject in recipe.evals:
        if subject in recipe.sources and output in (
            attribute_name(subject, one) for one in recipe.attributes_of(subject)
        ):
            return False
        if output == records_name(subject):
            return not recipe.has_records(subject)
        return output not in (*tokenized_names(recipe, subject), raw_name(subject))
    return output not in tokenizer_names(recipe)


def tokenizer_names(recipe: Recipe) -> list[str]:
    return [under_tokenizer(TOKENIZER, name) for name in (None, *recipe.tokenizers)]


def tokenized_names(recipe: Recipe, source: str) -> list[str]:
    """The outputs that hold the tokens of a source or an eval. An eval has only one, under its plain name."""
    if source in recipe.evals:
        return [source]
    return [under_tokenizer(source, name) for name in recipe.tokenizers_of(source)]


def needs_curation(recipe: Recipe, mixture: str) -> bool:
    """As far as the recipe tells. A folder from `save_to_disk` may still turn out to have a held-out split."""
    options = recipe.mixtures[mixture]
    if options.same_documents_as:
        return False
    sources = [recipe.sources[name] for name in options.source_names]
    splits = {split for source in sources for split in source.files or [source.hub and source.hub.split]}
    curates = options.dedup or options.decontaminate or options.validation or options.after or options.subset_names
    return bool(curates) or splits != {TRAIN}


def curated_name(mixture: str) -> str:
    return f"{mixture}.curated"


def export_name(mixture: str, export: str) -> str:
    return f"{mixture}.{export}"
