"""The one path from a raw record to a parsed item: `where`, optional fields, the kind's parser, the length filters."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import repeat
from typing import Any, NamedTuple

from pretok_dagster.core.errors import BadRow, Dropped
from pretok_dagster.core.keys import key_of
from pretok_dagster.core.ledger import Ledger
from pretok_dagster.core.reasons import MAX_CHARS, MIN_CHARS, WHERE
from pretok_dagster.reading.records import Block, Fields, Record, as_text, find
from pretok_dagster.recipe.sources.base import LengthFiltered, Source, TrainingSource
from pretok_dagster.records.bad_rows import refuse_slow_template
from pretok_dagster.records.content import Identity, Words
from pretok_dagster.records.field_types import TypedFields
from pretok_dagster.records.kinds.parser import parser_for
from pretok_dagster.records.stripes import Stripe, read_options
from pretok_dagster.records.where import FieldFilter


class Parsed(NamedTuple):
    """Several may share a `line`. `optional` has the text of each of `ItemReader.optional_fields`.

    `origin` is the hash of the record that a transform split it from.
    """

    line: int
    size: int
    item: Any
    optional: dict[str, str | None]
    origin: int | None
    fields: Fields


class DroppedRecord(NamedTuple):
    line: int
    reason: str
    detail: str


@dataclass
class ParsedBlock:
    """`ledger` counts records and bytes. `missing_fields` says of each optional field that no record had why not."""

    accepted: list[Parsed] = field(default_factory=list)
    drops: list[DroppedRecord] = field(default_factory=list)
    ledger: Ledger = field(default_factory=Ledger)
    missing_fields: dict[str, str] = field(default_factory=dict)

    @property
    def items(self) -> list[Any]:
        return [parsed.item for parsed in self.accepted]

    def note_drop(self, line: int, size: int, dropped: Dropped) -> None:
        self.drops.append(DroppedRecord(line, dropped.reason, dropped.detail))
        self.ledger.records.dropped[dropped.reason] += 1
        self.ledger.bytes.dropped[dropped.reason] += size

    def reject(self, faults: Mapping[int, Dropped]) -> None:
        """Drops accepted items, by position, for what a later stage found."""
        for position, dropped in faults.items():
            line, size, *_ = self.accepted[position]
            self.note_drop(line, size, dropped)
            self.ledger.records.out -= 1
            self.ledger.bytes.out -= size
        if faults:
            self.accepted = [parsed for position, parsed in enumerate(self.accepted) if position not in faults]


class CountedRecords(list[Record]):
    """A block that a transform made. `ledger` says which records were split off others, and which drops are its.

    `origins` has, by position, the hash of the raw record that a piece was split from, and None for any other record.
    """

    def __init__(self, records: Iterable[Record], ledger: Ledger, origins: list[int | None]) -> None:
        super().__init__(records)
        self.origins = origins
        self.ledger = ledger


class ItemReader:
    """Of one source or eval. `blocks` says where records come from, and `parse` takes them from anywhere.

    Without `filters`, `where` and the limits on length drop nothing.
    """

    def __init__(self, options: Source, filters: bool = True) -> None:
        self.options = options
        self.parser = parser_for(options)
        self.typed = TypedFields(options)
        self.group_by: str | None = None
        self._where: dict[str, FieldFilter] = {}
        if isinstance(options, TrainingSource):
            self.group_by = options.group_by
            self._where = {path: FieldFilter(path, wanted) for path, wanted in options.where.items() if filters}
        self._min_chars, self._max_chars = 0, None
        if filters and isinstance(options, LengthFiltered):
            self._min_chars, self._max_chars = options.min_chars, options.max_chars
        paths = [*options.keep_fields.values(), self.group_by, *self._where, *self.parser.optional_fields()]
        # They are read besides the kind's own. A record without one has null there.
        self.optional_fields = list(dict.fromkeys(filter(None, paths)))

    @property
    def key(self) -> str:
        """Of all that decides a file's items besides the file. No tokenizer enters it."""
        settings = self.options.settings_in("items")
        return key_of([type(self.options).__name__, settings, self.parser.depends_on()])[:16]

    @property
    def columns(self) -> tuple[str, ...] | None:
        """The fields that are read of the raw file, or None for all."""
        own = self.parser.columns()
        return None if own is None or self.options.transform else (*own, *self.optional_fields)

    def read(self, stripe: Stripe) -> Iterator[ParsedBlock]:
        for block in self.blocks(stripe):
            parsed = self.parse(block.records())
            refuse_slow_template(parsed.drops, stripe.file.places)
            yield parsed
        stripe.assert_unchanged()

    def blocks(self, stripe: Stripe) -> Iterator[Block]:
        """Not yet parsed, for a caller that passes over some."""
        return stripe.blocks(read_options(self.options, stripe.block_bytes, self.columns))

    def parse(self, records: Iterable[Record]) -> ParsedBlock:
        block, count, total = ParsedBlock(), 0, 0
        seen: set[str] = set()
        origins = records.origins if isinstance(records, CountedRecords) else repeat(None)
        for (line, size, fields), origin in zip(records, origins, strict=False):
            count += 1
            total += size
            try:
                if isinstance(fields, Dropped):
                    raise fields
                optional = {path: _read_optional(fields, path, block, seen) for path in self.optional_fields}
                for path, wanted in self._where.items():
                    if objection := wanted.objection(optional[path]):
                        raise Dropped(WHERE, objection)
                if self.typed:
                    optional |= self.typed.read(fields)
                item = self.parser.parse(fields)
                if self._min_chars or self._max_chars:
                    self._check_length(sum(map(len, self.parser.texts(item))))
            except Dropped as dropped:
                block.note_drop(line, size, dropped)
            else:
                block.accepted.append(Parsed(line, size, item, optional, origin, fields))
        ledger = block.ledger
        ledger.records.taken_in, ledger.bytes.taken_in = count, total
        ledger.records.out, ledger.bytes.out = len(block.accepted), sum(parsed.size for parsed in block.accepted)
        if isinstance(records, CountedRecords):
            ledger.records.taken_in, ledger.records.added = (
                records.ledger.records.taken_in,
                records.ledger.records.added,
            )
            ledger.notes.update(records.ledger.notes)
        block.missing_fields = {path: why for path, why in block.missing_fields.items() if path not in seen}
        return block

    def identity(self, parsed: Parsed) -> Identity:
        identity = self.parser.identity(parsed.item)
        return identity.with_fields(self._kept(parsed)) if self.parser.kept_fields_are_content else identity

    def words(self, parsed: Parsed) -> Words:
        words = self.parser.words(parsed.item)
        if not self.parser.kept_fields_are_content:
            return words
        return words._replace(frame=[*filter(None, self._kept(parsed).values()), *words.frame])

    def _kept(self, parsed: Parsed) -> dict[str, str | None]:
        return {name: parsed.optional[key] for name, key in self.typed.keys.items()}

    def _check_length(self, characters: int) -> None:
        if characters < self._min_chars:
            raise Dropped(MIN_CHARS, f"{characters} characters.")
        if self._max_chars and characters > self._max_chars:
            raise Dropped(MAX_CHARS, f"{characters} characters.")


def _read_optional(fields: Fields, path: str, block: ParsedBlock, seen: set[str]) -> str | None:
    try:
        value = find(fields, path)
    except BadRow as absent:
        block.missing_fields.setdefault(path, absent.detail)
        block.ledger.notes[f"records_without:{path}"] += 1
        return None
    seen.add(path)
    return as_text(value)
