"""A build: the job `refresh`, run in this process and recorded in Dagster's history."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass

import dagster as dg

from pretok_dagster.building.workspace import Workspace
from pretok_dagster.core.errors import StoreError
from pretok_dagster.orchestration.assets.edges import Manifests
from pretok_dagster.orchestration.assets.graph import Assets
from pretok_dagster.orchestration.assets.session import Session, StepFailure
from pretok_dagster.orchestration.history import CODE_VERSION, last_materializations, needing_no_run
from pretok_dagster.orchestration.home import recording
from pretok_dagster.orchestration.job import REFRESH
from pretok_dagster.orchestration.liveness import fail_dead_runs, own_tags
from pretok_dagster.orchestration.loaded import Loaded
from pretok_dagster.orchestration.names import io_manager_key, session_key
from pretok_dagster.orchestration.server.flags import read_flags
from pretok_dagster.planning.head_start import carry_on
from pretok_dagster.planning.plan import glance
from pretok_dagster.recipe.loading import RecipeLike, as_recipe
from pretok_dagster.steps.graph import steps_of
from pretok_dagster.steps.step import Step
from pretok_dagster.store.manifest import Manifest
from pretok_dagster.store.output_manifests import shards_of

_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


@dataclass(frozen=True)
class BuildResult:
    """A shard is one input file. `outputs` has the manifests of its sources, subsets, evals, mixtures and exports."""

    shards_built: int
    shards_reused: int
    outputs: dict[str, Manifest]


def build(
    recipe: RecipeLike = None, names: Sequence[str] = (), *, limit: int | None = None, update: bool = False
) -> BuildResult:
    """Build what is out of date, of the whole recipe or of `names` and what they need. Raises `PretokError`.

    `limit` makes it a trial on that many records of each split, which moves no pointer. `update` resolves Hub names
    anew.
    """
    with Workspace(as_recipe(recipe), limit=limit, update=update) as workspace:
        return run_refresh(workspace, [names] if isinstance(names, str) else names)


def run_refresh(workspace: Workspace, names: Sequence[str]) -> BuildResult:
    """The caller has entered the workspace, and closes it."""
    recipe = workspace.recipe
    steps = steps_of(recipe, names)
    session, loaded = Session(workspace), Loaded(recipe, steps, read_flags(recipe))
    run_id = str(uuid.uuid4())
    with recording(recipe, run_id) if workspace.limit is None else dg.DagsterInstance.ephemeral() as instance:
        carry_on(workspace, names)
        fail_dead_runs(instance)
        for step in _left_out(workspace, loaded, instance) if workspace.limit is None else []:
            inputs = {name: session.made.get(name) or workspace.versions(name).get() for name in step.needs}
            session.made[step.name] = step.ensure(workspace, inputs)
        definitions = dg.Definitions(
            assets=Assets(loaded, upstream={}).definitions(left_out=session.made),
            jobs=[REFRESH],
            resources={session_key(recipe): session, io_manager_key(recipe): Manifests(steps, session)},
        )
        job = definitions.resolve_job_def(REFRESH.name)
        try:
            job.execute_in_process(_QUIET, instance, run_id=run_id, tags=own_tags(run_id, [recipe.name]))
        except StepFailure as failure:
            raise failure.error from None
        except dg.DagsterTypeCheckDidNotPass as refusal:
            raise StoreError(refusal.description) from None
        except dg.DagsterExecutionInterruptedError:
            raise KeyboardInterrupt from None

    made = {name: session.made[name] for name in steps}
    files = sum(len(shards_of(manifest)) for manifest in made.values())
    outputs = {
        name: manifest
        for name, manifest in made.items()
        if manifest.kind not in ("raw", "records", "tokenizer", "attribute", "curated")
    }
    return BuildResult(len(workspace.shards_built), files - len(workspace.shards_built), outputs)


def _left_out(workspace: Workspace, loaded: Loaded, instance: dg.DagsterInstance) -> list[Step]:
    """The steps of each source, eval or mixture that the store and the history have right.

    Dagster writes some forty events for each of these, and that is most of what a rerun would cost.
    """
    steps = loaded.steps
    if not (shown := last_materializations(instance, steps.values())):
        return []
    intents = glance(workspace, steps)
    done = {
        name
        for name in needing_no_run(instance, intents)
        if intents[name].action == "keep" and (shown[name].tags or {}).get(CODE_VERSION) == loaded.code_versions[name]
    }
    changed = {step.subject for name, step in steps.items() if name not in done}
    for step in steps.values():
        changed |= {
            step.subject for need in step.needs if steps[need].kind != "tokenizer" and steps[need].subject in changed
        }
    return [step for step in steps.values() if step.kind != "tokenizer" and step.subject not in changed]
