"""What sets a record apart from others, as far as a recipe is concerned."""

from collections.abc import Hashable, Iterator
from functools import lru_cache
from typing import Any

from pretok_dagster.reading.records import Record
from pretok_dagster.scaffold.guessing import names
from pretok_dagster.scaffold.guessing.fields import holds_of, is_empty, walk
from pretok_dagster.scaffold.guessing.turns import role_of, turns_in

Traits = frozenset[Hashable]

_TELLING_VALUES = {*names.VERDICTS, names.SPLIT}


def traits_of(record: Record) -> Traits:
    """Its fields and what they hold, its labels, and the roles and parts of its turns. A bad row has none."""
    if not isinstance(record.fields, dict):
        return frozenset()
    traits: set[Hashable] = set()
    for steps, value in walk(record.fields):
        holds = None if is_empty(value) else holds_of(value)
        traits.add((steps, holds))
        if turns := turns_in(value):
            traits.update((steps, *trait) for trait in _of_turns(turns))
        elif holds == "list":
            traits.add((steps, "several", len(value) > 1))
        elif isinstance(value, float | bool) and not _is_telling(steps[-1]):
            traits.add((steps, type(value).__name__))
        elif _is_telling(steps[-1]) and isinstance(value, str | int | float) and len(str(value)) < 16:
            traits.add((steps, "is", str(value)))
    return frozenset(traits)


@lru_cache(maxsize=1024)
def _is_telling(name: str | int) -> bool:
    return names.plain(str(name)) in _TELLING_VALUES


def _of_turns(turns: list[Any]) -> Iterator[tuple[Hashable, ...]]:
    yield "long", len(turns) > 3
    for position, turn in enumerate(turns):
        parts = tuple((key, _of_part(part)) for key, part in turn.items() if not is_empty(part))
        yield role_of(turn), position == 0, position == len(turns) - 1, parts


def _of_part(part: Any) -> Hashable:
    if isinstance(part, str):
        return "</think>" in part
    if isinstance(part, list):
        return len(part) > 1, frozenset(str(item.get("type")) for item in part if isinstance(item, dict))
    return bool(part) if isinstance(part, int | float) else None
