"""The documents that curation takes out of `train`, in a file for each span that has any."""

from __future__ import annotations

from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from pretok_dagster.io.folder import Folder, StoredFile
from pretok_dagster.store.catalog import files_about
from pretok_dagster.store.spans import Span

MOVED = "validation"
"""No drop: the document goes to that split."""

DROP_LIST = pa.schema({"document": pa.int64(), "reason": pa.string(), "detail": pa.string()})
DROP_LISTS = "drop-lists"


@dataclass(frozen=True)
class DropLists:
    folder: Folder
    files: list[StoredFile]

    def of(self, span: Span) -> DropLists:
        """Just those that a task on this span needs."""
        return DropLists(self.folder, files_about(self.files, span.first, span.end))

    def read(self, span: Span) -> pa.Table:
        table = pa.concat_tables([DROP_LIST.empty_table(), *map(self.folder.read_table, self.of(span).files)])
        is_here = pc.and_(pc.greater_equal(table["document"], span.first), pc.less(table["document"], span.end))
        return table.filter(is_here)


def drop_list(documents: object, reasons: str | pa.Array, details: object = None) -> pa.Table:
    count = len(numbers := pa.array(documents, pa.int64()))
    if isinstance(reasons, str):
        reasons = pa.repeat(reasons, count)
    return pa.table([numbers, reasons, pa.nulls(count, pa.string()) if details is None else details], DROP_LIST)
