"""The folders that `save_to_disk` wrote, known by the files in them."""

import os
import re

from pretok_dagster.io.location import Location
from pretok_dagster.reading.listing.walking import Found

_SAVED_PART = re.compile(r"data-\d+-of-\d+\.arrow|dataset\.arrow")


def is_saved_dataset(folder: Location) -> bool:
    return any(os.path.isfile((folder / mark).url) for mark in ("dataset_dict.json", "state.json"))


def split_name(written: str) -> str:
    """A dataset's name for a split, in the letters that a recipe allows."""
    return re.sub(r"\W", "_", written, flags=re.ASCII)


class SavedFolders:
    def __init__(self, found: list[Found]) -> None:
        urls = {file.location.url.replace(os.sep, "/") for file in found}
        self._dictionaries = {url.rpartition("/")[0] for url in urls if url.endswith("/dataset_dict.json")}
        states = {url.rpartition("/")[0] for url in urls if url.endswith("/state.json")}
        self._datasets = {folder for folder in states if f"{folder}/dataset_info.json" in urls}

    def holds_data(self, file: Found) -> bool:
        """`map` leaves its caches beside a dataset's parts."""
        folder, _, name = file.location.url.replace(os.sep, "/").rpartition("/")
        return folder not in self._datasets or _SAVED_PART.fullmatch(name) is not None

    def split_of(self, file: Found) -> str | None:
        above, _, folder = file.location.url.replace(os.sep, "/").rpartition("/")[0].rpartition("/")
        return split_name(folder) if above in self._dictionaries else None
