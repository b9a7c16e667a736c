"""Which split each document belongs to."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from pretok_dagster.core.reasons import HELD_OUT, TRAINED_EARLIER
from pretok_dagster.curation.drop_lists import drop_list
from pretok_dagster.curation.phases import EarlierSides
from pretok_dagster.store.spans import Index, Span


@dataclass(frozen=True)
class HoldOut:
    """`share` of `train` moves to `validation`, except in the `exempt` sources, which have that split of their own.

    What `earlier` phases held out stays out of `train`, and what they trained on stays out of the other splits.
    `has_pieces` says whether a transform split any record.
    """

    share: float
    exempt: frozenset[str]
    earlier: EarlierSides | None = None
    has_pieces: bool = False

    @property
    def may_part_copies(self) -> bool:
        """Whether anything but its own hash can decide a document's side."""
        return bool(self.earlier or (self.share and self.has_pieces))

    def moves(self, span: Span, index: Index) -> np.ndarray:
        """Content alone decides, so a document never changes sides as the data grows."""
        moves = index.side < np.uint64(self.share * 2**64)
        if self.earlier:
            sides = self.earlier.read(span)
            moves = (moves | sides.moved) & ~sides.trained & ~sides.held
        return moves & (index.split == 0) & (span.source not in self.exempt)

    def drop_lists(self, span: Span, index: Index) -> list[pa.Table]:
        """The documents that earlier phases leave no side for."""
        if not self.earlier:
            return []
        held, trained = (span.first + np.flatnonzero(barred) for barred in self._barred(span, index, self.earlier))
        return [
            drop_list(held, HELD_OUT, pa.repeat("an earlier phase held it out, or a copy of it.", len(held))),
            drop_list(trained, TRAINED_EARLIER),
        ]

    def priorities(self, span: Span, index: Index) -> np.ndarray:
        """Of two copies, the one with the lower stays: 0 in a held-out file, 1 if it moves, and 2 in `train`.

        3 is for one that earlier phases leave no side for, as it goes in any case.
        """
        priorities = 2 * (index.split == 0).astype(np.uint8) - self.moves(span, index)
        if self.earlier:
            priorities[np.logical_or(*self._barred(span, index, self.earlier))] = 3
        return priorities

    def _barred(self, span: Span, index: Index, earlier: EarlierSides) -> tuple[np.ndarray, np.ndarray]:
        """Those in `train` that may not be there, and those in another split that may not be there."""
        sides, in_train = earlier.read(span), (index.split == 0) & ~self.moves(span, index)
        return in_train & sides.ever_held, ~in_train & sides.ever_trained
