"""A look for a text in every byte of some files, which uses nothing of pretok's."""

import io
import re
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq


def files_in(*folders):
    return {str(path): path.read_bytes() for folder in folders for path in Path(folder).rglob("*") if path.is_file()}


def traces(files, text):
    """The files that hold it as text, or as the byte tokenizer's ids of any width. It must have no `ab`."""
    codes = np.frombuffer(text.encode(), np.uint8)
    spellings = [codes.astype(width).tobytes() for width in ("u1", "<u2", "<u4", "<u8")]
    pattern = re.compile(b"|".join(map(re.escape, spellings)), re.IGNORECASE)
    return sorted(name for name, data in files.items() if any(map(pattern.search, _forms(data))))


def _forms(data):
    """As it is, and with what is compressed in it opened."""
    yield data
    for read in (pa.ipc.open_file, pa.ipc.open_stream):
        with suppress(pa.ArrowException, OSError):
            yield from _buffers(read(data).read_all())
    if data.startswith(b"PAR1"):
        yield from _buffers(pq.read_table(io.BytesIO(data)))
    if data.startswith(b"\x28\xb5\x2f\xfd"):
        yield pa.input_stream(pa.py_buffer(data), compression="zstd").read()


def _buffers(table):
    for chunk in (chunk for column in table.columns for chunk in column.chunks):
        arrays = [chunk, chunk.dictionary] if pa.types.is_dictionary(chunk.type) else [chunk]
        yield from (buffer.to_pybytes() for array in arrays for buffer in array.buffers() if buffer)
