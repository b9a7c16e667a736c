"""Runs of the assets: what they report, and what stops them."""

from pretok_dagster.store.manifest import MANIFEST
from pretok_dagster.store.versions import Versions, folder_of, store_of
from pretok_dagster.tokenizing.shard_task import ShardTask
from tests.orchestration.deployment import failure_of, materialized, metadata_of, reported_partitions, verdicts

FILES = ["train/web/0.jsonl", "train/web/1.jsonl"]


def test_a_first_run_reports_shards_counts_checks_and_progress(deployment):
    deployment.project.write("web/1.jsonl", ["three", ""])
    result = deployment.refresh()
    assert result.success
    assert deployment.partitions() == dict.fromkeys(FILES, "MATERIALIZED")
    shown = metadata_of(result, "web_tokens")
    assert (shown["dagster/row_count"], shown["tokens"], shown["dropped"]) == (3, 4 + 4 + 6, 1)
    assert "three" in shown["preview"]
    assert shown["flow_plot"].startswith("![flow](data:image/svg+xml")
    (share,) = metadata_of(result, "mix_mixture")["shares"].records
    assert (share.data["name"], share.data["asked"], share.data["achieved"]) == ("web", 1, 1)
    assert verdicts(result, "web_tokens") == dict.fromkeys(
        ["ledger_balances", "ids_in_vocabulary", "dropped_share", "something_trained", "engine_agrees"], "passed"
    )
    assert any(line.startswith("Tokenizing web: 100%") for line in deployment.log(result))


def test_a_partition_is_materialized_while_later_files_are_still_to_do(deployment, monkeypatch):
    seen = []

    def run(task, real=ShardTask.run):
        seen.append(list(deployment.partitions().values()).count("MATERIALIZED"))
        return real(task)

    deployment.project.write("web/1.jsonl", ["three"])
    monkeypatch.setattr(ShardTask, "run", run)
    assert reported_partitions(deployment.refresh()) == FILES
    assert seen == [0, 1]


def test_later_runs_report_only_the_files_that_changed(deployment, monkeypatch):
    web = deployment.project.folder / "web"
    deployment.refresh()
    with monkeypatch.context() as patch:
        patch.delattr("pretok_dagster.orchestration.assets.metadata.preview_markdown")
        idle = deployment.refresh()
    assert reported_partitions(idle) == [] and "three" in metadata_of(idle, "web_tokens")["preview"]

    deployment.project.write("web/0.jsonl", ["edited"])
    (web / "1.jsonl").rename(web / "a [b], c|d...é.jsonl")
    renamed = "train/web/a%20%5Bb%5D%2C%20c%7Cd..%2Eé.jsonl"
    assert reported_partitions(result := deployment.refresh()) == [FILES[0], renamed]
    assert "edited" in metadata_of(result, "web_tokens")["preview"]
    assert deployment.partitions() == dict.fromkeys([FILES[0], renamed], "MATERIALIZED")
    assert deployment.shards_stored() == 3


def test_a_backfill_builds_only_its_files_and_a_bad_one_fails_alone(deployment):
    project = deployment.project
    project.write("web/2 [x].jsonl", ["four"])
    project.write("web/3.jsonl", ["five"])
    odd, last = "train/web/2%20%5Bx%5D.jsonl", "train/web/3.jsonl"
    (project.folder / "web" / "1.jsonl").write_text('{"text": "a"}\n{broken\n')
    deployment.materialize("tokenizer", "web_raw")

    assert "web/1.jsonl, line 2" in failure_of(deployment.backfill(FILES[0], odd))
    assert deployment.partitions() == {FILES[0]: "MATERIALIZED", FILES[1]: "FAILED", odd: "MATERIALIZED", last: None}
    assert deployment.shards_stored() == 2

    project.write("web/1.jsonl", ["mended"])
    result = deployment.backfill(FILES[1], FILES[1])
    assert (reported_partitions(result), metadata_of(result, "web_shards")["tokens"]) == ([FILES[1]], 7)
    assert deployment.shards_stored() == 3
    assert reported_partitions(deployment.refresh()) == [last]


def test_a_later_run_refuses_a_wrong_manifest_and_makes_again_what_is_lost(deployment):
    project = deployment.project
    deployment.refresh()
    store = store_of(project.save())
    manifest = Versions(store, "pretok", "web").get()

    manifest.model_copy(update={"columns": {"input_ids": "list<int64>"}}).save(folder_of(store, manifest), MANIFEST)
    result = deployment.materialize("mix_mixture")
    assert "web_tokens cannot be used: its schema is {'input_ids': 'list<int64>'}" in failure_of(result)
    assert not materialized(result)
    manifest.save(folder_of(store, manifest), MANIFEST)

    (part := next(project.store.glob("shards/*/*/*.documents.arrow"))).unlink()
    assert deployment.materialize("mix_mixture").success and part.exists()

    project.recipe["tokenizer"] = {"name": "bytes", "add_tokens": ["<|tool|>"]}
    result = deployment.materialize("mix_mixture")
    assert materialized(result) == ["tokenizer", "web_shards", "web_shards", "web_tokens", "mix_mixture"]
    assert verdicts(result, "web_tokens")["ledger_balances"] == "passed"


def test_a_failed_check_shows_and_blocks_what_follows(deployment):
    deployment.project.source("web", ["fine", {"other": 1}], on_bad_row="skip")
    result = deployment.refresh()
    assert "more than `max_dropped`" in failure_of(result)
    assert verdicts(result, "web_tokens")["dropped_share"] == "ERROR"
    assert not {"web_tokens", "mix_mixture"} & set(materialized(result))


def test_nothing_trained_warns_on_a_source_and_blocks_a_mixture(deployment):
    project = deployment.project
    project.source("ids", [{"input_ids": [1, 2], "labels": [-100, -100]}], "pretokenized")
    project.mixture("mix", ["web", "ids"])
    project.mixture("idle", ["ids"], exports=["hf"])
    result = deployment.refresh()
    assert [verdicts(result, name)["something_trained"] for name in ("ids_tokens", "mix_mixture", "idle_mixture")] == [
        "WARN",
        "passed",
        "ERROR",
    ]
    assert "No token is trained" in failure_of(result)
    assert not {"idle_mixture", "idle_hf"} & set(materialized(result))
