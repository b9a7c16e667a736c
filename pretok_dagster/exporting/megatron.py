"""Megatron's indexed dataset: `.bin` has the ids, and `.idx` says where each document lies."""

import struct

import numpy as np
import pyarrow as pa

from pretok_dagster.exporting.binary import BinaryPart, running_offsets
from pretok_dagster.io.folder import StoredFile

_HEADER = struct.Struct("<9sQBQQ")
_MAGIC, _VERSION = b"MMIDIDX\0\0", 1
_TYPE_CODES = {"uint16": 8, "int32": 4}
_MOST_PARTS = 32_766


class Megatron(BinaryPart):
    ids_extension = ".bin"

    @staticmethod
    def id_type(vocab_size: int) -> np.dtype:
        return np.dtype("<u2" if vocab_size < 65_500 else "<i4")

    @staticmethod
    def file_edges(buckets: int, most: int) -> list[int]:
        """Parts grow where there would be more than Megatron can blend."""
        return BinaryPart.file_edges(buckets, max(most, -(-buckets // _MOST_PARTS)))

    def describe(self, lengths: list[np.ndarray], origins: list[pa.Table]) -> list[StoredFile]:
        count = sum(map(len, lengths))
        with self.folder.create(f"{self.name}.idx") as file:
            file.write(_HEADER.pack(_MAGIC, _VERSION, _TYPE_CODES[self.dtype.name], count, count + 1))
            for some in lengths:
                file.write(some)
            for offsets in running_offsets(lengths):
                file.write((offsets[:-1] * self.dtype.itemsize).astype("<i8"))
            # Megatron's document is a run of sequences; here each is one.
            file.write(np.arange(count + 1, dtype="<i8"))
        return [file.stored]
