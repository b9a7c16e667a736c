"""Values that were made elsewhere, joined to the records by a field. Both sides go through the exchange."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import ceil
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from pretok_dagster.attributes.annotating import NO_VALUE, Annotated
from pretok_dagster.attributes.annotator import VALUE
from pretok_dagster.attributes.values import as_texts, column_of
from pretok_dagster.core.errors import BadRow, DataError, Dropped
from pretok_dagster.core.safe_text import printable, quote
from pretok_dagster.executor.exchange import Exchange, Partition, Send, key_range
from pretok_dagster.io.folder import Folder
from pretok_dagster.reading.records import ReadOptions, find
from pretok_dagster.records.field_types import as_json
from pretok_dagster.records.stripes import Stripe, stripe_counts
from pretok_dagster.store.attributes import KEYS, Values, write_values

_ROWS = pa.schema({"key": pa.string(), "value": pa.string(), "place": pa.int64(), "row": pa.int64()})
"""A side file's row has a `value`, as JSON, the number of its file and its line. A record's has its chunk and row."""
_RECORDS_PER_CHUNK = 2**17
_BYTES_PER_RECORD = 100
_GROWTH = 8
"""From a side file's bytes, which may be compressed, to those of its rows."""


class FileToJoin(NamedTuple):
    """`keys` has the field `by` of its `records`, and the joined values go to `folder`."""

    keys: Folder
    records: int
    folder: Folder


class _Chunk(NamedTuple):
    file: int
    to_join: FileToJoin
    first: int
    end: int

    def tables(self) -> Iterator[pa.Table]:
        return Values(self.to_join.keys).tables(self.first, self.end)


def join(
    exchange: Exchange, side: Sequence[Stripe], options: ReadOptions, files: Sequence[FileToJoin]
) -> list[Annotated]:
    """`options.columns` has `by` and the field of the values. The result has one entry for each file."""
    chunks = [
        _Chunk(number, file, first, min(first + _RECORDS_PER_CHUNK, file.records))
        for number, file in enumerate(files)
        for first in range(0, file.records, _RECORDS_PER_CHUNK)
    ]
    chunk_sizes = [(chunk.end - chunk.first) * _BYTES_PER_RECORD for chunk in chunks]
    count = ceil((_GROWTH * sum(one.size for one in side) + sum(chunk_sizes)) / exchange.task_bytes)
    counts = stripe_counts(side, exchange.executor)
    rows = [_SendRows(at, one, options, count) for at, file in enumerate(side) for one in file.divided(counts[at])]
    tasks: list[_SendRows | _SendRecords] = [
        *rows,
        *(_SendRecords(at, chunk, count) for at, chunk in enumerate(chunks)),
    ]
    sizes, made = [*(task.stripe.size for task in rows), *chunk_sizes], [Annotated() for _ in files]
    with exchange.partition("Reading the side file", _send, tasks, sizes, count, "bytes") as (_, by_key):
        names = [one.file.name for one in side]
        joins, sizes = ((one.divided(exchange.task_bytes), names) for one in by_key), [one.size for one in by_key]
        with exchange.partition("Joining", _send_values, joins, sizes, len(chunks)) as (_, by_chunk):
            found = {partition.number: partition for partition in by_chunk}
            writes = ((chunk, found.get(at)) for at, chunk in enumerate(chunks))
            written = exchange.executor.in_order("Joining", _write, writes, chunk_sizes, "")
            for chunk, one in zip(chunks, written, strict=True):
                made[chunk.file].parts += one.parts
                made[chunk.file].ledger.records.add(one.ledger.records)
                made[chunk.file].ledger.notes.update(one.ledger.notes)
    return made


def _send(task: _SendRows | _SendRecords, send: Send) -> None:
    for table in task.tables():
        table = table.filter(table["key"].is_valid())
        hashes = np.fromiter(map(xxhash.xxh3_64_intdigest, table["key"].cast(pa.binary()).to_pylist()), np.uint64)
        send(key_range(hashes, task.partitions), table)


@dataclass(frozen=True)
class _SendRows:
    file: int
    stripe: Stripe
    options: ReadOptions
    partitions: int

    def tables(self) -> Iterator[pa.Table]:
        by, field = self.options.columns or ()
        for block in self.stripe.blocks(self.options):
            keys, values, lines = [], [], []
            for line, _, fields in block.records():
                try:
                    if isinstance(fields, Dropped):
                        raise fields
                    key, value = find(fields, by), find(fields, field)
                except BadRow as fault:
                    place = self.stripe.file.places.of(line)
                    raise DataError(printable(f"{place}: {fault.detail}\nFix the line, or `by` and `field`.")) from None
                except Dropped:
                    continue
                if value is not None and value != "" and value == value:
                    keys.append(key)
                    values.append(as_json(value))
                    lines.append(line)
            yield pa.table([as_texts(column_of(keys)), values, [self.file] * len(lines), lines], _ROWS)
        self.stripe.assert_unchanged()


@dataclass(frozen=True)
class _SendRecords:
    number: int
    chunk: _Chunk
    partitions: int

    def tables(self) -> Iterator[pa.Table]:
        keys = pa.concat_arrays([as_texts(table[VALUE].combine_chunks()) for table in self.chunk.tables()])
        count = len(keys)
        yield pa.table([keys, pa.nulls(count, pa.string()), np.full(count, self.number), np.arange(count)], _ROWS)


def _send_values(task: tuple[list[Partition], list[str]], send: Send) -> None:
    """One key may have more rows than a worker can hold, so the side file's are made distinct first."""
    pieces, names = task
    known = _ROWS.empty_table()
    for table in map(Partition.read, pieces):
        rows = pa.concat_tables([known, table.filter(table["value"].is_valid())])
        firsts = rows.group_by(["key", "value"], use_threads=False).aggregate([("place", "first"), ("row", "first")])
        known = firsts.rename_columns({"place_first": "place", "row_first": "row"}).select(_ROWS.names)
        _require_one_value(known, names)
    for table in map(Partition.read, pieces):
        records = table.filter(table["value"].is_null())
        values = known["value"].take(pc.index_in(records["key"], known["key"].combine_chunks()))
        found = pa.table({"chunk": records["place"], "row": records["row"], "value": values}).drop_null()
        send(found["chunk"].to_numpy(), found.drop_columns("chunk"))


def _require_one_value(rows: pa.Table, names: list[str]) -> None:
    counts = pc.value_counts(rows["key"])
    if len(counts) < len(rows):
        key = counts.field("values").filter(pc.greater(counts.field("counts"), 1))[0]
        first, second = (
            f"{quote(json.loads(row['value']))} in {names[row['place']]}, line {row['row']}"
            for row in rows.filter(pc.equal(rows["key"], key))[:2].to_pylist()
        )
        raise DataError(printable(f"{quote(key.as_py())} has two values: {first}, and {second}. Keep one."))


def _write(task: tuple[_Chunk, Partition | None]) -> Annotated:
    chunk, found = task
    values: list[object] = [None] * (chunk.end - chunk.first)
    if found:
        table = found.read()
        for row, value in zip(table["row"].to_pylist(), table["value"].to_pylist(), strict=True):
            values[row] = json.loads(value)
    table = pa.concat_tables(table.select(KEYS) for table in chunk.tables()).append_column(VALUE, [column_of(values)])
    made = Annotated([write_values(chunk.to_join.folder, chunk.first // _RECORDS_PER_CHUNK, table)])
    made.ledger.records.taken_in = made.ledger.records.out = len(table)
    made.ledger.notes[NO_VALUE] = table[VALUE].null_count
    return made
