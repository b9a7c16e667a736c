"""The store's JSON files. The first key of each is the checksum of the rest, and each says its store format.

A training job reads a manifest through this module alone, so it must not import pydantic.
"""

import json
from collections.abc import Callable
from typing import Any, TypeVar

from pretok_dagster.core.errors import StoreError
from pretok_dagster.core.keys import checksum
from pretok_dagster.io.folder import Folder

MANIFEST = "manifest.json"
NEWEST_FORMAT = 2
"""A file says the oldest store format that has all that it describes, so that older releases read what they can."""

Parsed = TypeVar("Parsed")


class DamagedManifest(StoreError):
    pass


def read_sealed(folder: Folder, path: str, parse: Callable[[dict[str, Any]], Parsed]) -> Parsed:
    """What `parse` makes of a file whose checksum holds."""
    try:
        data = json.loads(text := folder.read(path))
        if data["format_version"] > NEWEST_FORMAT:
            raise StoreError(
                f"{folder.locate(path)} has store format {data['format_version']}, and this pretok reads up to "
                f"{NEWEST_FORMAT}. Upgrade pretok."
            )
        if text == sealed(text.partition(b",")[2]):
            return parse(data)
        cause = "it was changed after it was written"
    except (ValueError, LookupError, TypeError):
        cause = "it is not a whole manifest"
    raise DamagedManifest(str(folder.damaged(path, cause)))


def sealed(rest: bytes) -> bytes:
    """`rest` is a JSON object without its opening brace."""
    return b'{\n "checksum": "%s",%s' % (checksum(rest).encode(), rest)
