"""`field_types`: a kept field reaches the trainer as what it is."""

import datasets
import pytest

from pretok_dagster import DataError, RecipeError, open_output

TYPES = {"answer": "int", "score": "float", "hard": "bool", "tests": "json", "note": "text"}
ROWS = [
    {"answer": -(2**63), "score": 0.1, "hard": True, "tests": ["assert f(1)", {"é": [1.5, None]}], "note": "7"},
    {"answer": 12, "score": 3.0, "hard": False, "tests": "plain", "note": "x"},
    dict.fromkeys(TYPES),
]


def typed(project, kind="prompt", first="prompt_ids", **options):
    project.source("asks", [], kind, keep_fields=list(TYPES), field_types=TYPES, **options)
    project.mixture("mix", "asks", columns=[first, *TYPES], shuffle=False, exports="hf")


@pytest.mark.parametrize(("kind", "first"), [("prompt", "prompt_ids"), ("text", "input_ids")])
def test_values_keep_their_types_through_every_reader(project, kind, first, monkeypatch):
    typed(project, kind, first)
    project.write("asks/0.jsonl", [{"prompt": "Q", "text": "Q", **row} for row in ROWS])
    built = project.build()
    output = open_output(project.path, "mix", columns=list(TYPES))
    assert list(output) == ROWS and type(next(iter(output))["hard"]) is bool
    assert output.to_pandas()["tests"].tolist() == [row["tests"] for row in ROWS]
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", project.folder / "cache")
    assert list(output.to_dataset()) == ROWS
    assert list(datasets.load_from_disk(built["mix.hf"].path)["train"].select_columns(list(TYPES))) == ROWS


def test_cells_of_csv_are_read_as_their_types(project):
    typed(project)
    (project.folder / "asks.csv").write_text(
        'prompt,answer,score,hard,tests,note\nQ,12.0,1e-3,TRUE,"[1, 2]",7\nQ,,,,,\n'
    )
    project.recipe["sources"]["asks"]["files"] = "asks.csv"
    project.build()
    assert list(open_output(project.path, "mix", columns=list(TYPES))) == [
        {"answer": 12, "score": 0.001, "hard": True, "tests": [1, 2], "note": "7"},
        {**dict.fromkeys(TYPES), "note": ""},
    ]


def test_text_in_a_json_field_comes_back_as_text(project):
    answers = [["1", "2"], "[1, 2]", "[0, 1)", "{x}", "", 3]
    project.source("asks", [], "prompt", keep_fields=["answer"], field_types={"answer": "json"})
    project.mixture("mix", "asks", columns=["prompt_ids", "answer"], shuffle=False)
    project.write("asks/0.jsonl", [{"prompt": "Q", "answer": answer} for answer in answers])
    project.build()
    assert [row["answer"] for row in open_output(project.path, "mix")] == answers


def test_an_eval_keeps_types_too(project):
    options = {"sequence_len": 4, "keep_fields": ["answer"], "field_types": {"answer": "int"}}
    project.eval("quiz", [{"prompt": "Q", "completion": "A", "answer": "42"}], **options)
    project.build()
    assert [row["answer"] for row in open_output(project.path, "quiz")] == [42]


@pytest.mark.parametrize(
    "wrong", [{"answer": 1.5}, {"answer": 2**63}, {"answer": True}, {"answer": "NaN"}, {"score": "high"}, {"hard": 2}]
)
def test_a_value_of_another_type_is_a_bad_row(project, wrong):
    typed(project)
    project.write("asks/0.jsonl", [{"prompt": "Q", **ROWS[1], **wrong}])
    (name,) = wrong
    with pytest.raises(DataError, match=f"line 1: field `{name}` is .*; `field_types` says {TYPES[name]}"):
        project.build()


def test_a_type_needs_a_kept_field_and_the_sources_must_agree(project):
    project.source("a", [], "prompt", field_types={"answer": "int"})
    with pytest.raises(RecipeError, match="`answer` is not a kept field"):
        project.save()
    project.source("a", [], "prompt", keep_fields="answer", field_types={"answer": "int"})
    project.source("b", [], "prompt", keep_fields="answer")
    project.mixture("mix", ["a", "b"])
    with pytest.raises(RecipeError, match="`answer` is int in 'a' and text in 'b'"):
        project.save()
