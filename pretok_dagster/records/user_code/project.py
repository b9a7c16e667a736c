"""Where the user's files are, and their names in a list of inputs."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote, unquote

SHORTEST_SECRET = 4
"""A variable's value with fewer characters is not looked for in other text, where it would match by chance."""


@dataclass(frozen=True)
class Project:
    """`folder` is the recipe's. `outputs` has what pretok itself writes, and `data` what the sources read.

    `variables` has those that were filled into the code's arguments. A Dask worker may not have them.
    """

    folder: Path
    outputs: Sequence[Path] = ()
    data: Sequence[Path] = ()
    variables: Mapping[str, str] = field(default_factory=dict, repr=False)

    def absolute(self, path: str, start: Path | None = None) -> Path:
        """As the system would find it. Links stay, since one may be pointed elsewhere, unless `..` leaves them."""
        before, up, after = f"{os.path.join(start or os.getcwd(), path)}/".rpartition("/../")
        found = Path(os.path.realpath(before + up), after.lstrip("/")) if up else Path(after)
        real = os.path.realpath(self.folder)
        return self.folder / found.relative_to(real) if found.is_relative_to(real) else found

    def name_of(self, path: Path) -> str:
        """From the recipe's folder, so that a project can move."""
        start = self.folder if path.is_relative_to(self.folder) else os.path.realpath(self.folder)
        return escaped(os.path.relpath(path, start))

    def path_of(self, name: str, variables: Mapping[str, str]) -> Path:
        def value(found: re.Match[str]) -> str:
            return escaped(self.variables.get(found[1]) or variables.get(found[1], found[0]))

        filled = re.sub(r"\$\{(\w+)\}", value, name)
        return self.absolute(unquote(filled, errors="surrogateescape"), self.folder)

    def is_output(self, path: Path) -> bool:
        return any(map(path.is_relative_to, self.outputs))

    def names_in(self, folder: Path) -> list[str]:
        return sorted(name for name in os.listdir(folder) if not (is_hidden(name) or folder / name in self.outputs))

    def walk(self, path: Path, above: tuple[str, ...] = ()) -> Iterator[Path]:
        """A path, and all below it that is not hidden. Links are followed, but never in a circle."""
        if (real := os.path.realpath(path)) not in above:
            yield path
            if os.path.isdir(path):
                for name in self.names_in(path):
                    yield from self.walk(path / name, (*above, real))


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name == "__pycache__"


def escaped(path: str) -> str:
    """As valid text in which `$` can only begin a variable."""
    return re.sub("[%$\udc80-\udcff]", lambda found: quote(found[0], errors="surrogateescape"), path)
