"""How long the documents are. Only a count for each length is held, so memory does not grow with the data."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from pretok_dagster.core.histogram import BINS, bin_of, trimmed
from pretok_dagster.core.reasons import DOCUMENTS_CUT
from pretok_dagster.io.folder import Folder
from pretok_dagster.store.cuts import has_unrecorded_cuts, uncut_longest
from pretok_dagster.store.manifest import Manifest
from pretok_dagster.store.output_manifests import shards_of
from pretok_dagster.store.shards import load_shard, read_index

Lengths = Counter[int]
"""How many documents have each length."""
_QUANTILES = {"Min": 0, "Median": 0.5, "90%": 0.9, "99%": 0.99, "Max": 1}


class SourceLengths(NamedTuple):
    """`counts` is by split and group. `unrecorded` documents were cut in old shards, and count at their cut length."""

    counts: dict[tuple[str, str | None], Lengths]
    unrecorded: int


def count_lengths(store: Folder, source: Manifest, groups: Collection[str] = ()) -> SourceLengths:
    """Before any cut. Documents of other groups than `groups` count under None."""
    counts: dict[tuple[str, str | None], Lengths] = defaultdict(Counter)
    uses, unrecorded = shards_of(source), 0
    shards = store.for_each(lambda use: load_shard(store, use.key), uses)
    parts = ((use, part) for use, shard in zip(uses, shards, strict=True) for part in shard.parts)
    for use, part in parts:
        table = read_index(store, use.key, part)
        unrecorded += part.ledger.notes[DOCUMENTS_CUT] if has_unrecorded_cuts(part, table) else 0
        index = table.select(["group"]).to_pandas().assign(length=uncut_longest(table))
        for group in (*groups, None):
            chosen = ~index["group"].isin(list(groups)) if group is None else index["group"] == group
            counts[use.split, group].update(index["length"][chosen].value_counts().to_dict())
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
