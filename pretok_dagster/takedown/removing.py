"""Carrying out a purge. What was made from something goes before it, so a purge that is killed finds the rest again."""

from __future__ import annotations

import datetime
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pretok_dagster.core.documents import Documents
from pretok_dagster.core.errors import StoreError
from pretok_dagster.core.keys import checksum
from pretok_dagster.core.schema import UNTRAINED
from pretok_dagster.io.folder import Folder, StoredFile
from pretok_dagster.store.census import Output, take_census
from pretok_dagster.store.leases import leased, live_leases
from pretok_dagster.store.manifest import MANIFEST, Stored, Versioned
from pretok_dagster.store.shards import PURGED_SHARD, SHARD_MANIFEST, SYNCED, Part, load_shard, shard_folder
from pretok_dagster.store.versions import POINTER, PURGED, REPLACED, RETIRED, Versions
from pretok_dagster.takedown.part_search import Hit
from pretok_dagster.takedown.purging import Purge, files_to_drop

RECEIPTS = "_pretok_receipts"
_ORDER = ("export", "mixture", "curated", "subset", "attribute", "eval", "source", "records", "raw", "tokenizer")


class PurgedVersion(Stored):
    """It held that many blocked `records`, in these `rows` of each split."""

    name: str
    version: str
    created: str
    records: int
    rows: dict[str, list[int]]
    hashes_kept: bool


class Receipt(Versioned):
    """It has no text, no entry and no file's name. One that is not `finished` is carried on by the next purge."""

    format_version: int = 2
    started: str
    finished: bool = False
    entries: int = 0
    versions: list[PurgedVersion] = []
    not_removed: list[str] = []
    runs: list[str] = []


@contextmanager
def alone(store: Folder, purge: Purge) -> Iterator[None]:
    """Builds wait meanwhile. None may have run since the store was searched."""

    def state(outputs: Sequence[Output]) -> set[Any]:
        return {(one.versions.folder.prefix, one.current, *one.published) for one in outputs}

    with leased(store, "gc", ""):
        if live_leases(store, "build") or state(take_census(store)) != state(purge.outputs):
            raise StoreError(
                "A build is using this store, so nothing was removed. Run `pretok purge` when it has ended."
            )
        yield


@contextmanager
def receipted(store: Folder, recipe: str, purge: Purge, entries: int, runs: Sequence[str]) -> Iterator[str]:
    """The receipt is written before anything goes, and is marked as finished after. Gives where it is."""
    folder, now = store / RECEIPTS / recipe, datetime.datetime.now(datetime.UTC)
    name, receipt = f"{now:%Y%m%dT%H%M%S.%fZ}.json", Receipt(started=now.isoformat(timespec="seconds"))
    for last in folder.names()[-1:]:
        with suppress(StoreError):
            if not (earlier := Receipt.load(folder, last)).finished:
                name, receipt = last, earlier
    listed = {(one.name, one.version): one for one in receipt.versions}
    for manifest in (*purge.removed, *purge.emptied):
        held = purge.holdings.get(manifest.path)
        by_record = held.rows.values() if held else ()
        splits = sorted({split for rows in by_record for split in rows})
        version = PurgedVersion(
            name=manifest.name,
            version=manifest.version,
            created=manifest.created,
            records=purge.counts.get(manifest.path, 0),
            rows={split: sorted({row for rows in by_record for row in rows.get(split, ())}) for split in splits},
            hashes_kept=manifest in purge.emptied,
        )
        listed.setdefault((manifest.name, manifest.version), version)
    update = {
        "entries": entries,
        "versions": list(listed.values()),
        "not_removed": [f"{one.name}@{one.version}" for one in purge.stuck],
        "runs": list(dict.fromkeys([*receipt.runs, *runs])),
    }
    (receipt := receipt.model_copy(update=update)).save(folder, name, durable=True)
    yield str(folder.locate(name))
    receipt.model_copy(update={"finished": True}).save(folder, name, durable=True)


