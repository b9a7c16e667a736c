"""Whether a field meets what `where` asks of it."""

import json
import re
from contextlib import suppress

import numpy as np

from pretok_dagster.core.errors import BadRow
from pretok_dagster.core.safe_text import quote
from pretok_dagster.reading.records import as_text
from pretok_dagster.recipe.sources.conditions import Comparison, Condition

_INTEGER = re.compile(r"\s*[-+]?\d{1,100}\s*")
_LOCAL_NUMBER = re.compile(r"\s*[-+]?\d[\d.]*[,' \u00a0][\d,.' \u00a0]*\d\s*")
_WHOLE_FLOAT = re.compile(r"-?\d+\.0")
_LARGEST_FLOAT32 = float(np.finfo(np.float32).max)


class FieldFilter:
    """Fields come as text, so a number in a CSV cell passes just as it would in JSON."""

    def __init__(self, path: str, wanted: list[str | None] | Comparison) -> None:
        self._path = path
        self._allowed = set(wanted) if isinstance(wanted, list) else None
        self._min = self._max = self._pattern = self._opposite = None
        if isinstance(wanted, Comparison):
            self._min, self._max = wanted.min, wanted.max
            self._pattern = None if wanted.matches is None else re.compile(wanted.matches)
        if isinstance(wanted, Condition) and wanted.not_ is not None:
            self._opposite = FieldFilter(path, wanted.not_)

    def objection(self, value: str | None) -> str | None:
        """None if the value passes. Raises `BadRow` for a number that can be read in two ways."""
        if self._allowed is not None:
            return None if value in self._allowed else f"`{self._path}` is not one of the allowed values."
        if self._opposite and any(map(self._opposite._recognises, _with_items(value))):
            return self._saying(value, "which `not` rules out")
        if (self._min is not None or self._max is not None) and (why := self._out_of_bounds(value)):
            return self._saying(value, why)
        if self._pattern and (value is None or not self._pattern.search(value)):
            return self._saying(value, "which lacks the pattern of `matches`")
        return None

    @property
    def is_only_bounds(self) -> bool:
        return self._allowed is None and not (self._pattern or self._opposite)

    def within_bounds(self, numbers: np.ndarray) -> np.ndarray:
        """`objection` for many numbers at once, where it `is_only_bounds`. NaN stands for null."""
        passes = np.ones(len(numbers), bool)
        for bound, compare in ((self._min, np.greater_equal), (self._max, np.less_equal)):
            if bound is not None:
                in_32_bits = float(np.float32(bound)) if abs(bound) <= _LARGEST_FLOAT32 else bound
                passes &= compare(numbers, float(bound)) | (numbers == in_32_bits)
        return passes

    def accepts(self, value: str | None, may_be_float: bool) -> bool:
        """A column of floats does not tell 3 from 3.0."""
        spellings = [value, f"{value}.0"] if may_be_float and _INTEGER.fullmatch(value or "") else [value]
        return (all if self._allowed is None else any)(not self.objection(one) for one in spellings)

    def _recognises(self, value: str | None) -> bool:
        """For `not`, which is generous: a value that it misses would be trained on, with no count to show it."""
        return not self.objection(value) or (self._allowed is not None and _respelled(value) in self._allowed)

    def _saying(self, value: str | None, why: str) -> str:
        return f"`{self._path}` is {'null' if value is None else quote(value)}, {why}."

    def _out_of_bounds(self, value: str | None) -> str | None:
        number = self._number(value or "")
        if number is None:
            return "which is no number"
        if self._min is not None and number < self._min and not _is_float32_of(self._min, number):
            return f"below `min` ({self._min})"
        if self._max is not None and number > self._max and not _is_float32_of(self._max, number):
            return f"above `max` ({self._max})"
        return None

    def _number(self, text: str) -> float | None:
        try:
            number = int(text) if _INTEGER.fullmatch(text) else float(text)
        except ValueError:
            if _LOCAL_NUMBER.fullmatch(text):
                raise BadRow(self._saying(text, "but `where` compares numbers written like 1234.5")) from None
            return None
        return number if number == number else None


def _with_items(value: str | None) -> list[str | None]:
    if value and value.startswith("["):
        with suppress(ValueError, RecursionError):
            return [value, *map(as_text, json.loads(value))]
    return [value]


def _respelled(value: str | None) -> str | None:
    """pandas writes true as True, and 3 as 3.0 in a column that has gaps."""
    if value in ("True", "False", "TRUE", "FALSE"):
        return value.lower()
    return value.removesuffix(".0") if value and _WHOLE_FLOAT.fullmatch(value) else value


def _is_float32_of(bound: float, number: float) -> bool:
    """Scores are often stored in 32 bits, where 0.9 comes out as 0.89999998 and must still meet `min: 0.9`."""
    return isinstance(number, float) and abs(bound) <= _LARGEST_FLOAT32 and float(np.float32(bound)) == number
