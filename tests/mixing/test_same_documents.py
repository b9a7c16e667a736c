"""`same_documents_as`: two mixtures differ in the tokenizer or the layout, and in nothing else."""

import json
import re
from dataclasses import replace
from pathlib import Path

import pytest

from pretok_dagster import DataError
from pretok_dagster.inspecting.tracing import trace_line
from pretok_dagster.recipe.loading import parse_recipe
from pretok_dagster.store.versions import store_of
from tests.project import AB, EOS, TINY, Project, rows_of, save_merging_tokenizer


def with_two_tokenizers(project):
    save_merging_tokenizer(project.folder / "merging")
    project.recipe["tokenizers"] = {"ab": "merging"}
    return project


def copy(project, name, of, **options):
    project.recipe["mixtures"][name] = {"same_documents_as": of, **options}


def texts(manifest, split="train"):
    spelled = {AB: "ab", EOS: "$"}
    return ["".join(spelled.get(id_) or chr(id_) for id_ in row["input_ids"]) for row in rows_of(manifest, split)]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """With a budget, repeats, duplicates, three splits, records that share a line, and phases, in many small tasks."""
    project = with_two_tokenizers(Project(tmp_path_factory.mktemp("same")))
    project.source("web", [f"{'ab' * (number % 5)}{number % 37}" for number in range(40)] + ["0"])
    project.source("notes", [], files={"train": "notes.json", "test": "last.jsonl"})
    (project.folder / "notes.json").write_text(
        json.dumps([{"text": text} for text in ("ab", "x", "ab", "abab", "end")])
    )
    project.write("last.jsonl", ["end", "ab end"])
    project.mixture("main", {"web": 3, "notes": 1}, token_budget=120, max_repeats={"notes": 4}, validation=0.2, seed=3)
    project.mixture("anneal", ["web"], after="main", dedup="exact")
    copy(project, "main_ab", "main", tokenizer="ab")
    copy(project, "anneal_ab", "anneal", tokenizer="ab", after="main_ab")
    copy(project, "stream", "main_ab", layout="concat", sequence_len=7)
    project.mixture("last", ["web"], after="anneal_ab", tokenizer="ab", max_repeats=2, token_budget=20)
    project.outputs = project.build(sizes=replace(TINY, part_tokens=1000))
    return project


@pytest.mark.parametrize("name", ["main", "anneal"])
def test_another_tokenizer_gets_the_same_documents_in_the_same_splits_and_order(built, name):
    original, same = built.outputs[name], built.outputs[f"{name}_ab"]
    assert list(same.splits) == list(original.splits)
    for split in original.splits:
        assert texts(same, split) == texts(original, split)
    assert same.tokens < original.tokens
    assert same.ledger.documents == original.ledger.documents
    assert [(one.asked, one.earlier_passes, one.documents) for one in same.details.members] == [
        (one.asked, one.earlier_passes, one.documents) for one in original.details.members
    ]


def test_the_case_has_repeats_drops_and_unselected_documents(built):
    documents = built.outputs["main"].ledger.documents
    assert documents.added["repeats"] and documents.dropped["held_out"] and documents.unselected
    assert list(built.outputs["main"].splits) == ["train", "validation", "test"]


def test_another_layout_gets_the_same_stream(built):
    stream = "".join(texts(built.outputs["main"]))
    assert texts(built.outputs["stream"]) == [stream[at : at + 7] for at in range(0, len(stream) - 6, 7)]


def test_a_trace_gives_the_originals_reason(built):
    [outcome] = [
        one
        for one in trace_line(store_of(built.save()), built.outputs["main_ab"], "notes.json", 1)
        if getattr(one, "reason", "") == "held_out"
    ]
    assert outcome.detail == "the same as last.jsonl, line 1."


def test_a_phase_after_copies_counts_each_earlier_phase_once(built):
    assert built.outputs["last"].details.members[0].earlier_passes == 1


def test_the_card_has_a_recipe_that_loads(built):
    card = Path(built.outputs["stream"].path, "README.md").read_text()
    recipe = parse_recipe(re.search(r"```yaml\n(.*?)```", card, re.S)[1], built.path)
    assert recipe.mixtures["stream"] == built.save().mixtures["stream"]


def test_a_pair_that_becomes_too_long_stops_the_build_and_is_named(project):
    pairs = [{"prompt": "q", "completion": reply} for reply in ("r", "ababab", "much too long")]
    with_two_tokenizers(project).source("pairs", pairs, kind="prompt_completion")
    project.mixture("main", ["pairs"], tokenizer="ab", sequence_len=5, max_dropped=1, shuffle=False)
    copy(project, "same", "main", sequence_len=5)
    said = "mixture 'same': it cannot have 1 document of 'main':\n  pairs/0.jsonl, line 2: 8 tokens, more than"
    with pytest.raises(DataError, match=said):
        project.build()
    copy(project, "same", "main", sequence_len=99)
    assert texts(project.build()["same"]) == ["qr$", "qababab$"]
    copy(project, "same", "main", sequence_len=5, overlong="truncate")
    assert texts(project.build()["same"]) == ["qr$", "qabab"]


@pytest.mark.slow
def test_a_record_that_only_one_tokenizer_keeps(project):
    pairs = [{"prompt": prompt, "completion": "r"} for prompt in ("p", "abab", "q")]
    with_two_tokenizers(project).source("pairs", pairs, kind="prompt_completion", max_document_tokens=4, max_dropped=1)
    project.mixture("main", ["pairs"], shuffle=False)
    copy(project, "same", "main", tokenizer="ab")
    same = project.build()["same"]
    assert (texts(same), same.ledger.documents.unselected) == (["pr$", "qr$"], 1)
    project.mixture("main", ["pairs"], tokenizer="ab")
    copy(project, "same", "main")
    with pytest.raises(DataError, match=r"pairs/0\.jsonl, line 2: it gives no document with this tokenizer"):
        project.build()


@pytest.mark.slow
def test_cuts_that_depend_on_the_tokenizer_are_not_passed_over(project):
    with_two_tokenizers(project).source("web", ["short", "ab" * 20], max_document_tokens=30)
    project.mixture("main", ["web"])
    copy(project, "same", "main", tokenizer="ab")
    assert project.build()["same"].warnings == [
        "`max_document_tokens` cuts documents of 'web' at other places than in 'main'."
    ]
    project.recipe["tokenizer"] = {"name": "bytes", "add_tokens": ["<p>", "<x>", "<m>"]}
    project.recipe["tokenizers"]["ab"] = {**project.recipe["tokenizer"], "name": "merging"}
    fim = {"rate": 1, "prefix": "<p>", "suffix": "<x>", "middle": "<m>", "span": 16}
    project.source("web", ["short", "ab" * 20], fim=fim)
    with pytest.raises(DataError, match=r"web/0\.jsonl, line 2: `fim\.span` cuts it by tokens"):
        project.build()
