"""The rules that FineWeb adds (Penedo et al., 2024, section 3.6)."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pretok_dagster.attributes.rules.characters import TERMINALS
from pretok_dagster.attributes.rules.pages import Pages
from pretok_dagster.attributes.rules.verdicts import Verdicts
from pretok_dagster.recipe.thresholds import FineWebThresholds


def fineweb(pages: Pages, thresholds: FineWebThresholds, verdicts: Verdicts) -> None:
    lines = pages.lines
    has_text = (lines.chars > 0) & ~np.asarray(pc.utf8_is_space(lines.text))
    count, newlines = lines.count(has_text), lines.count() - 1
    verdicts.fail("empty", count == 0)

    is_punctuated = np.asarray(pc.is_in(pc.utf8_slice_codeunits(lines.text, -1), pa.array(list(TERMINALS))))
    is_short = has_text & (lines.chars <= thresholds.short_line_length)
    repeated = lines.count_chars(has_text & lines.is_repeat)
    verdicts.check("min_punctuated_lines", lines.count(is_punctuated), per=count)
    verdicts.check("max_short_lines", lines.count(is_short), per=count)
    verdicts.check("max_duplicate_line_chars", repeated, per=pages.chars - newlines)
    verdicts.check("max_newlines_per_word", newlines, per=pages.word_counts(verdicts.open)["all"])
