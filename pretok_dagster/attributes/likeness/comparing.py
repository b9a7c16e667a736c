"""When two records are near copies. For plain text, the similarity of their words decides.

Of two records with prompts, most of the text may be one long instruction, and then the few words that differ are the
whole task. So their replies must be alike too. A short reply shows nothing, and then the prompts must have the very
same words. With long replies, it is enough that the prompts share half of theirs.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import xxhash

from pretok_dagster.attributes.likeness import minhash
from pretok_dagster.attributes.likeness.shingles import folded
from pretok_dagster.records.content import Words

PARTS = np.dtype([("asked", "<u8"), ("prompt", "u1", minhash.BINS), ("replies", "u1", minhash.BINS)])
"""A hash of the words of the prompt and its frame, which is 0 where there is no prompt, and two smaller signatures."""

_SHINGLES_OF_A_LONG_REPLY = 16
_SHARED_WORDS = 0.5


class Signed(NamedTuple):
    """Of some records: the signature of each one's `whole` text, and its `parts`, unless none has a prompt."""

    whole: np.ndarray
    parts: np.ndarray | None

    @classmethod
    def of(cls, records: Sequence[Words]) -> Signed:
        return cls(minhash.signatures(words.said for words in records), _parts_of(records))

    def take(self, chosen: np.ndarray) -> Signed:
        return Signed(self.whole[chosen], None if self.parts is None else self.parts[chosen])

    def columns(self) -> dict[str, pa.Array]:
        return {"signature": minhash.to_arrow(self.whole), "parts": _to_arrow(self.parts, len(self.whole))}

    @classmethod
    def from_arrow(cls, table: pa.Table) -> Signed:
        return cls(minhash.from_arrow(table["signature"]), _from_arrow(table["parts"]))

    def compared(self, others: Signed, threshold: float) -> tuple[np.ndarray, np.ndarray]:
        """Row by row: whether the two are near copies, and the similarity of their whole texts."""
        similarity = minhash.similarities(self.whole, others.whole)
        are_copies = similarity >= threshold
        if self.parts is not None and others.parts is not None:
            are_copies[are_copies] = _agree(self.parts[are_copies], others.parts[are_copies], threshold)
        return are_copies, similarity


def _parts_of(records: Sequence[Words]) -> np.ndarray | None:
    if not (chosen := [at for at, words in enumerate(records) if words.prompt is not None]):
        return None
    prompted, parts = [records[at] for at in chosen], np.zeros(len(records), PARTS)
    asked = (folded(" ".join([*words.frame, *(words.prompt or ())])).split() for words in prompted)
    parts["asked"][chosen] = np.array([xxhash.xxh3_64_intdigest(b" ".join(units)) | 1 for units in asked], np.uint64)
    # The lower byte of a bin still says whether its shingle is its own.
    parts["prompt"][chosen] = minhash.signatures((words.prompt or () for words in prompted), 1).astype(np.uint8)
    parts["replies"][chosen] = minhash.signatures(words.replies for words in prompted).astype(np.uint8)
    return parts


def _agree(these: np.ndarray, those: np.ndarray, threshold: float) -> np.ndarray:
    are_long = np.minimum(*((one["replies"] & 1).sum(axis=1) for one in (these, those))) >= _SHINGLES_OF_A_LONG_REPLY
    are_close = are_long & (minhash.similarities(these["prompt"], those["prompt"]) >= _SHARED_WORDS)
    ask_alike = (these["asked"] == those["asked"]) | are_close
    reply_alike = minhash.similarities(these["replies"], those["replies"]) >= threshold
    return (ask_alike & reply_alike) | (these["asked"] == 0) | (those["asked"] == 0)


def _to_arrow(parts: np.ndarray | None, count: int) -> pa.Array:
    """Empty strings for None, so that a table of plain text is no larger for having the column."""
    offsets = np.arange(count + 1) * (0 if parts is None else PARTS.itemsize)
    data = b"" if parts is None else parts.tobytes()
    return pa.Array.from_buffers(pa.large_binary(), count, [None, pa.py_buffer(offsets), pa.py_buffer(data)])


def _from_arrow(column: pa.ChunkedArray) -> np.ndarray | None:
    array = column.combine_chunks()
    offsets = np.frombuffer(array.buffers()[1], np.int64, len(array) + 1, 8 * array.offset)
    if offsets[0] == offsets[-1]:
        return None
    parts = np.zeros(len(array), PARTS)
    parts[np.diff(offsets) > 0] = np.frombuffer(array.buffers()[2][offsets[0] : offsets[-1]], PARTS)
    return parts
