"""Each set of rules as an attribute."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import pyarrow as pa

from pretok_dagster.attributes.annotator import VALUE, Annotator, Batch
from pretok_dagster.attributes.rules.c4 import c4
from pretok_dagster.attributes.rules.fineweb import fineweb
from pretok_dagster.attributes.rules.gopher import gopher
from pretok_dagster.attributes.rules.pages import Pages
from pretok_dagster.attributes.rules.pieces import in_groups
from pretok_dagster.attributes.rules.verdicts import Verdicts
from pretok_dagster.core.keys import key_of
from pretok_dagster.recipe.thresholds import THRESHOLDS

_REVISION = 1
"""Raise it with any change in this package that can change a verdict."""
_RULES: dict[str, Any] = {"gopher": gopher, "c4": c4, "fineweb": fineweb}


class Rules(Annotator):
    """Gives `ok`, the name of the first rule that fails, or null for a script without spaces."""

    def __init__(self, name: str, /, **thresholds: Any) -> None:
        self._name, self._thresholds = name, THRESHOLDS[name](**thresholds)

    @property
    def key(self) -> str:
        return key_of([self._name, _REVISION, self._thresholds.settings()])

    def annotate(self, batch: Batch) -> dict[str, pa.Array]:
        if Pages not in batch.shared:
            batch.shared[Pages] = pages_of(batch.texts())
        return {VALUE: pa.array(self.judge(batch.shared[Pages]), pa.large_string())}

    def judge(self, groups: Sequence[Pages]) -> list[str | None]:
        names: list[str | None] = []
        for pages in groups:
            verdicts = Verdicts(pages, self._thresholds)
            _RULES[self._name](pages, self._thresholds, verdicts)
            names += verdicts.names.tolist()
        return names


def pages_of(texts: Sequence[str]) -> list[Pages]:
    return list(map(Pages, in_groups(texts)))


BUILT_INS = {name: partial(Rules, name) for name in _RULES}
