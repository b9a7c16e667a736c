"""MinHash signatures, the similarity of two, and the bands that bring similar ones together.

This is one-permutation MinHash (Li, Owen and Zhang, 2012): a shingle's hash picks a bin, and each bin keeps its least.
An empty bin borrows from another (Shrivastava, 2017), so that short texts have bands too. A bin is stored as 15 bits of
its shingle and a last bit that is 1 where the shingle is the bin's own.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa

from pretok_dagster.attributes.likeness.shingles import SHINGLE_WORDS, folded, mixed, overlapping_pieces, shingles
from pretok_dagster.core.documents import offsets_of

METHOD_VERSION = 2
"""In the keys of stored signatures. Raise it with any change to a text's signature, the folding included."""

BINS = 128
SIGNATURE = pa.binary(2 * BINS)

_BIN_SHIFT = 64 - (BINS - 1).bit_length()
_EMPTY = np.iinfo(np.uint64).max
_BATCH_BYTES = 2**17
"""So that a batch's arrays stay in the processor's cache."""
_MOST_MISSED = 0.06
"""The share of pairs exactly at the threshold that may have no band in common."""

_RANDOM = mixed(np.arange(1, BINS * BINS + 1, dtype=np.uint64)).reshape(BINS, BINS)
_MULTIPLIERS = _RANDOM[0] | 1
# A bin's row has the order in which it looks for a shingle: in itself, and then in the others at random.
_LENDERS = np.argsort(np.where(np.eye(BINS, dtype=bool), 0, _RANDOM), axis=1)
_TURNS = np.argsort(_LENDERS, axis=1).T.astype(np.uint8, order="C")


def signatures(documents: Iterable[Sequence[str]], words: int = SHINGLE_WORDS) -> np.ndarray:
    """A row for each document, whose texts are read as one. That of a document with no word is all zeros."""
    rows: list[np.ndarray] = []
    batch: list[bytes] = []
    size = 0
    for texts in documents:
        text = folded(" ".join(texts))
        if size + len(text) > _BATCH_BYTES:
            rows.append(_filled(_minima(batch, words)))
            batch, size = [], 0
        if len(text) > _BATCH_BYTES:
            pieces = [_minima([piece], words) for piece in overlapping_pieces(text, _BATCH_BYTES)]
            rows.append(_filled(np.minimum.reduce(pieces)))
        else:
            batch.append(text)
            size += len(text) + BINS
    return np.concatenate([*rows, _filled(_minima(batch, words))])


def similarities(these: np.ndarray, those: np.ndarray) -> np.ndarray:
    """Estimates the Jaccard similarity, row by row. Borrowed bins do not count, so short texts come out near exact."""
    is_used = ((these | those) & 1).astype(bool)
    shared, used = np.count_nonzero(is_used & (these == those), axis=1), np.count_nonzero(is_used, axis=1)
    return np.divide(shared, used, out=np.ones(len(used)), where=used > 0)


def band_width(threshold: float) -> int:
    """The widest that misses few pairs. For 0.8 there are 16 bands of 8 bins."""
    return max(width for width in range(2, BINS + 1) if (1 - threshold**width) ** (BINS // width) <= _MOST_MISSED)


def band_keys(rows: np.ndarray, width: int) -> np.ndarray:
    """A hash of each band of each signature. No two bands share a key."""
    used = BINS // width * width
    weighed = (rows[:, :used] + np.uint64(1)) * _MULTIPLIERS[:used]
    return mixed(weighed.reshape(len(rows), -1, width).sum(axis=2))


def to_arrow(rows: np.ndarray) -> pa.Array:
    return pa.Array.from_buffers(SIGNATURE, len(rows), [None, pa.py_buffer(rows)])


def from_arrow(column: pa.ChunkedArray) -> np.ndarray:
    array = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    rows = np.frombuffer(array.buffers()[1], "<u2", len(array) * BINS, array.offset * SIGNATURE.byte_width)
    return rows.reshape(-1, BINS)


def _minima(texts: Sequence[bytes], words: int) -> np.ndarray:
    owners, hashes = shingles(texts, words)
    minima = np.full(len(texts) * BINS, _EMPTY, np.uint64)
    np.minimum.at(minima, owners * BINS + (hashes >> _BIN_SHIFT).view(np.int64), hashes)
    return minima.reshape(-1, BINS)


def _filled(minima: np.ndarray) -> np.ndarray:
    """The signatures. Overwrites the empty bins of `minima`."""
    is_own = minima != _EMPTY
    counts = np.count_nonzero(is_own, axis=1)
    sparse = np.flatnonzero((counts > 0) & (counts < BINS))
    turns = np.minimum.reduceat(_TURNS[np.nonzero(is_own[sparse])[1]], offsets_of(counts[sparse])[:-1])
    minima[sparse] = minima[sparse[:, None], _LENDERS[np.arange(BINS), turns]]
    # Each bin keeps other bits, so that texts of one shingle agree in a band only if it is the same.
    rows = ((minima * _MULTIPLIERS >> 48).astype("<u2") & 0xFFFE) | is_own
    rows[counts == 0] = 0
    return rows
