"""Some pages, with what more than one set of rules measures on them. Each thing is measured once, when first needed."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from pretok_dagster.attributes.rules.characters import SPACE, UNSPACED, code_points, has, kinds_of
from pretok_dagster.attributes.rules.lines import Lines
from pretok_dagster.attributes.rules.pieces import PIECE_CHARS, pieces_between, pieces_of
from pretok_dagster.attributes.rules.words import COUNTS, Words


class Pages:
    """`texts` is one of the groups that `in_groups` makes."""

    def __init__(self, texts: Sequence[str]) -> None:
        self.texts = texts
        self.chars = np.fromiter(map(len, texts), np.int64, len(texts))
        self._words: list[tuple[np.ndarray, Words]] = []
        self._is_split = np.zeros(len(texts), bool)
        self._counts = np.zeros((len(texts), len(COUNTS)), np.int64)

    @cached_property
    def is_spaced(self) -> np.ndarray:
        """False where the characters of scripts without spaces, such as Chinese, outnumber the spaces."""
        return np.array([text.isascii() or sum(map(_spaces_to_spare, pieces_of(text))) >= 0 for text in self.texts])

    def lines(self) -> Iterable[Lines]:
        """All the lines, in order. Those of a long page come in several parts."""
        if self.chars.sum() <= PIECE_CHARS:
            return [self._all_lines]
        return (Lines.split([piece]) for piece in pieces_between(self.texts[0], "\n"))

    @cached_property
    def _all_lines(self) -> Lines:
        return Lines.split(self.texts)

    def words(self, wanted: np.ndarray) -> list[tuple[np.ndarray, Words]]:
        """The words of at least the `wanted` pages, each with its pages' numbers. A long page gives its first piece."""
        if len(rows := np.flatnonzero(wanted & ~self._is_split)):
            pieces = [pieces_of(self.texts[row]) for row in rows.tolist()]
            words = Words(list(map(next, pieces)))
            self._words.append((rows, words))
            self._is_split[rows], self._counts[rows] = True, words.counts()
            for row, rest in zip(rows, pieces, strict=True):
                for piece in rest:
                    self._counts[row] += Words([piece]).counts()[0]
        return self._words

    def word_counts(self, wanted: np.ndarray) -> dict[str, np.ndarray]:
        """Each of `COUNTS`, over the whole of at least the `wanted` pages."""
        self.words(wanted)
        return dict(zip(COUNTS, self._counts.T, strict=True))


def _spaces_to_spare(text: str) -> int:
    points = code_points(text)
    if not (unspaced := np.count_nonzero(has(kinds_of(points[points > 0xDFF]), UNSPACED))):
        return text.count(" ")
    return int(np.count_nonzero(has(kinds_of(points), SPACE)) - unspaced)
