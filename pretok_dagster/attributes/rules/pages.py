"""Some pages, with what more than one set of rules measures on them. Each thing is measured once, when first needed."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa

from pretok_dagster.attributes.rules.characters import SPACE, UNSPACED, code_points, has, kinds_of
from pretok_dagster.attributes.rules.lines import Lines
from pretok_dagster.attributes.rules.words import COUNTS, Words, pieces_of


class Pages:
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

    @cached_property
    def lines(self) -> Lines:
        return Lines.split(self.as_arrow(), "\n")

    def as_arrow(self) -> pa.Array:
        # Arrow would leave a copy in UTF-8 inside each string that it is given.
        return pa.array(map(str.encode, self.texts), pa.string(), size=len(self.texts))

    def words(self, wanted: np.ndarray) -> list[tuple[np.ndarray, Words]]:
        """The words of at least the `wanted` pages, each with its pages' numbers. A long page gives its first piece."""
        if len(rows := np.flatnonzero(wanted & ~self._is_split)):
            pieces = [pieces_of(self.texts[row]) for row in rows]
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
