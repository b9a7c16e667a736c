"""TSV. A line is a row and a quote is text, unless the file shows that its writer quoted cells as in CSV."""

import csv
import functools
import io
import itertools
import re
from collections.abc import Iterator
from dataclasses import replace

from pretok_dagster.reading.content import CHUNK_BYTES, Content
from pretok_dagster.reading.formats.csv import QUOTED, QuotedCutter, read_quoted, split_quoted
from pretok_dagster.reading.formats.delimited import read_table
from pretok_dagster.reading.formats.layout import Layout, csv_rows, open_table
from pretok_dagster.reading.formats.pieces import gather
from pretok_dagster.reading.records import Block, ReadOptions

_QUOTED_FOR_ITS_QUOTES = re.compile(r'"[^"]*(?:""[^"]*)+"')
_ADVICE = 'If cells are quoted and hold tabs or line ends, set `format: csv` and `delimiter: "\\t"`.'


def read(content: Content, options: ReadOptions) -> Iterator[Block]:
    layout, titles, chunks = open_table(content, "\t", options)
    yield from titles
    if layout.delimiter != (options.delimiter or "\t"):
        yield from read_quoted(chunks, layout, content, options)
        return
    quoting = _Quoting(replace(layout, padding="none"), options)
    gathered = gather(quoting.watch(chunks), quoting.cut, options)
    yield from read_table(gathered, functools.partial(_split, quoting), _ADVICE, content, options)
    if quoting.is_quoted:
        quoting.cutter.finish()


class _Quoting:
    """Decides at the first cell that begins with a quote, however late. Until then both readings are the same."""

    def __init__(self, layout: Layout, options: ReadOptions) -> None:
        self.layout = layout
        self.cutter = QuotedCutter(layout)
        self.is_quoted = False
        self._most_bytes = max(CHUNK_BYTES, options.max_record_bytes)

    def watch(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        delimiter = self.layout.delimiter.encode()
        opening = re.compile(rb'"(?:(?<=[\r\n]")|(?<=%b"))' % re.escape(delimiter))
        behind, cells_before, is_header = b"\n", 0, True
        marks_before: set[str] = set()
        for chunk in chunks:
            found = opening.search(behind + chunk, len(behind))
            plain = chunk[: found.start() - len(behind)] if found else chunk
            last_line = plain[max(plain.rfind(b"\n"), plain.rfind(b"\r")) + 1 :]
            cells_before = last_line.count(delimiter) + (cells_before if len(last_line) == len(plain) else 0)
            is_header = is_header and not re.search(rb"[^\r\n][\r\n]", behind + plain)
            behind = (behind + plain[-4:])[-4:]
            marks_before |= {mark for mark in '",' if mark.encode() in plain}
            yield plain
            if found:
                ahead, is_whole = self._look_ahead(chunk[len(plain) :], chunks)
                sample = (delimiter * cells_before + ahead).decode(errors="replace")
                self.is_quoted = _is_quoted(sample, self.layout, is_whole, is_header, marks_before)
                yield from itertools.chain([ahead], chunks)

    def _look_ahead(self, start: bytes, chunks: Iterator[bytes]) -> tuple[bytes, bool]:
        """From the opening quote to well past the one that may close it, and whether the file ends there."""
        ahead, is_closed = bytearray(start), _has_lone_quote(start[1:])
        for chunk in chunks:
            ahead += chunk
            if is_closed or len(ahead) > self._most_bytes:
                more = next(chunks, b"")
                return bytes(ahead + more), not more
            is_closed = _has_lone_quote(chunk)
        return bytes(ahead), True

    def cut(self, chunk: bytes) -> list[bytes]:
        if self.is_quoted:
            return self.cutter.cut(chunk)
        parts = chunk.splitlines(keepends=True)
        if not parts or chunk.endswith((b"\n", b"\r")):
            parts.append(b"")
        return parts


def _has_lone_quote(text: bytes) -> bool:
    """A quote at either end may have its twin in the next chunk."""
    return b'"' in text.strip(b'"').replace(b'""', b"")


def _is_quoted(sample: str, layout: Layout, is_whole: bool, is_header: bool, marks_before: set[str]) -> bool:
    """Whether these rows are a sound table with quoting, and are none or an unlikely one without."""
    lines = [line for line in io.StringIO(sample, newline="") if line.strip()]
    lines = lines if is_whole else lines[:-1]
    delimiter, widths = layout.delimiter, set()
    try:
        for row in csv_rows(lines, delimiter):
            widths.add(len(row))
    except csv.Error as error:
        if is_whole or "end of data" not in str(error):
            return False
    return widths == {layout.width} and (
        is_header
        or any(line.count(delimiter) + 1 != layout.width for line in lines)
        or any(_is_quoted_cell(cell) for line in lines for cell in line.rstrip("\r\n").split(delimiter))
        or _is_quoted_only_where_needed("".join(lines), layout, marks_before)
    )


def _is_quoted_only_where_needed(text: str, layout: Layout, marks_before: set[str]) -> bool:
    """As pandas and spreadsheets write. Only Excel, which ends lines in CRLF, quotes a cell for its commas."""
    at_start = rf"(?<![^\r\n{re.escape(layout.delimiter)}])"
    quoted_cell = re.compile(at_start + QUOTED.decode())
    # The sample may end within a quoted cell.
    plain = re.split(f'{at_start}"', quoted_cell.sub("_", text), maxsplit=1)[0] + "".join(marks_before)
    is_from_excel = "\r\n" in plain and "," not in plain
    # In a wider table, two stray quotes can enclose a line end and leave every row its width.
    reasons = {'"', "\r", "\n"} if layout.width == 1 else {'"'}
    if is_from_excel:
        reasons.add(",")
    cells = [cell[1:-1] for cell in quoted_cell.findall(text)]
    return '"' not in plain and all(not cell or not reasons.isdisjoint(cell) for cell in cells)


def _is_quoted_cell(cell: str) -> bool:
    return _QUOTED_FOR_ITS_QUOTES.fullmatch(cell) is not None


def _split(quoting: _Quoting, row: str, line: int) -> list[str]:
    if quoting.is_quoted:
        return split_quoted(quoting.layout, row, line)
    cells = row.split(quoting.layout.delimiter)
    if '""' not in row:
        return cells
    return [cell[1:-1].replace('""', '"') if _is_quoted_cell(cell) else cell for cell in cells]
