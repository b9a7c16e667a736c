"""Runs of words that occur more than once in a text."""

import numpy as np

from pretok_dagster.attributes.rules.words import Words

_BITS = 21
_LOW = (1 << _BITS) - 1


class Repeats:
    """The runs of `n` words that occur more than once in their text. It starts with single words.

    A run repeats only if the run without its last word does, so each step has less to sort. `_at` has the index of
    each run's first word, and `_ids` a number that equal runs share. Equal runs stand together, in the text's order.
    """

    def __init__(self, words: Words) -> None:
        self.n = 1
        self._words, self._text_of = words, words.text_of_each()
        self._ends_text = np.zeros(len(words.ids) + 1, bool)
        self._ends_text[words.bounds] = True
        self._at, self._ids = np.arange(len(words.ids)), words.ids.astype(np.int64)

    def lengthen(self, wanted: np.ndarray) -> None:
        """Goes on to runs of one more word, in the `wanted` texts."""
        at, ids = self._at, self._ids
        rows = np.flatnonzero(wanted.take(self._text_of.take(at)) & ~self._ends_text.take(at + self.n))
        at = at.take(rows)
        keys = (ids.take(rows) << _BITS | self._words.ids.take(at + self.n)) << _BITS | at
        keys.sort()
        at, runs = keys & _LOW, keys >> _BITS
        texts = self._text_of.take(at)
        is_new = np.ones(len(at) + 1, bool)
        is_new[1:-1] = (runs[1:] != runs[:-1]) | (texts[1:] != texts[:-1])
        rows = np.flatnonzero(~(is_new[:-1] & is_new[1:]))
        self._is_first = is_new.take(rows)
        self._at, self._ids = at.take(rows), np.cumsum(self._is_first)
        self.n += 1

    def top_share(self) -> np.ndarray:
        """For each text, the share of its characters in its commonest run. Of several, the earliest counts."""
        words = self._words
        firsts = np.flatnonzero(self._is_first)
        at, counts = self._at.take(firsts), np.diff(firsts, append=len(self._at))
        best = 1 << _BITS | (_LOW - words.bounds[:-1])
        np.maximum.at(best, self._text_of.take(at), counts << _BITS | (_LOW - at))
        fits = np.diff(words.bounds) >= self.n
        shares, best = np.zeros(len(fits)), best[fits]
        shares[fits] = (self._chars(_LOW - (best & _LOW)) + self.n - 1) * (best >> _BITS) / words.chars[fits]
        return shares

    def duplicates_exceed(self, share: float) -> np.ndarray:
        """For each text, whether more than `share` of its characters stand in runs that repeat an earlier one.

        The text is read from its start, and a run that repeats is stepped over whole. That takes a loop, so it is done
        only where all the later occurrences together cover enough.
        """
        words = self._words
        later = np.sort(self._at[~self._is_first])
        ends = np.minimum(later + self.n, np.append(later[1:], len(words.ids)))
        covered = words.chars_before.take(ends) - words.chars_before.take(later)
        allowed = share * words.chars
        exceeds = np.bincount(self._text_of.take(later), covered, len(allowed)) > allowed
        rows = np.flatnonzero(exceeds.take(self._text_of.take(self._at)))
        keys = np.sort(self._at.take(rows) << _BITS | self._ids.take(rows))
        at, ids = keys >> _BITS, keys & _LOW
        chars, bounds = self._chars(at), np.searchsorted(at, words.bounds)
        for text in np.flatnonzero(exceeds):
            runs = (column[bounds[text] : bounds[text + 1]].data for column in (at, ids, chars))
            exceeds[text] = self._reads_more_than(share, int(words.chars[text]), *runs)
        return exceeds

    def _reads_more_than(self, share: float, text_chars: int, *runs: memoryview) -> bool:
        seen, repeated, resume = set(), 0, 0
        for at, run, chars in zip(*runs, strict=True):
            if at < resume:
                continue
            if run not in seen:
                seen.add(run)
            elif (repeated := repeated + chars) / text_chars > share:
                return True
            else:
                resume = at + self.n
        return False

    def _chars(self, at: np.ndarray) -> np.ndarray:
        return self._words.chars_before.take(at + self.n) - self._words.chars_before.take(at)
