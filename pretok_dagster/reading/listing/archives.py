"""Archives of several files, such as tar and zip, which pretok does not open."""

import re
from collections.abc import Sequence

from pretok_dagster.core.errors import DataError
from pretok_dagster.core.safe_text import printable
from pretok_dagster.recipe.file_names import is_housekeeping

_UNPACK = "Unpack it, and name the files that it holds in `files`."

_EXTENSION = re.compile(r"\.(zip|7z|rar|t[gx]z|tbz2?|tzst|tar(\.(gz|gzip|zst|zstd|bz2|xz|lz4))?)\Z", re.IGNORECASE)
_STARTS = {
    "a tar archive": re.compile(rb".{257}ustar(\x0000|  \x00)", re.DOTALL),
    "a 7z archive": re.compile(rb"7z\xbc\xaf\x27\x1c"),
    "a RAR archive": re.compile(rb"Rar!\x1a\x07"),
}
_ZIP_STARTS = (b"PK\x03\x04", b"PK\x05\x06")


def is_archive(name: str) -> bool:
    return _EXTENSION.search(name) is not None


def refuse_archives(owner: str, names: Sequence[str], taken: Sequence[str] = ()) -> None:
    """Of any archive among `names`, unless it was unpacked: `data.zip` into `data.csv`, or into a folder `data`."""
    archives = [name for name in names if is_archive(name) and not is_housekeeping(name.rpartition("/")[2])]
    if not archives:
        return
    stems = {name[: end.start()] for name in taken for end in re.finditer(r"[/.]|\Z", name)}
    if packed := [name for name in archives if _EXTENSION.sub("", name) not in stems]:
        others = f" So are {len(packed) - 1:,} more files." if len(packed) > 1 else ""
        leave = " If you have done so, or it holds no data, list it under `exclude`." if taken else ""
        raise DataError(printable(f"{owner}: {packed[0]} is an archive.{others} {_UNPACK}{leave}"))


def explain_archive(start: bytes) -> str | None:
    """What to say of bytes that begin as an archive does, whatever the file's name."""
    if start.startswith(_ZIP_STARTS):
        return "it is a zip archive or a spreadsheet. Unpack it, or save it as CSV."
    return next((f"it is {kind}. {_UNPACK}" for kind, pattern in _STARTS.items() if pattern.match(start)), None)
