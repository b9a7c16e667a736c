"""An open file as the formats see it: decompressed, and checked for being something other than its name says."""

import codecs
import io
import itertools
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from pretok_dagster.core.safe_text import public_url, quote
from pretok_dagster.reading.decompression import MAGIC, decompressed
from pretok_dagster.reading.faults import FETCH_AGAIN, BadFile, NotText
from pretok_dagster.reading.listing.archives import explain_archive
from pretok_dagster.reading.raw_file import RawFile
from pretok_dagster.reading.zeros import ZERO_RUN, refusing_zeros, zero_filled
from pretok_dagster.recipe.file_names import format_and_compression
from pretok_dagster.recipe.formats import WHOLE_FILE_FORMATS

CHUNK_BYTES = 120 * 2**10
"""Small enough to stay in the processor's cache, and for the allocator to reuse its memory rather than map more."""

WEB_PAGE = re.compile(rb"(\xef\xbb\xbf)?\s*<(!doctype html|html|head>|\?xml|!--)", re.IGNORECASE)
_LFS_POINTER = b"version https://git-lfs"
BINARY = "it is a binary file, not text."
_NEVER_EMPTY = {"parquet": "Parquet", "arrow": "Arrow", "warc": "WARC", "wet": "WET"}
_OTHER_CONTENT = {
    MAGIC["gzip"]: "gzip data. End its name in .gz",
    MAGIC["zstd"]: "zstd data. End its name in .zst",
    **{b"BZh%d1AY&SY" % level: "bzip2 data. End its name in .bz2" for level in range(1, 10)},
    MAGIC["xz"]: "xz data. End its name in .xz",
    b"\xd0\xcf\x11\xe0": "a spreadsheet. Save it as CSV",
    b"PAR1\x15": "Parquet. Set `format: parquet`",
    b"ARROW1\0": "Arrow. Set `format: arrow`",
}
_OTHER_MARKS = tuple(_OTHER_CONTENT)

# Undecodable bytes become a lone surrogate, so that only the record that holds them is faulty.
codecs.register_error("pretok.mark", lambda error: ("\udcff", error.end))


class Content:
    """`head` is how the decompressed bytes begin, and is empty only if they are."""

    def __init__(self, file: RawFile, stored: io.BufferedReader) -> None:
        self.file = file
        self._stored = self._stream = stored
        if file.compression:
            if not (start := stored.peek(512)):
                raise _no_bytes(file.compression)
            self._check_start(start)
            # zstd may begin with a skippable frame.
            if start[6:] and not start.startswith(MAGIC[file.compression]) and start[1:4] != b"\x2a\x4d\x18":
                raise NotText(f"it is named as {file.compression} data, but {begins(start)}. Correct its extension.")
            self._stream = decompressed(stored, file.compression, is_warc=file.format in ("warc", "wet"))
        self.head = self._stream.read(CHUNK_BYTES)
        if not self.head and file.format in _NEVER_EMPTY:
            raise _no_bytes(_NEVER_EMPTY[file.format])
        self._check_start(self.head)

    @property
    def done(self) -> float:
        return min(1.0, self._stored.tell() / self.file.size) if self.file.size else 0.0

    @property
    def may_be_anything(self) -> bool:
        """Whether `format: text` took it whatever its name says, as it does the images of a source tree."""
        location = self.file.location
        name = self.file.name if location.is_local else public_url(location.url)
        return self.file.format == "text" and format_and_compression(name)[0] != "text"

    def chunks(self) -> Iterator[bytes]:
        return itertools.chain([self.head], iter(lambda: self._stream.read(CHUNK_BYTES), b""))

    def encoding(self, asked: str) -> str:
        """A byte order mark of UTF-16 or UTF-32 says more than the recipe, whose other files may be of any sort."""
        if self.head.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
            return "utf-32"
        if self.head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            return "utf-16"
        return codecs.lookup(asked).name

    def utf8_chunks(self, encoding: str) -> Iterator[bytes]:
        """The text as UTF-8, with no byte order mark. Bytes that are not in `encoding` come out as invalid UTF-8."""
        if self.head.startswith(_OTHER_MARKS):
            other = next(other for mark, other in _OTHER_CONTENT.items() if self.head.startswith(mark))
            raise NotText(f"it is not text but {other}.")
        chunks = self.chunks()
        if (encoding := self.encoding(encoding)) not in ("utf-8", "utf-8-sig"):
            chunks = _transcode(chunks, encoding)
        elif b"\0" in self.head[:2]:
            raise NotText(
                f"it is not UTF-8: it begins {quote(self.head, 20)}. If it is UTF-16 text, set `encoding: utf-16-le` "
                "or `utf-16-be`.",
                1,
            )
        chunks = refusing_zeros(chunks)
        return itertools.chain([next(chunks, b"").removeprefix(codecs.BOM_UTF8)], chunks)

    @contextmanager
    def seekable(self) -> Iterator[IO[bytes]]:
        """For formats that are read from their end. What can only be streamed goes through a temporary file."""
        if self._stream.seekable():
            self._stream.seek(0)
            yield self._stream
            return
        with tempfile.TemporaryFile() as copy:
            copy.writelines(self.chunks())
            copy.seek(0)
            yield copy

    def _check_start(self, start: bytes) -> None:
        if start and ZERO_RUN.startswith(start[: len(ZERO_RUN)]):
            raise NotText(BINARY) if self.may_be_anything else zero_filled("from its start")
        if explanation := explain_archive(start):
            raise NotText(explanation)
        if start.startswith(_LFS_POINTER):
            raise NotText(f"it is a Git LFS pointer, not data: it {begins(start)}. Run `git lfs pull`.")
        if WEB_PAGE.match(start) and self.file.format not in WHOLE_FILE_FORMATS:
            raise BadFile(f"it is a web page, not data: it {begins(start)}. {FETCH_AGAIN}")


def _no_bytes(what: str) -> BadFile:
    return BadFile(f"it is empty, which even {what} data with no records is not. {FETCH_AGAIN}")


def begins(start: bytes) -> str:
    return f"begins {quote(start[:400].decode(errors='replace'))}"


def _transcode(chunks: Iterator[bytes], encoding: str) -> Iterator[bytes]:
    try:
        for text in codecs.iterdecode(chunks, encoding, "pretok.mark"):
            yield text.encode("utf-8", "surrogatepass")
    except UnicodeError as error:
        raise BadFile(f"it is not {encoding} text ({error}). Set `encoding` to the one it was saved in.") from None
