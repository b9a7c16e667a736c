"""The files that one path, glob or URL stands for. Only lists and stats."""

import os
import re
import stat as modes
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from fsspec.utils import glob_translate

from pretok_dagster.io.location import HTTP_PROTOCOLS, Location
from pretok_dagster.io.retries import is_transient, with_retries
from pretok_dagster.reading.faults import BadFile
from pretok_dagster.reading.signatures import Status, local_status, remote_status, stat
from pretok_dagster.recipe.file_names import is_data, is_housekeeping

_WILDCARD = re.compile(r"[*?\[]")
_DEEPEST_INDEX = 20


class Found(NamedTuple):
    """`status` is None for a file or folder that is passed over.

    `steps` lead to it from the last plain folder of what was asked for. There are none if that is its very path.
    """

    location: Location
    status: Status | None
    steps: Sequence[str]
    is_excluded: bool = False

    @property
    def is_named(self) -> bool:
        return not self.steps


Excludes = Callable[[Location, Sequence[str]], bool]


class _Pattern:
    """What a glob takes below its last plain folder. A folder that matches is taken whole; no parts take all."""

    def __init__(self, parts: list[str]) -> None:
        self._parts = parts
        self._fixed = parts[: parts.index("**")] if "**" in parts else parts
        self._regex = re.compile(glob_translate("/".join(parts) or "*"))

    def takes(self, steps: list[str]) -> bool:
        if not self._parts:
            return True
        return any(self._regex.match("/".join(steps[:count])) for count in range(len(steps), 0, -1))

    def leads_through(self, steps: list[str]) -> bool:
        return all(map(fnmatchcase, steps, self._fixed))

    def passes_over(self, name: str) -> bool:
        return is_housekeeping(name) and not any(
            part == name or (part.startswith(".") and fnmatchcase(name, part)) for part in self._parts
        )


def walk(location: Location, unlisted: list[Location], excludes: Excludes) -> list[Found]:
    """Sorted by path. What is `unlisted` is not found in folders, and not entered."""
    if location.is_local:
        found = _walk_local(location, unlisted, excludes)
    elif location.protocol in HTTP_PROTOCOLS:
        found = _marked(_walk_http(location, excludes), excludes)
    else:
        found = _marked(_walk_remote(location, unlisted), excludes)
    return sorted(found, key=lambda file: file.location.url)


def _marked(found: Iterable[Found], excludes: Excludes) -> Iterator[Found]:
    for file in found:
        yield file._replace(status=None, is_excluded=True) if excludes(file.location, file.steps) else file


def _split_glob(path: str, exists: Callable[[str], bool], decode: Callable[[str], str] = str) -> tuple[str, _Pattern]:
    """A name with brackets that exists is a name."""
    steps = path.rstrip("/").split("/")
    for count, step in enumerate(steps):
        if _WILDCARD.search(step) and not exists("/".join(steps[: count + 1])):
            parts = [part if part == "**" else re.sub(r"\*+", "*", decode(part)) for part in steps[count:]]
            return "/".join(steps[:count]) or "/", _Pattern(parts)
    return path, _Pattern([])


def _walk_local(location: Location, unlisted: list[Location], excludes: Excludes) -> Iterator[Found]:
    if os.path.isfile(location.url):
        yield from _marked([Found(location, stat(location), [])], excludes)
        return
    root, pattern = _split_glob(location.url.replace(os.sep, "/"), os.path.lexists)
    if not os.path.isdir(root):
        if os.path.exists(location.url):
            raise BadFile("it is a pipe or a device, which cannot be read twice. Save the data to a file.")
        return
    hidden = {_identity(os.stat(other.url)) for other in unlisted if other.is_local and os.path.exists(other.url)}
    entered = set()
    folders: deque[tuple[str, list[str]]] = deque([(root, [])])
    while folders:
        folder, above = folders.popleft()
        if (identity := _identity(os.stat(folder))) in entered:
            yield Found(Location(folder), None, above)
            continue
        entered.add(identity)
        for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
            steps = [*above, entry.name]
            is_taken = pattern.takes(steps)
            if not is_taken and not (pattern.leads_through(steps) and os.path.isdir(entry)):
                continue
            place = Location(entry.path, location.storage_options)
            is_excluded = excludes(place, steps)
            found = None if is_excluded else _stat_entry(entry)
            if found and _identity(found) in hidden:
                continue
            if not found or pattern.passes_over(entry.name):
                if is_taken:
                    yield Found(place, None, steps, is_excluded)
            elif modes.S_ISDIR(found.st_mode):
                # Links wait, so that a folder that has two names is found under its own.
                (folders.append if entry.is_symlink() else folders.appendleft)((entry.path, steps))
            else:
                yield Found(place, local_status(found) if modes.S_ISREG(found.st_mode) else None, steps)


