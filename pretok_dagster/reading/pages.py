"""The bytes of a web page to the text of its main content. It needs the extra `web`."""

import codecs
import re
from collections import Counter
from html import unescape
from unicodedata import category

from resiliparse.extract.html2text import extract_plain_text
from resiliparse.parse.encoding import detect_encoding, map_encoding_to_html5
from resiliparse.parse.html import HTMLTree

from pretok_dagster.core.errors import BadRow
from pretok_dagster.reading.records import ReadOptions, too_large

MOST_BYTES = 16 * 2**20
MOST_TAGS = 400_000
MOST_DEPTH = 512
"""Browsers stop nesting here too."""

_USUAL_DEPTH = 40
"""Few pages pass it, and a short selector is parsed much faster."""
_MOST_WORK = 20_000_000
"""Extraction takes time in proportion to a page's tags times their depth, so a large page may be less deep."""
_MOST_COMPARED = 20_000
"""The parser compares each option of a list, and each attribute of a tag, with all before it."""
_OPTION = re.compile("<option", re.IGNORECASE | re.ASCII)
_LONG_TAG = re.compile(rf"<[a-zA-Z][^<>]{{{2 * _MOST_COMPARED},}}")
_QUOTED = re.compile("\"[^\"]*\"|'[^']*'")
_STYLES = "b|big|code|em|font|i|nobr|s|small|strike|strong|tt|u"
_OPENING_STYLE = re.compile(rf"<(?:{_STYLES})(?:\s[^<>]*)?>", re.IGNORECASE | re.ASCII)
_STYLE_OR_CELL = re.compile(rf"<(/?)({_STYLES}|td)(?:\s[^<>]*)?>", re.IGNORECASE | re.ASCII)
_MOST_ALIKE = 3
"""Of open styles with the same attributes, HTML repeats no more than these."""
_MARKS = {codecs.BOM_UTF8: "utf-8-sig", codecs.BOM_UTF16_LE: "utf-16", codecs.BOM_UTF16_BE: "utf-16"}
_SNIFFED_BYTES = 1024
_LONE_CHARACTER = re.compile(r">([\u0800-\uffff]|&#?\w{2,8};)(?=<)", re.ASCII)
_COMPANION = "\ufdd0"
"""Unicode keeps it for a program's own use."""


def most_bytes(options: ReadOptions) -> int:
    return min(MOST_BYTES, options.max_record_bytes)


def huge(size: int, options: ReadOptions) -> BadRow:
    if size > options.max_record_bytes:
        return too_large(size, options)
    return BadRow(f"the page has more than {MOST_BYTES:,} bytes, which is too large to extract.")


def is_binary(page: bytes) -> bool:
    """A stray NUL does not make it so."""
    start = page[:_SNIFFED_BYTES]
    return start.startswith(b"%PDF-") or (start.count(0) > 2 and not start.startswith(tuple(_MARKS)))


def main_text(page: bytes, charset: str | None) -> str:
    """`charset` is what the server or the recipe says. Raises `BadRow` for a page that would take too long."""
    html = _decoded(page, charset)
    if (tags := html.count("<")) > MOST_TAGS:
        raise BadRow(f"the page has more than {MOST_TAGS:,} tags, which is too large to extract.")
    if _has_too_many_to_compare(html, tags):
        raise BadRow(f"the page has more than {_MOST_COMPARED:,} options, or attributes in a tag, which is too many.")
    if _repeats_too_many_styles(html, tags):
        raise BadRow("the page leaves so many tags such as <font> open that it is nested too deep to extract.")
    tree = HTMLTree.parse(_LONE_CHARACTER.sub(_accompanied, html))
    depth = min(MOST_DEPTH, _MOST_WORK // max(1, tags))
    # A tag opens at most three elements, as <td> does in a table.
    if 3 * tags > depth and _is_deeper(tree, min(depth, _USUAL_DEPTH)) and _is_deeper(tree, depth):
        raise BadRow(f"the page is nested more than {depth} elements deep, which is too deep for its {tags:,} tags.")
    return extract_plain_text(tree, main_content=True).replace(_COMPANION, "")


def _is_deeper(tree: HTMLTree, depth: int) -> bool:
    return bool(tree.document and tree.document.query_selector(">".join("*" * (depth + 1))))


def _accompanied(lone: re.Match[str]) -> str:
    """The library takes most characters that stand alone between tags for icons, even the dash in a range of years."""
    character = unescape(lone[1])[:1]
    is_text = character >= "\u0800" and category(character).startswith(("L", "M", "N", "P", "Sc", "Sm"))
    return lone[0] + _COMPANION if is_text else lone[0]


def _decoded(page: bytes, charset: str | None) -> str:
    """Servers and pages often name the wrong charset, and other bytes are hardly ever UTF-8 by chance."""
    for mark, encoding in _MARKS.items():
        if page.startswith(mark):
            return page.decode(encoding, "replace")
    # A truncated page may end within a character, which this decoder holds back.
    text = codecs.getincrementaldecoder("utf-8")("replace").decode(page)
    if text.isascii() and "\x1b" not in text:  # ISO-2022 is written in ASCII, with escapes.
        return text
    faults = text.count("\ufffd")
    if not text.isascii() and (not faults or len(text) - len(text.encode("ascii", "ignore")) > 4 * faults):
        return text
    named = charset and map_encoding_to_html5(charset.strip("\"'"), fallback_utf8=False)
    for found in (named, detect_encoding(page, from_html_meta=True), detect_encoding(page)):
        if found and not found.startswith("utf"):
            return page.decode(found, "replace")
    return text


def _has_too_many_to_compare(html: str, tags: int) -> bool:
    if tags > _MOST_COMPARED and len(_OPTION.findall(html)) > _MOST_COMPARED:
        return True
    return any(len(_QUOTED.sub(" ", tag).split()) > _MOST_COMPARED for tag in _LONG_TAG.findall(html))


def _repeats_too_many_styles(html: str, tags: int) -> bool:
    """A parser opens each unclosed style again in every later paragraph, so 40 kB can make a gigabyte of elements."""
    if tags * tags <= MOST_TAGS or _MOST_ALIKE * len(set(_OPENING_STYLE.findall(html))) * tags <= MOST_TAGS:
        return False
    unclosed: dict[str, list[str]] = {}
    alike: Counter[str] = Counter()
    repeated = elements = position = 0
    for tag in _STYLE_OR_CELL.finditer(html):
        elements += repeated * html.count("<", position, tag.start())
        position, name = tag.end(), tag[2].lower()
        if name == "td":  # No style reaches into a cell, or out of one.
            unclosed, alike, repeated = {}, Counter(), 0
        elif not tag[1]:
            unclosed.setdefault(name, []).append(tag[0])
            alike[tag[0]] += 1
            repeated += alike[tag[0]] <= _MOST_ALIKE
        elif unclosed.get(name):
            repeated -= alike[closed := unclosed[name].pop()] <= _MOST_ALIKE
            alike[closed] -= 1
    return elements + repeated * html.count("<", position) > MOST_TAGS
