"""The plots of the report and of Dagster's metadata, drawn from manifests alone."""

import base64
import math
from collections.abc import Mapping, Sequence
from itertools import accumulate

import numpy as np

from pretok_dagster.inspecting.flow import Stage, flows
from pretok_dagster.inspecting.svg import BLUE, GREEN, GREY, GRID, INK, MUTED, RED, SERIES, WIDTH, Drawing
from pretok_dagster.store.manifest import Manifest
from pretok_dagster.store.output_manifests import MemberShare, MixtureManifest, Replies

_ROW = 22
_LABELS = 160
_LABEL_CHARACTERS = 22
_LONGEST_STAGE = 36
_MOST_MEMBERS = 40
_STAGE_COLOURS = {"total": BLUE, "added": GREEN, "dropped": RED, "unselected": GREY}


def plots_markdown(manifest: Manifest) -> dict[str, str]:
    """By title: the flow of a source, an eval or a mixture, and a mixture's shares and lengths."""
    plots = {"flow": [flow_plot(unit, stages) for unit, stages in flows(manifest).items()]}
    if isinstance(manifest, MixtureManifest):
        details = manifest.details
        plots["shares"] = [shares_plot(details.members, details.weight_by)]
        plots["lengths"] = [lengths_plot(details.lengths.edges, details.lengths.counts, details.sequence_len)]
        if details.replies:
            plots["replies"] = [replies_plot(details.replies)]
    return {title: images_markdown(title, drawn) for title, drawn in plots.items()}


def images_markdown(title: str, drawn: Sequence[str]) -> str:
    encoded = (base64.b64encode(svg.encode()).decode() for svg in drawn)
    return "\n\n".join(f"![{title}](data:image/svg+xml;base64,{svg})" for svg in encoded)


def flow_plot(unit: str, stages: Sequence[Stage]) -> str:
    """A waterfall: each change starts where the bar above it ends."""
    drawing = Drawing(f"The flow of {unit.lower()}", _ROW * (len(stages) + 1) + 12)
    drawing.text(8, 14, unit, bold=True)
    levels = list(accumulate(stages, lambda level, stage: stage.amount + level * (stage.kind != "total"), initial=0))
    labels = [
        stage.label if len(stage.label) <= _LONGEST_STAGE else f"{stage.label[: _LONGEST_STAGE - 1]}…"
        for stage in stages
    ]
    # A transform's reasons may be long.
    margin = _LABELS * max(_LABEL_CHARACTERS, *(len(label) for label in labels)) // _LABEL_CHARACTERS
    scale = (WIDTH - margin - 130) / max(1, *levels)
    for number, stage in enumerate(stages):
        y, is_total = _ROW * (number + 1) + 16, stage.kind == "total"
        low, high = sorted((0 if is_total else levels[number], levels[number + 1]))
        drawing.text(margin - 8, y, labels[number], "end", INK if is_total else MUTED, is_total)
        drawing.box(margin, y - 7, low * scale, 14, "#f1f3f5")
        drawing.box(margin + low * scale, y - 7, max(1.5, (high - low) * scale), 14, _STAGE_COLOURS[stage.kind])
        amount = f"{stage.amount:,}" if is_total else f"{stage.amount:+,}".replace("-", "−")
        drawing.text(WIDTH - 8, y, amount, "end", INK if is_total else MUTED, is_total)
    return str(drawing)


def shares_plot(members: Sequence[MemberShare], weight_by: str) -> str:
    """A bar for what each member got, and a stroke at what it was asked for."""
    shown = members
    if len(members) > _MOST_MEMBERS:
        shown = sorted(members, key=lambda member: -member.asked)[:_MOST_MEMBERS]
    title = f"Shares of {weight_by.replace('_', ' ')} in train"
    # A name that is too long for the margin gets a line of its own, above its bar.
    is_wide = any(len(member.name) > _LABEL_CHARACTERS for member in shown)
    left, height = (8, _ROW + 14) if is_wide else (_LABELS, _ROW)
    drawing = Drawing(title, height * len(shown) + _ROW + 12)
    drawing.text(8, 14, title if shown is members else f"{title} (the largest {len(shown)})", bold=True)
    drawing.text(WIDTH - 88, 14, "┃ asked", "end")
    drawing.text(WIDTH - 8, 14, "■ achieved", "end", BLUE)
    scale = (WIDTH - left - 150) / max(1e-9, *(max(member.asked, member.achieved) for member in shown))
    for number, member in enumerate(shown):
        y, asked_at = height * (number + 1) + 16, left + member.asked * scale
        if is_wide:
            drawing.text(left, y - 17, member.name)
        else:
            drawing.text(left - 8, y, member.name, "end")
        drawing.box(left, y - 6, member.achieved * scale, 12, BLUE)
        drawing.line(asked_at, y - 9, asked_at, y + 9, INK, stroke_width=2)
        drawing.text(WIDTH - 88, y, f"{member.asked:.2%}", "end")
        drawing.text(WIDTH - 8, y, f"{member.achieved:.2%}", "end", BLUE)
    return str(drawing)


