"""What a transform made of one input file, kept under `_pretok_records/<code>/<file>/`, a part for each block.

No tokenizer, kind or filter enters these keys.
"""

from __future__ import annotations

import json
from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

import pyarrow as pa

from pretok_dagster.core.keys import key_of
from pretok_dagster.core.ledger import Ledger
from pretok_dagster.core.reasons import RESERVED, TRANSFORM
from pretok_dagster.io.folder import Folder, MissingFile, StoredFile
from pretok_dagster.store.input_list import InputList
from pretok_dagster.store.manifest import DamagedManifest, Stored, StoredLedger, Versioned, size_faults

RECORDS = "_pretok_records"
RECORDS_MANIFEST = "records.json"
FAILED_CALLS = "transform_failures"
"""In the notes of a ledger: so many of its bad rows are a function's exceptions or faulty results."""
_DROPPED_BY_TRANSFORM = "dropped_by_transform:"
"""Before a reason, in the notes of a ledger: so many of those drops were the transform's."""
_REMOVED_BY_TRANSFORM = "removed_by_transform:"
"""Before a field, in the notes of a ledger: the transform took it out of so many records."""
_CHANGED_BY = "changed_by:"
"""Before `TRANSFORM:WHAT`, in the notes of a ledger: a built-in transform changed so many of those."""
_CHANGES = b"changes"
"""The key under which a part's metadata has those counts."""
_MOST_REMOVED_FIELDS = 200
"""Of a block. The names of fields may themselves be data."""

RECORDS_SCHEMA = pa.schema(
    {
        "line": pa.int64(),
        "size": pa.int64(),
        "added": pa.bool_(),
        "fields": pa.large_binary(),
        "reason": pa.string(),
        "detail": pa.string(),
        "failed": pa.bool_(),
        "origin": pa.uint64(),
        "removed": pa.list_(pa.string()),
    }
)
"""`line` and `size` are the raw record's. Of the rows that one record gave, all but the first are `added`, and they
share its size. A row has either `fields`, as JSON, or the `reason` for which it was dropped. `origin` is the hash of
the raw record, for the pieces that a function gave in a list or yielded. A record's first row with `fields` names
the fields that were `removed` from it."""


class RecordsPart(Stored):
    """`rows` is counted for attributes alone."""

    block: int
    file: StoredFile
    rows: int = 0


class RecordsSummary(NamedTuple):
    """What the coordinator keeps of a file's records. `digest` stands for all their bytes."""

    digest: str
    ledger: Ledger
    inputs: InputList


class FileRecords(Versioned):
    """`content` is the hash of the input file."""

    format_version: int = 2
    content: str
    parts: list[RecordsPart]
    ledger: StoredLedger
    inputs: InputList = InputList()

    @property
    def files(self) -> list[StoredFile]:
        return [part.file for part in self.parts]

    @property
    def summary(self) -> RecordsSummary:
        return RecordsSummary(key_of([file.checksum for file in self.files]), self.ledger, self.inputs)


class RecordsUse(Stored):
    """The entry of `NAME_records` for one of the source's files, or that of an attribute.

    `top` is the store's folder in which its `key` lies.
    """

    split: str
    file: str
    key: str
    digest: str
    top: str = RECORDS
    rows: int = 0


def records_name(source: str) -> str:
    """The output that lists the transformed records of a source or an eval."""
    return f"{source}.records"


def records_folder(store: Folder, key: str, top: str = RECORDS) -> Folder:
    return store / top / key


def load_records(store: Folder, key: str, top: str = RECORDS) -> FileRecords:
    return FileRecords.load(records_folder(store, key, top), RECORDS_MANIFEST)


def save_inputs(store: Folder, key: str, inputs: InputList, top: str) -> None:
    amended = load_records(store, key, top).model_copy(update={"inputs": inputs})
    amended.save(records_folder(store, key, top), RECORDS_MANIFEST, durable=True)


def write_records(folder: Folder, block: int, table: pa.Table, inputs: InputList) -> RecordsPart:
    """The name holds the checksum, so no attempt can spoil another's. It is forced to disk, being dear to make."""
    options = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
    with folder.create("part", durable=True) as file:
        with pa.ipc.new_file(file, table.schema, options=options) as writer:
            writer.write_table(table)
        file.rename(f"{block:06}-{file.stored.checksum}.arrow")
    inputs.save(folder, f"{file.stored.path}.json")
    return RecordsPart(block=block, file=file.stored)


