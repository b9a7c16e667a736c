"""The asset `NAME_records`."""

import pytest

from tests.orchestration.deployment import key, materialized, metadata_of, reported_partitions

pytestmark = pytest.mark.slow

CODE = """
def clean(record):
    return None if record["text"] == "two" else {"text": record["text"].upper()}
"""


@pytest.fixture
def code(project, web):
    project.recipe["sources"]["web"]["transform"] = "clean.py:clean"
    (file := project.folder / "clean.py").write_text(CODE)
    return file


def specs_of(deployment):
    return {spec.key.path[-1]: spec for spec in deployment.definitions.resolve_all_asset_specs()}


def test_it_stands_between_files_and_tokens_and_its_version_follows_the_code(deployment, code):
    specs = specs_of(deployment)
    assert [dep.asset_key for dep in specs["web_records"].deps] == [key("web_raw")]
    for name in ("web_tokens", "web_shards"):
        assert key("web_records") in [dep.asset_key for dep in specs[name].deps]
    code.write_text("raise SystemExit('loading the definitions must not run this')")
    assert specs_of(deployment)["web_records"].code_version != specs["web_records"].code_version
    code.unlink()
    assert "web_records" in specs_of(deployment)


def test_a_backfill_transforms_only_its_files_and_tokens_renew_outdated_records(deployment, code):
    deployment.materialize("tokenizer", "web_raw")
    assert reported_partitions(deployment.backfill("train/web/1.jsonl", "train/web/1.jsonl")) == ["train/web/1.jsonl"]
    assert len(list(deployment.project.store.glob("_pretok_records/*/*/records.json"))) == 1

    result = deployment.refresh()
    assert reported_partitions(result) == ["train/web/0.jsonl"]
    shown = metadata_of(result, "web_records")
    assert (shown["records_read"], shown["dagster/row_count"], shown["dropped"]) == (3, 2, 1)
    assert "THREE" in metadata_of(result, "web_tokens")["preview"]

    code.write_text(CODE.replace("upper", "title"))
    result = deployment.materialize("web_tokens")
    assert "Three" in metadata_of(result, "web_tokens")["preview"] and "web_records" in materialized(result)
