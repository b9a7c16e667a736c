"""A program on a worker. It stays loaded from task to task, for as long as all that it has read is unchanged."""

from __future__ import annotations

import importlib
import sys
import threading
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from importlib.machinery import EXTENSION_SUFFIXES
from urllib.parse import quote, quote_plus

from pretok_dagster.records.user_code import hooks
from pretok_dagster.records.user_code.code import Code
from pretok_dagster.records.user_code.importing import UserPackage
from pretok_dagster.records.user_code.program import Program
from pretok_dagster.records.user_code.project import SHORTEST_SECRET
from pretok_dagster.records.user_code.watch import Watch

_MOST_NEW_INPUTS = 1000
_lock = threading.Lock()
_loaded: list[Loaded] = []


class Loaded:
    """Its files run when their package is first asked for its entry."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.watch = Watch(program)
        self.users = 0
        self._packages: dict[tuple[object, ...], UserPackage] = {}
        self._size_when_loaded: int | None = None
        for code in program.code:
            if (code.root, code.entry) not in self._packages:
                package = UserPackage(f"_pretok_user_code_{uuid.uuid4().hex}", code)
                self._packages[code.root, code.entry], hooks.watches[package.name] = package, self.watch
                sys.meta_path.insert(0, package)

    def package(self, code: Code) -> UserPackage:
        return self._packages[code.root, code.entry]

    def note_top_level_done(self) -> None:
        if self._size_when_loaded is None:
            self._size_when_loaded = len(self.watch)

    def without_secrets(self, text: str) -> str:
        """Puts the name of each variable in place of its value."""
        for name, value in sorted(self.watch.variables.items(), key=lambda variable: -len(variable[1])):
            if len(value) >= SHORTEST_SECRET:
                encoded = value.encode(errors="surrogateescape")
                for spelling in (value, repr(value)[1:-1], quote(encoded, safe=""), quote_plus(encoded)):
                    text = text.replace(spelling, f"${{{name}}}")
        return text

    def can_serve(self, program: Program) -> bool:
        """Code that opens a file for each record begins anew, or each result would list the files of all before it."""
        grown = 0 if self._size_when_loaded is None else len(self.watch) - self._size_when_loaded
        if program != self.program or grown > _MOST_NEW_INPUTS:
            return False
        inputs = self.watch.report().inputs
        return self.watch.present().changes(inputs).keys() <= self.watch.lacking

    def forget_modules(self) -> None:
        """Those of the user's from `sys.path`, so that the next program runs them itself. Compiled ones must stay."""
        files = {name: str(getattr(one, "__dict__", {}).get("__file__")) for name, one in sys.modules.copy().items()}
        compiled = {name.partition(".")[0] for name, file in files.items() if file.endswith(tuple(EXTENSION_SUFFIXES))}
        for name, file in files.items():
            if file in self.watch.modules and name.partition(".")[0] not in compiled:
                sys.modules.pop(name, None)

    def unload(self) -> None:
        for package in self._packages.values():
            sys.meta_path.remove(package)
            del hooks.watches[package.name]
            for name in [name for name in sys.modules.copy() if name.startswith(package.name)]:
                del sys.modules[name]


@contextmanager
def loaded(program: Program, company: Collection[str] = ()) -> Iterator[Loaded]:
    """What the program's code does within the block is watched. Other programs go, unless `company` has their keys."""
    with _lock:
        current = next((one for one in _loaded if one.can_serve(program)), None) or _load(program, company)
        current.users += 1
    try:
        with hooks.watching(current.watch):
            yield current
    finally:
        with _lock:
            current.users -= 1


def _load(program: Program, company: Collection[str]) -> Loaded:
    for earlier in _loaded.copy():
        earlier.forget_modules()
        if not earlier.users and (earlier.program.key == program.key or earlier.program.key not in company):
            earlier.unload()
            _loaded.remove(earlier)
    importlib.invalidate_caches()
    _loaded.insert(0, Loaded(program))
    return _loaded[0]
