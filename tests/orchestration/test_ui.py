"""The Dagster UI in Chromium. With PRETOK_PICTURES=docs/images, the first test renews the README's picture."""

import os
import re
from pathlib import Path

import pytest

from pretok_dagster import open_output
from tests.browser import chromium_page
from tests.orchestration.served import serving, wait_for
from tests.project import pretok, texts_of
from tests.support import ROOT

pytestmark = pytest.mark.browser

HOSTILE = "<script>window.pwned=1</script> ``` **bold** ![x](x.png) <img src=x onerror=window.pwned=1> \x1b[31m"


def test_materialize_all_on_an_empty_store_then_backfill_a_new_file(deployment, project):
    project.recipe |= {"name": "coder", "mixtures": {}}
    project.eval("quiz", [{"prompt": "p", "completion": "c"}], sequence_len=4)
    project.source("code", [{"prompt": "a", "completion": "b"}], "prompt_completion")
    project.mixture("pretrain", ["web"], exports=["megatron"])
    project.mixture("sft", ["code"], decontaminate=["quiz"], exports=["hf"])
    project.save()
    with serving(project.path) as ui, chromium_page(1900, 1000) as page:
        page.goto(f"{ui.url}/asset-groups")
        page.get_by_text("pretrain_mixture").first.wait_for()
        page.get_by_role("button", name="Materialize all").click()
        page.get_by_role("button", name="Launch backfill").click()
        run = ui.finished_run(0)
        page.goto(f"{ui.url}/runs/{run['id']}")
        page.get_by_text("Success", exact=True).first.wait_for()
        assert ui.finished_backfill(0) == "COMPLETED_SUCCESS"
        assert (project.store / "coder" / "pretrain.megatron" / "current.json").exists()
        assert (deployment.shards_stored(), ui.not_fresh()) == (4, [])
        if folder := os.environ.get("PRETOK_PICTURES"):
            # Where a backfill's runs overlap, Dagster may take a check for older than the shards.
            number = len(ui.runs())
            ui.launch()
            ui.finished_run(number)
            photograph_lineage(page, ui.url, Path(folder, "lineage.png"))
        earlier = len(ui.runs())

        project.write("web/new [1], café|2.jsonl", ["four"])
        partition = "train/web/new%20%5B1%5D%2C%20café%7C2.jsonl"
        page.goto(f"{ui.url}/assets/coder/web_raw")
        page.get_by_role("button", name="Materialize").first.click()
        assert ui.finished_run(earlier)["status"] == "SUCCESS"
        wait_for(lambda: ui.not_fresh() == ["pretrain_megatron", "pretrain_mixture", "web_tokens"], 120)

        page.goto(f"{ui.url}/assets/coder/web_shards")
        page.get_by_role("button", name="Materialize").first.click()
        page.get_by_role("dialog").get_by_role("button", name="Missing", exact=True).click()
        page.get_by_role("button", name="Launch").click()
        run = ui.finished_run(earlier + 1)
        assert (run["status"], ui.partitions_reported(run["id"]), deployment.shards_stored()) == (
            "SUCCESS",
            [partition],
            5,
        )


def test_materialize_all_with_one_source_offers_its_files_even_a_deleted_one(deployment, project):
    project.write("web/2.jsonl", ["four"])
    project.save()
    with serving(project.path) as ui, chromium_page() as page:
        (project.folder / "web" / "1.jsonl").unlink()
        page.goto(f"{ui.url}/asset-groups")
        page.get_by_text("mix_mixture").first.wait_for()
        page.get_by_role("button", name="Materialize all").click()
        page.get_by_role("dialog").get_by_role("button", name="All", exact=True).click()
        page.get_by_role("button", name="Launch backfill").click()
        page.get_by_role("dialog").wait_for(state="hidden")
        page.close()
        assert (ui.finished_backfill(0), ui.not_fresh()) == ("COMPLETED_FAILED", [])
        wait_for(lambda: ui.partitions() == {"train/web/0.jsonl": "green", "train/web/2.jsonl": "green"})
    assert texts_of(open_output(project.path, "mix")) == ["one$", "two$", "four$"]


def photograph_lineage(page, url, path):
    page.set_viewport_size({"width": 1900, "height": 1200})
    page.goto(f"{url}/asset-groups")
    page.get_by_text("Hide navigation").click()
    page.get_by_text("pretrain_megatron").last.wait_for()
    page.wait_for_timeout(15_000)  # each node fetches its own status
    page.screenshot(path=path, clip={"x": 400, "y": 125, "width": 1300, "height": 1015})


def test_the_lineage_of_the_guide_to_experiments(deployment, tmp_path):
    folder = tmp_path / "guide"
    folder.mkdir()
    assert pretok("init", cwd=folder).returncode == 0
    recipe = re.search(r"```yaml\n(.*?)```", (ROOT / "docs/experiments.md").read_text(), re.S)[1]
    (folder / "pretok.yaml").write_text(recipe)
    assert pretok("build", cwd=folder).returncode == 0
    with serving(folder / "pretok.yaml") as ui, chromium_page() as page:
        assert ui.not_fresh() == []
        page.goto(f"{ui.url}/asset-groups")
        for asset in ("smol_tokenizer", "notes_smol_tokens", "anneal_curated", "anneal_smol_mixture"):
            page.get_by_text(asset).first.wait_for(state="attached")
        node = ui.ask(
            '{ assetNodeOrError(assetKey: {path: ["ablation", "anneal_mixture"]}) '
            "{ ... on AssetNode { dependencyKeys { path } dependedByKeys { path } } } }"
        )
        assert [{key["path"][-1] for key in keys} for keys in node.values()] == [
            {"notes_tokens", "code_tokens", "anneal_curated", "main_mixture"},
            {"anneal_smol_mixture"},
        ]


def test_users_text_shows_as_text(deployment, project):
    project.source("web", [HOSTILE[:48], HOSTILE[48:]])
    assert project.run("build").returncode == 0
    project.write("web/<b>bad**.jsonl", [{HOSTILE: 1}])
    failed = project.run("build")
    assert "web/<b>bad**.jsonl, line 1" in failed.stderr
    with serving(project.path) as ui, chromium_page() as page:
        page.goto(f"{ui.url}/assets/pretok/mix_mixture")
        dialog = page.get_by_role("dialog")

        page.get_by_role("row").filter(has_text="lengths_plot").get_by_text("Show Markdown").click()
        assert dialog.locator("img").evaluate("image => image.decode().then(() => image.naturalWidth)") > 0
        dialog.get_by_role("button", name="Close").click()

        preview = page.get_by_role("row").filter(has_text="Row 1")
        for text in ("<script>window.pwned=1</script> ``` **bold**", "<img src=x onerror=window.pwned=1>", r"\x1b[31m"):
            assert text in preview.inner_text()
        assert preview.locator("img, script").count() == 0
        assert page.evaluate("window.pwned") is None

        page.goto(f"{ui.url}/runs/{ui.runs()[1]['id']}")
        page.get_by_text("web/<b>bad**.jsonl, line 1").first.wait_for()
        assert page.evaluate("window.pwned") is None
