"""Which records of each file a recipe's `blocklist` blocks.

A build screens every source before it makes anything of one, since a match in any file blocks its copies in all the
others. A run that may not write, such as `plan`, knows only what a build has left.
"""

from __future__ import annotations

import base64
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cached_property

import numpy as np

from pretok_dagster.building.screening import Screener
from pretok_dagster.building.workspace import Workspace
from pretok_dagster.core.errors import DataError
from pretok_dagster.core.keys import key_of
from pretok_dagster.core.safe_text import counted
from pretok_dagster.curation.screening import blocked_rows, matches_in
from pretok_dagster.io.folder import MissingFile
from pretok_dagster.reading.faults import NoFiles
from pretok_dagster.recipe.blocklist import BlockEntry, Blocklist, Locked
from pretok_dagster.recipe.sources.base import TrainingSource
from pretok_dagster.records.blocking import WHOLE, Mark
from pretok_dagster.records.matching import Wanted
from pretok_dagster.store.manifest import DamagedManifest
from pretok_dagster.store.raw import Entry
from pretok_dagster.store.records import records_folder
from pretok_dagster.store.screenings import MATCHED_BY, SCREENINGS, Blocked

_BYTES_OF_A_ROW = 32


def blocking(workspace: Workspace) -> Blocking:
    """Of a recipe that has a `blocklist`."""
    return workspace.once(f"blocking {workspace.may_write}", lambda: Blocking(workspace))


