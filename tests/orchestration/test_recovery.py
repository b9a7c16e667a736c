"""Runs act on the files as they are now, whichever button starts them."""

import pytest

from pretok_dagster.reading import fingerprint
from tests.orchestration.api import REPOSITORY
from tests.orchestration.in_process import SLOW_AND_QUIET, age

pytestmark = SLOW_AND_QUIET

FILES = ["train/web/0.jsonl", "train/web/1.jsonl"]
STRATEGIES = ["FROM_FAILURE", "FROM_ASSET_FAILURE", "ALL_STEPS"]


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_sensors_failed_run_is_reexecuted_on_a_file_that_was_mended_just_now(ui, project, web, strategy):
    (web / "1.jsonl").write_text("{broken\n")
    age(web / "1.jsonl")
    assert ui.settle() == ["FAILURE"]
    assert ui.partitions() == {FILES[0]: "green", FILES[1]: "red"}
    project.write("web/1.jsonl", ["mended"])
    again = ui.reexecute(ui.runs()[0]["id"], strategy)
    assert ui.status(again) == "SUCCESS", ui.log(again)
    assert ui.texts() == ["one$", "two$", "mended$"]
    assert (ui.partitions(), ui.not_fresh()) == (dict.fromkeys(FILES, "green"), [])


def test_a_red_source_or_eval_is_materialized_alone_once_it_is_mended(ui, project, web):
    project.eval("quiz", [{"prompt": "no answer"}], sequence_len=8)
    ui.save()
    (web / "1.jsonl").write_text("{broken\n")
    assert ui.status(ui.materialize()) == "FAILURE"
    project.write("web/1.jsonl", ["mended"])
    project.write("quiz/0.jsonl", [{"prompt": "p", "completion": "c"}])
    assert ui.status(ui.materialize("web_tokens", "quiz_eval")) == "SUCCESS"
    assert ui.not_fresh() == ["mix_mixture"]


def test_any_asset_first_brings_up_to_date_what_it_is_built_on(ui, project, web):
    project.mixture("mix", ["web"], shuffle=False, exports=["hf"])
    ui.save()
    assert ui.status(ui.materialize("mix_mixture")) == "SUCCESS"
    assert ui.not_fresh() == ["mix_hf"]
    project.write("web/1.jsonl", ["edited"])
    assert ui.partitions_reported(ui.materialize("mix_hf")) == [FILES[1]]
    assert (ui.texts(), ui.not_fresh()) == (["one$", "two$", "edited$"], [])
    assert {status for status, _ in ui.checks("web_tokens").values()} == {"SUCCEEDED"}


def test_a_red_mixture_is_materialized_alone_once_its_source_has_enough(ui, project):
    project.mixture("mix", ["web"], shuffle=False, token_budget=19)
    ui.save()
    assert (ui.status(ui.materialize()), ui.red()) == ("FAILURE", {"mix_mixture"})
    project.write("web/2.jsonl", ["four"])
    assert ui.status(ui.materialize("mix_mixture")) == "SUCCESS"
    assert (sorted(ui.texts()), ui.not_fresh()) == (["four$", "one$", "three$", "two$"], [])


def test_in_a_new_project_a_backfill_works_and_the_ui_has_nothing_to_warn_of(ui, cleaned):
    """It says that a run "may fail" if an asset has a parent that was never materialized."""

    def parents():
        return {key["path"][-1] for key in ui.asset("web_shards", "dependencyKeys { path }")["dependencyKeys"]}

    assert (ui.partitions(), parents()) == (dict.fromkeys(FILES, "grey"), set())
    ui.launch_backfill(FILES)
    assert ui.finish_backfills() == "COMPLETED_SUCCESS"
    ui.follow()
    assert (ui.partitions(), parents()) == (dict.fromkeys(FILES, "green"), {"tokenizer", "web_raw"})
    assert ui.partitions_reported(ui.materialize("mix_mixture")) == []
    assert (ui.texts(), ui.not_fresh()) == (["ONE$", "TWO$", "THREE$"], [])
    assert parents() == {"tokenizer", "web_raw", "web_records"}


def again(ui, run_id, button):
    """The run that a button starts after a failure in `web_records`."""
    if button == "Materialize":
        return ui.materialize(*ui.red())
    if button == "From selected":
        run_id = ui.launch_steps(run_id, ["web_records", "web_tokens", "mix_mixture"])
        ui.work()
        return run_id
    return ui.reexecute(run_id, button)


