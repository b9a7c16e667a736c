"""A source's `files` or `hub` to the files that it reads."""

import os
import re
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from pretok_dagster.core.errors import DataError, RecipeError
from pretok_dagster.core.safe_text import printable, some_of
from pretok_dagster.io.location import Location
from pretok_dagster.reading.faults import NoFiles, blaming
from pretok_dagster.reading.hub import resolve_hub
from pretok_dagster.reading.listing.archives import is_archive, refuse_archives
from pretok_dagster.reading.listing.bundles import bundled
from pretok_dagster.reading.listing.checks import refuse_eval_files, refuse_mixed_splits, refuse_twins
from pretok_dagster.reading.listing.exclusions import Exclusions
from pretok_dagster.reading.listing.saved_datasets import SavedFolders, is_saved_dataset
from pretok_dagster.reading.listing.split_names import Steps, usual_split
from pretok_dagster.reading.listing.walking import Found, walk
from pretok_dagster.reading.raw_file import RawFile
from pretok_dagster.reading.signatures import Status, signature_at
from pretok_dagster.recipe.file_names import FORMATS, format_and_compression, is_spreadsheet
from pretok_dagster.recipe.formats import WHOLE_FILE_FORMATS
from pretok_dagster.recipe.lock import Lock
from pretok_dagster.recipe.model import Recipe
from pretok_dagster.recipe.sources.base import Hub
from pretok_dagster.recipe.sources.prompt_completion import Eval


@dataclass(frozen=True)
class Listing:
    """Many small text files stand in `files` as bundles.

    `skipped` names what was passed over in folders, and `links` the other names of files that are read once.

    `revision` is the commit of a Hub dataset. `unused_exclusions` are the globs under `exclude` that match nothing.
    """

    files: list[RawFile]
    skipped: list[str]
    revision: str | None = None
    links: list[str] = field(default_factory=list)
    unused_exclusions: list[str] = field(default_factory=list)

    @property
    def real_files(self) -> list[RawFile]:
        return [member for file in self.files for member in file.members]


def list_source(recipe: Recipe, name: str, lock: Lock) -> Listing:
    """The files of a source or an eval, split by split. Reads none of them.

    Raises `NoFiles` if an entry matches nothing, and another `DataError` if a folder holds the wrong things.
    """
    lister = _Lister(recipe, name, lock)
    lister.add_all()
    if name in recipe.sources:
        for eval_name in recipe.evals:
            lister.refuse_files_of(eval_name)
    return lister.checked_listing()


