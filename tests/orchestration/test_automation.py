"""The schedule and the sensor, a tick at a time. test_daemon.py has them under the real daemon."""

import os
import subprocess
import sys
import time
import uuid
from types import SimpleNamespace

import dagster as dg
import psutil
import pytest

from pretok_dagster.orchestration import liveness
from pretok_dagster.orchestration.runs import AUTOMATIC_TAG, RECIPES_TAG
from pretok_dagster.store.leases import Process, leased
from pretok_dagster.store.versions import store_of
from tests.orchestration.deployment import metadata_of

SETTLE = 600


class Ticks:
    def __init__(self, deployment):
        deployment.project.recipe |= {"watch": True, "settle": SETTLE, "schedule": "0 3 * * *"}
        self.deployment, self.cursor = deployment, None
        self.definitions = deployment.definitions
        self.web = deployment.project.folder / "web"
        self.settle("0.jsonl", "1.jsonl")

    def settle(self, *names):
        for name in names:
            os.utime(self.web / name, (0, time.time() - 2 * SETTLE))

    def sensor(self):
        """A run request, or the reason for none."""
        context = dg.build_sensor_context(self.deployment.instance, self.cursor)
        outcome = self.definitions.resolve_sensor_def("pretok_watch")(context)
        self.cursor = context.cursor
        return getattr(outcome, "skip_message", outcome)

    def schedule(self):
        outcome = self.definitions.resolve_schedule_def("pretok_schedule")(
            dg.build_schedule_context(self.deployment.instance)
        )
        return getattr(outcome, "skip_message", outcome)

    def fires_once(self):
        return isinstance(self.sensor(), dg.RunRequest) and isinstance(self.sensor(), str)

    def start_run(self, process=None, automatic=True, status=dg.DagsterRunStatus.STARTED):
        run_id = str(uuid.uuid4())
        with pytest.MonkeyPatch.context() as patch:
            if process:
                patch.setattr(Process, "current", lambda: process)
            tags = liveness.own_tags(run_id, ["pretok"]) | ({AUTOMATIC_TAG: "true"} if automatic else {})
        return self.deployment.instance.add_run(dg.DagsterRun("refresh", run_id, tags=tags, status=status))


@pytest.fixture
def ticks(lasting):
    return Ticks(lasting)


def test_they_exist_and_are_on_only_when_the_recipe_asks(deployment):
    assert not deployment.definitions.schedules and not deployment.definitions.sensors
    deployment.project.recipe |= {"watch": True, "schedule": "0 3 * * *", "timezone": "Europe/Oslo"}
    (schedule,), (sensor,) = deployment.definitions.schedules, deployment.definitions.sensors
    assert (schedule.cron_schedule, schedule.execution_timezone) == ("0 3 * * *", "Europe/Oslo")
    assert schedule.default_status.value == sensor.default_status.value == "RUNNING"


def test_new_changed_and_deleted_files_each_start_one_run(ticks, project):
    assert ticks.fires_once()
    ticks.deployment.materialize("web_raw")
    for name in ("2.jsonl", "0.jsonl"):
        project.write(f"web/{name}", ["new"])
        assert ticks.sensor() == f"Still changing: web/{name}."
        ticks.settle(name)
        assert ticks.fires_once()
    (ticks.web / "1.jsonl").unlink()
    assert ticks.fires_once()
    ticks.deployment.refresh()
    assert ticks.sensor() == "Nothing to build."


def test_a_file_that_never_settles_holds_back_no_other(ticks, project, monkeypatch):
    project.write("web/growing.jsonl", ["a"])
    assert ticks.fires_once()
    (ticks.web / "1.jsonl").rename(ticks.web / "renamed.jsonl")
    assert ticks.fires_once()

    ticks.deployment.materialize("web_raw", tags={AUTOMATIC_TAG: "true"})
    project.write("web/0.jsonl", ["edited"])
    assert ticks.sensor() == "Still changing: web/0.jsonl, web/growing.jsonl."
    os.utime(ticks.web / "0.jsonl", (0, time.time() - SETTLE / 2))
    later = time.time() + SETTLE * 0.75
    monkeypatch.setattr(time, "time", lambda: later)
    assert ticks.fires_once()


