"""A value for each record of one file, in parts, and the way from a span's documents to their values.

Attributes are kept under `_pretok_attributes/<annotator>/<file>/`, in the form of a transform's records. No tokenizer
enters these keys, except where token files are decoded. A subset keeps its verdicts in the same form, in its version.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Protocol

import numpy as np
import pyarrow as pa

from pretok_dagster.core.documents import counting_within, offsets_of
from pretok_dagster.core.errors import StoreError
from pretok_dagster.core.keys import key_of
from pretok_dagster.io.folder import Folder
from pretok_dagster.store.records import RECORDS_MANIFEST, FileRecords, RecordsPart, RecordsUse
from pretok_dagster.store.shards import Part, load_shard, read_index
from pretok_dagster.store.spans import Span, SpanPart

ATTRIBUTES = "_pretok_attributes"
VALUE = "value"
"""The one column of an attribute that a recipe names."""
KEYS = ("line", "content")
"""The first columns of every part: a record's line, and the first word of its hash."""


def attributes_folder(store: Folder, key: str) -> Folder:
    return store / ATTRIBUTES / key


def records_key_of(shard_key: str) -> str:
    """What stands for a file's records, whatever their tokenizer."""
    return shard_key.rpartition("/")[2]


def verdicts_folder(subset: Folder, split: str, file: str) -> Folder:
    """`subset` is the folder of a version."""
    return subset / "files" / key_of([split, file])


def write_values(folder: Folder, block: int, table: pa.Table) -> RecordsPart:
    """The name holds the checksum, so no attempt can spoil another's. It is forced to disk, being dear to make."""
    options = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
    with folder.create("part", durable=True) as file:
        with pa.ipc.new_file(file, table.schema, options=options) as writer:
            writer.write_table(table)
        file.rename(f"{block:06}-{file.stored.checksum[:16]}.arrow")
    return RecordsPart(block=block, file=file.stored, rows=len(table))


def require_same_records(attributes: Sequence[Sequence[RecordsUse]]) -> Iterator[Sequence[RecordsUse]]:
    """Of some attributes of one source: for each file, its entry in each."""
    if len({tuple((use.split, use.file, use.rows) for use in uses) for uses in attributes}) > 1:
        raise StoreError(
            "The attributes of a source have different records. Run `pretok build`. If that changes nothing, a "
            "function gets whole rows that are larger than `max_document_bytes`: raise that."
        )
    return zip(*attributes, strict=True)


class Values:
    """Of one file. There is a row for each record that the source's kind and filters accept, in order."""

    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self._parts = FileRecords.load(folder, RECORDS_MANIFEST).parts
        self._edges = offsets_of([part.rows for part in self._parts])
        self._last: tuple[int, pa.Table] | None = None

    def __len__(self) -> int:
        return int(self._edges[-1])

    def tables(self, first: int = 0, end: int | None = None) -> Iterator[pa.Table]:
        """Those rows, part by part. The type of a column of values may differ between parts."""
        end = len(self) if end is None else end
        for number in range(self._edges.searchsorted(first, "right") - 1, self._edges.searchsorted(end)):
            if not self._last or self._last[0] != number:
                self._last = number, self.folder.read_table(self._parts[number].file)
            start = int(self._edges[number])
            yield self._last[1][max(0, first - start) : end - start]

    def read(self, first: int, end: int) -> pa.Table:
        tables = list(self.tables(first, end))
        if len({table.schema for table in tables}) > 1:
            tables = _of_one_type(tables)
        return pa.concat_tables(tables)


def common_type(types: Iterable[pa.DataType]) -> pa.DataType:
    """One that holds the values of parts with these types."""
    if len(types := set(types) - {pa.null()}) <= 1:
        return next(iter(types), pa.null())
    are_numbers = all(pa.types.is_integer(one) or pa.types.is_floating(one) for one in types)
    return pa.float64() if are_numbers else pa.large_string()


def _of_one_type(tables: list[pa.Table]) -> list[pa.Table]:
    schema = pa.schema({name: common_type(one[name].type for one in tables) for name in tables[0].column_names})
    return [table.cast(schema, safe=False) for table in tables]


