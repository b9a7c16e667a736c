"""What CSV and TSV share: a header names the cells of each row below it, and every cell is text."""

import codecs
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from pretok_dagster.core.errors import BadRow
from pretok_dagster.core.safe_text import quote
from pretok_dagster.reading.content import Content
from pretok_dagster.reading.faults import BadFile
from pretok_dagster.reading.formats.layout import column_key, fits
from pretok_dagster.reading.formats.pieces import Oversized, Piece, as_blocks, line_breaks, oversized, undecodable
from pretok_dagster.reading.records import Block, Cells, Fields, ReadOptions, Record, field_names

Split = Callable[[str, int], list[str]]
"""A row and its line to its cells. Raises `BadRow` or `BadFile`."""


class _Header(NamedTuple):
    """`names` are the `written` ones in the recipe's spelling. `spaced` has the columns whose name follows a space."""

    names: list[str]
    written: list[str]
    spaced: list[int]


def read_table(
    gathered: Iterator[tuple[list[Piece], int]], split: Split, advice: str, content: Content, options: ReadOptions
) -> Iterator[Block]:
    """`advice` says what to do about a row with the wrong number of cells."""
    for pieces, line in gathered:
        for index, piece in enumerate(pieces):
            header_line, line = line, line + line_breaks(piece)
            header = _header(piece, header_line, split, options)
            if any(names := [name.strip() for name in header]):
                columns = _as_the_recipe_names(names, header_line, options.columns or ())
                _check_header(columns, header_line, options)
                spaced = [column for column, name in enumerate(header) if name.startswith(" ")]
                rows = itertools.chain([(pieces[index + 1 :], line)], gathered)
                parse = functools.partial(_parse, _Header(columns, names, spaced), split, advice, options)
                yield from as_blocks((block for block in rows if block[0]), parse, content)
                return


def _cells(piece: bytes, line: int, split: Split, options: ReadOptions) -> list[str]:
    try:
        # Files that were joined keep their byte order marks.
        text = piece.removeprefix(codecs.BOM_UTF8).decode().rstrip("\r\n")
    except UnicodeDecodeError as error:
        raise undecodable(error, options) from None
    return split(text, line) if text.strip() else []


def _header(piece: Piece, line: int, split: Split, options: ReadOptions) -> list[str]:
    if isinstance(piece, Oversized):
        raise BadFile("the header is larger than `max_document_bytes`. Check the file and its `format`.", line)
    try:
        return _cells(piece, line, split, options)
    except BadRow as fault:
        raise BadFile(f"in the header, {fault} Check the file, its `format` and its `delimiter`.", line) from None


def _as_the_recipe_names(names: list[str], line: int, wanted: tuple[str, ...]) -> list[str]:
    """A column that is wanted and not there is the one that differs from it only in case, spaces or underscores."""
    names = names.copy()
    for column in wanted:
        alike = [at for at, name in enumerate(names) if column_key(name) == column_key(column) and name not in wanted]
        if column in names or not alike:
            continue
        if len(alike) > 1:
            both = " or ".join(quote(names[at]) for at in alike)
            raise BadFile(f"`{column}` may be the column {both}. Write the name in the recipe as the file does.", line)
        names[alike[0]] = column
    return names


def _check_header(names: list[str], line: int, options: ReadOptions) -> None:
    wanted = options.columns or ()
    if wanted and not set(wanted) & set(names):
        raise BadFile(
            f"there is no column {' or '.join(f'`{name}`' for name in wanted[:2])}. The header has: "
            f"{field_names(dict.fromkeys(names))}. Name the right one with the source's `text`, `prompt` or "
            "`completion` key, set `delimiter`, or make the header the first line.",
            line,
        )
    seen = set()
    for name in filter(None, names):
        if name in seen and (not wanted or name in wanted):
            raise BadFile(f"two columns are named {quote(name)}. Rename one.", line)
        seen.add(name)


def _parse(
    header: _Header, split: Split, advice: str, options: ReadOptions, pieces: Iterable[Piece], line: int
) -> Iterator[Record]:
    names, _, spaced = header
    for piece in pieces:
        if isinstance(piece, Oversized):
            yield oversized(piece, line, options)
        else:
            try:
                cells = _cells(piece, line, split, options)
                if spaced:
                    _refuse_padding(names, spaced, cells, line)
                # Spreadsheets write an empty row as delimiters alone.
                if any(cells) or len(cells) == len(names) == 1:
                    yield Record(line, len(piece), _fields(header, cells, advice))
            except BadRow as fault:
                yield Record(line, len(piece), BadRow(fault.detail))
        line += line_breaks(piece)


def _refuse_padding(names: list[str], spaced: list[int], cells: list[str], line: int) -> None:
    for column in spaced:
        if column < len(cells) and cells[column].startswith(" "):
            raise BadFile(
                f"the cell {quote(cells[column], 30)} begins with a space, as its header {quote(names[column])} does, "
                "so that may be padding. Remove the spaces after delimiters; to keep them as text, remove only the "
                "header's.",
                line,
            )


def _fields(header: _Header, cells: list[str], advice: str) -> Fields:
    names = header.names
    if len(cells) != len(names) and not fits(names, cells):
        raise BadRow(
            f"the row has {len(cells)} cell{'s' * (len(cells) > 1)}, but the header has {len(names)}: "
            f"{field_names(dict.fromkeys(header.written))}. {advice}"
        )
    if cells == header.written and len(names) > 1:
        raise BadRow("the row repeats the header.")
    return Cells(zip(names, cells, strict=False))
