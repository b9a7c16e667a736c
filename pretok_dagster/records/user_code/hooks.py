"""Seeing what the user's code reads and writes. Only workers install these hooks, which cannot be taken out again.

Python audits the opening and listing of files. It does not audit `stat` or variables, so those are wrapped.
"""

from __future__ import annotations

import importlib
import os
import sqlite3
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, wraps
from importlib.util import source_from_cache
from pathlib import Path, PurePath
from types import FrameType
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

from pretok_dagster.records.user_code.libraries import is_users
from pretok_dagster.records.user_code.mentions import LONGEST_PATH
from pretok_dagster.records.user_code.project import is_hidden
from pretok_dagster.records.user_code.watch import Watch
from pretok_dagster.store.input_list import FILE, FOLDER

_ACT_FOR_THEIR_CALLER = frozenset(
    "os posixpath genericpath pathlib glob collections _collections_abc contextlib codecs fileinput configparser "  # noqa: SIM905
    "gzip bz2 lzma zipfile tarfile shelve dbm runpy".split()
)
"""These modules read nothing for themselves."""
_WRITING = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND
_CHANGING_ROWS = (sqlite3.SQLITE_INSERT, sqlite3.SQLITE_UPDATE, sqlite3.SQLITE_DELETE)

watches: dict[str, Watch] = {}
"""By the name of the package that its code runs as. That finds the watch in a thread that the code has started."""


class _Thread(threading.local):
    watch: Watch | None = None
    is_paused = False


_thread = _Thread()


class _Caller(NamedTuple):
    """`library` is the call that the user's code made, if the event comes from within a library."""

    watch: Watch
    library: FrameType | None

    def passed(self) -> Iterator[str]:
        """The strings and paths that the library was given, other than places for its cache."""
        assert self.library
        code, values = self.library.f_code, self.library.f_locals
        for name in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount + 2]:
            value = values.get(name)
            many = value[:100] if isinstance(value, list | tuple) else [value]
            for label, one in value.items() if name == "kwargs" and value else ((name, one) for one in many):
                if isinstance(one, str | PurePath) and "cache" not in label and 0 < len(str(one)) <= LONGEST_PATH:
                    yield str(one)

    def means(self, path: Path) -> bool:
        """A library reads for the user what it was given, and what lies in plain sight in the recipe's folder."""
        project = self.watch.project
        if not is_users(str(path)):
            return False
        if not self.library:
            return True
        if project.folder in path.parents:
            parts = path.relative_to(project.folder).parts
            if not any(map(is_hidden, parts[:-1])) and "cache" not in "".join(parts).lower():
                return True
        return any(project.absolute(os.path.expanduser(given)) in (path, path.parent) for given in self.passed())


@contextmanager
def watching(watch: Watch) -> Iterator[None]:
    _install()
    before, _thread.watch = _thread.watch, watch
    try:
        yield
    finally:
        _thread.watch = before


def _caller() -> _Caller | None:
    """None for what pretok does, and for what a library does as it is imported."""
    frame: FrameType | None = sys._getframe()
    library = None
    while frame:
        module = str(frame.f_globals.get("__name__"))
        top = module.partition(".")[0]
        if top in watches:
            return _Caller(watches[top], library)
        if module == __name__ or top in _ACT_FOR_THEIR_CALLER or module.startswith("importlib.resources"):
            pass
        elif top in ("pretok_dagster", "importlib"):
            return None
        elif _thread.watch is not None and is_users(frame.f_code.co_filename):
            return _Caller(_thread.watch, library)
        else:
            library = frame
        frame = frame.f_back
    return None


def _tell(note: Callable[..., None], *arguments: Any) -> None:
    """A hook hears nothing of its own work. A faulty path is for the user's call to fail on."""
    if watches and not _thread.is_paused:
        _thread.is_paused = True
        try:
            with suppress(OSError, ValueError, TypeError):
                note(*arguments)
        finally:
            _thread.is_paused = False


def _read(kind: str, given: Any, is_opened: bool) -> None:
    if (caller := _caller()) and caller.means(path := caller.watch.project.absolute(os.fsdecode(given))):
        caller.watch.note_path(kind, path, is_opened)


def _handed_on(given: PurePath) -> None:
    """A path is being turned into text, perhaps for compiled code."""
    if _caller() and os.path.isfile(given):
        _read(FILE, given, is_opened=False)


