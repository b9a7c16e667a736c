"""Parquet for verl's RL trainers, which take a prompt's turns and tokenize them themselves.

verl hands `reward_model` and `extra_info` to the reward function as mappings, so both are structs. A kept field of type
`json` may hold anything, so a first pass finds the one type that holds the values of all parts.
"""

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa

from pretok_dagster.core.documents import Documents
from pretok_dagster.core.errors import DataError
from pretok_dagster.core.families import RECORD
from pretok_dagster.core.safe_text import counted, printable
from pretok_dagster.core.schema import FIELD_TYPES
from pretok_dagster.exporting.job import Job
from pretok_dagster.exporting.selected import gather_selected
from pretok_dagster.exporting.trl import is_plain, turns_column
from pretok_dagster.io.folder import Folder, StoredFile
from pretok_dagster.loading.columns import as_rows
from pretok_dagster.mixing.rows.gather import Bucket
from pretok_dagster.mixing.rows.parquet_writer import part_name
from pretok_dagster.mixing.rows.row_columns import kept_column
from pretok_dagster.store.catalog import Catalog
from pretok_dagster.store.manifest import Built, Split
from pretok_dagster.store.parquet_parts import write_parquet_part

_ANSWERS = ("ground_truth", "answer", "solution", "target")
"""The first of these kept fields that a record has is its ground truth, unless it has a `reward_model`."""
_MAPPINGS = ("reward_model", "extra_info")
_WARNINGS = {
    "ground_truth": "no ground truth, which a rule's reward needs. Keep it as `keep_fields: {ground_truth: FIELD}`.",
    "tools": "`tools`, which verl does not take from a row. Give them to it as `tool_config_path`.",
    "chat_template_kwargs": "template variables, which verl takes only from `data.apply_chat_template_kwargs`.",
}
_ARROW_FAULTS = (pa.ArrowException, OverflowError)


class _Survey(NamedTuple):
    """The types of a part's mappings, whether each turn is a role and a text, and the counts for `_WARNINGS`."""

    mappings: pa.Schema
    has_plain_turns: bool
    counts: Counter[str]


def export(job: Job) -> Built:
    with gather_selected(job, [RECORD, "kept"]) as selected:
        parts = [
            _Part(
                job.folder,
                f"{part_name(split, number, len(buckets))}.parquet",
                bucket,
                selected.catalog,
                job.field_types,
                job.piece_tokens,
            )
            for split, buckets in selected.buckets.items()
            for number, bucket in enumerate(buckets)
        ]
        sizes = [part.bucket.partition.size for part in parts]
        found = _joined(job.executor.map("Reading prompts", _Part.survey, parts, sizes, "bytes"))
        written = job.executor.map("Exporting", partial(_Part.write, found=found), parts, sizes, "bytes")

    splits = dict.fromkeys(selected.buckets, Split())
    for file, counts in written:
        splits[file.path.partition("/")[0]] += counts
    warnings = [
        f"it has {counted(found.counts[key], 'prompt')} with {said}"
        for key, said in _WARNINGS.items()
        if found.counts[key]
    ]
    return Built(splits=splits, ledger=selected.ledger(splits), files=[file for file, _ in written], warnings=warnings)


@dataclass(frozen=True)
class _Part:
    folder: Folder
    path: str
    bucket: Bucket
    catalog: Catalog
    field_types: Mapping[str, str]
    piece_tokens: int

    def survey(self) -> _Survey:
        return _joined([_survey(self._rows(documents)) for documents in self.bucket.pieces(self.piece_tokens)])

    def write(self, found: _Survey) -> tuple[StoredFile, Split]:
        counts = Split()

        def row_groups() -> Iterator[pa.Table]:
            nonlocal counts
            for documents in self.bucket.pieces(self.piece_tokens):
                counts += Split(rows=len(documents), documents=len(documents), tokens=len(documents.ids))
                yield _table(self._rows(documents), found)

        return write_parquet_part(self.folder, self.path, _table([], found).schema, row_groups()), counts

    def _rows(self, documents: Documents) -> list[dict[str, Any]]:
        details = documents.details
        fields = [pa.field(name, FIELD_TYPES[written]) for name, written in self.field_types.items()]
        kept = pa.table({field.name: kept_column(details["kept"], field) for field in fields})
        places = pa.table(self.catalog.places(details["document"].to_numpy(), details["line"].to_numpy())).to_pylist()
        values = as_rows(kept) if fields else ({} for _ in places)
        rows = []
        for record, its, place, number in zip(details[RECORD], values, places, details["row"], strict=True):
            try:
                rows.append(_row(json.loads(record.as_py()), its, place["source"], number.as_py()))
            except DataError as fault:
                where = f"{place['file']}, line {place['line']} of source {place['source']!r}"
                raise DataError(printable(f"{where}: {fault}")) from None
        return rows


