"""Which rows `pretok show` prints, and what it says above each."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np

from pretok_dagster.building.workspace import Workspace
from pretok_dagster.core.errors import StoreError
from pretok_dagster.core.reasons import SUBSET, meaning
from pretok_dagster.inspecting.decoding import summary
from pretok_dagster.inspecting.selecting.dropped import dropped, require_reason
from pretok_dagster.inspecting.selecting.fields import with_fields
from pretok_dagster.inspecting.selecting.samples import (
    chosen,
    described,
    left_out_by,
    meeting,
    parse_where,
    picked,
    sample_at,
)
from pretok_dagster.inspecting.selecting.subset_rows import no_such_row
from pretok_dagster.inspecting.traced_rows import Row, choose_split, read_rows
from pretok_dagster.loading.views import View, tokens_behind
from pretok_dagster.store.manifest import Manifest

_LONGEST_VALUE, _LONGEST_FIELD = 80, 2000


class Shown(NamedTuple):
    """`notes` stand between its heading and its rows."""

    heading: str
    notes: Sequence[str] = ()
    rows: Sequence[Row] = ()

    @classmethod
    def of(cls, row: Row, split: str, *notes: str) -> Shown:
        return cls(f"Row {row.number} of {split}: {summary(row)}", notes, [row])


@dataclass(frozen=True)
class Wish:
    """With a `seed`, the `count` rows are drawn at random."""

    first: int
    count: int
    seed: int | None
    split: str | None
    where: Sequence[str]
    reason: str | None
    full: bool


def wished(workspace: Workspace, manifest: Manifest, wish: Wish) -> Iterator[Shown]:
    store, is_subset = workspace.store, manifest.kind == "subset"
    tokens = tokens_behind(store, manifest)
    if wish.reason:
        require_reason(store, tokens, wish.reason, *[SUBSET] * is_subset)
    if wish.reason and not (is_subset and wish.reason == SUBSET):
        if wish.where:
            raise StoreError("--where goes with --dropped only for what a subset left out: --dropped subset.")
        return _dropped(workspace, tokens, wish.reason, wish)
    split = choose_split(tokens, wish.split)
    if tokens.kind == "source":
        return _documents(workspace, View.of(store, manifest), split, wish)
    if wish.where:
        raise StoreError(f"The rows of {manifest.name!r} have no attributes. With --where, name a source or a subset.")
    if wish.seed is None:
        return (Shown.of(row, split) for row in islice(read_rows(store, manifest, split, wish.first), wish.count))
    rows = manifest.splits[split].rows
    numbers = sorted(np.random.default_rng(wish.seed).choice(rows, min(rows, wish.count), replace=False).tolist())
    return (Shown.of(next(read_rows(store, manifest, split, number)), split) for number in numbers)


def _documents(workspace: Workspace, view: View, split: str, wish: Wish) -> Iterator[Shown]:
    choice = None
    if wish.where:
        subset = parse_where(wish.where, view.manifest.subject)
        view = with_fields(workspace.recipe, view, subset.attributes, workspace.observer)
        choice = meeting(view.parent() if wish.reason else view, subset, workspace.executor)
    if wish.reason:
        choice = left_out_by(view, choice)
    found = picked(chosen(view, split, choice, wish.first), wish.count, wish.seed)
    if not (found or choice):
        raise no_such_row(view, split, wish.first)

    def shown(row: Row, values: dict[str, str | None], why: str | None) -> Shown:
        notes = [described(values, None if wish.full else _LONGEST_VALUE)] if values else []
        return Shown(f"Left out as {SUBSET}: {why}", notes, [row]) if why else Shown.of(row, split, *notes)

    return (shown(*sample_at(row, part, at)) for (row, part), at in found)


def _dropped(workspace: Workspace, manifest: Manifest, reason: str, wish: Wish) -> Iterator[Shown]:
    for gone in dropped(workspace, manifest, reason, wish.split, wish.count, wish.seed):
        notes = [described({name: text}, None if wish.full else _LONGEST_FIELD) for name, text in gone.fields.items()]
        notes += [described(gone.values, None if wish.full else _LONGEST_VALUE)] if gone.values else []
        yield Shown(
            f"{gone.place.short}, left out as {reason}: {gone.detail or meaning(reason)}", notes, gone.documents
        )
