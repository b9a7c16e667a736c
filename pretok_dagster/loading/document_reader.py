"""The documents of a source or a subset as a table, with a column for each attribute."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import tokenizers

from pretok_dagster.core.errors import StoreError
from pretok_dagster.core.safe_text import quote
from pretok_dagster.io.folder import Folder
from pretok_dagster.loading.split_reader import overlaps
from pretok_dagster.loading.views import PartView, View
from pretok_dagster.store.attributes import common_type
from pretok_dagster.store.output_manifests import load_manifest
from pretok_dagster.store.sealed import MANIFEST
from pretok_dagster.store.shards import shard_folder
from pretok_dagster.store.versions import TOKENIZER, folder_of, input_of

_PLACE = {"file": pa.string(), "line": pa.int64(), "tokens": pa.int32()}
_CONTENT = {"text": pa.large_string(), "input_ids": pa.list_(pa.int32())}


class _Checksum(NamedTuple):
    checksum: str


@dataclass(frozen=True, eq=False)
class DocumentReader:
    """Reads as a `SplitReader` does. `firsts` has the first row of each of `views`, and then the number of rows."""

    view: View
    split: str
    schema: pa.Schema
    views: list[PartView]
    firsts: list[int]
    layout = "unpadded"

    @classmethod
    def of(cls, folder: Folder, split: str | None, columns: Sequence[str] | None) -> DocumentReader:
        """Passes once over the values, since only they tell an attribute's type and a subset's rows."""
        manifest, url = load_manifest(folder), folder.locate(MANIFEST).url
        store = url.removesuffix(f"/{manifest.recipe}/{manifest.name}/{manifest.version}/{MANIFEST}")
        if store == url:
            raise StoreError(f"{folder} is not in its store, which has the documents. Open it where it was built.")
        view = View.of(Folder(replace(folder.root, url=store)), manifest)
        splits, types = view.source.splits, _PLACE | dict.fromkeys(view.attributes, pa.null()) | _CONTENT
        if split is None:
            split = next(iter(splits)) if len(splits) == 1 else "train"
        columns = [columns] if isinstance(columns, str) else columns or list(types)
        for what, wanted, known in (("split", [split], splits), ("column", columns, types)):
            if unknown := [one for one in wanted if one not in known]:
                raise StoreError(f"{manifest.name!r} has no {what} {quote(unknown[0])}. It has: {', '.join(known)}.")
        seen: dict[str, set[pa.DataType]] = {name: set() for name in columns if name in view.attributes}
        views, firsts = [], [0]
        for part in view.parts(split):
            if part.count:
                views.append(replace(part))  # Without what it has read.
                firsts.append(firsts[-1] + part.count)
                for name, its_types in seen.items():
                    its_types.add(part.values(name).type)
        types |= {name: common_type(its_types) for name, its_types in seen.items()}
        return cls(view, split, pa.schema({name: types[name] for name in columns}), views, firsts)

    def __len__(self) -> int:
        return self.firsts[-1]

    @property
    def parts(self) -> list[_Checksum]:
        """They stand for all that it reads."""
        digests = (use.digest for uses in self.view.attributes.values() for use in uses.values())
        return list(map(_Checksum, (self.view.manifest.key, self.view.source.key, self.split, *digests)))

    def read(self, rows: range) -> Iterator[pa.Table]:
        for number, some in overlaps(self.firsts, rows):
            yield self._table(_kept_part(self, number), some)

    def fetch(self, rows: range) -> pa.Table:
        return pa.concat_tables(self.read(rows))

    def _table(self, part: PartView, rows: range) -> pa.Table:
        at = np.flatnonzero(part.is_kept)[rows.start : rows.stop]
        return pa.table(
            [self._column(part, one.name, at).cast(one.type, safe=False) for one in self.schema], self.schema
        )

    def _column(self, part: PartView, name: str, at: np.ndarray) -> pa.Array | pa.ChunkedArray:
        if name in self.view.attributes:
            return part.values(name).take(at)
        if name == "tokens":
            return part.index["length"].take(at)
        if name in _PLACE:
            return pa.array([getattr(part.places.of(line), name) for line in part.index["line"].take(at).to_pylist()])
        ids = shard_folder(self.view.store, part.use.key).read_table(part.part.documents)["input_ids"].take(at)
        if name == "input_ids":
            return ids
        return pa.array(_decoder(self.view).decode_batch(ids.to_pylist()), pa.large_string())


@lru_cache(1)
def _kept_part(reader: DocumentReader, number: int) -> PartView:
    return replace(reader.views[number])


@lru_cache(1)
def _decoder(view: View) -> tokenizers.Tokenizer:
    manifest = input_of(view.store, view.source, TOKENIZER)
    backend = folder_of(view.store, manifest).checked(manifest.file("backend.json"))
    return tokenizers.Tokenizer.from_buffer(backend.to_pybytes())
