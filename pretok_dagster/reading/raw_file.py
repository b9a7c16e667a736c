"""One input file, as listed."""

from __future__ import annotations

from dataclasses import dataclass

from pretok_dagster.io.location import Location
from pretok_dagster.store.places import Places


@dataclass(frozen=True, slots=True)
class RawFile:
    """`name` is what messages, partitions and provenance call the file. It holds no secret and no revision: the path
    from the recipe's folder, the URL, or the path within a Hub dataset. Within a source, one name is one file.

    `signature` is what the file system says of it (size, mtime, ctime and inode; or the ETag), and is empty where it
    says nothing to rely on. `changed_at` is when the file was last written, as a Unix time, or 0 if that is unknown.
    `format` and `compression` come from the source's `format` and the file's extensions. `path` is the place of a text
    file below the folder or glob that it was found by. `copy` is where on this machine its readers share one download.
    """

    split: str
    name: str
    location: Location
    format: str
    compression: str | None
    size: int
    signature: str
    changed_at: float
    path: str | None = None
    copy: str | None = None

    @property
    def members(self) -> list[RawFile]:
        """The real files. Only a bundle has others than itself."""
        return [self]

    @property
    def places(self) -> Places:
        return Places(self.name)
