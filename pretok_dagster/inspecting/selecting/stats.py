"""All that `pretok stats` says of a source or a subset, as the JSON that it prints."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pretok_dagster.attributes.values import as_numbers
from pretok_dagster.inspecting.selecting.tallies import (
    MOST_VALUES,
    Amount,
    NotNumbers,
    Numbers,
    Tally,
    Texts,
    Weighed,
    labels_of,
)
from pretok_dagster.loading.views import PartView, View

Json = dict[str, Any]
PERCENTILES = (0, 1, 5, 10, 20, 25, 30, 40, 50, 60, 70, 75, 80, 90, 95, 99, 100)
_MOST_GRADES = 12
_MOST_COUNTS = 1000
_MOST_GROUPS = 50


def size_of(view: View, split: str) -> Json:
    documents, amount = 0, Amount()
    for part in view.parts(split):
        documents += part.count
        amount = amount.plus(part.starts_record[part.is_kept], part.lengths[part.is_kept])
    return {**amount._asdict(), "documents": documents}


def field_stats(view: View, split: str, field: str, by: str | None = None) -> Json:
    """Its counts or quantiles. With `by`, also those of each group."""
    tally = tally_of(lambda: (_weighed(part, field) for part in _parts(view, split)))
    if not by:
        return _described(tally)
    labels, group_of = _grouping(tally_of(lambda: (_weighed(part, by) for part in _parts(view, split))))
    tallies = [type(tally)(MOST_VALUES // 4) for _ in labels]
    for part in _parts(view, split):
        some, groups = _weighed(part, field), group_of(_weighed(part, by).values)
        for group in np.unique(groups):
            tallies[group].add(some.only(groups == group))
    described = [{**label, **_described(one)} for label, one in zip(labels, tallies, strict=True) if one.total.records]
    return {**_described(tally), "by": by, "groups": described}


def tally_of(read: Callable[[], Iterator[Weighed]]) -> Tally:
    """As numbers, or if one value is none, again as texts."""
    tally: Tally = Numbers()
    try:
        for some in read():
            tally.add(some)
    except NotNumbers:
        tally = Texts()
        for some in read():
            tally.add(some)
    return tally


def _parts(view: View, split: str) -> Iterator[PartView]:
    return (part for part in view.parts(split) if part.count)


def _weighed(part: PartView, field: str) -> Weighed:
    whole = Weighed(part.values(field), part.starts_record.astype(np.int64), part.lengths.astype(np.int64))
    return whole.only(part.is_kept)


def _grouping(tally: Tally) -> tuple[list[Json], Callable[[pa.Array], np.ndarray]]:
    """A group for each common value, or for each tenth of many numbers. The last is that of null."""
    if isinstance(tally, Texts):
        common = [count.value for count in tally.counts()[:_MOST_GROUPS]]

        def by_text(values: pa.Array) -> np.ndarray:
            found = pc.index_in(labels_of(values), pa.array(common, pa.string())).fill_null(len(common))
            return np.where(values.is_null(), len(common) + 1, found)

        return [*({"value": one} for one in common), {"value": "(others)", "others": True}, {"value": None}], by_text

    if _are_grades(tally):
        edges, names = tally.distinct()[0], [count.value for count in tally.counts()]
    else:
        edges = np.unique([one.value for one in tally.quantiles(range(0, 100, 10))])
        names = [*(f"{low:.6g} to <{high:.6g}" for low, high in pairwise(edges)), f"{edges[-1]:.6g} and more"]

    def by_number(values: pa.Array) -> np.ndarray:
        numbers = as_numbers(values)
        return np.where(np.isnan(numbers), len(edges), edges.searchsorted(numbers, "right") - 1)

    return [{"value": name} for name in (*names, None)], by_number


def _are_grades(tally: Numbers) -> bool:
    """A few whole numbers are counted one by one."""
    numbers = tally.distinct()[0]
    return len(numbers) <= _MOST_GRADES and bool((numbers == numbers.round()).all())


def _described(tally: Tally) -> Json:
    said: Json = {**tally.total._asdict(), "null": tally.missing._asdict(), "exact": tally.is_exact}
    if isinstance(tally, Numbers):
        quantiles = [{**one._asdict(), "value": _for_json(one.value)} for one in tally.quantiles(PERCENTILES)]
        said |= {"mean": _for_json(tally.mean), "quantiles": quantiles}
        if not _are_grades(tally):
            return said
    counts = tally.counts()[:_MOST_COUNTS]
    others = {
        unit: said[unit] - said["null"][unit] - sum(getattr(one, unit) for one in counts) for unit in Amount._fields
    }
    return said | {"counts": [one._asdict() for one in counts], "others": others}


def _for_json(number: float | None) -> float | str | None:
    """JSON has no infinity."""
    return number if number is None or math.isfinite(number) else str(number)
