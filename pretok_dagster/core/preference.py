"""Documents that are a prompt and its replies, end to end: their parts, and how they are cut to a length."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from pretok_dagster.core.documents import Documents, offsets_of
from pretok_dagster.core.families import CHOSEN_LENGTH, Family


def part_lengths(documents: Documents) -> np.ndarray:
    """For each document, the lengths of its prompt, its first reply and its second. One that it lacks has 0."""
    prompt = documents.details["prefix_cutoff"].to_numpy().astype(np.int64)
    replies = documents.lengths - prompt
    first = documents.details[CHOSEN_LENGTH].to_numpy() if is_paired(documents) else replies
    return np.stack([prompt, first, replies - first], axis=1)


def is_paired(documents: Documents) -> bool:
    return CHOSEN_LENGTH in documents.details.column_names


def take_parts(documents: Documents, parts: Sequence[int], lengths: np.ndarray | None = None) -> Documents:
    """Of each document these parts, joined: (0, 2) is the prompt with the rejected reply. The details stay as they are.

    With `lengths`, in the shape of `part_lengths`, only so much of each part.
    """
    whole = part_lengths(documents)
    starts = (np.cumsum(whole, axis=1) - whole)[:, parts]
    lengths = (whole if lengths is None else lengths)[:, parts]
    owners = np.arange(len(documents)).repeat(len(parts))
    bare = documents.with_details({"document": np.arange(len(documents))})
    pieces = bare.take(owners, starts.ravel(), lengths.ravel())
    return Documents(pieces.ids, offsets_of(lengths.sum(axis=1)), pieces.labels, documents.details)


def longest_sides(lengths: np.ndarray) -> np.ndarray:
    """Of `part_lengths`: the prompt with its longer reply, which is the longest sequence that a trainer makes."""
    return lengths[:, 0] + lengths[:, 1:].max(axis=1)


class Fit(NamedTuple):
    """`lengths` are the `part_lengths` once cut. The rest says of each document whether it is of no use, and why."""

    lengths: np.ndarray
    has_no_room: np.ndarray
    has_equal_sides: np.ndarray


def fit(documents: Documents, family: Family, limit: int | None) -> Fit:
    """Each reply is cut so that it fits `limit` together with the whole prompt."""
    lengths, none = part_lengths(documents), np.zeros(len(documents), bool)
    has_no_room = none
    if limit:
        room = limit - lengths[:, :1]
        lengths[:, 1:] = np.minimum(lengths[:, 1:], room.clip(0))
        has_no_room = room[:, 0] < (0 if family == "prompt" else 1)
    is_equal = _have_equal_sides(documents, lengths) & ~has_no_room if family == "preference" else none
    return Fit(lengths, has_no_room, is_equal)


def cut_to(documents: Documents, totals: np.ndarray) -> Documents:
    """Each cut to its number of tokens in `totals`. For a pair, that is the sum of the lengths that `fit` gave."""
    if np.array_equal(totals, documents.lengths):
        return documents
    return _cut_pairs(documents, totals) if is_paired(documents) else documents.take(np.arange(len(totals)), 0, totals)


def _cut_pairs(pairs: Documents, totals: np.ndarray) -> Documents:
    lengths = part_lengths(pairs)
    both = totals - lengths[:, 0]
    longest = np.maximum(both // 2, both - lengths[:, 1:].min(axis=1))
    lengths[:, 1:] = np.minimum(lengths[:, 1:], longest[:, None])
    cut = take_parts(pairs, (0, 1, 2), lengths)
    column = cut.details.schema.get_field_index(CHOSEN_LENGTH)
    details = cut.details.set_column(column, CHOSEN_LENGTH, pa.array(lengths[:, 1].astype(np.int32)))
    return Documents(cut.ids, cut.offsets, cut.labels, details)


def _have_equal_sides(pairs: Documents, lengths: np.ndarray) -> np.ndarray:
    """For each pair, whether its replies are the same once they are cut to `lengths`."""
    chosen = pairs.offsets[:-1] + lengths[:, 0]
    rejected = chosen + part_lengths(pairs)[:, 1]
    equal = lengths[:, 1] == lengths[:, 2]
    for at in np.flatnonzero(equal):
        first, second = (pairs.ids[start : start + lengths[at, 1]] for start in (chosen[at], rejected[at]))
        equal[at] = np.array_equal(first, second)
    return equal
