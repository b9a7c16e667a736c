"""What an `import` would find, and whether that is a library or the user's own code. Nothing is imported to tell."""

from __future__ import annotations

import os
import sys
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from importlib import machinery, metadata
from pathlib import Path

PRETOK = Path(__file__).parents[2]
_OF_THE_PROCESS = ("/proc", "/sys", "/dev/fd", "/dev/stdin", "/dev/stdout", "/dev/stderr")
_NEVER_THE_USERS = (PRETOK, Path(os.__file__).parent, *map(Path, _OF_THE_PROCESS))
_LIBRARY_FOLDERS = {"site-packages", "dist-packages"}


def find_import(module: str, search_path: Sequence[str]) -> list[Path] | Path | None:
    """The metadata folders of the libraries that provide it or, if it is part of none, its file."""
    parts = module.split(".")
    for root in search_path:
        if libraries := _providers(Path(root), parts[0]):
            return libraries
        base = os.path.join(root, *parts)
        for file in (stem + suffix for stem in (f"{base}/__init__", base) for suffix in machinery.all_suffixes()):
            if os.path.isfile(file):
                return Path(file)
    return None


def versions_of(libraries: list[Path]) -> str:
    return " ".join(str(metadata.PathDistribution(folder).version) for folder in libraries)


@lru_cache(maxsize=2**12)
def is_users(file: str) -> bool:
    """Whether a file belongs to neither Python, the system, pretok nor an installed library."""
    path = Path(file)
    if not path.is_absolute() or _LIBRARY_FOLDERS.intersection(path.parts):
        return False
    if any(map(path.is_relative_to, _NEVER_THE_USERS)):
        return False
    roots = [Path(root) for root in sys.path if Path(root) in path.parents]
    return not any(_providers(root, path.relative_to(root).parts[0].partition(".")[0]) for root in roots)


def _providers(root: Path, name: str) -> list[Path]:
    try:
        return _installed(root, root.stat().st_mtime_ns).get(name, [])
    except OSError:
        return []


@lru_cache(maxsize=2**6)
def _installed(root: Path, changed_at: int) -> dict[str, list[Path]]:
    """By the names that they put into `root`. An editable install puts its code elsewhere, and so is the user's."""
    present = {name.partition(".")[0] for name in os.listdir(root)}
    kinds = (".dist-info", ".egg-info") if root.name in _LIBRARY_FOLDERS else (".dist-info",)
    providers = defaultdict(list)
    for folder in sorted(path for path in root.iterdir() if path.suffix in kinds):
        read = metadata.PathDistribution(folder).read_text
        files = (read("top_level.txt") or read("RECORD") or folder.name.partition("-")[0]).splitlines()
        for name in present.intersection(file.partition("/")[0].partition(".")[0] for file in files):
            providers[name].append(folder)
    return providers
