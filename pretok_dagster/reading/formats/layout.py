"""How a CSV or TSV file is laid out: its delimiter, where its header is, and whether spaces pad its cells.

The header is the row that names the most of the recipe's columns, with nothing above it that could be a record. Among
equals it is the one that the rows below fit best. Where two readings remain, the file is refused.
"""

import csv
import io
import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from pretok_dagster.core.errors import Dropped
from pretok_dagster.core.reasons import ABOVE_HEADER
from pretok_dagster.core.safe_text import quote
from pretok_dagster.reading.content import CHUNK_BYTES, Content
from pretok_dagster.reading.faults import BadFile
from pretok_dagster.reading.records import Block, ReadOptions, Record

_DELIMITERS = ",;\t|"
_SEP_LINE = re.compile(r'\s*"?sep=([^"\r\n])"?[,;\t ]*(?=[\r\n])', re.IGNORECASE)
_QUOTED = re.compile(r'"[^"]*"')
_MOST_TITLE_ROWS = 20
_SAMPLED_ROWS = 100
_LEAST_FIT = 0.9

Padding = Literal["none", "one", "all"]


@dataclass(frozen=True)
class Layout:
    """`padding` says which spaces belong to no cell: `one` after each delimiter, or `all` on either side of it."""

    delimiter: str
    is_delimiter_given: bool
    width: int = 0
    padding: Padding = "none"

    def is_one_cell(self, row: str) -> bool:
        """Where spreadsheets part cells by semicolons they quote no comma, and one column shows no delimiter."""
        keeps_commas = self.width == 1 and self.delimiter == "," and not self.is_delimiter_given
        return keeps_commas and ", " in row and not row.startswith('"') and ',"' not in row


class _Row(NamedTuple):
    """`start` counts the characters before it. An empty row stands before one that `follows_gap`."""

    line: int
    start: int
    text: str
    cells: list[str]
    follows_gap: bool

    @property
    def filled(self) -> list[str]:
        return [cell.strip() for cell in self.cells if cell.strip()]

    @property
    def is_remark(self) -> bool:
        """Whether it is a `# comment`, or begins with a `Label:`."""
        return self.filled[0].startswith("#") or self.filled[0].endswith(":")


class _Reading(NamedTuple):
    """One way to read the start of a file."""

    delimiter: str
    above: list[_Row]
    header: _Row
    below: list[_Row]

    @property
    def fit(self) -> float:
        """The share of the rows below that have the header's columns."""
        fitting = sum(fits(self.header.cells, row.cells) for row in self.below)
        return fitting / len(self.below) if self.below else float(not self.above)


def column_key(name: str) -> str:
    """The same for `Input IDs` and `input_ids`."""
    return " ".join(name.casefold().replace("_", " ").split())


def fits(names: list[str], cells: list[str]) -> bool:
    """Spreadsheets add and leave out empty cells at the end of a row."""
    return not (any(cells[len(names) :]) or any(names[len(cells) :]))


def csv_rows(lines: Iterable[str], delimiter: str, *, strict: bool = True) -> Iterator[list[str]]:
    # The setting is the process's, and any process may parse a block. `max_document_bytes` is the limit here.
    csv.field_size_limit(2**31 - 1)
    return csv.reader(lines, delimiter=delimiter, strict=strict, skipinitialspace=not strict and delimiter != " ")


def open_table(content: Content, usual: str, options: ReadOptions) -> tuple[Layout, list[Block], Iterator[bytes]]:
    """The layout, a block of the rows above the header if there are any, and the text with those rows emptied."""
    chunks = content.utf8_chunks(options.encoding)
    head, given = next(chunks).decode(errors="surrogateescape"), options.delimiter
    if sep_line := _SEP_LINE.match(head):
        head, given = _blanked(head, sep_line.end()), given or sep_line[1]
    if given and given in '"\r\n':
        raise BadFile(f"{given!r} cannot part cells. Set another `delimiter`.")
    layout, titles = Layout(given or usual, bool(given)), []
    delimiters = given or usual + _DELIMITERS.replace(usual, "")
    if readings := list(_readings(head, delimiters, is_whole=len(content.head) < CHUNK_BYTES)):
        best = _best(readings, options.columns or ())
        layout = Layout(best.delimiter, bool(given), len(best.header.cells), _padding(best))
        unnamed = ""
        if _has_a_column_more(best, layout):
            _require_row_names(best)
            layout, unnamed = replace(layout, width=layout.width + 1), best.delimiter
        head = _blanked(head[: best.header.start] + unnamed + head[best.header.start :], best.header.start)
        if best.above:
            titles = [Block(list(map(_passed_over, best.above)).copy, 0.0, is_above_header=True)]
    return layout, titles, itertools.chain([head.encode(errors="surrogateescape")], chunks)


def _passed_over(row: _Row) -> Record:
    text = row.text.encode(errors="surrogateescape")
    return Record(
        row.line, len(text), Dropped(ABOVE_HEADER, f"it reads {quote(text.decode(errors='replace').strip())}.")
    )


def _blanked(text: str, end: int) -> str:
    """Rows keep their line numbers."""
    return "\r\n" * len(re.findall(r"\r\n?|\n", text[:end])) + text[end:]


