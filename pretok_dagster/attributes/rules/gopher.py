"""Gopher's repetition rules, then its quality rules (Rae et al., 2021, appendix A)."""

from collections.abc import Iterable

import numpy as np
import pyarrow.compute as pc

from pretok_dagster.attributes.rules.duplicates import duplicates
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
    def split(text: str) -> Iterable[str]:
        return filter(None, (paragraph.strip("\n") for paragraph in text.split("\n\n")))

    count, repeats, chars = duplicates([text.strip() for text in pages.texts], verdicts.open, "\n\n", split)
    verdicts.check("max_duplicate_paragraphs", repeats, per=count)
    verdicts.check("max_duplicate_paragraph_chars", chars, per=pages.chars)


def _repeated_lines(pages: Pages, verdicts: Verdicts) -> None:
    count, repeats, chars = duplicates(pages.texts, verdicts.open, "\n", lambda text: filter(None, text.split("\n")))
    # As in datatrove, a line break at either end of the page makes an empty line, and no other does.
    opens, closes = np.array([(text[:1] == "\n", text[-1:] == "\n") for text in pages.texts]).T
    verdicts.check("max_duplicate_lines", repeats + (opens & closes), per=count + opens + closes)
    verdicts.check("max_duplicate_line_chars", chars, per=pages.chars)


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

    count, bullets, trailing_off = np.sum([_line_marks(lines, verdicts.open) for lines in pages.lines()], axis=0)
    count -= [text.endswith("\n") for text in texts]
    verdicts.check("max_bullet_lines", bullets, per=count)
    verdicts.check("max_ellipsis_lines", trailing_off, per=count)

    verdicts.check("min_alphabetic_words", counts["alphabetic"], per=counts["all"])
    stop_words = np.zeros_like(pages.chars)
    for rows, words in pages.words(verdicts.open):
        stop_words[rows] = words.different_among(thresholds.stop_words)
    verdicts.check("min_stop_words", stop_words)


def _line_marks(lines: Lines, wanted: np.ndarray) -> np.ndarray:
    """Three rows: each page's lines, those that start with a bullet, and those that end with an ellipsis."""
    lines = lines.only(wanted[lines.page])
    trimmed = pc.utf8_trim_whitespace(lines.text)
    bullets = pc.or_(pc.starts_with(trimmed, "•"), pc.starts_with(trimmed, "-"))
    trailing_off = pc.or_(pc.ends_with(trimmed, "..."), pc.ends_with(trimmed, "…"))
    return np.array([lines.count(), lines.count(np.asarray(bullets)), lines.count(np.asarray(trailing_off))])
