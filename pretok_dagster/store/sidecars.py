"""The files beside an output's rows that say where each came from, and what was left out.

Store format 2 has one for each part or span, so a reader opens only those that it needs. Format 1 has one of each kind
for the whole output. The folders' names have a `-`, which no split's can.
"""

from __future__ import annotations

from collections.abc import Iterator

import pyarrow as pa

from pretok_dagster.io.folder import Folder, StoredFile
from pretok_dagster.store.catalog import files_about
from pretok_dagster.store.manifest import Manifest
from pretok_dagster.store.spans import Span

_BY_ROW, _BY_DOCUMENT = "provenance-by-row", "provenance-by-document"
_LEFT_OUT, _SELECTION = "left-out", "selected-documents"
_FORMAT_1 = {
    _BY_ROW: "provenance.arrow",
    _BY_DOCUMENT: "provenance.arrow",
    _LEFT_OUT: "left_out.arrow",
    _SELECTION: "selection.arrow",
}


def provenance_path(part: str) -> str:
    return f"{_BY_ROW}/{part.removesuffix('.parquet')}.arrow"


def placements_path(span: Span) -> str:
    return f"{_BY_DOCUMENT}/{span.name}"


def left_out_path(span: Span) -> str:
    return f"{_LEFT_OUT}/{span.name}"


def selection_path(split: str, number: int) -> str:
    return f"{_SELECTION}/{split}/{number:06}.arrow"


def provenance_file(manifest: Manifest, part: str) -> StoredFile:
    """The one that has the slices of a part's rows."""
    return _whole(manifest, _BY_ROW) or manifest.file(provenance_path(part))


def placement_files(manifest: Manifest, documents: range) -> list[StoredFile]:
    """Those that may have slices of these documents."""
    return _about(manifest, _BY_DOCUMENT, documents)


def left_out_files(manifest: Manifest, documents: range | None = None) -> list[StoredFile]:
    return _about(manifest, _LEFT_OUT, documents)


def selection_files(manifest: Manifest) -> list[StoredFile]:
    return _about(manifest, _SELECTION, None)


def batches(folder: Folder, file: StoredFile) -> Iterator[pa.RecordBatch]:
    reader = pa.ipc.open_file(folder.checked(file))
    return map(reader.get_batch, range(reader.num_record_batches))


def _whole(manifest: Manifest, kind: str) -> StoredFile | None:
    return next((file for file in manifest.files if file.path == _FORMAT_1[kind]), None)


def _about(manifest: Manifest, kind: str, documents: range | None) -> list[StoredFile]:
    if whole := _whole(manifest, kind):
        return [whole]
    files = manifest.files_in(kind)
    return files if documents is None else files_about(files, documents.start, documents.stop)
