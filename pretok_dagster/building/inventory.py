"""A source's files as they are now, each with the hash of its content. A rerun reads no data."""

from __future__ import annotations

import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from pretok_dagster.building.marks import marks_of
from pretok_dagster.building.reader_revisions import reader_revisions
from pretok_dagster.building.settling import Settled, is_settled, settle
from pretok_dagster.building.taking import cuts_of
from pretok_dagster.building.transforming import Transformer
from pretok_dagster.building.trials import trial_lengths
from pretok_dagster.building.workspace import Workspace
from pretok_dagster.core.errors import DataError
from pretok_dagster.core.keys import key_of
from pretok_dagster.core.safe_text import some_of
from pretok_dagster.io.folder import MissingFile
from pretok_dagster.reading.blocks import read_blocks
from pretok_dagster.reading.fingerprint import content_of, hashes_of
from pretok_dagster.reading.listing.bundles import Bundle
from pretok_dagster.reading.listing.source_files import Listing, list_source
from pretok_dagster.reading.raw_file import RawFile
from pretok_dagster.reading.signatures import PINNED
from pretok_dagster.records.items import ItemReader
from pretok_dagster.records.stripes import Stripe, count_records, first_records, read_options
from pretok_dagster.store.manifest import DamagedManifest, Versioned
from pretok_dagster.store.raw import HASHES, Entry, raw_name

_HASHING_COST = 1 / 1024
"""Of a local byte, against tokenizing it."""
_OPENING_COST = 256
"""Of a file, in the same bytes."""
_GLANCE_COST = 2**16
"""The most that a glance hashes of a source: 64 MiB, or 256 small files."""


class _Hashes(Versioned):
    """A file's name to its signature, and the hashes that it had then. Losing this costs one read of the data."""

    files: dict[str, tuple[str, str]] = {}

    def knows(self, file: RawFile) -> bool:
        return bool(file.signature) and file.name in self.files and self.files[file.name][0] == file.signature


@dataclass(frozen=True)
class Inventory:
    """`files` has None for a file that has not settled, and that stands here as it was when last built.

    `standing` has the members of those. `hashes` has, by name, those of the members of the others.
    """

    listing: Listing
    files: dict[Entry, RawFile | None]
    hashes: dict[str, str] = field(default_factory=dict)
    standing: dict[Entry, list[Entry]] = field(default_factory=dict)

    def members(self, entry: Entry) -> list[Entry]:
        """The files that an entry stands for."""
        if not (file := self.files[entry]):
            return self.standing[entry]
        if not entry.members:
            return [entry]
        return list(map(_entry, file.members, self.hashes[file.name].split()))


def inventory(workspace: Workspace, source: str) -> Inventory:
    """Taken once in a run."""
    return workspace.once(raw_name(source), lambda: _take(workspace, source))


def cuts(workspace: Workspace, source: str) -> dict[Entry, int]:
    """How many records `take` leaves of each file that it does not take whole."""
    return workspace.once(f"cuts of {source}", lambda: cuts_of(workspace, source, inventory(workspace, source).files))


def transformer(workspace: Workspace, source: str) -> Transformer:
    """Of a source whose records are stored."""
    return workspace.once(
        f"transformer of {source}",
        lambda: Transformer(workspace, source, cuts(workspace, source), partial(open_raw, workspace, source)),
    )


def records_keys(workspace: Workspace, source: str, entries: Sequence[Entry]) -> list[str]:
    """Of all that decides each file's records. They hold no name, unless the recipe reads a file's `path`."""
    transformed = transformer(workspace, source).identities(entries) if workspace.recipe.has_records(source) else []
    keys = []
    for at, entry in enumerate(entries):
        blocked = [] if (marks := marks_of(workspace, source, entry)) == () else [{"blocked": marks}]
        keys.append(key_of([*_as_read(workspace, source, entry), *blocked, *transformed[at : at + 1]]))
    return keys


def unblocked_key(workspace: Workspace, source: str, entry: Entry) -> str:
    """That of a file's records with no transform and no blocklist."""
    return key_of(_as_read(workspace, source, entry))


def _as_read(workspace: Workspace, source: str, entry: Entry) -> list[object]:
    read: list[object] = [entry.content, entry.format, entry.compression, entry.limit, *reader_revisions(entry)]
    if entry.path:
        read.append({"path": entry.path})
    if (taken := cuts(workspace, source).get(entry)) is not None:
        read.append({"take": taken})
    return read


def reopen(workspace: Workspace, source: str, entry: Entry) -> Stripe:
    """The records of a listed file as the source's kind gets them: after its transform, if it has one."""
    if workspace.recipe.has_records(source):
        return transformer(workspace, source).open(entry)
    return open_raw(workspace, source, entry)


def open_raw(workspace: Workspace, source: str, entry: Entry) -> Stripe:
    """The records of a listed file, less those that are blocked."""
    stripe = open_unscreened(workspace, source, entry)
    if (marks := marks_of(workspace, source, entry)) is None:
        raise DataError(f"{entry.name} has not been checked against the blocklist as it is now. Run `pretok build`.")
    return replace(stripe, blocked=marks)


def open_unscreened(workspace: Workspace, source: str, entry: Entry) -> Stripe:
    """The whole of a listed file, which must still have the listed content."""
    if not (file := inventory(workspace, source).files.get(entry)):
        raise DataError(
            f"{entry.name} has changed or gone since the files of {source!r} were listed. Run `pretok build`, or "
            f"materialize {source}_tokens and what follows it."
        )
    return Stripe(file, workspace.sizes.block_bytes, entry.limit, take=cuts(workspace, source).get(entry))


