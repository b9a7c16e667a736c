"""Which entries of a blocklist a record matches. `pretok find` asks with a list of one."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

import jiter
import numpy as np

from pretok_dagster.core.errors import Dropped
from pretok_dagster.reading.records import Fields, as_text, find
from pretok_dagster.recipe.blocklist import BlockEntry
from pretok_dagster.records.chats.conversation import strings_in
from pretok_dagster.records.content import Words
from pretok_dagster.records.phrases import Phrases, fold

_HOST = re.compile(r"(?:[a-z][a-z0-9+.-]*:)?(?://)(?:[^/?#\\]*@)?([^/?#:\\ ]*)|(?:[^/?#]*@)?([^/?#: ]*)")
_SHORTEST_QUOTED = 8
"""A shorter value of a field turns up in any text by chance."""


@dataclass(frozen=True)
class Wanted:
    """Some entries, in the form in which they travel to workers. They never pass through the store."""

    _packed: bytes = field(repr=False)

    @classmethod
    def of(cls, entries: Mapping[str, BlockEntry]) -> Wanted:
        return cls(json.dumps([(key, *entry[:3]) for key, entry in entries.items()]).encode())

    @property
    def matcher(self) -> Matcher:
        """A process makes it once."""
        return _matcher(self._packed)


@lru_cache(maxsize=1)
def _matcher(packed: bytes) -> Matcher:
    return Matcher(json.loads(packed))


class Matcher:
    """Its methods give the keys of the entries that match."""

    def __init__(self, entries: Iterable[tuple[str, str, str, str]]) -> None:
        self.texts: list[tuple[str, str]] = []
        self._values: dict[str, dict[tuple[str, str], list[str]]] = defaultdict(dict)
        for key, test, path, value in entries:
            if test == "text":
                self.texts.append((key, value))
            else:
                spelled = _ascii_host(fold(value)) if test == "domain" else fold(value)
                self._values[path].setdefault((test, spelled), []).append(key)
        self.fields = list(self._values)

    @cached_property
    def phrases(self) -> Phrases:
        return Phrases(self.texts)

    def in_record(self, fields: Fields | Dropped) -> set[str]:
        """A record that could not be read is known only by what its fault quotes of it."""
        if isinstance(fields, Dropped):
            return self.quoted_in(fields.detail) if fields.detail else set()
        found = self.phrases.within("\0".join(strings_in(fields, keys=False))) if self.texts else set()
        return found | self.in_fields(fields) if self.fields else found

    def in_fields(self, fields: Fields) -> set[str]:
        return {key for path in self.fields for key in self.in_field(path, find(fields, path, None))}

    def in_field(self, path: str, value: Any) -> set[str]:
        """A list matches by any of its items."""
        if not (known := self._values.get(path)):
            return set()
        return {key for text in _spellings(value) for test in _tests(fold(text)) for key in known.get(test, ())}

    def in_words(self, words: Words) -> set[str]:
        """A template may join fields into a phrase, and a phrase may run from a prompt into its completion."""
        return self.phrases.within("\0".join(["".join(words.said), *words.frame]))

    def quoted_in(self, message: str) -> set[str]:
        """For text that has no fields, and may quote a value of one."""
        return self._quotable.within(message)

    @cached_property
    def _quotable(self) -> Phrases:
        values = (
            (key, value)
            for known in self._values.values()
            for (_, value), keys in known.items()
            for key in keys
            if len(value) >= _SHORTEST_QUOTED
        )
        return Phrases([*self.texts, *values]) if self.fields else self.phrases


def _spellings(value: Any) -> Iterator[str]:
    if isinstance(value, str) and value.startswith("["):  # A CSV cell or a kept field holds its list as JSON.
        yield value
        with suppress(ValueError):
            yield from _spellings(jiter.from_json(value.encode()))
    elif isinstance(value, list | np.ndarray):
        for item in value if isinstance(value, list) else value.tolist():
            yield from _spellings(item)
    elif (text := as_text(value)) is not None:
        yield text
        if isinstance(value, float) and value.is_integer():  # pandas writes 3 as 3.0 in a column that has gaps.
            yield str(int(value))


def _tests(folded: str) -> Iterator[tuple[str, str]]:
    """Every entry that a value would meet. It may be a URL, a host or an e-mail address."""
    yield "equals", folded
    found = _HOST.match(folded)
    host = _ascii_host(found[1] or found[2] or "") if found else ""
    while host:
        yield "domain", host
        host = host.partition(".")[2]


def _ascii_host(host: str) -> str:
    with suppress(UnicodeError):
        host = host if host.isascii() else host.encode("idna").decode()
    return host.rstrip(".")
