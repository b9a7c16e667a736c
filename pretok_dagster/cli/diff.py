"""`pretok diff`."""

from __future__ import annotations

import json
from contextlib import closing
from typing import TYPE_CHECKING, Annotated

import typer

from pretok_dagster.cli.shared import JsonOption, RecipeOption
from pretok_dagster.core.errors import StoreError

if TYPE_CHECKING:
    from pretok_dagster.recipe.model import Recipe
    from pretok_dagster.store.manifest import Manifest


def diff(
    first: Annotated[
        str, typer.Argument(metavar="A", help="NAME or NAME@VERSION: a source, a subset, an eval or a mixture.")
    ],
    second: Annotated[
        str | None, typer.Argument(metavar="[B]", help="The same. Without it, A is compared with its previous version.")
    ] = None,
    examples: Annotated[int, typer.Option(min=0, metavar="N", help="How many documents to show for each reason.")] = 3,
    as_json: JsonOption = False,
    recipe: RecipeOption = None,
) -> None:
    """Tell how B differs from A: in settings, tokenizer, files, shares, and the documents gained and lost."""
    from pretok_dagster.building.workspace import Sizes
    from pretok_dagster.cli.diff_text import diff_lines
    from pretok_dagster.cli.progress import Terminal
    from pretok_dagster.executor.processes import Processes
    from pretok_dagster.inspecting.diff.comparison import compare
    from pretok_dagster.recipe.loading import load_recipe
    from pretok_dagster.store.versions import Versions, store_of

    loaded, sizes = load_recipe(recipe), Sizes()
    store, after = store_of(loaded), _find(loaded, second or first)
    before = _find(loaded, first) if second else Versions(store, after.recipe, after.name).previous(after)
    if before is None:
        raise StoreError(f"The store has no version before {first}. Name two outputs or versions to compare.")
    with (
        Terminal() as terminal,
        closing(Processes(terminal.progress, loaded.executor.workers, sizes.part_tokens)) as executor,
    ):
        comparison = compare(store, before, after, executor, sizes.part_tokens, examples)
    print(json.dumps(comparison, indent=2) if as_json else "\n".join(diff_lines(comparison)))


def _find(recipe: Recipe, written: str) -> Manifest:
    from pretok_dagster.loading.lookup import find_output

    name, has_version, version = written.partition("@")
    if not name or (has_version and not version):
        raise typer.BadParameter("write NAME or NAME@VERSION, such as sft@809a027e.")
    return find_output(recipe, name, version or None)
