"""The inputs of the user's code as they are now. Looking runs none of that code."""

from __future__ import annotations

import hashlib
import json
import os
import stat
import sys
import time
from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from pathlib import Path

import xxhash

from pretok_dagster.records.user_code.libraries import find_import, versions_of
from pretok_dagster.records.user_code.project import Project
from pretok_dagster.store.input_list import FILE, FOLDER, VARIABLE, InputList, State

_CHUNK_BYTES = 2**20
_CLOCK_TICK_NS = 2 * 10**9


class Present:
    """It looks at each input once, so that all who ask it agree."""

    def __init__(
        self, project: Project, variables: Mapping[str, str] = os.environ, search_path: Sequence[str] | None = None
    ) -> None:
        self.project = project
        self._variables = variables
        # Whether the recipe's folder is on the path depends on how pretok was started.
        roots = (os.path.abspath(root) for root in (sys.path if search_path is None else search_path))
        self.search_path = [root for root in roots if os.path.realpath(root) != os.path.realpath(project.folder)]
        self._states: dict[str, State] = {}
        self._paths: dict[str, Path] = {}

    def path(self, name: str) -> Path:
        if name not in self._paths:
            self._paths[name] = self.project.path_of(name, self._variables)
        return self._paths[name]

    def state(self, key: str) -> State:
        if key not in self._states:
            kind, _, name = key.partition(":")
            self._states[key] = self.look(kind, self.path(name) if kind in (FILE, FOLDER) else name)
        return self._states[key]

    def look(self, kind: str, subject: str | Path) -> State:
        """Anew, at a path or at the name of a variable or a module."""
        try:
            if isinstance(subject, Path):
                return file_state(subject) if kind == FILE else json.dumps(self.project.names_in(subject))
            if kind == VARIABLE:
                value = self._variables.get(subject)
                return None if value is None else hashlib.sha256(os.fsencode(f"{subject}={value}")).hexdigest()
            found = find_import(subject, self.search_path)
            return versions_of(found) if isinstance(found, list) else file_state(found) if found else None
        except (OSError, ValueError):
            return None

    def changes(self, inputs: InputList) -> dict[str, State]:
        """The inputs that are no longer as listed, each as it is now."""
        now = InputList(states={key: self.state(key) for key in inputs.states})
        if inputs.written:
            now = self.without(now, set(map(self.path, inputs.written)))
        return {key: state for key, state in now.states.items() if state != inputs.states[key]}

    def without(self, inputs: InputList, written: Collection[Path]) -> InputList:
        """Leaves out what the code wrote, also from the names of folders. Only the latter need be remembered."""
        if not written:
            return inputs
        states, folders = {}, set()
        for key, state in inputs.states.items():
            kind, _, name = key.partition(":")
            if kind in (FILE, FOLDER) and self.path(name) in written:
                continue
            if kind == FOLDER:
                folders.add(folder := self.path(name))
                if state and state.startswith("["):
                    state = json.dumps([entry for entry in json.loads(state) if folder / entry not in written])
            states[key] = state
        paths = {*written, *map(self.path, inputs.written)}
        return InputList(
            states=states, written=sorted(self.project.name_of(path) for path in paths if path.parent in folders)
        )


def file_state(path: Path) -> str:
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        return "no regular file"
    # A file that was written just now may be written again within one tick of the file system's clock.
    now = time.time_ns()
    moment = now if 0 <= now - status.st_ctime_ns < _CLOCK_TICK_NS else 0
    return _checksum(path, (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns, moment))


@lru_cache(maxsize=2**16)
def _checksum(path: Path, signature: tuple[int, ...]) -> str:
    """It is remembered, as a model may be large, and a sensor asks again and again."""
    digest = xxhash.xxh3_128()
    with path.open("rb") as file:
        while chunk := file.read(_CHUNK_BYTES):
            digest.update(chunk)
    return digest.hexdigest()
