"""All that a program has read since it was loaded.

A module may keep what it read once, so a result rests on everything that was read before it in that process.
"""

from __future__ import annotations

import ast
import os
import re
import sys
import warnings
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from pretok_dagster.executor.processes import LOCAL_ENVIRONMENT
from pretok_dagster.records.user_code.libraries import find_import, is_users
from pretok_dagster.records.user_code.mentions import Mention, could_be_path, mentions_in, modules_in, paths_of
from pretok_dagster.records.user_code.present import Present
from pretok_dagster.records.user_code.program import Program
from pretok_dagster.records.user_code.project import SHORTEST_SECRET, escaped
from pretok_dagster.store.input_list import FILE, FOLDER, IMPORT, VARIABLE, InputList, State

_OF_THE_MACHINE = re.compile(r"CUDA_VISIBLE_DEVICES|HOSTNAME|TMPDIR|(DAGSTER|DASK|LOKY|SLURM)_.*")
"""These variables tell where code runs, and so differ between the workers of one build."""
_loaded_libraries: dict[str, State] = {}
"""A process keeps the version of a library that it began with, whatever is installed later."""


class Report(NamedTuple):
    """`moving` has the inputs that changed as the code ran, and that a compiled library may have written."""

    inputs: InputList
    moving: frozenset[str] = frozenset()


@cache
def _at_start() -> tuple[Mapping[str, str], list[str]]:
    """The variables and the search path, before any of the user's code could change them."""
    return dict(os.environ), sys.path.copy()


