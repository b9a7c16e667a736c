"""`open_output`: the rows of one version of a mixture or an eval, or the documents of a source or a subset.

Opening a folder needs only the few packages of the light reader, which `tests/loading/test_light_reader.py` lists.
"""

from __future__ import annotations

import operator
import os
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from pretok_dagster.core.errors import PretokError, StoreError
from pretok_dagster.core.keys import key_of
from pretok_dagster.io.folder import Folder, StoredFile
from pretok_dagster.io.location import Location
from pretok_dagster.loading.columns import as_columns, as_rows, decoded, has_one_length, json_columns, regrouped
from pretok_dagster.loading.split_reader import SplitReader
from pretok_dagster.loading.stream import Stream
from pretok_dagster.store.sealed import MANIFEST, read_sealed

if TYPE_CHECKING:
    import datasets
    import pandas

    from pretok_dagster.loading.document_reader import DocumentReader
    from pretok_dagster.recipe.loading import RecipeLike


def open_output(
    recipe_or_path: RecipeLike = None,
    name: str | None = None,
    *,
    split: str | None = None,
    version: str | None = None,
    columns: Sequence[str] | None = None,
) -> Output:
    """Open the output `name` of a recipe or, with no `name`, the version whose folder or URL is given.

    The result stays on `version` (default: the one that is current now), whatever is built later. `split` defaults
    to `train`, or to the only one. Opening reads manifests and no rows. If the version is older than the sources
    beside it, the result's `out_of_date` says why; unless you named the version, so does a warning.

    A source or a subset has a row for each document: `file`, `line`, `tokens`, each attribute, `text` and `input_ids`.
    Opening one passes over the values of its attributes.
    """
    reasons: list[str] = []
    if name is not None:
        folder, reasons = _found_by_name(recipe_or_path, name, version)
    elif isinstance(recipe_or_path, str | os.PathLike) and version is None:
        folder = Folder(Location.parse(os.fspath(recipe_or_path), ".", {}))
        if MANIFEST not in folder.names():
            raise StoreError(
                f"{folder} is not a version's folder: it has no {MANIFEST}. "
                "Give the folder that `pretok path NAME` prints, or a recipe and a name."
            )
    else:
        raise PretokError("Give `open_output` a recipe and a name, or a version's folder alone.")
    manifest = read_sealed(folder, MANIFEST, dict)
    reader: SplitReader | DocumentReader
    if manifest["kind"] in ("source", "subset"):
        reader = _documents(folder, split, columns)
    else:
        reader = SplitReader.of(folder, manifest, split, columns)
    return Output(str(folder), manifest["version"], reader.split, tuple(reasons), reader, range(len(reader)))


def _documents(folder: Folder, split: str | None, columns: Sequence[str] | None) -> DocumentReader:
    try:
        from pretok_dagster.loading.document_reader import DocumentReader
    except ModuleNotFoundError as error:
        raise PretokError(f"A source or a subset needs all of pretok, and `{error.name}` is missing.") from None
    return DocumentReader.of(folder, split, columns)


def _found_by_name(written: RecipeLike, name: str, version: str | None) -> tuple[Folder, list[str]]:
    """The version's folder, and why it is out of date. Recipes need more packages than folders, so these load late."""
    try:
        from pretok_dagster.loading.lookup import describe_out_of_date, find_output, out_of_date
        from pretok_dagster.recipe.loading import as_recipe
        from pretok_dagster.store.versions import folder_of, store_of
    except ModuleNotFoundError as error:
        raise PretokError(
            f"Reading a recipe needs all of pretok, and `{error.name}` is missing. With only the reader installed, "
            f"give `open_output` the folder that `pretok path {name}` prints."
        ) from None

    recipe = as_recipe(written)
    manifest = find_output(recipe, name, version)
    if (reasons := out_of_date(store_of(recipe), manifest)) and version is None:
        warnings.warn(describe_out_of_date(manifest, reasons), stacklevel=3)
    return folder_of(store_of(recipe), manifest), reasons


