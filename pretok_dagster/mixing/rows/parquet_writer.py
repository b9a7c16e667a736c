"""Buckets to Parquet parts, each with the provenance of its rows."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from math import ceil

import numpy as np
import pyarrow as pa

from pretok_dagster.core.documents import DOCUMENT_COST, cut_points, offsets_of
from pretok_dagster.core.schema import PROVENANCE, TRAIN
from pretok_dagster.io.folder import Folder, StoredFile
from pretok_dagster.mixing.rows.gather import Bucket, Gatherer, SpanFacts
from pretok_dagster.mixing.rows.plan import PlanStretch
from pretok_dagster.mixing.rows.reply_counts import ReplyCounts
from pretok_dagster.mixing.rows.row_columns import RowFormat, Rows
from pretok_dagster.store.catalog import Catalog
from pretok_dagster.store.manifest import Split
from pretok_dagster.store.parquet_parts import write_parquet_part
from pretok_dagster.store.sidecars import provenance_path

_MOST_PARTS = 2**16
"""Past this a part takes several buckets, so that the manifest stays small."""


def part_name(split: str, number: int, count: int) -> str:
    """Without its extension. The names of a split sort in their order."""
    return f"{split}/part-{number:0{max(5, len(str(count - 1)))}}"


@dataclass
class Written:
    """What the workers counted as they wrote.

    `members` has, for each split and member, the documents, tokens and trained tokens that are in rows.
    """

    files: list[StoredFile] = field(default_factory=list)
    part_rows: dict[str, int] = field(default_factory=dict)
    splits: dict[str, Split] = field(default_factory=dict)
    members: dict[str, np.ndarray] = field(default_factory=dict)
    highest_id: int = 0
    replies: ReplyCounts = field(default_factory=ReplyCounts)

    @property
    def total(self) -> Split:
        return sum(self.splits.values(), Split())

    def add(self, other: Written) -> None:
        self.files += other.files
        self.part_rows.update(other.part_rows)
        self.highest_id = max(self.highest_id, other.highest_id)
        self.replies.add(other.replies)
        for name, split in other.splits.items():
            self.splits[name] = self.splits.get(name, Split()) + split
            self.members[name] = self.members.get(name, 0) + other.members[name]


def write_rows(
    gatherer: Gatherer, folder: Folder, plans: Mapping[str, list[PlanStretch]], row_format: RowFormat, group_tokens: int
) -> tuple[Written, list[SpanFacts]]:
    """In row groups of about `group_tokens`."""
    written, tasks = Written(), []
    with gatherer.gather(plans) as (buckets, spans):
        for split, its_buckets in buckets.items():
            each = ceil(len(its_buckets) / _MOST_PARTS)
            parts = [its_buckets[first : first + each] for first in range(0, len(its_buckets), each)]
            tasks += [
                _WritePart(
                    folder,
                    split,
                    f"{part_name(split, number, len(parts))}.parquet",
                    part,
                    gatherer.catalog,
                    len(gatherer.members),
                    row_format,
                    group_tokens,
                )
                for number, part in enumerate(parts)
            ]
        sizes = [sum(bucket.partition.size for bucket in task.buckets) for task in tasks]
        for part_written in gatherer.exchange.executor.in_order("Writing rows", _WritePart.run, tasks, sizes, "bytes"):
            written.add(part_written)
    written.files += [facts.placements for facts in spans if facts.placements]
    return written, spans


def _compression(schema: pa.Schema) -> dict[str, str]:
    """By each column's path in Parquet. On the wide numbers of `labels`, Snappy takes half of zstd's time."""
    return {
        f"{column.name}.list.element" if pa.types.is_nested(column.type) else column.name: (
            "snappy" if column.name == "labels" else "zstd"
        )
        for column in schema
    }


def warm_up() -> None:
    """To call this, a worker imports all that shuffling and writing need."""
    pa.array([0])  # Arrow's first array imports pandas.


@dataclass(frozen=True)
class _WritePart:
    folder: Folder
    split: str
    path: str
    buckets: list[Bucket]
    catalog: Catalog
    members: int
    format: RowFormat
    group_tokens: int

    def run(self) -> Written:
        groups: list[pa.Table] = []
        highest_id, replies = 0, ReplyCounts()

        def tables() -> Iterator[pa.Table]:
            nonlocal highest_id
            for rows in (rows for bucket in self.buckets for rows in self._row_groups(bucket)):
                yield rows.table()
                highest_id = max(highest_id, int(rows.slices.ids.max(initial=0)))
                if self.format.family in ("preference", "feedback") and self.split == TRAIN:
                    replies.add(ReplyCounts.of(rows.slices, self.format.family))
                facts = rows.slices.details.select(["row", "document", "line", "start", "member"])
                facts = facts.append_column("length", pa.array(rows.slices.lengths.astype(np.int32)))
                groups.append(facts.append_column("trained", pa.array(rows.trained_counts())))

        part = write_parquet_part(
            self.folder, self.path, self.format.schema, tables(), _compression(self.format.schema)
        )
        table = pa.concat_tables(groups)
        slices = {name: table[name].to_numpy() for name in table.column_names}
        amounts = (slices["start"] == 0, slices["length"], slices["trained"])
        members = np.stack([np.bincount(slices["member"], one, self.members) for one in amounts], axis=1).astype(
            np.int64
        )
        documents, tokens, trained = members.sum(axis=0).tolist()
        row_count = int(np.count_nonzero(np.diff(slices["row"]))) + 1
        split = Split(rows=row_count, documents=documents, tokens=tokens, trained_tokens=trained)
        files = [part, self._write_provenance(slices)]
        return Written(files, {self.path: row_count}, {self.split: split}, {self.split: members}, highest_id, replies)

    def _row_groups(self, bucket: Bucket) -> Iterator[Rows]:
        slices, order = bucket.load()
        row = slices.details["row"].to_numpy()[order]
        bounds = np.append(np.flatnonzero(np.diff(row, prepend=-1)), len(row))
        lengths = np.diff(offsets_of(slices.lengths[order])[bounds])
        costs = np.maximum(lengths, self.format.pad_to or 0) + DOCUMENT_COST * np.diff(bounds)
        for first, end in pairwise(cut_points(costs, self.group_tokens)):
            taken = slices.take(order[bounds[first] : bounds[end]])
            yield Rows(self.format, taken, bounds[first : end + 1] - bounds[first], self.catalog)

    def _write_provenance(self, slices: dict[str, np.ndarray]) -> StoredFile:
        splits = pa.DictionaryArray.from_arrays(np.zeros(len(slices["row"]), np.int32), [self.split])
        columns = {**slices, **self.catalog.places(slices["document"], slices["line"]), "split": splits}
        table = pa.table({name: columns[name] for name in PROVENANCE.names}, PROVENANCE)
        return self.folder.write_table(provenance_path(self.path), PROVENANCE, [table])
