"""Attributes that a record has already: any of its fields, and its length."""

from dataclasses import dataclass

import pyarrow as pa

from pretok_dagster.attributes.annotator import VALUE, Annotator, Batch
from pretok_dagster.attributes.values import column_of
from pretok_dagster.core.keys import key_of
from pretok_dagster.reading.records import find
from pretok_dagster.recipe.attributes import CHARS

FIELD_FOUND = "records_with_field"
_ABSENT = object()


@dataclass(frozen=True)
class Field(Annotator):
    path: str

    @property
    def fields(self) -> tuple[str, ...]:  # type: ignore[override]
        return (self.path,)

    @property
    def key(self) -> str:
        return key_of(["field", self.path])

    def annotate(self, batch: Batch) -> dict[str, pa.Array]:
        values = [find(record.fields, self.path, _ABSENT) for record in batch.records]
        batch.notes[FIELD_FOUND] += sum(value is not _ABSENT for value in values)
        return {VALUE: column_of(None if value is _ABSENT else value for value in values)}


@dataclass(frozen=True)
class Chars(Annotator):
    """What `min_chars` measures."""

    key = CHARS

    def annotate(self, batch: Batch) -> dict[str, pa.Array]:
        texts = batch.reader.parser.texts
        return {VALUE: pa.array([sum(map(len, texts(record.item))) for record in batch.records], pa.int64())}


BUILT_INS = {CHARS: Chars}
