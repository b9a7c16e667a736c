import json

import pytest

from pretok_dagster import DataError, RecipeError
from tests.project import BOS, END, EOS, START, rows_of, save_byte_tokenizer
from tests.support import GPT2, plain_ids

COLUMNS = ["input_ids", "labels", "prefix_cutoff"]


def rows(project, records, **options):
    project.source("pairs", records, kind="prompt_completion", **options)
    return [tuple(row.values()) for row in project.mix(["pairs"], shuffle=False, columns=COLUMNS)]


def test_the_prompt_and_bos_are_untrained(project):
    save_byte_tokenizer(project.folder / "bytes", adds_bos=True)
    pair = [{"prompt": "ab", "completion": "c"}, {"prompt": "<s>ab", "completion": "c</s>"}]
    assert rows(project, pair) == [([BOS, 97, 98, 99, EOS], [-100, -100, -100, 99, EOS], 3)] * 2
    assert rows(project, pair[:1], train_on="all") == [([BOS, 97, 98, 99, EOS], [BOS, 97, 98, 99, EOS], 3)]


def test_the_halves_are_encoded_apart(project):
    project.recipe["tokenizer"] = GPT2
    prompt, completion = plain_ids(GPT2, "wh"), plain_ids(GPT2, "ere")
    assert prompt + completion != plain_ids(GPT2, "where")
    [(ids, _, cutoff)] = rows(project, [{"prompt": "wh", "completion": "ere"}])
    assert (ids, cutoff) == ([*prompt, *completion, 50256], len(prompt))


def test_an_empty_completion_trains_eos_alone_and_is_counted(project):
    assert rows(project, [{"prompt": "a", "completion": ""}]) == [([97, EOS], [-100, EOS], 1)]
    assert project.build()["pairs"].ledger.notes["empty_completions"] == 1
    assert project.warnings == ["source 'pairs': 1 completion had no text."]


def test_special_token_text_in_a_prompt_stays_text(project):
    [(ids, _, _)] = rows(project, [{"prompt": "a </s> b", "completion": "c"}])
    assert ids == [*b"a </s> bc", EOS]
    assert project.build()["pairs"].ledger.notes["special_token_text"] == 1


def test_a_templates_special_tokens_are_parsed_and_a_values_are_not(project):
    records = [{"q": "x", "a": [{"text": "y"}]}, {"q": "<|end|>", "a": [{"text": "{{ q }}"}]}]
    found = rows(project, records, prompt_template="<|start|>{{ q }}<|end|>\n", completion="a.0.text")
    assert [ids for ids, _, _ in found] == [
        [START, *b"x", END, *b"\ny", EOS],
        [START, *b"<|end|>", END, *b"\n{{ q }}", EOS],
    ]


@pytest.mark.parametrize(
    ("template", "said"),
    [("{{ question }}", "question.*has: .*prompt"), ("{{ input }}", "null"), ("{{ prompt.__class__ }}", "unsafe")],
)
def test_templates_are_strict_and_sandboxed(project, template, said):
    with pytest.raises(DataError, match=f"line 1: .*{said}"):
        rows(project, [{"prompt": "a", "completion": "b", "input": None}], prompt_template=template)


def test_a_broken_template_is_a_fault_of_the_recipe(project):
    with pytest.raises(RecipeError, match="prompt_template"):
        rows(project, [{"completion": "b"}], prompt_template="{{ a")


def test_a_cap_that_leaves_nothing_to_train_on_drops_the_pair(project):
    records = [{"prompt": "abc", "completion": "d"}, {"prompt": "a", "completion": "bcd"}]
    assert rows(project, records, max_document_tokens=3, max_dropped=0.5) == [([97, 98, 99], [-100, 98, 99], 1)]
    assert project.build()["pairs"].ledger.documents.dropped == {"overlong": 1}


@pytest.mark.parametrize(
    ("template", "q", "expected"),
    [
        ("<|start|>{{ q | length }}", "a<|end|>bc", [START, *b"10"]),
        ("{{ q[:9] }}<|end|>", "a<|end|>bc", [*b"a<|end|>b", END]),
        ("{{ q | lower }}<|end|>", "<|END|>", [*b"<|end|>", END]),
        ("{{ q[0] }}{{ q[1] }}<|end|>", ["<|e", "nd|>"], [*b"<|end|>", END]),
        ("<|{{ q }}|>", "end", [*b"<|end|>"]),
        ("{{ '<|start|>' + q }}", "<|start|>", [START, *b"<|start|>"]),
        ("{{ q | replace('<|end|>', '') }}<|end|>", "a<|end|>", [*b"a", END]),
        ("{{ q }}<|end|>", "<|end|>~60319~", [*b"<|end|>~60319~", END]),
    ],
)
def test_no_work_on_a_value_forges_a_token(project, template, q, expected):
    [(ids, _, _)] = rows(project, [{"q": q, "completion": "d"}], prompt_template=template)
    assert ids == [*expected, *b"d", EOS]


