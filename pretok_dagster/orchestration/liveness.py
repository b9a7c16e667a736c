"""Which runs are really under way. Dagster goes on calling a killed run started, so each run says who runs it."""

import time

import dagster as dg

from pretok_dagster.orchestration.private_api import add_run_tags, fail_run
from pretok_dagster.orchestration.runs import RECIPES_TAG, UNFINISHED
from pretok_dagster.recipe.model import Recipe
from pretok_dagster.store.leases import Process, live_leases
from pretok_dagster.store.versions import store_of

# The UI hides tags with this prefix.
_PROCESS_TAG = ".dagster/pretok_process"

_STARTING_SECONDS = 300


def own_tags(run_id: str, recipes: list[str]) -> dict[str, str]:
    """For a run that this process executes. The run's id keeps a re-execution, which inherits tags, from using them."""
    return {RECIPES_TAG: " ".join(recipes), _PROCESS_TAG: f"{run_id} {Process.current().model_dump_json()}"}


def claim_run(context: dg.OpExecutionContext, recipe: Recipe) -> None:
    """Under any other executor a step's process ends before its run does, and says nothing about it."""
    if context.job_def.executor_def.name == dg.in_process_executor.name:
        run = context.instance.get_run_by_id(context.run.run_id) or context.run
        add_run_tags(context.instance, run, own_tags(run.run_id, sorted({recipe.name, *_recipes_of(run)})))


def fail_dead_runs(instance: dg.DagsterInstance) -> None:
    for run in (record.dagster_run for record in instance.get_run_records(UNFINISHED)):
        process = _process_of(run)
        # The run may have ended, and its process with it, since it was listed.
        if process and process.is_alive() is False and not (instance.get_run_by_id(run.run_id) or run).is_finished:
            fail_run(instance, run, f"The run's process ({process.pid}) is gone. Finished work is kept.")


def fail_unstarted_runs(instance: dg.DagsterInstance, code_location: str) -> None:
    """For when the processes that launch that location's runs have ended. Queued runs wait for the next daemon."""
    for run in (record.dagster_run for record in instance.get_run_records(UNFINISHED)):
        is_launched = run.tags.get("dagster/code_location") == code_location
        if is_launched and run.status != dg.DagsterRunStatus.QUEUED and not _process_of(run):
            fail_run(instance, run, "Dagster was stopped before this run had begun its work.")


def live_runs(instance: dg.DagsterInstance, recipe: Recipe) -> list[dg.DagsterRun]:
    fail_dead_runs(instance)
    return [
        record.dagster_run
        for record in instance.get_run_records(UNFINISHED)
        if recipe.name in _recipes_of(record.dagster_run) and _is_live(record, recipe)
    ]


def _is_live(record: dg.RunRecord, recipe: Recipe) -> bool:
    run = record.dagster_run
    if (
        run.status == dg.DagsterRunStatus.QUEUED
        or time.time() - record.update_timestamp.timestamp() < _STARTING_SECONDS
    ):
        return True
    if not (process := _process_of(run)):
        return False
    # Of a process on another machine, only its lease on the store tells.
    return process.is_alive() or any(
        (lease.process.host, lease.process.pid) == (process.host, process.pid)
        for lease in live_leases(store_of(recipe), "build")
    )


def _recipes_of(run: dg.DagsterRun) -> list[str]:
    return run.tags.get(RECIPES_TAG, "").split()


def _process_of(run: dg.DagsterRun) -> Process | None:
    run_id, _, process = run.tags.get(_PROCESS_TAG, "").partition(" ")
    return Process.model_validate_json(process) if run_id == run.run_id else None
