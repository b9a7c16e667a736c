"""A file of any format to blocks of records."""

import functools
import importlib
from collections.abc import Callable, Iterator
from types import ModuleType

from pretok_dagster.core.errors import RecipeError
from pretok_dagster.reading.content import Content
from pretok_dagster.reading.faults import NotText, blaming
from pretok_dagster.reading.fingerprint import assert_unchanged
from pretok_dagster.reading.formats.text import not_text
from pretok_dagster.reading.listing.bundles import Bundle, for_each
from pretok_dagster.reading.raw_file import RawFile
from pretok_dagster.reading.records import Block, ReadOptions, Record, RowRange
from pretok_dagster.reading.stored_bytes import open_stored
from pretok_dagster.recipe.formats import FILE_FORMATS, WHOLE_FILE_FORMATS


def read_blocks(file: RawFile, options: ReadOptions, takes: Callable[[int], bool] = lambda _: True) -> Iterator[Block]:
    """Ask for a block's records before taking the next block. Either step raises `DataError` for a faulty file.

    `takes` is asked in turn about each block or row range, by its weight. What it declines is not decoded.
    """
    if isinstance(file, Bundle):
        for number, block in _numbered(_stretches(file, options), takes):
            yield block._replace(number=number)
        return
    reader = _reader(file.format)
    with blaming(file.name), open_stored(file) as stored:
        try:
            content = Content(file, stored)
            if content.head:
                for number, block in _numbered(reader.read(content, options), takes):
                    yield block._replace(records=functools.partial(_records, file.name, block), number=number)
        except NotText as fault:
            if file.format not in WHOLE_FILE_FORMATS:
                raise
            if takes(1):
                yield Block([Record(1, file.size, not_text(fault.detail))].copy, 1.0)


@functools.cache
def _reader(file_format: str) -> ModuleType:
    try:
        return importlib.import_module(f"pretok_dagster.reading.formats.{FILE_FORMATS[file_format].reader}")
    except ModuleNotFoundError as error:
        if not (extra := FILE_FORMATS[file_format].extra):
            raise
        raise RecipeError(
            f"Reading {file_format.upper()} files needs {error.name}. Install the extra where pretok and its workers "
            f"run, from pretok's folder: pip install '.[{extra}]'"
        ) from None


def _stretches(bundle: Bundle, options: ReadOptions) -> Iterator[RowRange]:
    """About a block's worth of files each. Compressed ones may turn out to be more."""
    members, first, size = bundle.members, 0, 0
    for end, member in enumerate(members, 1):
        size += member.size
        if size >= options.block_bytes or end == len(members):
            blocks = functools.partial(_member_blocks, members[first:end], first, end / len(members), options)
            yield RowRange(blocks, first)
            first, size = end, 0


def _member_blocks(members: list[RawFile], before: int, done: float, options: ReadOptions) -> Iterator[Block]:
    """A record for each file that is not empty, with the file's number as its line."""

    def read(member: RawFile) -> list[Record]:
        records = [record for block in read_blocks(member, options) for record in block.records()]
        assert_unchanged(member)
        return records

    records: list[Record] = []
    size = 0
    for number, own in enumerate(for_each(read, members), before + 1):
        for record in own:
            records.append(Record(number, record.size, record.fields))
            size += record.size
        if size >= options.block_bytes:
            yield Block(records.copy, done)
            records, size = [], 0
    if records:
        yield Block(records.copy, done)


def _numbered(read: Iterator[Block | RowRange], takes: Callable[[int], bool]) -> Iterator[tuple[int, Block]]:
    """A row range has no more blocks than rows, so it can number its own whatever the row ranges before it held."""
    for number, piece in enumerate(read):
        if isinstance(piece, RowRange):
            if takes(1):
                yield from enumerate(piece.blocks(), piece.rows_before)
        elif takes(piece.weight):
            yield number, piece


def _records(name: str, block: Block) -> list[Record]:
    with blaming(name):
        return list(block.records())
