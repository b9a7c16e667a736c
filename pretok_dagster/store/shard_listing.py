"""Which shards are there and whole. Many small ones are listed together, and others one by one."""

import os
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress

from pretok_dagster.core.errors import StoreError
from pretok_dagster.io.folder import Folder, MissingFile
from pretok_dagster.store.manifest import DamagedManifest, size_faults
from pretok_dagster.store.shards import (
    SHARD_MANIFEST,
    SHARDS,
    Shard,
    ShardSummary,
    ShardUse,
    is_marked_synced,
    lost_in_power_cut,
    shard_folder,
)

_FEW_SHARDS = 16
_MOST_BYTES_TOGETHER = 2**36
"""A larger source has too many parts for one listing to be held."""


def whole_shards(store: Folder, keys: Iterable[str]) -> dict[str, ShardSummary]:
    """Those that are finished and have all their files. One that was never synced is read, to check it."""

    def summarize(key: str) -> ShardSummary | None:
        folder = shard_folder(store, key)
        with suppress(MissingFile, DamagedManifest):
            shard = Shard.load(folder, SHARD_MANIFEST)
            if not (size_faults(folder, shard.files, folder.sizes()) or lost_in_power_cut(folder, shard.files)):
                return ShardSummary.of(shard)
        return None

    wanted = set(keys)
    present = {f"{top}/{name}" for top in set(map(os.path.dirname, wanted)) for name in (store / SHARDS / top).names()}
    return {shard.key: shard for shard in store.for_each(summarize, sorted(wanted & present)) if shard}


def shard_faults(store: Folder, uses: Iterable[ShardUse]) -> list[str]:
    """By the sizes of their files alone."""
    uses = list(uses)
    listed = _listed_together(store, uses)

    def faults_of(use: ShardUse) -> list[str]:
        folder = shard_folder(store, use.key)
        sizes = listed.get(use.key) or folder.sizes()
        stored_bytes = sum(size for name, size in sizes.items() if name.endswith(".arrow"))
        if SHARD_MANIFEST in sizes and stored_bytes == use.stored_bytes:
            return []
        try:
            faults = size_faults(folder, Shard.load(folder, SHARD_MANIFEST).files, sizes)
        except StoreError:
            faults = [f"{folder.locate(SHARD_MANIFEST)} is missing or damaged"]
        return [f"{fault} (the shard of {use.file})" for fault in faults]

    return [fault for faults in store.for_each(faults_of, uses) for fault in faults]


def _listed_together(store: Folder, uses: list[ShardUse]) -> dict[str, dict[str, int]]:
    """By key, the sizes of a shard's files. An object store gives a thousand in one request."""
    listed: dict[str, dict[str, int]] = defaultdict(dict)
    if store.root.is_local or len(uses) <= _FEW_SHARDS or sum(use.stored_bytes for use in uses) > _MOST_BYTES_TOGETHER:
        return listed
    for top in {os.path.dirname(use.key) for use in uses}:
        # Other sources with the same settings keep their shards there too.
        if len((folder := store / SHARDS / top).names()) <= 4 * len(uses):
            for path, size in folder.sizes().items():
                shard, _, name = path.partition("/")
                listed[f"{top}/{shard}"][name] = size
    return listed


def unsynced_faults(store: Folder, uses: Iterable[ShardUse]) -> list[str]:
    """The shards that were made again since they were synced, and then damaged."""
    unsynced = [use for use in uses if store.root.is_local and not is_marked_synced(shard_folder(store, use.key))]
    whole = whole_shards(store, [use.key for use in unsynced])
    return [f"the shard of {use.file} is damaged" for use in unsynced if use.key not in whole]
