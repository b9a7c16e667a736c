"""An order to a plan of rows. Counts say where each task's stretch of the order starts, so tasks need no neighbour."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pretok_dagster.core.documents import DOCUMENT_COST, offsets_of
from pretok_dagster.executor.exchange import Exchange
from pretok_dagster.io.folder import Folder
from pretok_dagster.mixing.rows import packing
from pretok_dagster.mixing.rows.plan import PlanStretch, RowPlan
from pretok_dagster.mixing.shuffling.order import Order, piece_counts


@dataclass(frozen=True)
class Layout:
    """The mixture's keys `layout` and `sequence_len`. With a `seed`, packed rows are shuffled."""

    name: str = "unpadded"
    size: int | None = None
    seed: int | None = None

    @property
    def pad_to(self) -> int:
        return (self.size or 0) if self.name == "padded" else 0

    def units(self, lengths: np.ndarray) -> np.ndarray:
        """What an order is counted in when it is cut into stretches: tokens for `concat`, and else pieces."""
        return lengths if self.name == "concat" else piece_counts(lengths, self.size)

    @property
    def step(self) -> int:
        """A stretch starts at a multiple of this many units."""
        return {"concat": self.size or 1, "packed": packing.WINDOW}.get(self.name, 1)


class _Planned(NamedTuple):
    """`around_emptiest` has the rows before its emptiest, that row, and those after it."""

    whole: PlanStretch
    fewest_tokens: int
    around_emptiest: list[PlanStretch]


def lay_out(exchange: Exchange, order: Order, layout: Layout, task_rows: int) -> list[PlanStretch]:
    """Only `concat` leaves tokens out: those after its last full row."""
    is_concat, step = layout.name == "concat", layout.step
    firsts = offsets_of([stretch.tokens if is_concat else stretch.pieces for stretch in order.stretches])
    total = int(firsts[-1]) // step * step if is_concat else int(firsts[-1])
    most = step * (task_rows if is_concat else max(1, task_rows // step))
    edges = np.union1d(np.arange(0, total, most), np.minimum(-(-firsts // step) * step, total)).tolist()

    tasks, costs = [], []
    for start, stop in pairwise(edges):
        first, end = int(firsts.searchsorted(start, "right")) - 1, int(firsts.searchsorted(stop))
        near = Order(order.folder, order.stretches[first:end])
        tasks.append(_Plan(near, int(firsts[first]), start, stop, layout, exchange.scratch))
        costs.append(DOCUMENT_COST * near.documents)
    planned = exchange.executor.map("Laying out rows", _Plan.run, tasks, costs, "")
    stretches = [one.whole for one in planned]
    if layout.name == "packed" and layout.seed is not None:
        at = min(range(len(planned)), key=lambda number: planned[number].fewest_tokens)
        before, emptiest, after = planned[at].around_emptiest
        stretches = [*stretches[:at], before, after, *stretches[at + 1 :], emptiest]
    return [stretch for stretch in stretches if stretch.rows]


def remainder_of(order: Order, size: int) -> tuple[int, int]:
    """The documents that start after the last full row of `concat`, and the tokens there.

    Counted from the lengths and not from the plan, so that the ledger checks the plan.
    """
    tokens = order.tokens % size
    from_end = offsets_of([stretch.tokens for stretch in reversed(order.stretches)])
    if not (count := int(from_end.searchsorted(tokens))):
        return 0, 0
    _, lengths = Order(order.folder, order.stretches[-count:]).read()
    return int(np.cumsum(lengths[::-1]).searchsorted(tokens, "right")), tokens


@dataclass(frozen=True)
class _Plan:
    """Plans units `start` to `stop` of a split. `order` holds them, and begins at unit `first`."""

    order: Order
    first: int
    start: int
    stop: int
    layout: Layout
    scratch: Folder

    def run(self) -> _Planned:
        documents, lengths = self.order.read()
        firsts = self.first + offsets_of(self.layout.units(lengths))
        if self.layout.name == "concat":
            plan = self._concat(documents, firsts)
        else:
            plan = self._pieces(documents, lengths, firsts)
        if self.layout.name == "packed":
            plan = packing.pack(plan, self.layout.size or 0, self.layout.seed, self.start)

        file = plan.write(self.scratch, f"plans/{self.order.stretches[0].split}/{self.start}.arrow")
        row_lengths = plan.row_lengths
        costs = offsets_of(plan.row_costs(self.layout.pad_to))

        def stretch(first: int, end: int) -> PlanStretch:
            return PlanStretch(
                file, range(first, end), int(plan.rows[end] - plan.rows[first]), int(costs[end] - costs[first])
            )

        emptiest = int(row_lengths.argmin())
        around = [stretch(*bounds) for bounds in pairwise([0, emptiest, emptiest + 1, len(plan)])]
        return _Planned(stretch(0, len(plan)), int(row_lengths[emptiest]), around)

    def _pieces(self, documents: np.ndarray, lengths: np.ndarray, firsts: np.ndarray) -> RowPlan:
        pieces = np.arange(self.start, self.stop)
        owners = firsts.searchsorted(pieces, "right") - 1
        if (size := self.layout.size) is None:
            return RowPlan.one_each(documents[owners], lengths[owners])
        starts = (pieces - firsts[owners]) * size
        return RowPlan.one_each(documents[owners], np.minimum(lengths[owners] - starts, size), starts)

    def _concat(self, documents: np.ndarray, firsts: np.ndarray) -> RowPlan:
        row_edges = np.arange(self.start, self.stop + 1, self.layout.step)
        edges = np.sort(
            np.concatenate([firsts[(firsts > self.start) & (firsts < self.stop)], row_edges]), kind="stable"
        )
        edges = edges[np.append(True, edges[1:] != edges[:-1])]
        owners = firsts.searchsorted(edges[:-1], "right") - 1
        starts = (edges[:-1] - firsts[owners]).astype(np.int32)
        return RowPlan(documents[owners], starts, np.diff(edges).astype(np.int32), edges.searchsorted(row_edges))
