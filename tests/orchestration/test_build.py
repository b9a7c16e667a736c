"""`build`, with a history on disk."""

import functools
import signal
import sqlite3
import subprocess
import sys
from contextlib import suppress

import dagster as dg
import psutil
import pytest
import sqlalchemy
import yaml

from pretok_dagster import DataError, RecipeError, StoreError, build
from pretok_dagster.building.workspace import Workspace
from pretok_dagster.cli.build import run_build
from pretok_dagster.orchestration.home import open_instance
from pretok_dagster.orchestration.run import run_refresh
from pretok_dagster.steps.step import Step
from tests.orchestration.deployment import history
from tests.orchestration.served import busy_workers, make_endless, running, wait_for
from tests.project import Heard, rows_of, texts_of
from tests.reading.web_server import WebServer

pytestmark = pytest.mark.slow


def test_builds_are_quiet_runs_of_refresh_in_the_shared_history(deployment, project, capfd):
    project.eval("quiz", [{"prompt": "p", "completion": "c"}], sequence_len=4)
    project.save()
    first = build(project.path, ["mix"])
    assert (first.shards_built, first.shards_reused, list(first.outputs)) == (2, 0, ["web", "mix"])
    assert texts_of(rows_of(first.outputs["mix"])) == ["one$", "two$", "three$"]
    second = build(project.path)
    assert (second.shards_built, second.shards_reused, list(second.outputs)) == (1, 2, ["quiz", "web", "mix"])
    assert second.outputs["mix"].version == first.outputs["mix"].version
    assert capfd.readouterr() == ("", "")
    assert [(run.job_name, run.status.value) for run, _ in history(project)] == [("refresh", "SUCCESS")] * 2


def test_a_fault_is_raised_as_itself_and_shown_with_the_same_message(deployment, project, capfd):
    (project.folder / "web" / "1.jsonl").write_text("{broken\n")
    with pytest.raises(DataError, match=r"web/1.jsonl, line 1") as raised:
        build(project.save())
    ((run, events),) = history(project)
    (failure,) = (
        event.dagster_event for event in events if event.dagster_event_type == dg.DagsterEventType.STEP_FAILURE
    )
    assert run.status == dg.DagsterRunStatus.FAILURE
    assert failure.step_failure_data.user_failure_data.description == str(raised.value)
    assert capfd.readouterr() == ("", "")
    assert not list(project.store.glob("pretok/web/*/manifest.json"))
    assert not list(project.store.glob("leases/*"))


def test_no_secret_reaches_the_history(deployment, project):
    project.recipe["storage_options"] = {"http": {"headers": {"X-Key": "secret-header"}}}
    with WebServer() as server:
        server.files["a.jsonl"] = b'{"text": "fetched"}\n'
        project.recipe["sources"]["web"]["files"] = f"{server.url}/a.jsonl?signature=secret-query"
        assert texts_of(rows_of(build(project.save()).outputs["mix"])) == ["fetched$"]
        del server.files["a.jsonl"]
        with pytest.raises(DataError):
            build(project.save())
    with open_instance(project.save()) as instance:
        snapshots = [instance.get_job_snapshot(run.job_snapshot_id) for run in instance.get_runs()]
    recorded = "".join(map(dg.serialize_value, [history(project), snapshots]))
    assert "a.jsonl" in recorded and "secret-" not in recorded


def test_a_trial_leaves_no_history_and_the_observer_hears_it(deployment, project):
    (project.folder / "web" / "notes.bin").write_text("")
    with Workspace(project.save(), heard := Heard(), limit=1) as workspace:
        result = run_refresh(workspace, ())
        assert workspace.observer is heard
    assert texts_of(rows_of(result.outputs["mix"])) == ["one$"]
    assert any("notes.bin" in warning for warning in heard.warnings)
    assert not (project.folder / ".pretok").exists() and not (project.store / "pretok").exists()


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_build_ends_its_workers_and_its_run(project, ending):
    make_endless(project)
    command = [sys.executable, "-m", "pretok_dagster", "build"]
    # A shell that runs the tests in the background makes them ignore SIGINT, and children inherit that.
    hearing = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with psutil.Popen(command, cwd=project.folder, stderr=subprocess.PIPE, text=True, preexec_fn=hearing) as process:
        workers = busy_workers(process, project)
        process.send_signal(ending)
        assert "Traceback" not in process.communicate(timeout=120)[1] and process.returncode
    wait_for(lambda: not running(workers), 60)
    project.source("pairs", ["quick"])
    build(project.save())
    assert [run.status.value for run, _ in history(project)] == ["FAILURE", "SUCCESS"]