def _readings(head: str, delimiters: str, is_whole: bool) -> Iterator[_Reading]:
    """The plainest comes first: the first delimiter, and the first row as the header."""
    lines = io.StringIO(head, newline="").readlines()
    for delimiter in delimiters:
        rows = list(itertools.islice(_rows(lines, delimiter), _SAMPLED_ROWS))
        if len(rows) > 1 and not is_whole:
            rows.pop()
        for at, header in enumerate(rows[: _MOST_TITLE_ROWS + 1]):
            reading = _Reading(delimiter, rows[:at], header, rows[at + 1 :])
            if (len(header.cells) > 1 or delimiter == delimiters[0]) and not _may_pass_over_records(reading):
                yield reading


def _rows(lines: list[str], delimiter: str) -> Iterator[_Row]:
    taken: list[str] = []

    def take() -> Iterator[str]:
        for line in lines:
            taken.append(line)
            yield line

    line, start, follows_gap = 1, 0, False
    for cells in csv_rows(take(), delimiter, strict=False):
        row = _Row(line, start, "".join(taken), cells, follows_gap)
        line, start, follows_gap = line + len(taken), start + len(row.text), not row.filled
        taken.clear()
        if row.filled:
            yield row


def _may_pass_over_records(reading: _Reading) -> bool:
    """Remarks, sentences and rows narrower than the header are no records. A cell that reads `text` makes no header."""
    delimiter, above, header, below = reading
    if above and header.filled[0].isdigit():
        return True
    is_set_apart = header.follows_gap and not (below and below[0].follows_gap)
    unmarked = [row for row in above if not row.is_remark]
    if len(header.cells) == 1 and not is_set_apart and (len(unmarked) > 1 or any(map(_is_word, unmarked))):
        return True
    return not all(
        len(row.filled) == 1
        or (_is_spaced(row, delimiter) and not _is_spaced(header, delimiter))
        or (len(row.filled) < len(header.filled) and (is_set_apart or len(row.cells) < len(header.cells)))
        for row in unmarked
    )


def _is_word(row: _Row) -> bool:
    return len(row.cells) == len(row.text.split()) == 1


def _best(readings: list[_Reading], columns: tuple[str, ...]) -> _Reading:
    keys = set(map(column_key, columns))

    def rank(reading: _Reading) -> tuple[int, bool, float, int, bool]:
        header = reading.header
        named = len(keys.intersection(map(column_key, header.cells)))
        # pandas leaves the name of its index empty.
        width = len(header.filled) + (not header.cells[0])
        return named, width > 1 and not header.is_remark, reading.fit, width, header.follows_gap

    possible = [reading for reading in readings if rank(reading)[0] or _stands_without_names(reading)] or readings[:1]
    best, *others = sorted(possible, key=rank, reverse=True)
    for other in others:
        if rank(other) == rank(best) and other.header.line == best.header.line:
            raise BadFile(
                f"its cells may be parted by {best.delimiter!r} or by {other.delimiter!r}. Set `delimiter`.",
                best.header.line,
            )
    return best


def _stands_without_names(reading: _Reading) -> bool:
    """Whether a header that names none of the recipe's columns is one all the same, as it must be for `init`."""
    delimiter, above, header, _ = reading
    if not above:
        return True
    # One word may be the name of the only column, whose sentences each happen to hold a delimiter.
    may_be_a_name = _is_word(above[0]) and (above[0].text.islower() or _is_spaced(header, delimiter))
    may_lack_row_names = 1 < len(above[-1].cells) == len(header.cells) - 1 and not header.follows_gap
    return len(header.cells) > 1 and reading.fit >= _LEAST_FIT and not (may_be_a_name or may_lack_row_names)


def _has_a_column_more(reading: _Reading, layout: Layout) -> bool:
    """Whether every row has one cell more than the header, and no two of their first cells are the same."""
    rows = [row for row in reading.below if len(row.cells) == layout.width + 1 and not layout.is_one_cell(row.text)]
    return 0 < len({row.cells[0] for row in rows} - {""}) == len(reading.below)


def _require_row_names(reading: _Reading) -> None:
    """Without R's quotes, the cell that has no name may be the first or the last."""
    if not _is_from_r(reading):
        raise BadFile(
            "each row has one cell more than the header, as when R saves row names, so the columns may be shifted. "
            f"Give the header a cell for every column: put {reading.delimiter!r} at its start if the rows begin with "
            "their names, or else at its end.",
            reading.header.line,
        )


def _is_from_r(reading: _Reading) -> bool:
    """`write.table` quotes the header and the row names, and never leaves the last cell bare and empty."""
    delimiter, _, header, below = reading
    return set(_outside_quotes(header).split(delimiter)) == {'""'} and all(
        row.text.startswith('"') and not _outside_quotes(row).endswith(delimiter) for row in below
    )


def _is_spaced(row: _Row, delimiter: str) -> bool:
    """Whether the row has a space after each delimiter, and one at least."""
    return f"{delimiter} " in _outside_quotes(row) and not _lacks_a_space(row, delimiter)


def _lacks_a_space(row: _Row, delimiter: str) -> bool:
    return any(cell and not cell.startswith((" ", '"')) for cell in _outside_quotes(row).split(delimiter)[1:])


def _outside_quotes(row: _Row) -> str:
    return _QUOTED.sub('""', row.text).rstrip("\r\n")


def _padding(reading: _Reading) -> Padding:
    """A space that only some cells begin with may be text, as in the completion ` Paris`."""
    delimiter, _, header, below = reading
    if delimiter.isspace() or not _is_spaced(header, delimiter) or any(_lacks_a_space(row, delimiter) for row in below):
        return "none"
    names = _outside_quotes(header)
    return "all" if f" {delimiter}" in names.replace(f"{delimiter} ", delimiter) or f"{delimiter}  " in names else "one"