def _written(given: Any, is_folder: bool = False) -> None:
    if caller := _caller():
        path = caller.watch.project.absolute(os.fsdecode(given))
        caller.watch.note_written(path, is_new_folder=is_folder and not path.exists())


def _variable(name: str | None) -> None:
    """None stands for all of them."""
    if not (caller := _caller()) or (caller.library and name not in set(caller.passed())):
        return
    if name is None:
        caller.watch.note_all_variables()
    elif isinstance(name, str):
        caller.watch.note_variable(name)


def _imported(module: str) -> None:
    if (caller := _caller()) and not caller.library and not module.startswith("."):
        caller.watch.note_import(module)


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open":
        path, _, flags = arguments
        if flags & _WRITING:
            _tell(_written, path)
        elif sys._getframe(1).f_globals.get("__name__") == "importlib._bootstrap_external":
            _on_import(str(path))
        else:
            _tell(_read, FILE, path, not flags & os.O_RDWR)
    elif event in ("os.listdir", "os.scandir"):
        _tell(_read, FOLDER, arguments[0] or ".", True)
    elif event in ("os.mkdir", "os.remove", "os.rmdir") and arguments[-1] == -1:
        _tell(_written, arguments[0], event == "os.mkdir")
    elif event == "os.rename":
        _tell(_written, arguments[0])
        _tell(_written, arguments[1])


def _on_import(path: str) -> None:
    if (watch := _thread.watch) is None or not is_users(file := os.path.abspath(path)):
        return
    if file.endswith(".py"):
        _tell(watch.note_module, Path(file))
    elif "__pycache__" in file and os.path.isfile(source_from_cache(file)):
        # Python trusts its bytecode after an edit that kept the file's size and second. Now it reads the source.
        raise FileNotFoundError(path)


class _Variables(type(os.environ)):  # type: ignore[misc]
    """A copy of the environment looks up each name that iterating gave, which is no sign that the code uses it."""

    _iterated: dict[str, str] = {}

    def __iter__(self) -> Iterator[str]:
        _tell(_variable, None)
        self._iterated = {name: name for name in super().__iter__()}
        return iter(self._iterated)

    def __getitem__(self, name: str) -> str:
        # `expanduser` asks for HOME, which makes a path and is seen in that.
        if self._iterated.get(name) is not name and sys._getframe(1).f_code.co_name != "expanduser":
            _tell(_variable, name)
        return super().__getitem__(name)


@cache
def _install() -> None:
    stat, fspath, import_module, connect = os.stat, PurePath.__fspath__, importlib.import_module, sqlite3.connect

    @wraps(stat)
    def watched_stat(path: Any, **options: Any) -> os.stat_result:
        if options.get("dir_fd") is None:
            _tell(_read, FILE, path, False)
        return stat(path, **options)

    def watched_fspath(path: PurePath) -> str:
        _tell(_handed_on, path)
        return fspath(path)

    @wraps(import_module)
    def watched_import(name: str, package: str | None = None) -> Any:
        _tell(_imported, name)
        return import_module(name, package)

    @wraps(connect)
    def watched_connect(database: Any, *arguments: Any, **options: Any) -> Any:
        """SQLite opens a file in the same way whether or not it will write."""
        name = os.fsdecode(database)
        path = unquote(urlsplit(name).path) if name.startswith("file:") else name
        if path in ("", ":memory:"):
            return connect(database, *arguments, **options)

        def authorize(action: int, table: str | None, _column: str | None, schema: str | None, _: str | None) -> int:
            if action in _CHANGING_ROWS and schema == "main" and not str(table).startswith("sqlite_"):
                for suffix in ("", "-journal", "-wal", "-shm"):
                    _tell(_written, path + suffix)
            return sqlite3.SQLITE_OK

        _tell(_read, FILE, path, False)
        connection = connect(database, *arguments, **options)
        connection.set_authorizer(authorize)
        return connection

    for supporting in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks):
        supporting.add(watched_stat)
    os.stat, importlib.import_module = watched_stat, watched_import
    sqlite3.connect = sqlite3.dbapi2.connect = watched_connect
    PurePath.__fspath__ = watched_fspath  # type: ignore[method-assign, assignment]
    os.environ.__class__ = _Variables
    sys.addaudithook(_on_event)
