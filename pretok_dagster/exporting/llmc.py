"""The format of llm.c and modded-nanogpt: `.bin` has a header of 256 int32, and then the ids."""

import numpy as np
import pyarrow as pa

from pretok_dagster.core.documents import Documents
from pretok_dagster.core.errors import DataError
from pretok_dagster.exporting.binary import BinaryPart
from pretok_dagster.exporting.job import Job
from pretok_dagster.io.folder import StoredFile
from pretok_dagster.mixing.rows.gather import Bucket

_MAGIC_AND_VERSION = {"uint16": (20240520, 1), "uint32": (20240801, 7)}


class Llmc(BinaryPart):
    ids_extension = ".bin"

    @staticmethod
    def id_type(vocab_size: int) -> np.dtype:
        return np.dtype("<u2" if vocab_size <= 2**16 else "<u4")

    @classmethod
    def files_of(cls, job: Job, split: str, buckets: list[Bucket]) -> list[list[Bucket]]:
        """`train` has two files or more, since modded-nanogpt opens the second before its first step."""
        files = super().files_of(job, split, buckets)
        if split != "train" or len(files) != 1 or job.mixture.splits[split].documents < 2:
            return files
        # The last bucket may be nearly empty, so it cannot be a file of its own.
        middle = (len(buckets) - 1) // 2
        shared = buckets[middle].partition
        return [[*buckets[:middle], _FirstHalf(shared)], [_SecondHalf(shared), *buckets[middle + 1 :]]]

    def header(self) -> bytes:
        # A file in the store is written once from start to end, so its buckets are read twice.
        tokens = sum(len(bucket.load()[0].ids) for bucket in self.buckets)
        if tokens >= 2**31:
            raise DataError(f"a file would hold {tokens:,} tokens, more than its header can count.")
        return np.array([*_MAGIC_AND_VERSION[self.dtype.name], tokens, *[0] * 253], "<i4").tobytes()

    def describe(self, lengths: list[np.ndarray], origins: list[pa.Table]) -> list[StoredFile]:
        return []


class _FirstHalf(Bucket):
    def load(self) -> tuple[Documents, np.ndarray]:
        return _half(*super().load(), 0)


class _SecondHalf(Bucket):
    def load(self) -> tuple[Documents, np.ndarray]:
        return _half(*super().load(), 1)


def _half(documents: Documents, order: np.ndarray, which: int) -> tuple[Documents, np.ndarray]:
    """The halves part at the end of the document that is nearest to the middle token."""
    ends = np.cumsum(documents.lengths[order])
    cut = 1 + int(np.abs(ends - ends[-1] / 2).argmin())
    chosen = np.split(order, [cut])[which]
    return documents.take(chosen), np.arange(len(chosen))
