"""What a worker does: one stripe of one file through some annotators, to parts in the store."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from pretok_dagster.attributes.annotator import VALUE, Annotator, Batch
from pretok_dagster.core.errors import DataError, RecipeError
from pretok_dagster.core.ledger import Ledger
from pretok_dagster.io.folder import Folder
from pretok_dagster.reading.raw_file import RawFile
from pretok_dagster.recipe.formats import FILE_FORMATS
from pretok_dagster.recipe.sources.base import Source
from pretok_dagster.records.bad_rows import refuse_slow_template
from pretok_dagster.records.items import ItemReader, ParsedBlock
from pretok_dagster.records.stripes import Stripe, read_options
from pretok_dagster.records.user_code.watch import Report
from pretok_dagster.store.attributes import attributes_folder, write_values
from pretok_dagster.store.places import Places
from pretok_dagster.store.records import RecordsPart

NO_VALUE = "records_without_value"
"""In the notes of an attribute's ledger."""


class Job(NamedTuple):
    """An annotator, and the key under which its values for one file go."""

    annotator: Annotator
    key: str


@dataclass
class Annotated:
    """What a job made of a stripe. Its `fault` stops no other job."""

    parts: list[RecordsPart] = field(default_factory=list)
    ledger: Ledger = field(default_factory=Ledger)
    reports: list[Report] = field(default_factory=list)
    fault: DataError | RecipeError | None = None


class Annotating:
    """Takes the blocks of a stripe from whoever parses them, so that one pass over a file serves all."""

    def __init__(self, store: Folder, jobs: Sequence[Job], reader: ItemReader, places: Places) -> None:
        self._store, self._jobs, self._reader, self._places = store, jobs, reader, places
        self._programs = [job.annotator.program.key for job in jobs if job.annotator.program]
        self.results = [Annotated() for _ in jobs]

    def add(self, number: int, block: ParsedBlock) -> None:
        if not (self._jobs and (records := block.accepted)):
            return
        hashes = np.frombuffer(b"".join(self._reader.identity(record).hash() for record in records), "<u8")
        keys = {"line": pa.array([record.line for record in records], pa.int64()), "content": hashes[::2].copy()}
        shared: dict[type, Any] = {}
        for job, made in zip(self._jobs, self.results, strict=True):
            if made.fault:
                continue
            batch = Batch(self._reader, records, self._places, made.ledger.notes, made.reports, self._programs, shared)
            try:
                columns = job.annotator.annotate(batch)
            except (DataError, RecipeError) as fault:
                made.fault = fault
                continue
            made.parts.append(write_values(attributes_folder(self._store, job.key), number, pa.table(keys | columns)))
            made.ledger.records.taken_in = made.ledger.records.out = made.ledger.records.out + len(records)
            made.ledger.notes[NO_VALUE] += columns[VALUE].null_count if VALUE in columns else 0


@dataclass(frozen=True)
class AnnotateTask:
    """A pass of its own, for a file that has its shard already."""

    store: Folder
    content: str
    options: Source
    stripe: Stripe
    jobs: Sequence[Job]

    @property
    def files(self) -> list[RawFile]:
        return [self.stripe.file]

    def run(self) -> list[Annotated]:
        stripe, reader = self.stripe, ItemReader(self.options)
        annotating = Annotating(self.store, self.jobs, reader, stripe.file.places)
        try:
            for block in stripe.blocks(read_options(self.options, stripe.block_bytes, self._columns(reader))):
                parsed = reader.parse(block.records())
                refuse_slow_template(parsed.drops, stripe.file.places)
                annotating.add(block.number, parsed)
                if all(made.fault for made in annotating.results):
                    break
            stripe.assert_content(self.content)
        except DataError as fault:
            return [Annotated(fault=fault) for _ in self.jobs]
        return annotating.results

    def _columns(self, reader: ItemReader) -> tuple[str, ...] | None:
        wanted = [job.annotator.fields for job in self.jobs]
        if reader.columns is None or (None in wanted and FILE_FORMATS[self.stripe.file.format].is_columnar):
            return None
        return (*reader.columns, *(name for names in wanted for name in names or ()))