class Watch:
    """`hooks.py` tells it of each event. An input keeps the state in which it was first seen."""

    def __init__(self, program: Program) -> None:
        self.project = program.project
        self.modules: set[str] = set()
        """The files of the user's modules that came from `sys.path`."""
        listed = program.listed.states
        self._shipped = {code.root / path for code in program.code for path in code.modules}
        self._present = self.present()
        self._states: dict[tuple[str, str | Path], State] = {}
        self._opened: set[tuple[str, str | Path]] = set()
        self._written: set[Path] = set()
        self._made: set[Path] = set()
        self._texts: set[str] = set()
        self.lacking = {key for key in program.listed.states if self._present.state(key) is None}
        """The listed files that this worker does not have. Those are for the code to miss."""
        self._listed = InputList(states={key: self._present.state(key) or state for key, state in listed.items()})
        self._note_mentions(map(Mention, program.arguments), self.project.folder)
        for code in program.code:
            for path, source in code.modules.items():
                self._note_source(source, code.root / path, code.homes)

    def __len__(self) -> int:
        return len(self._states) + len(self._written)

    def present(self) -> Present:
        return Present(self.project, *_at_start())

    @property
    def variables(self) -> dict[str, str]:
        """The values of those in its arguments and of those that it has read, which must never be stored."""
        read = (str(name) for kind, name in self._states.copy() if kind == VARIABLE)
        return {name: os.environ[name] for name in read if name in os.environ} | {**self.project.variables}

    def note_path(self, kind: str, path: Path, is_opened: bool) -> None:
        """A path that is only named or asked about may as well be one that compiled code goes on to write."""
        if (kind, path) not in self._states:
            if path in self._shipped or self._is_written(path) or self.project.is_output(path):
                return
            self._states[kind, path] = self._present.look(kind, path)
        if is_opened:
            self._opened.add((kind, path))

    def note_written(self, path: Path, is_new_folder: bool = False) -> None:
        if not self._is_written(path):
            self._written.add(path)
        if is_new_folder:
            self._made.add(path)

    def note_variable(self, name: str) -> None:
        if (VARIABLE, name) not in self._states and not (name in LOCAL_ENVIRONMENT or _OF_THE_MACHINE.fullmatch(name)):
            self._states[VARIABLE, name] = self._present.look(VARIABLE, name)

    def note_all_variables(self) -> None:
        """Of a copy of the environment, those count that the code names, or whose prefix it does."""
        for text in [text for text in self._texts if re.fullmatch(r"[A-Z][A-Z0-9_]+", text)]:
            for name in [name for name in _at_start()[0] if name.startswith(text)] if text[-1] == "_" else [text]:
                self.note_variable(name)

    def note_import(self, module: str) -> None:
        top = module.partition(".")[0]
        if (IMPORT, module) in self._states or top in sys.stdlib_module_names or top == "pretok_dagster":
            return
        state = self._present.look(IMPORT, module)
        if isinstance(find_import(module, self._present.search_path), list):
            module, state = top, _loaded_libraries.setdefault(top, state)
        self._states[IMPORT, module] = state

    def note_module(self, file: Path) -> None:
        """One of the user's that Python is about to import by itself."""
        self.modules.add(str(file))
        search_path = self._present.search_path
        below = (file.relative_to(root).with_suffix("").parts for root in search_path if file.is_relative_to(root))
        names = (".".join(parts).removesuffix(".__init__") for parts in below)
        if name := next((name for name in names if find_import(name, search_path) == file), None):
            self.note_import(name)
        else:
            self.note_path(FILE, self.project.absolute(str(file)), is_opened=True)
        with suppress(OSError, SyntaxError, ValueError):  # The import itself reports these.
            self._note_source(file.read_bytes(), file)

    def report(self) -> Report:
        self._note_vendored_libraries()
        # The coordinator could not fill in a value that the code itself has set.
        given = {**_at_start()[0], **self.project.variables}
        variables = [(name, value) for name, value in self.variables.items() if given.get(name) == value]
        variables.sort(key=lambda variable: -len(variable[1]))
        texts = [*self._texts, *(value for _, value in variables)]
        spelled = {Path(os.path.expanduser(text)) for text in texts if text.startswith(("/", "~/"))} - {Path("/")}
        states, moving = {}, set()
        for (kind, subject), state in self._states.copy().items():
            if isinstance(subject, str):
                states[f"{kind}:{subject}"] = state
            elif not self._is_written(subject):
                keys = [f"{kind}:{name}" for name in self._names(subject, spelled, variables)]
                states |= dict.fromkeys(keys, state)
                if (kind, subject) not in self._opened and self._present.look(kind, subject) != state:
                    moving.update(keys)
        written = self._written.copy()
        inputs = InputList.union([self._listed, InputList(states=states)])
        inputs = self._present.without(inputs, written)
        names = sorted(map(self.project.name_of, written))
        return Report(InputList(states=inputs.states, written=names), frozenset(moving))

    def _is_written(self, path: Path) -> bool:
        return path in self._written or bool(self._made and not self._made.isdisjoint(path.parents))

    def _note_source(self, source: bytes, file: Path, shipped: Collection[str] = ()) -> None:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source)
        for module in modules_in(tree):
            if module.partition(".")[0] not in shipped:
                self.note_import(module)
        self._note_mentions(mentions_in(tree), file.parent)

    def _note_mentions(self, mentions: Iterable[Mention], home: Path) -> None:
        starts = list({home, self.project.folder, Path.cwd()})
        for mention in {mention for mention in mentions if could_be_path(mention.text)}:
            self._texts.add(mention.text)
            for path in paths_of(mention, starts, self.project):
                if is_users(str(path)):
                    self.note_path(FOLDER if path.is_dir() else FILE, path, is_opened=False)

    def _note_vendored_libraries(self) -> None:
        """Those in a folder that the code itself put on `sys.path`, where the coordinator would not look."""
        for (kind, module), state in self._states.copy().items():
            if kind == IMPORT and state is None and isinstance(found := find_import(str(module), sys.path), list):
                for folder in found:
                    self.note_path(FILE, self.project.absolute(f"{folder}/METADATA"), is_opened=True)

    def _names(self, path: Path, spelled: set[Path], variables: list[tuple[str, str]]) -> list[str]:
        """A path that the code spells in full stays where it is when the project moves. Any other moves along.

        Below a spelled folder that holds the project, either may be meant. A path such as `/usr/share/dict/words`,
        which has only the root in common with the project, stays too.
        """
        anchors = spelled.intersection([path, *path.parents])
        folder = self.project.folder
        is_far = len(folder.parts) > 2 and path.parts[:2] not in (folder.parts[:2], folder.resolve().parts[:2])
        names = [escaped(str(path))] if anchors or is_far else []
        if not is_far and all(map(folder.is_relative_to, anchors)):
            names.append(self.project.name_of(path))
        for variable, value in variables:
            if len(value) >= SHORTEST_SECRET:
                names = [name.replace(escaped(value), f"${{{variable}}}") for name in names]
        return names
