"""A file's transformed records, read in place of the file. Nothing here runs the user's code."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache, partial

from jiter import from_json

from pretok_dagster.core.errors import Dropped, StoreError
from pretok_dagster.core.ledger import Ledger
from pretok_dagster.core.safe_text import counted, printable
from pretok_dagster.io.folder import Folder, StoredFile
from pretok_dagster.reading.formats.layout import column_key
from pretok_dagster.reading.raw_file import RawFile
from pretok_dagster.reading.records import Block, Cells, Fields, ReadOptions, Record
from pretok_dagster.recipe.sources.base import Source
from pretok_dagster.records.items import CountedRecords, ItemReader
from pretok_dagster.records.stripes import Stripe
from pretok_dagster.store.records import RECORDS_MANIFEST, FileRecords, ledger_of, removed_by_transform


@dataclass(frozen=True, kw_only=True)
class StoredStripe(Stripe):
    """It has the file's blocks and lines, but never opens the file. The source asks for `fields_read` by name."""

    folder: Folder
    digest: str
    fields_read: tuple[str, ...]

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
        load = partial(load_fields, file=self.file, wanted=self.fields_read)
        records = [
            Record(line, size, Dropped(reason, detail) if fields is None else load(fields))
            for line, size, fields, reason, detail in zip(*columns, strict=True)
        ]
        return CountedRecords(records, ledger_of(table), table["origin"].to_pylist())


def fields_read(options: Source) -> tuple[str, ...]:
    """Those that a source's kind, filters and kept fields look for by name."""
    reader = ItemReader(options)
    return (*(reader.parser.columns() or ()), *reader.optional_fields)


def removal_warnings(options: Source, ledger: Ledger) -> Iterator[str]:
    """A function that returns only what it changed, as `datasets.map` allows, loses the record's other fields."""
    for field, count in sorted(removed_by_transform(ledger).items()):
        if any(f"{column_key(read)}.".startswith(f"{column_key(field)}.") for read in fields_read(options)):
            yield printable(
                f"the transform removed `{field}`, which this source reads, from {counted(count, 'record')}. To keep "
                "the fields that it does not change, return `{**record, ...}`."
            )


def load_fields(data: bytes, file: RawFile, wanted: tuple[str, ...]) -> Fields:
    """What a function returned for a record of `file`, as the source's kind gets it."""
    fields: Fields = from_json(data, cache_mode="keys")
    if file.format not in ("csv", "tsv"):
        return fields
    for written, name in _respellings(tuple(fields), wanted):
        fields[name] = fields.pop(written)
    return Cells(fields)


@lru_cache(maxsize=2**6)
def _respellings(names: tuple[str, ...], wanted: tuple[str, ...]) -> list[tuple[str, str]]:
    """As with no transform, a table's column may differ from the recipe's name in case, spaces and underscores."""
    found: dict[str, str] = {}
    for name in wanted:
        alike = [other for other in names if column_key(other) == column_key(name) and other not in wanted]
        if name not in names and len(alike) == 1:
            found.setdefault(alike[0], name)
    return list(found.items())
