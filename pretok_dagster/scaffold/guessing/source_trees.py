"""A local folder of source code: each file is a document, and `exclude` takes out what nobody wrote by hand."""

import glob
import os
import re
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase, translate
from pathlib import Path

from pretok_dagster.core.errors import BadRow, DataError
from pretok_dagster.core.safe_text import printable, some_of
from pretok_dagster.io.location import Location
from pretok_dagster.reading.blocks import read_blocks
from pretok_dagster.reading.faults import BadFile
from pretok_dagster.reading.listing.walking import Found, walk
from pretok_dagster.reading.raw_file import RawFile
from pretok_dagster.reading.records import ReadOptions
from pretok_dagster.recipe.file_names import COMPRESSIONS, format_and_compression, is_data
from pretok_dagster.scaffold.guessing.crawls import PageFolder, is_mostly_pages
from pretok_dagster.scaffold.guessing.grouping import Group
from pretok_dagster.scaffold.guessing.guess import Guess
from pretok_dagster.scaffold.guessing.paths import Paths
from pretok_dagster.scaffold.guessing.record_samples import samples_of, spread
from pretok_dagster.scaffold.guessing.tree_files import (
    DATA,
    GENERATED,
    SECRETS,
    VENDORED,
    extension_of,
    is_code,
    is_project_file,
    is_prose,
)

_MANY = 10
_LARGEST_BYTES = 2**20
_FILES_TRIED = 10


def documents_at(given: str, recipe: Path, tokenizer: str) -> "SourceTree | PageFolder | None":
    """None if the folder or glob is rather one of data files, with perhaps a script or two beside them."""
    location = Location.parse(given, Path.cwd(), {})
    if not location.is_local or os.path.isfile(location.url):
        return None
    own = [Location(str(recipe)), *([Location(os.path.abspath(tokenizer))] if os.path.isdir(tokenizer) else [])]
    try:
        found = walk(location, own, lambda place, steps: steps[-1] in VENDORED or _is_environment(place))
    except (OSError, BadFile):
        return None  # The listing of data files meets the same fault, and explains it.
    store = f"{recipe.with_name('store')}/"
    outside = [file for file in found if not file.location.url.startswith(store)]
    code_in_store = [file for file in found if file.location.url.startswith(store) and is_code(file.steps[-1])]
    files = [file for file in outside if file.status]
    if files and is_mostly_pages(files):
        return PageFolder(given, recipe, files)
    if not _is_mostly_code([file for file in (*outside, *code_in_store) if file.status]):
        return None
    if code_in_store:
        raise DataError(
            printable(
                f"--from: {store} holds source code, and a recipe beside it would keep its outputs there. Write the "
                "recipe elsewhere: `pretok init DIR --from PATH`."
            )
        )
    return SourceTree(given, recipe, outside, own[1:])


def _is_environment(place: Location) -> bool:
    return os.path.exists(f"{place.url}/pyvenv.cfg") or os.path.exists(f"{place.url}/conda-meta")


def _is_mostly_code(files: list[Found]) -> bool:
    def sizes(is_wanted: Callable[[str], object]) -> list[int]:
        return [file.status.size for file in files if file.status and is_wanted(file.steps[-1])]

    code, prose = sizes(is_code), sizes(is_prose)
    data = sizes(lambda name: is_data(name) and not is_project_file(name))
    if len(prose) >= _MANY or not data:
        code += prose
    return len(code) > len(data) and (len(code) >= _MANY or sum(code) > sum(data))


