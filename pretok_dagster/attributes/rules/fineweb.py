"""The rules that FineWeb adds (Penedo et al., 2024, section 3.6)."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pretok_dagster.attributes.rules.characters import TERMINALS
from pretok_dagster.attributes.rules.duplicates import duplicates
from pretok_dagster.attributes.rules.lines import Lines
from pretok_dagster.attributes.rules.pages import Pages
from pretok_dagster.attributes.rules.verdicts import Verdicts
from pretok_dagster.recipe.thresholds import FineWebThresholds


def fineweb(pages: Pages, thresholds: FineWebThresholds, verdicts: Verdicts) -> None:
    counts = [_line_counts(lines, thresholds.short_line_length) for lines in pages.lines()]
    with_blank, count, punctuated, short = np.sum(counts, axis=0)
    verdicts.fail("empty", count == 0)
    verdicts.check("min_punctuated_lines", punctuated, per=count)
    verdicts.check("max_short_lines", short, per=count)

    newlines = with_blank - 1
    _, _, repeated = duplicates(pages.texts, verdicts.open, "\n", lambda text: filter(str.strip, text.split("\n")))
    verdicts.check("max_duplicate_line_chars", repeated, per=pages.chars - newlines)
    verdicts.check("max_newlines_per_word", newlines, per=pages.word_counts(verdicts.open)["all"])


def _line_counts(lines: Lines, short: int) -> list[np.ndarray]:
    """Each page's lines, those that are not blank, those that end a sentence, and those that are short."""
    has_text = (lines.chars > 0) & ~np.asarray(pc.utf8_is_space(lines.text))
    is_punctuated = np.asarray(pc.is_in(pc.utf8_slice_codeunits(lines.text, -1), pa.array(list(TERMINALS))))
    return list(map(lines.count, (None, has_text, is_punctuated, has_text & (lines.chars <= short))))
