"""CSV, in which a quoted cell may hold delimiters, line ends and doubled quotes."""

import csv
import functools
import re
from collections.abc import Iterable, Iterator

from pretok_dagster.core.errors import BadRow
from pretok_dagster.reading.content import Content
from pretok_dagster.reading.faults import BadFile
from pretok_dagster.reading.formats.delimited import read_table
from pretok_dagster.reading.formats.layout import Layout, csv_rows, open_table
from pretok_dagster.reading.formats.pieces import gather
from pretok_dagster.reading.records import Block, ReadOptions

QUOTED = rb'"[^"]*+(?:""[^"]*+)*+"'
_ADVICE = "Put quotes round a cell that holds the delimiter, or set `delimiter`."


def read(content: Content, options: ReadOptions) -> Iterator[Block]:
    layout, titles, chunks = open_table(content, ",", options)
    yield from titles
    yield from read_quoted(chunks, layout, content, options)


def read_quoted(chunks: Iterable[bytes], layout: Layout, content: Content, options: ReadOptions) -> Iterator[Block]:
    cutter = QuotedCutter(layout)
    gathered = gather(chunks, cutter.cut, options)
    yield from read_table(gathered, functools.partial(split_quoted, layout), _ADVICE, content, options)
    cutter.finish()


def split_quoted(layout: Layout, row: str, line: int) -> list[str]:
    if layout.is_one_cell(row):
        return [row]
    try:
        if layout.padding != "none":
            return _split_padded(layout, row)
        return next(csv_rows([row], layout.delimiter)) if '"' in row else row.split(layout.delimiter)
    except csv.Error:
        fault = 'a quoted cell is not closed at its end. Within quotes, write a quote as "".'
    if "\n" in row or "\r" in row:
        # It may have swallowed any number of rows.
        raise BadFile(f"{fault} Fix the row, or check that the file is not cut short.", line)
    raise BadRow(fault)


def _split_padded(layout: Layout, row: str) -> list[str]:
    """`csv` can only skip every space after a delimiter, the cell's own too, and none before one."""
    cells: list[str] = []
    pattern, position = _padded_cell(layout.delimiter), 0
    while position <= len(row):
        if not (cell := pattern.match(row, position)):
            raise csv.Error
        quoted, plain = cell.groups()
        if quoted:
            cells.append(quoted[1:-1].replace('""', '"'))
        elif layout.padding == "all":
            cells.append(plain.strip(" "))
        else:
            cells.append(plain.removeprefix(" ") if cells else plain)
        position = cell.end() + 1
    return cells


@functools.cache
def _padded_cell(delimiter: str) -> re.Pattern[str]:
    within = f"[^{re.escape(delimiter)}]"
    return re.compile(rf' *+({QUOTED.decode()}) *+(?!{within})|(?! *+")({within}*+)')


class QuotedCutter:
    """Finds where rows end, as `csv` would, without holding or parsing them. Only a cell's first quote opens it."""

    def __init__(self, layout: Layout) -> None:
        delimiter = re.escape(layout.delimiter.encode())
        self._is_padded = layout.padding != "none"
        at_start = rb"(?:(?<=[\r\n])|(?<=%b))" % delimiter
        plain = rb'[^"\r\n]*+'
        if self._is_padded:
            # The spaces before an opening quote are left for it to take.
            plain = rb'(?:(?!%b ++")[^"\r\n])*+' % at_start
        opening = at_start + (b" *+" if self._is_padded else b"")
        self._row = re.compile(
            rb'%b(?:(?:(?!%b)"|%b%b(?=[^"]))%b)*+(\r\n?|\n)?' % (plain, at_start, opening, QUOTED, plain)
        )
        # What goes before the next chunk: bytes to look back at, then quotes that restore the state within a cell.
        self._behind, self._quotes = b"\n", b""

    def cut(self, chunk: bytes) -> list[bytes]:
        text = self._behind + self._quotes + chunk
        position, start = len(self._behind), len(text) - len(chunk)
        parts = []
        while (row := self._row.match(text, position)) and row[1]:
            parts.append(text[start : row.end()])
            position = start = row.end()
        if row and row.end() < len(text):
            may_be_closed = re.fullmatch(QUOTED, text[row.end() :].lstrip(b" "))
            self._behind, self._quotes = b"\n", b'""' if may_be_closed else b'"'
        else:
            self._behind, self._quotes = (text.rstrip(b" ") if self._is_padded else text)[-4:], b""
        return [*parts, text[start:]]

    def finish(self) -> None:
        if self._quotes == b'"':
            raise BadFile(
                'the file ends within a quoted cell. It is cut short, or a quote in it should be written as "".'
            )
