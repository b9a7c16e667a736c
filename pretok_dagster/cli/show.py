"""`pretok show`."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import closing
from itertools import islice, repeat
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
_NOTE_MARGIN = "          · "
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
    where: Annotated[
        list[str] | None,
        typer.Option(metavar="CONDITION", help="As in a subset's `where`, such as 'edu: {min: 2.9, max: 3.1}'."),
    ] = None,
    random: Annotated[int | None, typer.Option(min=1, metavar="N", help="So many rows, drawn at random.")] = None,
    seed: Annotated[int | None, typer.Option(min=0, help="Gives --random other rows. Default: 0.")] = None,
    dropped: Annotated[str | None, typer.Option(metavar="REASON", help="What was left out for this reason.")] = None,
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
    if step is not None and (where or random or dropped):
        raise typer.BadParameter("--step goes with none of --where, --random and --dropped.")
    if (random and count) or (row is not None and (random or dropped)):
        raise typer.BadParameter("--random says how many rows, and neither it nor --dropped starts at a row.")
    if seed is not None and not random:
        raise typer.BadParameter("--seed goes with --random.")

    from pretok_dagster.building.workspace import Workspace
    from pretok_dagster.cli.progress import Terminal
    from pretok_dagster.cli.showing import Shown, Wish, wished
    from pretok_dagster.inspecting.decoding import Decoder, one_line
    from pretok_dagster.inspecting.traced_rows import choose_split
    from pretok_dagster.inspecting.training_steps import rows_of_step
    from pretok_dagster.inspecting.transcript import LEGEND, transcript
    from pretok_dagster.loading.lookup import find_output
    from pretok_dagster.loading.views import tokens_behind
    from pretok_dagster.recipe.loading import load_recipe
    from pretok_dagster.store.versions import store_of

    loaded, out = load_recipe(recipe), console()
    store, manifest = store_of(loaded), find_output(loaded, name, version)
    tokens = tokens_behind(store, manifest)
    found: Iterable[Shown]
    if step is not None and batch_size:
        split = choose_split(tokens, split)
        found = map(Shown.of, islice(rows_of_step(store, manifest, split, step, batch_size), count), repeat(split))
    else:
        count = random or count or (3 if row is None else 1)
        wish = Wish(row or 0, count, (seed or 0) if random else None, split, where or (), dropped, full)
        with Terminal() as terminal, closing(Workspace(loaded, terminal)) as workspace:
            found = wished(workspace, manifest, wish)
    decoder, is_empty = Decoder.of(store, tokens, *(() if full else (_MOST_TOKENS, _MOST_RUNS))), True
    out.print(f"{name}, version {manifest.version}. {LEGEND}", style="dim")
    for shown in found:
        is_empty = False
        out.print(f"\n{one_line(shown.heading)}", style="bold")
        for note in shown.notes:
            out.print(f"{_NOTE_MARGIN}{one_line(note)}", style="cyan")
        for line in (line for one in shown.rows for line in transcript(decoder, one)):
            _print(out, line)
    if is_empty:
        out.print("\nThere is no such document.")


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
