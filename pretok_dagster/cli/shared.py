"""What the commands have in common."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from rich.console import Console

RecipeOption = Annotated[
    Path | None, typer.Option("-r", "--recipe", help="The recipe. Default: $PRETOK_RECIPE, then pretok.yaml.")
]
NameArgument = Annotated[str, typer.Argument(help="A source, a subset, an eval or a mixture.")]
NamesArgument = Annotated[
    list[str] | None, typer.Argument(help="Sources, subsets, evals or mixtures, each with what it needs. Default: all.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
StepOption = Annotated[int | None, typer.Option(min=0, help="A training step, from 0. It needs --batch-size.")]
BatchSizeOption = Annotated[int | None, typer.Option(min=1, help="The rows of one step, over all ranks.")]
VersionOption = Annotated[
    str | None, typer.Option("--version", help="A version, or the start of one. Default: the current version.")
]


def console(stderr: bool = False) -> Console:
    """Results go to stdout, the rest to stderr. It reads no markup, and breaks no path across lines.

    Pass users' text through `printable` first.
    """
    from rich.console import Console

    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)
