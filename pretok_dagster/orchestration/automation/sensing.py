"""The sensor's decision: a run is due when the plan has work, unless the last run has failed on the same inputs."""

import time
import uuid
from contextlib import closing
from dataclasses import dataclass

import dagster as dg

from pretok_dagster.building.workspace import Workspace
from pretok_dagster.orchestration.assets.session import LASTING
from pretok_dagster.orchestration.history import needing_no_run
from pretok_dagster.orchestration.loaded import Loaded
from pretok_dagster.orchestration.private_api import failure_metadata
from pretok_dagster.planning.outlook import Outlook
from pretok_dagster.steps.step import Step
from pretok_dagster.store.manifest import Stored

REQUEST_TAG = "pretok/request"

_LAUNCH_SECONDS = 60
"""A request that has no run by then was lost."""
_PROMPT_RETRIES = 3
_PAUSE_SECONDS = (30, 3600)
_SLOW_PLAN_SECONDS = 15
"""After a plan that took longer, the sensor rests for ten times as long."""


class Cursor(Stored):
    """The sensor's last request, until its work is done. It stays small however many files there are.

    `inputs` is a digest of all that the run was to build from. `retries` counts earlier requests with the same.
    `held_since` is when a change began to wait for the rest of its batch.
    """

    request: str = ""
    requested_at: float = 0
    inputs: str = ""
    retries: int = 0
    held_since: float | None = None
    rests_until: float = 0


@dataclass(frozen=True)
class Decision:
    """`outcome` is the steps to run, or why no run is due."""

    cursor: Cursor
    outcome: list[Step] | str


def decide(instance: dg.DagsterInstance, loaded: Loaded, cursor: Cursor) -> Decision:
    if (left := cursor.rests_until - time.time()) > 0:
        return Decision(cursor, f"Planning this recipe is slow, so the next look is in {left:,.0f} s.")
    started = time.monotonic()
    decision = _decide(instance, loaded, cursor)
    if (seconds := time.monotonic() - started) < _SLOW_PLAN_SECONDS:
        return decision
    return Decision(decision.cursor.model_copy(update={"rests_until": time.time() + 10 * seconds}), decision.outcome)


def _decide(instance: dg.DagsterInstance, loaded: Loaded, cursor: Cursor) -> Decision:
    recipe, now, was_edited = loaded.recipe, time.time(), loaded.was_edited()
    if was_edited and loaded.is_followed:
        return Decision(cursor, loaded.outdated())
    with closing(Workspace(recipe, settle=recipe.settle)) as workspace:
        outlook = Outlook(workspace, loaded.steps)
    inputs, intents = f"{outlook.digest} {loaded.saved_as()}", outlook.intents
    is_news = inputs != cursor.inputs
    remark = loaded.outdated() if was_edited else outlook.what_waits()
    # Where the plan cannot tell, one run finds out. After an edit that nobody has loaded, that run says so.
    is_in_doubt = was_edited or any(intent.action == "unknown" for intent in intents.values())
    if not intents or (needing_no_run(instance, intents) == intents.keys() and not (is_in_doubt and is_news)):
        return Decision(Cursor(inputs=inputs), remark or "Nothing to build.")

    if is_news:
        held_since = cursor.held_since or now
        # Files that never stop coming must be built all the same.
        if now - held_since < max(4 * recipe.settle, 30) and outlook.is_batch_arriving():
            return Decision(cursor.model_copy(update={"held_since": held_since}), remark)
    retries = 0
    if not is_news and cursor.request:
        run, cursor = _run_of(instance, cursor.request), cursor.model_copy(update={"held_since": None})
        if run is None and now - cursor.requested_at < _LAUNCH_SECONDS:
            return Decision(cursor, remark or "A run is starting.")
        if run and _would_fail_again(instance, run):
            return Decision(cursor, remark or f"Run {run.run_id[:8]} failed, and nothing has changed since.")
        if not run or run.status != dg.DagsterRunStatus.CANCELED:
            retries = cursor.retries + 1
            if (left := cursor.requested_at + _pause(cursor.retries) - now) > 0:
                return Decision(cursor, f"The last {retries} runs left work undone. The next starts in {left:,.0f} s.")
    request = Cursor(request=uuid.uuid4().hex[:12], requested_at=now, inputs=inputs, retries=retries)
    return Decision(request, [intent.step for intent in intents.values()])


def _run_of(instance: dg.DagsterInstance, request: str) -> dg.DagsterRun | None:
    """The oldest with that tag, as re-executions inherit it."""
    records = instance.get_run_records(dg.RunsFilter(tags={REQUEST_TAG: request}), limit=1, ascending=True)
    return records[0].dagster_run if records else None


def _would_fail_again(instance: dg.DagsterInstance, run: dg.DagsterRun) -> bool:
    """And leave nothing else undone: a run that met a bad file may have been killed later."""
    if run.tags.get("dagster/failure_reason") != "STEP_FAILURE":
        return False
    return all(LASTING in metadata for metadata in failure_metadata(instance, run))


def _pause(retries: int) -> float:
    """A store that is away, or a run that is killed each time, must not fill the history."""
    first, longest = _PAUSE_SECONDS
    return 0 if retries < _PROMPT_RETRIES else min(first * 2 ** (retries - _PROMPT_RETRIES), longest)
