"""The store's files, on a disk or on object storage. A file appears whole or not at all."""

from __future__ import annotations

import datetime
import errno
import io
import os
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, NamedTuple, TypeVar

import pyarrow as pa
import xxhash

from pretok_dagster.core.errors import StoreError
from pretok_dagster.core.keys import checksum
from pretok_dagster.io.location import HTTP_PROTOCOLS, Location, explain_access_fault, is_access_fault, raise_alone
from pretok_dagster.io.range_file import RangeFile
from pretok_dagster.io.retries import is_transient, with_retries
from pretok_dagster.io.syncing import start_writeback, sync_batch, sync_folders, sync_path

SCRATCH = "scratch"
SCRATCH_PREFIX = "pretok-"
_REQUESTS_AT_ONCE = 16
_CHUNK_BYTES = 4 * 2**20
UPLOAD_SECONDS = 90
_SLOWEST_BYTES_A_SECOND = 100_000
T = TypeVar("T")
R = TypeVar("R")


def scratch_name() -> str:
    return SCRATCH_PREFIX + uuid.uuid4().hex


class MissingFile(StoreError):
    pass


class Footer(NamedTuple):
    """The end of a Parquet part, from byte `start` on. It holds the checksums of the row groups."""

    start: int
    checksum: str


@dataclass(frozen=True)
class StoredFile:
    """`path` starts at the folder of the manifest that lists it."""

    path: str
    size: int
    checksum: str
    footer: Footer | None = None

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> Any:
        """Manifests leave out an absent footer. pydantic is imported only here, as a training job may not have it."""
        from pydantic_core.core_schema import wrap_serializer_function_ser_schema

        def without_absent_footer(file: StoredFile, serialize: Callable[[StoredFile], dict[str, Any]]) -> Any:
            return {name: value for name, value in serialize(file).items() if value is not None}

        schema = handler(source)
        handler.resolve_ref_schema(schema)["serialization"] = wrap_serializer_function_ser_schema(without_absent_footer)
        return schema


class NewFile(io.RawIOBase):
    """A stream that keeps the size and checksum of what passes through it."""

    def __init__(self, path: str, stream: IO[bytes]) -> None:
        self._path = path
        self._stream = stream
        self._hash = xxhash.xxh3_128()
        self._size = 0

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._hash.update(data)
        written = self._stream.write(data)
        self._size += written
        return written

    def tell(self) -> int:
        return self._size

    def rename(self, path: str) -> None:
        """For a name that depends on the content."""
        self._path = path

    @property
    def stored(self) -> StoredFile:
        return StoredFile(self._path, self._size, self._hash.hexdigest())


