"""Parquet parts whose every byte is checked before it is decoded.

A part's footer lists where each row group ends and the checksum of its bytes, and the manifest has the footer's
checksum. So a reader fetches only the row groups that it wants, and a manifest's entry stays small.
"""

from __future__ import annotations

import bisect
import io
import json
from collections.abc import Iterable
from dataclasses import replace
from itertools import accumulate
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
import xxhash

from pretok_dagster.core.keys import checksum
from pretok_dagster.io.folder import Folder, Footer, NewFile, StoredFile

_CHECKSUMS_KEY = "pretok.row_groups"


class _Section(NamedTuple):
    """A stretch of a file. It starts where the one before it ends."""

    end: int
    checksum: str


def write_parquet_part(
    folder: Folder,
    path: str,
    schema: pa.Schema,
    row_groups: Iterable[pa.Table],
    compression: str | dict[str, str] = "zstd",
) -> StoredFile:
    """Each table becomes one row group. Any worker may call this. The result goes into the manifest's `files`."""
    with folder.create(path) as file:
        sink = _SectionWriter(file)
        # Dictionaries and statistics cost more time on token ids than they save space.
        with pq.ParquetWriter(
            sink, schema, compression=compression, use_dictionary=False, write_statistics=False
        ) as writer:
            sections = []
            for table in row_groups:
                writer.write_table(table, row_group_size=max(1, len(table)))
                sections.append(sink.end_section())
            writer.add_key_value_metadata({_CHECKSUMS_KEY: json.dumps(sections, separators=(",", ":"))})
        footer = Footer(sections[-1].end if sections else 0, sink.end_section().checksum)
    return replace(file.stored, footer=footer)


class ParquetPart:
    """Opening one reads its footer. Threads may share it. `firsts` has each group's first row, and then the count."""

    def __init__(self, folder: Folder, file: StoredFile) -> None:
        self._folder, self._path = folder, file.path
        self._whole: pa.Buffer | None = None
        if file.footer:
            footer = _read_checked(folder, file.path, file.footer.start, _Section(file.size, file.footer.checksum))
            self._metadata = pq.read_metadata(pa.BufferReader(footer))
            listed = json.loads(self._metadata.metadata[_CHECKSUMS_KEY.encode()])
            self._sections = [*(_Section(*one) for one in listed), _Section(file.size, file.footer.checksum)]
        else:  # Early parts have only the checksum of the whole file.
            self._whole = folder.checked(file)
            self._metadata = pq.read_metadata(pa.BufferReader(self._whole))
        groups = map(self._metadata.row_group, range(self._metadata.num_row_groups))
        self.firsts = [0, *accumulate(group.num_rows for group in groups)]

    def read(self, group: int, schema: pa.Schema) -> pa.Table:
        """Some columns of a row group. Raises `StoreError` rather than decode a damaged byte."""
        if self._whole is None:
            source = _SectionReader(self._folder, self._path, self._sections)
        else:
            source = pa.BufferReader(self._whole)
        # Arrow reads ahead on its own threads. One that holds Python's bytes at exit aborts the process.
        parquet = pq.ParquetFile(source, metadata=self._metadata, pre_buffer=False)
        return parquet.read_row_group(group, schema.names, use_threads=False).select(schema.names).cast(schema)


def _read_checked(folder: Folder, path: str, start: int, section: _Section) -> bytes:
    data = folder.read(path, start, section.end)
    if checksum(data) != section.checksum:
        raise folder.damaged(path, f"bytes {start:,} to {section.end:,} fail their checksum")
    return data


class _SectionWriter(io.RawIOBase):
    def __init__(self, file: NewFile) -> None:
        self._file = file
        self._hash = xxhash.xxh3_128()

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._hash.update(data)
        return self._file.write(data)

    def end_section(self) -> _Section:
        section = _Section(self._file.tell(), self._hash.hexdigest())
        self._hash.reset()
        return section


class _SectionReader(io.RawIOBase):
    """Serves each read from whole, checked sections, and keeps the last of them."""

    def __init__(self, folder: Folder, path: str, sections: list[_Section]) -> None:
        self._folder = folder
        self._path = path
        self._sections = sections
        self._size = sections[-1].end
        self._position = 0
        self._held_start, self._held = 0, b""

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def read(self, size: int = -1) -> bytes:
        end = self._size if size < 0 else min(self._position + size, self._size)
        pieces = []
        while self._position < end:
            self._hold(self._position)
            pieces.append(self._held[self._position - self._held_start : end - self._held_start])
            self._position += len(pieces[-1])
        return b"".join(pieces)

    def _hold(self, position: int) -> None:
        if not self._held_start <= position < self._held_start + len(self._held):
            number = bisect.bisect_right(self._sections, position, key=lambda section: section.end)
            start = self._sections[number - 1].end if number else 0
            self._held_start, self._held = start, _read_checked(self._folder, self._path, start, self._sections[number])
