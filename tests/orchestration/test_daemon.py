"""`pretok ui` as it runs at night: the real daemon, and no browser."""

import os
import signal
import socket

import pytest

from pretok_dagster import open_output
from tests.orchestration.deployment import history
from tests.orchestration.served import busy_workers, make_endless, running, serving, wait_for
from tests.storage.servers import free_ports

pytestmark = pytest.mark.browser


def current(project):
    return (project.store / "pretok" / "mix" / "current.json").read_text()


def test_the_sensor_builds_a_dropped_file_and_does_not_loop_on_a_bad_one(deployment, project):
    project.recipe |= {"watch": True, "settle": 1}
    project.save()
    with serving(project.path) as ui:
        assert ui.finished_run(0)["status"] == "SUCCESS"
        before = current(project)

        project.write("web/2.jsonl", ["dropped in"])
        run = ui.finished_run(1)
        assert (run["status"], run["tags"]["dagster/sensor_name"]) == ("SUCCESS", "pretok_watch")
        assert ui.partitions_reported(run["id"]) == ["train/web/2.jsonl"]
        assert deployment.shards_stored() == 3
        assert current(project) != before and len(list(open_output(project.path, "mix"))) == 4

        project.write("web/0.jsonl", ["edited"])
        assert ui.partitions_reported(ui.finished_run(2)["id"]) == ["train/web/0.jsonl"]
        wait_for(lambda: ui.not_fresh() == [])

        (project.folder / "web" / "3.jsonl").write_text("{broken\n")
        assert ui.finished_run(3)["status"] == "FAILURE"
        assert ui.partitions()["train/web/3.jsonl"] == "red"
        wait_for(lambda: "failed, and nothing has changed since" in (ui.skip_reasons()[0] or ""))
        assert len(ui.runs()) == 4

        project.recipe["mixtures"] = {"renamed": project.recipe["mixtures"]["mix"]}
        project.save()
        (project.folder / "web" / "3.jsonl").unlink()
        wait_for((project.store / "pretok" / "renamed" / "current.json").exists)


def test_a_schedule_tick_after_a_build_builds_nothing(deployment, project):
    project.recipe |= {"schedule": "* * * * *", "settle": 0}
    assert project.run("build").returncode == 0
    before = current(project)
    with serving(project.path) as ui:
        assert len(ui.partitions_reported(ui.finished_run(0)["id"])) == 2, "the UI has the history of `pretok build`"
        assert ui.not_fresh() == []
        run = ui.finished_run(1)
        assert (run["status"], run["tags"]["dagster/schedule_name"]) == ("SUCCESS", "pretok_schedule")
        assert (ui.partitions_reported(run["id"]), deployment.shards_stored(), current(project)) == ([], 2, before)


def test_cancelling_a_run_or_stopping_the_ui_ends_its_workers(project):
    make_endless(project)
    with serving(project.path) as ui:
        run_id = ui.launch()
        workers = busy_workers(ui.process, project)
        ui.cancel(run_id)
        assert ui.finished_run(0)["status"] == "CANCELED"
        wait_for(lambda: not running(workers), 60)
        assert not list(project.store.glob("leases/*"))

        ui.launch()
        busy_workers(ui.process, project)
        family = ui.process.children(recursive=True)
        ui.process.send_signal(signal.SIGINT)
        ui.process.wait(120)
        assert running(family) == []
    assert [run.status.value for run, _ in history(project)] == ["CANCELED", "FAILURE"]


def test_the_sensors_run_survives_a_hangup_a_second_ui_and_a_kill(project):
    make_endless(project)
    project.recipe |= {"watch": True, "settle": 0}
    project.save()
    with serving(project.path) as ui:
        wait_for(lambda: ui.runs() and ui.runs()[0]["status"] in ("STARTING", "STARTED"), pause=0.05)
        os.killpg(ui.process.pid, signal.SIGHUP)
        ui.process.wait(120)
    assert [run.status.value for run, _ in history(project)] == ["FAILURE"]

    with serving(project.path, exit_code=-signal.SIGKILL) as ui:
        second = project.run("ui", "--port", *free_ports(1))
        assert second.returncode == 1 and f"already running at {ui.url}" in second.stderr
        busy_workers(ui.process, project)
        family = ui.process.children(recursive=True)
        ui.process.kill()
        ui.process.wait(120)

    project.recipe["sources"]["pairs"]["prompt_template"] = "{{ q }}"
    project.save()
    with serving(project.path) as ui:
        assert not running(family)
        assert ui.finished_run(2)["status"] == "SUCCESS"
        assert [run["status"] for run in ui.runs()] == ["FAILURE", "FAILURE", "SUCCESS"]


def test_a_port_in_use_is_a_plain_error(deployment, project):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = project.run("ui", "--port", taken.getsockname()[1])
    assert done.returncode == 1 and "Choose another port with --port" in done.stderr and "Traceback" not in done.stderr
