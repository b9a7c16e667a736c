"""The sensor under Dagster's daemon, with the runs that it starts. test_automation.py has single ticks."""

import os
import random
import time
from types import SimpleNamespace

import pytest

from pretok_dagster.core.errors import StoreError
from pretok_dagster.orchestration.liveness import fail_unstarted_runs
from pretok_dagster.orchestration.names import partition_key
from pretok_dagster.reading.faults import Unreachable
from pretok_dagster.steps.raw import RawStep
from pretok_dagster.tokenizing.shard_task import ShardTask
from tests.orchestration.api import REPOSITORY
from tests.orchestration.in_process import SETTLE, SLOW_AND_QUIET, after_shards, age
from tests.project import Project, rows_of, texts_of

pytestmark = SLOW_AND_QUIET


def clock_at(now):
    return SimpleNamespace(time=lambda: now)


def interrupt():
    """As the SIGTERM that a run gets when `pretok ui` stops."""
    raise KeyboardInterrupt


def restart(ui):
    fail_unstarted_runs(ui.instance, REPOSITORY["repositoryLocationName"])
    ui.reload()


def test_interrupted_runs_are_tried_again_and_a_fault_in_the_data_is_not(ui, project, web):
    assert ui.tick() is None
    assert "still under way" in ui.tick()
    restart(ui)
    for ending in (interrupt, lambda: ui.cancel(ui.runs()[-1]["id"])):
        assert ui.tick() is None
        with after_shards(0, ending):
            ui.work()
    assert ui.settle() == ["SUCCESS"]
    assert [run["status"] for run in ui.runs()] == ["FAILURE", "FAILURE", "CANCELED", "SUCCESS"]

    (web / "2.jsonl").write_text("{broken\n")
    age(web / "2.jsonl")
    assert ui.settle() == ["FAILURE"]
    assert ui.tick().endswith("failed, and nothing has changed since.")
    age(project.write("web/2.jsonl", ["four"]))
    assert ui.settle() == ["SUCCESS"]
    assert ui.texts() == ["one$", "two$", "three$", "four$"]


def test_a_run_that_keeps_failing_is_repeated_after_longer_and_longer_pauses(ui, monkeypatch):
    def refuse(*_):
        raise StoreError("The store is away.")

    with monkeypatch.context() as patch:
        patch.setattr(RawStep, "ensure", refuse)
        assert ui.settle() == ["FAILURE"] * 4
    assert "The last 4 runs left work undone" in ui.tick()
    monkeypatch.setattr(time, "time", lambda real=time.time: real() + 31)
    assert ui.settle() == ["SUCCESS"]


def test_a_file_whose_server_was_away_is_tried_again(ui, monkeypatch):
    assert ui.tick() is None
    with monkeypatch.context() as patch:
        patch.setattr(ShardTask, "run", lambda *_: Unreachable("web/0.jsonl: the server does not answer."))
        ui.work()
    assert ui.settle() == ["SUCCESS"]


def test_a_file_that_is_replaced_with_an_old_one_does_not_wait_for_one_that_grows(ui, project):
    assert ui.settle() == ["SUCCESS"]
    project.write("web/1.jsonl", ["three", "growing"])
    assert (ui.settle(), ui.tick()) == ([], "Still changing: web/1.jsonl.")
    age(project.write("web/0.jsonl", ["replaced"]), seconds=100 * SETTLE)
    assert ui.settle() == ["SUCCESS"]
    assert ui.texts() == ["replaced$", "three$"]
    project.write("web/1.jsonl", ["three", "growing", "more"])
    assert ui.settle() == []


def test_files_that_were_listed_by_hand_before_they_settled_fail_no_run_and_are_not_forgotten(ui, project):
    for name in ("finished", "growing"):
        project.write(f"web/{name}.jsonl", [name])
    ui.materialize("web_raw")
    project.write("web/growing.jsonl", ["growing", "more"])
    assert (ui.settle(), ui.texts()) == (["SUCCESS"], ["one$", "two$", "three$", "finished$"])


