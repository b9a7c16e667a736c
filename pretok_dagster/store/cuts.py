"""How long documents were before `max_document_tokens` cut them, as a shard's index records it."""

import numpy as np
import pyarrow as pa

from pretok_dagster.core.reasons import DOCUMENTS_CUT
from pretok_dagster.core.schema import cast
from pretok_dagster.store.shards import Part

_BEFORE = {"length": "uncut_length", "longest": "uncut_longest"}


def with_uncut(index: pa.Table, lengths: np.ndarray, longest: np.ndarray | None) -> pa.Table:
    """Adds each document's `length`, and a pair's `longest`, from before the cut."""
    for name, values in (("length", lengths), ("longest", longest)):
        if values is not None:
            index = index.append_column(_BEFORE[name], pa.array(cast(values, np.int32)))
    return index


def has_unrecorded_cuts(part: Part, index: pa.Table) -> bool:
    """pretok 0.1.0 counted a part's cuts, but did not record which documents they were."""
    return bool(part.ledger.notes[DOCUMENTS_CUT]) and _BEFORE["length"] not in index.column_names


def uncut_lengths(index: pa.Table) -> np.ndarray:
    """Where no cut is recorded, these are the stored lengths."""
    return _first_of(index, _BEFORE["length"], "length")


def uncut_longest(index: pa.Table) -> np.ndarray:
    """The same as `uncut_lengths`, but a pair counts as its prompt with the longer reply."""
    return _first_of(index, _BEFORE["longest"], "longest", _BEFORE["length"], "length")


def _first_of(index: pa.Table, *columns: str) -> np.ndarray:
    column = index[next(name for name in columns if name in index.column_names)]
    return np.from_dlpack(column.chunk(0)) if len(index) else np.zeros(0, np.int32)  # `to_numpy` would import pandas.
