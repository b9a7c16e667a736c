"""Compressed files as plain streams. Every frame is read, and one that is cut or damaged is an error."""

import bz2
import io
import lzma
import sys
import zlib
from collections.abc import Callable
from functools import partial
from typing import Any

from pretok_dagster.reading.faults import FETCH_AGAIN, BadFile
from pretok_dagster.reading.zeros import ZERO_RUN, zero_filled

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MAGIC = {"gzip": b"\x1f\x8b", "zstd": b"\x28\xb5\x2f\xfd", "bzip2": b"BZh", "xz": b"\xfd7zXZ\x00"}
_DICTIONARY_FRAME = b"\x5d\x2a\x4d\x18"
"""A `.warc.zst` file may begin with this skippable frame, which has the dictionary of all the others."""
_MOST_DICTIONARY_BYTES = 2**25
_READ_BYTES = 2**16
_CUT = f"the compressed data is cut short. {FETCH_AGAIN}"
_DECOMPRESSORS: dict[str, Callable[[], Any]] = {
    "gzip": lambda: _GzipMember(),
    "zstd": lambda: _zstd_frame(None),
    "bzip2": bz2.BZ2Decompressor,
    "xz": lzma.LZMADecompressor,
}


def decompressed(stored: io.BufferedReader, compression: str, is_warc: bool = False) -> io.BufferedReader:
    new_frame = _DECOMPRESSORS[compression]
    if is_warc and compression == "zstd" and stored.peek(4).startswith(_DICTIONARY_FRAME):
        new_frame = partial(_zstd_frame, _read_dictionary(stored))
    return io.BufferedReader(_Frames(stored, compression, new_frame))


def _zstd_frame(dictionary: zstd.ZstdDict | None) -> zstd.ZstdDecompressor:
    return zstd.ZstdDecompressor(dictionary, {zstd.DecompressionParameter.window_log_max: 31})


def _read_dictionary(stored: io.BufferedReader) -> zstd.ZstdDict:
    size = int.from_bytes(stored.read(8)[4:], "little")
    if len(content := stored.read(min(size, _MOST_DICTIONARY_BYTES))) < size:
        raise BadFile(_CUT)
    try:
        if content.startswith(MAGIC["zstd"]):
            content = _zstd_frame(None).decompress(content, _MOST_DICTIONARY_BYTES)
        _zstd_frame(dictionary := zstd.ZstdDict(content))
    except (ValueError, zstd.ZstdError) as error:
        raise BadFile(f"its zstd dictionary is damaged ({error}). {FETCH_AGAIN}") from None
    return dictionary


class _GzipMember:
    """zlib's decompressor, with the interface that the others have."""

    def __init__(self) -> None:
        self._zlib = zlib.decompressobj(16 + zlib.MAX_WBITS)
        self.eof, self.needs_input, self.unused_data = False, True, b""

    def decompress(self, compressed: bytes, most: int) -> bytes:
        data = self._zlib.decompress(compressed or self._zlib.unconsumed_tail, most)
        self.eof, self.unused_data = self._zlib.eof, self._zlib.unused_data
        self.needs_input = len(data) < most and not self._zlib.unconsumed_tail
        return data


class _Frames(io.RawIOBase):
    """The libraries' own file classes take a later frame that is damaged or zeroed for junk, and end in silence."""

    def __init__(self, stored: io.BufferedReader, compression: str, new_frame: Callable[[], Any]) -> None:
        self._stored = stored
        self._new_frame = new_frame
        self._compression = compression
        self._frame: Any = None

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = b""
        while not data:
            if self._frame is None or self._frame.eof:
                if not (compressed := self._start_of_next_frame()):
                    return 0
                self._frame = self._new_frame()
            elif not self._frame.needs_input:
                compressed = b""
            elif not (compressed := self._stored.read(_READ_BYTES)):
                raise BadFile(_CUT)
            try:
                data = self._frame.decompress(compressed, len(buffer))
            except (OSError, zlib.error, lzma.LZMAError, zstd.ZstdError) as error:
                if "not enough memory" in str(error):
                    raise MemoryError from None
                raise BadFile(f"the {self._compression} data is damaged ({error}). {FETCH_AGAIN}") from None
        buffer[: len(data)] = data
        return len(data)

    def _start_of_next_frame(self) -> bytes:
        compressed = (self._frame.unused_data if self._frame else b"") or self._stored.read(_READ_BYTES)
        padding = 0
        while compressed.startswith(b"\0"):
            rest = compressed.lstrip(b"\0")
            padding += len(compressed) - len(rest)
            # Only xz allows padding, and no stream of its own is shorter than a run of zeros.
            if self._compression != "xz" or padding >= len(ZERO_RUN):
                raise zero_filled(f"after some {self._compression} data")
            compressed = rest or self._stored.read(_READ_BYTES)
        return compressed
