"""One record of a WARC or WET file to a page, with `text`, `url`, `date` and `truncated`, or to why it is none."""

import re
from email.message import Message
from typing import Any, NamedTuple

from fastwarc.warc import WarcRecord

from pretok_dagster.core.errors import BadRow, Dropped
from pretok_dagster.core.reasons import HTTP_ERROR, HTTP_REDIRECT, NOT_HTML, WARC_METADATA, WARC_REQUEST, WARC_REVISIT
from pretok_dagster.core.safe_text import quote
from pretok_dagster.reading.pages import huge, is_binary, main_text, most_bytes
from pretok_dagster.reading.records import ReadOptions, Record, too_large

HEAD_BYTES = 2**18
"""The most that a record's headers, or a response's, may take."""

_HTML_TYPES = ("text/html", "application/xhtml+xml")
_MARKUP = re.compile(rb"(\xef\xbb\xbf)?\s*<[!?a-zA-Z]")
_HTML = re.compile(rb"<(!doctype html|html|head|body)\b", re.IGNORECASE)
_CHUNK_SIZE = re.compile(rb"(?:\r\n)?([0-9a-fA-F]{1,8})[^\r\n]*\r\n")
_REASONS = {"request": WARC_REQUEST, "revisit": WARC_REVISIT}
_PARTIAL_CONTENT = 206
_READ_BYTES = 2**16


class Capture(NamedTuple):
    """A WARC record. The names of its `headers` are in lower case. Of one that is too large, `body` is the start."""

    number: int
    size: int
    headers: dict[str, str]
    body: bytes


def record_of(capture: Capture, options: ReadOptions) -> Record:
    headers = capture.headers
    url = headers.get("warc-target-uri", "").strip("<>")
    is_truncated = "warc-truncated" in headers or "warc-segment-number" in headers
    try:
        match kind := headers.get("warc-type", "").lower():
            case "response":
                text, is_partial = _of_response(capture, is_truncated, options)
                is_truncated |= is_partial
            case "resource" | "conversion":
                text = _of_resource(capture, kind == "conversion", options)
            case _:
                raise Dropped(_REASONS.get(kind, WARC_METADATA), f"its WARC-Type is {quote(kind)}.")
    except Dropped as dropped:
        # A new one, as the frames of a traceback would keep each page in memory.
        detail = f"{dropped.detail} Its URL is {quote(url, 200)}." if url else dropped.detail
        return Record(capture.number, capture.size, Dropped(dropped.reason, detail))
    fields = {"text": text, "url": url, "date": headers.get("warc-date"), "truncated": is_truncated}
    return Record(capture.number, capture.size, fields)


def _of_resource(capture: Capture, is_conversion: bool, options: ReadOptions) -> str:
    """It has no HTTP headers. A WET file's pages are conversions to plain text."""
    declared = Message()
    declared["Content-Type"] = capture.headers.get("content-type", "")
    if is_conversion and declared.get_content_type() == "text/plain":
        if capture.size > options.max_record_bytes:
            raise too_large(capture.size, options)
        if len(capture.body) < capture.size:
            raise huge(capture.size, options)
        return capture.body.decode(errors="replace").replace("\r\n", "\n")
    _require_html(declared.get_content_type())
    return _text(capture.body, capture.size, declared.get_content_charset(), options)


def _of_response(capture: Capture, is_truncated: bool, options: ReadOptions) -> tuple[str, bool]:
    """Returns the text, and whether the server sent only a part."""
    if not capture.body.startswith(b"HTTP/"):
        raise Dropped(NOT_HTML, "it is no HTTP response.")
    try:
        response = _parsed(capture.body, "none")
    except (OSError, ValueError) as error:
        raise BadRow(f"its HTTP headers cannot be read ({error}).") from None
    status = response.http_headers.status_code or 0
    if not 200 <= status < 300:
        raise Dropped(HTTP_REDIRECT if 300 <= status < 400 else HTTP_ERROR, f"its HTTP status is {status}.")
    # Where the crawler has looked at the bytes, it knows better than the server.
    media_type = capture.headers.get("warc-identified-payload-type") or response.http_content_type
    if media_type:
        _require_html(media_type)
    if len(capture.body) < capture.size:
        raise huge(capture.size, options)
    page = _payload(capture.body, is_truncated, most_bytes(options))
    if not media_type and not _HTML.search(page, 0, _READ_BYTES):
        raise Dropped(NOT_HTML, "it names no type, and has no HTML.")
    return _text(page, len(page), response.http_charset, options), status == _PARTIAL_CONTENT


def _require_html(media_type: str) -> None:
    if media_type.partition(";")[0].strip().lower() not in _HTML_TYPES:
        raise Dropped(NOT_HTML, f"its type is {quote(media_type)}.")


def _text(page: bytes, size: int, charset: str | None, options: ReadOptions) -> str:
    if is_binary(page):
        raise Dropped(NOT_HTML, "it is named as HTML, but is binary.")
    if size > most_bytes(options):
        raise huge(size, options)
    return main_text(page, charset or options.encoding)


def _payload(response: bytes, is_truncated: bool, most: int) -> bytes:
    """Without its chunks and compression, and read only until it passes `most` bytes."""
    page, fault = _decoded(response, "all", most)
    if not fault:
        return page
    if is_truncated and (start := _start_of_chunks(response, most)):
        return start
    # Some crawlers store what they have decoded, under the server's headers.
    for layers in ("content", "transfer", "none"):
        page, other_fault = _decoded(response, layers, most)
        if not other_fault and _MARKUP.match(page):
            return page
    raise BadRow(f"the response cannot be decoded ({fault}).")


def _start_of_chunks(response: bytes, most: int) -> bytes:
    """Of a response that ends within a chunk, the library gives nothing at all."""
    body = _parsed(response, "none").reader.read()
    parts, position = [response[: len(response) - len(body)]], 0
    while size := _CHUNK_SIZE.match(body, position):
        position = size.end() + int(size[1], 16)
        parts.append(body[size.end() : position])
    return _decoded(b"".join(parts), "content", most)[0]


def _decoded(response: bytes, layers: str, most: int) -> tuple[bytes, str | None]:
    """Returns what was read, and the fault that ended it."""
    page = bytearray()
    try:
        reader = _parsed(response, layers).reader
        while len(page) <= most and (piece := reader.read(_READ_BYTES)):
            page += piece
    except (OSError, ValueError) as error:
        return bytes(page), str(error)
    return bytes(page), None


def _parsed(response: bytes, layers: Any) -> WarcRecord:
    head = b"WARC/1.1\r\nWARC-Type: response\r\nContent-Type: application/http\r\nContent-Length: %d\r\n\r\n"
    record = WarcRecord.from_bytes(head % len(response) + response)
    record.parse_http(auto_decode=layers, max_header_len=HEAD_BYTES, quirks_mode=True)
    return record
