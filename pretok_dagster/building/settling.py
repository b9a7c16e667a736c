"""What a scheduled run takes while some files are still being written."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import groupby

from pretok_dagster.building.workspace import Workspace
from pretok_dagster.reading.listing.bundles import Bundle, as_one, bundled
from pretok_dagster.reading.raw_file import RawFile
from pretok_dagster.store.bundle_lists import with_members
from pretok_dagster.store.raw import Entry, raw_name
from pretok_dagster.store.versions import input_of, tokenized_names


@dataclass(frozen=True)
class Settled:
    """A new file that is `changing` is left out. One that was built before stands as it was then, with all its bundle.

    `taken` has such an `Entry` in its place among the files, and `standing` has the files that it stands for.
    """

    taken: list[RawFile | Entry]
    changing: list[RawFile] = field(default_factory=list)
    standing: dict[Entry, list[Entry]] = field(default_factory=dict)

    @property
    def ready(self) -> list[RawFile]:
        return [file for file in self.taken if isinstance(file, RawFile)]


def is_settled(file: RawFile, seconds: float) -> bool:
    # A clock that runs ahead on the file's server must not hold it back for ever.
    return abs(time.time() - file.changed_at) >= seconds


def settle(workspace: Workspace, source: str, files: list[RawFile], is_ready: Callable[[RawFile], bool]) -> Settled:
    changing = [member for file in files if not is_ready(file) for member in file.members if not is_ready(member)]
    if not changing:
        return Settled(list(files))
    waiting = set(map(_identity, changing))
    standing = _last_built(workspace, source, waiting)
    holders = {_identity(member): entry for entry, members in standing.items() for member in members}
    if (new := waiting - holders.keys()) and any(isinstance(file, Bundle) for file in files):
        # Until it has settled, a new file must not move the edges of the bundles round it.
        files = bundled([member for file in files for member in file.members if _identity(member) not in new])
    waiting.update(holders)

    taken: list[RawFile | Entry] = []
    for file in files:
        if waiting.isdisjoint(map(_identity, members := file.members)):
            taken.append(file)
            continue
        for waits, run in groupby(members, lambda member: _identity(member) in waiting):
            if waits:
                taken += [holders[key] for key in map(_identity, run) if key in holders]
            else:
                taken.append(as_one(list(run)))
    return Settled(list(dict.fromkeys(taken)), changing, standing)


def _last_built(workspace: Workspace, source: str, wanted: set[tuple[str, str]]) -> dict[Entry, list[Entry]]:
    """The entries that hold any of `wanted`. A later listing may have files that were never tokenized."""
    current = filter(None, (workspace.versions(name).current() for name in tokenized_names(workspace.recipe, source)))
    if not (built := max(current, key=lambda manifest: manifest.listed.get(source, 0), default=None)):
        return {}
    listed = with_members(workspace.store, input_of(workspace.store, built, raw_name(source)))
    return {entry: members for entry, members in listed if not wanted.isdisjoint(map(_identity, members))}


def _identity(file: RawFile | Entry) -> tuple[str, str]:
    return file.split, file.name