def test_six_files_a_second_apart_are_one_run(ui, project, monkeypatch):
    assert ui.settle() == ["SUCCESS"]
    first = time.time() - 100
    for number in range(6):
        os.utime(project.write(f"web/new{number}.jsonl", [f"new {number}"]), (0, first + number))
    for settled in (1, 3, 5):
        with monkeypatch.context() as patch:
            patch.setattr("pretok_dagster.building.settling.time", clock_at(first + SETTLE + settled - 0.5))
            assert ui.tick().startswith(f"Still changing: web/new{settled}.jsonl")
    monkeypatch.setattr("pretok_dagster.building.settling.time", clock_at(first + SETTLE + 6))
    assert (ui.settle(), len(ui.texts())) == (["SUCCESS"], 3 + 6)


def test_an_empty_folder_starts_no_run_and_holds_back_no_other_source(ui, project, web):
    for file in web.iterdir():
        file.unlink()
    assert (ui.settle(), ui.tick()) == ([], "Waiting for files of web.")

    project.source("other", ["a"])
    age(project.folder / "other" / "0.jsonl")
    ui.save()
    assert ui.settle() == ["SUCCESS"]
    assert ui.partitions("other_shards") == {"train/other/0.jsonl": "green"}
    age(project.write("web/0.jsonl", ["first"]))
    assert (ui.settle(), ui.texts()) == (["SUCCESS"], ["first$"])


def test_a_file_that_came_and_went_between_two_looks_does_not_stay_in_the_mixture(ui, project):
    assert ui.settle() == ["SUCCESS"]
    file = project.write("web/2.jsonl", ["brief"])
    ui.materialize()
    file.unlink()
    assert (ui.settle(), ui.texts()) == (["SUCCESS"], ["one$", "two$", "three$"])


@pytest.mark.parametrize("seed", range(2))
def test_after_random_events_the_mixture_is_a_clean_builds_and_every_status_is_true(
    ui, project, web, seed, tmp_path_factory
):
    chance, broken = random.Random(seed), set()

    def some_file():
        return chance.choice(sorted(web.iterdir()))

    def write(file):
        broken.discard(file)
        age(project.write(file, [f"text {chance.random()}" for _ in range(chance.randint(1, 3))]))

    def add():
        write(web / f"{chance.randrange(6)}.jsonl")

    def change():
        write(some_file())

    def delete():
        if len(list(web.iterdir())) > 1:
            broken.discard(file := some_file())
            file.unlink()

    def spoil():
        broken.add(file := some_file())
        file.write_text(f"{{broken {chance.random()}\n")
        age(file)

    def run():
        ui.tick()
        ui.work()

    def cancel():
        ui.tick()
        with after_shards(chance.randrange(2), lambda: ui.cancel(ui.runs()[-1]["id"])):
            ui.work()

    def stop_in_a_run():
        ui.tick()
        with after_shards(chance.randrange(2), interrupt):
            ui.work()
        restart(ui)

    def stop_before_a_run():
        ui.tick()
        restart(ui)

    def backfill():
        ui.launch_backfill(ui.partitions())
        ui.finish_backfills()

    to_files = chance.sample([add, change, delete, spoil] * 3, 12)
    to_runs = chance.sample([run, cancel, stop_in_a_run, stop_before_a_run, backfill, ui.materialize], 6)
    for number, event in enumerate(to_runs):
        for edit in to_files[2 * number : 2 * number + 2]:
            edit()
        event()
    for file in sorted(broken):
        write(file)
    ui.settle()

    assert ui.tick() == "Nothing to build."
    clean = Project(tmp_path_factory.mktemp("clean"))
    clean.recipe = project.recipe | {"sources": {"web": {"kind": "text", "files": str(web)}}}
    built = clean.build()
    assert ui.texts() == texts_of(rows_of(built["mix"]))
    assert ui.partitions() == {partition_key("train", f"web/{file.name}"): "green" for file in web.iterdir()}
    for shard in built["web"].details.shards:
        assert (project.store / "shards" / shard.key / "shard.json").exists()
