"""`pretok trace`."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import TYPE_CHECKING, Annotated

import typer

from pretok_dagster.cli.shared import NameArgument, RecipeOption, VersionOption

if TYPE_CHECKING:
    from pretok_dagster.inspecting.traced_rows import Row
    from pretok_dagster.inspecting.tracing import InRow, LeftOut

_TARGET = re.compile(r"(?:(.+):)?([0-9]{1,18})", re.DOTALL)


def trace(
    name: NameArgument,
    target: Annotated[str, typer.Argument(metavar="ROW|FILE:LINE", help="Rows count from 0, and lines from 1.")],
    split: Annotated[
        str | None, typer.Option(help="Default: for a row, train or else the first split; for a line, all.")
    ] = None,
    version: VersionOption = None,
    recipe: RecipeOption = None,
) -> None:
    """Tell where each document of a row came from, or what became of a line of an input file."""
    if not (parsed := _TARGET.fullmatch(target)):
        raise typer.BadParameter("give a row, such as 12, or a file and a line, such as data/a.jsonl:7.")

    from pretok_dagster.core.families import family_of
    from pretok_dagster.inspecting.decoding import one_line, summary
    from pretok_dagster.inspecting.traced_rows import choose_split, read_rows
    from pretok_dagster.inspecting.tracing import find_file, trace_line
    from pretok_dagster.loading.lookup import find_output
    from pretok_dagster.recipe.loading import load_recipe
    from pretok_dagster.steps.workspace import store_of

    loaded, number = load_recipe(recipe), int(parsed[2])
    store, manifest = store_of(loaded), find_output(loaded, name, version)
    chosen = choose_split(manifest, split)
    if parsed[1] is None:
        row = next(read_rows(store, manifest, chosen, number))
        print(f"Row {number} of {chosen} in {name}, version {manifest.version}: {summary(row)}")
        lines = _origins(row)
    else:
        file = find_file(store, manifest, parsed[1], loaded.path.parent)
        outcomes, is_pair = trace_line(store, manifest, file, number), family_of(manifest.columns) == "preference"
        lines = (f"{file}:{number}  {said}" for said in _counted(_outcomes(outcomes, split, is_pair)))
    for line in lines:
        print(one_line(line))


def _origins(row: Row) -> Iterator[str]:
    position, width = 0, len(f"{row.length}-{row.length}")
    source_width = max(len(piece.source) for piece in row.slices)
    for piece in row.slices:
        within = f"  (its tokens {_span(piece.start, piece.length)})" if piece.start else ""
        yield f"  tokens {_span(position, piece.length):{width}}  {piece.source:{source_width}}  {piece.place}{within}"
        position += piece.length


def _outcomes(outcomes: Iterable[InRow | LeftOut], split: str | None, is_pair: bool) -> Iterator[str]:
    from pretok_dagster.core.reasons import UNSELECTED, meaning
    from pretok_dagster.inspecting.tracing import LeftOut

    elsewhere = set()
    for outcome in outcomes:
        if isinstance(outcome, LeftOut):
            how = "not selected by" if outcome.reason == UNSELECTED else f"dropped as {outcome.reason} by"
            yield f"{outcome.source}  {how} {outcome.by}: {outcome.detail or meaning(outcome.reason)}"
        elif split in (None, outcome.split):
            which = f"document {outcome.sibling} of {outcome.siblings}, " if outcome.siblings > 1 else ""
            yield f"{outcome.source}  row {outcome.row} of {outcome.split} ({which}{_extent(outcome, is_pair)})"
        else:
            elsewhere.add(outcome.split)
    if elsewhere:
        yield f"has rows outside {split}, in {', '.join(sorted(elsewhere))}"


def _extent(placed: InRow, is_pair: bool) -> str:
    """How much of its document a row holds. A pair loses the end of each reply, so its tokens are not one span."""
    span = f"tokens {_span(placed.start, placed.length)}"
    if placed.whole is None:
        return f"{f'{placed.length} tokens' if is_pair else span}; its length before any cut was not recorded"
    if placed.length == placed.whole:
        return "whole"
    cause = f"; `max_document_tokens` kept {placed.cut_to}" if placed.cut_to else ""
    return f"{f'cut to {placed.length} tokens' if is_pair else span} of its {placed.whole}{cause}"


def _counted(lines: Iterable[str]) -> Iterator[str]:
    """The many documents of one record often go for one reason."""
    for line, same in groupby(lines):
        count = sum(1 for _ in same)
        yield line if count == 1 else f"{line} ({count:,} times)"


def _span(start: int, length: int) -> str:
    return f"{start}-{start + length - 1}" if length else "none"
