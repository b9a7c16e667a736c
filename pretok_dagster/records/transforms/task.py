"""What a worker does: one stripe of one file through the transform, to parts in the store."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import redirect_stdout
from dataclasses import dataclass
from typing import Any, NamedTuple

import pyarrow as pa

from pretok_dagster.core.errors import BAD_ROW, DataError, Dropped
from pretok_dagster.core.ledger import Ledger
from pretok_dagster.io.folder import Folder
from pretok_dagster.reading.records import Block
from pretok_dagster.records.bad_rows import bad_row_found, line_of_fault
from pretok_dagster.records.stripes import Stripe, read_options
from pretok_dagster.records.transforms.calling import Caller, FunctionFailed, Transform
from pretok_dagster.store.records import (
    FAILED_CALLS,
    RECORDS_MANIFEST,
    RECORDS_SCHEMA,
    FileRecords,
    RecordsPart,
    RecordsSummary,
    finished_records,
    ledger_of,
    records_folder,
    write_records,
)


class Transformed(NamedTuple):
    parts: list[RecordsPart]
    ledger: Ledger
    files_not_in_key: list[str]


@dataclass(frozen=True)
class RecordsTask:
    store: Folder
    key: str
    content: str
    source: str
    transform: Transform
    stripe: Stripe

    def run(self) -> Transformed | DataError:
        """A fault in the file is returned, to stop no other."""
        try:
            # What a function prints must not get into the output of `pretok build --json`.
            with redirect_stdout(sys.stderr):
                return self._transform()
        except DataError as fault:
            return fault

    def conclude(self, results: list[Transformed | DataError]) -> RecordsSummary | DataError:
        """Of what all the file's stripes gave."""
        if faults := [result for result in results if isinstance(result, DataError)]:
            return min(faults, key=line_of_fault)
        stripes = [result for result in results if isinstance(result, Transformed)]
        stored = FileRecords(
            content=self.content,
            parts=sorted((part for stripe in stripes for part in stripe.parts), key=lambda part: part.block),
            ledger=Ledger.sum(stripe.ledger for stripe in stripes),
        )
        stored.save(records_folder(self.store, self.key), RECORDS_MANIFEST, durable=True)
        return stored.summary

    def _transform(self) -> Transformed:
        folder, caller = records_folder(self.store, self.key), Caller(self.transform)
        # With no signature, only a second hash at the end shows that the bytes were the right ones.
        finished = finished_records(folder) if self.stripe.file.signature else {}
        parts, ledger = [], Ledger()
        for block in self.stripe.blocks(read_options(self.transform.options, self.stripe.block_bytes)):
            part, counted = self._kept(folder, finished.get(block.number, [])) or self._made(folder, caller, block)
            parts.append(part)
            ledger = Ledger.sum([ledger, counted])
        self.stripe.assert_content(self.content)
        return Transformed(parts, ledger, caller.files_not_in_key())

    def _kept(self, folder: Folder, attempts: list[RecordsPart]) -> tuple[RecordsPart, Ledger] | None:
        """A block in which the function failed is tried again: the cause may have been outside it."""
        for part in attempts:
            if folder.is_intact(part.file):
                ledger = ledger_of(folder.read_table(part.file))
                if not ledger.notes[FAILED_CALLS]:
                    return part, ledger
        return None

    def _made(self, folder: Folder, caller: Caller, block: Block) -> tuple[RecordsPart, Ledger]:
        columns = list(zip(*self._rows(caller, block), strict=True)) or [()] * len(RECORDS_SCHEMA)
        table = pa.table(dict(zip(RECORDS_SCHEMA.names, columns, strict=True)), RECORDS_SCHEMA)
        self.stripe.assert_unchanged()
        return write_records(folder, block.number, table), ledger_of(table)

    def _rows(self, caller: Caller, block: Block) -> Iterator[tuple[Any, ...]]:
        options = self.transform.options
        for record in block.records():
            outcomes, origin = caller.apply(record, self.stripe.file.format == "text")
            share, rest = divmod(record.size, len(outcomes))
            for number, outcome in enumerate(outcomes):
                place = record.line, share + (number < rest), number > 0
                if not isinstance(outcome, Dropped):
                    yield *place, outcome, None, None, False, origin
                    continue
                has_failed = isinstance(outcome, FunctionFailed)
                if outcome.reason == BAD_ROW and not options.skips_bad_rows:
                    culprit = "the function or the line" if has_failed else "the line"
                    places = self.stripe.file.places
                    raise bad_row_found(places, record.line, outcome.detail, self.source, options, culprit)
                yield *place, None, outcome.reason, outcome.detail, has_failed, None
