"""A source's `exclude`."""

import re
from collections.abc import Sequence

from fsspec.utils import glob_translate

from pretok_dagster.io.location import Location
from pretok_dagster.recipe.model import Recipe


class Exclusions:
    """Remembers which globs have matched, since one that never does may be a slip."""

    def __init__(self, recipe: Recipe, globs: Sequence[str]) -> None:
        self._folder = str(recipe.path.parent)
        self._globs = [_Glob(recipe, written) for written in globs]
        self._used: set[_Glob] = set()
        # Most files of a large tree match no glob, and one expression tells that for all the globs of names.
        self._any_name = re.compile("|".join(glob.as_written.pattern for glob in self._globs if glob.at_any_depth))
        self._of_paths = [glob for glob in self._globs if not glob.at_any_depth]

    def covers(self, location: Location, steps: Sequence[str]) -> bool:
        """`steps` lead to `location` from the folder that is being listed, or from the root of a Hub dataset."""
        has_names = len(self._of_paths) < len(self._globs)
        globs = self._globs if not steps or (has_names and any(map(self._any_name.match, steps))) else self._of_paths
        if not globs:
            return False
        name = location.name_from(self._folder)
        matching = {glob for glob in globs if glob.matches(name, steps or name.split("/")[-1:])}
        self._used |= matching
        return bool(matching)

    @property
    def unused(self) -> list[str]:
        return [glob.shown for glob in self._globs if glob not in self._used]


class _Glob:
    def __init__(self, recipe: Recipe, written: str) -> None:
        self.shown = recipe.shown(written).rstrip("/") or "/"
        written = written.rstrip("/") or "/"
        self.at_any_depth = "/" not in written
        from_recipe = recipe.locate(written).name_from(recipe.path.parent)
        self._from_recipe, self.as_written = _compile(from_recipe), _compile(written)

    def matches(self, name: str, steps: Sequence[str]) -> bool:
        if self.at_any_depth:
            return any(map(self.as_written.match, steps))
        return _covers(self._from_recipe, name.split("/")) or _covers(self.as_written, steps)


def _compile(glob: str) -> re.Pattern[str]:
    """A name with brackets also matches itself."""
    parts = [part if part == "**" else re.sub(r"\*+", "*", part) for part in glob.split("/")]
    return re.compile(rf"{re.escape(glob)}\Z|{glob_translate('/'.join(parts))}")


def _covers(glob: re.Pattern[str], steps: Sequence[str]) -> bool:
    """Whether it matches the path, or a folder on the way."""
    return any(glob.match("/".join(steps[:count])) for count in range(len(steps), 0, -1))
