"""Whether a version's files, its shards and its ledger are as its manifest says."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from pretok_dagster.building.workspace import Observer
from pretok_dagster.executor.base import Progress
from pretok_dagster.io.folder import Folder, MissingFile, StoredFile
from pretok_dagster.store.manifest import DamagedManifest, Manifest, size_faults
from pretok_dagster.store.output_manifests import records_of, shards_of
from pretok_dagster.store.records import RECORDS_MANIFEST, RecordsUse, load_records, records_folder
from pretok_dagster.store.shards import SHARD_MANIFEST, Shard, ShardUse, load_shard, shard_folder
from pretok_dagster.store.versions import folder_of
from pretok_dagster.verifying.repair import Damage


class _Expected(NamedTuple):
    """`sizes` is the listing of `folder`. `use` is the shard or the records that the file belongs to, if any."""

    folder: Folder
    file: StoredFile
    sizes: dict[str, int]
    use: ShardUse | RecordsUse | None

    def fault(self) -> str | None:
        if faults := size_faults(self.folder, [self.file], self.sizes):
            return faults[0]
        return None if self.folder.is_intact(self.file) else f"{self.folder.locate(self.file.path)} fails its checksum"


class Integrity:
    """Of one version. `files` and `size` count what `damage` has read."""

    def __init__(self, store: Folder, manifest: Manifest, observer: Observer) -> None:
        self._store = store
        self._manifest = manifest
        self._observer = observer
        self.files = self.size = 0

    def damage(self) -> Iterator[Damage]:
        manifest, folder = self._manifest, folder_of(self._store, self._manifest)
        sizes = folder.sizes()
        yield from map(self._damage, self._ledger_faults())
        # A trainer loads every part in a split's folder, listed or not.
        for path in sorted(sizes.keys() - {file.path for file in manifest.files}):
            if path.partition("/")[0] in manifest.splits and path.endswith(".parquet"):
                yield self._damage(f"{folder.locate(path)} is not a part of this version")
        expected = [_Expected(folder, file, sizes, None) for file in manifest.files]

        uses = {use.key: use for use in shards_of(manifest)}
        for use, (shard, sizes) in zip(uses.values(), self._store.for_each(self._look_at, uses), strict=True):
            folder = shard_folder(self._store, use.key)
            if shard is None:
                yield self._damage(f"{folder.locate(SHARD_MANIFEST)} is missing or damaged", use)
                continue
            ledger = shard.ledger
            if ledger.imbalances or (ledger.documents.out, ledger.tokens.out) != (use.documents, use.tokens):
                yield self._damage(f"the ledger in {folder.locate(SHARD_MANIFEST)} does not add up", use)
            expected += (_Expected(folder, file, sizes, use) for file in shard.files)

        for records in {use.key: use for use in records_of(manifest)}.values():
            folder = records_folder(self._store, records.key, records.top)
            try:
                files, sizes = load_records(self._store, records.key, records.top).files, folder.sizes()
            except (MissingFile, DamagedManifest):
                yield self._damage(f"{folder.locate(RECORDS_MANIFEST)} is missing or damaged", records)
            else:
                expected += (_Expected(folder, file, sizes, records) for file in files)

        total = sum(one.file.size for one in expected)
        for one, fault in zip(expected, self._store.for_each(_Expected.fault, expected), strict=True):
            self.files, self.size = self.files + 1, self.size + one.file.size
            self._observer.progress(Progress(f"Checking {manifest.name}", self.size, total, "bytes"))
            if fault:
                yield self._damage(fault, one.use, one.file.path)

    def _look_at(self, key: str) -> tuple[Shard | None, dict[str, int]]:
        try:
            return load_shard(self._store, key), shard_folder(self._store, key).sizes()
        except (MissingFile, DamagedManifest):
            return None, {}

    def _ledger_faults(self) -> Iterator[str]:
        manifest = self._manifest
        for unit, amount in manifest.ledger.imbalances.items():
            yield f"its ledger is off by {amount:,} {unit}"
        if manifest.splits and manifest.kind != "export":
            for unit in ("documents", "tokens"):
                held = sum(getattr(split, unit) for split in manifest.splits.values())
                if held != (out := manifest.ledger.accounts[unit].out):
                    yield f"its ledger gives out {out:,} {unit}, but its splits hold {held:,}"

    def _damage(self, message: str, use: ShardUse | RecordsUse | None = None, file: str | None = None) -> Damage:
        name, version = self._manifest.name, self._manifest.version
        if use is None:
            return Damage(name, version, message)
        if isinstance(use, RecordsUse):
            return Damage(
                name, version, f"{message} (the records of {use.file})", file=file, records=f"{use.top}/{use.key}"
            )
        return Damage(name, version, f"{message} (the shard of {use.file})", use.key, file)
