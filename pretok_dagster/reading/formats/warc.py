"""WARC and WET: a record's line is its number in the file. `responses.py` makes a page of it, or says why not."""

import functools
import io
from collections.abc import Iterator
from typing import Any

from fastwarc.warc import ArchiveIterator, WarcRecord

from pretok_dagster.reading.content import Content, begins
from pretok_dagster.reading.faults import FETCH_AGAIN, BadFile
from pretok_dagster.reading.formats.responses import HEAD_BYTES, Capture, record_of
from pretok_dagster.reading.pages import most_bytes
from pretok_dagster.reading.records import Block, ReadOptions, Record

_RECORD_END = b"\r\n\r\n"
_CUT = f"the file ends within this WARC record. {FETCH_AGAIN}"
_LEAST_WEIGHT = 512
"""Of a record, for its headers, so that a block of empty records ends too."""


def read(content: Content, options: ReadOptions) -> Iterator[Block]:
    def records(captures: list[Capture]) -> list[Record]:
        return [record_of(capture, options) for capture in captures]

    for captures, weight in _gathered(_captures(content, options), options.block_bytes):
        outline = [(capture.number, capture.size) for capture in captures]
        yield Block(functools.partial(records, captures), content.done, weight, outline=outline)


def _gathered(captures: Iterator[Capture], block_bytes: int) -> Iterator[tuple[list[Capture], int]]:
    block, weight = [], 0
    for capture in captures:
        block.append(capture)
        weight += _LEAST_WEIGHT + len(capture.body)
        if weight >= block_bytes:
            yield block, weight
            block, weight = [], 0
    if block:
        yield block, weight


def _captures(content: Content, options: ReadOptions) -> Iterator[Capture]:
    """The library returns what there is of a cut record with no error, so each one's length is checked here."""
    if not content.head.lstrip().startswith(b"WARC/"):
        raise BadFile(f"it is no WARC file: it {begins(content.head)}. Check its `format`. {FETCH_AGAIN}")
    stream, number = _Stream(content.chunks()), 1
    try:
        for record in ArchiveIterator(stream, parse_http=False, stream_detect=False, max_header_len=HEAD_BYTES):
            # gzip has a checksum of its own.
            yield _capture(record, number, most_bytes(options), checks_digest=content.file.compression != "gzip")
            number += 1
    except (OSError, BadFile) as error:
        fault = stream.fault or error
        if isinstance(fault, BadFile):
            raise BadFile(fault.detail, number) from None
        if stream.fault:
            raise stream.fault from None
        raise BadFile(f"the WARC record is cut or damaged ({error}). {FETCH_AGAIN}", number) from None
    if stream.fault:
        raise stream.fault
    if stream.end != _RECORD_END:
        raise BadFile(_CUT, max(1, number - 1))


def _capture(record: WarcRecord, number: int, most: int, checks_digest: bool) -> Capture:
    headers, size = {name.lower(): value for name, value in record.headers.items()}, record.content_length
    if not headers.get("content-length", "").isdecimal():
        raise BadFile(f"the WARC record is cut or damaged: it has no `Content-Length`. {FETCH_AGAIN}")
    is_whole = size <= most + HEAD_BYTES
    is_intact = not (is_whole and checks_digest) or _matches_digest(record)
    body = record.reader.read(size if is_whole else HEAD_BYTES)
    if len(body) + record.consume() < size:
        raise BadFile(_CUT)
    if not is_intact:
        raise BadFile(f"the WARC record is damaged: it does not match its `WARC-Block-Digest`. {FETCH_AGAIN}")
    return Capture(number, size, headers, body)


def _matches_digest(record: WarcRecord) -> bool:
    algorithm = (record.headers.get("WARC-Block-Digest") or "").partition(":")[0]
    return algorithm not in ("md5", "sha1", "sha256") or record.verify_block_digest()


class _Stream(io.RawIOBase):
    """Chunks as a file. `end` has the last bytes read, and `fault` what reading raised, which the library rewords."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self._rest = memoryview(b"")
        self._position = 0
        self.end = b""
        self.fault: BaseException | None = None

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def readinto(self, buffer: Any) -> int:
        if not self._rest:
            try:
                chunk = next(self._chunks, b"")
            except BaseException as fault:
                self.fault = fault
                raise
            self._rest, self.end = memoryview(chunk), (self.end + chunk[-len(_RECORD_END) :])[-len(_RECORD_END) :]
        size = min(len(buffer), len(self._rest))
        buffer[:size], self._rest = self._rest[:size], self._rest[size:]
        self._position += size
        return size
