"""C4's edits of a page's lines (Raffel et al., 2020), as FineWeb applies them."""

import re
from collections import Counter

_CITATION = re.compile(r"\[(?:\d*|edit|citation needed)]")
_POLICIES = ("terms of use", "privacy policy", "cookie policy", "uses cookies", "use of cookies", "use cookies")
_NOTICES = {"javascript": "lines about JavaScript", **dict.fromkeys(_POLICIES, "lines about policies")}
_SENTENCE_ENDS = (".", "?", "!", '"', "'", "。", "？", "！")
_UNSPACED = re.compile("[\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]")
"""Thai, Lao, Tibetan, Burmese, Khmer, Japanese and Chinese, whose words no space parts."""


def c4_lines(
    text: str,
    changes: Counter[str],
    min_words_per_line: int = 3,
    max_word_length: int = 1000,
    terminal_punctuation: bool = False,
) -> str:
    # Most pages have no notice, and one search of the page spares one of each line.
    lowered = text.lower()
    notices = [notice for notice in _NOTICES if notice in lowered]
    kept = []
    for line in map(str.strip, text.splitlines()):
        if not line:
            continue
        edited, citations = _CITATION.subn("", line) if "[" in line else (line, 0)
        if len(line) > max_word_length and max(map(len, line.split())) > max_word_length and not _UNSPACED.search(line):
            changes["lines with a long word"] += 1
        elif terminal_punctuation and (not edited.endswith(_SENTENCE_ENDS) or edited.endswith("...")):
            changes["lines that end no sentence"] += 1
        elif len(line.split(None, min_words_per_line)) < min_words_per_line and not _UNSPACED.search(line):
            changes["short lines"] += 1
        elif notices and (notice := next(filter(edited.lower().__contains__, notices), None)):
            changes[_NOTICES[notice]] += 1
        else:
            kept.append(edited)
            if citations:
                changes["citation marks"] += citations
    return "\n".join(kept).strip()
