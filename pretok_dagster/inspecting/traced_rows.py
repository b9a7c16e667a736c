"""A few rows of a source, an eval or a mixture, each with where its tokens came from."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from pretok_dagster.core.errors import StoreError
from pretok_dagster.core.families import CHOSEN_LENGTH, FAMILY_COLUMNS, LABEL, RECORD, Family, family_of, id_columns
from pretok_dagster.core.schema import TRAIN, UNTRAINED
from pretok_dagster.inspecting.sidecar_entries import provenance_from
from pretok_dagster.io.folder import Folder
from pretok_dagster.loading.split_reader import SplitReader
from pretok_dagster.store.cuts import has_unrecorded_cuts, uncut_lengths
from pretok_dagster.store.manifest import Manifest
from pretok_dagster.store.output_manifests import shards_of
from pretok_dagster.store.shards import Part, ShardUse, load_shard, places_of, read_index, shard_folder
from pretok_dagster.store.versions import folder_of

_SHOWN_COLUMNS = ("input_ids", "labels", "prefix_cutoff")


class Slice(NamedTuple):
    """`length` tokens from `start` of the document whose record starts on `line` of `file`."""

    source: str
    file: str
    line: int
    start: int
    length: int

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}"


@dataclass(frozen=True)
class Row:
    """`slices` lie end to end, and what follows them is padding. A source's rows are its documents.

    `sibling` is a document's number among those of its record, where a record may give several. `parts` has the
    ids of a prompt and of each reply by their column, where the row keeps those apart, and `label` is that of feedback.
    `uncut` is a document's length before `max_document_tokens`, where its shard has recorded that.
    """

    number: int
    ids: np.ndarray
    labels: np.ndarray
    slices: list[Slice]
    prefix_cutoff: int | None
    sibling: int | None = None
    parts: dict[str, np.ndarray] = field(default_factory=dict)
    label: bool | None = None
    uncut: int | None = None

    @property
    def length(self) -> int:
        return sum(piece.length for piece in self.slices)

    @property
    def trained(self) -> np.ndarray:
        return self.labels[: self.length] != UNTRAINED


def choose_split(manifest: Manifest, split: str | None = None) -> str:
    """Without a name: `train`, or else the first that has rows."""
    if not manifest.splits:
        raise StoreError(f"{manifest.name!r} has no rows. Name a source, an eval or a mixture.")
    if split is None:
        return min(manifest.splits, key=lambda name: (not manifest.splits[name].rows, name != TRAIN))
    if split not in manifest.splits:
        raise StoreError(f"{manifest.name!r} has no split {split!r}. It has: {', '.join(manifest.splits)}.")
    return split


def read_rows(store: Folder, manifest: Manifest, split: str, first: int = 0) -> Iterator[Row]:
    """From row `first` on, read as they are taken."""
    if not 0 <= first < (count := manifest.splits[split].rows):
        rows = f"Its rows are 0 to {count - 1}." if count else "It is empty."
        raise StoreError(f"The split `{split}` of {manifest.name!r} has no row {first}. {rows}")
    if manifest.kind == "source":
        return _source_rows(store, manifest, split, first)
    return _output_rows(folder_of(store, manifest), manifest, split, first)


def part_rows(store: Folder, source: str, use: ShardUse, part: Part, skip: int = 0, number: int = 0) -> Iterator[Row]:
    """The documents of one part of a shard, but for the first `skip`. `number` is that of the part's first."""
    documents, index = shard_folder(store, use.key).read_table(part.documents), read_index(store, use.key, part)
    places, uncut = places_of(store, use), None if has_unrecorded_cuts(part, index) else uncut_lengths(index)
    for at in range(skip, len(documents)):
        ids, labels = _numbers(documents["input_ids"][at]), documents["labels"][at]
        cutoff = min(documents["prefix_cutoff"][at].as_py(), len(ids))
        parts = _parts_of(documents, at, ids, cutoff) if RECORD in documents.column_names else {}
        has_prompt = index["supervised"][at].as_py() and (cutoff or labels.is_valid) and not parts
        yield Row(
            number + at,
            ids,
            _numbers(labels) if labels.is_valid else ids,
            [Slice(source, *places.of(index["line"][at].as_py()), 0, len(ids))],
            cutoff if has_prompt else None,
            index["sibling"][at].as_py() if "sibling" in index.column_names else None,
            parts,
            documents[LABEL][at].as_py() if LABEL in documents.column_names else None,
            None if uncut is None else int(uncut[at]),
        )


