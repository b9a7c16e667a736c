"""Makes the signatures of each file's records, once, and finds those of a span's documents among them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, groupby

import numpy as np
import pyarrow as pa

from pretok_dagster.core.errors import StoreError
from pretok_dagster.curation import likeness, minhash
from pretok_dagster.curation.likeness import Signed
from pretok_dagster.executor.base import Executor
from pretok_dagster.io.folder import Folder, MissingFile
from pretok_dagster.records.items import ItemReader, Parsed
from pretok_dagster.records.stripes import Stripe, run_in_stripes
from pretok_dagster.store.catalog import Index, Span, SpanPart
from pretok_dagster.store.manifest import DamagedManifest
from pretok_dagster.store.shards import ShardUse
from pretok_dagster.store.signatures import (
    SIGNATURES_MANIFEST,
    FileSignatures,
    SignaturePart,
    signatures_folder,
    signatures_name,
)
from pretok_dagster.tokenizing.item_texts import ItemTexts

_RECORDS_PER_PART = 2**15
_FOLDERS = signatures_folder(minhash.METHOD_VERSION, "")


@dataclass(frozen=True)
class Signatures:
    """`folders` says where in the store each source's are."""

    folders: dict[str, str]

    @classmethod
    def of(cls, texts: Mapping[str, ItemTexts]) -> Signatures:
        return cls({source: signatures_folder(minhash.METHOD_VERSION, its.key) for source, its in texts.items()})

    def folder(self, store: Folder, source: str, shard_key: str) -> Folder:
        return store / self.folders[source] / signatures_name(shard_key)

    def whole(self, store: Folder, executor: Executor, sources: Mapping[str, list[ShardUse]]) -> Signatures:
        """Less the sources of which the store lacks any that today's method made."""
        folders = {name: path for name, path in self.folders.items() if path.startswith(_FOLDERS)}
        lacking = {
            source for source, _ in self.missing(store, executor, {name: sources[name] for name in folders}).values()
        }
        return Signatures({name: path for name, path in folders.items() if name not in lacking})

    def missing(
        self, store: Folder, executor: Executor, sources: Mapping[str, list[ShardUse]]
    ) -> dict[Folder, tuple[str, ShardUse]]:
        """The files that have no sound signatures yet, by the folder for them."""
        files = {
            self.folder(store, source, use.key): (source, use)
            for source, uses in sources.items()
            for use in uses
            if use.documents
        }
        sizes = [use.documents * minhash.SIGNATURE.byte_width for _, use in files.values()]
        are_stored = executor.map("Looking for signatures", _is_stored, files, sizes, "")
        return {
            folder: file for (folder, file), is_stored in zip(files.items(), are_stored, strict=True) if not is_stored
        }

    def read(self, span: Span, parts: Sequence[SpanPart], index: Index, chosen: np.ndarray) -> Signed:
        """Those of some of a span's documents, which are in order."""
        whole, of_parts = np.zeros((len(chosen), minhash.BINS), "<u2"), None
        for key, group in groupby(parts, key=lambda part: part.key):
            its_parts = list(group)
            first, end = chosen.searchsorted([its_parts[0].first - span.first, its_parts[-1].end - span.first])
            folder, documents = self.folder(span.catalog.store, span.source, key), chosen[first:end]
            for rows, found in _look_up(folder, index.line[documents], index.hash[documents, 0]) if end > first else ():
                whole[first + rows] = found.whole
                if found.parts is not None:
                    of_parts = np.zeros(len(chosen), likeness.PARTS) if of_parts is None else of_parts
                    of_parts[first + rows] = found.parts
        return Signed(whole, of_parts)


def _look_up(folder: Folder, lines: np.ndarray, contents: np.ndarray) -> Iterator[tuple[np.ndarray, Signed]]:
    """A file has signatures for records that gave no document too, so they are found by content."""
    is_missing, first, last = np.ones(len(lines), bool), lines.min(), lines.max()
    for part in FileSignatures.load(folder, SIGNATURES_MANIFEST).parts:
        if part.first_line <= last and first <= part.last_line:
            table = folder.read_table(part.file)
            stored = table["content"].to_numpy()
            asked = np.flatnonzero((part.first_line <= lines) & (lines <= part.last_line))
            places = np.minimum(stored.searchsorted(contents[asked]), len(stored) - 1)
            is_found = stored[places] == contents[asked]
            yield asked[is_found], Signed.from_arrow(table).take(places[is_found])
            is_missing[asked[is_found]] = False
    if is_missing.any():
        raise StoreError(f"{folder} has no signature for line {lines[is_missing][0]}. Delete it, and build again.")


@dataclass(frozen=True)
class Signer:
    """`texts` is by source. `reopen` gives the raw file behind one of a source's shards."""

    store: Folder
    texts: Mapping[str, ItemTexts]
    executor: Executor
    reopen: Callable[[str, ShardUse], Stripe]

    def sign(self, sources: Mapping[str, list[ShardUse]]) -> Signatures:
        """Reads each file that has no sound signatures yet."""
        signatures = Signatures.of(self.texts)
        tasks = [
            _Sign(folder, self.texts[source], self.reopen(source, use))
            for folder, (source, use) in signatures.missing(self.store, self.executor, sources).items()
        ]
        for task, stripes in run_in_stripes(self.executor, "Making signatures", _Sign.run, tasks):
            parts = sorted(chain(*stripes), key=lambda part: (part.first_line, part.file.path))
            FileSignatures(parts=parts).save(task.folder, SIGNATURES_MANIFEST)
        return signatures


def _is_stored(folder: Folder) -> bool:
    try:
        return all(folder.is_intact(part.file) for part in FileSignatures.load(folder, SIGNATURES_MANIFEST).parts)
    except (MissingFile, DamagedManifest):
        return False


@dataclass(frozen=True)
class _Sign:
    folder: Folder
    texts: ItemTexts
    stripe: Stripe

    def run(self) -> list[SignaturePart]:
        return list(self._parts(ItemReader(self.texts.options)))

    def _parts(self, reader: ItemReader) -> Iterator[SignaturePart]:
        for block in reader.read(self.stripe):
            texts = self.texts.of(reader, block)
            for first in range(0, len(texts), _RECORDS_PER_PART):
                some = slice(first, first + _RECORDS_PER_PART)
                yield self._write(reader, block.accepted[some], Signed.of(texts[some]))

    def _write(self, reader: ItemReader, records: list[Parsed], signed: Signed) -> SignaturePart:
        """Under a name that holds its checksum, so that no attempt can spoil another's."""
        hashes = b"".join(reader.identity(record).hash() for record in records)
        contents = np.frombuffer(hashes, "<u8")[::2]
        order, lines = np.argsort(contents), [record.line for record in records]
        table = pa.table({"content": contents[order], **signed.take(order).columns()})
        with self.folder.create("part") as file:
            with pa.ipc.new_file(file, table.schema) as writer:
                writer.write_table(table)
            file.rename(f"{file.stored.checksum[:16]}.arrow")
        return SignaturePart(first_line=min(lines), last_line=max(lines), file=file.stored)
