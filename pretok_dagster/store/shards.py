"""Shards: one input file's documents, kept under `shards/<settings>/<content>/` as one part for each block."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass

import pyarrow as pa

from pretok_dagster.core.documents import Documents
from pretok_dagster.core.keys import checksum
from pretok_dagster.core.ledger import Ledger
from pretok_dagster.core.reasons import ABOVE_HEADER, BAD_ROW, BLOCKED, TAKE
from pretok_dagster.core.schema import DROPS
from pretok_dagster.io.folder import Folder, MissingFile, StoredFile
from pretok_dagster.store.manifest import Stored, StoredLedger, Versioned, size_faults
from pretok_dagster.store.places import Places
from pretok_dagster.store.raw import Entry
from pretok_dagster.store.records import dropped_by_transform

SHARDS = "shards"
SHARD_MANIFEST = "shard.json"
PURGED_SHARD = "purged.json"
"""In place of the manifest, once `pretok purge` has put zeros for some documents. No build reuses such a shard."""
SYNCED = "synced"
"""An empty file in a shard's folder, written once the shard is on disk. Without it, a power cut may have left zeros."""


class BlockSummary(Stored):
    """`missing_fields` has, for each optional field that no record of the block had, what the first had instead.

    `refusal` is why the fast engine did not run.
    """

    block: int
    engine: str
    refusal: str | None
    ledger: StoredLedger
    trained_tokens: int
    highest_id: int
    missing_fields: dict[str, str]


class Part(BlockSummary):
    """One block's files. Their names hold their checksums, so no attempt can spoil another's."""

    documents: StoredFile
    drops: StoredFile | None
    index: StoredFile

    @property
    def files(self) -> list[StoredFile]:
        return [file for file in (self.documents, self.drops, self.index) if file]


class Shard(Versioned):
    """`content` is the hash of the input file. A shard holds no name of it, so files may move.

    `paths` has the files of a bundle, below their folder.
    """

    key: str
    content: str
    tokenizer: str
    parts: list[Part]
    paths: list[str] = []

    @property
    def ledger(self) -> Ledger:
        return Ledger.sum(part.ledger for part in self.parts)

    @property
    def files(self) -> list[StoredFile]:
        return [file for part in self.parts for file in part.files]

    @property
    def engine(self) -> str:
        return self.parts[0].engine if self.parts else "none"

    @property
    def refusal(self) -> str | None:
        return next((part.refusal for part in self.parts if part.refusal), None)


@dataclass(frozen=True)
class ShardSummary:
    """What the coordinator keeps of a shard. Its size does not grow with the shard's.

    `missing_fields` has the optional fields that no record had, and is None where no record was sound.
    """

    key: str
    engine: str
    refusal: str | None
    ledger: Ledger
    trained_tokens: int
    highest_id: int
    stored_bytes: int
    missing_fields: dict[str, str] | None

    @classmethod
    def of(cls, shard: Shard) -> ShardSummary:
        sound = [part for part in shard.parts if _sound_records(part.ledger)]
        missing = None
        if sound:
            missing = {
                field: why
                for field, why in sound[0].missing_fields.items()
                if all(field in part.missing_fields for part in sound)
            }
        return cls(
            key=shard.key,
            engine=shard.engine,
            refusal=shard.refusal,
            ledger=shard.ledger,
            trained_tokens=sum(part.trained_tokens for part in shard.parts),
            highest_id=max((part.highest_id for part in shard.parts), default=0),
            stored_bytes=sum(file.size for file in shard.files),
            missing_fields=missing,
        )


def _sound_records(ledger: Ledger) -> int:
    """Those whose fields were looked for."""
    records = ledger.records
    unread = dropped_by_transform(ledger) | Counter(
        {reason: records.dropped[reason] for reason in (ABOVE_HEADER, BAD_ROW, BLOCKED, TAKE)}
    )
    return records.taken_in + records.added.total() - unread.total()


