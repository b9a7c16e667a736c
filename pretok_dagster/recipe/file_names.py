"""What a file's name says: its format, its compression, and whether it holds data at all."""

import re

from pretok_dagster.recipe.formats import FILE_FORMATS

FORMATS = {extension: name for name, known in FILE_FORMATS.items() for extension in known.extensions}
COMPRESSIONS = {"gz": "gzip", "gzip": "gzip", "zst": "zstd", "zstd": "zstd", "bz2": "bzip2", "xz": "xz"}

_SPREADSHEET = re.compile(r"\.(xls[xmb]?|ods|numbers)\Z", re.IGNORECASE)
_NOT_DATA = re.compile(
    r"""(readme|licen[cs]e|copying|notice|changelog|(md5|sha\d+)sums?)(\.(md|rst|txt))?
    | dataset_(infos?|dict)\.json | pretok\.(yaml|lock) | thumbs\.db | desktop\.ini
    | _success | _(common_)?metadata | _temporary | _delta_log | __macosx | __pycache__
    | ~\$.* | .*~ | .*\.(tmp|temp|part|partial|crdownload|download|incomplete|aria2|swp|bak|crc|md5|sha256)""",
    re.IGNORECASE | re.VERBOSE | re.DOTALL,
)


def format_and_compression(name: str) -> tuple[str | None, str | None]:
    extensions = name.rpartition("/")[2].lower().split(".")[1:]
    compression = COMPRESSIONS[extensions.pop()] if extensions and extensions[-1] in COMPRESSIONS else None
    return FORMATS.get(extensions[-1]) if extensions else None, compression


def is_data(name: str) -> bool:
    """Web pages stand beside all sorts of things, and are data only where there is no other."""
    return format_and_compression(name)[0] not in (None, "html")


def is_housekeeping(name: str) -> bool:
    """Whether a file or folder of this name stands beside data without being any."""
    return name.startswith(".") or _NOT_DATA.fullmatch(name) is not None


def is_spreadsheet(name: str) -> bool:
    return _SPREADSHEET.search(name) is not None
