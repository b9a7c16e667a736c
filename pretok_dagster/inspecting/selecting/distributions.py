"""A plot of each attribute's values, with the thresholds of the subsets that go by it. It needs no tokens."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pretok_dagster.core.documents import offsets_of
from pretok_dagster.core.safe_text import counted
from pretok_dagster.core.schema import TRAIN
from pretok_dagster.inspecting.figures import percent
from pretok_dagster.inspecting.plots import draw_counts_axis
from pretok_dagster.inspecting.selecting.stats import tally_of
from pretok_dagster.inspecting.selecting.tallies import Numbers, Tally, Texts, Weighed
from pretok_dagster.inspecting.svg import BLUE, GREY, MUTED, RED, WIDTH, Drawing
from pretok_dagster.io.folder import Folder
from pretok_dagster.store.attributes import VALUE, Values, attributes_folder, verdicts_folder
from pretok_dagster.store.output_manifests import AttributeManifest, SubsetManifest
from pretok_dagster.store.versions import folder_of, input_of

_WINDOWS, _WINDOW = 32, 4096
_BINS, _MOST_BARS, _MOST_MARKS, _ROW, _LONGEST_LABEL = 40, 12, 8, 20, 28


class Mark(NamedTuple):
    """What a subset asks of an attribute: a range, of which None is an open end, or some values."""

    subset: str
    low: float | None
    high: float | None
    allowed: Sequence[str | None] = ()


def attribute_plot(store: Folder, attribute: AttributeManifest, subsets: Sequence[SubsetManifest] = ()) -> str:
    """Of all the source's records."""
    return _plot(store, attribute, None, subsets)


def subset_plots(store: Folder, subset: SubsetManifest) -> list[str]:
    """Of the records that it chooses from, for each attribute that it goes by."""
    inputs = [input_of(store, subset, name) for name in subset.inputs]
    parent = next((one for one in inputs if isinstance(one, SubsetManifest)), None)
    return [_plot(store, one, parent, [subset]) for one in inputs if isinstance(one, AttributeManifest)]


def _plot(
    store: Folder, attribute: AttributeManifest, parent: SubsetManifest | None, subsets: Sequence[SubsetManifest]
) -> str:
    name, uses = attribute.details.attribute, attribute.details.records
    uses = [use for use in uses if use.split == TRAIN] or uses
    uses = [use for use in uses if use.rows]  # A file with no record left has no values, and no verdicts.
    edges = offsets_of([use.rows for use in uses])
    is_sampled = edges[-1] > _WINDOWS * _WINDOW

    def read() -> Iterator[Weighed]:
        firsts = np.arange(_WINDOWS) * edges[-1] // _WINDOWS if is_sampled else np.zeros(1, np.int64)
        for first in firsts.tolist():
            end = first + _WINDOW if is_sampled else int(edges[-1])
            for at in range(edges.searchsorted(first, "right") - 1, edges.searchsorted(end)):
                use, (low, high) = uses[at], (np.clip([first, end], *edges[at : at + 2]) - edges[at]).tolist()
                verdicts = parent and Values(verdicts_folder(folder_of(store, parent), use.split, use.file))
                for table in Values(attributes_folder(store, use.key)).tables(low, high):
                    some = Weighed(table[VALUE].combine_chunks(), *np.ones((2, len(table)), np.int64))
                    yield some.only(verdicts.read(low, low + len(table))["kept"].to_numpy()) if verdicts else some
                    low += len(table)

    tally = tally_of(read)
    marks = [mark for subset in subsets if (mark := _mark(subset, name))]
    whole = parent.name if parent else attribute.subject
    title = f"{name} in {'a sample of ' * bool(is_sampled)}{counted(tally.total.records, 'record')} of {whole}"
    if isinstance(tally, Numbers) and np.isfinite(tally.distinct()[0]).any():
        is_by_value = marks and all(mark.allowed for mark in marks) and len(tally.distinct()[0]) <= _MOST_BARS
        if not is_by_value:
            return _histogram(title, tally, [mark for mark in marks if not mark.allowed])
    return _bars(title, tally, marks)


def _mark(subset: SubsetManifest, attribute: str) -> Mark | None:
    wanted = subset.basis.options.get("where", {}).get(attribute)
    if not isinstance(wanted, dict):
        return wanted and Mark(subset.name, None, None, wanted)
    low, high = subset.details.thresholds.get(attribute, (None, None))
    low = max((end for end in (low, wanted.get("min")) if end is not None and math.isfinite(end)), default=None)
    high = min((end for end in (high, wanted.get("max")) if end is not None and math.isfinite(end)), default=None)
    return None if low is None and high is None else Mark(subset.name, low, high)