def test_a_source_whose_first_file_is_still_copied_waits(ticks, project):
    (ticks.web / "1.jsonl").unlink()
    project.write("web/0.jsonl", ["half"])
    assert ticks.sensor() == "Still changing: web/0.jsonl."


def test_a_request_that_never_became_a_run_is_made_again(ticks, monkeypatch):
    assert ticks.fires_once()
    monkeypatch.setattr(time, "time", lambda real=time.time: real() + 61)
    assert ticks.fires_once()


def test_files_that_never_stop_coming_are_built_all_the_same(ticks, project, monkeypatch):
    start = time.time()
    for number, age in enumerate([SETTLE + 1, SETTLE - 10]):
        os.utime(project.write(f"web/new{number}.jsonl", ["a"]), (0, start - age))
    assert ticks.sensor() == "Still changing: web/new1.jsonl."
    monkeypatch.setattr(
        "pretok_dagster.orchestration.automation.sensing.time",
        SimpleNamespace(time=lambda: start + 5 * SETTLE, monotonic=time.monotonic),
    )
    assert ticks.fires_once()


@pytest.mark.slow
def test_an_automatic_run_leaves_unsettled_files_for_later(ticks, lasting, project):
    def rows_after_a_tick():
        request = ticks.schedule()
        result = lasting.refresh(tags=request.tags, asset_selection=request.asset_selection)
        assert len(result.get_asset_check_evaluations()) == 5 + 1 + 4
        return metadata_of(result, "mix_mixture")["rows"]

    (ticks.web / "2.jsonl").write_text('{"text": "half a li')
    assert rows_after_a_tick() == 3
    project.write("web/2.jsonl", ["half a line"])
    ticks.settle("2.jsonl")
    assert rows_after_a_tick() == 4


def test_runs_do_not_pile_up(ticks, monkeypatch):
    monkeypatch.setattr(liveness, "_STARTING_SECONDS", 0)
    by_hand = ticks.start_run(automatic=False)
    assert ticks.sensor() == f"Run {by_hand.run_id[:8]} is still under way."
    assert isinstance(ticks.schedule(), dg.RunRequest)
    automatic = ticks.start_run()
    assert ticks.schedule() == f"Run {automatic.run_id[:8]} is still under way."


def test_a_run_whose_process_is_gone_is_failed_and_blocks_nothing(ticks, lasting):
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as child:
        started = psutil.Process(child.pid).create_time() - psutil.boot_time()
        run = ticks.start_run(Process.current().model_copy(update={"pid": child.pid, "started": started}))
        assert "still under way" in ticks.sensor()
        child.kill()
    again = lasting.instance.add_run(dg.DagsterRun("refresh", tags=run.tags | {RECIPES_TAG: "other"}))
    assert ticks.fires_once() and isinstance(ticks.schedule(), dg.RunRequest)
    assert lasting.instance.get_run_by_id(run.run_id).status == dg.DagsterRunStatus.FAILURE
    assert not lasting.instance.get_run_by_id(again.run_id).is_finished, "it only inherited the dead run's tags"


def test_a_run_on_another_machine_is_live_while_it_holds_its_lease(ticks, project, monkeypatch):
    monkeypatch.setattr(liveness, "_STARTING_SECONDS", 0)
    elsewhere = Process(host="elsewhere", pid=1, started=0)
    ticks.start_run(elsewhere)
    monkeypatch.setattr(Process, "current", lambda: elsewhere)
    with leased(store_of(project.save()), "build", "pretok"):
        assert "still under way" in ticks.schedule()
    assert isinstance(ticks.schedule(), dg.RunRequest)
