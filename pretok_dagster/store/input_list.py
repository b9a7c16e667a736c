"""What the user's code read while it made some results. It is stored beside them."""

from __future__ import annotations

from collections.abc import Iterable

from pretok_dagster.store.manifest import Versioned

FILE, FOLDER, VARIABLE, IMPORT = "file", "folder", "variable", "import"
State = str | None
"""A file's or a variable's hash, a folder's names as JSON, or a library's version. None is for what is absent."""
_MIXED = "mixed"
"""The state of an input that was seen in two. Nothing ever has it again."""


class InputList(Versioned):
    """The keys of `states` are `KIND:NAME`. `written` has the paths that the code wrote, which are no inputs."""

    format_version: int = 2
    states: dict[str, State] = {}
    written: list[str] = []

    @classmethod
    def union(cls, lists: Iterable[InputList]) -> InputList:
        states: dict[str, State] = {}
        written: set[str] = set()
        for one in lists:
            written.update(one.written)
            for key, state in one.states.items():
                if states.setdefault(key, state) != state:
                    states[key] = _MIXED
        return cls(states=dict(sorted(states.items())), written=sorted(written))


def described(key: str) -> str:
    """An input as messages name it."""
    kind, _, name = key.partition(":")
    return name if kind == FILE else f"the {'module or library' if kind == IMPORT else kind} {name}"