@dataclass(frozen=True)
class Output:
    """Consecutive rows of one split of one version. Iterate or index it for a row's dict, with JSON columns decoded.

    It holds no open file, so it can be read many times and sent to other processes.
    """

    path: str
    version: str
    split: str
    out_of_date: tuple[str, ...]
    _reader: SplitReader | DocumentReader = field(repr=False)
    _rows: range = field(repr=False)

    def __len__(self) -> int:
        return len(self._rows)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for table in self._reader.read(self._rows):
            yield from as_rows(table)

    def __getitem__(self, index: int) -> dict[str, Any]:
        return next(as_rows(self._row(index)))

    def __getitems__(self, indexes: Sequence[int]) -> list[dict[str, Any]]:
        """A `DataLoader` calls this for a batch. Rows of one length come as arrays, which it stacks into tensors."""
        layout, rows = self._reader.layout, {}
        for index in sorted(indexes):  # So that no row group is read twice.
            if has_one_length(layout):
                rows[index] = {name: values[0] for name, values in as_columns(self._row(index), layout).items()}
            else:
                rows[index] = self[index]
        return [rows[index] for index in indexes]

    def _row(self, index: int) -> pa.Table:
        if not -len(self) <= operator.index(index) < len(self):
            raise IndexError(f"There is no row {index} among {len(self):,}.")
        return self._reader.fetch(range(self._rows[index], self._rows[index] + 1))

    def stream(self, batch_size: int, *, rank: int = 0, world_size: int = 1, step: int = 0) -> Stream:
        """This rank's consecutive share of each step from `step` on, as a dict of columns.

        Step `s` is the rows from `s * batch_size` up to `(s + 1) * batch_size`, for any number of ranks: `batch_size`
        is the global one. A last step that is not full is left out. Tokens are a two-dimensional NumPy array where the
        rows have one length, and else a list of arrays.
        """
        if not isinstance(self._reader, SplitReader):
            raise PretokError("A source or a subset has no steps. Name it in a mixture, and stream that.")
        return Stream.of(self._reader, self._rows, batch_size, rank, world_size, step)

    def shard(self, index: int, count: int, *, drop_remainder: bool = False) -> Output:
        """One of `count` consecutive shares, for a rank or a loader's worker. Shard twice for both.

        Shares differ by a row at most. With `drop_remainder` they are equal, and the last few rows are in none.
        """
        if not 0 <= index < count:
            raise PretokError(f"There is no share {index} of {count}: `index` counts from 0 and stays below `count`.")
        size, longer = divmod(len(self), count)
        start, stop = (number * size + (0 if drop_remainder else min(number, longer)) for number in (index, index + 1))
        return replace(self, _rows=self._rows[start:stop])

    def skip(self, rows: int) -> Output:
        """All but the first `rows` rows, which are never read."""
        if rows < 0:
            raise PretokError(f"Cannot skip {rows} rows: give 0 or more.")
        return replace(self, _rows=self._rows[rows:])

    def batches(self, size: int) -> Iterator[pa.Table]:
        """Arrow tables of `size` rows. The last may have fewer."""
        if size < 1:
            raise PretokError(f"A batch cannot have {size} rows: give 1 or more.")
        return regrouped(self._reader.read(self._rows), size)

    def to_pandas(self) -> pandas.DataFrame:
        """In memory."""
        table = pa.concat_tables([self._reader.schema.empty_table(), *self._reader.read(self._rows)])
        frame = table.to_pandas()
        for name in json_columns(table.schema):
            frame[name] = np.fromiter(map(decoded, table[name].to_pylist()), object, len(table))
        return frame

    def to_dataset(self) -> datasets.Dataset:
        """Mapped from an Arrow file in the cache of `datasets`, which the first call writes and later ones check."""
        import datasets

        cache = Folder(Location(os.path.abspath(os.path.join(datasets.config.HF_DATASETS_CACHE, "pretok"))))
        return datasets.Dataset.from_file(_cached_copy(cache, self._reader, self._rows))


def _cached_copy(cache: Folder, reader: SplitReader | DocumentReader, rows: range) -> str:
    """The path of an Arrow file with these rows. It is named for its checksum, so a damaged one is written again."""
    folder = cache / key_of([[part.checksum for part in reader.parts], reader.schema.names, rows.start, len(rows)])
    for name, size in folder.sizes().items():
        if folder.is_intact(StoredFile(name, size, name.removesuffix(".arrow"))):
            return folder.locate(name).url
    with folder.create("rows.arrow") as file:
        with pa.ipc.new_stream(file, reader.schema) as writer:
            for table in reader.read(rows):
                writer.write_table(table)
        file.rename(f"{file.stored.checksum}.arrow")
    return folder.locate(file.stored.path).url
