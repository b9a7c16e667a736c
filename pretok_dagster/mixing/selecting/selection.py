"""Which documents go into `train`, and how often: a rule that any task can apply to its own span."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pretok_dagster.core.ledger import Ledger
from pretok_dagster.executor.exchange import Exchange
from pretok_dagster.mixing.selecting.candidates import AMOUNTS, Candidates, SpanCandidates
from pretok_dagster.mixing.selecting.quotas import quotas, require_supply, used_up
from pretok_dagster.mixing.selecting.ranking import Cutoff, RankedSpan, ranked_spans, rankings
from pretok_dagster.mixing.selecting.supply import Supply
from pretok_dagster.recipe.mixtures import Mixture


class SelectedSpan(NamedTuple):
    """Each tier is taken in `passes` whole passes and then, if it is in `cutoffs`, in one more up to there."""

    ranked: RankedSpan
    passes: np.ndarray
    cutoffs: dict[int, Cutoff]

    @property
    def candidates(self) -> SpanCandidates:
        return self.ranked.candidates

    def in_last_pass(self, found: Candidates) -> np.ndarray:
        taken = np.zeros(len(found.member), bool)
        for tier, cutoff in self.cutoffs.items():
            documents, keys = self.ranked.keys(found, tier)
            taken[documents] = cutoff.takes(keys, self.candidates.span.first + documents)
        return taken


@dataclass(frozen=True)
class Selection:
    """`usable` and `last_pass` have the `AMOUNTS` of each tier. `last_documents` counts by span and tier."""

    spans: list[SelectedSpan]
    passes: np.ndarray
    usable: np.ndarray
    last_pass: np.ndarray
    last_documents: np.ndarray

    @property
    def taken(self) -> np.ndarray:
        return self.passes[:, None] * self.usable + self.last_pass

    def count_in(self, ledger: Ledger) -> None:
        distinct = np.minimum(self.taken, self.usable)
        for column, account in enumerate((ledger.documents, ledger.tokens)):
            account.unselected += int((self.usable - distinct)[:, column].sum())
            account.added["repeats"] += int((self.taken - distinct)[:, column].sum())


def select(
    exchange: Exchange,
    spans: list[SpanCandidates],
    usable: np.ndarray,
    levels: Sequence[int],
    mixture: Mixture,
    trial: bool,
) -> Selection:
    """A `trial` has too few documents for its budget or its weights to hold, so it takes what there is."""
    ranked = ranked_spans(spans, mixture, levels)
    cutoffs: dict[int, Cutoff] = {}
    if trial:
        passes = np.ones(len(usable), np.int64)
    elif mixture.is_plain_list:
        passes = _once_each(usable, levels, mixture)
    else:
        passes, cutoffs = _passes(exchange, ranked, usable, levels, mixture)
    selected = [
        SelectedSpan(span, passes, {at: cutoff for at, cutoff in cutoffs.items() if span.candidates.usable[0, at]})
        for span in ranked
    ]

    last_pass, last_documents = np.zeros_like(usable), np.zeros((len(spans), len(usable)), np.int64)
    numbers = [number for number, span in enumerate(selected) if span.cutoffs]
    tasks, costs = (selected[number] for number in numbers), [spans[number].span.cost for number in numbers]
    for at, totals in exchange.executor.as_completed("Selecting", _count_last_pass, tasks, costs, ""):
        last_pass += totals
        last_documents[numbers[at]] = totals[:, 0]
    return Selection(selected, passes, usable, last_pass, last_documents)


def as_tallied(spans: list[SpanCandidates], usable: np.ndarray, levels: Sequence[int], mixture: Mixture) -> Selection:
    """Each tier as many times as its level says."""
    passes = np.tile(levels, len(mixture.sources))
    selected = [SelectedSpan(span, passes, {}) for span in ranked_spans(spans, mixture, levels)]
    return Selection(selected, passes, usable, np.zeros_like(usable), np.zeros((len(spans), len(usable)), np.int64))


def supplies_of(usable: np.ndarray, levels: Sequence[int], unit: str) -> list[Supply]:
    """For each member, from the `AMOUNTS` of each tier."""
    return [Supply(levels, amounts) for amounts in usable[:, AMOUNTS.index(unit)].reshape(-1, len(levels)).tolist()]


def _once_each(usable: np.ndarray, levels: Sequence[int], mixture: Mixture) -> np.ndarray:
    """Every tier that may have one more pass."""
    passes = np.array([level + 1 <= mixture.most_passes(one) for one in mixture.members for level in levels], np.int64)
    if usable.any() and not usable[passes > 0].any():
        raise used_up(mixture, list(mixture.sources))
    return passes


def _passes(
    exchange: Exchange, spans: list[RankedSpan], usable: np.ndarray, levels: Sequence[int], mixture: Mixture
) -> tuple[np.ndarray, dict[int, Cutoff]]:
    unit = mixture.weight_by
    supplies, tokens = supplies_of(usable, levels, unit), usable[:, AMOUNTS.index("tokens")].tolist()
    require_supply(mixture, supplies)

    def divided(amounts: list[int]) -> list[tuple[int, int]]:
        """The members' amounts, into each tier's whole passes and the rest."""
        return [tier for amount, supply in zip(amounts, supplies, strict=True) for tier in supply.divided(amount)]

    def tokens_for(amounts: list[int]) -> int:
        return sum(
            whole * tokens[tier] + (orders[tier].tokens_within(rest) if rest else 0)
            for tier, (whole, rest) in enumerate(divided(amounts))
        )

    needs_search = bool(mixture.token_budget) and unit != "tokens"
    wanted = [] if needs_search else divided(quotas(mixture, supplies, tokens_for))
    to_rank = [
        tier for tier in np.flatnonzero(usable[:, AMOUNTS.index(unit)]).tolist() if needs_search or wanted[tier][1]
    ]
    with rankings(exchange, spans, to_rank, unit) as orders:
        wanted = wanted or divided(quotas(mixture, supplies, tokens_for))
        cutoffs = {at: orders[at].cutoff(rest, top_up=unit == "tokens") for at, (_, rest) in enumerate(wanted) if rest}
    return np.array([whole for whole, _ in wanted], np.int64), cutoffs


def _count_last_pass(span: SelectedSpan) -> np.ndarray:
    found = span.candidates.read()
    return found.totals(span.in_last_pass(found), len(span.passes))
