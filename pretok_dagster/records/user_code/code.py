"""A Python file of the user's, with their modules that it imports. They are found by parsing, so nothing runs."""

from __future__ import annotations

import ast
import os
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from pretok_dagster.core.errors import RecipeError
from pretok_dagster.core.keys import checksum
from pretok_dagster.core.safe_text import printable


@dataclass(frozen=True)
class Code:
    """It travels to workers, which run these bytes and never the files, so that what ran is what the key says.

    `entry` and the keys of `modules` are paths from `root`, which messages call `shown_root`. `homes` has, for each
    name that an `import` finds among the user's files, the folder that it is in.
    """

    root: Path
    shown_root: PurePosixPath
    entry: str
    modules: dict[str, bytes] = field(default_factory=dict)
    homes: dict[str, str] = field(default_factory=dict)

    @classmethod
    def read(cls, recipe_folder: Path, written: str) -> Code:
        """A name is looked for beside the file and then, for a file below the recipe's folder, in that folder."""
        file = Path(os.path.abspath(recipe_folder / os.path.expanduser(written)))
        if file.is_relative_to(recipe_folder):
            code = cls(recipe_folder, PurePosixPath(), file.relative_to(recipe_folder).as_posix())
        else:
            code = cls(file.parent, PurePosixPath(written).parent, file.name)
        if not file.is_file():
            raise RecipeError(printable(f"there is no file {file}. Paths in `transform` start at the recipe's folder."))
        code._add(file)
        return code

    @property
    def checksums(self) -> dict[str, str]:
        return {path: checksum(source) for path, source in sorted(self.modules.items())}

    def shown(self, path: str) -> str:
        return str(self.shown_root / path)

    def _add(self, file: Path) -> None:
        if (path := file.relative_to(self.root).as_posix()) in self.modules:
            return
        for level, module, names in imports_in(self._parse(file, path)):
            if level:
                folders = [parent for parent in file.parents[level - 1 : level] if parent.is_relative_to(self.root)]
            else:
                folders = [] if module[0] == "pretok_dagster" else [(self.root / self.entry).parent, self.root]
            for folder in folders:
                if found := list(_files_run(folder, module, names)):
                    if not level:
                        self.homes.setdefault(module[0], folder.relative_to(self.root).as_posix())
                    for imported in found:
                        self._add(imported)
                    break

    def _parse(self, file: Path, path: str) -> ast.Module:
        try:
            self.modules[path] = file.read_bytes()
            with warnings.catch_warnings(action="ignore"):
                return ast.parse(self.modules[path])
        except OSError as error:
            raise RecipeError(printable(f"cannot read {self.shown(path)}: {error.strerror}.")) from None
        except SyntaxError as error:
            where, quoted = f"{self.shown(path)}, line {error.lineno or 1}", (error.text or "").strip()
            raise RecipeError(printable(f"{where}: not valid Python: {error.msg}.\n    {quoted}".strip())) from None
        except (ValueError, RecursionError) as error:
            raise RecipeError(printable(f"{self.shown(path)} is not valid Python: {error}.")) from None


def imports_in(tree: ast.Module) -> Iterator[tuple[int, list[str], list[str]]]:
    """Each as its leading dots, the parts of its module's name, and the names taken from it. Also inside functions."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((0, alias.name.split("."), []) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.level, node.module.split(".") if node.module else [], [alias.name for alias in node.names]


def _files_run(folder: Path, module: list[str], names: list[str]) -> Iterator[Path]:
    """None where the name only leads to folders: a `datasets/` of data must not hide the library."""
    if not module and (folder / "__init__.py").is_file():
        yield folder / "__init__.py"
    for part in module:
        if (folder / part / "__init__.py").is_file():
            yield folder / part / "__init__.py"
        elif (folder / f"{part}.py").is_file():
            yield folder / f"{part}.py"
            return
        folder /= part
    if names == ["*"] and (folder / "__init__.py").is_file():
        names = sorted(file.stem for file in folder.glob("*.py"))  # `__all__` may name any of them
    for name in names:
        yield from _files_run(folder, [name], [])
