"""Several tokenizers in one recipe."""

import datetime
import re
from collections import Counter
from pathlib import Path

import pytest

import pretok_dagster
from pretok_dagster import RecipeError
from pretok_dagster.building.workspace import Workspace
from pretok_dagster.inspecting.report.page import report_html
from pretok_dagster.inspecting.tracing import trace_line
from pretok_dagster.loading.lookup import find_output, out_of_date
from pretok_dagster.orchestration.definitions import build_definitions
from pretok_dagster.planning.plan import plan
from pretok_dagster.recipe.loading import parse_recipe
from pretok_dagster.store.garbage import find_garbage
from pretok_dagster.store.versions import store_of
from pretok_dagster.tokenizing.shard_task import ShardTask
from pretok_dagster.verifying.verdicts import verify
from tests.project import AB, EOS, Project, rows_of, save_merging_tokenizer

WEIGHTS = {"even": {"web": 1, "code": 1}, "wordy": {"web": 3, "code": 1}, "coding": {"web": 1, "code": 3}}


def furnish(project):
    save_merging_tokenizer(project.folder / "merging")
    project.recipe["tokenizers"] = {"ab": "merging"}
    project.source("web", ["abab", "ab w"])
    project.write("web/1.jsonl", ["ababab"])
    project.source("code", ["c", "cc", "abc"])
    project.source("only", ["abo"])
    project.source("spare", ["s"])
    project.eval("quiz", [{"prompt": "ab", "completion": "q"}], sequence_len=3, tokenizer="ab")
    for name, weights in WEIGHTS.items():
        project.mixture(name, weights, dedup="near", decontaminate="quiz")
        project.mixture(f"{name}_ab", weights, dedup="near", decontaminate="quiz", tokenizer="ab")
    project.mixture("whole", ["web", "only"], tokenizer="ab", shuffle=False, exports="megatron")
    return project


@pytest.fixture(scope="module")
def ablation(tmp_path_factory):
    """Built. `tokenized` counts the runs over each file under each tokenizer."""
    project, run = furnish(Project(tmp_path_factory.mktemp("ablation"))), ShardTask.run
    project.tokenized = Counter()

    def counting(task):
        project.tokenized[task.stripe.file.name, task.tokenizer.tokenizer.name] += 1
        return run(task)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ShardTask, "run", counting)
        project.outputs = project.build()
    project.loaded = project.save()
    return project


def test_two_tokenizers_and_three_weightings_tokenize_each_file_once_for_each_tokenizer(ablation):
    shared = [(file, name) for file in ("web/0.jsonl", "web/1.jsonl", "code/0.jsonl") for name in ("bytes", "merging")]
    own = [("only/0.jsonl", "merging"), ("spare/0.jsonl", "bytes"), ("quiz/0.jsonl", "merging")]
    assert ablation.tokenized == Counter(shared + own)


def test_curation_reads_each_file_once_for_both(ablation):
    signed, scanned = 3, 3
    assert len(list(ablation.store.glob("_pretok_attributes/**/records.json"))) == signed + scanned


def test_rows_have_the_ids_of_the_tokenizer_that_was_named(ablation):
    rows = [row["input_ids"] for row in rows_of(ablation.outputs["whole"])]
    assert rows == [[AB, AB, EOS], [AB, 32, 119, EOS], [AB, AB, AB, EOS], [AB, 111, EOS]]
    assert rows_of(ablation.outputs["quiz"], "test")[0]["input_ids"] == [AB, 113, EOS]
    assert not any(AB in row["input_ids"] for row in rows_of(ablation.outputs["even"]))
    assert ablation.outputs["whole.megatron"].tokenizer == ablation.outputs["tokenizer.ab"].tokenizer


def test_only_a_named_tokenizer_enters_asset_keys(ablation):
    graph = build_definitions(ablation.loaded).resolve_asset_graph()
    parents = {key.path[-1]: {one.path[-1] for one in graph.get(key).parent_keys} for key in graph.get_all_asset_keys()}
    assert parents["web_tokens"] == parents["web_shards"] == {"tokenizer", "web_raw"}
    assert parents["web_ab_tokens"] == parents["web_ab_shards"] == {"ab_tokenizer", "web_raw"}
    assert parents["quiz_eval"] == {"ab_tokenizer", "quiz_raw"}
    assert parents["whole_mixture"] == {"web_ab_tokens", "only_ab_tokens"}
    assert "only_tokens" not in parents


