"""Outputs are kept under the recipe's name, so where other projects can reach the store, that name must be chosen."""

from pathlib import Path

from pretok_dagster.core.errors import RecipeError
from pretok_dagster.recipe.model import Recipe

_STARTER_NAME = "starter"


def require_name_for_store(recipe: Recipe) -> None:
    """Before anything is built or removed. Reading needs no name."""
    store = recipe.locate(recipe.store)
    is_inside = store.is_local and Path(store.url).resolve().is_relative_to(recipe.path.parent.resolve())
    if is_inside or ("name" in recipe.model_fields_set and recipe.name != _STARTER_NAME):
        return
    advice = "Write one that no other project there has, such as `name: my-project`; shards stay shared."
    if recipe.name != _STARTER_NAME:
        advice += f" If this project has built there before, write `name: {recipe.name}` to keep its outputs."
    raise RecipeError(
        f"{recipe.path}: the store {store} lies outside this project's folder, so the recipe needs a `name` of its "
        f"own, under which its outputs are kept.\n{advice}"
    )
