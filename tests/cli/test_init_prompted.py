"""`pretok init --from` on preference pairs, feedback and prompts, in the shapes that the trainers use."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.cli.guessing import CHAT, CHAT_ROW, PROSE, built, built_rows, guessed

ASK, GOOD = CHAT
BAD = {"role": "assistant", "content": "No"}
HUMAN, GPT, WORSE = ({"from": who, "value": text} for who, text in [("human", "Hi"), ("gpt", "Yo"), ("gpt", "No")])
ASKED = "^user:Hi$^assistant:"
ASKED_AGAIN = f"{ASKED}No${ASKED}"
PAIR, LATER_PAIR = [(ASKED, "Yo$", "No$")], [(ASKED_AGAIN, "Yo$", "No$")]
JUDGED = [(ASKED, "No$", False), (ASKED, "Yo$", True)]
SIDES = {"chosen": "Yo", "rejected": "No"}


@pytest.fixture(autouse=True)
def in_the_project(project, monkeypatch):
    monkeypatch.chdir(project.folder)


PREFERENCES = {
    "trl text": ({"prompt": "Hi", **SIDES, "response": "No"}, [("Hi", "Yo$", "No$")]),
    "trl text, no prompt": ({"chosen": "H: a A: b", "rejected": "H: a A: c"}, [("H: a A:", " b$", " c$")]),
    "trl turns": ({"prompt": [ASK, BAD, ASK], "chosen": [GOOD], "rejected": [BAD]}, LATER_PAIR),
    "trl chats": ({"prompt": "Hi", "chosen": CHAT, "rejected": [ASK, BAD], "messages": CHAT}, PAIR),
    "text after turns": ({"prompt": [ASK], **SIDES}, PAIR),
    "sharegpt": ({"conversations": [HUMAN, WORSE, HUMAN], "chosen": GPT, "rejected": WORSE}, LATER_PAIR),
    "alpaca": ({"instruction": "Hi", "input": "you", **SIDES}, [("^user:Hi\n\nyou$^assistant:", "Yo$", "No$")]),
    "alpaca with a history": ({"instruction": "Hi", "history": [["Hi", "No"]], **SIDES}, LATER_PAIR),
    "orca": ({"system": "Be", "question": "Hi", **SIDES}, [(f"^system:Be${ASKED}", "Yo$", "No$")]),
    "a judge's reasons": ({"input": "Hi", **SIDES, "rationale": "R"}, PAIR),
    "ms-swift": ({"messages": [ASK, BAD, ASK, GOOD], "rejected_response": "No"}, LATER_PAIR),
    "openai": ({"input": {"messages": [ASK]}, "preferred_output": [GOOD], "non_preferred_output": [BAD]}, PAIR),
    "a margin": ({"prompt": [ASK], **SIDES, "margin": 0.5}, [(*PAIR[0], 0.5)]),
}
FEEDBACK = {
    "trl text": (lambda reply, label: {"prompt": "Hi", "completion": reply["content"], "label": label}, None),
    "trl turns": (lambda reply, label: {"prompt": [ASK], "completion": [reply], "label": int(label)}, JUDGED),
    "sharegpt": (lambda reply, label: {"messages": [ASK, reply], "kto_tag": label}, JUDGED),
    "alpaca": (lambda reply, label: {"instruction": "Hi", "output": reply["content"], "kto_tag": label}, JUDGED),
}
PROMPTS = {
    "trl text": ({"prompt": "Hi"}, ("Hi",), None),
    "a short solution": ({"prompt": [ASK], "solution": "1/2"}, (ASKED, "1/2"), None),
    "turns that end with a question": ({"messages": [ASK, BAD, ASK]}, (ASKED_AGAIN,), None),
    "alpaca": ({"instruction": "Hi", "input": "you"}, ("^user:Hi\n\nyou$^assistant:",), None),
    "typed fields": (
        {"problem": "Hi", "ground_truth": 4, "hard": True, "rate": 0.5, "tests": [PROSE], "source": "me"},
        (ASKED, 4, True, 0.5, f'["{PROSE}"]', "me"),
        {"ground_truth": "int", "hard": "bool", "rate": "float", "tests": "json"},
    ),
    "verl": (
        {"prompt": [ASK], "reward_model": {"ground_truth": "4"}, "extra_info": {"question": "Hi", "answer": PROSE}},
        (ASKED, '{"ground_truth": "4"}', f'{{"question": "Hi", "answer": "{PROSE}"}}'),
        {"reward_model": "json", "extra_info": "json"},
    ),
    "openai": ({"messages": [ASK], "target": "9"}, (ASKED, "9"), None),
    "a reply to go on from": ({"prompt": [ASK, GOOD], "answer": "9"}, (f"{ASKED}Yo", "9"), None),
    "reasoning that has begun": ({"messages": [ASK, {**GOOD, "content": "<think>"}]}, (f"{ASKED}<think>",), None),
}


@pytest.mark.parametrize("shape", PREFERENCES)
def test_a_pair_keeps_both_replies(project, shape):
    record, rows = PREFERENCES[shape]
    project.write("data/a.jsonl", [record])
    assert guessed(project)["data"]["kind"] == "preference"
    assert "Warning" not in project.said
    assert built_rows(project) == rows


@pytest.mark.parametrize("shape", FEEDBACK)
def test_feedback_keeps_bad_replies_with_their_label(project, shape):
    record, rows = FEEDBACK[shape]
    project.write("data/a.jsonl", [record(GOOD, True), record(BAD, False)])
    assert guessed(project)["data"]["kind"] == "feedback"
    assert "Warning" not in project.said
    assert built_rows(project) == (rows or [("Hi", "No$", False), ("Hi", "Yo$", True)])


@pytest.mark.parametrize("shape", PROMPTS)
def test_prompts_keep_their_other_fields_with_their_types(project, shape):
    record, row, types = PROMPTS[shape]
    project.write("data/a.jsonl", [record])
    source = guessed(project)["data"]
    assert (source["kind"], source.get("field_types")) == ("prompt", types)
    assert built_rows(project) == [row]


def test_a_late_fraction_and_another_source_widen_a_type(project):
    project.write("data/a.jsonl", [*[{"prompt": "a", "gold": 1, "level": 1}] * 300, {"prompt": "a", "gold": 0.5}])
    project.write("data/b.jsonl", [{"question": "b", "gold": 2, "level": "high"}])
    assert [source["field_types"] for source in guessed(project).values()] == [{"gold": "float"}] * 2
    assert {row[1:] for row in built_rows(project)} == {(1.0, "1"), (0.5, None), (2.0, "high")}


def test_labels_as_tables_hold_them(project):
    (project.folder / "data").mkdir()
    (project.folder / "data/a.csv").write_text("question,answer,label\nHi,Yo,TRUE\n")
    bad = {"question": "Hi", "answer": "No", "label": False}
    pq.write_table(pa.Table.from_pylist([bad]), project.folder / "data/b.parquet")
    guessed(project)
    assert built_rows(project) == JUDGED


def test_each_family_in_a_folder_gets_a_mixture(project):
    project.write("data/chats.jsonl", [{"messages": CHAT}])
    project.write("data/dpo.jsonl", [{"prompt": "Hi", "messages": CHAT, "chosen": CHAT, "rejected": [ASK, BAD]}])
    project.write("data/kto.jsonl", [{"messages": [ASK, reply], "label": reply is GOOD} for reply in (GOOD, BAD)])
    project.write("data/rl.jsonl", [{"prompt": [ASK]}])
    assert list(guessed(project)) == ["chats", "dpo", "kto", "rl"]
    assert built(project) == [CHAT_ROW]
    assert [built_rows(project, f"all_{one}") for one in ("preference", "feedback", "prompt")] == [
        PAIR,
        JUDGED,
        [(ASKED,)],
    ]


def test_a_records_template_variables_are_neither_kept_nor_called_unused(project):
    asked = [{"role": "user", "content": "What is 2 and 2?"}]
    project.write("data/a.jsonl", [{"prompt": asked, "answer": 4, "chat_template_kwargs": {"enable_thinking": False}}])
    assert guessed(project)["data"]["keep_fields"] == ["answer"]
    assert "chat_template_kwargs" not in project.said
