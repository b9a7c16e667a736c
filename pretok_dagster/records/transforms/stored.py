"""A file's transformed records, read in place of the file. Nothing here runs the user's code."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from jiter import from_json

from pretok_dagster.core.errors import Dropped, StoreError
from pretok_dagster.io.folder import Folder, StoredFile
from pretok_dagster.reading.records import Block, ReadOptions, Record
from pretok_dagster.records.items import CountedRecords
from pretok_dagster.records.stripes import Stripe
from pretok_dagster.store.records import RECORDS_MANIFEST, FileRecords, ledger_of


@dataclass(frozen=True, kw_only=True)
class StoredStripe(Stripe):
    """It has the file's blocks and lines, but never opens the file."""

    folder: Folder
    digest: str

    def assert_unchanged(self) -> None:
        """The store's files have checksums."""

    def assert_content(self, content: str) -> None:
        """That was checked as the records were made."""

    def _dealt_blocks(self, options: ReadOptions, takes: Callable[[int], bool]) -> Iterator[Block]:
        stored = FileRecords.load(self.folder, RECORDS_MANIFEST)
        if stored.summary.digest != self.digest:
            raise StoreError(f"Another build has transformed {self.file.name} anew. Run again.")
        for done, part in enumerate(stored.parts, 1):
            if takes(1):
                yield Block(partial(self._records, part.file), done / len(stored.parts), number=part.block)

    def _records(self, file: StoredFile) -> CountedRecords:
        table = self.folder.read_table(file)
        columns = (table[name].to_pylist() for name in ("line", "size", "fields", "reason", "detail"))
        records = [
            Record(line, size, Dropped(reason, detail) if fields is None else from_json(fields, cache_mode="keys"))
            for line, size, fields, reason, detail in zip(*columns, strict=True)
        ]
        return CountedRecords(records, ledger_of(table), table["origin"].to_pylist())