def inputs_of_part(folder: Folder, part: RecordsPart) -> InputList | None:
    """They tell whether a part that an interrupted build left still holds."""
    with suppress(MissingFile, DamagedManifest):
        return InputList.load(folder, f"{part.file.path}.json")
    return None


def finished_records(folder: Folder) -> dict[int, list[RecordsPart]]:
    """By block, the parts that earlier attempts left. They have not been read."""
    parts = defaultdict(list)
    for name, size in sorted(folder.sizes().items()):
        block, _, checksum = name.removesuffix(".arrow").partition("-")
        if block.isdecimal() and name.endswith(".arrow"):
            parts[int(block)].append(RecordsPart(block=int(block), file=StoredFile(name, size, checksum)))
    return parts


def whole_records(store: Folder, keys: Iterable[str], top: str = RECORDS) -> dict[str, RecordsSummary]:
    """Those that are finished and have all their parts."""

    def summarize(key: str) -> RecordsSummary | None:
        folder = records_folder(store, key, top)
        with suppress(MissingFile, DamagedManifest):
            stored = load_records(store, key, top)
            if not size_faults(folder, stored.files, folder.sizes()):
                return stored.summary
        return None

    wanted = sorted(set(keys))
    return {key: found for key, found in zip(wanted, store.for_each(summarize, wanted), strict=True) if found}


def missing_records(store: Folder, uses: list[RecordsUse]) -> list[str]:
    """The files whose entries the store no longer has as they were."""
    whole = whole_records(store, [use.key for use in uses], uses[0].top) if uses else {}
    return [use.file for use in uses if use.key not in whole or whole[use.key].digest != use.digest]


def first_failure(store: Folder, key: str) -> tuple[int, str]:
    """Its line and what was said of it. The file must have one."""
    tables = map(records_folder(store, key).read_table, load_records(store, key).files)
    row = next(row for table in tables for row in table.filter(table["failed"]).slice(0, 1).to_pylist())
    return row["line"], row["detail"]


def ledger_of(part: pa.Table) -> Ledger:
    """Its bytes are those of the raw records."""
    ledger = Ledger()
    records = ledger.records
    columns = (part[name].to_pylist() for name in ("size", "added", "reason", "failed"))
    for size, is_added, reason, has_failed in zip(*columns, strict=True):
        ledger.bytes.taken_in += size
        if is_added:
            records.added[TRANSFORM] += 1
        else:
            records.taken_in += 1
        if reason is None:
            records.out += 1
            ledger.bytes.out += size
            continue
        records.dropped[reason] += 1
        ledger.bytes.dropped[reason] += size
        if has_failed:
            ledger.notes[FAILED_CALLS] += 1
        elif reason not in RESERVED:
            ledger.notes[_DROPPED_BY_TRANSFORM + reason] += 1
    removed = Counter(name for chunk in part["removed"].chunks for name in chunk.flatten().to_pylist())
    for name, count in removed.most_common(_MOST_REMOVED_FIELDS):
        ledger.notes[_REMOVED_BY_TRANSFORM + name] = count
    for name, count in json.loads((part.schema.metadata or {}).get(_CHANGES, "{}")).items():
        ledger.notes[_CHANGED_BY + name] = count
    return ledger


def with_changes(part: pa.Table, changes: Counter[str]) -> pa.Table:
    """`changes` are by `TRANSFORM:WHAT`."""
    return part.replace_schema_metadata({_CHANGES: json.dumps(changes, sort_keys=True)}) if changes else part


def changed_by_transform(ledger: Ledger) -> list[tuple[str, str, int]]:
    """Each built-in transform, what it changed, and how many of those."""
    noted = ((*note.partition(":"), count) for note, count in _noted(ledger, _CHANGED_BY).items())
    changes = [(name, what, count) for name, _, what, count in noted]
    return sorted(changes, key=lambda change: (change[0], change[1] != "records", change[1]))


def dropped_by_transform(ledger: Ledger) -> Counter[str]:
    """Of a source's dropped records, by reason."""
    return _noted(ledger, _DROPPED_BY_TRANSFORM)


def removed_by_transform(ledger: Ledger) -> Counter[str]:
    """By field, the records that had something there before the transform, and lack the field after it."""
    return _noted(ledger, _REMOVED_BY_TRANSFORM)


def _noted(ledger: Ledger, prefix: str) -> Counter[str]:
    return Counter(
        {note.removeprefix(prefix): count for note, count in ledger.notes.items() if note.startswith(prefix)}
    )
