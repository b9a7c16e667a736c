"""`pretok ui`."""

from typing import Annotated

import typer

from pretok_dagster.cli.shared import RecipeOption, console


def ui(
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port on 127.0.0.1.")] = 3000,
    recipe: RecipeOption = None,
) -> None:
    """Serve the Dagster UI, and run the schedule, the sensor and backfills, until Ctrl-C."""
    from pretok_dagster.recipe.loading import load_recipe

    loaded = load_recipe(recipe)

    from pretok_dagster.orchestration.server.serving import serve

    console(stderr=True).print("Starting Dagster…")
    serve(loaded, port, on_ready=lambda url: print(f"The UI is at {url}. Ctrl-C stops it.", flush=True))
