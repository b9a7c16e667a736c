"""Sharing one file among workers.

Each of the file's workers passes through all of it and parses only some blocks: its stripe. Each deals the blocks out
by the same rule, so nothing but the store passes between them. A compressed file cannot be entered midway, but
decompressing is a tenth of the work.
"""

from __future__ import annotations

import shutil
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import Field, dataclass, replace
from functools import partial
from heapq import heapreplace
from itertools import islice
from math import ceil, floor
from typing import Any, ClassVar, Protocol, TypeVar

from pretok_dagster.core.errors import DataError, Dropped
from pretok_dagster.core.reasons import TAKE
from pretok_dagster.executor.base import Executor, report_progress
from pretok_dagster.reading.blocks import read_blocks
from pretok_dagster.reading.fingerprint import assert_unchanged, fingerprint
from pretok_dagster.reading.raw_file import RawFile
from pretok_dagster.reading.records import Block, ReadOptions, Record
from pretok_dagster.recipe.formats import FILE_FORMATS
from pretok_dagster.recipe.sources.base import Source
from pretok_dagster.records.blocking import Mark, Marks

_MOST_STRIPES = 16
_REPEATED_WORK = 0.1


@dataclass(frozen=True)
class Stripe:
    """One of `count` about equal shares of the blocks of a file, or of its first `limit` records.

    The records after the first `take` come as drops, and so do those that are `blocked`.
    """

    file: RawFile
    block_bytes: int
    limit: int | None = None
    number: int = 0
    count: int = 1
    take: int | None = None
    blocked: tuple[Mark, ...] = ()

    @property
    def size(self) -> int:
        return max(1, self.file.size // self.count) if self.limit is None else 1

    def divided(self, count: int) -> list[Stripe]:
        return [replace(self, number=number, count=count) for number in range(count)]

    def blocks(self, options: ReadOptions) -> Iterator[Block]:
        loads = [0] * self.count

        def takes(weight: int) -> bool:
            lightest = loads.index(min(loads))
            loads[lightest] += weight
            return lightest == self.number

        marks = Marks(self.blocked)
        for block in self._dealt_blocks(options, takes):
            yield block._replace(records=partial(marks.applied, block.records)) if self.blocked else block
            report_progress(block.done)

    def assert_unchanged(self) -> None:
        assert_unchanged(self.file)

    def assert_content(self, content: str) -> None:
        """At the end of reading. With no signature, only a second hash shows that the bytes were the right ones."""
        assert_unchanged(self.file)
        if not self.file.signature and self.limit is None and fingerprint(self.file) != content:
            raise DataError(f"{self.file.name} changed during the build. Run again once it has settled.")

    def _dealt_blocks(self, options: ReadOptions, takes: Callable[[int], bool]) -> Iterator[Block]:
        if self.limit is None and self.take is None:
            return read_blocks(self.file, options, takes)
        blocks = read_blocks(self.file, options)
        if self.limit is not None:
            blocks = first_records(blocks, self.limit)
        if self.take is not None:
            blocks = _dropping_after(blocks, self.take)
        return (block for block in blocks if takes(1))


def read_options(options: Source, block_bytes: int, columns: tuple[str, ...] | None = None) -> ReadOptions:
    return ReadOptions(options.encoding, options.delimiter, options.max_document_bytes, block_bytes, columns)


def first_records(blocks: Iterator[Block], limit: int) -> Iterator[Block]:
    for block in blocks:
        if block.is_above_header:
            yield block
            continue
        records = list(islice(block.records(), limit))
        yield block._replace(records=records.copy, outline=None)
        if not (limit := limit - len(records)):
            return


def count_records(blocks: Iterable[Block]) -> int:
    return sum(len(_outline(block)) for block in blocks if not block.is_above_header)


def _outline(block: Block) -> list[tuple[int, int]]:
    return block.outline or [(line, size) for line, size, _ in block.records()]


def _dropping_after(blocks: Iterator[Block], take: int) -> Iterator[Block]:
    for block in blocks:
        if block.is_above_header:
            yield block
        elif block.outline and len(block.outline) <= take:
            take -= len(block.outline)
            yield block
        elif take:
            records = list(block.records())
            records[take:] = _not_taken(Block(records[take:].copy, block.done))
            take = max(0, take - len(records))
            yield block._replace(records=records.copy, outline=None)
        else:
            yield block._replace(records=partial(_not_taken, block))


def _not_taken(block: Block) -> list[Record]:
    return [Record(line, size, Dropped(TAKE)) for line, size in _outline(block)]


class _FileTask(Protocol):
    """A dataclass with the field `stripe`."""

    __dataclass_fields__: ClassVar[dict[str, Field[Any]]]

    @property
    def stripe(self) -> Stripe: ...


Task = TypeVar("Task", bound=_FileTask)
Result = TypeVar("Result")


def run_in_stripes(
    executor: Executor, label: str, run: Callable[[Task], Result], files: Sequence[Task], isolated: bool = False
) -> Iterator[tuple[Task, list[Result]]]:
    """Each task is for a whole file. It comes back as soon as its last stripe ends, with the results of them all."""
    counts = stripe_counts([file.stripe for file in files], executor)
    with ExitStack() as downloads:
        wholes = [
            _sharing_a_download(file.stripe, count, executor, downloads)
            for file, count in zip(files, counts, strict=True)
        ]
        stripes = [(at, stripe) for at, whole in enumerate(wholes) for stripe in whole.divided(counts[at])]
        # The longest first, so that the workers end together.
        stripes.sort(key=lambda numbered: -numbered[1].size)
        tasks, sizes = (replace(files[at], stripe=stripe) for at, stripe in stripes), [one.size for _, one in stripes]
        results: dict[int, list[Result]] = defaultdict(list)
        for position, result in executor.as_completed(label, run, tasks, sizes, "bytes", isolated):
            at, _ = stripes[position]
            results[at].append(result)
            if len(results[at]) == counts[at]:
                yield files[at], results.pop(at)


def _sharing_a_download(whole: Stripe, count: int, executor: Executor, downloads: ExitStack) -> Stripe:
    """A remote file that several workers pass through is fetched once, if the disk has room for one for each."""
    file = whole.file
    if count == 1 or file.location.is_local or file.places.paths or FILE_FORMATS[file.format].is_columnar:
        return whole
    if not executor.is_on_this_machine or shutil.disk_usage(tempfile.gettempdir()).free < executor.workers * file.size:
        return whole
    folder = downloads.enter_context(tempfile.TemporaryDirectory(prefix="pretok-", ignore_cleanup_errors=True))
    return replace(whole, file=replace(file, copy=f"{folder}/download"))


def stripe_counts(files: Sequence[Stripe], executor: Executor) -> list[int]:
    """Of some whole files: more than one for a file that is more than a worker's share."""
    if not files:
        return []
    workers = executor.workers
    total = sum(file.size for file in files)
    # Compressed text grows about fourfold, so a file has at least a block for each quarter block that it stores.
    limits = [min(4 * file.size // file.block_bytes, _MOST_STRIPES) for file in files]
    choices = (
        [max(1, min(rounded(file.size * workers / total), most)) for file, most in zip(files, limits, strict=True)]
        for rounded in (floor, ceil)
    )
    # Rounding up can make a few more stripes than workers, and so a second round that most of them sit out.
    return min(choices, key=lambda counts: _busiest_load(files, counts, workers))


def _busiest_load(files: Sequence[Stripe], counts: Sequence[int], workers: int) -> float:
    """When the largest stripes go first, each to the worker that is free soonest."""
    costs = [
        file.size * (_REPEATED_WORK + (1 - _REPEATED_WORK) / count)
        for file, count in zip(files, counts, strict=True)
        for _ in range(count)
    ]
    loads = [0.0] * workers
    for cost in sorted(costs, reverse=True):
        heapreplace(loads, loads[0] + cost)
    return max(loads)
