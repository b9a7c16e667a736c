"""The rules of C4 that drop a whole page (Raffel et al., 2020, section 2.2). `c4_lines` makes its edits of lines."""

import re

import numpy as np
import pyarrow.compute as pc

from pretok_dagster.attributes.rules.lines import Lines
from pretok_dagster.attributes.rules.pages import Pages
from pretok_dagster.attributes.rules.pieces import in_groups, pieces_of
from pretok_dagster.attributes.rules.verdicts import Verdicts
from pretok_dagster.attributes.rules.words import Words
from pretok_dagster.recipe.thresholds import C4Thresholds

_SPACE, _NO_SPACE = r"[\s\v\x85\pZ]", r"[^\s\v\x85\pZ]"
_CITATION = r"\[(\d*|edit|citation needed)\]"
_LOREM_IPSUM = "(?i)lorem ipsum"
_JAVASCRIPT = "(?i)javascript"
_NOTICE = f"{_JAVASCRIPT}|terms of use|(privacy|cookie) policy|use(s| of)? cookies"


def c4(pages: Pages, thresholds: C4Thresholds, verdicts: Verdicts) -> None:
    sentences = np.zeros_like(pages.chars)
    for lines in pages.lines():
        _placeholders_and_code(lines, thresholds, verdicts)
        if least := thresholds.min_sentences:
            lines = _lines_that_count(lines.only((verdicts.open & (sentences < least))[lines.page]), thresholds)
            sentences += _sentences(lines.only(~lines.match(_NOTICE)), least)
    verdicts.check("min_sentences", sentences)


def _lines_that_count(lines: Lines, thresholds: C4Thresholds) -> Lines:
    more_words = max((thresholds.min_words_per_line or 0) - 1, 0)
    counts = lines.match(f"^{_SPACE}*({_NO_SPACE}+{_SPACE}+){{{more_words}}}{_NO_SPACE}")
    if (longest := thresholds.max_word_length) is not None:
        long_word = re.compile(rf"(?<!\S)\S{{{longest + 1}}}")
        for row in np.flatnonzero(counts & (lines.chars > longest)):
            counts[row] = not long_word.search(lines.text[row].as_py())
    lines = lines.only(counts)
    if not thresholds.terminal_punctuation:
        return lines
    lines = _without_citations(lines)
    return lines.only(lines.match("[.?!\"']$") & ~lines.match(r"\.\.\.$"))


def _without_citations(lines: Lines) -> Lines:
    return Lines(
        pc.replace_substring_regex(pc.utf8_trim_whitespace(lines.text), _CITATION, ""), lines.page, lines.pages
    )


def _placeholders_and_code(lines: Lines, thresholds: C4Thresholds, verdicts: Verdicts) -> None:
    """The earlier line decides which of the two rules a page fails."""
    lines = _lines_that_count(lines.only(lines.match(_LOREM_IPSUM + r"|\{")), thresholds)
    is_placeholder = lines.match(_LOREM_IPSUM) & thresholds.lorem_ipsum
    is_code = np.asarray(pc.match_substring(lines.text, "{")) & ~lines.match(_JAVASCRIPT) & thresholds.curly_bracket
    rows = np.flatnonzero(is_placeholder | is_code)
    is_first = np.zeros_like(is_code)
    is_first[rows[np.diff(lines.page[rows], prepend=-1) > 0]] = True
    verdicts.fail("lorem_ipsum", lines.count(is_first & is_placeholder) > 0)
    verdicts.fail("curly_bracket", lines.count(is_first) > 0)


def _sentences(lines: Lines, enough: int) -> np.ndarray:
    """How many each page has, or else `enough`. A line has at least one, so most pages need no closer look."""
    sentences = lines.count()
    lines = _without_citations(lines.only(sentences[lines.page] < enough))
    pieces = [list(pieces_of(line)) for line in lines.text.to_pylist()]
    groups = in_groups([piece for of_line in pieces for piece in of_line])
    breaks = np.concatenate([Words(group).sentence_breaks() for group in groups])
    np.add.at(sentences, np.repeat(lines.page, list(map(len, pieces))), breaks)
    return sentences
