"""What a member has for `train`, and how passes over it go on from those of earlier phases."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Supply:
    """`amounts[i]` is of the documents that earlier phases took `levels[i]` times. The levels rise from 0.

    Pass `n`, counted from 0 through all phases, takes the documents of level `n` and below. So no document is taken
    again while another has been taken less often.
    """

    levels: Sequence[int]
    amounts: Sequence[int]

    @property
    def total(self) -> int:
        return sum(self.amounts)

    @property
    def unused(self) -> int:
        return self.amounts[0]

    @property
    def earlier_passes(self) -> float:
        return sum(level * amount for level, amount in self._tiers) / (self.total or 1)

    def in_pass(self, number: int) -> int:
        return sum(amount for level, amount in self._tiers if level <= number)

    def before_pass(self, number: int) -> int:
        return sum(amount * max(0, number - level) for level, amount in self._tiers)

    def room(self, most_passes: float) -> float:
        """How much may be taken, so that all phases together make no more passes."""
        if math.isinf(most_passes):
            return math.inf if self.total else 0
        whole, fraction = int(most_passes), most_passes % 1
        return self.before_pass(whole) + max(0, fraction * self.total - (self.total - self.in_pass(whole)))

    def last_pass(self, quota: int) -> tuple[int, int]:
        """The number of the pass in which `quota` is used up, and how much is left for that one."""
        number = min(
            (
                level + (quota - self.before_pass(level)) // self.in_pass(level)
                for level, amount in self._tiers
                if amount and self.before_pass(level) <= quota
            ),
            default=0,
        )
        return number, quota - self.before_pass(number)

    def divided(self, quota: int) -> list[tuple[int, int]]:
        """For each level: its whole passes, and how much of one more.

        The last pass starts with the documents that this phase has taken least, to keep their repeats far apart.
        """
        (number, rest), found = self.last_pass(quota), []
        for level, amount in reversed(self._tiers):
            here = min(rest, amount) if level <= number else 0
            rest -= here
            found.append(divmod(amount * max(0, number - level) + here, amount or 1))
        return found[::-1]

    @property
    def _tiers(self) -> list[tuple[int, int]]:
        return list(zip(self.levels, self.amounts, strict=True))