class SourceTree(Paths):
    """No name in it stands for a split. Every file is read once, so that the recipe is sure to build."""

    def __init__(self, given: str, recipe: Path, found: list[Found], tokenizer_folders: list[Location]) -> None:
        self._found = found
        self._steps = {step for file in found for step in file.steps}
        self._tokenizer_folders = tokenizer_folders
        self._left_out: dict[str, list[str]] = {}
        super().__init__(given, recipe)

    def group(self) -> Group:
        exclude = [entry for entries in self._left_out.values() for entry in entries]
        options = {
            "kind": "text",
            "format": "text",
            **({"exclude": exclude} if exclude else {}),
            "keep_fields": ["path"],
        }
        guess = Guess(("source tree",), options, ["text", "path"])
        guess.notes.append("A source tree: each file is one document, with its place in the tree as the field `path`.")
        guess.hints.append("To have `path` in the rows, list it in the mixture's `columns`.")
        guess.notes += [f"Left out as {why}: {some_of(entries)}." for why, entries in self._left_out.items() if entries]
        tried = spread([file for file in self.files if file.size], _FILES_TRIED)
        return Group(guess, list(samples_of(tried).values()), self.files)

    def entries(self, files: list[RawFile]) -> list[str]:
        return [self._given]

    def is_taken_as_it_is(self, entries: list[str]) -> bool:
        return True

    def _splits_by_name(self) -> dict[RawFile, str]:
        return dict.fromkeys(self.files, "train")

    def _list_without_copies(self) -> list[RawFile]:
        folders = [file for file in self._found if file.is_excluded and not file.steps[-1].startswith(".")]
        self._left_out["vendored"] = list(
            dict.fromkeys(
                one.steps[-1] if one.steps[-1] in VENDORED else self._exactly(one.location) for one in folders
            )
        )
        self._left_out["the tokenizer"] = [
            self._exactly(folder) for folder in self._tokenizer_folders if folder.url.startswith(f"{self._given}/")
        ]
        left = [file for file in self._found if file.status]
        left = self._without_ignored(left)
        compressed = [f"*.{extension}" for extension in COMPRESSIONS]
        for why, globs in {"generated": GENERATED, "keys": SECRETS, "data": DATA, "compressed": compressed}.items():
            for name in globs:
                left = self._without(left, why, name, self._has_a_step_like(name))
        left = self._without_each(left, "larger than 1 MiB", lambda file: _raw(file).size > _LARGEST_BYTES)
        left = self._without_each(left, "binary or not UTF-8", lambda file: not _is_text(_raw(file)))
        if not any(_raw(file).size for file in left):
            reasons = ", ".join(why for why, entries in self._left_out.items() if entries) or "empty"
            raise DataError(f"no source file is left in {self._given}: they are {reasons}")
        return list(map(_raw, left))

    def _without(self, files: list[Found], why: str, entry: str, covers: Callable[[Found], bool]) -> list[Found]:
        """A glob that matches nothing would bring a warning from each build."""
        left = [file for file in files if not covers(file)]
        if len(left) < len(files):
            self._left_out.setdefault(why, []).append(entry)
        return left

    def _without_each(self, files: list[Found], why: str, is_unwanted: Callable[[Found], bool]) -> list[Found]:
        """By their extension where no wanted file has it, and else one by one."""
        left: list[Found] = []
        unwanted: list[Found] = []
        for file in files:
            (unwanted if is_unwanted(file) else left).append(file)
        wanted = {extension_of(step) for file in left for step in file.steps}
        entries = []
        for file in unwanted:
            extension = extension_of(name := file.steps[-1])
            is_telling = extension.isalnum() and extension not in wanted and not (is_code(name) or is_prose(name))
            entries.append(f"*.{extension}" if is_telling else self._exactly(file.location))
        self._left_out[why] = list(dict.fromkeys(entries))
        return left

    def _without_ignored(self, files: list[Found]) -> list[Found]:
        """By the `.gitignore` at the top, but for the lines to which it makes an exception."""
        ignore = Path(self._given, ".gitignore")
        lines = ignore.read_text("utf-8", "replace").splitlines() if ignore.is_file() else []
        lines = [line.strip() for line in lines if line.strip() and not line.startswith("#") and "\\" not in line]
        exceptions = [self._ignore_rule(line[1:])[1] for line in lines if line.startswith("!")]
        rules = []
        for line in (line for line in lines if not line.startswith("!")):
            entry, covers = self._ignore_rule(line)
            covered = list(filter(covers, files))
            is_excepted = any(any(map(excepts, covered)) for excepts in exceptions)
            # `exclude` cannot say "folders only".
            has_namesake = line.endswith("/") and any(fnmatchcase(one.steps[-1], line.strip("/")) for one in covered)
            if covered and not is_excepted and not has_namesake:
                rules.append((len(covered), "*" not in line, entry, covers))
        # The widest first, since a build never sees what lies in a folder that is left out.
        for *_, entry, covers in sorted(rules, key=lambda rule: rule[:2], reverse=True):
            files = self._without(files, "ignored by Git", entry, covers)
        return files

    def _ignore_rule(self, line: str) -> tuple[str, Callable[[Found], bool]]:
        """A line of `.gitignore` as an entry of `exclude`, and as a test."""
        line = line.rstrip("/")
        if "/" not in (name := line.removeprefix("**/")):
            return name, self._has_a_step_like(name)
        parts = line.removesuffix("/**").lstrip("/").split("/")
        entry = f"{glob.escape(self.as_written(self._given))}/{'/'.join(parts)}"
        return entry, lambda file: "**" not in parts and _begins_with(file.steps, parts)

    def _has_a_step_like(self, name: str) -> Callable[[Found], bool]:
        matching = set(filter(re.compile(translate(name)).match, self._steps))
        return lambda file: not matching.isdisjoint(file.steps)

    def _exactly(self, location: Location) -> str:
        """Without a slash, it would match its namesakes in every folder."""
        path = os.fsencode(self.as_written(location.url)).decode(errors="backslashreplace")
        return glob.escape(path if "/" in path else f"./{path}")


def _begins_with(steps: Sequence[str], parts: list[str]) -> bool:
    return len(steps) >= len(parts) and all(map(fnmatchcase, steps, parts))


def _raw(file: Found) -> RawFile:
    assert file.status
    path = os.fsencode("/".join(file.steps)).decode(errors="backslashreplace")
    return RawFile("train", path, file.location, "text", format_and_compression(path)[1], *file.status[:3], path=path)


def _is_text(file: RawFile) -> bool:
    try:
        records = [record for block in read_blocks(file, ReadOptions()) for record in block.records()]
    except DataError:
        return False
    return not any(isinstance(record.fields, BadRow) for record in records)