def replies_plot(replies: Replies) -> str:
    counts = {name: bins for name, bins in replies.lengths.counts.items() if name != "prompt"}
    return lengths_plot(replies.lengths.edges, counts, None, "Replies", side_by_side=True)


def lengths_plot(
    edges: Sequence[int],
    counts: Mapping[str, Sequence[int]],
    limit: int | None,
    noun: str = "Documents",
    side_by_side: bool = False,
    limit_key: str = "sequence_len",
) -> str:
    """Bars on a logarithmic axis, by default stacked. A bin takes the lengths above one edge, up to the next."""
    series = {name: np.array(bins) for name, bins in counts.items()} if side_by_side else _few_series(counts)
    totals = (np.max if side_by_side else np.sum)(list(series.values()), axis=0)
    filled = np.flatnonzero(totals).tolist() or [0]
    reach = [_octave(length) for length in (edges[filled[0]], edges[filled[-1] + 1], limit) if length is not None]
    low, high = math.floor(min(reach) - 0.01), math.ceil(max(reach) + 0.01)
    left, right, top, bottom = 52, WIDTH - 20, 46, 176
    legend = list(series) if len(series) > 1 else []
    across = 1 if any(len(name) > _LABEL_CHARACTERS for name in legend) else 3
    drawing = Drawing(f"{noun} by their length", bottom + 30 + 18 * math.ceil(len(legend) / across))
    drawing.text(8, 14, f"{noun} by their length in tokens", bold=True)

    def x_of(length: float) -> float:
        return left + (right - left) * (_octave(length) - low) / (high - low)

    scale = draw_counts_axis(drawing, int(totals.max()), left, right, top, bottom)
    for power in range(max(0, low), high + 1, math.ceil((high - low) / 8)):
        drawing.line(x_of(2**power), bottom, x_of(2**power), bottom + 4, MUTED)
        drawing.text(x_of(2**power), bottom + 13, f"{2**power:,}", "middle", MUTED)
    stacked = np.zeros(len(totals))
    for number, ((name, bins), colour) in enumerate(zip(series.items(), SERIES, strict=False)):
        stacked = bins if side_by_side else stacked + bins
        for at in np.flatnonzero(bins).tolist():
            x, tip = x_of(edges[at]), f"{name}: {bins[at]:,} of {edges[at] + 1:,} to {edges[at + 1]:,} tokens"
            width = x_of(edges[at + 1]) - x - 1
            if side_by_side:
                width /= len(series)
                x += number * width
            drawing.box(x + 0.5, bottom - stacked[at] * scale, width, bins[at] * scale, colour, tip)
    if limit:
        x = x_of(limit)
        drawing.line(x, top - 18, x, bottom, RED, stroke_width=1.5, stroke_dasharray="4 3")
        side = ("end", -5) if x > WIDTH / 2 else ("start", 5)
        drawing.text(x + side[1], top - 12, f"{limit_key} {limit:,}", side[0], RED)
    for number, (name, colour) in enumerate(zip(legend, SERIES, strict=False)):
        x, y = left + number % across * 166, bottom + 34 + number // across * 18
        drawing.box(x, y - 5, 10, 10, colour)
        drawing.text(x + 15, y, name)
    return str(drawing)


def draw_counts_axis(drawing: Drawing, highest: int, left: float, right: float, top: float, bottom: float) -> float:
    """Returns the height of a count of one."""
    scale = (bottom - top) / max(1, highest)
    for count in range(0, highest + 1, _round_step(highest)):
        drawing.line(left, bottom - count * scale, right, bottom - count * scale, GRID)
        drawing.text(left - 6, bottom - count * scale, _short(count), "end", MUTED)
    return scale


def _few_series(counts: Mapping[str, Sequence[int]]) -> dict[str, np.ndarray]:
    """No more than there are colours: the smallest are summed."""
    series = {name: np.array(counts[name]) for name in sorted(counts, key=lambda name: -sum(counts[name]))}
    if len(series) > len(SERIES):
        rest = [series.pop(name) for name in list(series)[len(SERIES) - 1 :]]
        series[f"{len(rest)} others"] = np.sum(rest, axis=0)
    return series


def _octave(length: float) -> float:
    return math.log2(max(length, 0.5))


def _round_step(highest: int) -> int:
    """1, 2 or 5 times a power of ten, for up to four grid lines."""
    return next(step for power in range(19) for digit in (1, 2, 5) if highest < 5 * (step := digit * 10**power))


def _short(count: int) -> str:
    size, suffix = next(
        unit for unit in ((10**9, "B"), (10**6, "M"), (10**3, "k"), (1, "")) if max(1, count) >= unit[0]
    )
    return f"{count / size:g}{suffix}"