def test_a_value_that_cannot_be_kept_as_text_is_refused(project):
    template = "{{ q | replace('<|end|>', '') }}"
    with pytest.raises(DataError, match=r"line 1: .*special_token_text: parse"):
        rows(project, [{"q": "<|end|><|start|>", "completion": "d"}], prompt_template=template)


@pytest.mark.parametrize("missing", [None, float("nan")])
def test_nan_is_null_and_neither_is_ever_printed(project, missing):
    record = [{"input": missing, "meta": {"hint": missing}, "completion": "b"}]
    guarded = "a{% if input %}{{ input }}{% endif %}{{ meta.hint or 'x' }}{{ 'y' if input is none }}{{ meta | tojson }}"
    assert rows(project, record, prompt_template=guarded)[0][0] == [*b'axy{"hint": null}b', EOS]
    for printed in ("input", "meta.hint", "input | trim", "'a' ~ input"):
        with pytest.raises(DataError, match=r"line 1: .*null"):
            rows(project, record, prompt_template="{{ " + printed + " }}")


def test_a_number_is_its_text_in_pairs_and_evals(project):
    records = [{"prompt": "2+2?", "completion": 4}, {"prompt": 7, "completion": -0.5}, {"prompt": "", "completion": 0}]
    expected = [[*b"2+2?4", EOS], [*b"7-0.5", EOS], [*b"0", EOS]]
    assert [ids for ids, _, _ in rows(project, records)] == expected
    project.eval("quiz", records[:1], sequence_len=5)
    assert rows_of(project.build()["quiz"], "test")[0]["labels"] == [-100] * 4 + [*b"4"]


@pytest.mark.parametrize("answer", [True, float("nan"), float("inf"), [4]])
def test_other_values_are_no_completion(project, answer):
    with pytest.raises(DataError, match=r"line 1: .*expected text"):
        rows(project, [{"prompt": "a", "completion": answer}])


def test_a_template_without_end_stops_and_names_the_record(project, monkeypatch):
    monkeypatch.setattr("pretok_dagster.records.limits.MAX_SECONDS", 0.05)
    loops = "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}"
    with pytest.raises(DataError, match=r"line 1: `prompt_template` does not end"):
        rows(project, [{"completion": "b"}], prompt_template=loops)


@pytest.mark.parametrize(
    ("field", "value"),
    [("label", False), ("weight", 0), ("system", "Be terse."), ("history", [["a", "b"]]), ("reasoning_content", "So")],
)
def test_a_field_that_bears_on_a_pair_is_not_passed_over(project, field, value):
    records = [{"prompt": "a", "completion": "b", field: None}, {"prompt": "c", "completion": "d", field: value}]
    project.source("pairs", records, kind="prompt_completion")
    with pytest.raises(DataError, match=rf"line 2: the record has `?{field}.*`keep_fields`"):
        project.build()
    project.recipe["sources"]["pairs"]["keep_fields"] = [field]
    assert project.build()["pairs"].rows == 2


@pytest.mark.parametrize("spell", [json.dumps, str], ids=["json", "python"])
@pytest.mark.parametrize("field", ["prompt", "completion"])
def test_turns_as_text_are_no_half_of_a_pair(project, field, spell):
    turns = spell([{"role": "assistant", "content": "Hi"}])
    records = [
        {"prompt": '{"a": 1}', "completion": '[{"role": "cook"}]'},
        {"prompt": "", "completion": "", field: turns},
    ]
    with pytest.raises(DataError, match=rf"line 2: field `{field}` holds turns as JSON.*`kind: chat`"):
        rows(project, records)
    assert rows(project, records, **{f"{field}_template": f"{{{{ {field} }}}}"})[1][0] == [*turns.encode(), EOS]


def test_such_turns_build_as_a_chat(project):
    turns = {"prompt": [{"role": "user", "content": "u"}], "completion": [{"role": "assistant", "content": "v"}]}
    record = {field: json.dumps(value) for field, value in turns.items()}
    project.source("chats", [record], kind="chat", prompt="prompt", completion="completion")
    assert project.mix(["chats"])[0]["input_ids"] == [START, *b"user:u", END, START, *b"assistant:v", END]
