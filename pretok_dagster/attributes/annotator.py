"""What an attribute must do."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from pretok_dagster.records.content import Words
from pretok_dagster.records.items import ItemReader, Parsed
from pretok_dagster.records.user_code.program import Program
from pretok_dagster.records.user_code.watch import Report
from pretok_dagster.store.attributes import VALUE as VALUE
from pretok_dagster.store.places import Places

WordsOf = Callable[[ItemReader, Sequence[Parsed]], list[Words]]
"""It travels to workers. That of a token file decodes its ids."""


@dataclass(frozen=True)
class Batch:
    """Some consecutive records of one file, which the source's kind and filters have accepted.

    An annotator counts what is worth knowing in `notes`. One that runs the user's code adds what that has read to
    `reports`. `company` has the keys of the other programs of this pass, which must stay loaded. In `shared`, an
    annotator leaves work that others can use on the same records.
    """

    reader: ItemReader
    records: Sequence[Parsed]
    places: Places
    notes: Counter[str] = field(default_factory=Counter)
    reports: list[Report] = field(default_factory=list)
    company: Sequence[str] = ()
    shared: dict[type, Any] = field(default_factory=dict)

    def texts(self) -> list[str]:
        """Each record's own text. The turns of a chat stand on lines of their own."""
        return ["\n".join(self.reader.parser.texts(record.item)) for record in self.records]


class Annotator(ABC):
    """A batch of records to Arrow columns. It travels to workers, so it loads what is large only as it runs."""

    fields: tuple[str, ...] | None = ()
    """Those that it reads of a record besides the kind's own. None is all."""
    program: Program | None = None
    """The user's code that it runs."""
    workers: int | None = None
    """The most processes that may run it."""

    @property
    @abstractmethod
    def key(self) -> str:
        """Of all that decides its values besides the records. Change it with any change to those."""

    @abstractmethod
    def annotate(self, batch: Batch) -> dict[str, pa.Array]:
        """Each column has a row for each record. Raises `DataError`, or `RecipeError` for what no record can mend."""
