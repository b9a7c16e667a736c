"""`pretok build`."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from pretok_dagster.cli.shared import JsonOption, NamesArgument, RecipeOption, console
from pretok_dagster.executor.interrupts import remembering_interrupts

if TYPE_CHECKING:
    from pretok_dagster.building.workspace import Workspace
    from pretok_dagster.orchestration.run import BuildResult
    from pretok_dagster.recipe.model import Recipe

_MOST_ENTRIES = 20


def build(
    names: NamesArgument = None,
    as_json: JsonOption = False,
    limit: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="A trial on the first N records of each split. It publishes nothing."),
    ] = None,
    update: Annotated[bool, typer.Option("--update", help="Resolve Hub names to their newest commits.")] = False,
    recipe: RecipeOption = None,
) -> None:
    """Build what is missing or out of date, as a Dagster run."""
    from pretok_dagster.recipe.loading import load_recipe

    result = run_build(load_recipe(recipe), names or (), limit, update)
    if as_json:
        outputs = {
            name: {
                "path": output.path,
                "version": output.version,
                "rows": output.rows,
                "tokens": None if output.kind == "subset" else output.tokens,
            }
            for name, output in result.outputs.items()
        }
        counts = {"shards_built": result.shards_built, "shards_reused": result.shards_reused}
        print(json.dumps({**counts, "outputs": outputs}, indent=2))
    else:
        _summarise(result, trial=limit is not None)


@remembering_interrupts()
def run_build(recipe: Recipe, names: Sequence[str] = (), limit: int | None = None, update: bool = False) -> BuildResult:
    from pretok_dagster.building.workspace import Workspace
    from pretok_dagster.cli.progress import Terminal
    from pretok_dagster.planning.head_start import head_start

    for name in names:
        recipe.require(name)
    with (
        Terminal() as terminal,
        Workspace(recipe, terminal, limit=limit, update=update) as workspace,
        head_start(workspace, names),
    ):
        from pretok_dagster.orchestration.run import run_refresh

        result = run_refresh(workspace, names)
        for warning in _unmatched_entries(workspace) if limit is None else ():
            terminal.warn(warning)  # Past the run's log, which must not have an entry.
        return result


def _unmatched_entries(workspace: Workspace) -> list[str]:
    from pretok_dagster.building.marks import blocking_of

    if not (blocking := blocking_of(workspace)):
        return []
    entries, name = blocking.unmatched(), blocking.blocklist.path.name
    said = [f"{name}, line {entry.line}: {entry} matches no record." for entry in entries[:_MOST_ENTRIES]]
    return said + [f"{len(entries) - len(said):,} more entries of {name} match none."] * (len(entries) > len(said))


def _summarise(result: BuildResult, trial: bool) -> None:
    from pretok_dagster.cli.summary import print_summary

    print_summary(result.outputs)
    console().print(f"\nShards: {result.shards_built:,} built, {result.shards_reused:,} reused.")
    if trial:
        console().print("This was a trial: the current versions are unchanged, and `pretok gc` removes these folders.")
