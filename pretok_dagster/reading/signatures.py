"""What a file system says of a file, in the same words from a listing as from a stat."""

import os
from collections.abc import Mapping
from datetime import datetime
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple

from pretok_dagster.core.keys import key_of
from pretok_dagster.io.location import Location
from pretok_dagster.io.retries import with_retries

PINNED = "pinned:"
"""Begins the signature of a file at a Hub commit, which cannot change. Git's hash of its content follows."""

_AT = " at "
_TAG_KEYS = ("ETag", "etag", "md5Hash", "blob_id")
_TIME_KEYS = ("LastModified", "Last-Modified", "last_modified", "mtime", "updated", "created")
_FINE_TICK_SECONDS = 0.02
_COARSE_TICK_SECONDS = 2.0


class Status(NamedTuple):
    """Until `settled_at`, a rewrite could fall into the same tick of the clock and leave `signature` as it is.

    `inode` is the same for a local file and every link to it. It holds on this machine only.
    """

    size: int
    signature: str
    changed_at: float
    settled_at: float = 0
    inode: tuple[int, int] | None = None


def stat(location: Location) -> Status:
    if location.is_local:
        return local_status(os.stat(location.url))
    file_system, path = location.resolve()
    return remote_status(with_retries(file_system.info)(path))


def local_status(found: os.stat_result) -> Status:
    signature = f"{found.st_size}:{found.st_mtime_ns}:{found.st_ctime_ns}:{found.st_ino}"
    # An mtime can be set to the future; a ctime cannot.
    changed_at = min(found.st_mtime, found.st_ctime)
    # A file system that has no inodes gives 0.
    inode = (found.st_dev, found.st_ino) if found.st_ino else None
    return Status(found.st_size, signature, changed_at, _next_tick(found.st_ctime), inode)


def is_same_version(status: Status, listed_signature: str) -> bool:
    """On a mount such as gcsfuse, each machine numbers the inodes in its own way, so a worker cannot compare them."""
    if status.inode:
        return status.signature.rpartition(":")[0] == listed_signature.rpartition(":")[0]
    return status.signature in (listed_signature, listed_signature.rpartition(_AT)[0])


def signature_at(signature: str, location: Location) -> str:
    """For a file whose name has a variable in place of part of its URL, and so may stand for another file tomorrow."""
    return signature and f"{signature}{_AT}{key_of(location.name_from(''))[:8]}"


def remote_status(info: Mapping[str, Any]) -> Status:
    size = info.get("size") or 0
    changed_at = next((_unix_time(info[key]) for key in _TIME_KEYS if info.get(key)), 0)
    if tag := next((str(info[key]).strip('"') for key in _TAG_KEYS if info.get(key)), None):
        return Status(size, f"{size}:{tag}", changed_at)
    return Status(size, f"{size}:{changed_at}" if changed_at else "", changed_at, _next_tick(changed_at))


def _next_tick(moment: float) -> float:
    return moment + (_FINE_TICK_SECONDS if moment % 1 else _COARSE_TICK_SECONDS)


def _unix_time(moment: datetime | str | float) -> float:
    if isinstance(moment, str):
        try:
            moment = datetime.fromisoformat(moment) if moment[0].isdigit() else parsedate_to_datetime(moment)
        except ValueError:
            return 0
    return moment.timestamp() if isinstance(moment, datetime) else float(moment)
