"""The documents of a source or a subset that `pretok show` picks, each with the values of its attributes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
from pydantic import ValidationError

from pretok_dagster.attributes.values import as_texts
from pretok_dagster.core.errors import RecipeError, StoreError
from pretok_dagster.core.safe_text import printable
from pretok_dagster.core.schema import TRAIN
from pretok_dagster.curation.subsets import Chunk, Rule, find_bounds
from pretok_dagster.executor.base import Executor
from pretok_dagster.inspecting.traced_rows import Row, part_rows
from pretok_dagster.loading.views import PartView, View
from pretok_dagster.recipe.attributes import Subset
from pretok_dagster.recipe.explaining import explain
from pretok_dagster.recipe.yaml_text import YamlText
from pretok_dagster.store.attributes import ShardValues, attributes_folder, verdicts_folder
from pretok_dagster.store.shards import ShardUse

T = TypeVar("T")
Choice = Callable[[PartView], np.ndarray]
"""Says for each document of a part whether it is wanted."""
_RECORDS_PER_CHUNK = 2**18


class Sample(NamedTuple):
    """`why` is what a subset has against it."""

    row: Row
    values: dict[str, str | None]
    why: str | None


def parse_where(written: Iterable[str], name: str) -> Subset:
    """Conditions from the command line, as a subset of `name`."""
    text, where = YamlText("--where"), dict[str, object]()
    for one in written:
        if not isinstance(parsed := text.parse(one), dict) or parsed.keys() & where.keys():
            raise RecipeError("--where takes each field once, with its condition, as in 'edu: {min: 2.9, max: 3.1}'.")
        where |= parsed
    try:
        return Subset.model_validate({"source": name, "where": where})
    except ValidationError as error:
        fault = error.errors()[0]
        said = explain({**fault, "loc": ("subsets", name, *fault["loc"])}, text)[1]
        raise RecipeError(printable(f"--where {''.join(map(str, fault['loc'][1:2]))}: {said}")) from None


def meeting(view: View, subset: Subset, executor: Executor) -> Choice:
    """The documents that such a subset of the view would have."""
    wholes, before = {}, 0
    for place, use in view.attributes[subset.attributes[0]].items():
        folders = {name: attributes_folder(view.store, view.attributes[name][place].key) for name in subset.attributes}
        wholes[place] = Chunk(
            *place, 0, use.rows, before, folders, view.verdicts and verdicts_folder(view.verdicts, *place)
        )
        before += use.rows * (use.split == TRAIN)
    chunks = [
        replace(whole, first=first, end=min(first + _RECORDS_PER_CHUNK, whole.end))
        for whole in wholes.values()
        for first in range(0, whole.end, _RECORDS_PER_CHUNK)
    ]
    rule, opened = Rule("--where", subset, find_bounds(executor, subset, chunks)), dict[ShardUse, ShardValues]()

    def choose(part: PartView) -> np.ndarray:
        if (use := part.use) not in opened:
            opened.clear()
            opened[use] = ShardValues(view.store, use.key, use.file, _Verdicts(rule, wholes[use.split, use.file]))
        return opened[use].of(part.part, part.index)["kept"].to_numpy()

    return choose


@dataclass(frozen=True)
class _Verdicts:
    """Those of a rule on one file. They are worked out as they are read."""

    rule: Rule
    whole: Chunk

    def __len__(self) -> int:
        return self.whole.end

    def read(self, first: int, end: int) -> pa.Table:
        chunk = replace(self.whole, first=first, end=end)
        return self.rule.verdicts(chunk, chunk.inherited())


def left_out_by(view: View, also: Choice | None) -> Choice:
    """The documents that a subset's parent has, and it has not."""
    parent = view.parent()

    def choose(part: PartView) -> np.ndarray:
        above = part.verdicts_of(parent)
        return ~part.is_kept & (above is None or above["kept"].to_numpy()) & (also is None or also(part))

    return choose


def chosen(
    view: View, split: str, choice: Choice | None, first: int = 0
) -> Iterator[tuple[tuple[int, PartView], np.ndarray]]:
    """Each part with its first row, and the positions in it of the wanted documents from row `first` on."""
    for row, part in view.numbered(split):
        if row + part.count > first or not first:
            is_wanted = (choice(part) if choice else part.is_kept) & (
                row + part.is_kept.cumsum() > first if first else True
            )
            # A copy, which holds nothing that was read.
            yield (row, replace(part)), np.flatnonzero(is_wanted)


def picked(candidates: Iterable[tuple[T, np.ndarray]], count: int, seed: int | None) -> list[tuple[T, int]]:
    """Of some numbers, each with its owner: the first few or, with a seed, any few with equal chances. In order."""
    found: list[tuple[float, int, int, T]] = []
    chance = np.random.default_rng(seed)
    for order, (owner, numbers) in enumerate(candidates):
        keys = np.zeros(len(numbers)) if seed is None else chance.random(len(numbers))
        found += [(keys[at], order, int(numbers[at]), owner) for at in keys.argsort(kind="stable")[:count]]
        found = sorted(found, key=lambda one: one[:3])[:count]
        if seed is None and len(found) == count:
            break
    return [(owner, number) for _, _, number, owner in sorted(found, key=lambda one: one[1:3])]


def sample_at(row: int, part: PartView, at: int) -> Sample:
    """`row` is that of the part's first document."""
    part = replace(part)
    document = next(part_rows(part.view.store, part.view.source.subject, part.use, part.part, at))
    why = None if part.verdicts is None else part.verdicts["why"][at].as_py()
    return Sample(replace(document, number=row + int(part.is_kept[:at].sum())), values_at(part, at), why)


def values_at(part: PartView, at: int) -> dict[str, str | None]:
    values = {}
    for name in part.view.attributes:
        # A build that stopped may have left an attribute behind its source, whose text can still be shown.
        with suppress(StoreError):
            value = part.values(name).slice(at, 1)
            is_float = pa.types.is_floating(value.type) and not value.null_count
            values[name] = f"{value[0].as_py():.6g}" if is_float else as_texts(value)[0].as_py()
    return values


def described(values: Mapping[str, str | None], most: int | None) -> str:
    def shown(value: str | None) -> str:
        return "null" if value is None else value if most is None or len(value) <= most else f"{value[: most - 1]}…"

    return "  ".join(f"{name}: {shown(value)}" for name, value in values.items())
