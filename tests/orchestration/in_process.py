"""Dagster's GraphQL, daemons and runs in the test's own process, a step at a time. Dagster's own tests do likewise."""

import itertools
import logging
import os
import signal
import sqlite3
import sys
import time
import uuid
from contextlib import ExitStack, closing, contextmanager

import dagster as dg
import pytest
from dagster._core.definitions.reconstruct import ReconstructableRepository
from dagster._core.execution.api import execute_run
from dagster._core.launcher.sync_in_memory_run_launcher import SyncInMemoryRunLauncher
from dagster._core.remote_origin import InProcessCodeLocationOrigin
from dagster._core.test_utils import InProcessTestWorkspaceLoadTarget
from dagster._core.types.loadable_target_origin import LoadableTargetOrigin
from dagster._core.workspace.context import WorkspaceProcessContext
from dagster._daemon import sensor as sensor_daemon
from dagster._daemon.backfill import execute_backfill_iteration
from dagster._utils.hosted_user_process import recon_job_from_origin
from dagster_graphql.test.utils import execute_dagster_graphql

from pretok_dagster import open_output
from pretok_dagster.orchestration.home import dagster_home
from pretok_dagster.orchestration.server.following import Follower
from pretok_dagster.tokenizing.shard_task import ShardTask
from tests.orchestration.api import REPOSITORY, Api
from tests.project import texts_of

SETTLE = 600
SLOW_AND_QUIET = [pytest.mark.slow, pytest.mark.filterwarnings(r"ignore:::dagster\..*")]
"""Dagster's daemons call functions that it has deprecated."""
_LOG = logging.getLogger("daemon")
_DEFINITIONS = """\
from pretok_dagster import load_recipe
from pretok_dagster.orchestration.definitions import standalone_definitions

defs = standalone_definitions(load_recipe({path!r}))
"""


class Launcher(SyncInMemoryRunLauncher):
    """A run stays Starting until `Dagster.work`."""

    def launch_run(self, context):
        pass

    def terminate(self, run_id):
        self._instance.report_run_canceling(self._instance.get_run_by_id(run_id))
        return True


class Dagster(Api, ExitStack):
    """As under `pretok ui` or, with `is_hosted`, as a code location that only a person reloads."""

    def __init__(self, project, home, is_hosted=False):
        super().__init__()
        self.project, self._home = project, home
        settings = {
            "run_launcher": {"module": __name__, "class": "Launcher"},
            "run_coordinator": {"module": "dagster.core.run_coordinator", "class": "DefaultRunCoordinator"},
            "compute_logs": {
                "module": "dagster.core.storage.noop_compute_log_manager",
                "class": "NoOpComputeLogManager",
            },
        }
        self.instance = self.enter_context(dg.DagsterInstance.local_temp(str(home), settings))
        # While one connection stays open, closing the others is cheap.
        for database in ("runs.db", "runs/index.db"):
            self.enter_context(closing(sqlite3.connect(home / "history" / database))).execute("PRAGMA schema_version")
        recipe = project.save()
        dagster_home(recipe).mkdir(exist_ok=True)
        self._follower = None if is_hosted else Follower(self.instance, recipe, self.reload)
        self.reload()

    def save(self):
        self.project.save()
        self.follow()

    def follow(self):
        """What `pretok ui` does within seconds."""
        self._follower._next_look = 0
        self._follower.follow()

    def not_fresh(self):
        if self._follower:
            self.follow()
        return super().not_fresh()

    def _definitions_file(self):
        """Dagster keeps what it has loaded from a file, so each load gets a file of its own."""
        file = self._home / f"definitions_{uuid.uuid4().hex}.py"
        file.write_text(_DEFINITIONS.format(path=str(self.project.path)))
        return str(file)

    def reload(self):
        origin = InProcessCodeLocationOrigin(
            LoadableTargetOrigin(executable_path=sys.executable, python_file=self._definitions_file()),
            location_name=REPOSITORY["repositoryLocationName"],
        )
        self._workspace = self.enter_context(
            WorkspaceProcessContext(self.instance, InProcessTestWorkspaceLoadTarget(origin))
        )

    def ask(self, query, **variables):
        (answer,) = execute_dagster_graphql(self._workspace.create_request_context(), query, variables).data.values()
        return answer

    def work(self):
        """Executes the runs that are Starting, and gives their ids. Each loads the recipe anew, as a process would."""
        runs = self.instance.get_runs(dg.RunsFilter(statuses=[dg.DagsterRunStatus.STARTING]), ascending=True)
        for run in runs:
            repository = ReconstructableRepository.for_file(self._definitions_file(), "defs")
            job = recon_job_from_origin(run.job_code_origin)._replace(repository=repository)
            execute_run(job, run, self.instance)
        return [run.run_id for run in runs]

    def cancel(self, run_id):
        """From within that run. Dagster's own launcher interrupts it in the same way."""
        super().cancel(run_id)
        signal.raise_signal(signal.SIGINT)

    def materialize(self, *names):
        run_id = self.launch(*names)
        self.work()
        return run_id

    def reexecute(self, run_id, strategy):
        run_id = self.launch_again(run_id, strategy)
        self.work()
        return run_id

    def tick(self):
        """One look of the sensor. Gives its reason to skip, if it has one, and executes nothing."""
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(sensor_daemon, "is_under_min_interval", lambda *_, **__: False)
            list(sensor_daemon.execute_sensor_iteration(self._workspace, _LOG, None, None))
        return self.skip_reasons()[0]

    def settle(self):
        """Lets the sensor and its runs go on until it skips. Gives the runs' statuses."""
        statuses = []
        while self.tick() is None:
            statuses += map(self.status, self.work())
            assert len(statuses) < 10, "the sensor never rests"
        return statuses

    def advance_backfills(self):
        assert not any(execute_backfill_iteration(self._workspace, _LOG))

    def finish_backfills(self):
        """Gives the newest one's status."""
        for _ in range(10):
            self.advance_backfills()
            self.work()
            if (status := self.backfills()[-1]["status"]) not in ("REQUESTED", "CANCELING"):
                return status
        raise AssertionError("the backfill never ends")

    def texts(self):
        return texts_of(open_output(self.project.path, "mix"))


def age(*files, seconds=2 * SETTLE):
    for file in files:
        os.utime(file, (0, time.time() - seconds))


@contextmanager
def after_shards(count, action):
    """Calls `action` as a run turns to its next file, having been through that many."""
    started = itertools.count()

    def run(task, real=ShardTask.run):
        if next(started) == count:
            action()
        return real(task)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ShardTask, "run", run)
        yield
