"""The manual's recipes and classes, through the code of verl and of torchtitan. The two share a venv."""

import json

import pytest

from tests.project import TINY, rows_of
from tests.support import ROOT
from tests.trainers.converted import chat, load_with
from tests.trainers.manual import adopt_recipe, blocks

pytestmark = pytest.mark.trainers


@pytest.fixture
def load(tmp_path, monkeypatch):
    def loaded(script, **job):
        monkeypatch.setenv("PYTHONPATH", str(ROOT))
        (tmp_path / "job.json").write_text(json.dumps(job))
        load_with("verl", script, [tmp_path / "job.json"])
        return json.loads((tmp_path / "loaded.json").read_text())

    return loaded


def test_verl_scores_the_prompts_and_trains_the_labels(project, load):
    problems = [{"prompt": f"{n}+2?", "answer": str(n + 2), "data_source": "openai/gsm8k"} for n in range(30)]
    project.write("data/problems.jsonl", problems)
    project.source("pairs", [{"prompt": "ab", "completion": "cd"}], kind="prompt_completion", train_on="all")
    project.source("chats", [{"messages": chat("hi", "hello", "more", f"no {n}")} for n in range(3)], kind="chat")
    adopt_recipe(project, "verl")
    own = {
        "prompt": [{**chat("Q")[0], "name": "ann"}],
        "data_source": "openai/gsm8k",
        "extra_info": {"tools_kwargs": {}},
    }
    own["reward_model"] = {"style": "rule", "ground_truth": "4"}
    types = dict.fromkeys(["reward_model", "extra_info"], "json")
    project.source("own", [own], "prompt", keep_fields=["data_source", *types], field_types=types)
    project.mixture("own_rl", ["own"], exports=["verl"])
    built = project.build(sizes=TINY)
    (program := project.folder / "rows.py").write_text(blocks("verl", "python")[0])

    rl, own_rl, sft = load(
        "load_verl.py",
        tokenizer=f"{built['tokenizer'].path}/pretrained",
        rl=[built[name].path for name in ("rl.verl", "own_rl.verl")],
        sft=built["sft"].path,
        **{"class": str(program)},
    )
    prompts = [row["prompt_ids"] for row in rows_of(built["rl"])]
    assert rl["prompts"] == prompts
    assert rl["rewards"] == [b":2+2?" in bytes(id_ for id_ in ids if id_ < 256) for ids in prompts]
    assert sum(rl["rewards"]) == 1
    assert own_rl == {"prompts": [rows_of(built["own_rl"])[0]["prompt_ids"]], "rewards": [1]}
    rows = rows_of(built["sft"])
    assert sft["ids"] == [row["input_ids"] for row in rows]
    assert sft["in_loss"] == [label != -100 for row in rows for label in [*row["labels"][1:], -100]]


def test_torchtitan_gets_shifted_rows_and_resumes_on_other_ranks(project, texts, load):
    project.source("web", texts)
    adopt_recipe(project, "torchtitan")
    mixture = project.build()["pretrain"]
    loaded = load("load_torchtitan.py", program=blocks("torchtitan", "python")[0], folder=mixture.path, length=2048)
    rows = rows_of(mixture)[: mixture.rows // 2 * 2]
    assert len(rows) > 10
    assert loaded == {
        "input": [id_ for row in rows for id_ in row["input_ids"][:-1]],
        "labels": [id_ for row in rows for id_ in row["labels"][1:]],
        "positions": [at for row in rows for at in row["position_ids"][:-1]],
    }
