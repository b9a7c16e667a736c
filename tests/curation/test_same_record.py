"""What counts as the same record, for dedup and decontamination."""

import json

import pytest

from tests.curation.similarity import passage
from tests.curation.test_near import WHOLE, chat, matched_lines
from tests.project import rows_of, texts_of

FRAME, LONG = passage("frame", 300), passage("reply", 200)
CODE = "def add_up(items):\n    total = 0\n    for item in items:\n        if item:\n"
CODE += "            total += item\n    return total\n"


def with_template(project, text):
    (project.folder / "chat.jinja").write_text(text)
    project.recipe["tokenizer"] = {"name": "bytes", "chat_template": "chat.jinja"}


def printing(key):
    turn = f"<|start|>{{{{ m.role }}}}:{{{{ m.content }}}}{{{{ m.{key} or '' }}}}<|end|>"
    return (
        f"{{% for m in messages %}}{turn}{{% endfor %}}{{% if add_generation_prompt %}}<|start|>assistant:{{% endif %}}"
    )


def dropped(project):
    return +project.manifest.ledger.documents.dropped


@pytest.mark.parametrize("key", ["function_calls", "tool_plan"])
def test_all_that_a_template_gets_is_content(project, key):
    with_template(project, printing(key))
    project.source("web", [chat("Go.", "Yes.", **{key: text}) for text in ("left", "right", "left", CODE)], kind="chat")
    project.eval("quiz", [{"prompt": CODE, "completion": "x"}], sequence_len=8)
    assert len(project.mix(["web"], WHOLE, dedup="near", decontaminate=["quiz"])) == 2
    assert dropped(project) == {"duplicate": 1, "contaminated": 1}


def test_the_kept_fields_of_a_prompt_are_content_and_leave_its_side_alone(project):
    prompts = [f"Fix test {number}." for number in range(12)]
    records = [{"prompt": prompt, "repo": repo} for prompt in prompts for repo in "abca"]
    project.source("web", records, kind="prompt", keep_fields=["repo"])
    project.mix(["web"], WHOLE, dedup="near", validation=0.4)
    train, held = (
        [bytes(row["prompt_ids"]) for row in rows_of(project.manifest, one)] for one in project.manifest.splits
    )
    assert sorted(train + held) == sorted(3 * [prompt.encode() for prompt in prompts])
    assert set(train).isdisjoint(held)


def under_system(question, reply):
    return {"messages": [{"role": "system", "content": FRAME}, *chat(question, reply)["messages"]]}


def labelled_ids(prompt, reply):
    return {"input_ids": [*f"{prompt} {reply}".encode()], "labels": [-100] * len(prompt) + [*f" {reply}".encode()]}


FRAMED = {
    "a system prompt": ("chat", lambda n: under_system(passage(f"q{n}x", 6), passage(f"a{n}x", 6))),
    "a system prompt, and one long reply": ("chat", lambda n: under_system(passage(f"q{n}x", 6), LONG)),
    "an instruction and a number": ("prompt", lambda n: {"prompt": f"{FRAME} What is {n} + 7?"}),
    "an instruction and a label": ("chat", lambda n: chat(f"{FRAME} {passage(f'r{n}x', 8)}", ["good", "bad"][n % 2])),
    "a pair": ("prompt_completion", lambda n: {"prompt": f"{FRAME} review {n}", "completion": " good"}),
    "one passage, other answers": ("prompt_completion", lambda n: {"prompt": FRAME, "completion": f" {n}"}),
    "preferences": ("preference", lambda n: {"prompt": f"{FRAME} {n}", "chosen": " yes", "rejected": " no"}),
    "token rows": ("pretokenized", lambda n: labelled_ids(f"{FRAME} {n}", "good")),
}


@pytest.mark.parametrize(("kind", "record"), FRAMED.values(), ids=FRAMED)
def test_a_shared_frame_makes_no_two_records_alike(project, kind, record):
    project.source("web", [record(number) for number in range(25)], kind=kind)
    assert matched_lines(project) == {}


@pytest.mark.parametrize(
    ("kind", "original", "copy"),
    [
        ("chat", under_system("Why?", LONG), under_system("Why?", LONG.replace("reply7 ", "other "))),
        ("chat", chat("How do I sort a list?", LONG), chat("How can I sort a list?", LONG)),
        ("chat", chat(f"{FRAME} now", LONG), chat(f"{FRAME} today", f"{LONG} more")),
        ("prompt", {"prompt": f"{FRAME} What is 3 + 7?"}, {"prompt": f"{FRAME}\nwhat is 3+7"}),
    ],
    ids=["in the reply", "in a short prompt", "in both", "in spelling"],
)
def test_a_copy_with_small_changes_goes(project, kind, original, copy):
    assert original != copy
    project.source("web", [original, copy], kind=kind)
    assert matched_lines(project) == {2: 1}


@pytest.mark.parametrize("answer", [{"file": CODE}, json.dumps({"file": CODE}), json.dumps([json.dumps([CODE])])])
def test_an_eval_is_found_inside_json(project, answer):
    turns = [{"role": "user", "content": "Read."}, {"role": "tool", "content": answer}]
    project.source("web", [chat("a", "b"), {"messages": [*turns, {"role": "assistant", "content": "Done."}]}], "chat")
    project.eval("quiz", [{"prompt": "Write it.", "completion": CODE}], sequence_len=8)
    assert len(project.mix(["web"], WHOLE, decontaminate=["quiz"])) == 1


def test_the_fields_that_an_evals_template_prints_are_looked_for_and_its_own_words_are_not(project):
    question, short, note = passage("ask", 12), "which planet is largest", passage("note", 12)
    own = "Read the question below with great care and then choose exactly one of the given options"
    template = own + "\nQuestion: {{ q }}\n{% for o in meta.options %}{{ loop.index }}. {{ o }}\n{% endfor %}Answer:"
    items = [{"q": q, "meta": {"options": ["red", "blue"], "note": note}, "completion": "1"} for q in (question, short)]
    project.eval("quiz", items, prompt_template=template, sequence_len=8)
    clean = [f"{own}. Question: what else?", note, f"I wonder {short} today"]
    project.source("web", [f"Some page. {question}. More.", f"{own} Question: {short} 1. red 2. blue Answer:", *clean])
    assert texts_of(project.mix(["web"], WHOLE, decontaminate=["quiz"], shuffle=False)) == [f"{one}$" for one in clean]


def test_an_eval_of_prompts_alone_builds_and_decontaminates(project):
    project.eval("quiz", [{"question": passage("ask", 12)}], prompt="question", sequence_len=4)
    project.source("web", [f"See {passage('ask', 12)}", "clean"])
    assert texts_of(project.mix(["web"], WHOLE, decontaminate=["quiz"])) == ["clean$"]
    [row] = rows_of(project.build("quiz")["quiz"], "test")
    assert (row["input_ids"], row["labels"]) == ([*b"ask0"], [-100] * 4)
    assert any("prompts alone" in warning for warning in project.warnings)