def new_files(workspace: Workspace, source: str) -> list[RawFile]:
    """Those that have changed or come since the last run. Reads none of them."""
    remembered = _remembered(workspace, source)
    return [file for file in _listing(workspace, source).files if not remembered.knows(file)]


def settled_files(workspace: Workspace, source: str) -> Settled:
    """Reads none of them. A file that a run has already taken just as it is need not settle again."""

    def look() -> Settled:
        files, remembered = _listing(workspace, source).files, _remembered(workspace, source)
        return settle(
            workspace, source, files, lambda file: is_settled(file, workspace.settle) or remembered.knows(file)
        )

    return workspace.once(f"settled files of {source}", look)


def too_costly_to_hash(workspace: Workspace, source: str) -> list[RawFile]:
    """The files that `inventory` would have to read, unless they are few, small and on this machine."""
    remembered = _remembered(workspace, source)
    ready = settled_files(workspace, source).ready
    unknown = [file for file in ready if not remembered.knows(file) and not file.signature.startswith(PINNED)]
    is_cheap = all(file.location.is_local for file in unknown) and sum(map(_hashing_cost, unknown)) <= _GLANCE_COST
    return [] if is_cheap else unknown


def hashed_signatures(workspace: Workspace, source: str) -> dict[str, str]:
    """By name, the signature that each file had when a run last took it."""
    return {name: signature for name, (signature, _) in _remembered(workspace, source).files.items()}


def _listing(workspace: Workspace, source: str) -> Listing:
    return workspace.list_once(source, lambda: list_source(workspace.recipe, source, workspace.lock))


def _remembered(workspace: Workspace, source: str) -> _Hashes:
    def load() -> _Hashes:
        with suppress(MissingFile, DamagedManifest):
            return _Hashes.load(workspace.versions(raw_name(source)).folder, HASHES)
        return _Hashes()

    return workspace.once(f"hashes of {source}", load)


def _take(workspace: Workspace, source: str) -> Inventory:
    listing = _listing(workspace, source)
    if workspace.limit is not None:
        return Inventory(listing, _first_files(workspace, source, listing.files, workspace.limit))
    settled = settled_files(workspace, source)
    if names := [file.name for file in settled.changing]:
        said = "is still changing, and waits" if len(names) == 1 else "are still changing, and wait"
        workspace.observer.info(f"{some_of(names)} {said} for a later run.")
    hashes = _hashes(workspace, source, settled)
    files: dict[Entry, RawFile | None] = {}
    with_path = _reads_path(workspace, source)
    for file in settled.taken:
        if isinstance(file, Entry):
            files[file] = None
        else:
            files[_entry(file, content_of(file, hashes[file.name]), with_path)] = file
    return Inventory(listing, files, hashes, settled.standing)


def _reads_path(workspace: Workspace, source: str) -> bool:
    """Only then does a text file's path enter its key. Otherwise the file may move and keep its shard."""
    if not any(file.path for file in _listing(workspace, source).files):
        return False
    columns = ItemReader(workspace.recipe.source(source)).columns
    return columns is None or "path" in columns or workspace.recipe.has_records(source)


def _entry(file: RawFile, content: str, with_path: bool = False, limit: int | None = None) -> Entry:
    path, members = file.path if with_path else None, file.count if isinstance(file, Bundle) else 0
    return Entry(file.split, file.name, file.format, file.compression, file.size, content, limit, path, members)


def _hashes(workspace: Workspace, source: str, settled: Settled) -> dict[str, str]:
    remembered, ready = _remembered(workspace, source), settled.ready
    # A file that has not settled stands as it was, and so does what is remembered of it.
    listed = [file.name for file in settled.taken] + [file.name for file in settled.changing]
    hashes = {name: remembered.files[name] for name in listed if name in remembered.files}
    unknown = [file for file in ready if not remembered.knows(file)]
    costs = list(map(_hashing_cost, unknown))
    try:
        if unknown:
            for position, found in workspace.executor.as_completed(f"Hashing {source}", hashes_of, unknown, costs, ""):
                hashes[unknown[position].name] = (unknown[position].signature, found)
    finally:
        if workspace.may_write and hashes != remembered.files:
            _Hashes(files=hashes).save(workspace.versions(raw_name(source)).folder, HASHES)
    return {file.name: hashes[file.name][1] for file in ready}


def _hashing_cost(file: RawFile) -> int:
    opening = _OPENING_COST * file.count if isinstance(file, Bundle) else 1
    return opening + int(file.size * (_HASHING_COST if file.location.is_local else 1))


def _first_files(workspace: Workspace, source: str, files: list[RawFile], limit: int) -> dict[Entry, RawFile | None]:
    """A trial reads only the start of each split, so it knows a file by its signature and never hashes one."""
    options = read_options(workspace.recipe.source(source), workspace.sizes.block_bytes)
    wanted = trial_lengths(workspace, source, files, limit)
    taken: dict[Entry, RawFile | None] = {}
    with_path = _reads_path(workspace, source)
    for file in files:
        if count := wanted[file.split]:
            taken[_entry(file, key_of([file.name, file.signature or uuid.uuid4().hex]), with_path, count)] = file
            wanted[file.split] -= count_records(first_records(read_blocks(file, options), count))
    return taken
