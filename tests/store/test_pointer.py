"""Which version is current when builds overlap, and what came before it."""

import random
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from pretok_dagster import open_output
from pretok_dagster.building.inventory import inventory
from pretok_dagster.building.sharding import Sharder
from pretok_dagster.building.workspace import Workspace
from pretok_dagster.steps.graph import steps_of
from pretok_dagster.store.leases import exclusively
from pretok_dagster.store.versions import Versions, store_of
from tests.project import Heard, texts_of

CHAIN = ["web.raw", "web", "mix.curated", "mix", "mix.hf"]


class SlowBuild:
    """It has listed and tokenized the files, and publishes one output at a time."""

    def __init__(self, project, stack):
        self.workspace = stack.enter_context(Workspace(project.save(), Heard()))
        self.steps = steps_of(self.workspace.recipe)
        self.made = {"tokenizer": self.steps["tokenizer"].ensure(self.workspace, {})}
        Sharder(self.workspace, "web", self.made["tokenizer"]).ensure(list(inventory(self.workspace, "web").files))

    def advance(self, count=1):
        for name in [name for name in CHAIN if name not in self.made][:count]:
            self.made[name] = self.steps[name].ensure(self.workspace, self.made)

    def finish(self):
        self.advance(len(CHAIN))


def prepare(project):
    project.source("web", ["zero"])
    project.mixture("mix", ["web"], dedup="exact", exports=["hf"])
    project.build()
    return project


@pytest.fixture
def built(project):
    return prepare(project)


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


def versions(project, name):
    return Versions(store_of(project.save()), "pretok", name)


def current_keys(project):
    return [versions(project, name).get().key for name in CHAIN]


def rows(project):
    return texts_of(open_output(project.save(), "mix"))


def start(project, stack, text):
    project.write("web/0.jsonl", [text])
    return SlowBuild(project, stack)


@pytest.mark.parametrize("last", ["earlier", "later"])
@pytest.mark.parametrize("later_text", ["two", "zero"])
def test_the_later_listing_ends_up_current(built, stack, last, later_text):
    """With "zero" the later build finds all current, and has nothing to publish."""
    earlier, later = start(built, stack, "one"), start(built, stack, later_text)
    for build in (later, earlier) if last == "earlier" else (earlier, later):
        build.finish()
    assert rows(built) == [f"{later_text}$"]
    assert current_keys(built) == [later.made[name].key for name in CHAIN]
    assert bool(earlier.workspace.observer.warnings) == (last == "earlier")


@pytest.mark.parametrize("seed", range(3))
def test_so_it_does_however_the_steps_interleave(built, seed):
    turns = random.Random(seed).sample([0, 1, 2] * len(CHAIN), 3 * len(CHAIN))
    with ExitStack() as stack:
        builds = [start(built, stack, text) for text in ("one", "zero", "three")]
        for turn in turns:
            builds[turn].advance()
    assert current_keys(built) == [builds[-1].made[name].key for name in CHAIN]


def test_an_earlier_recipe_does_not_undo_a_later_one(built, stack):
    earlier = SlowBuild(built, stack)
    built.mix(["web"], dedup="exact", sequence_len=3, shuffle=False, exports=["hf"])
    earlier.finish()
    assert rows(built) == ["zer", "o$"]


def run_alone(project, name, inputs=None):
    """As a Dagster run of one asset, which takes the current versions of its inputs."""
    with Workspace(project.save()) as workspace:
        step = steps_of(workspace.recipe)[name]
        step.ensure(workspace, inputs or {need: workspace.versions(need).get() for need in step.needs})


def test_steps_in_separate_runs_keep_the_order_too(built):
    built.write("web/0.jsonl", ["one"])
    built.build("mix")
    loaded_early = {name: versions(built, name).get() for name in ("web", "mix.curated")}
    built.write("web/0.jsonl", ["zero"])
    for name in CHAIN:
        run_alone(built, name)
    run_alone(built, "mix", loaded_early)
    assert rows(built) == ["zero$"]
    built.mixture("mix", ["web"], sequence_len=3, shuffle=False)
    run_alone(built, "mix")
    assert rows(built) == ["zer", "o$"]


def test_going_back_to_old_files_restores_their_version_even_if_the_clock_is_behind(built, monkeypatch):
    first, clock = current_keys(built), time.time
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: clock() + 3600)
        built.write("web/0.jsonl", ["one"])
        built.build()
    built.write("web/0.jsonl", ["zero"])
    built.build()
    assert (current_keys(built), built.built, built.warnings) == (first, 0, [])


def test_pointers_move_one_at_a_time(project):
    store, inside = store_of(prepare(project).save()), []

    def move(_):
        with exclusively(store, "pointer", "mix"):
            inside.append(None)
            time.sleep(0.02)
            together = len(inside)
            inside.pop()
        return together

    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(move, range(3))) == [1, 1, 1]


def test_the_previous_version_is_the_one_that_was_current_before(built):
    made = {"zero": versions(built, "mix").get()}
    assert versions(built, "mix").previous(made["zero"]) is None
    for text in ("one", "two", "zero", "one"):
        built.write("web/0.jsonl", [text])
        made[text] = built.build()["mix"]
    assert versions(built, "mix").previous(made["one"]).version == made["zero"].version


def test_a_mixture_that_is_older_than_its_source_says_so(built):
    with warnings.catch_warnings(action="error"):
        assert open_output(built.path, "mix").out_of_date == ()
    built.write("web/0.jsonl", ["one"])
    run_alone(built, "web.raw")
    with pytest.warns(UserWarning, match="'mix' is out of date: .* the files of 'web'"):
        open_output(built.path, "mix")
    run_alone(built, "web")
    with pytest.warns(UserWarning, match="pretok build"):
        output = open_output(built.path, "mix")
    assert output.shard(0, 1).out_of_date == ("it was made from an earlier version of 'web'",)
    done = built.run("path", "mix")
    assert (done.stdout, "'mix' is out of date" in done.stderr) == (f"{output.path}\n", True)
    with warnings.catch_warnings(action="error"):
        open_output(built.path, "mix", version=output.version)
