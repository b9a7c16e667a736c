"""`pretok trace`."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby, zip_longest
from typing import TYPE_CHECKING, Annotated, Any

import typer

from pretok_dagster.cli.shared import BatchSizeOption, JsonOption, NameArgument, RecipeOption, StepOption, VersionOption

if TYPE_CHECKING:
    from pretok_dagster.inspecting.traced_rows import Row
    from pretok_dagster.inspecting.tracing import InRow, LeftOut
    from pretok_dagster.inspecting.training_steps import Found, Share

_TARGET = re.compile(r"(?:(.+):)?([0-9]{1,18})", re.DOTALL)
Steps = Callable[[str, int], dict[str, int | None]]
"""From a split and a row to its `step`, which is None behind the last full one. Empty if no batch size was given."""


def trace(
    name: NameArgument,
    target: Annotated[
        str | None, typer.Argument(metavar="[ROW|FILE:LINE]", help="Rows count from 0, and lines from 1.")
    ] = None,
    step: StepOption = None,
    batch_size: BatchSizeOption = None,
    text: Annotated[
        bool, typer.Option("--text", help="Add the text that a step or a row holds of each document.")
    ] = False,
    split: Annotated[
        str | None, typer.Option(help="Default: for a step or a row, train or else the first split; for a line, all.")
    ] = None,
    as_json: JsonOption = False,
    version: VersionOption = None,
    recipe: RecipeOption = None,
) -> None:
    """Tell where each document of a step or a row came from, or what became of a line of an input file."""
    written, number = _parsed(target, step, batch_size, text)

    from pretok_dagster.core.families import family_of
    from pretok_dagster.inspecting.decoding import one_line, summary
    from pretok_dagster.inspecting.selecting.subset_rows import in_subset, row_of
    from pretok_dagster.inspecting.traced_rows import choose_split, read_rows
    from pretok_dagster.inspecting.tracing import find_file, trace_line
    from pretok_dagster.inspecting.training_steps import documents_in, require_steps, rows_of_step, shares_of, step_of
    from pretok_dagster.loading.lookup import find_output
    from pretok_dagster.loading.views import View
    from pretok_dagster.recipe.loading import load_recipe
    from pretok_dagster.store.versions import store_of

    loaded = load_recipe(recipe)
    store, named = store_of(loaded), find_output(loaded, name, version)
    subset = View.of(store, named) if named.kind == "subset" else None
    manifest = subset.source if subset else named
    chosen = choose_split(manifest, split)
    if batch_size:
        require_steps(named)

    def steps(split: str, row: int) -> dict[str, int | None]:
        return {"step": step_of(manifest, split, row, batch_size)} if batch_size else {}

    lines: Iterable[str]
    if written is not None:
        file = find_file(store, manifest, written, loaded.path.parent)
        outcomes, is_pair = trace_line(store, manifest, file, number), family_of(manifest.columns) == "preference"
        outcomes = in_subset(subset, outcomes) if subset else outcomes
        lines = (f"{file}:{number}  {said}" for said in _counted(_outcomes(outcomes, split, is_pair, steps)))
        result = _line_as_json(outcomes, file, number, split, steps) if as_json else {}
    else:
        if step is not None and batch_size:
            rows = rows_of_step(store, manifest, chosen, step, batch_size)
            documents = documents_in(store, manifest, chosen, rows, text)
            heading = f"Step {step} of {chosen} in {name}, version {manifest.version}"
            lines = [
                f"{heading}: rows {_span(step * batch_size, batch_size)}",
                *_step_lines(documents, shares_of(manifest, documents)),
            ]
        else:
            row = row_of(subset, chosen, number) if subset else next(read_rows(store, manifest, chosen, number))
            documents = documents_in(store, manifest, chosen, [row], text) if text or as_json else []
            heading = f"Row {number} of {chosen} in {name}, version {named.version}{_in_step(steps(chosen, number))}"
            lines = [f"{heading}: {summary(row)}", *_with_texts(_origins(row), documents)]
        result = {
            "split": chosen,
            **(steps(chosen, number) if step is None else {"step": step}),
            "members": [share._asdict() for share in shares_of(manifest, documents)],
            "documents": [
                {key: value for key, value in one._asdict().items() if value is not None} for one in documents
            ],
        }
    if as_json:
        print(json.dumps({"name": name, "version": named.version, **result}, indent=2))
    else:
        for line in lines:
            print(one_line(line))


def _parsed(target: str | None, step: int | None, batch_size: int | None, text: bool) -> tuple[str | None, int]:
    """A file and its line; or no file, and a row or a step."""
    if step is not None:
        if target is not None:
            raise typer.BadParameter("give either --step, or a row or a line, not both.")
        if batch_size is None:
            raise typer.BadParameter("--step needs --batch-size, the rows of one step over all ranks.")
        return None, step
    if not (parsed := _TARGET.fullmatch(target or "")):
        raise typer.BadParameter("give a row, such as 12, a file and a line, such as data/a.jsonl:7, or --step.")
    if parsed[1] and text:
        raise typer.BadParameter("--text goes with a step or a row. Trace the line first, and then its row.")
    return parsed[1], int(parsed[2])


def _step_lines(documents: list[Found], shares: list[Share]) -> Iterator[str]:
    from pretok_dagster.cli.tables import table_lines
    from pretok_dagster.inspecting.figures import percent

    yield ""
    yield from table_lines(
        ("Member", "Tokens", "Share"), [(one.name, f"{one.tokens:,}", percent(one.share)) for one in shares], "<>>"
    )
    yield ""
    cells = [(str(one.row), f"{one.tokens:,}", one.member, f"{one.file}:{one.line}") for one in documents]
    heading, *lines = table_lines(("Row", "Tokens", "Member", "From"), cells, ">><<")
    yield heading
    yield from _with_texts(lines, documents)


def _with_texts(lines: Iterable[str], documents: list[Found]) -> Iterator[str]:
    """Each document's text, if it was asked for, stands below its line and behind a bar, so that it passes for none."""
    for line, document in zip_longest(lines, documents):
        yield line
        if document and document.text is not None:
            yield from (f"    ┃ {part}" for part in document.text.split("\n"))


