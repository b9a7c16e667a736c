"""What each field of some records holds."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from statistics import median
from typing import Any, Literal

import jiter
import numpy as np

from pretok_dagster.reading.records import Fields, find
from pretok_dagster.records.field_types import as_bool
from pretok_dagster.scaffold.guessing.names import REASONINGS, has_word, last_step
from pretok_dagster.scaffold.guessing.turns import Turns, sort_of, turns_in

Holds = Literal[
    Turns, "whole numbers", "text", "number", "list", "object", "a list written out as text", "other",
    "true or false", "more than a label", "prose", "all the prose",
]  # fmt: skip
"""The last four are no value's own sort. `Survey.has` judges them over all the records."""

_DEEPEST = 4
_PROSE_WORDS = 5
_SHORT_CHARS = 20
_LABEL = re.compile(r"[\w.-]{0,20}")
_SETTINGS = {"", "on", "off", "true", "false", "none", "low", "medium", "high"}
_WRITTEN_TURNS = re.compile(r"""\[\s*\{\s*["'](role|content|from|value)["']\s*:""")
_WORD = re.compile(r"[^\s\u0e00-\u9fff]+|\S")  # In Thai, Chinese and Japanese a letter counts as one.


class Survey:
    """Of records, each with the number of records that it stands for. `is_whole` is false if some were not read.

    `values` has, by dotted name, the values that are not null. A list is surveyed by its first item, as `name.0`.
    `holds` is what most of a field's values are.
    """

    def __init__(self, weighted: Iterable[tuple[Fields, float]], is_whole: bool) -> None:
        self.is_whole = is_whole
        self.records: list[Fields] = []
        self.values: dict[str, list[Any]] = defaultdict(list)
        self.steps: dict[str, tuple[str | int, ...]] = {}
        self._weights: dict[str, float] = defaultdict(float)
        self._total = 0.0
        for record, weight in weighted:
            self.records.append(record)
            self._total += weight
            for steps, value in walk(record):
                name = ".".join(map(str, steps))
                self.steps.setdefault(name, steps)
                if not is_null(value):
                    self.values[name].append(value)
                    self._weights[name] += weight
        self.values = {name: self.values[name] for name in sorted(self.steps, key=self.depth)}
        self.holds = {name: _mostly(found) for name, found in self.values.items()}

    def depth(self, name: str) -> int:
        return len(self.steps[name])

    def has(self, name: str, sorts: tuple[Holds, ...]) -> bool:
        values = self.values[name]
        if "true or false" in sorts:
            return len(values) == len(self.records) and None not in map(as_bool, values)
        if self.holds[name] != "text":
            return self.holds[name] in sorts
        if "more than a label" in sorts:
            return not all(_LABEL.fullmatch(str(value)) for value in values)
        if "all the prose" in sorts:
            others = [one for one in self.values if one != name]
            is_flat = all(self.holds[one] in ("text", "number", "other") for one in others)
            return not others or (self.is_prose(name) and is_flat and not any(map(self.is_prose, others)))
        return "text" in sorts or ("prose" in sorts and self.is_prose(name))

    def is_usual(self, name: str) -> bool:
        return 2 * self._weights[name] > self._total

    def is_prose(self, name: str) -> bool:
        """Whether it holds text that is more than a label, an id or a URL."""
        texts = [text for text in self.values[name] if isinstance(text, str) and text]
        return bool(texts) and median(len(_WORD.findall(text[:200])) for text in texts) >= _PROSE_WORDS

    def has_prose(self, name: str) -> bool:
        """Whether it, or a field within it, is prose."""
        return any(self.is_prose(one) for one in self.values if one == name or one.startswith(f"{name}."))

    def is_reasoning(self, name: str) -> bool:
        """Unlike `reasoning: off` or `cot_type: math`."""
        if last_step(name) in REASONINGS and self.holds[name] == "text":
            return not {str(value).lower() for value in self.values[name]} <= _SETTINGS
        return has_word(name, REASONINGS) and self.has_prose(name)

    def is_filled(self, name: str) -> bool:
        return not all(map(is_empty, self.values.get(name, ())))

    def may_be_filled(self, name: str) -> bool:
        """A field that is empty in the records that were read may not be so in the others."""
        return self.is_filled(name) or not self.is_whole

    def long_lists(self, name: str) -> list[str]:
        """The lists on the way to this field that have more than their first item."""
        steps = self.steps[name]
        lists = (".".join(map(str, steps[:at])) for at, step in enumerate(steps) if step == 0)
        return [one for one in lists if any(isinstance(items, list) and items[1:] for items in self.values[one])]

    def beside(self, fields: Iterable[str], names: tuple[str, ...]) -> list[str]:
        """The fields with one of these names, in their order, at the top level or next to one of `fields`."""
        return named(names, self.neighbours(fields))

    def neighbours(self, fields: Iterable[str]) -> list[str]:
        paths = [self.steps[field] for field in fields]
        parents = {(), *(steps[:count] for steps in paths for count in range(len(steps)))}
        on_the_way = {*parents, *paths}
        return [name for name in self.values if self.steps[name][:-1] in parents and self.steps[name] not in on_the_way]

    def turns(self, name: str) -> list[list[dict[str, Any]]]:
        return list(filter(None, map(turns_in, self.values[name])))

    def is_packed(self, name: str) -> bool:
        """Whether its lists are saved as JSON text."""
        written = [find(record, name, None) for record in self.records]
        return any(value is not _unpacked(value) for value in written)

    def repeats(self, name: str, others: list[str]) -> bool:
        """Whether, in every record, its text is also in one of the other fields."""
        return all(self._repetitions(name, others))

    def is_layout_of(self, name: str, part: str) -> bool:
        """Whether it holds the text of `part` in most records, as the whole example that some model was given does."""
        is_named_so = last_step(name) in ("prompt", "inputs", "text")
        return is_named_so and 2 * sum(self._repetitions(part, [name])) > len(self.records)

    def _repetitions(self, name: str, others: list[str]) -> Iterator[bool]:
        for record in self.records:
            there = [text for other in others for text in _texts(find(record, other, None))]
            parts = _texts(find(record, name, None))
            yield all(any(_is_within(part.strip(), text) for text in there) for part in parts)


