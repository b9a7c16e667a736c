"""Crawls and folders of web pages, whose records always have the same fields."""

import glob
from pathlib import Path
from typing import Any

from pretok_dagster.reading.listing.walking import Found
from pretok_dagster.reading.raw_file import RawFile
from pretok_dagster.recipe.file_names import format_and_compression
from pretok_dagster.scaffold.guessing.guess import Guess
from pretok_dagster.scaffold.guessing.paths import Paths
from pretok_dagster.scaffold.guessing.tree_files import is_code, is_prose

_MANY = 10
_ASSETS = (".js", ".mjs", ".css", ".scss")
_ASSET_FOLDERS = ("_files", "static", "assets")
_NOTES = {
    "warc": "A crawl: each page's main content is one document. Requests, redirects and the like are counted.",
    "wet": "A crawl as plain text, menus included. Its WARC files would give each page's main content.",
    "html": "Web pages: each file's main content is one document. `format: text` would keep the markup.",
}
_HINTS = [
    "transform: [c4_lines, mask_pii]  # drops stray lines, and hides e-mail and IP addresses",
    "attributes: {lang: language, gopher: gopher, c4: c4, fineweb: fineweb}  # for a subset to choose by",
]


def guess_for_pages(file_format: str) -> Guess:
    place = "path" if file_format == "html" else "url"
    options: dict[str, Any] = {"kind": "text", "keep_fields": [place]}
    if file_format == "warc":
        options["on_bad_row"] = "skip"  # Any real crawl has some responses that are broken.
    return Guess(("pages", file_format), options, ["text", place], [_NOTES[file_format]], hints=list(_HINTS))


def is_mostly_pages(files: list[Found]) -> bool:
    """A site has scripts and styles, and perhaps a search index. A program has other code beside its templates."""
    pages = assets = code = side_files = 0
    for file in files:
        name = file.steps[-1]
        file_format = format_and_compression(name)[0]
        if file_format == "html":
            pages += 1
        elif file_format in ("text", "json"):
            side_files += 1
        elif file_format:
            return False
        elif name.endswith(_ASSETS):
            assets += not any(step.endswith(_ASSET_FOLDERS) for step in file.steps[:-1])
        else:
            code += is_code(name) or is_prose(name)
    return pages > _MANY * code and pages >= assets and (not side_files or pages >= max(_MANY, side_files))


class PageFolder(Paths):
    """Where the folder has other data files too, a build would pass over its pages, so globs name them."""

    def __init__(self, given: str, recipe: Path, found: list[Found]) -> None:
        formats = {file.steps[-1]: format_and_compression(file.steps[-1]) for file in found}
        self._has_other_data = any(file_format not in (None, "html") for file_format, _ in formats.values())
        self._extensions = sorted(
            {
                ".".join(name.split(".")[-2 if compression else -1 :])
                for name, (file_format, compression) in formats.items()
                if file_format == "html"
            }
        )
        super().__init__(given, recipe)

    def entries(self, files: list[RawFile]) -> list[str]:
        return self._all_entries() if len(files) == len(self.files) else super().entries(files)

    def _all_entries(self) -> list[str]:
        if not self._has_other_data or glob.has_magic(self._given):
            return [self._given]
        return [f"{self._given}/**/*.{extension}" for extension in self._extensions]

    def _list_given(self) -> list[RawFile]:
        return self._list({"train": self._all_entries()})
