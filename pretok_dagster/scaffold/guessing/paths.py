"""The files at a path, and the shortest `files` that names some of them, split by split."""

import os
import re
from collections.abc import Iterator
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

from pretok_dagster.core.errors import DataError
from pretok_dagster.core.safe_text import redact
from pretok_dagster.io.location import Location
from pretok_dagster.reading.faults import TwinFiles
from pretok_dagster.reading.listing.source_files import list_source
from pretok_dagster.reading.listing.split_names import splits_named
from pretok_dagster.reading.raw_file import RawFile
from pretok_dagster.recipe.formats import EXTRACTED_FORMATS
from pretok_dagster.recipe.loading import parse_recipe
from pretok_dagster.recipe.lock import Lock
from pretok_dagster.scaffold.guessing.recipe_text import flow

_SPLIT_WORDS = ("train", "training", "validation", "valid", "val", "dev", "test", "testing", "eval")
_SAVED_SPLITS = {"valid": "validation", "val": "validation", "dev": "validation"}
_NAME = "given"
_MANY_FOLDERS = 5


class Paths:
    """`given` is a path, glob or URL as typed in the shell. `recipe` is the file that is to name it.

    `copies` names the packed files that lie beside their unpacked selves. They are not among `files`.
    """

    def __init__(self, given: str, recipe: Path) -> None:
        self._recipe = recipe
        self._given = Location.parse(given, Path.cwd(), {}).url
        self._is_relative = "://" not in given and not os.path.isabs(os.path.expanduser(given))
        self._urls_at = cache(self._list_urls)
        self.copies: list[str] = []
        try:
            self.files = self._list_without_copies()
        except DataError as error:
            message = str(error).removeprefix(f"source {_NAME!r}: ").partition("; a relative one")[0]
            raise DataError(f"--from: {message.rstrip('.')}.") from None
        # The folder that holds what was given, or the last one before a wildcard.
        self._is_folder = all(file.location.url.startswith(f"{self._given.rstrip('/')}/") for file in self.files)
        self._root = (
            self._given.rstrip("/") if self._is_folder else re.split(r"[*?\[]", self._given)[0].rpartition("/")[0]
        )
        self._splits = self._splits_by_name()

    def by_split(self, files: list[RawFile]) -> dict[str, list[RawFile]]:
        """Where all that was given is named as held out, it is what the user has to train on."""
        if self.is_all_held_out:
            return {"train": files}
        splits: dict[str, list[RawFile]] = {"train": []}
        for file in files:
            splits.setdefault(self._splits[file], []).append(file)
        return {split: some for split, some in splits.items() if some}

    @property
    def is_all_held_out(self) -> bool:
        return "train" not in self._splits.values()

    def is_taken_as_it_is(self, entries: list[str]) -> bool:
        """Whether a build takes these with no split named. It goes by the names in each folder alone."""
        try:
            self._list(entries)
        except DataError:
            return False
        return True

    def entries(self, files: list[RawFile]) -> list[str]:
        """Folders and globs where they stand for no other file, so that files that come later are found too."""
        wanted = {file.location.url for file in files}
        by_folder: dict[str, list[str]] = {}
        for file in files:
            folder, _, name = file.location.url.rpartition("/")
            by_folder.setdefault(folder, []).append(name)
        wide = [self._given]
        if self._is_folder and len(by_folder) > _MANY_FOLDERS:
            wide.append(f"{self._root}/**/*{_extension([file.name for file in files])}")
        if self._is_folder and files[0].format in EXTRACTED_FORMATS and not files[0].location.is_local:
            # Only the extension tells a recipe that a remote folder has text to extract and store.
            wide.insert(0, f"{self._root}/**/*{_extension([file.name for file in files])}")
        entries: list[str] = []
        covered: set[str] = set()
        for folder, names in by_folder.items():
            if f"{folder}/{names[0]}" not in covered:
                fitting = (
                    entry for entry in chain(wide, self._candidates(folder, names)) if self._urls_at(entry) <= wanted
                )
                if entry := next(fitting, None):
                    entries.append(entry)
                    covered |= self._urls_at(entry)
            entries += (url for name in names if (url := f"{folder}/{name}") not in covered)
        return entries

    def as_written(self, url: str) -> str:
        """From the recipe's folder, unless it was given whole and lies elsewhere."""
        folder = self._recipe.parent
        if "://" in url or not (self._is_relative or Path(url).is_relative_to(folder)):
            return url
        relative = Path(os.path.relpath(url, folder)).as_posix()
        return f"./{relative}" if relative.startswith("~") else relative

    def _splits_by_name(self) -> dict[RawFile, str]:
        splits = {}
        for are_documents in (False, True):
            files = [file for file in self.files if bool(file.path) == are_documents]
            urls = [file.location.url.partition("?")[0] for file in files]
            named = splits_named([url.removeprefix(self._root).strip("/").split("/") for url in urls], are_documents)
            for file, split in zip(files, named, strict=True):
                # A dataset that was saved to disk says which split each file is.
                splits[file] = _SAVED_SPLITS.get(file.split, file.split) if file.split != "train" else split or "train"
        return splits

    def _candidates(self, folder: str, names: list[str]) -> Iterator[str]:
        if self._is_folder:
            steps = folder.removeprefix(self._root).split("/")
            yield from (self._root + "/".join(steps[:count]) for count in range(2, len(steps) + 1))
        if len(names) > 1:
            start, end = _shared_start(names).rstrip("0123456789"), _extension(names)
            if not re.search(r"[*?\[]", start + end):
                yield f"{folder}/{start}*{end}"
            yield from (f"{folder}/*{word}*" for word in _SPLIT_WORDS if all(word in name for name in names))

    def _list_urls(self, entry: str) -> set[str]:
        try:
            return {file.location.url for file in self._list({"train": entry})}
        except DataError:
            return {entry}

    def _list_without_copies(self) -> list[RawFile]:
        try:
            return self._list_given()
        except TwinFiles as twins:
            self.copies = twins.copies
            return self._list_given()

    def _list_given(self) -> list[RawFile]:
        return self._list({"train": self._given})

    def _list(self, files: list[str] | dict[str, Any]) -> list[RawFile]:
        keys = {"tokenizer": "none", "sources": {_NAME: {"kind": "text", "files": files, "exclude": self.copies}}}
        recipe = parse_recipe(flow(keys), self._recipe)
        return list_source(recipe, _NAME, Lock(recipe)).real_files


def name_for(entries: list[str]) -> str:
    """The last step that the paths share, unless it names a split or a part."""
    steps = _shared_start([f"{redact(entry)}/" for entry in entries]).split("/")[:-1]
    for step in reversed(steps):
        name = re.sub("[^a-z0-9]+", "_", step.lower().partition(".")[0]).strip("_")[:40]
        if re.search("[a-z]", name) and re.split("[_0-9]", name)[0] not in (*_SPLIT_WORDS, "part", "shard"):
            return name
    return "data"


def _shared_start(texts: list[str]) -> str:
    return os.path.commonprefix(texts)  # noqa: RUF071 - letter by letter is what is wanted


def _extension(names: list[str]) -> str:
    """What the names end in, from a dot on."""
    return "".join(_shared_start([name.rpartition("/")[2][::-1] for name in names])[::-1].partition(".")[1:])