class ShardUse(Stored):
    """A source's entry for one of its files."""

    split: str
    file: str
    key: str
    content: str
    engine: str
    documents: int
    tokens: int
    trained: int
    stored_bytes: int
    members: int = 0

    @property
    def file_count(self) -> int:
        return self.members or 1

    @classmethod
    def of(cls, entry: Entry, shard: ShardSummary) -> ShardUse:
        ledger = shard.ledger
        return cls(
            split=entry.split,
            file=entry.name,
            key=shard.key,
            content=entry.content,
            engine=shard.engine,
            documents=ledger.documents.out,
            tokens=ledger.tokens.out,
            trained=shard.trained_tokens,
            stored_bytes=shard.stored_bytes,
            members=entry.members,
        )


def shard_folder(store: Folder, key: str) -> Folder:
    return store / SHARDS / key


def load_shard(store: Folder, key: str) -> Shard:
    try:
        return Shard.load(shard_folder(store, key), SHARD_MANIFEST)
    except MissingFile:
        with suppress(MissingFile):
            return Shard.load(shard_folder(store, key), PURGED_SHARD)
        raise


def places_of(store: Folder, use: ShardUse) -> Places:
    return Places(use.file, load_shard(store, use.key).paths if use.members else ())


def read_documents(store: Folder, key: str, part: Part) -> Documents:
    return Documents.from_arrow(shard_folder(store, key).read_table(part.documents))


def read_index(store: Folder, key: str, part: Part) -> pa.Table:
    return shard_folder(store, key).read_table(part.index)


def read_drops(store: Folder, shard: Shard) -> Iterator[pa.Table]:
    return (shard_folder(store, shard.key).read_table(part.drops) for part in shard.parts if part.drops)


def write_part(folder: Folder, summary: BlockSummary, documents: Documents, index: pa.Table, drops: pa.Table) -> Part:
    """The index goes last and names the other two, so a part with an index is finished."""
    # A shard that is being repaired must stay true to its mark.
    durable = is_marked_synced(folder)

    def write(role: str, table: pa.Table) -> StoredFile:
        with folder.create(role, durable) as file:
            with pa.ipc.new_file(file, table.schema) as writer:
                writer.write_table(table)
            file.rename(f"{summary.block:06}-{file.stored.checksum[:16]}.{role}.arrow")
        return file.stored

    placeholder = StoredFile("", 0, "")
    part = Part(
        **dict(summary),
        documents=write("documents", documents.to_arrow()),
        drops=write("drops", drops.cast(DROPS)) if len(drops) else None,
        index=placeholder,
    )
    return part.model_copy(
        update={"index": write("index", index.replace_schema_metadata({"part": part.model_dump_json()}))}
    )


def finished_parts(folder: Folder) -> list[Part]:
    """What interrupted attempts left whole."""
    sizes = folder.sizes()

    def load(name: str) -> Part | None:
        data = folder.read(name)
        index = StoredFile(name, len(data), checksum(data))
        if index.checksum[:16] not in name:
            return None
        part = Part.model_validate_json(pa.ipc.open_file(data).schema.metadata[b"part"])
        return part.model_copy(update={"index": index})

    parts = folder.for_each(load, [name for name in sizes if name.endswith(".index.arrow")])
    present = [part for part in parts if part and not size_faults(folder, part.files, sizes)]
    return [part for part in present if not lost_in_power_cut(folder, part.files)]


def sync_shards(store: Folder, uses: Iterable[ShardUse]) -> None:
    """Workers do not wait for the disk. This does, for all the shards of a source at once."""
    if not store.root.is_local:
        return
    unsynced = [key for key in {use.key for use in uses} if not is_marked_synced(shard_folder(store, key))]
    (store / SHARDS).sync(
        f"{key}/{name}"
        for key in unsynced
        for name in (SHARD_MANIFEST, *(file.path for file in load_shard(store, key).files))
    )
    for key in unsynced:
        shard_folder(store, key).write(SYNCED, b"")


def is_marked_synced(folder: Folder) -> bool:
    return folder.root.is_local and os.path.exists(folder.locate(SYNCED).url)


def lost_in_power_cut(folder: Folder, files: list[StoredFile]) -> bool:
    return folder.root.is_local and not is_marked_synced(folder) and not all(map(folder.is_intact, files))
