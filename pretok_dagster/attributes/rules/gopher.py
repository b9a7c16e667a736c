"""Gopher's repetition rules, then its quality rules (Rae et al., 2021, appendix A)."""

import numpy as np
import pyarrow.compute as pc

from pretok_dagster.attributes.rules.lines import Lines
from pretok_dagster.attributes.rules.ngrams import Repeats
from pretok_dagster.attributes.rules.pages import Pages
from pretok_dagster.attributes.rules.verdicts import Verdicts
from pretok_dagster.recipe.thresholds import GopherThresholds

_NGRAM_RULES = [*(f"max_top_{n}_gram" for n in range(2, 5)), *(f"max_duplicate_{n}_grams" for n in range(5, 11))]


def gopher(pages: Pages, thresholds: GopherThresholds, verdicts: Verdicts) -> None:
    verdicts.fail("empty", pages.chars == 0)
    _repeated_paragraphs(pages, verdicts)
    _repeated_lines(pages, verdicts)
    _repeated_words(pages, thresholds, verdicts)
    _quality(pages, thresholds, verdicts)


def _repeated_paragraphs(pages: Pages, verdicts: Verdicts) -> None:
    split = Lines.split(pc.utf8_trim_whitespace(pages.as_arrow()), "\n\n")
    # Further line breaks between two paragraphs belong to neither.
    split = Lines(pc.ascii_ltrim(split.text, "\n"), split.page, split.pages)
    repeats = split.is_repeat & (split.chars > 0)
    verdicts.check("max_duplicate_paragraphs", split.count(repeats), per=split.count(split.chars > 0))
    verdicts.check("max_duplicate_paragraph_chars", split.count_chars(repeats), per=pages.chars)


def _repeated_lines(pages: Pages, verdicts: Verdicts) -> None:
    lines = pages.lines
    repeats = lines.is_repeat & (lines.chars > 0)
    # As in datatrove, a line break at either end of the page makes an empty line, and no other does.
    opens, closes = np.array([(text[:1] == "\n", text[-1:] == "\n") for text in pages.texts]).T
    count = lines.count(lines.chars > 0) + opens + closes
    verdicts.check("max_duplicate_lines", lines.count(repeats) + (opens & closes), per=count)
    verdicts.check("max_duplicate_line_chars", lines.count_chars(repeats), per=pages.chars)


def _repeated_words(pages: Pages, thresholds: GopherThresholds, verdicts: Verdicts) -> None:
    for rows, words in pages.words(verdicts.open):
        repeats = Repeats(words)
        for rule in _NGRAM_RULES:
            repeats.lengthen(verdicts.open[rows])
            if (share := getattr(thresholds, rule)) is not None:
                failing = np.zeros_like(verdicts.open)
                failing[rows] = repeats.top_share() > share if "top" in rule else repeats.duplicates_exceed(share)
                verdicts.fail(rule, failing)


def _quality(pages: Pages, thresholds: GopherThresholds, verdicts: Verdicts) -> None:
    counts = pages.word_counts(verdicts.open)
    verdicts.check("min_words", counts["plain"])
    verdicts.check("max_words", counts["plain"])
    verdicts.check("min_mean_word_length", counts["plain_chars"], per=counts["plain"])
    verdicts.check("max_mean_word_length", counts["plain_chars"], per=counts["plain"])

    texts = [text if is_open else "" for text, is_open in zip(pages.texts, verdicts.open, strict=True)]
    hashes, ellipses = np.array([(text.count("#"), text.count("...") + text.count("…")) for text in texts]).T
    verdicts.check("max_hashes_per_word", hashes, per=counts["all"])
    verdicts.check("max_ellipses_per_word", ellipses, per=counts["all"])

    lines = pages.lines
    lines = lines.only(verdicts.open[lines.page] & ~(lines.is_last & (lines.chars == 0)))
    trimmed = pc.utf8_trim_whitespace(lines.text)
    bullets = pc.or_(pc.starts_with(trimmed, "•"), pc.starts_with(trimmed, "-"))
    trailing_off = pc.or_(pc.ends_with(trimmed, "..."), pc.ends_with(trimmed, "…"))
    verdicts.check("max_bullet_lines", lines.count(np.asarray(bullets)), per=lines.count())
    verdicts.check("max_ellipsis_lines", lines.count(np.asarray(trailing_off)), per=lines.count())

    verdicts.check("min_alphabetic_words", counts["alphabetic"], per=counts["all"])
    stop_words = np.zeros_like(pages.chars)
    for rows, words in pages.words(verdicts.open):
        stop_words[rows] = words.different_among(thresholds.stop_words)
    verdicts.check("min_stop_words", stop_words)
