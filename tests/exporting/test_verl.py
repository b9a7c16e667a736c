"""Worked examples of the `verl` export."""

import json

import pytest

from pretok_dagster import DataError, RecipeError
from tests.project import TINY, rows_of


def asked(text):
    return [{"role": "user", "content": text}]


def exported(project, sources="data"):
    project.mixture("mix", sources, shuffle=False, exports=["verl"])
    project.export = project.build(sizes=TINY)["mix.verl"]
    return rows_of(project.export)


def test_kept_fields_go_where_verl_looks_for_them(project):
    records = [{"prompt": f"Q{number}", "answer": str(number), "level": number} for number in range(30)]
    project.source(
        "data", records, "prompt", as_chat=True, keep_fields=["answer", "level"], field_types={"level": "int"}
    )
    assert exported(project) == [
        {
            "data_source": "data",
            "prompt": asked(f"Q{number}"),
            "ability": None,
            "reward_model": {"style": "rule", "ground_truth": str(number)},
            "extra_info": {"index": number, "answer": str(number), "level": number},
        }
        for number in range(30)
    ]
    assert len(project.export.parts("train")) > 1
    assert project.warnings == []


def test_verls_own_records_come_back_with_one_type_for_all_parts(project):
    records = [
        {
            "data_source": "openai/gsm8k",
            "prompt": asked(f"Q{number}"),
            "ability": "math",
            "reward_model": {"style": "rule", "ground_truth": {"target": ["a"] * (number // 20)}},
            "extra_info": {"index": 100 + number, "tools_kwargs": {}, "weight": 0.5 if number == 29 else None},
        }
        for number in range(30)
    ]
    types = dict.fromkeys(["reward_model", "extra_info"], "json")
    project.source("data", records, "prompt", keep_fields=["data_source", "ability", *types], field_types=types)
    found = exported(project)
    for row in found:
        assert row["extra_info"].pop("tools_kwargs") == {"_": None}
    for record in records:
        del record["extra_info"]["tools_kwargs"]
    assert found == records


def test_what_verl_will_miss_is_told_and_a_turn_gains_no_keys(project):
    turns = [{"role": "system", "content": "S"}, {"role": "user", "content": "Q", "name": "ann"}]
    project.recipe["tokenizer"] = {"name": "bytes", "chat_template": "named.jinja"}
    (project.folder / "named.jinja").write_text("{% for m in messages %}{{ m.name }}{{ m.content }}<|end|>{% endfor %}")
    project.source("data", [{"prompt": turns}], "prompt")
    [row] = exported(project)
    assert (json.loads(row["prompt"]), row["reward_model"]) == (turns, {"style": "model", "ground_truth": None})
    assert any("1 prompt with no ground truth" in warning for warning in project.warnings)


@pytest.mark.parametrize(
    ("records", "options", "said"),
    [
        ([{"prompt": "Q"}], {}, "0.jsonl, line 1 of source 'data': .*as_chat: true"),
        ([{"prompt": [*asked("Q"), {"role": "assistant", "content": "<think>"}]}], {}, "starts a new turn"),
        ([{"prompt": asked("Q"), "reward_model": "x"}], {"keep_fields": ["reward_model"]}, "needs a mapping"),
        (
            [{"prompt": asked(f"Q{number}"), "answer": [1] if number else "1"} for number in range(2)],
            {"keep_fields": ["answer"], "field_types": {"answer": "json"}},
            "several types",
        ),
    ],
)
def test_what_verl_cannot_take_stops(project, records, options, said):
    project.source("data", records, "prompt", **options)
    with pytest.raises(DataError, match=said):
        exported(project)


def test_only_prompts(project):
    project.source("data", ["text"])
    with pytest.raises(RecipeError, match="`verl` cannot hold plain sequences"):
        exported(project)