class _Lister:
    def __init__(self, recipe: Recipe, name: str, lock: Lock) -> None:
        self._recipe, self._lock, self._source = recipe, lock, recipe.source(name)
        self._owner = f"{'eval' if self._source.is_eval else 'source'} {name!r}"
        self._folder = str(recipe.path.parent)
        own = (recipe.store, ".pretok", str(recipe.path), str(lock.path))
        self._unlisted = [recipe.locate(path) for path in own]
        self._exclusions = Exclusions(recipe, self._source.exclude)
        self._revision: str | None = None
        # For each split, each file by its inode or else its URL.
        self._splits: dict[str, dict[Hashable, RawFile]] = {}
        self._keys: dict[str, Hashable] = {}
        self._named: set[RawFile] = set()
        self._unsplit: list[tuple[Location, list[tuple[RawFile, Steps]]]] = []
        self._skipped: list[str] = []
        self._links: list[str] = []

    def add_all(self) -> None:
        if self._source.hub:
            self._add_hub(self._source.hub)
        splits = self._source.files or {}
        for split, entries in splits.items():
            for entry in entries:
                self._add(self._recipe.locate(entry), split, may_add_splits=list(splits) == ["train"])

    def refuse_files_of(self, eval_name: str) -> None:
        """Those that a folder or glob brought into `train`. A file that the recipe names there is meant."""
        swept = {key: file for key, file in self._splits.get("train", {}).items() if file not in self._named}
        if not swept:
            return
        other = _Lister(self._recipe, eval_name, self._lock)
        other._add_those_near([file.location for file in swept.values()])
        theirs = other._splits.get(Eval.default_split, {})
        # By name too, as the eval may reach a file with another login or signature.
        names = {file.name for file in theirs.values()}
        shared = [file.name for key, file in swept.items() if key in theirs or file.name in names]
        refuse_eval_files(self._owner, eval_name, shared)

    def checked_listing(self) -> Listing:
        for entry, files in self._unsplit:
            refuse_mixed_splits(self._owner, self._recipe.name_of(entry), self._source.default_split, files)
        taken = [file for split in self._splits.values() for file in split.values()]
        if not taken:
            raise NoFiles(f"{self._owner}: `exclude` leaves no file. Narrow it.")
        if not self._revision:
            refuse_twins(self._owner, taken, self._named)
        names = {file.name for file in taken}
        skipped, links = ([n for n in dict.fromkeys(some) if n not in names] for some in (self._skipped, self._links))
        if len(names) < len(taken):
            taken = list(_named_apart(taken))
        if not self._source.is_eval:
            taken = bundled(taken)
        return Listing(taken, skipped, self._revision, links, self._exclusions.unused)

    def _add(self, entry: Location, split: str, may_add_splits: bool) -> None:
        """A `save_to_disk` folder of several splits gives them all or, where one is asked for, that one."""
        with blaming(self._recipe.name_of(entry), if_missing=NoFiles):
            found = walk(entry, self._unlisted, self._exclusions.covers)
        may_add_splits &= not self._source.is_eval
        saved = SavedFolders(found)
        taken, passed, unsplit = [], [], []
        is_tree = self._source.format == "text"
        unwanted = set() if self._source.format else _stand_ins(found)
        for file in found:
            address, own_split = file.location.name_from(self._folder), saved.split_of(file)
            name = entry.variables.hide(address)
            file_format = self._source.format or format_and_compression(address)[0]
            # In a source tree, an archive is one more binary file.
            is_data = file_format and saved.holds_data(file) and (is_tree or not is_archive(name))
            is_data = is_data and file.location.url not in unwanted
            if file.status and (file.is_named or (is_data and (may_add_splits or own_split in (None, split)))):
                if file.is_named:
                    refuse_archives(self._owner, [name])
                path = _path(file.steps) or name.rpartition("/")[2]
                raw_file = self._raw_file(own_split or split, name, path, file.location, file.status, file_format)
                if name != address:
                    signature = signature_at(raw_file.signature, file.location)
                    raw_file = replace(raw_file, signature=signature, compression=format_and_compression(address)[1])
                self._take(raw_file, file.status, file.is_named)
                taken.append(name)
                if not (file.is_named or own_split or is_tree):
                    unsplit.append((raw_file, file.steps))
            elif not file.is_excluded:
                passed.append(name)
        refuse_archives(self._owner, passed, taken)
        if not taken and not any(file.is_excluded for file in found):
            raise NoFiles(printable(f"{self._owner}: {_why_none(entry, split, found, passed)}"))
        self._skipped += passed
        if not self._source.names_splits and not is_tree:
            self._unsplit.append((entry, unsplit))

    def _add_hub(self, hub: Hub) -> None:
        folder = self._recipe.locate(hub.dataset)
        if is_saved_dataset(folder):
            if hub.config or hub.revision:
                raise RecipeError(f"{self._owner}: {folder} was saved to disk, and has no `config` or `revision`.")
            self._add(folder, hub.split or self._source.default_split, may_add_splits=not hub.split)
            return
        self._revision, splits = resolve_hub(self._recipe, self._source, self._lock, self._owner)
        for split, files in splits.items():
            for path, location, status, file_format in files:
                if not self._exclusions.covers(location, path.split("/")):
                    name = location.name_from(self._folder) if location.is_local else path
                    refuse_archives(self._owner, [name])
                    self._take(self._raw_file(split, name, path, location, status, file_format), status)

    def _add_those_near(self, others: list[Location]) -> None:
        """An eval's files, without a request to a service that cannot hold any of `others`."""
        if hub := self._source.hub:
            folder = os.path.join(self._recipe.locate(hub.dataset).url, "")
            if any(other.url.startswith(folder) for other in others):
                self._add_hub(hub)
        origins = {other.origin for other in others}
        for split, entries in (self._source.files or {}).items():
            for entry in map(self._recipe.locate, entries):
                if entry.origin in origins:
                    with suppress(NoFiles):
                        self._add(entry, split, may_add_splits=False)

    def _raw_file(
        self, split: str, name: str, path: str, location: Location, status: Status, file_format: str | None
    ) -> RawFile:
        if self._source.is_eval:
            split = self._source.default_split
        elif self._source.hub and self._source.hub.split:
            split = usual_split(split)
        if not file_format:
            raise DataError(printable(f"{self._owner}: the format of {name} is unknown. {_how_to_read([name])}"))
        compression, as_field = format_and_compression(name)[1], path if file_format in WHOLE_FILE_FORMATS else None
        return RawFile(split, name, location, file_format, compression, *status[:3], path=as_field)

    def _take(self, file: RawFile, status: Status, is_named: bool = False) -> None:
        location = file.location
        if is_named:
            self._named.add(file)
        # Some network mounts give unrelated files one inode, but hardly one size and time as well.
        key = self._keys.setdefault(location.url, (status.inode, status.signature) if status.inode else location.url)
        files = self._splits.setdefault(file.split, {})
        known = files.setdefault(key, file)
        if known.location.url != location.url:
            self._links += [known.name, file.name]
            # A file goes by its own name where that is listed, so that a new link does not move it.
            if _links_to(location) < _links_to(known.location):
                del files[key]
                files[key] = file