@pytest.fixture
def lose_an_interrupt():
    def lose():
        with suppress(BaseException):
            signal.raise_signal(signal.SIGINT)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield lose
    signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize(("kind", "published"), [("raw", []), ("source", []), ("mixture", ["web"])])
def test_an_interrupt_that_a_library_swallows_still_ends_the_build(
    deployment, project, monkeypatch, lose_an_interrupt, kind, published
):
    def ensure(step, *arguments, real=Step.ensure):
        if step.kind == kind:
            lose_an_interrupt()
        return real(step, *arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Step, "ensure", ensure)
        build(project.save())
    assert [name for name in ("web", "mix") if list(project.store.glob(f"pretok/{name}/*/manifest.json"))] == published
    assert texts_of(rows_of(build(project.path).outputs["mix"])) == ["one$", "two$", "three$"]


def test_an_interrupt_that_is_swallowed_before_the_run_ends_it(deployment, project, monkeypatch, lose_an_interrupt):
    monkeypatch.setattr("pretok_dagster.orchestration.run.fail_dead_runs", lambda instance: lose_an_interrupt())
    with pytest.raises(KeyboardInterrupt):
        run_build(project.save())
    assert not list(project.store.glob("pretok/web/*/manifest.json"))


def test_an_unknown_name_is_a_recipe_error(deployment, project):
    with pytest.raises(RecipeError, match="Did you mean `mix`"):
        build(project.save(), "mixx")


def test_a_new_home_gets_pretoks_settings_and_one_in_use_keeps_its_own(deployment, project, monkeypatch):
    home = project.folder / "home"
    monkeypatch.setenv("DAGSTER_HOME", str(home))
    assert history(project) == []
    assert yaml.safe_load((home / "dagster.yaml").read_text())["telemetry"] == {"enabled": False}
    (home / "dagster.yaml").unlink()
    assert history(project) == []
    assert not (home / "dagster.yaml").exists() and not (project.folder / ".pretok").exists()


@pytest.mark.parametrize("statement", ["CREATE TABLE dynamic_partitions", "INSERT INTO asset_check_executions"])
def test_a_history_that_cannot_be_written_is_a_plain_error_and_spoils_no_later_build(deployment, project, statement):
    def fill_the_disk(connection, cursor, sql, *_):
        if statement in sql:
            raise sqlalchemy.exc.OperationalError(sql, (), sqlite3.OperationalError("database or disk is full"))

    sqlalchemy.event.listen(sqlalchemy.Engine, "before_cursor_execute", fill_the_disk)
    try:
        with pytest.raises(StoreError, match=r"Dagster's history in .*\.pretok: database or disk is full"):
            build(project.save())
    finally:
        sqlalchemy.event.remove(sqlalchemy.Engine, "before_cursor_execute", fill_the_disk)
    assert build(project.save()).shards_built == 2


def planned_last(project):
    _, events = history(project)[-1]
    planned = [
        one.dagster_event
        for one in events
        if one.dagster_event_type == dg.DagsterEventType.ASSET_MATERIALIZATION_PLANNED
    ]
    return {event.event_specific_data.asset_key.path[-1] for event in planned} - {"tokenizer", "mix_mixture"}


def test_a_source_is_left_out_of_the_run_while_the_store_and_the_history_have_it_right(deployment, project):
    project.source("books", ["four"])
    project.mixture("mix", ["web", "books"], shuffle=False)
    build(project.save())
    assert (build(project.path).shards_reused, planned_last(project)) == (3, set())
    assert not [event for event in history(project)[-1][1] if "mix" in (event.step_key or "")]

    project.write("books/0.jsonl", ["five"])
    assert texts_of(rows_of(build(project.path).outputs["mix"])) == ["one$", "two$", "three$", "five$"]
    assert planned_last(project) == {"books_raw", "books_tokens"}

    (project.folder / "books/1.jsonl").write_text("{broken\n")
    with pytest.raises(DataError):
        build(project.path)
    (project.folder / "books/1.jsonl").unlink()
    build(project.path)
    assert planned_last(project) == {"books_raw", "books_tokens"}

    with open_instance(project.save()) as instance:
        instance.wipe_assets([dg.AssetKey(["pretok", "web_shards"])])
    build(project.path)
    assert planned_last(project) == {"web_raw", "web_tokens"}
