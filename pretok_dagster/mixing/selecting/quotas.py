"""How much of each member goes into `train`. Amounts are in the unit of `weight_by`."""

import bisect
import math
from collections.abc import Callable

from pretok_dagster.core.errors import DataError
from pretok_dagster.core.safe_text import printable, some_of
from pretok_dagster.mixing.selecting.supply import Supply
from pretok_dagster.recipe.mixtures import Mixture

_ROUNDING = 1 + 1e-12


def shares_asked(mixture: Mixture, sizes: list[int]) -> list[float]:
    if mixture.has_weights:
        may_be_empty = [member.is_found or mixture.when_short == "redistribute" for member in mixture.members]
        weights = [
            member.weight or 0 if size or not may_be else 0
            for member, size, may_be in zip(mixture.members, sizes, may_be_empty, strict=True)
        ]
    else:
        largest = max(1, *sizes)
        weights = [(size / largest) ** (1 / (mixture.temperature or 1)) for size in sizes]
    return [weight / (math.fsum(weights) or 1) for weight in weights]


def is_pooled(mixture: Mixture) -> bool:
    """Whether it asks for no shares, but for whatever earlier phases have left of any member."""
    return bool(mixture.after) and not (mixture.has_weights or mixture.temperature)


def require_supply(mixture: Mixture, supplies: list[Supply]) -> None:
    shares = shares_asked(mixture, [supply.total for supply in supplies])
    for name, share, supply in zip(mixture.sources, shares, supplies, strict=True):
        if not supply.total and (share or not any(shares)):
            unit = mixture.weight_by.replace("_", " ")
            raise DataError(printable(f"{name!r} has a weight, but no {unit} left in `train`. Remove it, or add data."))


def quotas(mixture: Mixture, supplies: list[Supply], tokens_for: Callable[[list[int]], int]) -> list[int]:
    """`tokens_for` counts the tokens of some quotas. It is asked only where a budget is shared out in another unit."""
    shares = shares_asked(mixture, [supply.total for supply in supplies])
    rooms = [supply.room(mixture.most_passes(one)) for supply, one in zip(supplies, mixture.members, strict=True)]

    def shared_among(members: list[int], total: float) -> list[int]:
        if is_pooled(mixture):
            return _pooled([supplies[at] for at in members], int(total))
        whole = 1 if len(members) == len(shares) else math.fsum(shares[at] for at in members)
        return [math.floor(total * shares[at] / whole * _ROUNDING) for at in members]

    def shared_out(total: float) -> list[int]:
        """Under `redistribute`, those that run short stop at their room, unless none would be left."""
        full: dict[int, int] = {}
        while True:
            others = [at for at in range(len(shares)) if at not in full]
            found = full | dict(zip(others, shared_among(others, total - sum(full.values())), strict=True))
            short = {at for at in others if found[at] > rooms[at] * _ROUNDING}
            if mixture.when_short == "fail" or not short or not any(shares[at] for at in others if at not in short):
                return [found[at] for at in range(len(shares))]
            full |= {at: math.floor(rooms[at] * _ROUNDING) for at in short}

    if not (budget := mixture.token_budget):
        pick, ends = (max, [one.unused for one in supplies]) if mixture.until == "all_exhausted" else (min, rooms)
        if not (total := pick(end / share for end, share in zip(ends, shares, strict=True) if share)):
            raise used_up(
                mixture,
                [name for name, end, share in zip(mixture.sources, ends, shares, strict=True) if share and not end],
            )
        found = shared_out(total)
    elif mixture.weight_by == "tokens":
        found = shared_out(budget)
    else:
        possible = range(2 * budget + len(supplies))
        found = shared_out(bisect.bisect_right(possible, budget, key=lambda total: tokens_for(shared_out(total))) - 1)

    if any(quota > room * _ROUNDING for room, quota in zip(rooms, found, strict=True)):
        raise DataError(printable(_shortfall(mixture, supplies, found)))
    return found


def used_up(mixture: Mixture, members: list[str]) -> DataError:
    remedy = "Use a `token_budget`" if mixture.until == "all_exhausted" else "Raise `max_repeats`"
    said = (
        f"earlier phases have used up {some_of(list(map(repr, members)))}. {remedy}, add data, or let them take less."
    )
    return DataError(printable(said))


def _pooled(supplies: list[Supply], total: int) -> list[int]:
    """As if they were one, so that no member repeats while another has unused documents."""
    pool = Supply(supplies[0].levels, list(map(sum, zip(*(supply.amounts for supply in supplies), strict=True))))
    number, rest = pool.last_pass(total)
    return [one.before_pass(number) + rest * one.in_pass(number) // pool.in_pass(number) for one in supplies]


def _shortfall(mixture: Mixture, supplies: list[Supply], asked: list[int]) -> str:
    unit, lines = mixture.weight_by.replace("_", " "), ["there is too little data for `max_repeats`:"]
    for member, supply, quota in zip(mixture.members, supplies, asked, strict=True):
        if supply.total:
            earlier = f" after {supply.earlier_passes:.2f} in earlier phases" if supply.earlier_passes else ""
            lines.append(
                f"  {member.name}: asked for {quota:,} {unit}, has {supply.total:,} "
                f"({quota / supply.total:.2f} passes{earlier}, of at most {mixture.most_passes(member):g})"
            )
    remedy = "lower `token_budget`" if mixture.token_budget else "use `until: first_exhausted`"
    others = "add data" if mixture.when_short == "redistribute" else "change the weights"
    return "\n".join([*lines, f"Raise `max_repeats`, {remedy}, or {others}."])
