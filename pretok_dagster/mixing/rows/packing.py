"""Whole pieces into rows, a window at a time: time stays linear, and rows stay near their documents' places."""

import bisect

import numpy as np

from pretok_dagster.core.documents import offsets_of
from pretok_dagster.mixing.rows.plan import RowPlan
from pretok_dagster.mixing.shuffling.seeds import permutation

WINDOW = 2**16


def pack(pieces: RowPlan, size: int, seed: int | None, before: int) -> RowPlan:
    """Rows of whole `pieces`: by best fit and shuffled by `seed`, or else with every piece in its order.

    `before` is how many of the split's pieces come earlier, in whole windows.
    """
    if seed is None:
        return RowPlan(pieces.document, pieces.start, pieces.length, _edges_in_order(pieces.length, size))
    row_of = np.empty(len(pieces), np.int64)
    count = 0
    for first in range(0, len(pieces), WINDOW):
        rows = _best_fit(pieces.length[first : first + WINDOW], size)
        opened = int(rows.max()) + 1
        # Best fit puts like with like, so its own order would undo the shuffle.
        order = permutation(opened, seed, f"pack {before + first}")
        row_of[first : first + WINDOW] = count + np.argsort(order)[rows]
        count += opened
    order = np.argsort(row_of, kind="stable")
    return RowPlan(pieces.document[order], pieces.start[order], pieces.length[order], offsets_of(np.bincount(row_of)))


def _edges_in_order(lengths: np.ndarray, size: int) -> np.ndarray:
    """A row ends before the first piece that does not fit, and with its window, where another task may start."""
    offsets = offsets_of(lengths.astype(np.int64))
    row_ends = (offsets.searchsorted(offsets[:-1] + size, "right") - 1).tolist()
    edges = [0]
    while (first := edges[-1]) < len(lengths):
        edges.append(min(row_ends[first], (first // WINDOW + 1) * WINDOW))
    return np.array(edges, np.int64)


def _best_fit(lengths: np.ndarray, size: int) -> np.ndarray:
    """The row of each piece, with the longest placed first."""
    longest_first = np.argsort(-lengths, kind="stable")
    gaps: list[int] = []
    rows_with: dict[int, list[int]] = {}
    placed, count = [], 0
    for length in lengths[longest_first].tolist():
        if (at := bisect.bisect_left(gaps, length)) == len(gaps):
            row, gap, count = count, size, count + 1
        else:
            row = rows_with[gap := gaps[at]].pop()
            if not rows_with[gap]:
                del rows_with[gap], gaps[at]
        placed.append(row)
        if gap := gap - length:
            if gap not in rows_with:
                bisect.insort(gaps, gap)
            rows_with.setdefault(gap, []).append(row)
    rows = np.empty(len(lengths), np.int64)
    rows[longest_first] = placed
    return rows
