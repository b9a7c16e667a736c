"""Every version in a store, as `gc` needs to know it: above all, what could not be read."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import dataclass, field

from pretok_dagster.core.errors import StoreError
from pretok_dagster.io.folder import Folder, MissingFile
from pretok_dagster.recipe.fields import NAME_PATTERN
from pretok_dagster.recipe.model import STORE_FOLDERS
from pretok_dagster.store.manifest import MANIFEST, Manifest
from pretok_dagster.store.versions import POINTER, PURGED, RETIRED, Pointer, Versions


@dataclass
class Output:
    """Each version is in one of `published`, `unfinished` (it has no manifest) and `unreadable`.

    With no `pointer`, there is no telling which is current. `retired` has those that a repair set aside, and
    `purged` those that have only their hashes left.
    """

    versions: Versions
    pointer: Pointer | None = None
    has_pointer_file: bool = False
    published: dict[str, Manifest] = field(default_factory=dict)
    unfinished: list[str] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)
    retired: set[str] = field(default_factory=set)
    purged: set[str] = field(default_factory=set)

    @property
    def current(self) -> str | None:
        return self.pointer.version if self.pointer else None

    @property
    def is_pointer_damaged(self) -> bool:
        return self.has_pointer_file and self.current not in [*self.published, *self.unfinished, *self.unreadable]

    def manifest_path(self, version: str) -> str:
        return str((self.versions.folder / version).locate(MANIFEST))


def take_census(store: Folder) -> list[Output]:
    """Only names that pretok gives are considered, so a user's own files in the store's folder are safe."""
    candidates = [
        Versions(store, recipe, output)
        for recipe in store.names()
        if re.fullmatch(NAME_PATTERN, recipe) and recipe not in STORE_FOLDERS
        for output in (store / recipe).names()
    ]
    return [_read_output(versions, names) for versions in candidates if (names := versions.names())]


def _read_output(versions: Versions, names: list[str]) -> Output:
    beside = set(versions.folder.names())
    output = Output(versions, has_pointer_file=POINTER in beside)
    output.retired = {name for name in names if name + RETIRED in beside}
    output.purged = {name for name in names if name + PURGED in beside}
    with suppress(StoreError):
        output.pointer = versions.pointer()
    for name in names:
        try:
            output.published[name] = versions.load(name)
        except MissingFile:
            if name == output.current:
                output.unreadable.append(name)
            # Some object stores go on listing an emptied folder.
            elif versions.store.root.is_local or (versions.folder / name).sizes():
                output.unfinished.append(name)
        except StoreError:
            output.unreadable.append(name)
    return output
