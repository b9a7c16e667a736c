"""`pretok stats`."""

import json
from typing import Annotated

import typer

from pretok_dagster.cli.shared import JsonOption, RecipeOption, VersionOption
from pretok_dagster.core.errors import StoreError


def stats(
    name: Annotated[str, typer.Argument(help="A source or a subset.")],
    field: Annotated[
        str | None, typer.Argument(help="An attribute, any field of the records, or `chars`. Default: each attribute.")
    ] = None,
    by: Annotated[str | None, typer.Option(metavar="FIELD", help="Also for each value, or tenth, of this.")] = None,
    split: Annotated[str | None, typer.Option(help="Default: train, or else the first split.")] = None,
    as_json: JsonOption = False,
    version: VersionOption = None,
    recipe: RecipeOption = None,
) -> None:
    """Give the counts or quantiles of an attribute or a field, in records and tokens."""
    from pretok_dagster.cli.progress import Terminal
    from pretok_dagster.cli.stats_text import stats_lines
    from pretok_dagster.inspecting.selecting.fields import with_fields
    from pretok_dagster.inspecting.selecting.stats import field_stats, size_of
    from pretok_dagster.inspecting.traced_rows import choose_split
    from pretok_dagster.loading.lookup import find_output, mismatches
    from pretok_dagster.loading.views import View
    from pretok_dagster.recipe.loading import load_recipe
    from pretok_dagster.store.versions import store_of

    loaded = load_recipe(recipe)
    manifest = find_output(loaded, name, version)
    if manifest.kind not in ("source", "subset"):
        raise StoreError(f"{name!r} is neither a source nor a subset. `pretok report` has the figures of the others.")
    with Terminal() as terminal:
        for mismatch in mismatches(loaded, manifest) if version is None else ():
            terminal.warn(mismatch)
        view = with_fields(loaded, View.of(store_of(loaded), manifest), filter(None, (field, by)), terminal)
    split = choose_split(view.source, split)
    result = {"name": name, "version": manifest.version, "split": split, **size_of(view, split)}
    if field:
        result |= {"field": field, **field_stats(view, split, field, by)}
    else:
        result["attributes"] = {
            one: field_stats(view, split, one, None if one == by else by) for one in view.attributes
        }
    print(json.dumps(result, indent=2) if as_json else "\n".join(stats_lines(result)))