@pytest.mark.parametrize("button", [*STRATEGIES, "From selected", "Materialize"])
def test_each_button_works_after_a_mend_of_a_line_and_then_of_code_that_two_sources_share(ui, project, cleaned, button):
    project.source("books", ["four"], transform="clean.py:clean")
    project.mixture("mix", ["web", "books"], shuffle=False)
    ui.save()
    (project.folder / "web/1.jsonl").write_text("{broken\n")
    failed = ui.materialize()
    project.write("web/1.jsonl", ["mended"])
    retried = again(ui, failed, button)
    assert ui.status(retried) == "SUCCESS", ui.log(retried)
    assert (ui.texts(), ui.not_fresh()) == (["ONE$", "TWO$", "MENDED$", "FOUR$"], [])

    project.write("web/1.jsonl", [{"text": 5}])
    failed = ui.materialize()
    cleaned.write_text(cleaned.read_text().replace('record["text"].upper', 'str(record["text"]).title'))
    retried = again(ui, failed, button)
    assert ui.status(retried) == "SUCCESS", ui.log(retried)
    assert (ui.texts(), ui.not_fresh(), ui.red()) == (["One$", "Two$", "5$", "Four$"], [], set())
    assert ui.partitions() == dict.fromkeys(FILES, "green")


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_failed_run_is_reexecuted_after_a_mend_that_gives_the_source_a_transform(ui, project, strategy):
    project.write("web/1.jsonl", [{"body": "three"}])
    failed = ui.materialize()
    (project.folder / "clean.py").write_text("def clean(record):\n    return {'text': max(record.values())}")
    project.recipe["sources"]["web"]["transform"] = "clean.py:clean"
    ui.save()
    retried = ui.reexecute(failed, strategy)
    assert ui.status(retried) == "SUCCESS", ui.log(retried)
    assert (ui.texts(), ui.not_fresh()) == (["one$", "two$", "three$"], [])


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("mend", ["rewrite", "delete", "delete and refresh"])
def test_a_backfills_failed_run_is_reexecuted_after_a_mend(ui, project, cleaned, strategy, mend):
    (file := project.folder / "web/1.jsonl").write_text("{broken\n")
    ui.launch_backfill(FILES)
    assert ui.finish_backfills() == "COMPLETED_FAILED"
    assert ui.checks("web_shards") == {"files_tokenized": ("FAILED", True)}
    ui.follow()
    project.write(file, ["mended"]) if mend == "rewrite" else file.unlink()
    failed = ui.runs()[-1]["id"]
    if mend == "delete and refresh":
        ui.materialize()
    retried = ui.reexecute(failed, strategy)
    assert ui.status(retried) == "SUCCESS", ui.log(retried)
    assert ui.checks("web_shards") == {"files_tokenized": ("SUCCEEDED", True)}
    if mend == "rewrite":
        assert ui.partitions() == dict.fromkeys(FILES, "green")


@pytest.mark.parametrize("stage", ["hashing", "transform"])
def test_a_fault_before_tokenizing_turns_its_files_partition_red_for_a_backfill(ui, project, cleaned, stage):
    def open_stored(file, real=fingerprint.open_stored):
        if file.name == "web/1.jsonl":
            raise PermissionError(13, "Permission denied")
        return real(file)

    assert ui.settle() == ["SUCCESS"]
    age(project.write("web/1.jsonl", [{"text": 5}]))
    assert ui.tick() is None
    with pytest.MonkeyPatch.context() as patch:
        if stage == "hashing":
            patch.setattr(fingerprint, "open_stored", open_stored)
        ui.work()
    assert ui.partitions() == {FILES[0]: "green", FILES[1]: "red"}
    project.write("web/1.jsonl", ["mended"])
    ui.launch_backfill(FILES[1:])
    assert (ui.finish_backfills(), ui.partitions()) == ("COMPLETED_SUCCESS", dict.fromkeys(FILES, "green"))


def test_refresh_needs_no_asset_that_it_leaves_out(ui):
    """The UI warns that a run "may fail" if it does, until that asset has been materialized."""
    query = (
        "query($job: PipelineSelector!) { assetNodes(pipeline: $job) { assetKey { path } dependencyKeys { path } } }"
    )
    nodes = ui.ask(query, job={**REPOSITORY, "pipelineName": "refresh"})
    keys = [node["assetKey"] for node in nodes]
    assert len(keys) == 4 and all(key in keys for node in nodes for key in node["dependencyKeys"])
