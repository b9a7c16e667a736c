import json
import shutil

import pytest

from pretok_dagster import DataError
from pretok_dagster.building.workspace import Workspace
from pretok_dagster.steps.curated import CuratedStep
from tests.curation.test_curate import left_out
from tests.project import texts_of
from tests.support import public_data

QUESTION = "A baker sells seven loaves each morning and twice as many rolls before noon; how many items leave the shop?"
LEAK = "Try this:  " + QUESTION.upper().replace(";", " --")


def quiz(project, name="quiz", question=QUESTION):
    project.eval(name, [{"id": "Q1", "prompt": question, "completion": "21"}], sequence_len=4, keep_fields=["id"])


def chat(question, reply):
    return {"messages": [{"role": "user", "content": question}, {"role": "assistant", "content": reply}]}


def test_every_kind_is_searched_and_each_drop_names_the_item_and_text(project):
    quiz(project)
    project.source("text", ["clean", LEAK])
    project.source("pairs", [{"prompt": text, "completion": "x"} for text in ("clean", LEAK)], kind="prompt_completion")
    project.source("chats", [chat("clean", "x"), chat("hi", LEAK)], kind="chat")
    project.source("ids", [{"input_ids": list(text.encode())} for text in ("clean", LEAK)], kind="pretokenized")
    sources = ["text", "pairs", "chats", "ids"]
    assert len(project.mix(sources, decontaminate=["quiz"], max_dropped=0)) == 4
    drops = left_out(project.manifest)
    assert [drop[:3] for drop in drops] == [(f"{source}/0.jsonl", 2, "contaminated") for source in sources]
    assert all(drop[3].lower().startswith("quiz, item q1: ") and "seven loaves" in drop[3].lower() for drop in drops)


def test_adding_an_eval_tokenizes_no_training_file_and_a_scan_is_done_once(project, monkeypatch):
    project.source("text", ["clean", LEAK])
    assert len(project.mix(["text"])) == 2
    quiz(project)
    assert texts_of(project.mix(["text"], decontaminate=["quiz"])) == ["clean$"]
    assert project.built == 1
    monkeypatch.delattr("pretok_dagster.attributes.overlap.finding.OverlapFinder.find")
    shutil.move(project.folder / "text/0.jsonl", project.folder / "text/moved.jsonl")
    assert texts_of(project.mix(["text"], decontaminate=["quiz"], seed=1)) == ["clean$"]


def test_an_item_too_short_to_be_found_is_warned_of(project):
    quiz(project, question="Why?")
    project.source("text", ["Why? 21"])
    assert len(project.mix(["text"], decontaminate=["quiz"])) == 1
    assert any("too few words to look for: Q1" in warning for warning in project.warnings)


@pytest.mark.slow
def test_humanevalpack_and_planted_gsm8k_go_and_harmless_data_stays(project):
    gsm8k = public_data("gsm8k/test.jsonl")
    questions = [json.loads(line)["question"] for line in gsm8k.read_text().splitlines()]
    project.source("planted", [chat(f"Help me, please. {question}", "Sure.") for question in questions], kind="chat")
    project.recipe["evals"] = {
        "humaneval": {"kind": "humaneval", "files": str(public_data("humaneval")), "sequence_len": 8},
        "gsm8k": {
            "kind": "prompt_completion",
            "files": str(gsm8k),
            "sequence_len": 8,
            "prompt": "question",
            "completion": "answer",
        },
    }
    project.recipe["sources"] |= {
        "pack": {
            "kind": "prompt_completion",
            "files": str(public_data("humanevalpack")),
            "completion": "buggy_solution",
        },
        "code": {"kind": "prompt_completion", "files": str(public_data("code-instruct"))},
        "c4": {"kind": "text", "files": str(public_data("c4"))},
    }
    project.mixture("mix", ["planted", "pack", "code", "c4"], decontaminate=["humaneval", "gsm8k"])
    kept = {member.name: member.documents for member in project.build()["mix"].details.members}
    assert kept["planted"] == kept["pack"] == 0
    assert kept["code"] >= 0.99 * 1178
    assert kept["c4"] >= 0.99 * 1000


def test_a_source_is_not_searched_with_options_that_it_was_not_tokenized_with(project):
    quiz(project)
    project.source("web", [{"text": LEAK, "title": "clean"}, {"text": "clean", "title": "clean"}])
    earlier = project.build()
    project.recipe["sources"]["web"]["text"] = "title"
    project.mixture("mix", ["web"], decontaminate=["quiz"])
    with Workspace(project.save()) as workspace, pytest.raises(DataError, match="materialize web_tokens first"):
        CuratedStep(workspace.recipe, "mix").ensure(workspace, earlier)
