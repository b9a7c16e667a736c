"""The first rule that each page fails."""

import numpy as np

from pretok_dagster.attributes.rules.pages import Pages
from pretok_dagster.recipe.fields import Section

OK = "ok"


class Verdicts:
    """A rule has the name of its threshold. `open` marks the pages that have failed none so far."""

    def __init__(self, pages: Pages, thresholds: Section) -> None:
        self._thresholds = thresholds
        self.open = pages.is_spaced.copy()
        self.names = np.full(len(self.open), None)
        self.names[self.open] = OK

    def fail(self, rule: str, failing: np.ndarray) -> None:
        self.names[failing & self.open] = rule
        self.open &= ~failing

    def check(self, rule: str, amount: np.ndarray, per: np.ndarray | int = 1) -> None:
        """Holds `amount / per` against the threshold `rule`, which is a `min_…` or a `max_…`. A share of none is 0."""
        if (threshold := getattr(self._thresholds, rule)) is not None:
            value = amount / np.maximum(per, 1)
            self.fail(rule, value < threshold if rule.startswith("min_") else value > threshold)
