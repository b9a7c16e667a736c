"""Where a config's dataset is, as a source's `files` or `hub`, with `take` for a part of a split."""

import glob
import os
import re
from pathlib import Path
from typing import Any, NamedTuple

from pretok_dagster.reading.listing.split_names import usual_split
from pretok_dagster.recipe.file_names import format_and_compression
from pretok_dagster.scaffold.converting.settings import Settings
from pretok_dagster.scaffold.guessing.url_secrets import without_secrets

_HUB_ID = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")
_SPLIT = re.compile(r"(?P<name>[\w.-]+)(\[(0%?)?:(?P<end>[1-9]\d*%?)\])?")


class Place(NamedTuple):
    """`split` is the one that the records get in pretok."""

    keys: dict[str, Any]
    split: str


class Places:
    """A trainer reads relative paths from where it is run: the current folder, the config's, or one above that.

    `missing` has the local paths that were not found, and `variables` those that stand for secrets in URLs.
    `templates` is where the user says that axolotl's chat templates are.
    """

    def __init__(self, config: Path, recipe: Path, templates: Path | None = None) -> None:
        self.templates = templates
        self._starts = [Path.cwd(), *config.parents]
        self._folder = recipe.parent
        self.missing: list[str] = []
        self.variables: set[str] = set()

    def find(self, path: str) -> Path | None:
        places = (Path(os.path.abspath(start / os.path.expanduser(path))) for start in self._starts)
        return next((place for place in places if os.path.exists(place) or _matches(place)), None)

    def is_hub_id(self, path: str) -> bool:
        return bool(_HUB_ID.fullmatch(path)) and not format_and_compression(path)[0] and not self.find(path)

    def written(self, path: str) -> str:
        """As the recipe names it: from the recipe's folder, unless it was given whole and lies elsewhere."""
        if "://" in path:
            url, variables = without_secrets(path)
            self.variables.update(variables)
            return url
        found = self.find(path)
        if not found:
            self.missing.append(path)
        place = found or Path(os.path.abspath(os.path.expanduser(path)))
        if os.path.isabs(os.path.expanduser(path)) and not place.is_relative_to(self._folder):
            return str(place)
        relative = Path(os.path.relpath(place, self._folder)).as_posix()
        return f"./{relative}" if relative.startswith("~") else relative

    def of_files(self, paths: list[str], is_held_out: bool) -> Place:
        """The split is named unless it is plain, since a folder's file names would else decide it."""
        written = list(map(self.written, paths))
        files: Any = written[0] if len(written) == 1 else written
        if is_held_out:
            return Place({"files": {"validation": files}}, "validation")
        is_one_file = len(paths) == 1 and format_and_compression(paths[0])[0] and not glob.has_magic(paths[0])
        return Place({"files": files if is_one_file else {"train": files}}, "train")

    def of_hub(self, dataset: Settings, keys: dict[str, str], is_held_out: bool) -> Place:
        """`keys` are those of `hub`. pretok decides by its name whether a split is trained."""
        split = usual_split(keys["split"])
        if is_held_out == (split == "train"):
            use = "train on" if is_held_out else "hold out"
            raise dataset.refusal("split", f"pretok would {use} a split of this name. Name its files under `files`.")
        return Place({"hub": {key: value for key, value in keys.items() if value}}, split)


def split_of(dataset: Settings) -> tuple[str, int | str | None]:
    """The name of its `split`, and the `take` for a slice such as `train[:20%]`."""
    found = _SPLIT.fullmatch(dataset.text("split", "train").replace(" ", ""))
    if not found:
        raise dataset.refusal("split", "A source takes one split, whole or from its start, as in `train[:20%]`.")
    end = found["end"]
    return found["name"], int(end) if end and end.isdecimal() else end


def is_text_file(place: Place) -> bool:
    """The trainers read such a file line by line, and pretok as one document."""
    return bool(re.search(r"\.txt\b", str(place.keys.get("files"))))


def _matches(place: Path) -> bool:
    return glob.has_magic(str(place)) and any(glob.iglob(str(place)))
