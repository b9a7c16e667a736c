"""What a worker does for a blocklist: one stripe of one file against the entries, then the file against the lock."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pretok_dagster.attributes.likeness.comparing import Signed
from pretok_dagster.core.errors import Dropped
from pretok_dagster.core.ledger import Ledger
from pretok_dagster.core.reasons import BAD_ROW, BLOCKED
from pretok_dagster.curation.near_blocked import signature_bytes
from pretok_dagster.io.folder import Folder
from pretok_dagster.reading.raw_file import RawFile
from pretok_dagster.reading.records import Block, Fields, Record
from pretok_dagster.recipe.formats import FILE_FORMATS
from pretok_dagster.recipe.sources.base import Source
from pretok_dagster.records.bad_rows import refuse_slow_template
from pretok_dagster.records.blocking import WHOLE, Mark, tag_of
from pretok_dagster.records.items import ItemReader, Parsed
from pretok_dagster.records.matching import Wanted
from pretok_dagster.records.stripes import Stripe, read_options
from pretok_dagster.records.transforms.stored import fields_read, load_fields
from pretok_dagster.records.transforms.task import RecordsTask
from pretok_dagster.records.user_code.watch import Report
from pretok_dagster.store.attributes import write_values
from pretok_dagster.store.records import RECORDS_MANIFEST, FileRecords, RecordsPart, records_folder, write_records
from pretok_dagster.store.screenings import MATCHED_BY, SCREENED
from pretok_dagster.tokenizing.item_texts import ItemTexts

_LARGEST_ROW = 2**30


class Screened(NamedTuple):
    parts: list[RecordsPart]
    ledger: Ledger
    reports: list[Report]


class _Form(NamedTuple):
    """A record as it is read, or one piece that its transform gave. `position` is the record's in its block."""

    position: int
    piece: int
    item: Parsed | None
    content: bytes | None
    entries: set[str]


def whole_blocks(stripe: Stripe, options: Source, is_stored: bool) -> Iterator[Block]:
    """With every field of each record, and with no record left unread that the source itself would read."""
    if is_stored:
        return stripe.blocks(read_options(options, stripe.block_bytes))
    if FILE_FORMATS[stripe.file.format].is_columnar:
        roomy = options.model_copy(update={"max_document_bytes": _LARGEST_ROW})
        return stripe.blocks(read_options(roomy, stripe.block_bytes))
    return ItemReader(options).blocks(stripe)


