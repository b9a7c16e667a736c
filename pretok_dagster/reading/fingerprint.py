"""A file's identity: the hash of its bytes, and the check that they are still the ones listed."""

import time

import xxhash

from pretok_dagster.core.keys import key_of
from pretok_dagster.reading.faults import blaming, changed
from pretok_dagster.reading.listing.bundles import Bundle, for_each
from pretok_dagster.reading.raw_file import RawFile
from pretok_dagster.reading.signatures import PINNED, Status, is_same_version, stat
from pretok_dagster.reading.stored_bytes import open_stored

_BUFFER_BYTES = 2**18
_LONGEST_WAIT_SECONDS = 2.0


def fingerprint(file: RawFile) -> str:
    return content_of(file, hashes_of(file))


def hashes_of(file: RawFile) -> str:
    """Of its members, parted by spaces. They may be remembered against `file.signature`, unless that is empty."""
    return " ".join(for_each(_hash, file.members)) if isinstance(file, Bundle) else _hash(file)


def content_of(file: RawFile, hashes: str) -> str:
    return key_of([file.places.paths, hashes]) if isinstance(file, Bundle) else hashes


def _hash(file: RawFile) -> str:
    """The xxh3-128 of the stored bytes."""
    if file.signature.startswith(PINNED):
        # The Hub has hashed the bytes already, which saves a download.
        return xxhash.xxh3_128_hexdigest(file.signature.encode())
    with blaming(file.name):
        if (status := _check(file)) and 0 < (wait := status.settled_at - time.time()) <= _LONGEST_WAIT_SECONDS:
            # Once the tick is over, a write is either in the hash or changes the signature.
            time.sleep(wait)
        digest = xxhash.xxh3_128()
        buffer = memoryview(bytearray(min(_BUFFER_BYTES, file.size or _BUFFER_BYTES)))
        with open_stored(file) as stored:
            while count := stored.readinto(buffer):
                digest.update(buffer[:count])
        _check(file)
    return digest.hexdigest()


def assert_unchanged(file: RawFile) -> None:
    """Raise `DataError` if the file is no longer the one that was listed. Reads no data."""
    if isinstance(file, Bundle):
        return  # Each member is checked as it is read.
    with blaming(file.name):
        _check(file)


def _check(file: RawFile) -> Status | None:
    if not file.signature or file.signature.startswith(PINNED):
        return None
    status = stat(file.location)
    if not is_same_version(status, file.signature):
        raise changed()
    return status
