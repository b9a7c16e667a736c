"""What the UI shows of partitions, backfills and checks is what the store has."""

import time

import pytest

from tests.orchestration.in_process import SLOW_AND_QUIET, after_shards, age
from tests.project import save_merging_tokenizer

pytestmark = SLOW_AND_QUIET

FILES = ["train/web/0.jsonl", "train/web/1.jsonl"]


def shards_in(project):
    return len(list(project.store.glob("shards/*/*/shard.json")))


def test_a_cancelled_backfill_keeps_each_partition_that_it_finished(ui, project):
    for number in range(2, 12):
        project.write(f"web/{number}.jsonl", [f"text {number}"])
    project.recipe["executor"] = {"workers": 4}
    ui.save()
    ui.materialize("web_raw")
    backfill, meanwhile = ui.launch_backfill(ui.partitions()), []

    def cancel():
        meanwhile.extend(ui.partitions().values())
        ui.cancel_backfill(backfill)
        ui.cancel(ui.runs()[-1]["id"])

    with after_shards(5, cancel):
        assert ui.finish_backfills() == "CANCELED"
    assert sorted(meanwhile) == ["blue"] * 7 + ["green"] * 5
    assert sorted(ui.partitions().values()) == ["green"] * 5 + ["grey"] * 7
    assert (ui.backfill_counts(backfill), shards_in(project)) == ((5, 12), 5)


def test_a_partition_whose_file_is_gone_is_not_green_and_nor_is_a_new_file_of_its_name(ui, project, web):
    (web / "1.jsonl").unlink()
    ui.launch_backfill(FILES)
    assert ui.finish_backfills() == "COMPLETED_FAILED"
    assert f"No file is left for {FILES[1]}" in ui.log(ui.runs()[-1]["id"])
    assert ui.partitions() == {FILES[0]: "green", FILES[1]: "red"}

    ui.materialize()
    assert ui.partitions() == {FILES[0]: "green"}
    project.write("web/1.jsonl", ["another"])
    ui.materialize("web_raw")
    assert ui.partitions()[FILES[1]] != "green"
    assert ui.partitions_reported(ui.materialize()) == [FILES[1]]


def test_a_partition_that_was_green_is_missing_once_its_name_has_another_content(ui, project, web):
    ui.materialize()
    (web / "1.jsonl").unlink()
    ui.materialize("web_raw")
    project.write("web/1.jsonl", ["another"])
    ui.materialize("web_raw")
    assert ui.partitions() == {FILES[0]: "green", FILES[1]: "grey"}

    project.write("web/0.jsonl", ["edited"])
    with after_shards(0, lambda: ui.cancel(ui.runs()[-1]["id"])):
        assert ui.status(ui.materialize()) == "CANCELED"
    assert ui.partitions() == dict.fromkeys(FILES, "grey")


def test_a_bad_file_is_red_after_refresh_until_it_is_good_again(ui, project, web):
    ui.materialize()
    (web / "1.jsonl").write_text("{broken\n")
    (web / "0.jsonl").rename(web / "renamed.jsonl")
    ui.materialize()
    assert ui.partitions() == {"train/web/renamed.jsonl": "green", FILES[1]: "red"}
    assert ui.asset("web_shards", "partitionStats { numFailed }") == {"partitionStats": {"numFailed": 1}}
    project.write("web/1.jsonl", ["three"])
    assert ui.partitions_reported(ui.materialize()) == [FILES[1]]
    assert set(ui.partitions().values()) == {"green"}


@pytest.mark.parametrize("has_a_run", [False, True])
def test_a_backfill_outlives_a_file_that_refresh_finds_gone(ui, project, web, has_a_run):
    project.write("web/2.jsonl", ["four"])
    ui.materialize("web_raw")
    (web / "0.jsonl").unlink()
    ui.launch("web_raw")
    ui.launch_backfill(ui.partitions())
    if has_a_run:
        ui.advance_backfills()
    ui.work()
    assert ui.finish_backfills() == "COMPLETED_FAILED"
    assert ui.partitions() == {FILES[0]: "red", FILES[1]: "green", "train/web/2.jsonl": "green"}
    ui.materialize("web_raw")
    assert FILES[0] not in ui.partitions()


def test_materialize_all_builds_the_mixture_whatever_became_of_a_partition(ui, web):
    (web / "0.jsonl").unlink()
    ui.launch_backfill(FILES, ["tokenizer", "web_raw", "web_shards", "web_tokens", "mix_mixture"])
    ui.finish_backfills()
    assert (ui.texts(), ui.not_fresh()) == (["three$"], [])


