import importlib
import shutil
import subprocess
import sys

import dagster as dg
import pytest

from pretok_dagster import open_output
from tests.orchestration.deployment import QUIET, key, metadata_of
from tests.support import GPT2, ROOT, plain_ids


@pytest.mark.slow
def test_the_example_runs_with_a_process_for_each_step(tmp_path, monkeypatch):
    """Dagster's default executor, so every manifest is passed through the store."""
    host = shutil.copytree(ROOT / "examples" / "host_project", tmp_path / "host_project")
    (tmp_path / "dagster.yaml").write_text("telemetry: {enabled: false}")
    monkeypatch.setenv("DAGSTER_HOME", str(tmp_path))
    command = [sys.executable, "-m", "dagster", "job", "execute", "-m", "host.definitions", "-j", "everything"]
    done = subprocess.run(command, cwd=host, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-5000:]

    ends = {tuple(row["input_ids"][-3:-1]) for row in open_output(host / "recipes" / "headlines.yaml", "sft")}
    assert tuple(plain_ids(GPT2, "Early harvest")) in ends
    with dg.DagsterInstance.get() as instance:
        census, mixture = (
            instance.get_latest_materialization_event(asset).asset_materialization.metadata
            for asset in (dg.AssetKey("token_census"), key("pretrain_mixture", "news"))
        )
        (run,) = instance.get_runs()
    assert census["version"] == mixture["version"] and census["distinct_ids"].value > 20
    assert not any("pretok_process" in tag for tag in run.tags), "a step's process says nothing of its run"


@pytest.mark.filterwarnings(r"ignore:::dagster\..*")
def test_the_examples_component_has_owners_a_freshness_policy_and_a_mixture_that_follows_its_source(
    project, web, monkeypatch
):
    monkeypatch.syspath_prepend(ROOT / "examples" / "host_project")
    component = importlib.import_module("host.components").OwnedRecipe(recipe=str(project.save().path))
    definitions = component.build_defs(dg.ComponentTree.for_test().load_context)
    specs = {spec.key.path[-1]: spec for spec in definitions.resolve_all_asset_specs()}
    assert all(spec.owners == ["team:data"] for spec in specs.values())
    assert [name for name, spec in specs.items() if spec.freshness_policy] == ["mix_mixture"]

    with dg.DagsterInstance.ephemeral() as instance:
        before = dg.evaluate_automation_conditions(definitions, instance)
        dg.materialize(definitions.assets, QUIET, instance, definitions.resources, selection=[key("web_tokens")])
        after = dg.evaluate_automation_conditions(definitions, instance, cursor=before.cursor)
        assert (before.total_requested, after.get_num_requested(key("mix_mixture"))) == (0, 1)

        # The daemon's run takes in a file that has come since.
        project.write("web/2.jsonl", ["four"])
        tags = {"dagster/auto_materialize": "true"}
        run = dg.materialize(
            definitions.assets, QUIET, instance, definitions.resources, tags=tags, selection=[key("mix_mixture")]
        )
        assert (metadata_of(run, "web_tokens")["rows"], metadata_of(run, "mix_mixture")["rows"]) == (4, 4)
