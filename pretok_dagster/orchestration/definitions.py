"""A recipe to Dagster definitions."""

from collections.abc import Callable, Mapping, Sequence

import dagster as dg

from pretok_dagster.core.errors import RecipeError
from pretok_dagster.orchestration.assets.edges import manifests_resource
from pretok_dagster.orchestration.assets.graph import Assets
from pretok_dagster.orchestration.assets.session import session_resource
from pretok_dagster.orchestration.automation import triggers
from pretok_dagster.orchestration.job import REFRESH, REFRESHED, refresh_job
from pretok_dagster.orchestration.loaded import Loaded
from pretok_dagster.orchestration.names import io_manager_key, session_key
from pretok_dagster.orchestration.server.flags import Flags, read_flags
from pretok_dagster.recipe.fields import suggest
from pretok_dagster.recipe.loading import RecipeLike, as_recipe
from pretok_dagster.recipe.model import Recipe
from pretok_dagster.steps.graph import steps_of

Deps = Mapping[str, Sequence[str | dg.AssetKey]]


def build_definitions(
    recipe: RecipeLike = None,
    *,
    deps: Deps | None = None,
    job_name: str | None = None,
) -> dg.Definitions:
    """A recipe's assets, the job `refresh`, and its schedule and sensor, to merge with your own definitions.

    `deps` names, for a source or an eval, your assets that write its files: `{"web": ["crawl/pages"]}`.
    All recipes in a deployment share `refresh`; `job_name` gives this one a job of its own instead.
    """
    return definitions_of(as_recipe(recipe), deps or {}, job_name)


def definitions_of(
    recipe: Recipe,
    deps: Deps,
    job_name: str | None,
    override: Callable[[dg.AssetSpec], dg.AssetSpec] | None = None,
    flags: Flags | None = None,
) -> dg.Definitions:
    loaded = Loaded(recipe, steps_of(recipe), flags)
    loaded.require_launchers_assets()
    job = refresh_job(job_name, REFRESHED & dg.AssetSelection.key_prefixes(recipe.name)) if job_name else REFRESH
    assets = Assets(loaded, _upstream(recipe, deps)).definitions()
    return dg.Definitions(
        assets=dg.map_asset_specs(override, assets) if override else assets,
        jobs=[job],
        schedules=[triggers.schedule(recipe, recipe.schedule, job)] if recipe.schedule else [],
        sensors=[triggers.sensor(loaded, job)] if recipe.watch else [],
        resources={
            session_key(recipe): session_resource(recipe),
            io_manager_key(recipe): manifests_resource(recipe, loaded.steps),
        },
    )


def standalone_definitions(recipe: Recipe) -> dg.Definitions:
    """With no host project to choose the executor, runs from the lineage and backfills are in-process too."""
    definitions = definitions_of(recipe, {}, None, flags=read_flags(recipe))
    return dg.Definitions.merge(definitions, dg.Definitions(executor=dg.in_process_executor))


def _upstream(recipe: Recipe, deps: Deps) -> dict[str, list[dg.AssetKey]]:
    known = [*recipe.sources, *recipe.evals]
    for name in deps:
        if name not in known:
            raise RecipeError(f"`deps`: {recipe.path} has no source or eval {name!r}. {suggest(name, known)}")
    return {
        name: [
            dg.AssetKey(key.split("/")) if isinstance(key, str) else key
            for key in ([keys] if isinstance(keys, str | dg.AssetKey) else keys)
        ]
        for name, keys in deps.items()
    }
