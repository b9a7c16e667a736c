"""What a worker does: one stripe of one file through the transform, to parts in the store."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator
from contextlib import redirect_stdout
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import pyarrow as pa
from jiter import from_json

from pretok_dagster.core.errors import DataError, Dropped
from pretok_dagster.core.ledger import Ledger
from pretok_dagster.core.reasons import BAD_ROW, BLOCKED
from pretok_dagster.io.folder import Folder
from pretok_dagster.reading.raw_file import RawFile
from pretok_dagster.reading.records import Block, Record
from pretok_dagster.recipe.formats import WHOLE_FILE_FORMATS
from pretok_dagster.records.bad_rows import bad_row_found, line_of_fault
from pretok_dagster.records.blocking import Marks
from pretok_dagster.records.stripes import Stripe, read_options
from pretok_dagster.records.transforms.calling import Caller, FunctionFailed, Transform
from pretok_dagster.records.user_code.present import Present
from pretok_dagster.records.user_code.running import loaded
from pretok_dagster.records.user_code.watch import Report
from pretok_dagster.store.input_list import InputList
from pretok_dagster.store.records import (
    FAILED_CALLS,
    RECORDS_MANIFEST,
    RECORDS_SCHEMA,
    FileRecords,
    RecordsPart,
    RecordsSummary,
    finished_records,
    inputs_of_part,
    ledger_of,
    records_folder,
    with_changes,
    write_records,
)

if TYPE_CHECKING:
    from pretok_dagster.records.matching import Wanted


class Transformed(NamedTuple):
    parts: list[RecordsPart]
    ledger: Ledger
    reports: list[Report]


class _Block(NamedTuple):
    part: RecordsPart
    ledger: Ledger
    report: Report


@dataclass(frozen=True)
class RecordsTask:
    store: Folder
    key: str
    content: str
    source: str
    transform: Transform
    stripe: Stripe
    blocklist: Wanted | None = None
    """A function may give other text than it did when the file was screened."""

    @property
    def files(self) -> list[RawFile]:
        return [self.stripe.file]

    def run(self) -> Transformed | DataError:
        """A fault in the file is returned, to stop no other."""
        try:
            # What a function prints must not get into the output of `pretok build --json`.
            with redirect_stdout(sys.stderr):
                return self._transform()
        except DataError as fault:
            return fault

    def conclude(self, results: list[Transformed | DataError], inputs: InputList) -> RecordsSummary | DataError:
        """Of what all the file's stripes gave."""
        if faults := [result for result in results if isinstance(result, DataError)]:
            return min(faults, key=line_of_fault)
        stripes = [result for result in results if isinstance(result, Transformed)]
        stored = FileRecords(
            content=self.content,
            parts=sorted((part for stripe in stripes for part in stripe.parts), key=lambda part: part.block),
            ledger=Ledger.sum(stripe.ledger for stripe in stripes),
            inputs=inputs,
        )
        stored.save(records_folder(self.store, self.key), RECORDS_MANIFEST, durable=True)
        return stored.summary

    def _transform(self) -> Transformed:
        folder, present = records_folder(self.store, self.key), Present(self.transform.program.project)
        # With no signature, only a second hash at the end shows that the bytes were the right ones.
        finished = finished_records(folder) if self.stripe.file.signature else {}
        parts, ledger = [], Ledger()
        reports: list[Report] = []
        reasons: set[str] = set()
        for block in self.stripe.blocks(read_options(self.transform.options, self.stripe.block_bytes)):
            done = self._kept(folder, finished.get(block.number, []), present) or self._made(folder, block, reasons)
            parts.append(done.part)
            ledger = Ledger.sum([ledger, done.ledger])
            if [done.report] != reports[-1:]:
                reports.append(done.report)
        self.stripe.assert_content(self.content)
        return Transformed(parts, ledger, reports)

    def _kept(self, folder: Folder, attempts: list[RecordsPart], present: Present) -> _Block | None:
        """A block in which the function failed is tried again: the cause may have been outside it."""
        for part in attempts:
            inputs = inputs_of_part(folder, part)
            if inputs and not present.changes(inputs) and folder.is_intact(part.file):
                ledger = ledger_of(folder.read_table(part.file))
                if not ledger.notes[FAILED_CALLS]:
                    return _Block(part, ledger, Report(inputs))
        return None

    def _made(self, folder: Folder, block: Block, reasons: set[str]) -> _Block:
        table, report = self.transformed(block.records(), reasons)
        self.stripe.assert_unchanged()
        return _Block(write_records(folder, block.number, table, report.inputs), ledger_of(table), report)

    def transformed(
        self, records: Iterable[Record], reasons: set[str], is_strict: bool = True
    ) -> tuple[pa.Table, Report]:
        """As a part has them. Unless it `is_strict`, a bad row stops nothing."""
        with loaded(self.transform.program) as program:
            caller = Caller(self.transform.options, program, reasons)
            rows = list(self._rows(caller, records, is_strict))
            report = program.watch.report()
        columns = list(zip(*rows, strict=True)) or [()] * len(RECORDS_SCHEMA)
        table = pa.table(dict(zip(RECORDS_SCHEMA.names, columns, strict=True)), RECORDS_SCHEMA)
        return with_changes(table, caller.changes), report

    def _rows(self, caller: Caller, records: Iterable[Record], is_strict: bool) -> Iterator[tuple[Any, ...]]:
        options, marks = self.transform.options, Marks(self.stripe.blocked)
        matcher = self.blocklist and self.blocklist.matcher
        for record in records:
            blocked = marks.pieces_of(record)
            outcomes, origin, removed = caller.apply(record, self.stripe.file.format in WHOLE_FILE_FORMATS)
            share, rest = divmod(record.size, len(outcomes))
            for number, outcome in enumerate(outcomes):
                place = record.line, share + (number < rest), number > 0
                if number in blocked or (
                    matcher and matcher.in_record(outcome if isinstance(outcome, Dropped) else from_json(outcome))
                ):
                    outcome = Dropped(BLOCKED)
                if not isinstance(outcome, Dropped):
                    yield *place, outcome, None, None, False, origin, removed
                    removed = ()
                    continue
                has_failed = isinstance(outcome, FunctionFailed)
                if outcome.reason == BAD_ROW and is_strict and not options.skips_bad_rows:
                    culprit = "the function or the line" if has_failed else "the line"
                    places = self.stripe.file.places
                    raise bad_row_found(places, record.line, outcome.detail, self.source, options, culprit)
                yield *place, None, outcome.reason, outcome.detail, has_failed, None, ()