def _row(record: dict[str, Any], kept: dict[str, Any], source: str, number: int) -> dict[str, Any]:
    """The record with verl's columns."""
    if not isinstance(turns := record["prompt"], list):
        raise DataError("verl takes a prompt as turns, and this one is text. Set `as_chat: true` on the source.")
    if turns[-1]["role"] == "assistant":
        raise DataError(
            "verl starts a new turn after every prompt, so it cannot go on with this one's last. Remove it."
        )
    reward, extra = (kept.pop(name, None) for name in _MAPPINGS)
    for name, value in zip(_MAPPINGS, (reward, extra), strict=True):
        if not isinstance(value, dict | None):
            raise DataError(
                f"verl needs a mapping as `{name}`. Set `field_types: {{{name}: json}}`, or rename the field."
            )
    if reward is None:
        answer = next((kept[name] for name in _ANSWERS if kept.get(name) is not None), None)
        reward = {"style": "model" if answer is None else "rule", "ground_truth": answer}
    data_source, ability = kept.pop("data_source", None), kept.pop("ability", None)
    return record | {
        "data_source": source if data_source is None else str(data_source),
        "ability": None if ability is None else str(ability),
        "reward_model": {"style": "rule", "ground_truth": None, **reward},
        "extra_info": {"index": number, **(extra or {}), **kept},
    }


def _survey(rows: list[dict[str, Any]]) -> _Survey:
    counts = Counter(key for row in rows for key in _WARNINGS if key in row)
    counts["ground_truth"] = sum(row["reward_model"]["ground_truth"] is None for row in rows)
    types = {name: _column(name, rows).type for name in _MAPPINGS}
    return _Survey(pa.schema(types), all(is_plain(turn) for row in rows for turn in row["prompt"]), counts)


def _joined(surveys: list[_Survey]) -> _Survey:
    try:
        schema = pa.unify_schemas([survey.mappings for survey in surveys], promote_options="permissive")
    except _ARROW_FAULTS as fault:
        raise _no_one_type(" and ".join(f"`{name}`" for name in _MAPPINGS), fault) from None
    counts = sum((survey.counts for survey in surveys), Counter[str]())
    return _Survey(schema, all(survey.has_plain_turns for survey in surveys), counts)


def _table(rows: list[dict[str, Any]], found: _Survey) -> pa.Table:
    return pa.table(
        {
            "data_source": pa.array([row["data_source"] for row in rows], pa.string()),
            "prompt": turns_column([row["prompt"] for row in rows], found.has_plain_turns),
            "ability": pa.array([row["ability"] for row in rows], pa.string()),
            **{field.name: _column(field.name, rows, _storable(field.type)) for field in found.mappings},
        }
    )


def _storable(kind: pa.DataType) -> pa.DataType:
    """Parquet has no struct without fields. A mapping that is always empty gets one, which is null."""
    if pa.types.is_struct(kind):
        return pa.struct({field.name: _storable(field.type) for field in kind} or {"_": pa.null()})
    return pa.list_(_storable(kind.value_type)) if pa.types.is_list(kind) else kind


def _column(name: str, rows: list[dict[str, Any]], kind: pa.DataType | None = None) -> pa.Array:
    try:
        return pa.array([row[name] for row in rows], kind)
    except _ARROW_FAULTS as fault:
        raise _no_one_type(f"`{name}`", fault) from None


def _no_one_type(what: str, fault: Exception) -> DataError:
    return DataError(
        printable(
            f"the kept fields that go into verl's {what} have values of several types ({str(fault)[:200]}). Keep such "
            "a field as `text`, or give it one type with a `transform`."
        )
    )
