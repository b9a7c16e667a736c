"""`pretok show`."""

from __future__ import annotations

from itertools import islice
from typing import TYPE_CHECKING, Annotated

import typer

from pretok_dagster.cli.shared import BatchSizeOption, NameArgument, RecipeOption, StepOption, VersionOption, console

if TYPE_CHECKING:
    from rich.console import Console

    from pretok_dagster.inspecting.transcript import Line

_RUN_STYLES = {
    "trained": "green",
    "untrained": "default",
    "padding": "dim",
    "document": "blue",
    "part": "yellow",
    "cutoff": "yellow",
    "rest": "dim",
}
_MOST_TOKENS = 1000
_MOST_RUNS = 1000


def show(
    name: NameArgument,
    row: Annotated[int | None, typer.Argument(min=0, help="The first row to show. Rows count from 0.")] = None,
    count: Annotated[
        int | None,
        typer.Option(
            "-n", "--rows", min=1, metavar="N", help="How many rows. Default: 3, 1 with ROW, or all of a step."
        ),
    ] = None,
    step: StepOption = None,
    batch_size: BatchSizeOption = None,
    split: Annotated[str | None, typer.Option(help="Default: train, or else the first split.")] = None,
    full: Annotated[bool, typer.Option("--full", help="Shorten no long text.")] = False,
    version: VersionOption = None,
    recipe: RecipeOption = None,
) -> None:
    """Decode rows, and mark which of their tokens are trained, untrained, special or padding."""
    if (step is None) != (batch_size is None):
        raise typer.BadParameter("give --step and --batch-size together.")
    if step is not None and row is not None:
        raise typer.BadParameter("give either a row or --step, not both.")

    from pretok_dagster.inspecting.decoding import Decoder, summary
    from pretok_dagster.inspecting.traced_rows import choose_split, read_rows
    from pretok_dagster.inspecting.training_steps import rows_of_step
    from pretok_dagster.inspecting.transcript import LEGEND, transcript
    from pretok_dagster.loading.lookup import find_output
    from pretok_dagster.recipe.loading import load_recipe
    from pretok_dagster.store.versions import store_of

    loaded, out = load_recipe(recipe), console()
    store, manifest = store_of(loaded), find_output(loaded, name, version)
    split = choose_split(manifest, split)
    if step is not None and batch_size:
        rows = islice(rows_of_step(store, manifest, split, step, batch_size), count)
    else:
        rows = islice(read_rows(store, manifest, split, row or 0), count or (3 if row is None else 1))
    decoder = Decoder.of(store, manifest, *(() if full else (_MOST_TOKENS, _MOST_RUNS)))
    out.print(f"{name}, version {manifest.version}. {LEGEND}", style="dim")
    for shown in rows:
        out.print(f"\nRow {shown.number} of {split}: {summary(shown)}", style="bold")
        for line in transcript(decoder, shown):
            _print(out, line)


def _print(out: Console, line: Line) -> None:
    """A terminal gets lines that wrap beside their margin. A pipe gets them whole."""
    from rich.text import Text

    if not out.is_terminal:
        print(line.margin + line.text)
        return
    style = _RUN_STYLES[line.kind]
    is_tokens = line.kind in ("trained", "untrained", "padding")
    styles = {"text": "", "special": "bold reverse", "note": "dim" if is_tokens else ""}
    text = Text.assemble(*((piece.text, styles[piece.kind]) for piece in line.pieces), style=style)
    for wrapped in text.wrap(out, max(20, out.width - len(line.margin))):
        out.print(Text(line.margin, style=style) + wrapped)