def _histogram(title: str, tally: Numbers, marks: Sequence[Mark]) -> str:
    """A few outliers would squeeze the rest into one bar, so the outer bars also hold what lies beyond them."""
    numbers, records, _ = tally.distinct()
    finite, marks = numbers[np.isfinite(numbers)], marks[:_MOST_MARKS]
    least, most = float(finite[0]), float(finite[-1])
    inner = [min(max(one.value, least), most) for one in tally.quantiles([1, 99])]
    slack = (inner[1] - inner[0]) / 2 or math.inf
    ends = [end for mark in marks for end in (mark.low, mark.high) if end is not None]
    low, high = min([max(least, inner[0] - slack), *ends]), max([min(most, inner[1] + slack), *ends])
    low, high = (min(max(end, -1e300), 1e300) for end in (low, high))
    step = _round_up(max((high - low) / _BINS, abs(high) * 1e-9, 1e-300) if high > low else max(1, abs(low) * 1e-9))
    step = max(step, 1) if (finite == finite.round()).all() else step
    first = math.floor(low / step + 1e-9)
    bins = math.floor(high / step + 1e-9) - first + 1
    counts = np.bincount((np.floor(numbers.clip(low, high) / step + 1e-9) - first).astype(np.int64), records, bins)

    left, right, top = 52, WIDTH - 20, 34 + _ROW * len(marks)
    bottom = top + 130
    drawing = _drawing(title, tally, bottom + 28)
    scale, width = draw_counts_axis(drawing, int(counts.max()), left, right, top, bottom), (right - left) / bins

    def x_of(number: float) -> float:
        return min(right, max(left, left + (number / step - first) * width))

    for at in np.flatnonzero(counts).tolist():
        tip = f"{counts[at]:,.0f} from {(first + at) * step:g} up to {(first + at + 1) * step:g}"
        drawing.box(left + at * width + 0.5, bottom - counts[at] * scale, width - 1, counts[at] * scale, BLUE, tip)
    every = max(1, round(_round_up(bins * step / 8) / step))
    for edge in range(math.ceil(first / every) * every, first + bins + 1, every):
        drawing.line(x_of(edge * step), bottom, x_of(edge * step), bottom + 4, MUTED)
        drawing.text(x_of(edge * step), bottom + 13, f"{edge * step:,g}", "middle", MUTED)
    for number, mark in enumerate(marks):
        y, said = 42 + _ROW * number, mark.subset
        start, end = left if mark.low is None else x_of(mark.low), right if mark.high is None else x_of(mark.high)
        drawing.line(start, y, end, y, RED, stroke_width=2)
        for word, x, value in (("from", start, mark.low), ("to", end, mark.high)):
            if value is not None:
                drawing.line(x, y, x, bottom, RED, stroke_width=1.5, stroke_dasharray="4 3")
                said += f" {word} {value:.6g}"
        on_left = start < WIDTH / 2
        drawing.text(start + 4 if on_left else end - 4, y - 9, said, "start" if on_left else "end", RED)
    return str(drawing)


def _bars(title: str, tally: Tally, marks: Sequence[Mark]) -> str:
    counts = tally.counts()
    bars = [(one.value, one.records) for one in counts[:_MOST_BARS]]
    if others := tally.total.records - tally.missing.records - sum(count for _, count in bars):
        bars.append(("(others)", others))
    drawing, left = _drawing(title, tally, _ROW * len(bars) + 36), 200
    scale = 150 / max([1, *(count for _, count in bars)])
    for number, (value, count) in enumerate(bars):
        y, takers = 38 + _ROW * number, ", ".join(mark.subset for mark in marks if value in mark.allowed)
        label = value if len(value) <= _LONGEST_LABEL else f"{value[: _LONGEST_LABEL - 1]}…"
        drawing.text(left - 8, y, label, "end")
        colour = GREY if isinstance(tally, Texts) and any(mark.allowed for mark in marks) and not takers else BLUE
        drawing.box(left, y - 6, max(1.5, count * scale), 12, colour, f"{value}: {count:,}")
        drawing.text(left + count * scale + 6, y, percent(count / tally.total.records), colour=MUTED)
        drawing.text(WIDTH - 8, y, takers[:24], "end", RED)
    return str(drawing)


def _drawing(title: str, tally: Tally, height: float) -> Drawing:
    drawing = Drawing(title, height)
    drawing.text(8, 14, title, bold=True)
    if tally.missing.records:
        drawing.text(WIDTH - 8, 14, f"{percent(tally.missing.records / tally.total.records)} null", "end", MUTED)
    return drawing


def _round_up(number: float) -> float:
    """To 1, 2 or 5 times a power of ten."""
    power = 10.0 ** math.floor(math.log10(number))
    return next(digit * power for digit in (1, 2, 5, 10, 20) if digit * power >= number)
