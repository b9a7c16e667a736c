"""Which of a dataset's files make each split of a config, and what its card says about reading them."""

import dataclasses
import os
import re
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from pretok_dagster.io.retries import with_retries
from pretok_dagster.reading.hub.client import RepositoryFile, Snapshot
from pretok_dagster.recipe.sources.base import Hub

PARQUET_BRANCH = "refs/convert/parquet"
_CONVERTED = re.compile(r"(?P<config>[^/]+)/(?P<partial>partial-)?(?P<split>[^/-]+)(-part\d+)?/\d{4}\.parquet")
"""How the Hub names its Parquet copies. A split of over 10,000 files has several folders."""
_CARD_FILES = ("README.md", ".huggingface.yaml", "dataset_infos.json")
_NOT_ABOUT_RECORDS = {
    *("name", "version", "description", "data_dir", "data_files", "features"),
    *("batch_size", "block_size", "chunksize", "engine", "fragment_scan_options", "memory_map", "use_threads"),
    # pretok infers no types, and has its own rules for what is damaged.
    *("keep_default_na", "na_filter", "float_precision", "on_mixed_types", "newlines_in_values", "verbose"),
    *("encoding_errors", "error_bad_lines", "warn_bad_lines", "on_bad_lines", "on_bad_files"),
}


class Layout(NamedTuple):
    """`splits` has paths from the dataset's root. `settings` are those of the config that are not the default."""

    splits: dict[str, list[str]]
    settings: dict[str, str]


class NoSuchConfig(Exception):
    def __init__(self, configs: list[str]) -> None:
        super().__init__(configs)
        self.configs = configs


def is_partial(path: str) -> bool:
    """Whether the file is of a Parquet copy that the Hub stopped at 5 GB."""
    converted = _CONVERTED.fullmatch(path)
    return bool(converted and converted["partial"])


def layout_of_snapshot(snapshot: Snapshot, files: list[RepositoryFile], hub: Hub) -> Layout:
    """`datasets` is shown a folder with the card and an empty file for each of the others.

    Given the id, it would ask the Hub about each pattern, report the use to another host, and know no `endpoint`.
    """
    paths = [file.path for file in files]
    config, data_dir = hub.config, hub.data_dir
    if not data_dir and (copies := _parquet_copies(paths, hub.revision or "")):
        data_dir = _chosen_config(sorted({path.partition("/")[0] for path in copies}), config)
        if layout := _layout_of_copies([path for path in copies if path.startswith(f"{data_dir}/")]):
            return layout
        files, config = [file for file in files if file.path in copies], None
    with TemporaryDirectory() as temporary:
        folder = Path(temporary, snapshot.dataset.rpartition("/")[2]).resolve()
        folder.mkdir()
        for file in files:
            target = Path(os.path.normpath(folder / file.path))
            if not target.is_relative_to(folder):
                raise ValueError(f"its file {file.path} is not in the repository")
            target.parent.mkdir(parents=True, exist_ok=True)
            is_card = file.path in _CARD_FILES
            target.write_bytes(with_retries(snapshot.download)(file.path, 0, file.size) if is_card else b"")
        try:
            layout = layout_of_folder(folder, config, data_dir)
        except FileNotFoundError as error:
            raise ValueError(str(error).replace(str(folder), snapshot.dataset)) from None
    if outside := {path for split in layout.splits.values() for path in split} - set(paths):
        raise ValueError(f"its file {min(outside)} is not in the repository, so no commit pins it")
    return layout


def layout_of_folder(folder: Path, config: str | None, data_dir: str | None = None) -> Layout:
    import datasets

    with TemporaryDirectory() as empty_cache:
        try:
            chosen = datasets.load_dataset_builder(str(folder), config, data_dir, cache_dir=empty_cache).config
        except ValueError as error:
            if listed := re.search(r"(?:available configs|not found\. Available): \[(.*?)\]", str(error)):
                raise NoSuchConfig(re.findall("'([^']*)'", listed[1])) from None
            raise
    root = folder.resolve()
    splits = {str(split): [_from(root, path) for path in paths] for split, paths in chosen.data_files.items()}
    given, usual = vars(chosen), vars(type(chosen)())
    keys = [field.name for field in dataclasses.fields(chosen) if field.name not in _NOT_ABOUT_RECORDS]
    return Layout(splits, {key: str(given[key]) for key in keys if given[key] != usual[key]})


def _from(root: Path, path: str) -> str:
    return Path(path).relative_to(root).as_posix() if Path(path).is_relative_to(root) else path


def _parquet_copies(paths: list[str], revision: str) -> set[str]:
    """The Hub keeps them on a branch with no card, in a folder for each config. `revision` may be its commit."""
    copies = {path for path in paths if path.endswith(".parquet") and "/" in path}
    if revision == PARQUET_BRANCH:
        return copies
    is_commit = re.fullmatch("[0-9a-f]{7,40}", revision)
    return copies if is_commit and "README.md" not in paths and all(map(_CONVERTED.fullmatch, copies)) else set()


def _chosen_config(configs: list[str], wanted: str | None) -> str:
    chosen = wanted or (configs[0] if len(configs) == 1 else "default")
    if chosen not in configs:
        raise NoSuchConfig(configs)
    return chosen


def _layout_of_copies(paths: list[str]) -> Layout | None:
    """None for older copies, such as `en/squad-train.parquet`, whose splits `datasets` can tell."""
    splits: dict[str, list[str]] = {}
    for path in sorted(paths):
        if not (converted := _CONVERTED.fullmatch(path)):
            return None
        splits.setdefault(converted["split"], []).append(path)
    return Layout(splits, {})