def test_each_check_shows_its_own_result(ui, project):
    pairs = [{"prompt": "p", "completion": completion} for completion in ("short", "far too long")]
    project.source("pairs", pairs, "prompt_completion")
    project.mixture("mix", ["pairs"], sequence_len=8)
    ui.save()
    ui.materialize()
    passed = ("SUCCEEDED", True)
    assert ui.checks("mix_mixture") == {
        "ledger_balances": passed,
        "ids_in_vocabulary": passed,
        "dropped_share": ("FAILED", True),
        "something_trained": passed,
    }

    project.source("web", ["fine", {"other": 1}], on_bad_row="skip")
    project.mixture("mix", ["web"])
    ui.save()
    time.sleep(1)  # Dagster dates a run's checks in whole seconds, and hides those before the last materialization.
    failed = ui.materialize()
    assert ui.checks("web_tokens") == {
        "ledger_balances": passed,
        "ids_in_vocabulary": passed,
        "dropped_share": ("FAILED", True),
        "something_trained": ("SUCCEEDED", False),
        "engine_agrees": ("SUCCEEDED", False),
    }
    project.write("web/0.jsonl", ["fine"])
    assert ui.status(ui.reexecute(failed, "FROM_ASSET_FAILURE")) == "SUCCESS"


def test_a_partition_is_unsynced_only_once_its_inputs_have_changed(ui, project):
    def status():
        ui.follow()
        return ui.asset("web_shards", f'staleStatus(partition: "{FILES[1]}")')["staleStatus"]

    ui.materialize()
    ui.materialize("tokenizer", "web_raw")
    assert status() == "FRESH"
    project.recipe["tokenizer"] = {"name": "bytes", "add_tokens": ["<|tool|>"]}
    ui.save()
    ui.materialize("tokenizer")
    assert status() == "STALE"


def test_small_files_share_partitions_that_follow_the_tree(ui, project):
    def put(name, data):
        (file := project.folder / "web" / name).write_bytes(data)
        age(file)

    for file in project.folder.glob("web/*"):
        file.unlink()
    for number in range(110):
        put(f"{number:03}.txt", b"%d" % number)
    assert ui.settle() == ["SUCCESS"]
    first = ui.partitions()
    assert (set(first.values()), len(first)) == ({"green"}, shards_in(project))
    assert len(first) < 30

    put("050.txt", b"\xff")
    assert ui.settle() == ["FAILURE"]
    assert "web/050.txt, line 1" in ui.log(ui.runs()[-1]["id"])
    (red,) = (key for key, status in ui.partitions().items() if status != "green")
    start, _, end = red.removeprefix("train/web/").partition("..")
    assert start <= "050.txt" <= (end or start)

    (project.folder / "web/050.txt").unlink()
    put("999.txt", b"new")
    assert ui.settle() == ["SUCCESS"]
    assert set(ui.partitions().values()) == {"green"}
    assert any(key.endswith("999.txt") for key in ui.partitions())
    assert ui.texts() == [f"{number}$" for number in range(110) if number != 50] + ["new$"]


def test_each_tokenizer_has_its_own_statuses_of_the_same_partitions(ui, project):
    save_merging_tokenizer(project.folder / "merging")
    project.recipe["tokenizers"] = {"ab": "merging"}
    project.recipe["mixtures"]["same"] = {"same_documents_as": "mix", "tokenizer": "ab"}
    ui.save()
    ui.materialize("web_ab_tokens")
    assert (ui.partitions("web_ab_shards"), ui.partitions()) == (
        dict.fromkeys(FILES, "green"),
        dict.fromkeys(FILES, "grey"),
    )
    ui.materialize()
    assert (ui.not_fresh(), shards_in(project)) == ([], 4)

    project.write("web/1.jsonl", ["another"])
    ui.materialize("web_raw")
    assert ui.partitions("web_ab_shards") == ui.partitions() == {FILES[0]: "green", FILES[1]: "grey"}
    ui.launch_backfill(FILES[1:], ["web_ab_shards"])
    assert ui.finish_backfills() == "COMPLETED_SUCCESS"
    assert (ui.partitions("web_ab_shards")[FILES[1]], ui.partitions()[FILES[1]]) == ("green", "grey")
