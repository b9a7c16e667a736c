import shutil
from contextlib import closing

import pytest

from pretok_dagster import DataError
from pretok_dagster.building.workspace import Workspace
from pretok_dagster.planning.plan import glance, plan
from pretok_dagster.steps.graph import steps_of
from tests.project import snapshot
from tests.steps.test_reruns import CHANGES, prepare


@pytest.fixture
def built(project):
    return prepare(project)


def intents(project):
    """Of what would change: the action, the reasons and the files to tokenize."""
    with closing(Workspace(project.save())) as workspace:
        return {
            intent.step.name: (intent.action, intent.reasons, [entry.name for entry in intent.to_tokenize])
            for intent in plan(workspace)
            if intent.action != "keep"
        }


@pytest.mark.parametrize("change", CHANGES)
def test_a_plan_writes_nothing_and_the_build_does_as_it_says(built, change):
    before = built.build()
    CHANGES[change][0](built)
    stored = snapshot(built.store)
    planned = intents(built)
    assert {name for name in glanced(built) if not name.endswith(".raw")} == set(planned)
    assert snapshot(built.store) == stored
    after = built.build()
    assert set(planned) == {name for name in ("web", "other", "mix") if after[name].version != before[name].version}
    assert sum(len(files) for *_, files in planned.values()) == built.built


def test_changed_files_are_named(built):
    for change in ("add", "edit", "delete"):
        CHANGES[change][0](built)
    (built.folder / "web/1.jsonl").rename(built.folder / "web/one.jsonl")
    reasons = [
        "new file: web/3.jsonl",
        "changed file: web/0.jsonl",
        "moved file: web/one.jsonl",
        "deleted file: web/2.jsonl",
    ]
    assert intents(built) == {
        "web": ("build", reasons, ["web/0.jsonl", "web/3.jsonl"]),
        "mix": ("build", ["'web' changed"], []),
    }


def test_a_changed_weight_is_named_and_an_earlier_version_can_fit_again(built):
    built.mixture("mix", {"web": 3, "other": 1}, seed=1)
    reasons = ["`sequence_len` is no longer 4", "`sources.web` changed from 2.0 to 3.0", "`seed` is now 1"]
    assert intents(built) == {"mix": ("build", reasons, [])}
    built.build()
    built.mixture("mix", {"web": 2, "other": 1}, sequence_len=4)
    assert intents(built)["mix"][0] == "restore"


def test_a_changed_tokenizer_reaches_every_file(built):
    built.recipe["tokenizer"] = {"name": "bytes", "add_tokens": ["<x>"]}
    planned = intents(built)
    assert planned["tokenizer"] == ("build", ['`add_tokens` is now ["<x>"]'], [])
    assert planned["other"] == ("build", ["the tokenizer changed"], ["other/0.jsonl"])


def test_a_lost_shard_is_the_reason(built):
    shutil.rmtree(built.store / "shards" / built.build()["other"].details.shards[0].key)
    _, [reason], files = intents(built)["other"]
    assert reason.endswith("is missing or damaged (the shard of other/0.jsonl)")
    assert files == ["other/0.jsonl"]


def glanced(project):
    recipe = project.save()
    with closing(Workspace(recipe)) as workspace:
        return {name: one.action for name, one in glance(workspace, steps_of(recipe)).items() if one.action != "keep"}


def test_a_glance_reads_no_large_file_and_a_fault_stops_only_its_own_step(built, monkeypatch):
    monkeypatch.setattr("pretok_dagster.building.inventory._GLANCE_COST", 0)
    monkeypatch.delattr("pretok_dagster.building.inventory.hashes_of")
    built.write("web/new.jsonl", ["new"])
    (built.folder / "other/0.jsonl").unlink()
    assert glanced(built) == {"web.raw": "build", "web": "build", "other.raw": "stop", "other": "build", "mix": "build"}


def test_a_listing_is_told_when_it_alone_changes(built):
    (file := built.folder / "web/bad.jsonl").write_text("{broken\n")
    with pytest.raises(DataError):
        built.build()
    file.unlink()
    assert intents(built) == {"web.raw": ("restore", ["deleted file: web/bad.jsonl"], [])}


def test_a_later_phase_is_said_to_stop_the_build_until_it_names_a_version(built):
    built.mixture("late", ["other"], after="first")
    built.mixture("first", ["web"])
    version = built.build()["first"].version
    built.write("web/new.jsonl", ["new"])
    assert intents(built)["first"][1][-1].startswith("'late' comes after it, so the build asks for a version")
    built.mixture("late", ["other"], after=f"first@{version[:8]}")
    assert intents(built)["first"][1] == ["'web' changed"]
    assert set(glanced(built)) - {"web.raw"} == set(intents(built)) == {"web", "mix", "first"}
