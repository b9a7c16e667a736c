"""Tells one state of pretok's code from another, which two checkouts with one version number may be."""

from functools import cache
from pathlib import Path

from pretok_dagster.core.keys import checksum, key_of

_PACKAGE = Path(__file__).parents[1]


@cache
def code_checksum() -> str:
    """Taken once, as a process goes on running what it has imported after its files are replaced."""
    sources = {path.relative_to(_PACKAGE).as_posix(): path.read_text("utf-8") for path in _PACKAGE.rglob("[!.]*.py")}
    return key_of([(name, checksum(text.encode())) for name, text in sorted(sources.items())])[:12]
