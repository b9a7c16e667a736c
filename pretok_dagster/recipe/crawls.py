"""Whether a source reads web pages. Their text is extracted in a step of its own, so the graph must know."""

import glob
import os
from collections.abc import Iterator
from itertools import islice

from pretok_dagster.io.location import Location
from pretok_dagster.recipe.file_names import format_and_compression, is_housekeeping
from pretok_dagster.recipe.formats import EXTRACTED_FORMATS

_MOST_NAMES = 1000


def holds_pages(entry: Location) -> bool:
    """By the extension of an entry of `files`. With none, by the first names in it, if it is on this machine."""
    if named := format_and_compression(entry.url.partition("?")[0] if not entry.is_local else entry.url)[0]:
        return named in EXTRACTED_FORMATS
    if not entry.is_local:
        return False
    formats = {format_and_compression(name)[0] for name in islice(_names(entry.url), _MOST_NAMES)} - {None}
    return "warc" in formats or formats == {"html"}


def _names(pattern: str) -> Iterator[str]:
    for path in [pattern] if os.path.exists(pattern) else glob.iglob(pattern, recursive=True):
        yield path
        for _, folders, files in os.walk(path):
            folders[:] = sorted(name for name in folders if not name.startswith((".", "_pretok")))
            yield from sorted(name for name in files if not is_housekeeping(name))
