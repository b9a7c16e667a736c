"""`take`: how many of each file's records are among the first of its split."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from math import floor
from typing import NamedTuple

from pretok_dagster.building.reader_revisions import reader_revisions
from pretok_dagster.building.workspace import Workspace
from pretok_dagster.core.errors import DataError
from pretok_dagster.core.keys import key_of
from pretok_dagster.io.folder import MissingFile
from pretok_dagster.reading.fingerprint import assert_unchanged
from pretok_dagster.reading.raw_file import RawFile
from pretok_dagster.recipe.sources.base import Source
from pretok_dagster.records.items import ItemReader
from pretok_dagster.records.stripes import Stripe, count_records
from pretok_dagster.store.manifest import DamagedManifest, Versioned
from pretok_dagster.store.raw import COUNTS, Entry, raw_name

Files = dict[Entry, RawFile | None]


class _Counts(Versioned):
    """The records in each file, by the key of its content and of how it is read. Losing this costs one read."""

    records: dict[str, int] = {}


class _CountTask(NamedTuple):
    options: Source
    stripe: Stripe

    def run(self) -> int:
        count = count_records(ItemReader(self.options).blocks(self.stripe))
        assert_unchanged(self.stripe.file)
        return count


def cuts_of(workspace: Workspace, source: str, files: Files) -> dict[Entry, int]:
    """How many records count of each file that `take` does not take whole. The others keep their shards."""
    options = workspace.recipe.source(source)
    if options.taken is None:
        return {}
    if isinstance(options.taken, str) and workspace.limit is not None:
        return {}  # A trial does not read enough to know a share.
    counter, cuts = _Counter(workspace, source, options, files), {}
    for split in dict.fromkeys(entry.split for entry in files):
        entries = [entry for entry in files if entry.split == split]
        if isinstance(options.taken, int):
            left, counts = options.taken, counter.in_turn(entries)
        else:
            every = counter.of(entries)
            left, counts = max(1, floor(sum(every) * Fraction(options.taken[:-1]) / 100 + Fraction(1, 2))), iter(every)
        for entry in entries:
            if left and (count := next(counts)) <= left:
                left -= count
            else:
                cuts[entry], left = left, 0
    counter.save()
    return cuts


class _Counter:
    def __init__(self, workspace: Workspace, source: str, options: Source, files: Files) -> None:
        self._workspace = workspace
        self._source = source
        self._options = options
        self._files = files
        self._folder = workspace.versions(raw_name(source)).folder
        self._read_as = [options.encoding, options.delimiter, ItemReader(options).columns]
        self._stored = _Counts()
        with suppress(MissingFile, DamagedManifest):
            self._stored = _Counts.load(self._folder, COUNTS)
        self._known = dict(self._stored.records)

    def in_turn(self, entries: list[Entry]) -> Iterator[int]:
        """Reads little more than is asked for: one file, then two side by side, then four."""
        start = 0
        while start < len(entries):
            if self._key(entries[start]) not in self._known:
                self.of(entries[start : 2 * start + 1])
            yield self._known[self._key(entries[start])]
            start += 1

    def of(self, entries: list[Entry]) -> list[int]:
        unknown = {key: entry for entry in entries if (key := self._key(entry)) not in self._known}
        tasks = [self._task(entry) for entry in unknown.values()]
        sizes = [task.stripe.size for task in tasks]
        counts = self._workspace.executor.map(f"Counting {self._source}", _CountTask.run, tasks, sizes, "bytes")
        self._known.update(zip(unknown, counts, strict=True))
        return [self._known[self._key(entry)] for entry in entries]

    def save(self) -> None:
        listed = {key: self._known[key] for key in map(self._key, self._files) if key in self._known}
        if self._workspace.may_write and listed != self._stored.records:
            _Counts(records=listed).save(self._folder, COUNTS)

    def _key(self, entry: Entry) -> str:
        read = [entry.content, entry.format, entry.compression, entry.limit, reader_revisions(entry)]
        return key_of([read, self._read_as])

    def _task(self, entry: Entry) -> _CountTask:
        if not (file := self._files[entry]):
            raise DataError(f"{entry.name} is changing, so `take` cannot count it. Run again once it has settled.")
        return _CountTask(self._options, Stripe(file, self._workspace.sizes.block_bytes, entry.limit))
