"""Finding any of many phrases in a text, whatever its case and its runs of white space.

Folding a text is slow, so a first look takes its *outline*: its bytes with ASCII in lower case and ASCII white space
left out. Only a text whose outline has that of a phrase, or a character that folds into one's, gets a second look.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from functools import cache, cached_property

from ahocorasick_rs import BytesAhoCorasick, MatchKind

_LOWER = bytes(range(256)).lower()
_SPACES = bytes(point for point in range(128) if chr(point).isspace())
_LAST_CASED = 0x1F000


def fold(text: str) -> str:
    return " ".join(text.casefold().split())


def outline(data: bytes) -> bytes:
    return data.translate(_LOWER, _SPACES)


@cache
def _changed_by_folding() -> list[str]:
    return [one for one in map(chr, range(128, _LAST_CASED)) if one.casefold() != one or one.isspace()]


class Phrases:
    """Each phrase comes with a name, which several may share."""

    def __init__(self, phrases: Iterable[tuple[str, str]]) -> None:
        names = defaultdict(list)
        for name, phrase in phrases:
            if folded := fold(phrase):
                names[folded].append(name)
        self._phrases = [phrase.encode(errors="replace") for phrase in names]
        self._names = list(names.values())
        letters = set("".join(names))
        unfolded = (one for one in _changed_by_folding() if not letters.isdisjoint(fold(one) or " "))
        patterns = [*map(outline, self._phrases), *map(str.encode, unfolded)]
        self._first_look = BytesAhoCorasick(patterns, MatchKind.LeftmostFirst) if names else None

    def __bool__(self) -> bool:
        return bool(self._phrases)

    def may_be_in(self, its_outline: bytes | memoryview) -> bool:
        """Parts of the outline may have been folded already."""
        return self._first_look is not None and bool(self._first_look.find_matches_as_indexes(its_outline))

    def within(self, text: str) -> set[str]:
        """The names of those that it holds."""
        if not (self._phrases and self.may_be_in(outline(text.encode(errors="replace")))):
            return set()
        found = self._second_look.find_matches_as_indexes(fold(text).encode(errors="replace"), overlapping=True)
        return {name for number in {match[0] for match in found} for name in self._names[number]}

    @cached_property
    def _second_look(self) -> BytesAhoCorasick:
        return BytesAhoCorasick(self._phrases)