def _stand_ins(found: list[Found]) -> set[str]:
    """The URLs of web pages that lie among other data files, and of WET files whose WARC file is there too."""
    urls = (file.location.url for file in found if file.status)
    formats = {url: named for url in urls if (named := format_and_compression(url)[0])}
    has_other_data = any(named != "html" for named in formats.values())
    crawls = {_crawl_name(url) for url, named in formats.items() if named == "warc"}
    return {
        url
        for url, named in formats.items()
        if (named == "html" and has_other_data) or (named == "wet" and _crawl_name(url) in crawls)
    }


def _crawl_name(url: str) -> str:
    """Common Crawl has `warc/NAME.warc.gz` and `wet/NAME.warc.wet.gz`."""
    return re.sub(r"/(warc|wet)(?=/[^/]*$)|\.(warc|wet)\b[^/]*$", "", url)


def _path(steps: Sequence[str]) -> str:
    """Spelled as names are, where it has bytes that are no text."""
    return os.fsencode("/".join(steps)).decode(errors="backslashreplace")


def _links_to(location: Location) -> int:
    """How many steps of its path are links."""
    path = Path(location.url)
    return sum(step.is_symlink() for step in (path, *path.parents))


def _named_apart(files: list[RawFile]) -> Iterator[RawFile]:
    """URLs may differ in their queries alone, which names leave out."""
    urls: dict[str, dict[str, int]] = {}
    for file in files:
        namesakes = urls.setdefault(file.name, {})
        number = namesakes.setdefault(file.location.url, len(namesakes) + 1)
        yield file if number == 1 else replace(file, name=f"{file.name} ({number})")


def _why_none(entry: Location, split: str, found: list[Found], passed: list[str]) -> str:
    saved = SavedFolders(found)
    splits = sorted({saved.split_of(file) or "" for file in found if file.status} - {""})
    if splits and split not in splits:
        return f"{entry} has no split {split!r}. Name the folder of one of: {', '.join(splits)}."
    if passed:
        return f"{entry} has no data file; passed over: {some_of(passed)}. {_how_to_read(passed)}"
    return f"no file matches {entry}. Check the path; a relative one starts at the recipe's folder."


def _how_to_read(names: list[str]) -> str:
    if any(map(is_spreadsheet, names)):
        return "pretok reads no spreadsheets. Save each sheet as CSV (UTF-8)."
    return f"Set `format`, or use one of the extensions {', '.join(f'.{known}' for known in FORMATS)}."
