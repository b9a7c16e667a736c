"""What `pretok report` and `pretok trace` must say, read from the page and the lines that a user gets."""

import re
from collections import Counter

from tests.inspecting.helpers import command, overview, report, said
from tests.model.selection import fates, longest_sequence, remainder
from tests.model.sources import SPLITS

LINES_TO_TRACE = 4
_IN_A_ROW = re.compile(r"row (\d+) of (\w+) \((?:document \d+ of \d+, )?(.*)\)")
_LEFT_OUT = re.compile(r"(?:dropped as (\w+)|not selected) by (\w+):")


def number(cell):
    return int(cell.replace(",", "") or 0)


def drop_count(source):
    return len(source.dropped_records) + len(source.dropped_documents)


def check_report(model):
    page = report(model)
    table = overview(page)
    for name, source in model.sources.items():
        expected = [len(source.documents), sum(one.tokens for one in source.documents), drop_count(source)]
        assert [number(table[name][heading]) for heading in ("Documents", "Tokens", "Dropped")] == expected, name
        cuts = {(one.record.file, one.record.line, one.tokens, one.uncut.tokens) for one in source.documents}
        cuts = {(file, str(line), str(kept), str(whole)) for file, line, kept, whole in cuts if kept < whole}
        found = re.findall(r"(\S+):(\d+) only (?:the first )?(\d+) of its (\d+) tokens are kept", said(page, name))
        assert set(found) <= cuts and bool(found) == bool(cuts), name
        for split in SPLITS:
            check_lengths(said(page, name), split, [one.uncut for one in source.documents if one.record.split == split])
    for name, mixture in model.mixtures.items():
        dropped = sum(fate not in (*SPLITS, "unselected") for fate in fates(mixture).values())
        by_sources = sum(drop_count(model.sources[source]) for source in mixture.sources)
        expected = [dropped + remainder(mixture)["documents"], by_sources]
        assert [number(table[name][heading]) for heading in ("Dropped", "Dropped by sources")] == expected, name


def check_lengths(section, label, documents):
    """A row of the table of lengths has the count, the mean, the least, three quantiles and the greatest."""
    if lengths := [longest_sequence(one) for one in documents]:
        found = re.search(rf" {label}((?: [\d,]+){{7}})", section.partition("Lengths")[2])[1].split()
        assert [number(found[at]) for at in (0, 2, 6)] == [len(lengths), min(lengths), max(lengths)]


def check_trace(model, mixture):
    """Of a few lines, with cut and dropped ones among them: each of their rows, and each reason."""
    outcomes = {}
    for name in mixture.sources:
        source = model.sources[name]
        for file, line, reason in source.dropped_records + source.dropped_documents:
            outcomes.setdefault((file, line), []).append((reason, name))
    for document, fate in fates(mixture).items():
        if fate not in SPLITS:
            outcomes.setdefault((document.record.file, document.record.line), []).append((fate, mixture.name))
    for one in mixture.slices:
        document = mixture.documents[one["document"]]
        is_whole = one["length"] == document.uncut.tokens
        extent = "whole" if is_whole else f"{one['length']} of its {document.uncut.tokens}"
        outcomes.setdefault((one["file"], one["line"]), []).append((one["split"], one["row"], extent))

    def sort_of(outcome):
        return outcome[0] if len(outcome) == 2 else outcome[2] == "whole"

    one_of_each_sort = {frozenset(map(sort_of, said)): place for place, said in outcomes.items()}
    for file, line in list(one_of_each_sort.values())[-LINES_TO_TRACE:]:
        found = traced(command(model, "trace", mixture.name, f"{file}:{line}"))
        assert found == Counter(outcomes[file, line]), f"{mixture.name}: {file}:{line}"


def traced(lines):
    found = Counter()
    for line in lines:
        times = re.search(r"\((\d+) times\)$", line)
        text = line[: times.start() - 1] if times else line
        if left_out := _LEFT_OUT.search(text):
            outcome = (left_out[1] or "unselected", left_out[2])
        else:
            row, split, extent = _IN_A_ROW.search(text).groups()
            if span := re.match(r"tokens (\d+)-(\d+)( of its \d+)", extent):
                extent = f"{int(span[2]) - int(span[1]) + 1}{span[3]}"
            elif cut := re.match(r"cut to (\d+) tokens( of its \d+)", extent):
                extent = cut[1] + cut[2]
            outcome = (split, int(row), extent)
        if outcome[0] != "remainder":
            found[outcome] += int(times[1]) if times else 1
    return found