class Rows(Protocol):
    """A row for each record of a file, which begins with `KEYS`."""

    def __len__(self) -> int: ...

    def read(self, first: int, end: int) -> pa.Table: ...


class ShardValues:
    """Finds the rows of a shard's documents among those of its file, which is called `name`."""

    def __init__(self, store: Folder, shard_key: str, name: str, values: Rows) -> None:
        self._name, self._values = name, values
        self._windows = _windows(store, shard_key, len(values))

    def of(self, part: Part, index: pa.Table, some: slice = slice(None)) -> pa.Table:
        """A row for each document of the part. Those of one record share its row."""
        first, end = self._windows[part.block]
        if first >= end or ((rows := _rows_in(window := self._values.read(first, end), index)) < 0).any():
            raise StoreError(
                f"An attribute does not have the records of {self._name}. Run `pretok build`. If that changes nothing, "
                "run `pretok verify --repair`."
            )
        rows = rows[some]
        is_run = rows[-1] - rows[0] + 1 == len(rows) and (np.diff(rows) == 1).all()
        return window.slice(rows[0], len(rows)) if is_run else window.take(rows)


FolderOf = Callable[[SpanPart, str], Folder]
"""From a part of a shard and the name of its file to the folder of that file's values."""


def cached_under(store: Folder, folders: Mapping[str, str], source: str) -> FolderOf:
    """For an annotator that runs none of the user's code, so that a shard's key tells where its values are."""
    return lambda part, _: attributes_folder(store, f"{folders[source]}/{records_key_of(part.key)}")


def values_of(span: Span, parts: Sequence[SpanPart], folder_of: FolderOf) -> pa.Table:
    """A row for each of the span's documents. Those of one record share its row."""
    catalog, tables = span.catalog, []
    for file, group in groupby(parts, key=lambda part: int(catalog.file_of(part.first))):
        its_parts, name = list(group), catalog.files.name[file].as_py()
        values = ShardValues(catalog.store, its_parts[0].key, name, Values(folder_of(its_parts[0], name)))
        for part in its_parts:
            some = slice(max(0, span.first - part.first), span.end - part.first)
            tables.append(values.of(part.part, read_index(catalog.store, part.key, part.part), some))
    return pa.concat_tables(tables)


def _windows(store: Folder, shard_key: str, rows: int) -> dict[int, tuple[int, int]]:
    """For each block, rows among which its records are. Only those that the tokenizer refused blur the edges."""
    parts = load_shard(store, shard_key).parts
    kept = offsets_of([part.ledger.records.out for part in parts])
    dropped = offsets_of([part.ledger.records.dropped.total() for part in parts])
    refused = max(0, rows - int(kept[-1]))
    firsts = kept[:-1] + np.maximum(0, refused - (dropped[-1] - dropped[:-1]))
    ends = kept[1:] + np.minimum(refused, dropped[1:])
    edges = zip(np.minimum(firsts, max(0, rows - 1)).tolist(), np.minimum(ends, rows).tolist(), strict=True)
    return dict(zip((part.block for part in parts), edges, strict=True))


def _rows_in(window: pa.Table, index: pa.Table) -> np.ndarray:
    """For each document of a shard's part, its record's row, or -1. Equal records on one line go by their order."""
    hashes = index["hash"].combine_chunks()
    wanted = np.frombuffer(hashes.buffers()[1], "<u8", 2 * len(hashes), 16 * hashes.offset)[::2]
    wanted = wanted + index["line"].to_numpy().view(np.uint64)
    stored = window["content"].to_numpy() + window["line"].to_numpy().view(np.uint64)
    if np.array_equal(wanted, stored):
        return np.arange(len(wanted))
    is_first = index["sibling"].to_numpy() == 0 if "sibling" in index.column_names else np.ones(len(wanted), bool)
    wanted, by_key = wanted[is_first], np.argsort(stored, kind="stable")
    order = np.argsort(wanted, kind="stable")
    places = np.empty(len(wanted), np.int64)
    places[order] = stored[by_key].searchsorted(wanted[order]) + counting_within(
        np.unique(wanted, return_counts=True)[1]
    )
    rows = by_key[np.minimum(places, len(stored) - 1)]
    return np.where(stored[rows] == wanted, rows, -1)[np.cumsum(is_first) - 1]