@dataclass(frozen=True)
class ScreenTask:
    """`known` has the content hashes that are blocked already.

    A source whose records are stored has a `maker`. Its function runs only for the records that those under
    `earlier` lack. If there are none, each block with nothing to drop is stored, for the source's step to find.
    """

    store: Folder
    folder: Folder
    content: str
    options: Source = field(repr=False)
    stripe: Stripe
    wanted: Wanted
    known: frozenset[bytes] = field(repr=False)
    texts: ItemTexts
    maker: RecordsTask | None = None
    earlier: str | None = None

    @property
    def files(self) -> list[RawFile]:
        return [self.stripe.file]

    def run(self) -> Screened:
        reader, made = ItemReader(self.options, filters=False), Screened([], Ledger(), [])
        stored = {}
        if self.earlier:
            listed = FileRecords.load(records_folder(self.store, self.earlier), RECORDS_MANIFEST)
            stored = {part.block: part for part in listed.parts}
            made.reports.append(Report(listed.inputs))
        # What a function prints must not get into the output of `pretok build --json`.
        with redirect_stdout(sys.stderr):
            for block, records, taken in self._blocks():
                # These two come first, as a function may change a record in place.
                tags = self._tags(records)
                forms = self._forms(reader, [(at, WHOLE, record.fields) for at, record in enumerate(records)], records)
                if self.maker:
                    forms += self._pieces(reader, self.maker, block, taken, forms, stored.get(block.number), made)
                table = self._table(reader, records, tags, forms, made.ledger)
                made.parts.append(write_values(self.folder, block.number, table))
                made.ledger.records.taken_in += len(records)
        self.stripe.assert_content(self.content)
        return made

    def _blocks(self) -> Iterator[tuple[Block, list[Record], list[Record]]]:
        """Each with its records, and the same after `take`. One that `take` leaves out may have a copy elsewhere."""
        blocks = partial(whole_blocks, options=self.options, is_stored=bool(self.maker))
        if self.stripe.take is None:
            for block in blocks(self.stripe):
                yield block, (records := list(block.records())), records
        else:
            # Any `take` deals the blocks out to the stripes in the same way.
            for whole, block in zip(blocks(replace(self.stripe, take=sys.maxsize)), blocks(self.stripe), strict=True):
                yield block, list(whole.records()), list(block.records())

    def _tags(self, records: Sequence[Record]) -> list[int]:
        """A line may run on into the blocks on either side."""
        if not records or FILE_FORMATS[self.stripe.file.format].reader != "json":
            return [0] * len(records)
        lines = Counter([records[0].line, *(record.line for record in records), records[-1].line])
        return [tag_of(record) if lines[record.line] > 1 else 0 for record in records]

    def _forms(
        self, reader: ItemReader, given: Sequence[tuple[int, int, Fields | Dropped]], records: Sequence[Record]
    ) -> list[_Form]:
        matcher, forms = self.wanted.matcher, []
        parsed = reader.parse([Record(at, 0, fields) for at, (_, _, fields) in enumerate(given)])
        drops = ((records[given[at][0]].line, reason, detail) for at, reason, detail in parsed.drops)
        refuse_slow_template(drops, self.stripe.file.places)
        items = {item.line: item for item in parsed.accepted}
        reads_words = matcher.texts and self.options.kind_module != "text"
        for at, (position, piece, fields) in enumerate(given):
            item, entries = items.get(at), matcher.in_record(fields)
            if item and reads_words:
                entries |= matcher.in_words(self.texts.of(reader, [item])[0])
            forms.append(_Form(position, piece, item, reader.identity(item).hash() if item else None, entries))
        return forms

    def _pieces(
        self,
        reader: ItemReader,
        maker: RecordsTask,
        block: Block,
        records: list[Record],
        raw: list[_Form],
        stored: RecordsPart | None,
        made: Screened,
    ) -> list[_Form]:
        store, table = self.store, None
        rows: list[list[dict[str, Any]]] = [[] for _ in records]
        if stored and self.earlier:
            found = _by_record(records_folder(store, self.earlier).read_table(stored.file))
            rows = found if [its[0]["line"] for its in found] == [record.line for record in records] else rows
        lacking = [at for at, its in enumerate(rows) if not its or any(row["reason"] == BLOCKED for row in its)]
        if lacking:
            table, report = maker.transformed([records[at] for at in lacking], set(), is_strict=False)
            made.reports.extend([report] if [report] != made.reports[-1:] else [])
            for at, its in zip(lacking, _by_record(table), strict=True):
                rows[at] = its
        names = fields_read(self.options)

        def fields_of(row: dict[str, Any]) -> Fields | Dropped:
            if row["fields"] is None:
                return Dropped(row["reason"], row["detail"])
            return load_fields(row["fields"], self.stripe.file, names)

        given = [
            (at, piece if len(its) > 1 else WHOLE, fields_of(row))
            for at, its in enumerate(rows)
            for piece, row in enumerate(its)
        ]
        pieces = self._forms(reader, given, records)
        if table is not None and not self.earlier:
            is_clean = not any(form.entries or form.content in self.known for form in (*raw, *pieces))
            if is_clean and (self.options.skips_bad_rows or BAD_ROW not in table["reason"].to_pylist()):
                self.stripe.assert_unchanged()
                write_records(records_folder(store, maker.key), block.number, table, report.inputs)
        return pieces

    def _table(
        self, reader: ItemReader, records: Sequence[Record], tags: list[int], forms: list[_Form], ledger: Ledger
    ) -> pa.Table:
        """A match of a whole record holds for each of its forms."""
        of_record: dict[int, set[str]] = {}
        for form in (form for form in forms if form.entries and form.piece == WHOLE):
            of_record.setdefault(form.position, set()).update(form.entries)
        entries: list[list[str] | None] = [None] * len(forms)
        signatures: list[bytes | None] = [None] * len(forms)
        matches, with_item = set[tuple[str, int]](), dict[int, Parsed]()
        for at, form in enumerate(forms):
            if form.entries or form.position in of_record:
                entries[at] = keys = sorted(form.entries.union(of_record.get(form.position, ())))
                matches.update((key, form.position) for key in keys)
                with_item |= {at: form.item} if form.item else {}
        ledger.notes.update(MATCHED_BY + key for key, _ in matches)
        if with_item:
            signed = Signed.of(self.texts.of(reader, list(with_item.values())))
            for at, signature in zip(with_item, signature_bytes(signed), strict=True):
                signatures[at] = signature
        columns = [
            [records[form.position].line for form in forms],
            [tags[form.position] for form in forms],
            [form.piece for form in forms],
            [form.content for form in forms],
        ]
        return pa.table([*columns, entries, signatures], schema=SCREENED)


def _by_record(table: pa.Table) -> list[list[dict[str, Any]]]:
    rows = table.select(["line", "added", "fields", "reason", "detail"]).to_pylist()
    firsts = [at for at, row in enumerate(rows) if not row["added"]]
    return [rows[first:end] for first, end in pairwise([*firsts, len(rows)])]


def matches_in(folder: Folder) -> list[tuple[list[str], bytes | None, bytes | None]]:
    """Of a screened file: the entries, the content hash and the signature of each match."""
    tables = (table.filter(table["entries"].is_valid()) for table in _tables(folder))
    return [(row["entries"], row["content"], row["signature"]) for table in tables for row in table.to_pylist()]


def blocked_rows(task: tuple[Folder, np.ndarray]) -> list[tuple[Mark, list[str], bytes | None]]:
    """Of a screened file: each match, and each copy of one of some hashes, with its entries and its own hash."""
    folder, hashes = task
    known = pa.Array.from_buffers(pa.binary(16), len(hashes) // 16, [None, pa.py_buffer(hashes)])
    found = []
    for table in _tables(folder):
        rows = table.filter(pc.or_(table["entries"].is_valid(), pc.is_in(table["content"], known))).to_pylist()
        found += [(Mark(row["line"], row["tag"], row["piece"]), row["entries"] or [], row["content"]) for row in rows]
    return found


def _tables(folder: Folder) -> Iterator[pa.Table]:
    return map(folder.read_table, FileRecords.load(folder, RECORDS_MANIFEST).files)
