"""Where words start and end. The thresholds were tuned on spaCy's English words, so this splits much as spaCy does.

Text is cut at white space. Brackets, quotes and the like are then peeled off both ends of each piece, and what remains
is cut at some marks inside it, such as the hyphen of `well-known`. Each mark that is cut off is a word.
"""

import numpy as np

from pretok_dagster.attributes.rules.characters import (
    CLOSES,
    DIGIT,
    LETTER,
    LOWER,
    OPENS,
    QUOTE,
    SPACE,
    SYMBOL,
    UPPER,
    has,
)

MARGIN = " " * 6
"""The text must start and end with this, so that every mark has neighbours to look at."""

_ABBREVIATIONS = (
    "Mr Mrs Ms Dr Prof St Mt Jr Gen Gov Rep Rev Sen vs Inc Co Corp Ltd Bros Jan Feb Aug Sep Sept Oct Nov Dec Ph.D "
    "e.g i.e a.m p.m a b c d e f g h i j k l m n o p q r s t u v w x y z"
)
_ABBREVIATION_CODES = [int.from_bytes(written.encode()) for written in _ABBREVIATIONS.split()]


class _Marks:
    """The characters that are neither letters, digits nor spaces. Only at these can a piece be cut."""

    def __init__(self, points: np.ndarray, kinds: np.ndarray) -> None:
        self.at = at = np.flatnonzero(kinds & (SPACE | LETTER | DIGIT) == 0)
        self.point, self.point_before, self.point_after = points.take(at), points.take(at - 1), points.take(at + 1)
        self.kind, self.before, self.after = kinds.take(at), kinds.take(at - 1), kinds.take(at + 1)

    def among(self, characters: str) -> np.ndarray:
        return _among(self.point, characters)

    def between(self, before: int, after: int) -> np.ndarray:
        return has(self.before, before) & has(self.after, after)


def word_spans(points: np.ndarray, kinds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The index of each word's first character, and that after its last."""
    marks, is_space = _Marks(points, kinds), has(kinds, SPACE)
    is_dot = marks.among(".")
    continues_dots = is_dot & (marks.point_before == ord("."))
    in_ellipsis = continues_dots | (is_dot & (marks.point_after == ord(".")))
    opens = (has(marks.kind, OPENS) & ~(marks.among("+") & has(marks.after, DIGIT))) | in_ellipsis
    closes = has(marks.kind, CLOSES) | in_ellipsis | (marks.among("%+$€£") & has(marks.before, DIGIT))
    closes[_full_stops(marks, points, kinds)] = True
    leading = _reaches_space(marks.at, opens, has(marks.before, SPACE))
    trailing = _reaches_space(-marks.at[::-1], closes[::-1], has(marks.after, SPACE)[::-1])[::-1]
    inside = (_cuts_inside(marks) | in_ellipsis) & ~_in_url(marks, is_space)

    cut = np.zeros(len(points), bool)
    alone = marks.at[leading | trailing | inside]
    cut[alone] = cut[alone + 1] = True
    cut[marks.at[continues_dots]] = False
    cut[_contractions(marks, points, kinds)] = True
    cut[1:] |= is_space[1:] != is_space[:-1]
    edges = np.flatnonzero(cut)
    words = np.flatnonzero(~is_space.take(edges))
    return edges.take(words), edges.take(words + 1)


def _among(points: np.ndarray, characters: str) -> np.ndarray:
    return np.logical_or.reduce([points == ord(character) for character in characters])


def _reaches_space(at: np.ndarray, can_peel: np.ndarray, follows_space: np.ndarray) -> np.ndarray:
    """Whether a mark can be peeled, and so can all that stands between it and the space before it."""
    rows = np.flatnonzero(can_peel)
    starts_run = np.diff(at.take(rows), prepend=at[:1] - 2) != 1
    reaches = np.zeros(len(at), bool)
    reaches[rows] = follows_space.take(rows[starts_run]).take(np.cumsum(starts_run) - 1)
    return reaches


def _full_stops(marks: _Marks, points: np.ndarray, kinds: np.ndarray) -> np.ndarray:
    """Which marks are dots that may end a sentence, unlike those of `Mr.` and `U.S.`."""
    dots = np.flatnonzero(marks.among(".") & ~has(marks.after, LETTER | DIGIT))
    at, before = marks.at[dots], marks.before[dots]
    may_end = has(before, LOWER | DIGIT | CLOSES) | _among(points[at - 1], "%²-+")
    may_end |= has(before, UPPER) & has(kinds[at - 2], UPPER)
    # The word before each dot, as a number with a byte for each of its last five characters.
    code, in_word = np.zeros(len(at), np.int64), np.ones(len(at), bool)
    for back in range(1, 6):
        in_word &= ~has(kinds[at - back], SPACE | OPENS)
        code |= (np.minimum(points[at - back], 255) * in_word).astype(np.int64) << 8 * (back - 1)
    return dots[may_end & ~np.isin(code, _ABBREVIATION_CODES)]


def _cuts_inside(marks: _Marks) -> np.ndarray:
    """As in `and/or`, `a,b`, `1-2` and `end.Next`."""
    return (
        has(marks.kind, SYMBOL)
        | (marks.among("-–—~:<>=/") & marks.between(LETTER | DIGIT, LETTER))
        | (marks.among(",") & marks.between(LETTER, LETTER))
        | (marks.among("+-*^") & marks.between(DIGIT, DIGIT))
        | (marks.among(".") & marks.between(LOWER | QUOTE, UPPER | QUOTE))
    )


def _in_url(marks: _Marks, is_space: np.ndarray) -> np.ndarray:
    """Whether a mark stands in a piece that has `://`, which stays whole."""
    schemes = marks.at[marks.among("/") & (marks.point_before == ord(":")) & (marks.point_after == ord("/"))]
    if not len(schemes):
        return np.zeros(len(marks.at), bool)
    spaces = np.flatnonzero(is_space)
    after = np.unique(np.searchsorted(spaces, schemes))
    steps = np.zeros(len(marks.at) + 1, np.int8)
    steps[np.searchsorted(marks.at, spaces[after - 1])] += 1
    steps[np.searchsorted(marks.at, spaces[after])] -= 1
    return np.cumsum(steps[:-1], dtype=np.int8) > 0


def _contractions(marks: _Marks, points: np.ndarray, kinds: np.ndarray) -> np.ndarray:
    """Where the second words of `it's`, `we'll` and `don't` start."""
    at = marks.at[marks.among("'’") & marks.between(LETTER | DIGIT, LETTER)]

    def followed_by(*endings: str) -> np.ndarray:
        found = np.zeros(len(at), bool)
        for ending in endings:
            matches = [points[at + ahead] == ord(letter) for ahead, letter in enumerate(ending, 1)]
            found |= np.logical_and.reduce(matches) & ~has(kinds[at + len(ending) + 1], LETTER)
        return found

    negations = at[followed_by("t") & (points[at - 1] == ord("n"))]
    return np.concatenate([at[followed_by("s", "S", "d", "m", "ll", "re", "ve")], negations - 1])
