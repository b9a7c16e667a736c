"""How a blocked record is known within its file, so that every reader drops it without seeing the blocklist."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple

import xxhash

from pretok_dagster.core.errors import Dropped
from pretok_dagster.core.reasons import BLOCKED, TAKE
from pretok_dagster.reading.records import Record

WHOLE = -1


class Mark(NamedTuple):
    """The records on a `line`: those with this `tag`, or with 0 all of them.

    `piece` is the number of one of the records that a transform splits it into.
    """

    line: int
    tag: int = 0
    piece: int = WHOLE


def tag_of(record: Record) -> int:
    """It tells apart the records that start on one line, as those of a compact JSON array do."""
    return xxhash.xxh3_64_intdigest(repr(record.fields).encode()) >> 1 | 1


class Marks:
    """Of one file."""

    def __init__(self, marks: Iterable[Mark]) -> None:
        self._by_line: dict[int, list[Mark]] = {}
        for mark in marks:
            self._by_line.setdefault(mark.line, []).append(mark)

    def pieces_of(self, record: Record) -> set[int]:
        if not (marks := self._by_line.get(record.line)):
            return set()
        tags = (0, tag_of(record))
        return {mark.piece for mark in marks if mark.tag in tags}

    def applied(self, records: Callable[[], Iterable[Record]]) -> list[Record]:
        return [
            one._replace(fields=Dropped(BLOCKED)) if one.line in self._by_line and self._blocks(one) else one
            for one in records()
        ]

    def _blocks(self, record: Record) -> bool:
        is_taken = not (isinstance(record.fields, Dropped) and record.fields.reason == TAKE)
        return is_taken and WHOLE in self.pieces_of(record)