@dataclass(frozen=True)
class Folder:
    """The store, or a folder in it: `store / "shards"`. Travels to workers."""

    root: Location
    prefix: str = ""

    def __truediv__(self, name: str) -> Folder:
        return Folder(self.root, f"{self.prefix}{name}/")

    def __str__(self) -> str:
        return str(self.locate(""))

    def locate(self, path: str) -> Location:
        inside = f"{self.prefix}{path}".rstrip("/")
        return self.root / inside if inside else self.root

    def read(self, path: str, start: int | None = None, end: int | None = None) -> bytes:
        if end is not None and end <= (start or 0):
            return b""  # S3 answers an empty range with the whole file.
        with self._doing("read", path) as (fs, full):
            return with_retries(fs.cat_file)(full, start=start, end=end)

    def buffer(self, path: str, start: int | None = None, end: int | None = None) -> pa.Buffer:
        """As `read`, but a local file is mapped, so that what is not used is never read."""
        if not self.root.is_local:
            return pa.py_buffer(self.read(path, start, end))
        with self._doing("read", path) as (_, full), pa.memory_map(full) as mapped:
            return mapped.read_buffer()[start:end]

    def checked(self, file: StoredFile) -> pa.Buffer:
        """A whole file, which must have its checksum: damage never passes into what is built from it."""
        if checksum(data := self.buffer(file.path)) != file.checksum:
            raise self.damaged(file.path, "its checksum differs")
        return data

    def is_intact(self, file: StoredFile) -> bool:
        """Whether a file of the right size has its checksum. Memory stays flat."""
        digest = xxhash.xxh3_128()
        for start in range(0, file.size, _CHUNK_BYTES):
            digest.update(self.read(file.path, start, min(file.size, start + _CHUNK_BYTES)))
        return digest.hexdigest() == file.checksum

    def read_table(self, file: StoredFile) -> pa.Table:
        """Of an Arrow IPC file."""
        return pa.ipc.open_file(self.checked(file), options=pa.ipc.IpcReadOptions(use_threads=False)).read_all()

    @contextmanager
    def open(self, path: str) -> Iterator[IO[bytes]]:
        """For reading pieces of a large file. Little more is fetched than is asked for."""
        with self._doing("read", path) as (fs, full):
            raw = io.FileIO(full) if self.root.is_local else RangeFile(self.locate(path), with_retries(fs.size)(full))
            with io.BufferedReader(raw) as stream:
                yield stream

    @contextmanager
    def create(self, path: str, durable: bool = False) -> Iterator[NewFile]:
        """The file appears when the block ends without an error, in one rename or one upload.

        It outlasts a power cut if it is `durable`, or once it has been through `sync`.
        """
        with self._doing("write", path):
            scratch = Path((self.root / SCRATCH).url if self.root.is_local else tempfile.gettempdir())
            scratch.mkdir(parents=True, exist_ok=True)
            draft = scratch / scratch_name()
            try:
                with draft.open("wb") as stream:
                    file = NewFile(path, stream)
                    yield file
                    if self.root.is_local and not self.prefix.startswith(f"{SCRATCH}/"):
                        start_writeback(stream)
                fs, full = self.locate(file.stored.path).resolve()
                if self.root.is_local:
                    self._move_in(draft, Path(full), durable)
                else:
                    _upload(fs, draft, full)
            finally:
                draft.unlink(missing_ok=True)

    def _move_in(self, draft: Path, target: Path, durable: bool) -> None:
        # The file that is replaced may be on disk and relied on, as when two builds make one shard.
        if durable or target.exists():
            sync_path(draft)
        target.parent.mkdir(parents=True, exist_ok=True)
        os.replace(draft, target)
        if durable:
            sync_folders([target], Path(self.root.url))

    def sync(self, paths: Iterable[str]) -> None:
        """Forces these files to disk, in one batch. An upload that has ended needs nothing more."""
        if self.root.is_local and (files := [Path(self.locate(path).url) for path in paths]):
            with self._doing("write", ""):
                sync_batch(files)
                sync_folders(files, Path(self.root.url))

    def write(self, path: str, data: Any, durable: bool = False) -> StoredFile:
        with self.create(path, durable) as file:
            file.write(data)
        return file.stored

    def write_table(self, path: str, schema: pa.Schema, batches: Iterable[pa.Table | pa.RecordBatch]) -> StoredFile:
        """As a compressed Arrow IPC file."""
        options = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
        with self.create(path) as file, pa.ipc.new_file(file, schema, options=options) as writer:
            for batch in batches:
                writer.write(batch)
        return file.stored

    def sizes(self) -> dict[str, int]:
        """Every file below this folder, from one listing."""
        with self._doing("list", "") as (fs, full):
            found = with_retries(fs.find)(full, detail=True)
        sizes = {path[len(full.rstrip("/")) + 1 :]: info["size"] for path, info in found.items()}
        # With nothing below it, `find` gives the path itself. Some tools mark a folder with a key that ends in a slash.
        return {path: size for path, size in sizes.items() if path and not path.endswith("/")}

    def modified(self, path: str) -> datetime.datetime:
        with self._doing("read", path) as (fs, full):
            return with_retries(fs.modified)(full).astimezone(datetime.UTC)

    def names(self) -> list[str]:
        """The files and folders directly in this folder."""
        try:
            with self._doing("list", "") as (fs, full):
                paths = {path.rstrip("/") for path in with_retries(fs.ls)(full, detail=False)} - {full.rstrip("/")}
            return sorted(path.rpartition("/")[2] for path in paths)
        except MissingFile:
            return []

    def remove(self, path: str = "") -> None:
        """A file, or a folder with all that it holds. What is not there is no fault."""
        with suppress(MissingFile), self._doing("remove", path) as (fs, full):
            # fsspec's `rm` takes brackets for a glob, and s3fs's says nothing of the keys that it may not delete.
            if not self.root.is_local:
                list(self.for_each(with_retries(fs.rm_file), with_retries(fs.find)(full)))
            elif os.path.isdir(full):
                shutil.rmtree(full)
            else:
                os.remove(full)

    def for_each(self, function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        """`map`, for a function that makes small requests to this store: side by side where those have latency."""
        if self.root.is_local:
            yield from map(function, items)
        else:
            with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as threads:
                yield from threads.map(function, items)

    def damaged(self, path: str, cause: str) -> StoreError:
        return StoreError(f"{self.locate(path)} is damaged: {cause}. Run `pretok verify --repair`.")

    @contextmanager
    def _doing(self, verb: str, path: str) -> Iterator[tuple[Any, str]]:
        location = self.locate(path)
        if location.protocol in HTTP_PROTOCOLS:
            raise StoreError(f"The store cannot be at {self.root}: HTTP only serves sources. Use a folder or s3://.")
        try:
            yield location.resolve()
        except Exception as error:
            if not is_access_fault(error):
                raise
            if isinstance(error, FileNotFoundError) and verb != "write" and not is_transient(error):
                raise_alone(MissingFile(f"{location} is missing. Run `pretok build` to build it again."))
            # A remote store's drafts are on a disk too.
            if isinstance(error, OSError) and (self.root.is_local or error.errno == errno.ENOSPC):
                place = "the store's" if self.root.is_local else f"the temporary folder's ({tempfile.gettempdir()})"
                why = f"{error.strerror or error}. Check {place} space and permissions, then run again; "
                why += "finished work is kept."
            else:
                why = explain_access_fault(error)
            raise_alone(StoreError(f"Cannot {verb} {location}: {why}"))


def _upload(fs: Any, draft: Path, path: str) -> None:
    """aiohttp's clock starts only once a body is sent, so it would wait for ever for a server that takes none."""
    seconds = UPLOAD_SECONDS + draft.stat().st_size / _SLOWEST_BYTES_A_SECOND
    with_retries(fs.put_file)(str(draft), path, **({"timeout": seconds} if fs.async_impl else {}))