def _line_as_json(
    outcomes: Iterable[InRow | LeftOut], file: str, line: int, split: str | None, steps: Steps
) -> dict[str, Any]:
    from pretok_dagster.inspecting.tracing import LeftOut

    documents, left_out = [], []
    for one in outcomes:
        if isinstance(one, LeftOut):
            left_out.append(one._asdict())
        elif split in (None, one.split):
            place = {"source": one.source, "file": file, "line": line, "row": one.row, "split": one.split}
            documents.append({**place, **steps(one.split, one.row), "start": one.start, "tokens": one.length})
    return {"documents": documents, "left_out": left_out}


def _in_step(found: dict[str, int | None]) -> str:
    return "".join(", behind the last full step" if step is None else f", step {step}" for step in found.values())


def _origins(row: Row) -> Iterator[str]:
    position, width = 0, len(f"{row.length}-{row.length}")
    source_width = max(len(piece.source) for piece in row.slices)
    for piece in row.slices:
        within = f"  (its tokens {_span(piece.start, piece.length)})" if piece.start else ""
        yield f"  tokens {_span(position, piece.length):{width}}  {piece.source:{source_width}}  {piece.place}{within}"
        position += piece.length


def _outcomes(outcomes: Iterable[InRow | LeftOut], split: str | None, is_pair: bool, steps: Steps) -> Iterator[str]:
    from pretok_dagster.core.reasons import UNSELECTED, meaning
    from pretok_dagster.inspecting.tracing import LeftOut

    elsewhere = set()
    for outcome in outcomes:
        if isinstance(outcome, LeftOut):
            how = "not selected by" if outcome.reason == UNSELECTED else f"dropped as {outcome.reason} by"
            yield f"{outcome.source}  {how} {outcome.by}: {outcome.detail or meaning(outcome.reason)}"
        elif split in (None, outcome.split):
            which = f"document {outcome.sibling} of {outcome.siblings}, " if outcome.siblings > 1 else ""
            where = f"row {outcome.row} of {outcome.split}{_in_step(steps(outcome.split, outcome.row))}"
            yield f"{outcome.source}  {where} ({which}{_extent(outcome, is_pair)})"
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
