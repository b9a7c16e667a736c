"""The lines or the paragraphs of a page that repeat an earlier one."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
import xxhash

from pretok_dagster.attributes.rules.pieces import pieces_between

_LENGTH_BITS = 24
_LENGTH = (1 << _LENGTH_BITS) - 1

Split = Callable[[str], Iterable[str]]


def duplicates(texts: Sequence[str], wanted: np.ndarray, separator: str, split: Split) -> np.ndarray:
    """For the `wanted` texts, three rows: how many parts `split` finds, how many of them repeat, and their length."""
    counts = np.zeros((len(texts), 3), np.int64)
    for row in np.flatnonzero(wanted).tolist():
        counts[row] = _of_text(texts[row], separator, split)
    return counts.T


def _of_text(text: str, separator: str, split: Split) -> tuple[int, int, int]:
    count = repeats = chars = 0
    codes = bytearray()
    for piece in pieces_between(text, separator):
        distinct = set(parts := list(split(piece)))
        count += len(parts)
        if len(distinct) < len(parts):
            repeats += len(parts) - len(distinct)
            chars += sum(map(len, parts)) - sum(map(len, distinct))
        if len(piece) < len(text):
            codes += np.fromiter(map(_code, distinct), np.uint64, len(distinct)).data
    if not codes:
        return count, repeats, chars
    (ordered := np.frombuffer(codes, np.uint64)).sort()
    across_pieces = ordered[1:][ordered[1:] == ordered[:-1]]
    return count, repeats + len(across_pieces), chars + int((across_pieces & _LENGTH).sum())


def _code(part: str) -> int:
    """A hash that ends with the length. The parts of a very long page would not fit in memory as strings."""
    return xxhash.xxh3_64_intdigest(part.encode()) & ~_LENGTH | min(len(part), _LENGTH)