def remove(store: Folder, purge: Purge) -> None:
    emptied = {one.path for one in purge.emptied}
    newest_first = sorted((*purge.removed, *purge.emptied), key=lambda one: one.created, reverse=True)
    for manifest in sorted(newest_first, key=lambda one: _ORDER.index(one.kind)):
        versions, version = Versions(store, manifest.recipe, manifest.name), manifest.version
        if versions.current_name() == version:  # of an output that the recipe no longer has
            versions.folder.remove(POINTER)
        if manifest.path in emptied:
            versions.folder.write(version + PURGED, b"", durable=True)
            paths = [f"{version}/{path}" for path in files_to_drop(store, manifest)]
        else:
            paths = [f"{version}/{MANIFEST}", *(version + mark for mark in ("", RETIRED, REPLACED, PURGED))]
        for path in paths:
            versions.folder.remove(path)
    for garbage in purge.garbage:
        garbage.remove(store)
    for key, hits in purge.blanked.items():
        _blank(store, key, hits)


def _blank(store: Folder, key: str, hits: Sequence[Hit]) -> None:
    """The hashes and the other documents stay, under a manifest that no build takes for a shard's."""
    folder, shard, parts, first = shard_folder(store, key), load_shard(store, key), [], 0
    lines = pa.array({hit.line for hit in hits if hit.document is None}, pa.int64())
    numbers = [hit.document for hit in hits if hit.document is not None]
    for part in shard.parts:
        end = first + part.ledger.documents.out
        parts.append(_blanked_part(folder, part, np.isin(np.arange(first, end), numbers), lines))
        first = end
    shard = shard.model_copy(update={"parts": parts})
    shard.save(folder, PURGED_SHARD, durable=True)
    folder.remove(SHARD_MANIFEST)
    for name in folder.sizes().keys() - {PURGED_SHARD, SYNCED, *(file.path for file in shard.files)}:
        folder.remove(name)


def _blanked_part(folder: Folder, part: Part, is_blocked: np.ndarray, lines: pa.Array) -> Part:
    def write(role: str, table: pa.Table) -> StoredFile:
        sink = pa.BufferOutputStream()
        with pa.ipc.new_file(sink, table.schema) as writer:
            writer.write_table(table)
        data = sink.getvalue()
        return folder.write(f"{part.block:06}-{checksum(data)[:16]}.purged-{role}.arrow", data, durable=True)

    def without(table: pa.Table, name: str, is_gone: Any) -> pa.Table:
        """Through Python's values, since a null or a dictionary would leave the bytes in place."""
        values = [None if gone else value for value, gone in zip(table[name].to_pylist(), is_gone, strict=True)]
        return table.set_column(table.column_names.index(name), name, pa.array(values, table[name].type))

    update: dict[str, Any] = {}
    if part.drops:
        drops = folder.read_table(part.drops)
        if any(is_gone := pc.is_in(drops["line"], lines).to_pylist()):
            update["drops"] = write("drops", without(drops, "detail", is_gone))
    if is_blocked.any():
        old = Documents.from_arrow(folder.read_table(part.documents))
        of_tokens = np.repeat(is_blocked, old.lengths)
        ids = np.where(of_tokens, 0, old.ids).astype(old.ids.dtype)
        labels = None if old.labels is None else np.where(of_tokens, UNTRAINED, old.labels).astype(old.labels.dtype)
        details = old.details
        for name in (one.name for one in details.schema if not pa.types.is_primitive(one.type)):
            details = without(details, name, is_blocked)
        update["documents"] = write("documents", Documents(ids, old.offsets, labels, details).to_arrow())
    if not update:
        return part
    index = without(folder.read_table(part.index).replace_schema_metadata(), "group", is_blocked)
    return part.model_copy(update={**update, "index": write("index", index), "missing_fields": {}})
