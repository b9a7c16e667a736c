"""The schedule and the sensor. Both run a job on one recipe's assets, and neither lets runs pile up."""

from collections.abc import Iterable
from typing import Any

import dagster as dg

from pretok_dagster.core.errors import RecipeError
from pretok_dagster.core.safe_text import printable
from pretok_dagster.orchestration.automation.sensing import REQUEST_TAG, Cursor, decide
from pretok_dagster.orchestration.liveness import live_runs
from pretok_dagster.orchestration.loaded import Loaded
from pretok_dagster.orchestration.names import asset_key, identifier
from pretok_dagster.orchestration.runs import AUTOMATIC_TAG, RECIPES_TAG
from pretok_dagster.recipe.model import Recipe
from pretok_dagster.steps.graph import steps_of
from pretok_dagster.steps.step import Step

_TICK_SECONDS = (5, 30)


def schedule(recipe: Recipe, cron: str, job: Any) -> dg.ScheduleDefinition:
    def on_time(context: dg.ScheduleEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        # A run by hand may build only a part, so it is no reason to miss a night.
        live = [run for run in live_runs(context.instance, recipe) if AUTOMATIC_TAG in run.tags]
        return _wait_for(live[0]) if live else _request(recipe, steps_of(recipe).values())

    try:
        return dg.schedule(
            cron,
            name=identifier(recipe.name, "schedule"),
            job=job,
            execution_timezone=recipe.timezone,
            default_status=dg.DefaultScheduleStatus.RUNNING,
            description="Builds whatever is out of date.",
        )(on_time)
    except dg.DagsterInvalidDefinitionError:
        raise RecipeError(
            f'{recipe.path}: `schedule` is {cron!r}, which is no cron line. Write five fields, such as "0 3 * * *".'
        ) from None


def sensor(loaded: Loaded, job: Any) -> dg.SensorDefinition:
    recipe = loaded.recipe

    @dg.sensor(
        name=identifier(recipe.name, "watch"),
        job=job,
        minimum_interval_seconds=int(min(max(recipe.settle, _TICK_SECONDS[0]), _TICK_SECONDS[1])),
        default_status=dg.DefaultSensorStatus.RUNNING,
        description="Builds as soon as anything is out of date.",
    )
    def on_change(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        if live := live_runs(context.instance, recipe):
            return _wait_for(live[0])
        decision = decide(context.instance, loaded, Cursor.model_validate_json(context.cursor or "{}"))
        context.update_cursor(decision.cursor.model_dump_json())
        if isinstance(decision.outcome, str):
            return dg.SkipReason(printable(decision.outcome))
        return _request(recipe, decision.outcome, {REQUEST_TAG: decision.cursor.request})

    return on_change


def _request(recipe: Recipe, steps: Iterable[Step], tags: dict[str, str] | None = None) -> dg.RunRequest:
    return dg.RunRequest(
        asset_selection=[asset_key(step) for step in steps],
        tags={AUTOMATIC_TAG: "true", RECIPES_TAG: recipe.name, **(tags or {})},
    )


def _wait_for(run: dg.DagsterRun) -> dg.SkipReason:
    return dg.SkipReason(f"Run {run.run_id[:8]} is still under way.")
