"""`pretok verify`."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing
from typing import TYPE_CHECKING, Annotated

import typer

from pretok_dagster.cli.build import run_build
from pretok_dagster.cli.shared import NamesArgument, RecipeOption, console
from pretok_dagster.core.errors import StoreError
from pretok_dagster.core.safe_text import printable, redact

if TYPE_CHECKING:
    from pretok_dagster.recipe.model import Recipe
    from pretok_dagster.verifying.repair import Damage
    from pretok_dagster.verifying.verdicts import Verdict


def verify(
    names: NamesArgument = None,
    repair: Annotated[bool, typer.Option("--repair", help="Rebuild what is damaged, as a new version.")] = False,
    sample: Annotated[
        int, typer.Option(min=0, metavar="N", help="How many documents of each source to tokenize again.")
    ] = 100,
    recipe: RecipeOption = None,
) -> None:
    """Check every checksum and ledger, and a sample tokenized again from the raw files by transformers."""
    from pretok_dagster.recipe.loading import load_recipe
    from pretok_dagster.recipe.store_rules import require_name_for_store
    from pretok_dagster.verifying.repair import set_aside

    loaded, out = load_recipe(recipe), console()
    if repair:
        require_name_for_store(loaded)
    found = _check(loaded, names or (), sample)
    if found and repair:
        set_aside(loaded, found)
        result = run_build(loaded, names or ())
        out.print(f"\nRebuilt. Shards: {result.shards_built:,} built, {result.shards_reused:,} reused.\n")
        if _check(loaded, names or (), sample):
            raise StoreError(
                "The damage is still there after a rebuild. Check the store's disk. If ids differ from those of "
                "transformers, set `engine: reference` under `tokenizer`."
            )
    elif found:
        outputs = ", ".join(dict.fromkeys(damage.output for damage in found))
        raise StoreError(f"Damage was found in {outputs}. `pretok verify --repair` rebuilds just that.")
    out.print("\nNo damage found.")


def _check(recipe: Recipe, names: Sequence[str], sample: int) -> list[Damage]:
    from pretok_dagster.building.workspace import Workspace
    from pretok_dagster.cli.progress import Terminal
    from pretok_dagster.verifying import verdicts as verifying

    # Not entered, so that it writes nothing.
    with Terminal() as terminal, closing(Workspace(recipe, terminal)) as workspace:
        verdicts = verifying.verify(workspace, names, sample)
    # The list of a source's files is worth a line only if something is wrong with it.
    verdicts = [verdict for verdict in verdicts if verdict.damage or not verdict.name.endswith(".raw")]
    out, width = console(), max(len(verdict.name) for verdict in verdicts)
    for verdict in verdicts:
        state, style = ("DAMAGED", "bold red") if verdict.damage else ("ok", "green")
        if not (verdict.version or verdict.damage):
            state, style = "not built", "dim"
        out.print(f"{state:9}", style=style, end="  ")
        out.print(f"{verdict.name:{width}}  {verdict.version or ''}  {_work(verdict)}".rstrip())
        for remark in (*(damage.message for damage in verdict.damage), *verdict.notes):
            out.print(f"{'':13}{printable(redact(remark))}")
    return [damage for verdict in verdicts for damage in verdict.damage]


def _work(verdict: Verdict) -> str:
    from rich.filesize import decimal

    from pretok_dagster.core.safe_text import counted

    done = {
        f"{counted(verdict.files, 'file')} ({decimal(verdict.size)})": verdict.files,
        f"{counted(verdict.documents, 'document')} tokenized again": verdict.documents,
        f"{counted(verdict.rows, 'row')} traced": verdict.rows,
    }
    return ", ".join(said for said, count in done.items() if count)
