"""`pretok init --from` trains what the records say, lists what it leaves out, and stops where it cannot know."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pretok_dagster import PretokError
from pretok_dagster.scaffold.guessing import record_samples as sampling
from pretok_dagster.scaffold.guessing.fields import Survey
from pretok_dagster.scaffold.guessing.guess import UnknownShape
from pretok_dagster.scaffold.guessing.shapes import recognise
from tests.cli.guessing import CHAT, CHAT_ROW, PROSE, built, guessed

ASK, GOOD = CHAT
BAD = {"role": "assistant", "content": "No"}
OTHER_PROSE = "Pack my box with five dozen liquor jugs."
QA = {"question": "Q", "answer": "A"}
NO_SHAPE = "^$"
QA_ROW = ("QA$", "A$")
LAST_OF_TWO = ("^user:Hi$^assistant:No$^user:Hi$^assistant:Yo$", "Yo$")


@pytest.fixture(autouse=True)
def in_the_project(project, monkeypatch):
    monkeypatch.chdir(project.folder)


def guess_for(*records):
    return recognise(Survey([(record, 1) for record in records], is_whole=True))


def sharegpt(*turns):
    return [{"from": {"user": "human", "assistant": "gpt"}[one["role"]], "value": one["content"]} for one in turns]


def judged(field, yes, no):
    return [{**QA, field: yes}, {"question": "Q", "answer": "B", field: no}]


SHAPES = {
    "as a spreadsheet spells it": (judged("is_good", "TRUE", "FALSE"), [QA_ROW], "`is_good: TRUE`"),
    "kto, some not judged": (judged("label", None, False), [QA_ROW], "or no `label`"),
    "verified": (judged("is_correct", True, False), [QA_ROW], "`is_correct: true`"),
    "weighted": (judged("weight", 1.0, 0.0), [QA_ROW], "`weight: 1.0`"),
    "every split in one file": (judged("split", "train", "test"), [QA_ROW], "held-out one are left out"),
    "a label on a turn": ([{"messages": [ASK, {**BAD, "label": False}, ASK, GOOD]}], [LAST_OF_TWO], "kind: chat"),
    "a flag on a chat": (
        [{"messages": [ASK, one], "loss": one is GOOD} for one in (GOOD, BAD)],
        [CHAT_ROW],
        "`loss: true`",
    ),
    "history": (
        [{"instruction": "Peru?", "input": "", "output": "Lima.", "history": [["Chile?", "Santiago."]]}],
        [("^user:Chile?$^assistant:Santiago.$^user:Peru?$^assistant:Lima.$", "Santiago.$Lima.$")],
        "history: history",
    ),
    "history as turns": (
        [{"query": "Hi", "response": "Yo", "history": [ASK, BAD]}],
        [(LAST_OF_TWO[0], "No$Yo$")],
        "history: history",
    ),
    "another history": (
        [{"system": "Be", "question": "Hi", "answer": "Yo", "history": PROSE}],
        [("^system:Be$^user:Hi$^assistant:Yo$", "Yo$")],
        "the text in `history` is not used",
    ),
    "another history beside a pair": ([{**QA, "history": PROSE}], [QA_ROW], "keep_fields: [history]"),
    "history beside turns": (
        [{"messages": CHAT, "history": [["Hi", "No"]]}],
        [(LAST_OF_TWO[0], "No$Yo$")],
        "history: history",
    ),
    "a system prompt beside a pair": (
        [{"prompt": "Hi", "completion": "Yo", "system": system} for system in ("Be", "")],
        [("^system:Be$^user:Hi$^assistant:Yo$", "Yo$"), CHAT_ROW],
        "system: system",
    ),
    "reasoning beside a pair": (
        [{"prompt": "Q", "completion": "A", "reasoning_content": "R"}],
        [("Q\n\n<think>\nR\n</think>\nA$", "<think>\nR\n</think>\nA$")],
        "`reasoning_content` is trained",
    ),
    "reasoning that the answer has": (
        [{"question": "Q", "answer": "R, so A", "reasoning_content": "R"}],
        [("QR, so A$", "R, so A$")],
        "keep_fields: [reasoning_content]",
    ),
    "turns and their reply": ([{"messages": [ASK, BAD, ASK], "response": "Yo"}], [LAST_OF_TWO], "prompt: messages"),
    "self-instruct": (
        [
            {"id": 1, "instruction": "Add", "instances": [{"input": "1, 2", "output": "3", "by": "me"}]},
            {"id": 2, "instruction": "Hi", "instances": [{"input": "", "output": "Yo"}]},
        ],
        [("Add\n\n1, 2\n\n3$", "3$"), ("Hi\n\nYo$", "Yo$")],
        "not used: `id`, `instances.0.by`.",
    ),
    "several instances": (
        [{"instruction": "Q", "instances": [{"output": ["A", "B"]}, {"output": ["C"]}]}],
        [QA_ROW],
        "several items in `instances`. Only the first is trained",
    ),
    "mbpp": ([{"text": PROSE, "code": "x=1", "test_list": ["a"]}], [(f"{PROSE}x=1$", "x=1$")], "not used: `test_list`"),
    "task and solution": ([{"task": "Q", "solution": "A"}], [QA_ROW], "prompt: task"),
    "user and assistant": ([{"user": "Q", "assistant": "A"}], [QA_ROW], "prompt: user"),
    "text as layout": ([{**QA, "text": "### Q ### A"}], [QA_ROW], "not used: `text`"),
    "a country's code": ([{"text": "ab", "code": "en-US", "user": "me"}], [("ab$", "ab$")], "not used: `code`"),
    "a number": ([{"question": "2+2?", "answer": 4}], [("2+2?4$", "4$")], "completion: answer"),
    "squad": (
        [{"context": "C", "question": "Q", "answers": {"text": ["A"], "answer_start": [0]}}],
        [("Q\n\nC\n\nA$", "A$")],
        "not used: `answers.answer_start`",
    ),
    "every context": (
        [{"instruction": "I", "question": "Q", "input": 0, "contexts": ["C", "D"], "output": "A"}],
        [("I\n\nQ\n\n0\n\nC\n\nD\n\nA$", "A$")],
        "prompt_template",
    ),
    "context in the prompt": ([{"prompt": "C Q", "context": "C", "response": "A"}], [("C QA$", "A$")], "`context`"),
    "reasoning": (
        [{**QA, "reasoning": "R"}, {**QA, "reasoning": None}],
        [("Q\n\n<think>\nR\n</think>\nA$", "<think>\nR\n</think>\nA$"), ("Q\n\nA$", "A$")],
        "`reasoning` is trained before the answer",
    ),
    "reasoning and system": (
        [{"system": "S", "Question": "Q", "Complex_CoT": "<think>R</think>", "Response": "A"}],
        [("S\n\nQ\n\n<think>R</think>\nA$", "<think>R</think>\nA$")],
        "`Complex_CoT` is trained",
    ),
    "reasoning as a setting": ([{"input": [ASK], "output": "Yo", "reasoning": "off"}], [CHAT_ROW], "used: `reasoning`"),
    "scores": ([{**QA, "helpfulness": "0"}], [QA_ROW], "Warning: data: `helpfulness` may rate the replies"),
    "other prose": ([{**QA, "notes": PROSE}], [QA_ROW], "Warning: data: the text in `notes` is not used"),
    "a topic": ([{**QA, "topic": "math", "none": None}], [QA_ROW], "not used: `topic`, `none`."),
    "mask": ([{"input_ids": [97, 98], "completion_mask": [0, 1]}], [("ab", "b")], "`completion_mask` says which"),
    "another mask": ([{"input_ids": [97, 98], "label_mask": [False, True]}], [("ab", "b")], "read as `loss_mask`"),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_the_recipe_trains_what_the_records_say_and_says_so(project, shape):
    records, rows, said = SHAPES[shape]
    project.write("data/a.jsonl", records)
    guessed(project)
    assert said in project.said
    assert "cannot be used" not in project.said
    assert built(project) == rows


@pytest.mark.parametrize(
    ("record", "said"),
    [
        ({**QA, "is_correct": False}, "marks every reply as a bad one"),
        ({**QA, "is_bad": True}, "`is_bad` may hold a verdict"),
        ({**QA, "label": True, "reasoning": "R"}, "may hold reasoning"),
        ({"instruction": "I", "text": "T", "output": "A"}, "`text` may hold context"),
        ({"ask": PROSE, "chosen": "A", "rejected": "B"}, "`ask` may hold the prompt"),
        ({"prompt": [ASK], "solution": PROSE}, "`solution` may hold a reply"),
        ({"messages": [{"role": "Ann", "content": "Hi"}]}, NO_SHAPE),
        ({**QA, "label": "bad"}, "`label` may say which replies are good"),
        ({**QA, "label": 3}, "`label` may say which replies are good"),
        ({"messages": CHAT, "label": "negative"}, "`label` may say which replies are good"),
        ({"messages": [ASK, {**BAD, "is_correct": False}]}, "marked with `is_correct`"),
        ({"prompt": "Q", "completions": ["A", "B"], "labels": [True, False]}, "may hold a reply"),
        ({"prompt": "Q", "completions": ["A"], "labels": [False]}, "may hold a reply"),
        ({"prompt": "Q", "responses": [{"response": "A"}, {"response": "B"}]}, "may hold a reply"),
        ({"question": "Q", "answers": ["A", "B"], "correct_index": 1}, "may hold a reply"),
        ({"prompt": "Q", "left": {"response": "A"}, "right": {"response": "B"}}, "may hold a reply"),
        ({"prompt": PROSE, "response_a": "A", "response_b": "B", "winner": "b"}, "may hold a reply"),
        ({"prompt": "Q", "response_a": "A", "response_b": "B", "chosen": "response_b"}, "may hold a reply"),
        ({"messages": [ASK, BAD], "chosen": "Yo", "rejected": "No"}, "`chosen` may hold another reply"),
        ({"question": "Q", "solutions": '["A", "B"]'}, "may hold a reply"),
        ({"prompt": str([ASK]), "chosen": str([GOOD]), "rejected": str([BAD])}, NO_SHAPE),
        ({"prompt": "Q", "chosen": "A", "rejected": "B", "reasoning": "R"}, "may hold reasoning"),
        ({"parent_id": "1", "role": "assistant", "text": PROSE}, "one turn of a chat"),
        ({"task": "nli", "premise": PROSE, "output": "no"}, "another part of a task"),
        ({"prompt": [ASK, BAD, ASK], "ideal": PROSE}, "`ideal` may hold a reply"),
        ({"question": PROSE, "best_answer": "A"}, "may hold a reply"),
        ({"system": PROSE, "conversation": [{"human": "Hi", "assistant": "Yo"}]}, NO_SHAPE),
        ({"id": "1", "data": [PROSE, OTHER_PROSE]}, NO_SHAPE),
        ({"question": "Q", "choices": ["x", "y"], "answer": 1}, "multiple-choice"),
        ({"question": "Q", "choices": {"text": ["x", "y"], "label": ["A", "B"]}, "answer": "B"}, "multiple-choice"),
        ({"question": "Q", "A": "x", "B": "y", "C": "z", "answer": "B"}, "multiple-choice"),
        ({"text": PROSE, "choices": ["x", "y"], "gold": 1}, "`choices` may hold another part of a task"),
        ({**QA, "context": {"title": ["T"], "sentences": [["S"]]}}, "`context` seems to belong in the prompt"),
        ({**QA, "Chain of Thought": PROSE}, "Rename `Chain of Thought`"),
        ({**QA, "deepseek_reasoning": PROSE}, "may hold reasoning"),
        ({"messages": CHAT, "reasoning": PROSE}, "may hold reasoning"),
        ({"messages": CHAT, "reasoning": "2+2"}, "may hold reasoning"),
        ({"messages": CHAT, "context": PROSE}, "may hold context"),
        ({"conversations": sharegpt(*CHAT), "image": "a.jpg"}, "only text can be tokenized"),
        ({"tokens": [1, 2], "mask": [True, False]}, "`mask` may say what to train"),
        ({"input_ids": [1, 2], "target_ids": [3]}, "`target_ids` may say what to train"),
        ({"input_ids": [1, 2], "prompt_len": 1}, "`prompt_len` may say what to train"),
    ],
)
def test_it_does_not_guess_where_the_wrong_thing_might_be_trained(record, said):
    with pytest.raises(UnknownShape, match=said):
        guess_for(record)


NAMES = st.sampled_from(
    [
        *("text", "prompt", "instruction", "input", "output", "answers", "code", "chosen", "rejected", "label"),
        *("system", "history", "tools", "messages", "input_ids", "labels", "reasoning", "context", "instances", "id"),
    ]
)
VALUES = st.recursive(
    st.sampled_from([None, "", "a", PROSE, "[1]", 0, 1.5, True, False, [], [1, 2], CHAT, [ASK], [GOOD], GOOD]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(NAMES, inner, max_size=2),
    max_leaves=3,
)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.dictionaries(NAMES, VALUES, max_size=3), st.sampled_from([{}, *(shape[0][0] for shape in SHAPES.values())]))
def test_every_field_is_read_or_listed_or_the_shape_is_unknown(extra, usual):
    try:
        found = guess_for(usual, usual, usual | extra)
    except UnknownShape:
        return
    written = json.dumps(found.options)
    read_unasked = {"labels", "completion_mask", "tools", "messages", "conversations"}
    for name in usual | extra:
        assert name in found.unused or name in written or name in read_unasked & set(found.used)


def test_a_label_that_is_unclear_writes_nothing_and_shows_keys_to_start_from(project):
    project.write("data/a.jsonl", judged("label", 4, 2))
    with pytest.raises(PretokError, match=r"(?s)Nothing was written.*prompt: question\n.*where: \{label: \[VALUE\]\}"):
        guessed(project)
    assert not project.path.exists()


def test_unused_fields_are_printed_and_stay_in_the_recipe(project):
    project.write("data/a.jsonl", [{"text": "ab", "id": 1}, {"text": "ab", "meta": {"url": "x"}}])
    project.write("data/b.jsonl", [{"text": "ab", "lang": "en"}])
    guessed(project)
    assert "Fields that are not used: `id`, `meta`, `lang`.\n" in project.said
    assert "# Fields that are not used: `id`, `meta`, `lang`.\n" in project.path.read_text()


def test_files_that_each_name_their_split_keep_it(project):
    for split in ("train", "test"):
        project.write(f"data/{split}.jsonl", [{**QA, "question": split, "split": split}])
    assert len(guessed(project)) == 1
    assert (built(project), built(project, "test")) == ([("trainA$", "A$")], [("testA$", "A$")])


@pytest.mark.parametrize(
    ("late", "row", "said"),
    [
        ({"context": "C"}, ("Q\n\nC\n\nA$", "A$"), "prompt_template"),
        ({"system": "S"}, ("^system:S$^user:Q$^assistant:A$", "A$"), "system: system"),
        ({"answer": "B", "label": False}, None, "or no `label`"),
        ({"note": 1}, None, "not used: `note`"),
    ],
)
def test_a_field_that_comes_late_is_seen(project, late, row, said):
    project.write("data/a.jsonl", [*[QA] * 400, {**QA, **late}])
    guessed(project)
    assert said in project.said
    assert set(built(project)) == {QA_ROW} if row is None else row in built(project)


def test_late_records_of_another_shape_count_by_their_number(project):
    project.write("data/a.jsonl", [*[QA] * 300, *[{"messages": CHAT}] * 100])
    assert "on_bad_row" not in guessed(project)["data"]
    assert "does not build yet. The first is data/a.jsonl, line 301" in project.said


def test_it_says_when_it_has_not_read_everything(project, monkeypatch):
    monkeypatch.setattr(sampling, "MOST_RECORDS", 250)
    project.write("data/a.jsonl", [*[{**QA, "context": ""}] * 300, {**QA, "context": "C"}])
    guessed(project)
    assert "Only 250 records were read" in project.said
    assert ("Q\n\nC\n\nA$", "A$") in built(project)


@pytest.mark.parametrize(
    ("record", "shown", "trained"),
    [
        ({"messages": [ASK, {**GOOD, "reasoning_content": "Hm"}]}, "Hm", "<think>\nHm\n</think>\nYo^"),
        ({"messages": CHAT, "tools": [{"name": "f"}]}, '<tools>\n{"type": "function", "function": {"name"', "Yo^"),
        ({"messages": CHAT, "documents": [{"text": "D"}]}, '<documents>\n{"text": "D"}\n</documents>', "Yo^"),
    ],
)
def test_a_late_part_that_the_template_leaves_out_gets_one_that_prints_it(project, record, shown, trained):
    project.write("data/a.jsonl", [*[{"messages": CHAT}] * 201, record])
    assert not {"allow_unprinted", "on_bad_row"} & guessed(project)["data"].keys()
    assert "so the recipe uses chatml.jinja" in project.said
    assert [labels for text, labels in built(project) if shown in text] == [trained]


def test_reasoning_beside_a_history_is_that_of_the_last_reply(project):
    project.write("data/a.jsonl", [{**QA, "reasoning": "R", "history": [["a", "b"]]}])
    guessed(project)
    assert built(project)[0][1] == "b^<think>\nR\n</think>\nA^"


def test_halves_saved_as_json_text_are_a_flat_chat(project):
    project.write("data/a.jsonl", [{"prompt": json.dumps([ASK]), "completion": json.dumps([GOOD])}])
    guessed(project)
    assert "kind: chat" in project.path.read_text()
    assert "completion: completion" in project.path.read_text()
