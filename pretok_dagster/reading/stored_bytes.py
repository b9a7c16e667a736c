"""A file's bytes as they are stored. Remote ones come in large requests; a broken one resumes where it ended."""

import io
import os
import shutil
from dataclasses import replace
from typing import Any

import filelock

from pretok_dagster.io.location import HTTP_PROTOCOLS, Location
from pretok_dagster.io.range_file import RangeFile
from pretok_dagster.io.retries import with_retries
from pretok_dagster.reading.faults import changed
from pretok_dagster.reading.hub.client import Snapshot
from pretok_dagster.reading.raw_file import RawFile
from pretok_dagster.reading.signatures import PINNED

REQUEST_BYTES = 16 * 2**20


def open_stored(file: RawFile) -> io.BufferedReader:
    if file.location.is_local:
        return open(file.location.url, "rb")
    if file.copy:
        with filelock.FileLock(f"{file.copy}.lock"):
            if not os.path.exists(file.copy):
                with open_stored(replace(file, copy=None)) as remote, open(f"{file.copy}.part", "wb") as local:
                    shutil.copyfileobj(remote, local, 2**20)
                os.replace(local.name, file.copy)
        return open(file.copy, "rb")
    if file.location.protocol in HTTP_PROTOCOLS:
        return io.BufferedReader(_HttpFile(file))
    ranges = _HubFile if file.signature.startswith(PINNED) else RangeFile
    return io.BufferedReader(ranges(file.location, file.size), max(1, min(REQUEST_BYTES, file.size)))


class _HubFile(RangeFile):
    def __init__(self, location: Location, size: int) -> None:
        super().__init__(location, size)
        self._snapshot, self._path = Snapshot.holding(location)

    def _download(self, start: int, end: int) -> bytes:
        return self._snapshot.download(self._path, start, end)


class _HttpFile(RangeFile):
    """One request streams to the file's end. A server that ignores `Range` sends it all again to resume."""

    _stream: Any = None

    def __init__(self, file: RawFile) -> None:
        super().__init__(file.location, file.size)
        self._file = file
        self._streamed = 0
        self._version: str | None = None
        self._takes_ranges = False
        with_retries(self._request)()

    def seekable(self) -> bool:
        # A buffered reader asks only when told to seek.
        return self._takes_ranges and self._size > 0

    def close(self) -> None:
        self._hang_up()
        super().close()

    @with_retries
    def _fetch(self, count: int) -> bytes:
        if 0 < self._size <= self._position:
            return b""
        try:
            if self._stream is None or not 0 <= self._position - self._streamed <= REQUEST_BYTES // 16:
                self._request()
            while self._streamed < self._position:
                if not self._receive(self._position - self._streamed):
                    raise changed()
            return self._receive(count)
        except BaseException:
            self._hang_up()
            raise

    def _receive(self, count: int) -> bytes:
        data = self._stream.read(count)
        if not data and self._streamed < self._size:
            raise ConnectionError("the server ended the download early")
        self._streamed += len(data)
        return data

    def _request(self) -> None:
        self._hang_up()
        headers = {"Accept-Encoding": "identity"}
        if self._size:
            headers["Range"] = f"bytes={self._position}-"
        self._stream = self._file_system.open(
            self._path,
            block_size=0,
            size=self._size or 1,  # any size saves fsspec a request
            headers=headers,
            read_bufsize=2**20,
            # Some servers call a .gz file's own compression a content encoding.
            auto_decompress=self._file.compression is None,
        )
        response = self._stream.r
        self._takes_ranges = response.status == 206
        self._streamed = self._position if self._takes_ranges else 0
        version = response.headers.get("ETag") or response.headers.get("Last-Modified")
        if self._version not in (None, version):
            raise changed()
        self._version = version

    def _hang_up(self) -> None:
        if self._stream is not None:
            self._stream.close()
            self._stream = None
