"""Drops the near copies of blocked records. Those are in no shard, so the blocklist's lock has their signatures."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pyarrow as pa

from pretok_dagster.attributes.likeness import minhash
from pretok_dagster.attributes.likeness.comparing import PARTS, Signed
from pretok_dagster.core.documents import counting_within
from pretok_dagster.core.reasons import BLOCKED
from pretok_dagster.curation.drop_lists import drop_list
from pretok_dagster.io.folder import Folder, StoredFile
from pretok_dagster.store.attributes import cached_under, values_of
from pretok_dagster.store.spans import Span, SpanPart

_ROW = np.dtype([("whole", "<u2", minhash.BINS), ("parts", PARTS)])
_DOCUMENTS_AT_ONCE = 4096


def signature_bytes(signed: Signed) -> list[bytes]:
    """The zeros at the end of each are left off."""
    rows = np.zeros(len(signed.whole), _ROW)
    rows["whole"] = signed.whole
    if signed.parts is not None:
        rows["parts"] = signed.parts
    return [row.tobytes().rstrip(b"\0") for row in rows]


@dataclass(frozen=True)
class NearBlocked:
    """`folders` says where in the store's attributes each source's signatures are."""

    scratch: Folder
    file: StoredFile
    folders: Mapping[str, str]
    threshold: float

    @classmethod
    def of(
        cls, signatures: Iterable[bytes], scratch: Folder, folders: Mapping[str, str], threshold: float
    ) -> NearBlocked | None:
        if not (rows := sorted({one.ljust(_ROW.itemsize, b"\0") for one in signatures if one})):
            return None
        return cls(scratch, scratch.write("blocked-signatures", b"".join(rows)), folders, threshold)

    def drop_list(self, span: Span, parts: list[SpanPart]) -> pa.Table:
        # Half as wide as between documents: there are few to compare with, and none may be missed.
        width = max(2, minhash.band_width(self.threshold) // 2)
        blocked, keys, owners = _bands(self.scratch, self.file, width)
        signed = Signed.from_arrow(values_of(span, parts, cached_under(span.catalog.store, self.folders, span.source)))
        is_copy = np.zeros(len(span), bool)
        for first in range(0, len(span), _DOCUMENTS_AT_ONCE):
            own = minhash.band_keys(signed.whole[first : first + _DOCUMENTS_AT_ONCE], width)
            starts = keys.searchsorted(own.ravel())
            counts = keys.searchsorted(own.ravel(), "right") - starts
            documents = first + np.repeat(np.arange(own.size) // own.shape[1], counts)
            pairs = np.unique(documents * len(keys) + owners[np.repeat(starts, counts) + counting_within(counts)])
            documents, others = np.divmod(pairs, len(keys))
            are_copies, _ = signed.take(documents).compared(blocked.take(others), self.threshold)
            is_copy[documents[are_copies]] = True
        found = span.first + np.flatnonzero(is_copy)
        return drop_list(found, BLOCKED, pa.repeat("nearly the same as a blocked record.", len(found)))


@lru_cache(maxsize=1)
def _bands(scratch: Folder, file: StoredFile, width: int) -> tuple[Signed, np.ndarray, np.ndarray]:
    """The signatures, the keys of all their bands in order, and whose each band is."""
    rows = np.frombuffer(scratch.checked(file), _ROW)
    signed = Signed(rows["whole"].copy(), rows["parts"].copy())
    keys = minhash.band_keys(signed.whole, width)
    order = np.argsort(keys, axis=None)
    return signed, keys.ravel()[order], order // keys.shape[1]
