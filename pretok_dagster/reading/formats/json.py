"""JSON files. What is in one, not its extension, tells lines from an array or from objects that span lines."""

import functools
import itertools
import re
from collections.abc import Iterator

import jiter
import numpy as np

from pretok_dagster.reading.content import CHUNK_BYTES, Content
from pretok_dagster.reading.faults import FETCH_AGAIN, BadFile
from pretok_dagster.reading.formats.jsonl import NotJson, parse_object, read_lines
from pretok_dagster.reading.formats.pieces import Oversized, Piece, as_blocks, gather, line_breaks, oversized
from pretok_dagster.reading.records import Block, ReadOptions, Record

_OBJECT_OVER_LINES = re.compile(rb'\s*\{[ \t]*[\r\n]\s*"')
_NEXT_OBJECT = re.compile(rb'\}[ \r]*\{"')
_IS_MARK = bytes(byte in b'"[]{},' for byte in range(256))
_DEPTH_STEP = np.array([(byte in b"[{") - (byte in b"]}") for byte in range(256)], np.int8)


def read(content: Content, options: ReadOptions) -> Iterator[Block]:
    chunks = content.utf8_chunks(options.encoding)
    head = next(chunks)
    chunks = itertools.chain([head], chunks)
    is_array = _is_array(head)
    if not is_array and _has_a_record_to_a_line(head, is_whole=len(content.head) < CHUNK_BYTES):
        yield from read_lines(chunks, content, options)
        return
    if is_array:
        chunks = itertools.chain([next(chunks).replace(b"[", b" ", 1)], chunks)
    cutter = _Cutter(is_array)
    yield from as_blocks(gather(chunks, cutter.cut, options), functools.partial(_parse, is_array, options), content)
    if cutter.is_open:
        raise BadFile(f"the JSON is cut short, or a quote or bracket in it is never closed. {FETCH_AGAIN}")


def _is_array(head: bytes) -> bool:
    first_line, _, rest = head.lstrip().partition(b"\n")
    if not first_line.startswith(b"["):
        return False
    try:
        jiter.from_json(first_line)
    except ValueError:
        return True
    return not rest.strip()


def _has_a_record_to_a_line(head: bytes, is_whole: bool) -> bool:
    """Objects may also span lines, or follow each other with a CR alone or nothing between them."""
    if b"\n" not in head.strip():
        return not (_OBJECT_OVER_LINES.match(head) or _NEXT_OBJECT.search(head))
    return not (_OBJECT_OVER_LINES.match(head) or _has_an_object_over_lines(head, is_whole))


def _has_an_object_over_lines(head: bytes, is_whole: bool) -> bool:
    """A broken line of JSON Lines also runs on into the next, but the two do not make valid JSON."""
    values = [value.strip() for value in _Cutter(is_array=False).cut(head)]
    first = next((value for value in values if b"\n" in value), None)
    if first is None:
        return False
    try:
        jiter.from_json(first)
    except ValueError as error:
        return not is_whole and first is values[-1] and str(error).startswith("EOF")
    return True


class _Cutter:
    """Finds where values end without parsing them, so that each has a line and a size limit, and can be passed over.

    An array comes without its opening bracket, and each of its pieces ends in its comma or the closing bracket.
    """

    def __init__(self, is_array: bool) -> None:
        self._is_array = is_array
        self._depth = int(is_array)
        self._in_string = False
        self._escape = b""

    @property
    def is_open(self) -> bool:
        return self._depth > 0

    def cut(self, chunk: bytes) -> list[bytes]:
        if self._is_array and not self.is_open:
            if chunk.strip():
                raise _more_after_array()
            return [b""]
        plain = (self._escape + chunk).replace(b"\\\\", b"__").replace(b'\\"', b"__")
        escape, self._escape = self._escape, b"\\" if plain.endswith(b"\\") else b""
        plain = plain[len(escape) :]

        places = np.flatnonzero(np.frombuffer(plain.translate(_IS_MARK), np.bool_))
        marks = np.frombuffer(plain, np.uint8)[places]
        in_string = np.logical_xor.accumulate(marks == ord('"')) ^ self._in_string
        steps = _DEPTH_STEP[marks] * ~in_string
        depths = self._depth + np.cumsum(steps)
        if len(marks):
            self._in_string, self._depth = bool(in_string[-1]), int(depths[-1])

        is_end = (steps < 0) & (depths <= 0)
        if self._is_array:
            if is_end.any():
                last = places[is_end.argmax()] + 1
                if chunk[last:].strip():
                    raise _more_after_array()
                chunk = chunk[:last]
            is_end |= (marks == ord(",")) & ~in_string & (depths == 1)
        ends = [0, *(places[is_end] + 1).tolist(), len(chunk)]
        return [chunk[start:end] for start, end in itertools.pairwise(ends)]


def _more_after_array() -> BadFile:
    return BadFile(
        "there is more after the end of the JSON array, or a quote or bracket in it is unmatched. "
        "Keep one array in a file, or one object on each line."
    )


def _parse(is_array: bool, options: ReadOptions, pieces: list[Piece], line: int) -> Iterator[Record]:
    for piece in pieces:
        if isinstance(piece, Oversized):
            yield oversized(piece, line + line_breaks(piece.start[: -len(piece.start.lstrip()) or None]), options)
        elif text := piece.lstrip():
            start = line + line_breaks(piece[: -len(text)])
            if is_array and text.endswith((b",", b"]")):
                text = text[:-1]
            try:
                if text:
                    yield Record(start, len(text), parse_object(text, options))
            except NotJson as error:
                # With no line ends to go by, this piece may hold any number of records.
                advice = "Fix the file, or check that it is not cut short."
                raise BadFile(f"{error} {advice}", start + error.lines_down) from None
        line += line_breaks(piece)
