"""What each member of a mixture was asked for, and what it got."""

import numpy as np

from pretok_dagster.mixing.choice import Choice
from pretok_dagster.mixing.selecting.candidates import AMOUNTS
from pretok_dagster.mixing.selecting.quotas import is_pooled, shares_asked
from pretok_dagster.mixing.selecting.selection import supplies_of
from pretok_dagster.recipe.mixtures import Mixture
from pretok_dagster.store.output_manifests import MemberShare


def member_shares(
    mixture: Mixture,
    choice: Choice,
    in_rows: np.ndarray,
    unused: np.ndarray,
) -> list[MemberShare]:
    """`in_rows` has the `AMOUNTS` of each member in the rows of `train`, and `unused` its tokens that are in none."""
    on_offer, selection, levels = choice.on_offer, choice.selection, choice.levels
    unit, supplies = AMOUNTS.index(mixture.weight_by), supplies_of(selection.usable, levels, mixture.weight_by)
    taken = [one.total for one in supplies_of(selection.taken, levels, mixture.weight_by)]
    tokens = [one.total for one in supplies_of(selection.usable, levels, "tokens")]
    asked = shares_asked(mixture, taken if is_pooled(mixture) else [supply.total for supply in supplies])

    def unused_share(member: int) -> float | None:
        if tokens[member]:
            return int(unused[member]) / tokens[member]
        return 1.0 if on_offer.in_train_files[member] else None

    return [
        MemberShare(
            name=name,
            asked=asked[member],
            achieved=int(in_rows[member, unit]) / (int(in_rows[:, unit].sum()) or 1),
            passes=taken[member] / (supply.total or 1),
            earlier_passes=supply.earlier_passes,
            available=supply.total,
            unused=unused_share(member),
            **dict(zip(AMOUNTS, in_rows[member].tolist(), strict=True)),
        )
        for member, (name, supply) in enumerate(zip(mixture.sources, supplies, strict=True))
    ]