def test_outputs_are_found_traced_verified_and_kept(ablation):
    recipe, store = ablation.loaded, store_of(ablation.loaded)
    names = [find_output(recipe, name).name for name in ("web", "web.ab", "only", "tokenizer.ab")]
    assert names == ["web", "web.ab", "only.ab", "tokenizer.ab"]
    with pytest.raises(RecipeError, match=r"Did you mean `web\.ab`"):
        find_output(recipe, "web.abc")
    [outcome] = trace_line(store, ablation.outputs["whole"], "web/1.jsonl", 1)
    assert (outcome.source, outcome.row, outcome.length) == ("web", 2, 4)
    assert find_garbage(store, recipe, datetime.datetime.now(datetime.UTC)).garbage == []
    assert {intent.action for intent in plan(Workspace(recipe))} == {"keep"}
    verdicts = {verdict.name: verdict for verdict in verify(Workspace(recipe), ["whole"], 100)}
    assert all(verdict.sound for verdict in verdicts.values())
    assert (verdicts["web.ab"].documents, verdicts["whole"].rows) == (3, 4)


def test_the_card_has_a_recipe_with_both_tokenizers(ablation):
    card = Path(ablation.outputs["even"].path, "README.md").read_text()
    recipe = parse_recipe(re.search(r"```yaml\n(.*?)```", card, re.S)[1], ablation.path)
    assert (recipe.tokenizer.name, recipe.tokenizers["ab"].name, recipe.evals["quiz"].tokenizer) == (
        "bytes",
        "merging",
        "ab",
    )


def test_the_report_sets_bytes_per_token_side_by_side(ablation):
    table = re.search(r"Bytes per token.*?</table>", report_html(ablation.loaded), re.S)[0]
    rows = [re.findall(r"<t[hd]>(.*?)</t[hd]>", row) for row in table.split("<tr>")[1:]]
    assert rows == [
        ["Source", "tokenizer", "tokenizer.ab"],
        ["web", "1.00", f"{14 / 8:.2f}"],
        ["code", "1.00", f"{6 / 5:.2f}"],
        ["only", "-", f"{3 / 2:.2f}"],
        ["spare", "1.00", "-"],
    ]


def test_a_token_file_cannot_serve_two_tokenizers(project):
    project.recipe["tokenizers"] = {"other": "elsewhere"}
    project.source("replay", [{"input_ids": [1, 2]}], kind="pretokenized")
    project.mixture("one", ["replay"])
    project.mixture("two", ["replay"], tokenizer="other")
    with pytest.raises(RecipeError, match=r"sources\.replay: its documents in replay are token ids.*'one', 'two'"):
        project.save()


def test_two_outputs_cannot_share_an_asset_key(project):
    project.recipe["tokenizers"] = {"new": "elsewhere"}
    project.source("web", ["a"])
    project.source("web_new", ["b"])
    project.mixture("mix", ["web"], tokenizer="new")
    with pytest.raises(RecipeError, match="would both be the asset `web_new_tokens`"):
        project.save()


@pytest.mark.slow
def test_a_change_to_one_tokenizer_rebuilds_only_what_uses_it(project):
    recipe = furnish(project).save()
    first = pretok_dagster.build(recipe)
    assert (first.shards_built, first.shards_reused) == (9, 0)
    assert pretok_dagster.build(recipe).shards_reused == 9
    project.recipe["tokenizers"]["ab"] = {"name": "merging", "eos_token": "<|end|>"}
    recipe = project.save()
    reasons = {intent.step.name: intent.reasons for intent in plan(Workspace(recipe), ["web"])}
    assert (reasons["web"], reasons["web.ab"]) == ([], ["the tokenizer changed"])
    assert pretok_dagster.build(recipe, "web").shards_built == 2
    assert out_of_date(store_of(recipe), first.outputs["whole"])[0].endswith("version of 'web.ab'")
    assert pretok_dagster.build(recipe).outputs["code"].version == first.outputs["code"].version
