"""What a file's keys gain from mended readers, so that nothing that an earlier reader made of it is reused."""

from pretok_dagster.recipe.formats import FILE_FORMATS
from pretok_dagster.store.raw import Entry

_COMPRESSION_REVISIONS = {"gzip": 2, "xz": 2}


def reader_revisions(entry: Entry) -> list[dict[str, int]]:
    revisions = {}
    if FILE_FORMATS[entry.format].revision > 1:
        revisions["format"] = FILE_FORMATS[entry.format].revision
    if entry.compression in _COMPRESSION_REVISIONS:
        revisions["compression"] = _COMPRESSION_REVISIONS[entry.compression]
    if entry.compression and not entry.size:
        revisions["empty"] = 2
    return [revisions] if revisions else []
