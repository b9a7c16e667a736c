"""A mixture's documents, once they are selected and in order. All that follows is lay-out."""

from collections.abc import Sequence
from typing import NamedTuple

from pretok_dagster.curation.drop_lists import DropLists
from pretok_dagster.curation.use_counts import UseCounts
from pretok_dagster.mixing.selecting.candidates import CandidateCounts
from pretok_dagster.mixing.selecting.selection import Selection
from pretok_dagster.mixing.shuffling.order import Order


class Choice(NamedTuple):
    """`earlier` has what earlier phases took, and `levels` tells the tiers of `on_offer` and `selection` apart."""

    drops: DropLists
    earlier: UseCounts
    levels: Sequence[int]
    on_offer: CandidateCounts
    selection: Selection
    orders: dict[str, Order]
