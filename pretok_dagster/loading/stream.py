"""One rank's share of each step. A step's rows follow from its number, so there is no other state to save."""

from __future__ import annotations

import operator
import sys
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from pretok_dagster.core.errors import PretokError
from pretok_dagster.core.safe_text import counted
from pretok_dagster.loading.columns import as_columns, regrouped
from pretok_dagster.loading.split_reader import SplitReader

_ROW_GROUPS_AHEAD = 2


def no_such_step(step: int, batch_size: int, rows: int) -> PretokError:
    steps = rows // batch_size
    has = f"make steps 0 to {steps - 1:,}" if steps else "fill no step"
    return PretokError(f"There is no step {step:,}: {counted(rows, 'row')} in batches of {batch_size:,} {has}.")


@dataclass(frozen=True)
class Stream:
    """The batches of the steps that are left. Iterate it, or give it to a `DataLoader` with `batch_size=None`.

    It holds no open file and no position, so it can be read again and sent to other processes.
    """

    _reader: SplitReader = field(repr=False)
    _firsts: range
    """The first row of this rank's share of each step."""
    _share: int

    @classmethod
    def of(cls, reader: SplitReader, rows: range, batch_size: int, rank: int, world_size: int, step: int) -> Stream:
        """`step` may be the one after the last, as in the checkpoint of a run that has ended."""
        batch_size, rank, world_size, step = map(operator.index, (batch_size, rank, world_size, step))
        if batch_size < 1:
            raise PretokError(f"A batch cannot have {batch_size} rows: give 1 or more.")
        if not 0 <= rank < world_size:
            raise PretokError(
                f"There is no rank {rank} of {world_size}: `rank` counts from 0 and stays below `world_size`."
            )
        share, rest = divmod(batch_size, world_size)
        if rest:
            raise PretokError(
                f"{world_size} ranks cannot share a batch of {batch_size} rows equally. `batch_size` counts the rows "
                "of all ranks together, so it must be a multiple of `world_size`."
            )
        if not 0 <= step <= (steps := len(rows) // batch_size):
            raise no_such_step(step, batch_size, len(rows))
        return cls(reader, rows[step * batch_size + rank * share : steps * batch_size : batch_size], share)

    def __len__(self) -> int:
        return len(self._firsts)

    def __getitem__(self, index: int) -> dict[str, Any]:
        """A `DataLoader` asks its workers for these in turn, and so keeps the order of the steps."""
        first = self._firsts[operator.index(index)]
        return as_columns(self._reader.fetch(range(first, first + self._share)), self._reader.layout)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        """In a worker of a `DataLoader`, as inside an `IterableDataset`, it gives only the steps of that worker."""
        firsts = self._firsts
        if (loading := sys.modules.get("torch.utils.data")) and (worker := loading.get_worker_info()):
            firsts = firsts[worker.id :: worker.num_workers]
        if firsts and firsts.step == self._share:
            tables = self._reader.read(range(firsts[0], firsts[-1] + self._share))
        else:
            tables = self._reader.read_each(range(first, first + self._share) for first in firsts)
        for table in regrouped(_read_ahead(tables), self._share):
            yield as_columns(table, self._reader.layout)


def _read_ahead(tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
    """Each task reads one table and ends, so a loop that stops early leaves no thread waiting."""
    thread = ThreadPoolExecutor(1, "pretok-stream")
    try:
        waiting = deque(thread.submit(next, tables, None) for _ in range(_ROW_GROUPS_AHEAD))
        while (table := waiting.popleft().result()) is not None:
            waiting.append(thread.submit(next, tables, None))
            yield table
    finally:
        thread.shutdown(wait=False, cancel_futures=True)