def _identity(found: os.stat_result) -> tuple[int, int]:
    return found.st_dev, found.st_ino


def _stat_entry(entry: os.DirEntry[str]) -> os.stat_result | None:
    try:
        return os.stat(entry)
    except OSError:
        if not entry.is_symlink():
            if os.path.lexists(entry):
                raise
        elif is_data(entry.name) and not is_housekeeping(entry.name):
            raise BadFile(f"{entry.path} is a link to nothing. Fetch its target, or remove it.") from None
        return None


def _walk_remote(location: Location, unlisted: list[Location]) -> Iterator[Found]:
    file_system, path = location.resolve()
    file_system.invalidate_cache()  # The Hub's keeps listings even when told not to.

    @with_retries
    def info(path: str) -> dict | None:
        try:
            return file_system.info(path)
        except FileNotFoundError as error:
            if is_transient(error):
                raise
            return None

    locate = _counterpart(location, path)
    root, pattern = _split_glob(path, lambda path: "*" not in path and info(path) is not None)
    if root == path and (found := info(path)) and found["type"] == "file" and not location.url.endswith("/"):
        yield Found(location, remote_status(found), [])
        return
    root = root.rstrip("/") + "/"
    hidden = tuple(f"{other.url.rstrip('/')}/" for other in unlisted)
    hidden = tuple(prefix for prefix in hidden if not locate(root).url.startswith(prefix))
    for path, found in with_retries(file_system.find)(root, detail=True).items():
        steps = path.removeprefix(root).split("/")
        if path.startswith(root) and steps[-1] and pattern.takes(steps) and not locate(path).url.startswith(hidden):
            yield Found(locate(path), None if any(map(pattern.passes_over, steps)) else remote_status(found), steps)


def _counterpart(location: Location, path: str) -> Callable[[str], Location]:
    """From the file system's paths back to URLs, given one of each. Some leave out the host or the account."""
    written, stripped = location.url.rstrip("/").split("/"), path.rstrip("/").split("/")
    while stripped and written[-1] == stripped[-1]:
        del written[-1], stripped[-1]
    return lambda path: Location("/".join(written + path.split("/")[len(stripped) :]), location.storage_options)


def _walk_http(location: Location, excludes: Excludes) -> Iterator[Found]:
    """A URL that ends in `/` or has a `*` is looked up in the server's index pages. Any other is one file."""
    address, _, query = location.url.partition("?")
    if query or not (address.endswith("/") or "*" in urlsplit(address).path):
        yield Found(location, stat(location), [])
        return
    file_system, _ = location.resolve()
    root, pattern = _split_glob(address, lambda path: "*" not in urlsplit(path).path, unquote)
    root = root.rstrip("/") + "/"
    folders, seen = [root], set()
    while folders:
        below, elsewhere = with_retries(file_system.links)(folders.pop())
        for url in elsewhere:
            if is_data(name := urlsplit(url).path.rpartition("/")[2]):
                yield Found(Location(url), None, [unquote(name)])
        for url in below:
            steps = unquote(url.removeprefix(root).partition("?")[0]).rstrip("/").split("/")
            if tuple(steps) in seen:
                continue
            seen.add(tuple(steps))
            found = Location(url, location.storage_options)
            if any(map(pattern.passes_over, steps)) or excludes(found, steps):
                if pattern.takes(steps):
                    yield Found(found, None, steps)
            elif url.endswith("/"):
                if len(steps) > _DEEPEST_INDEX:
                    raise BadFile(f"its index pages go more than {_DEEPEST_INDEX} folders deep. List the files' URLs.")
                if pattern.leads_through(steps):
                    folders.append(url)
            elif pattern.takes(steps):
                yield Found(found, stat(found), steps)
