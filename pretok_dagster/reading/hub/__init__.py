"""A `hub` dataset to its files. `datasets` decides which files make each split; the lock remembers its answer."""

import glob
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from pydantic import BaseModel, ValidationError

from pretok_dagster.core.errors import DataError, RecipeError
from pretok_dagster.core.safe_text import printable, public_url
from pretok_dagster.io.location import Location, raise_alone
from pretok_dagster.reading.faults import Unreachable, blaming
from pretok_dagster.reading.hub.client import RepositoryFile, Snapshot
from pretok_dagster.reading.hub.faults import explain_hub_fault, is_away
from pretok_dagster.reading.hub.layout import (
    PARQUET_BRANCH,
    is_partial,
    layout_of_folder,
    layout_of_snapshot,
)
from pretok_dagster.reading.hub.settings import format_of, unmet_setting
from pretok_dagster.reading.listing.saved_datasets import split_name
from pretok_dagster.reading.signatures import PINNED, Status, stat
from pretok_dagster.recipe.lock import Lock
from pretok_dagster.recipe.model import Recipe
from pretok_dagster.recipe.sources.base import Source

_DATASET_ID = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*")
T = TypeVar("T")


class HubFile(NamedTuple):
    """`path` starts at the dataset's root."""

    path: str
    location: Location
    status: Status
    format: str | None


class _Pinned(BaseModel):
    """A lock entry. Those of pretok 0.1.0 have no `settings`."""

    dataset: str
    commit: str
    splits: dict[str, list[RepositoryFile]]
    settings: dict[str, str] | None = None


def resolve_hub(recipe: Recipe, source: Source, lock: Lock, owner: str) -> tuple[str | None, dict[str, list[HubFile]]]:
    """The commit, if the dataset is on the Hub, and the files of each split to read. `owner` begins messages."""
    dataset = _Dataset(recipe, source, owner)
    return (None, dataset.in_folder()) if os.path.isdir(dataset.folder.url) else dataset.on_hub(lock)


class _Dataset:
    def __init__(self, recipe: Recipe, source: Source, owner: str) -> None:
        assert source.hub
        self._recipe, self._source, self._hub = recipe, source, source.hub
        self._subject = f"{owner}: dataset {public_url(self._hub.dataset)!r}"
        self.folder = recipe.locate(self._hub.dataset)

    def in_folder(self) -> dict[str, list[HubFile]]:
        self._check_folder()
        with self._explained():
            layout = layout_of_folder(Path(self.folder.url), self._hub.config, self._hub.data_dir)
        root = os.path.realpath(self.folder.url)

        def file_at(path: str) -> HubFile:
            location = Location(os.path.normpath(os.path.join(root, path)))
            return self._file(path, location, stat(location), layout.settings)

        with blaming(self._subject):
            return {split: list(map(file_at, paths)) for split, paths in self._wanted(layout.splits).items()}

    def on_hub(self, lock: Lock) -> tuple[str, dict[str, list[HubFile]]]:
        if not _DATASET_ID.fullmatch(self._hub.dataset):
            raise RecipeError(
                f"{self._subject} is neither a folder nor a Hub id such as owner/name. For a URL, use `files`."
            )
        pinned = self._pin(lock)
        root = self._recipe.locate(Snapshot(pinned.dataset, pinned.commit, {}).url)

        def file_at(file: RepositoryFile) -> HubFile:
            status = Status(file.size, PINNED + file.blob, 0)
            return self._file(file.path, root / file.path, status, pinned.settings or {})

        return pinned.commit, {split: list(map(file_at, files)) for split, files in self._wanted(pinned.splits).items()}

    def _pin(self, lock: Lock) -> _Pinned:
        hub = self._hub
        key = hub.dataset + (f":{hub.config}" if hub.config else "") + (f"@{hub.revision}" if hub.revision else "")
        key += f" in {hub.data_dir}" if hub.data_dir else ""
        try:
            pinned = _Pinned.model_validate(lock.pin("datasets", key, lambda: self._ask_hub(hub.revision)))
        except ValidationError:
            raise RecipeError(f"{lock.path}: the entry of {key} is damaged. Restore it, or delete it.") from None
        if pinned.settings is None:
            try:
                pinned = _Pinned.model_validate(lock.replace("datasets", key, self._ask_hub(pinned.commit)))
            except Unreachable:
                # No new file can be read either, so the entry may serve. But on this branch it has merged the configs.
                if hub.revision == PARQUET_BRANCH:
                    raise
        return pinned

    def _ask_hub(self, revision: str | None) -> dict[str, Any]:
        options = self._recipe.locate("hf://datasets").options
        with self._explained():
            snapshot = Snapshot.of_revision(self._hub.dataset, revision, options)
            files = {file.path: file for file in snapshot.files()}
            layout = layout_of_snapshot(snapshot, list(files.values()), self._hub)
        splits = {split: [files[path] for path in paths] for split, paths in layout.splits.items()}
        pinned = _Pinned(dataset=snapshot.dataset, commit=snapshot.commit, splits=splits, settings=layout.settings)
        return pinned.model_dump()

    def _wanted(self, splits: Mapping[str, T]) -> dict[str, T]:
        named = {split_name(split): splits[split] for split in sorted(splits)}
        wanted = self._hub.split or (self._source.default_split if self._source.is_eval else None)
        if wanted and wanted not in named:
            raise self._fault(f"it has no split {wanted!r}. Set `split` under `hub` to one of: {', '.join(named)}.")
        return {wanted: named[wanted]} if wanted else named

    def _file(self, path: str, location: Location, status: Status, settings: Mapping[str, str]) -> HubFile:
        if self._hub.revision and is_partial(path):
            raise self._fault(
                f"{path.rpartition('/')[0]} is a partial copy: the Hub converts only the first 5 GB. Read the "
                f"dataset's own files or, if that part will do, set `files: {str(location).rpartition('/')[0]}`."
            )
        if why := unmet_setting(path, self._source, settings, self._recipe.name_of(location)):
            raise self._fault(why)
        return HubFile(path, location, status, format_of(path, self._source, settings))

    def _check_folder(self) -> None:
        subject = self._subject
        if self._hub.revision:
            raise RecipeError(f"{subject} is a local folder, which has no `revision`. Remove that key.")
        real = os.path.realpath(self.folder.url)
        if glob.has_magic(real):
            raise RecipeError(
                f"{subject}: `datasets` takes the path {real} for a glob. Use `files`, or rename the folder."
            )
        store = self._recipe.locate(self._recipe.store)
        if store.is_local and Path(store.url).resolve().is_relative_to(real):
            raise RecipeError(
                f"{subject} holds the store, which `datasets` takes for data. Use `files`, or move `store`."
            )

    def _fault(self, why: str, kind: type[DataError] = DataError) -> DataError:
        return kind(printable(f"{self._subject}: {why}"))

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # noqa: BLE001 - a faulty card makes `datasets` raise errors of every type
            has_own_endpoint = "endpoint" in self._recipe.storage_options.get("hf", {})
            why = explain_hub_fault(error, self._hub, has_own_endpoint)
            raise_alone(self._fault(why, Unreachable if is_away(error) else DataError))
