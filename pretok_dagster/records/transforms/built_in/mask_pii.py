"""E-mail addresses and public IP addresses, replaced by those that are reserved for examples.

Each search is for a pattern that begins with a plain character, which is many times as fast as one that begins with
a class. Only then is the start of the address sought, backwards from there.
"""

import ipaddress
import re
from collections import Counter
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

_LETTER = "A-Za-z\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u052f"
"""Not all of Unicode's: in a script without spaces, the words around an address would go with it."""
_LONGEST_START = 256
_NUMBERING = re.compile(
    r"^[0-9]{1,2}(?:\.[0-9]{1,2}){3}\.[^\S\n]\w|(?:\bv|\bversion\s|\bsection\s|§\s?)[0-9]{1,3}(?:\.[0-9]{1,3}){3}",
    re.IGNORECASE | re.MULTILINE,
)
"""Headings, sections and versions. In manuals, most rows of four numbers are these."""
_CONTEXT = 10


@lru_cache(maxsize=2**12)
def _is_public(address: str) -> bool:
    try:
        parsed = ipaddress.ip_address(address)
    except ValueError:
        return False
    return parsed.is_global and not (parsed.is_multicast or parsed.is_reserved)


class _Kind(NamedTuple):
    """`rest` matches from an address's first mark on, and `start` what is before that, read backwards."""

    name: str
    rest: re.Pattern[str]
    start: re.Pattern[str]
    is_private_data: Callable[[str], bool]
    mask: str


_KINDS = (
    _Kind(
        "e-mail addresses",
        re.compile(rf"@(?:[{_LETTER}0-9-]{{1,63}}\.){{1,10}}(?:xn--[a-z0-9-]{{1,59}}|[{_LETTER}]{{2,63}})"),
        re.compile(rf"[{_LETTER}0-9_%+-]+(?:['.]+[{_LETTER}0-9_%+-]+)*"),
        bool,
        "email@example.com",
    ),
    _Kind(
        "IP addresses",
        re.compile(r"\.[0-9]{1,3}\.[0-9]{1,3}\.[0-9]{1,3}(?!\.?[0-9])"),
        re.compile(r"[0-9]{1,3}(?![0-9]|\.[0-9])"),
        _is_public,
        "192.0.2.1",
    ),
    _Kind(
        "IP addresses",
        re.compile(r":[0-9A-Fa-f]{1,4}(?:::?[0-9A-Fa-f]{1,4}){1,6}(?:::)?(?![0-9A-Za-z])"),
        re.compile(r"[0-9A-Fa-f]{3}[23](?![0-9A-Za-z])"),
        _is_public,
        "2001:db8::1",
    ),
)


def _is_numbering(text: str, address: str, end: int) -> bool:
    start = end - len(address)
    around = _NUMBERING.finditer(text, max(0, start - _CONTEXT), end + _CONTEXT)
    return any(found.start() <= start and end <= found.end() for found in around)


def mask_pii(text: str, changes: Counter[str]) -> str:
    for kind in _KINDS:
        pieces: list[str] = []
        done = position = 0
        while rest := kind.rest.search(text, position):
            mark = rest.start()
            start = kind.start.match(text[max(done, mark - _LONGEST_START) : mark][::-1])
            address = text[mark - start.end() : rest.end()] if start else ""
            if address != kind.mask and kind.is_private_data(address) and not _is_numbering(text, address, rest.end()):
                pieces += text[done : rest.end() - len(address)], kind.mask
                done = position = rest.end()
                changes[kind.name] += 1
            else:
                position = mark + 1
        if pieces:
            text = "".join([*pieces, text[done:]])
    return text
