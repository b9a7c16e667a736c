"""Many small text files are listed as few bundles, each of which is one shard and one partition."""

from __future__ import annotations

import json
import zlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import groupby
from typing import TypeVar

import numpy as np
import xxhash

from pretok_dagster.core.keys import checksum
from pretok_dagster.io.location import Location
from pretok_dagster.reading.raw_file import RawFile
from pretok_dagster.recipe.file_names import format_and_compression
from pretok_dagster.store.places import Places, bundle_name

SMALL_BYTES = 2**20
FEW_FILES = 100
"""Up to this many small files keep a shard each."""
_SHARE = 1 / 100
_MEMBERS = (16, 384)
"""A bundle holds at most `_SHARE` of the small files, within these bounds. One new file can touch twice as many."""
_REQUESTS_AT_ONCE = 16
T = TypeVar("T")


@dataclass(frozen=True, slots=True, kw_only=True)
class Bundle(RawFile):
    """Neighbours in a listing. A name is `folder` and then a path. `location` is that of the first.

    They are kept compressed, so that a million files cost some tens of megabytes and travel cheaply.
    """

    folder: str
    count: int
    packed: bytes = field(repr=False)

    @property
    def members(self) -> list[RawFile]:
        options = self.location.storage_options
        return [
            RawFile(
                self.split,
                self.folder + path,
                Location(url, options),
                self.format,
                format_and_compression(path)[1],
                size,
                signature,
                changed_at,
                path,
            )
            for path, url, size, signature, changed_at in self._unpacked()
        ]

    @property
    def places(self) -> Places:
        return Places(self.name, [path for path, *_ in self._unpacked()])

    def _unpacked(self) -> list[list]:
        return json.loads(zlib.decompress(self.packed))


def bundled(files: Sequence[RawFile]) -> list[RawFile]:
    """The same files in the same order, with bundles in place of the small ones if those are many."""
    small = sum(_home(file) is not None for file in files)
    if small <= FEW_FILES:
        return list(files)
    most = float(np.clip(small * _SHARE, *_MEMBERS))
    listed: list[RawFile] = []
    for home, neighbours in groupby(files, _home):
        if home is None:
            listed += neighbours
            continue
        run = list(neighbours)
        listed += (as_one(run[first:end]) for first, end in _cut([file.path or "" for file in run], most))
    return listed


def as_one(files: Sequence[RawFile]) -> RawFile:
    """Of small neighbours."""
    first, paths = files[0], [file.path or "" for file in files]
    if len(files) == 1:
        return first
    rows = json.dumps([[file.path, file.location.url, file.size, file.signature, file.changed_at] for file in files])
    folder = first.name.removesuffix(paths[0])
    return Bundle(
        split=first.split,
        name=bundle_name(folder, paths),
        location=first.location,
        format=first.format,
        compression=None,
        size=sum(file.size for file in files),
        signature=checksum(json.dumps([paths, [file.signature for file in files]]).encode()),
        changed_at=max(file.changed_at for file in files),
        folder=folder,
        count=len(files),
        packed=zlib.compress(rows.encode(), 1),
    )


def for_each(function: Callable[[RawFile], T], files: Sequence[RawFile]) -> Iterator[T]:
    """`map`, side by side where each request has latency."""
    if files[0].location.is_local:
        yield from map(function, files)
        return
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as threads:
        for first in range(0, len(files), _REQUESTS_AT_ONCE):
            yield from threads.map(function, files[first : first + _REQUESTS_AT_ONCE])


def _home(file: RawFile) -> tuple[str, str, str] | None:
    """What the files of one bundle share, or None for a file that stays alone."""
    if file.path and file.size < SMALL_BYTES and file.signature and file.name.endswith(file.path):
        return file.split, file.format, file.name.removesuffix(file.path)
    return None


def _cut(paths: list[str], most: float) -> Iterator[tuple[int, int]]:
    """A stretch that is too long is cut before the path of least hash. So a new path moves only the cuts near it.

    Each stretch rounds `most` by a threshold of its own, so that not all are cut anew at once as the tree grows.
    """
    hashes = np.array([xxhash.xxh3_64_intdigest(path.encode()) for path in paths], np.uint64)
    stretches = [(0, len(paths))]
    while stretches:
        first, end = stretches.pop()
        if end - first + int(hashes[first]) % 1024 / 1024 <= most:
            yield first, end
        else:
            cut = first + 1 + int(hashes[first + 1 : end].argmin())
            stretches += [(cut, end), (first, cut)]
