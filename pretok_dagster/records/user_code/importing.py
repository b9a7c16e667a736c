"""Runs the user's code as a package of its own.

A worker may outlive many edits and serve many recipes, each with a `utils.py`. So the user's modules never take their
plain names, and their folder is never put on `sys.path`, where it would also hide the libraries that pretok uses.
"""

from __future__ import annotations

import builtins
import importlib
import sys
import traceback
from collections.abc import Callable
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from pathlib import Path, PurePosixPath
from types import ModuleType
from typing import Any

from pretok_dagster.records.user_code.code import Code
from pretok_dagster.records.user_code.libraries import PRETOK

_MOST_FRAMES = 12


class UserPackage(MetaPathFinder, Loader):
    def __init__(self, name: str, code: Code) -> None:
        self.name = name
        self._code = code
        self._paths = {self._module_name(path): path for path in code.modules}
        self._folders = {self._dotted(folder) for path in code.modules for folder in PurePosixPath(path).parents}

    def entry(self) -> ModuleType:
        return importlib.import_module(self._module_name(self._code.entry))

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name in self._paths or name in self._folders:
            return ModuleSpec(name, self, is_package=name in self._folders)
        return None

    def exec_module(self, module: ModuleType) -> None:
        if path := self._paths.get(module.__name__):
            module.__file__ = str(self._code.root / path)
            vars(module)["__builtins__"] = {**vars(builtins), "__import__": self._import}
            exec(compile(self._code.modules[path], module.__file__, "exec", dont_inherit=True), vars(module))

    def describe(self, error: BaseException, hide: Callable[[str], str]) -> str:
        """The exception, then its traceback from the user's code on, with no path of this machine."""
        frames = [
            self._frame(frame)
            for frame in traceback.extract_tb(error.__traceback__)
            if not (Path(frame.filename).is_relative_to(PRETOK) or "importlib" in frame.filename)
        ]
        if len(frames) > _MOST_FRAMES:
            frames[_MOST_FRAMES // 2 : -_MOST_FRAMES // 2] = ["  …"]
        said = hide("".join(traceback.format_exception_only(error)).strip().replace(f"{self.name}.", ""))[:1000]
        return "\n".join([said, "Traceback (most recent call last):", *map(hide, frames)] if frames else [said])

    def _frame(self, frame: traceback.FrameSummary) -> str:
        file, line = Path(frame.filename), frame.line
        path = file.relative_to(self._code.root).as_posix() if file.is_relative_to(self._code.root) else None
        if path in self._code.modules and frame.lineno:
            shown = self._code.shown(path)
            line = self._code.modules[path].splitlines()[frame.lineno - 1].decode(errors="replace").strip()
        else:
            shown = "/".join(file.parts[-2:])
        return f'  File "{shown}", line {frame.lineno}, in {frame.name}' + (f"\n    {line}" if line else "")

    def _import(self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
        top = name.partition(".")[0]
        if level or top not in self._code.homes:
            return builtins.__import__(name, globals, locals, fromlist, level)
        home = self._dotted(PurePosixPath(self._code.homes[top]))
        module = builtins.__import__(f"{home}.{name}", globals, locals, fromlist)
        return module if fromlist else sys.modules[f"{home}.{top}"]

    def _module_name(self, path: str) -> str:
        file = PurePosixPath(path)
        return self._dotted(file.parent if file.name == "__init__.py" else file.with_suffix(""))

    def _dotted(self, path: PurePosixPath) -> str:
        return ".".join([self.name, *(part.replace(".", "%2E") for part in path.parts)])
