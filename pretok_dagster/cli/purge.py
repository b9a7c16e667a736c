"""`pretok purge`."""

from __future__ import annotations

import sys
from collections import Counter
from contextlib import closing
from typing import TYPE_CHECKING, Annotated

import typer

from pretok_dagster.cli.build import run_build
from pretok_dagster.cli.shared import RecipeOption
from pretok_dagster.core.errors import RecipeError, StoreError
from pretok_dagster.core.safe_text import counted, printable

if TYPE_CHECKING:
    from pretok_dagster.building.blocking import Blocking
    from pretok_dagster.recipe.model import Recipe
    from pretok_dagster.takedown.purging import Purge


def purge(
    yes: Annotated[bool, typer.Option("-y", "--yes", help="Remove without asking.")] = False,
    recipe: RecipeOption = None,
) -> None:
    """Build clean versions, list all else that holds blocked text, and offer to remove it."""
    from pretok_dagster.recipe.loading import load_recipe

    loaded = load_recipe(recipe)
    if not loaded.blocklist:
        raise RecipeError(
            f"{loaded.path} has no `blocklist`, which says what to purge. Add `blocklist: opt-outs.yaml`."
        )
    plan, blocking = _planned(loaded)

    from pretok_dagster.inspecting.origins import pinned
    from pretok_dagster.orchestration import forgetting
    from pretok_dagster.orchestration.run import build
    from pretok_dagster.store.versions import store_of
    from pretok_dagster.takedown import removing

    store, matcher = store_of(loaded), blocking.wanted.matcher
    entries = len(blocking.blocklist.entries)
    runs = forgetting.suspect_runs(loaded, plan.clean, matcher)
    listed = _listed(plan, len(runs))
    print(*listed or ["Nothing to remove."], sep="\n")
    if not listed or yes or (sys.stdin.isatty() and typer.confirm("Remove these for good?", err=True)):
        with removing.alone(store, plan), removing.receipted(store, loaded.name, plan, entries, list(runs)) as receipt:
            forgetting.forget(loaded, runs)
            removing.remove(store, plan)
        if runs:
            build(loaded)  # It puts the current versions back into the history.
        plan.out_of_reach += forgetting.out_of_reach(loaded, matcher)
        last_word = f"{'Removed. ' if listed else ''}The receipt is {receipt}"
    else:
        last_word = "Nothing was removed. `--yes` removes these."
    print("\nOut of pretok's reach:", *(printable(f"- {note}") for note in plan.out_of_reach), sep="\n")
    print(printable(f"\n{last_word}"))
    if plan.stuck:
        raise StoreError(
            f"Blocked text is still in current versions: {', '.join(map(pinned, plan.stuck))}. It does not come from a "
            "record. Look for it in the recipe's `where` and arguments, in templates and in the names of files. Take "
            "it out there, and purge again."
        )


def _planned(recipe: Recipe) -> tuple[Purge, Blocking]:
    from pretok_dagster.building.blocking import blocking
    from pretok_dagster.building.workspace import Workspace
    from pretok_dagster.cli.progress import Terminal
    from pretok_dagster.takedown.purging import Survey

    while True:
        run_build(recipe)
        with Terminal() as terminal, closing(Workspace(recipe, terminal)) as workspace:
            if not (survey := Survey(workspace)).lock_what_only_the_store_has():
                return survey.plan(), blocking(workspace)


def _listed(plan: Purge, runs: int) -> list[str]:
    from pretok_dagster.cli.tables import table_lines
    from pretok_dagster.inspecting.origins import pinned

    rows = []
    for manifest in sorted((*plan.removed, *plan.emptied), key=lambda one: (one.name, one.created)):
        held, count = plan.holdings.get(manifest.path), plan.counts.get(manifest.path, 0)
        in_rows = {(split, row) for its in held.rows.values() for split in its for row in its[split]} if held else ()
        fate = "all but its hashes" if manifest in plan.emptied else "all of it"
        rows.append((pinned(manifest), f"{count:,}" if count else "-", f"{len(in_rows):,}" if in_rows else "-", fate))
    lines = table_lines(("Version", "Blocked records", "Rows", "What goes"), rows, "<>><") if rows else []
    others = Counter(garbage.kind for garbage in plan.garbage)
    others["shard that keeps its other documents"] = len(plan.blanked)
    lines += [f"{count:,} × {kind}" for kind, count in (+others).items()]
    return lines + [f"{counted(runs, 'run')} in Dagster's history, whose previews or errors may show it"] * bool(runs)
