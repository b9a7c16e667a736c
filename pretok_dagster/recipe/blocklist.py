"""The file that `blocklist` names, and the lock beside it. No error quotes an entry, as errors go into logs."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from pretok_dagster.core.errors import RecipeError
from pretok_dagster.core.keys import checksum, key_of
from pretok_dagster.recipe.lock import write_json
from pretok_dagster.recipe.model import Recipe

_LOCK_VERSION = 1
_SHAPES = "expected `- {text: …}`, `- {field: …, equals: …}` or `- {field: …, domain: …}`"

Locked = dict[str, dict[str, str]]
"""By the key of an entry: the content hash of each record that it has matched, and that record's signature."""


class BlockEntry(NamedTuple):
    """`test` is `text`, `equals` or `domain`. `field` is empty for the first."""

    test: str
    field: str
    value: str
    line: int = 0

    @property
    def key(self) -> str:
        return checksum(f"{self.test}\0{self.field}\0{self.value}".encode())[:16]

    def __str__(self) -> str:
        written = {**({"field": self.field} if self.field else {}), self.test: self.value}
        return "{" + ", ".join(f"{key}: {json.dumps(text, ensure_ascii=False)}" for key, text in written.items()) + "}"


@dataclass(frozen=True)
class Blocklist:
    """`entries` are by their keys."""

    path: Path
    entries: dict[str, BlockEntry] = field(repr=False)

    @classmethod
    def of(cls, recipe: Recipe) -> Blocklist:
        path = blocklist_path(recipe)
        try:
            return _parsed(path, path.read_bytes())
        except OSError as error:
            raise RecipeError(f"Cannot read the blocklist {path}: {error.strerror}.") from None

    @cached_property
    def key(self) -> str:
        """The order of the entries plays no part."""
        return key_of(sorted(self.entries))[:16]

    @property
    def lock_path(self) -> Path:
        return self.path.with_suffix(".lock")

    def place_of(self, key: str) -> str:
        return f"{self.path.name}, line {self.entries[key].line}"

    def read_lock(self) -> Locked:
        try:
            written = json.loads(self.lock_path.read_text("utf-8-sig"))
            if written["version"] == _LOCK_VERSION:
                return {
                    key: {bytes.fromhex(content).hex(): signature for content, signature in records.items()}
                    for key, records in written["entries"].items()
                }
        except FileNotFoundError:
            return {}
        except OSError as error:
            raise RecipeError(f"Cannot read {self.lock_path}: {error.strerror}.") from None
        except (ValueError, LookupError, TypeError, AttributeError):
            pass
        raise RecipeError(
            f"{self.lock_path} is not a blocklist's lock of this pretok. Restore it. Deleting it forgets the blocked "
            "records whose files are gone, and so lets their copies in."
        )

    def write_lock(self, locked: Locked) -> None:
        write_json(self.lock_path, {"version": _LOCK_VERSION, "entries": locked})


def blocklist_path(recipe: Recipe) -> Path:
    return Path(recipe.locate(str(recipe.blocklist)).url)


@lru_cache(maxsize=1)
def _parsed(path: Path, data: bytes) -> Blocklist:
    """The UI asks every few seconds."""
    try:
        return Blocklist(path, {entry.key: entry for entry in _entries(path, data)})
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise _fault(path, line, "not valid YAML. Check its quotes and brackets") from None
    except yaml.YAMLError:
        raise RecipeError(f"{path} is not UTF-8 text, or has a control character. Save it as UTF-8.") from None


def _entries(path: Path, data: bytes) -> Iterator[BlockEntry]:
    """From the parser's events, since a tree of a long list takes several times as long. Every value is text."""
    depth, line, words = 0, 1, list[str]()
    events: Iterator[Any] = yaml.parse(data, yaml.CBaseLoader)
    for event in events:
        kind = type(event)
        if kind is yaml.ScalarEvent and depth == 2:
            words.append(event.value)
        elif kind is yaml.MappingStartEvent and depth == 1:
            depth, line, words = 2, event.start_mark.line + 1, []
        elif kind is yaml.MappingEndEvent:
            depth = 1
            yield _entry(path, line, words)
        elif (kind is yaml.SequenceStartEvent and not depth) or kind is yaml.SequenceEndEvent:
            depth = 1 - depth
        elif isinstance(event, yaml.NodeEvent) and (depth or getattr(event, "value", True)):
            raise _fault(path, event.start_mark.line + 1 if event.start_mark else 1, _SHAPES)


def _entry(path: Path, line: int, words: list[str]) -> BlockEntry:
    written = dict(zip(words[::2], words[1::2], strict=True))
    if sorted(words[::2]) not in (["text"], ["equals", "field"], ["domain", "field"]):
        raise _fault(path, line, f"{_SHAPES}. Put quotes around a value that holds a comma")
    if not all(map(str.strip, written.values())):
        raise _fault(path, line, "a value is empty")
    name = written.pop("field", "")
    [(test, value)] = written.items()
    if test == "domain" and not all(part.replace("-", "").replace("_", "").isalnum() for part in value.split(".")):
        raise _fault(path, line, "write a domain alone, such as example.net. It stands for its subdomains too")
    return BlockEntry(test, name, value, line)


def _fault(path: Path, line: int, message: str) -> RecipeError:
    return RecipeError(f"{path}, line {line}: {message}.")
