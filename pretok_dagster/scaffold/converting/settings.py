"""A trainer's config file: values of a checked type, and the name and line of each for messages."""

import json
import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from pretok_dagster.core.errors import DataError
from pretok_dagster.core.safe_text import printable, redact

MOST_BYTES = 2**22
_MOST_VALUES = 200_000
_SHOWN_CHARS = 60


class Unconvertible(Exception):
    """Any recipe would train something else than the config does. The message names the setting."""


class _Mapping(dict[str, Any]):
    lines: dict[str, int]


class _Loader(yaml.SafeLoader):
    """Remembers the line of each key. Dates stay text."""


def _construct_mapping(loader: _Loader, node: yaml.MappingNode) -> _Mapping:
    mapping = _Mapping((str(key), value) for key, value in loader.construct_mapping(node, deep=True).items())
    mapping.lines = {str(key.value): key.start_mark.line + 1 for key, _ in node.value}
    return mapping


_Loader.add_constructor("tag:yaml.org,2002:map", _construct_mapping)
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)


class Settings:
    """One mapping of a config. A key that is null counts as not given. It knows which keys were asked for."""

    def __init__(self, values: dict[str, Any], file: Path, prefix: str = "") -> None:
        self.values, self.file, self._prefix = values, file, prefix
        self._asked: set[str] = set()

    @classmethod
    def read(cls, file: Path) -> "Settings":
        values = _parse(file)
        if not isinstance(values, dict):
            raise _fault(file, "expected a mapping of settings.")
        return cls(values, file)

    def get(self, key: str) -> Any:
        self._asked.add(key)
        return self.values.get(key)

    def text(self, key: str, default: str = "") -> str:
        value = self.get(key)
        if isinstance(value, bool | list | dict):
            raise self.refusal(key, "Expected text.")
        return default if value is None else str(value)

    def texts(self, key: str, separator: str | None = None) -> list[str]:
        value = self.get(key)
        if isinstance(value, str) and separator:
            return [part.strip() for part in value.split(separator) if part.strip()]
        items = value if isinstance(value, list) else [] if value is None else [value]
        if not all(isinstance(item, str | int | float) for item in items):
            raise self.refusal(key, "Expected a list of words.")
        return list(map(str, items))

    def number(self, key: str, default: float = 0) -> float:
        """YAML takes `1e-2` for text, and the trainers for a number."""
        value = self.get(key)
        try:
            number = default if value is None or value is False else float(value)
        except (TypeError, ValueError, OverflowError):
            number = math.nan
        if not 0 <= number < math.inf:
            raise self.refusal(key, "Expected a number that is not negative.")
        return number

    def section(self, key: str) -> "Settings":
        value = self.get(key) or {}
        if not isinstance(value, dict):
            raise self.refusal(key, "Expected a mapping.")
        return Settings(value, self.file, f"{self._prefix}{key}.")

    def sections(self, key: str) -> list["Settings"]:
        """Of a list of datasets. One that is only text is a `path`."""
        value = self.get(key) or []
        items: list[Any] = [
            {"path": one} if isinstance(one, str) else one for one in (value if type(value) is list else [value])
        ]
        if not all(isinstance(item, dict) for item in items):
            raise self.refusal(key, "Expected a list of datasets.")
        return [Settings(item, self.file, f"{self._prefix}{key}[{at}].") for at, item in enumerate(items)]

    def unasked(self) -> list[str]:
        return [key for key, value in self.values.items() if value and key not in self._asked]

    def about(self, key: str, why: str, with_value: bool = True) -> str:
        value = self.values.get(key) if with_value else None
        shown = redact(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str))
        shown = " ".join(shown[:_SHOWN_CHARS].split()) + "…" * (len(shown) > _SHOWN_CHARS)
        line = getattr(self.values, "lines", {}).get(key)
        place = f"{self.file.name}, line {line}" if line else self.file.name
        return f"`{self._prefix}{key}{'' if value is None else f': {shown}'}` ({place}). {why}"

    def refusal(self, key: str, why: str) -> Unconvertible:
        return Unconvertible(self.about(key, why))


def _parse(file: Path) -> Any:
    try:
        if os.path.getsize(file) > MOST_BYTES:
            raise _fault(file, "it is over 4 MiB, which is too large for a config.")
        text = file.read_text("utf-8-sig")
        values = json.loads(text) if file.suffix == ".json" else yaml.load(text, _Loader)
        if any(count > _MOST_VALUES for count, _ in enumerate(_values_within(values))):
            raise _fault(file, "with its aliases expanded, it is too large for a config.")
        return values
    except OSError as error:
        raise _fault(file, f"{error.strerror}.") from None
    except json.JSONDecodeError as error:
        raise _fault(file, f"not valid JSON: {error.msg}.", error.lineno) from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else None
        raise _fault(file, f"not valid YAML: {error.problem}.", line) from None
    except (ValueError, yaml.YAMLError, RecursionError):
        raise _fault(file, "it cannot be read as YAML or JSON in UTF-8.") from None


def _values_within(value: Any) -> Iterator[Any]:
    yield value
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _values_within(item)


def _fault(file: Path, why: str, line: int | None = None) -> DataError:
    return DataError(printable(f"--from: {file}{f', line {line}' if line else ''}: {why}"))