def numbered_document(store: Folder, sources: Sequence[Manifest], number: int) -> Row:
    """`number` counts through all the files of `sources`, as in a mixture's lists."""
    for source in sources:
        for use in shards_of(source):
            if number >= use.documents:
                number -= use.documents
                continue
            for part in load_shard(store, use.key).parts:
                if number < part.ledger.documents.out:
                    return next(part_rows(store, source.subject, use, part, number))
                number -= part.ledger.documents.out
    raise StoreError("A list names a document that its sources do not have. Run `pretok verify`.")


def _parts_of(documents: pa.Table, at: int, ids: np.ndarray, cutoff: int) -> dict[str, np.ndarray]:
    family: Family
    if CHOSEN_LENGTH in documents.column_names:
        family, edges = "preference", [cutoff, cutoff + documents[CHOSEN_LENGTH][at].as_py()]
    else:
        family, edges = ("feedback", [cutoff]) if LABEL in documents.column_names else ("prompt", [])
    return dict(zip(id_columns(family), np.split(ids, edges), strict=True))


def _numbers(values: pa.ListScalar) -> np.ndarray:
    # `to_numpy` would import pandas.
    return np.from_dlpack(values.values)


def _source_rows(store: Folder, source: Manifest, split: str, first: int) -> Iterator[Row]:
    number = 0
    for use in shards_of(source):
        if use.split != split:
            continue
        if number + use.documents <= first:
            number += use.documents
            continue
        for part in load_shard(store, use.key).parts:
            if (count := part.ledger.documents.out) and number + count > first:
                yield from part_rows(store, source.subject, use, part, max(0, first - number), number)
            number += count


def _output_rows(folder: Folder, manifest: Manifest, split: str, first: int) -> Iterator[Row]:
    provenance = groupby(provenance_from(folder, manifest, split, first), key=lambda entry: entry["row"])
    for (number, entries), values in zip(provenance, _values(folder, manifest, split, first), strict=False):
        slices = [Slice(*(entry[name] for name in Slice._fields)) for entry in entries]
        if "input_ids" not in values:
            yield _row_of_parts(number, values, slices)
            continue
        ids = _numbers(values["input_ids"])
        # A trainer that gets no labels trains on every token.
        labels = _numbers(values["labels"]) if "labels" in values else ids
        yield Row(number, ids, labels, slices, values["prefix_cutoff"].as_py() if "prefix_cutoff" in values else None)


def _row_of_parts(number: int, values: dict[str, pa.Scalar], slices: list[Slice]) -> Row:
    parts = {name: _numbers(value) for name, value in values.items() if name != LABEL}
    ids = np.concatenate(list(parts.values()))
    labels = np.where(np.arange(len(ids)) < len(parts["prompt_ids"]), UNTRAINED, ids)
    return Row(number, ids, labels, slices, None, parts=parts, label=values[LABEL].as_py() if LABEL in values else None)


def _values(folder: Folder, manifest: Manifest, split: str, skip: int) -> Iterator[dict[str, pa.Scalar]]:
    columns = [
        name for name in FAMILY_COLUMNS.get(family_of(manifest.columns), _SHOWN_COLUMNS) if name in manifest.columns
    ]
    reader = SplitReader.of(folder, manifest.model_dump(mode="json", exclude={"basis"}), split, columns)
    for table in reader.read(range(skip, len(reader))):
        for at in range(len(table)):
            yield {name: table[name][at] for name in columns}
