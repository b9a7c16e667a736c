"""How long the documents are. Only a count for each length is held, so memory does not grow with the data."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from pretok_dagster.core.histogram import BINS, bin_of, trimmed
from pretok_dagster.core.reasons import DOCUMENTS_CUT
from pretok_dagster.loading.views import View
from pretok_dagster.store.cuts import has_unrecorded_cuts, uncut_longest

Lengths = Counter[int]
"""How many documents have each length."""
_QUANTILES = {"Min": 0, "Median": 0.5, "90%": 0.9, "99%": 0.99, "Max": 1}


class SourceLengths(NamedTuple):
    """`counts` is by split and group. `unrecorded` documents were cut in old shards, and count at their cut length."""

    counts: dict[tuple[str, str | None], Lengths]
    unrecorded: int


def count_lengths(view: View, groups: Collection[str] = ()) -> SourceLengths:
    """Before any cut. Documents of other groups than `groups` count under None."""
    counts: dict[tuple[str, str | None], Lengths] = defaultdict(Counter)
    unrecorded = 0
    for split in view.source.splits:
        counts[split, None] = Counter()
        for part in view.parts(split):
            table, verdicts = part.index, part.verdicts
            unrecorded += part.part.ledger.notes[DOCUMENTS_CUT] if has_unrecorded_cuts(part.part, table) else 0
            grouped = verdicts if verdicts is not None and "group" in verdicts.column_names else table
            index = grouped.select(["group"]).to_pandas().assign(length=uncut_longest(table))[part.is_kept]
            for group in (*groups, None):
                chosen = ~index["group"].isin(list(groups)) if group is None else index["group"] == group
                counts[split, group].update(index["length"][chosen].value_counts().to_dict())
    return SourceLengths(counts, unrecorded)


def statistics(series: Mapping[str, Lengths], limit: int | None) -> pd.DataFrame:
    """A row for each series that has documents. A quantile is the length of a real document."""
    rows = {}
    for name, lengths in series.items():
        if lengths:
            counts = pd.Series(lengths).sort_index()
            below, total = counts.cumsum(), counts.sum()
            rows[name] = {
                "Documents": total,
                "Mean": round(counts.dot(counts.index) / total),
                **{label: counts.index[below.searchsorted(share * total)] for label, share in _QUANTILES.items()},
                **({f"Over {limit:,}": counts[counts.index > limit].sum()} if limit else {}),
            }
    return pd.DataFrame.from_dict(rows, orient="index")


def histograms(series: Mapping[str, Lengths]) -> tuple[list[int], dict[str, list[int]]]:
    counts = {
        name: np.bincount(bin_of(np.array(list(lengths), np.int64)), list(lengths.values()), BINS).astype(np.int64)
        for name, lengths in series.items()
    }
    return trimmed(counts)
