"""Some of a split's rows, from only those parts and row groups that hold them."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate, groupby
from typing import Any, NamedTuple

import pyarrow as pa

from pretok_dagster.core.errors import StoreError
from pretok_dagster.core.safe_text import quote
from pretok_dagster.core.schema import described_schema
from pretok_dagster.io.folder import Folder, Footer, StoredFile
from pretok_dagster.store.parquet_parts import ParquetPart

_NO_ROWS = {
    "export": "An export is for its trainer's own reader: open its mixture.",
}
_PARTS_KEPT, _ROW_GROUPS_KEPT = 8, 2


class _Piece(NamedTuple):
    """Some `rows` of one row group."""

    part: ParquetPart
    group: int
    rows: range


@dataclass(frozen=True)
class SplitReader:
    """`firsts` has the first row of each part, and then the number of rows."""

    folder: Folder
    split: str
    schema: pa.Schema
    layout: str
    parts: list[StoredFile]
    firsts: list[int]

    @classmethod
    def of(
        cls, folder: Folder, manifest: Mapping[str, Any], split: str | None, columns: Sequence[str] | None
    ) -> SplitReader:
        """`manifest` is plain JSON, so that a training job needs no pydantic."""
        name, splits, types, details = (manifest[key] for key in ("name", "splits", "schema", "details"))
        if manifest["kind"] not in ("mixture", "eval"):
            advice = _NO_ROWS.get(manifest["kind"], "")
            raise StoreError(f"{name!r} has no rows. {advice}".rstrip())
        if split is None:
            split = next(iter(splits)) if len(splits) == 1 else "train"
        columns = [columns] if isinstance(columns, str) else columns or list(types)
        for what, wanted, known in (("split", [split], splits), ("column", columns, types)):
            if unknown := [one for one in wanted if one not in known]:
                raise StoreError(f"{name!r} has no {what} {quote(unknown[0])}. It has: {', '.join(known)}.")
        parts = [
            StoredFile(file["path"], file["size"], file["checksum"], file.get("footer") and Footer(*file["footer"]))
            for file in manifest["files"]
            if file["path"].startswith(f"{split}/")
        ]
        firsts = [0, *accumulate(details["part_rows"][part.path] for part in parts)]
        schema = described_schema({column: types[column] for column in columns})
        return cls(folder, split, schema, details["layout"], parts, firsts)

    def __len__(self) -> int:
        return self.firsts[-1]

    def read(self, rows: range) -> Iterator[pa.Table]:
        """A table for each row group, whose bytes were checked."""
        return self.read_each([rows])

    def read_each(self, stretches: Iterable[range]) -> Iterator[pa.Table]:
        """For each row group, one table of its rows among the `stretches`, which rise. No group is read twice."""
        opened = lru_cache(1)(ParquetPart)
        pieces = (piece for rows in stretches for piece in self._pieces(rows, opened))
        for (part, group), same in groupby(pieces, key=lambda piece: piece[:2]):
            table = part.read(group, self.schema)
            yield pa.concat_tables(table.slice(piece.rows.start, len(piece.rows)) for piece in same)

    def fetch(self, rows: range) -> pa.Table:
        """For random access. The process keeps its last row groups, as the next call often wants the same."""
        pieces = self._pieces(rows, _kept_part)
        return pa.concat_tables(
            _kept_group(part, group, self.schema).slice(some.start, len(some)) for part, group, some in pieces
        )

    def _pieces(self, rows: range, opened: Callable[[Folder, StoredFile], ParquetPart]) -> Iterator[_Piece]:
        for number, within in overlaps(self.firsts, rows):
            part = opened(self.folder, self.parts[number])
            yield from (_Piece(part, group, some) for group, some in overlaps(part.firsts, within))


_kept_part = lru_cache(_PARTS_KEPT)(ParquetPart)
_kept_group = lru_cache(_ROW_GROUPS_KEPT)(ParquetPart.read)


def overlaps(firsts: Sequence[int], rows: range) -> Iterator[tuple[int, range]]:
    """Of some runs that lie end to end: each one that holds any of `rows`, and which of its own rows those are."""
    row = rows.start
    while row < rows.stop:
        number = bisect_right(firsts, row) - 1
        end = min(rows.stop, firsts[number + 1])
        yield number, range(row - firsts[number], end - firsts[number])
        row = end
