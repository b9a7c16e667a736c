"""Parquet for TRL's DPO, KTO, reward and GRPO trainers, which take text or turns and tokenize them themselves.

Turns are structs if each is a role and a text. Otherwise a struct would gain a null for each key of any other turn,
which templates print, so each list of turns is one JSON value. It is never a list of JSON values: trainers map such a
column to the rendered text, which `datasets` would then store as a list of characters.
"""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from pretok_dagster.core.documents import Documents
from pretok_dagster.core.errors import DataError
from pretok_dagster.core.families import CHOSEN_LENGTH, LABEL, RECORD, Family, family_of
from pretok_dagster.core.preference import take_parts
from pretok_dagster.core.safe_text import printable
from pretok_dagster.core.schema import FIELD_TYPES, cast
from pretok_dagster.exporting.job import Job
from pretok_dagster.exporting.selected import gather_selected
from pretok_dagster.io.folder import Folder, StoredFile
from pretok_dagster.mixing.rows.gather import Bucket
from pretok_dagster.mixing.rows.parquet_writer import part_name
from pretok_dagster.mixing.rows.row_columns import kept_column
from pretok_dagster.store.catalog import Catalog
from pretok_dagster.store.manifest import Built, Split
from pretok_dagster.store.parquet_parts import write_parquet_part

_TEXT_COLUMNS = {
    "preference": ("prompt", "chosen", "rejected"),
    "feedback": ("prompt", "completion"),
    "prompt": ("prompt",),
}
_PLAIN_TURNS = pa.list_(pa.struct({"role": pa.string(), "content": pa.string()}))
_json = json.JSONEncoder(ensure_ascii=False).encode


class _Shape(NamedTuple):
    """Whether a record has turns rather than text, and where it is."""

    has_turns: bool
    place: str


def export(job: Job) -> Built:
    family = family_of(job.mixture.columns)
    details = [RECORD, "kept", *(["prefix_cutoff", CHOSEN_LENGTH] if family == "preference" else [])]
    with gather_selected(job, details) as selected:
        every = [bucket for buckets in selected.buckets.values() for bucket in buckets]
        sizes = [bucket.partition.size for bucket in every]
        are_plain = all(job.executor.map("Reading turns", partial(_are_plain, family), every, sizes, "bytes"))
        parts = [
            _Part(
                job.folder,
                f"{part_name(split, number, len(buckets))}.parquet",
                bucket,
                selected.catalog,
                family,
                are_plain,
                job.field_types,
                job.piece_tokens,
            )
            for split, buckets in selected.buckets.items()
            for number, bucket in enumerate(buckets)
        ]
        written = job.executor.map("Exporting", _Part.run, parts, sizes, "bytes")

    splits = dict.fromkeys(selected.buckets, Split())
    for file, counts, shape in written:
        if shape.has_turns != written[0].shape.has_turns:
            raise _mixed_shapes(written[0].shape, shape)
        splits[file.path.partition("/")[0]] += counts
    return Built(splits=splits, ledger=selected.ledger(splits), files=[part.file for part in written])


class _Written(NamedTuple):
    file: StoredFile
    counts: Split
    shape: _Shape


@dataclass(frozen=True)
class _Part:
    folder: Folder
    path: str
    bucket: Bucket
    catalog: Catalog
    family: Family
    has_plain_turns: bool
    field_types: Mapping[str, str]
    piece_tokens: int

    def run(self) -> _Written:
        pieces, counts = self.bucket.pieces(self.piece_tokens), Split()
        shape = self._shape(first := next(pieces), 0)

        def row_groups() -> Iterator[pa.Table]:
            nonlocal counts
            for piece in chain([first], pieces):
                trained = int(piece.trained_counts().sum())
                counts += Split(rows=len(piece), documents=len(piece), tokens=len(piece.ids), trained_tokens=trained)
                yield self._rows(piece, shape)

        schema = self._rows(first.take(np.arange(1)), shape).schema
        file = write_parquet_part(self.folder, self.path, schema, row_groups())
        return _Written(file, counts, shape)

    def _rows(self, documents: Documents, shape: _Shape) -> pa.Table:
        records = [json.loads(record) for record in documents.details[RECORD].to_pylist()]
        for at, record in enumerate(records):
            if _has_turns(record) != shape.has_turns:
                raise _mixed_shapes(shape, self._shape(documents, at))
        names = _TEXT_COLUMNS[self.family]
        if shape.has_turns:
            columns = {name: turns_column([record[name] for record in records], self.has_plain_turns) for name in names}
            columns |= _template_inputs(records)
        else:
            columns = {name: pa.array([record[name] for record in records], pa.string()) for name in names}
        if self.family == "feedback":
            columns[LABEL] = pa.array([record[LABEL] for record in records], pa.bool_())
        if self.family == "preference":
            # The reward trainer takes these as they are, each with its prompt. The DPO trainer overwrites them.
            columns["chosen_ids"] = _ids(take_parts(documents, (0, 1)))
            columns["rejected_ids"] = _ids(take_parts(documents, (0, 2)))
        for name, written in self.field_types.items():
            columns[name] = kept_column(documents.details["kept"], pa.field(name, FIELD_TYPES[written]))
        return pa.table(columns)

    def _shape(self, documents: Documents, at: int) -> _Shape:
        [details] = documents.details.slice(at, 1).to_pylist()
        places = self.catalog.places(np.array([details["document"]]), np.array([details["line"]]))
        place = f"{places['file'][0]}, line {places['line'][0]} of source {places['source'][0].as_py()!r}"
        return _Shape(_has_turns(json.loads(details[RECORD])), printable(place))


def _has_turns(record: dict[str, Any]) -> bool:
    return isinstance(record["prompt"], list)


def _are_plain(family: Family, bucket: Bucket) -> bool:
    """Whether the bucket's records have turns, and each turn is a role and a text."""
    records = (json.loads(record.as_py()) for record in bucket.load()[0].details[RECORD])
    return all(
        _has_turns(record) and all(is_plain(turn) for name in _TEXT_COLUMNS[family] for turn in record[name])
        for record in records
    )


def turns_column(lists: list[Any], are_plain: bool) -> pa.Array:
    return pa.array(lists, _PLAIN_TURNS) if are_plain else pa.array(map(_json, lists), pa.json_())


def is_plain(turn: dict[str, Any]) -> bool:
    return turn.keys() == {"role", "content"} and isinstance(turn["content"], str)


def _template_inputs(records: list[dict[str, Any]]) -> dict[str, pa.Array]:
    """TRL parses `tools` itself, and unpacks `chat_template_kwargs` even where it is null."""
    tools = [_json(record["tools"]) if "tools" in record else None for record in records]
    variables = [_json(record.get("chat_template_kwargs", {})) for record in records]
    return {"tools": pa.array(tools, pa.string()), "chat_template_kwargs": pa.array(variables, pa.json_())}


def _ids(documents: Documents) -> pa.Array:
    return pa.ListArray.from_arrays(documents.offsets, cast(documents.ids, np.int32))


def _mixed_shapes(one: _Shape, other: _Shape) -> DataError:
    text, turns = sorted([one, other])
    return DataError(
        f"TRL takes a dataset of text or one of turns, but {text.place} has text and {turns.place} has turns.\n"
        "Set `as_chat: true` on the source with text, or make a mixture of each."
    )