class Blocking:
    """`locked` has what the lock says of the entries that the list has now."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self.blocklist = Blocklist.of(workspace.recipe)
        self._as_read = self.blocklist.read_lock()
        self.locked: Locked = {key: dict(its) for key, its in self._as_read.items() if key in self.blocklist.entries}
        self._lists = f"{SCREENINGS}/{workspace.recipe.name}"
        self._blocked: dict[str, dict[Entry, Blocked]] = {}
        if workspace.may_write:
            self._screen_all()

    @cached_property
    def wanted(self) -> Wanted:
        return Wanted.of(self.blocklist.entries)

    def of_source(self, source: str) -> Mapping[Entry, Blocked]:
        """A file that no build has screened against this list and lock is absent."""
        if source not in self._blocked:
            self._blocked[source] = self._stored(self._screener(source))
        return self._blocked[source]

    def marks(self, source: str, entry: Entry) -> tuple[Mark, ...] | None:
        found = self.of_source(source).get(entry)
        return tuple(Mark(*mark) for mark in found.marks) if found else None

    def hashes(self) -> list[bytes]:
        return sorted({bytes.fromhex(content) for its in self.locked.values() for content in its})

    def signatures(self) -> list[bytes]:
        return sorted({base64.b64decode(one) for its in self.locked.values() for one in its.values() if one})

    def unmatched(self) -> list[BlockEntry]:
        """For the terminal alone. An entry that matched in files that are gone is not among them."""
        return [entry for key, entry in self.blocklist.entries.items() if key not in self.locked]

    def _screener(self, source: str) -> Screener:
        return Screener(self._workspace, source, f"{self._lists}/{self.blocklist.key}")

    def _screen_all(self) -> None:
        workspace, recipe = self._workspace, self._workspace.recipe
        screeners = []
        for source in (*recipe.evals, *recipe.sources):
            with suppress(NoFiles):  # It hides no match, and the others may be built while it waits.
                screeners.append(self._screener(source))
        for screener in screeners:
            if any(entry not in screener.stored for entry in screener.entries):
                screener.ensure(self.wanted, self.hashes())
            self._require_few_matches(screener)
        self._blocked = {screener.source: self._stored(screener) for screener in screeners}
        if self._lock_matches(screeners):
            self._blocked = {screener.source: self._stored(screener) for screener in screeners}
        new = {screener: self._find_copies(screener) for screener in screeners}
        for screener in screeners:
            blocked = self._blocked[screener.source] = self._blocked[screener.source] | new[screener]
            # Some blocks may have been stored before it was known that they have a copy.
            for key in (key for entry, key in screener.begun.items() if blocked[entry].marks):
                records_folder(workspace.store, key).remove()
            self._require_few(screener, (one.counts for one in blocked.values()))
        if workspace.limit is None and self.locked != self._as_read:
            self.blocklist.write_lock(self.locked)
        lock_key = self._lock_key()
        for screener, found in new.items():
            for entry, one in found.items():
                one.save(screener.folder(entry), _name(screener, entry, lock_key))
        if any(new.values()) and not workspace.has_rivals():
            for name in set((workspace.store / self._lists).names()) - {self.blocklist.key}:
                (workspace.store / self._lists).remove(name)

    def _lock_key(self) -> str:
        return key_of(sorted((key, sorted(its)) for key, its in self.locked.items()))

    def _stored(self, screener: Screener) -> dict[Entry, Blocked]:
        """They are stored only once the lock has all of that file's matches."""
        lock_key = self._lock_key()

        def load(entry: Entry) -> Blocked | None:
            with suppress(MissingFile, DamagedManifest):
                return Blocked.load(screener.folder(entry), _name(screener, entry, lock_key))
            return None

        found = zip(screener.stored, self._workspace.store.for_each(load, screener.stored), strict=True)
        return {entry: blocked for entry, blocked in found if blocked}

    def _lock_matches(self, screeners: list[Screener]) -> bool:
        """Whether there was any to add."""
        before = self._lock_key()
        folders = [
            screener.folder(entry)
            for screener in screeners
            for entry, summary in screener.stored.items()
            if summary.ledger.notes and entry not in self._blocked[screener.source]
        ]
        for matches in self._workspace.store.for_each(matches_in, folders):
            for keys, content, signature in matches:
                record = {content.hex(): base64.b64encode(signature or b"").decode()} if content else {}
                for key in keys:
                    self.locked.setdefault(key, {}).update(record)
        return self._lock_key() != before

    def _find_copies(self, screener: Screener) -> dict[Entry, Blocked]:
        if not (entries := [entry for entry in screener.entries if entry not in self._blocked[screener.source]]):
            return {}
        matched_by = defaultdict(list)
        for key, its in self.locked.items():
            for content in its:
                matched_by[bytes.fromhex(content)].append(key)
        hashes = np.frombuffer(b"".join(matched_by), np.uint8)
        counts = [screener.stored[entry].ledger.records.taken_in for entry in entries]
        tasks, sizes = ((screener.folder(one), hashes) for one in entries), [1 + _BYTES_OF_A_ROW * n for n in counts]
        results = self._workspace.executor.in_order("Finding blocked copies", blocked_rows, tasks, sizes, "")
        found = {}
        for entry, records, rows in zip(entries, counts, results, strict=True):
            marks = {mark for mark, _, _ in rows}
            drops = {(key, mark[:2]) for mark, keys, its in rows for key in (*keys, *matched_by.get(its or b"", ()))}
            found[entry] = Blocked(
                marks=sorted(mark for mark in marks if mark.piece == WHOLE or Mark(*mark[:2]) not in marks),
                counts=Counter(key for key, _ in drops),
                records=records,
            )
        return found

    def _require_few_matches(self, screener: Screener) -> None:
        """Before any match is read, as a slip such as a common word has more than the coordinator could hold."""
        notes = (summary.ledger.notes for summary in screener.stored.values())
        self._require_few(screener, ({key.removeprefix(MATCHED_BY): n for key, n in its.items()} for its in notes))

    def _require_few(self, screener: Screener, by_file: Iterable[Mapping[str, int]]) -> None:
        """A trial reads too little to know a share."""
        if self._workspace.limit is not None or not isinstance(options := screener.options, TrainingSource):
            return
        counts: Counter[str] = Counter()
        for some in by_file:
            counts.update(some)
        total = sum(summary.ledger.records.taken_in for summary in screener.stored.values())
        for key, count in counts.most_common(1):
            if count / total > options.max_dropped:
                raise DataError(
                    f"{self.blocklist.place_of(key)}: this entry would drop {count:,} of the "
                    f"{counted(total, 'record')} of source {screener.source!r}, more than its `max_dropped` "
                    f"({options.max_dropped:g}). Make the entry narrower, or raise `max_dropped`."
                )


def _name(screener: Screener, entry: Entry, lock_key: str) -> str:
    return f"blocked-{key_of([screener.stored[entry].digest, lock_key])[:16]}.json"
