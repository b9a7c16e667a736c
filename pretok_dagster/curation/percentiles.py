"""The record at a given rank, among more records than any process can hold.

Records are ordered by a key of three words: their value, their content, and their place. Each pass counts those that
share the start found so far by their next 16 bits, until so few are left that they can be sorted.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from pretok_dagster.executor.base import Executor

Key = tuple[int, ...]
_FEW = 2**17
_SIGN = np.uint64(2**63)


def rank_keys(numbers: np.ndarray, contents: np.ndarray, places: np.ndarray) -> np.ndarray:
    """A row for each record. A number's bits are changed so that they sort as the numbers do."""
    bits = numbers.view(np.uint64)
    return np.stack([np.where(bits & _SIGN, ~bits, bits | _SIGN), contents, places.astype(np.uint64)], axis=1)


def value_of(key: Key) -> float:
    bits = np.array([key[0]], np.uint64)
    return float(np.where(bits & _SIGN, bits ^ _SIGN, ~bits).view(np.float64)[0])


def are_below(keys: np.ndarray, key: Key) -> np.ndarray:
    below = np.zeros(len(keys), bool)
    for column, word in reversed(list(zip(keys.T, np.array(key, np.uint64), strict=True))):
        below = (column < word) | ((column == word) & below)
    return below


class Ranked(Protocol):
    """Travels to a worker."""

    @property
    def size(self) -> int: ...

    def keys(self) -> np.ndarray: ...


@dataclass(frozen=True)
class _Search:
    """For the key that has `rank` among the `count` that start with these `digits`, of 16 bits each."""

    digits: tuple[int, ...]
    rank: int
    count: int


def keys_at(executor: Executor, chunks: Sequence[Ranked], ranks_of: Callable[[int], list[int]]) -> list[Key | None]:
    """`ranks_of` gets the number of records. A rank that no record has gives None."""
    sizes = [chunk.size for chunk in chunks]
    total = sum(executor.map("Ranking", _count, chunks, sizes, ""))
    ranks = ranks_of(total)
    found: dict[int, Key] = {}
    searches = {rank: _Search((), rank, total) for rank in ranks if rank < total}
    while searches:
        tasks = ((chunk, list(searches.values())) for chunk in chunks)
        few: dict[int, list[np.ndarray]] = {rank: [] for rank in searches}
        counts = {rank: np.zeros(2**16, np.int64) for rank in searches}
        for _, answers in executor.as_completed("Ranking", _answer, tasks, sizes, ""):
            for (rank, search), answer in zip(searches.items(), answers, strict=True):
                if search.count <= _FEW:
                    few[rank].append(answer)
                else:
                    counts[rank][answer[0]] += answer[1]
        for rank, search in searches.copy().items():
            if search.count <= _FEW:
                keys = np.concatenate(few[rank])
                found[rank] = tuple(keys[np.lexsort(keys.T[::-1])[search.rank]].tolist())
                del searches[rank]
            else:
                ends = counts[rank].cumsum()
                digit = int(ends.searchsorted(search.rank, "right"))
                count = int(counts[rank][digit])
                searches[rank] = _Search((*search.digits, digit), search.rank - int(ends[digit]) + count, count)
    return [found.get(rank) for rank in ranks]


def _count(chunk: Ranked) -> int:
    return len(chunk.keys())


def _answer(task: tuple[Ranked, list[_Search]]) -> list[np.ndarray]:
    chunk, searches = task
    keys, answers = chunk.keys(), []
    digits = keys.astype(">u8").view(">u2")
    for search in searches:
        depth = len(search.digits)
        is_left = (digits[:, :depth] == search.digits).all(axis=1)
        is_few = search.count <= _FEW
        answers.append(keys[is_left] if is_few else np.stack(np.unique(digits[is_left, depth], return_counts=True)))
    return answers