def named(names: tuple[str, ...], fields: Iterable[str]) -> list[str]:
    """The fields with one of these names, in the order of the names."""
    fitting = (field for field in fields if last_step(field) in names)
    return sorted(fitting, key=lambda field: names.index(last_step(field)))


def walk(holder: Any, steps: tuple[str | int, ...] = ()) -> Iterator[tuple[tuple[str | int, ...], Any]]:
    """Each field, with the steps that lead to it."""
    entries = [(str(key), item) for key, item in holder.items()] if isinstance(holder, dict) else [(0, holder[0])]
    for step, written in entries:
        value, here = _unpacked(written), (*steps, step)
        yield here, value
        if len(here) < _DEEPEST and holds_of(value) in ("object", "list") and len(value):
            yield from walk(value, here)


def holds_of(value: Any) -> Holds:
    if isinstance(value, str):
        return "a list written out as text" if _WRITTEN_TURNS.match(value) else "text"
    if turns := turns_in(value):
        return sort_of(turns)
    if isinstance(value, dict):
        return "object"
    if isinstance(value, list | np.ndarray) and len(value) and all(map(_is_whole, value[:20])):
        return "whole numbers"
    if isinstance(value, list):
        return "list"
    return "number" if isinstance(value, int | float) and not isinstance(value, bool) else "other"


def is_null(value: Any) -> bool:
    """pandas writes NaN for it."""
    return value is None or (isinstance(value, float) and value != value)


def is_empty(value: Any) -> bool:
    return is_null(value) or (isinstance(value, str | list | dict | np.ndarray) and not len(value))


def _mostly(values: list[Any]) -> Holds:
    counts = Counter(map(holds_of, [value for value in values if not is_empty(value)] or values))
    return counts.most_common(1)[0][0] if counts else "other"


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
    elif isinstance(value, str | int | float) and not is_empty(value):
        yield str(value)


def _is_within(part: str, text: str) -> bool:
    """A short part must stand as words of its own: `x` is not in `fox`."""
    if len(part) > _SHORT_CHARS or part not in text:
        return part in text
    return bool(re.search(rf"(?<![A-Za-z0-9]){re.escape(part)}(?![A-Za-z0-9])", text))


def _unpacked(value: Any) -> Any:
    """A table's cell holds a list as JSON."""
    if isinstance(value, str) and value.startswith("["):
        with suppress(ValueError):
            if turns_in(parsed := jiter.from_json(value.encode())) or holds_of(parsed) == "whole numbers":
                return parsed
    return value


def _is_whole(item: Any) -> bool:
    if isinstance(item, float | np.floating):
        return float(item).is_integer()
    return isinstance(item, int | np.integer | np.bool_)
