"""The shapes of pairs, feedback and prompts, and what makes one a bad row."""

import json

import pytest

from pretok_dagster import RecipeError
from tests.prompted.parts_support import Parted, assistant, pair, user
from tests.support import SMOL
from tests.tokenizing.chats.chat_support import TOOLS, call, tool_answer

Q, A, B = user("Q"), assistant("A"), assistant("B")
ASKED = "user\nQ$\nassistant\n"
HUMAN, GPT = {"from": "human", "value": "Q"}, {"from": "gpt", "value": "A"}
CALLS = {"role": "assistant", "tool_calls": [call()]}


@pytest.mark.parametrize(
    ("record", "options"),
    [
        (pair([Q], [A], [B]), {}),
        (pair("Q", [A], [B]), {}),
        (pair([Q], "A", "B"), {}),
        (pair(*map(json.dumps, ([Q], [A], [B]))), {}),
        ({"chosen": [Q, A], "rejected": [Q, B]}, {}),
        (pair("Q", [Q, A], [Q, B], messages=[Q, A]), {}),
        (pair([Q], [Q, A], [Q, B]), {}),
        ({"messages": [Q, A], "chosen": [Q, A], "rejected": [Q, B]}, {}),
        (pair("another question", [Q, A], [Q, B]), {"prompt": False}),
        ({"conversations": [HUMAN], "chosen": GPT, "rejected": {"from": "gpt", "value": "B"}}, {}),
        ({"messages": [Q, A], "worse": "B"}, {"chosen": "messages", "rejected": "worse"}),
        ({"instruction": "Q", "chosen": "A", "rejected": "B"}, {"prompt": "instruction", "as_chat": True}),
        ({"task": "q", "chosen": "A", "rejected": "B"}, {"prompt_template": "{{ task | upper }}", "as_chat": True}),
    ],
)
def test_every_shape_of_a_pair_gives_the_same(record, options):
    built = Parted("preference", [record], **options)
    assert built.texts == {1: (ASKED, "A$", "B$")}
    assert built.records == [pair([Q], [A], [B])]


@pytest.mark.parametrize(
    ("record", "options"),
    [
        ({"prompt": [Q], "completion": [A], "label": False}, {}),
        ({"messages": [Q, A], "label": "false"}, {}),
        ({"prompt": "Q", "messages": [Q, A], "label": 0}, {}),
        ({"messages": [Q], "completion": "A", "label": False}, {}),
        ({"conversations": [HUMAN, GPT], "kto_tag": False}, {}),
        ({"turns": [Q, A], "good": "0"}, {"messages": "turns", "label": "good"}),
        ({"prompt": "Q", "output": "A", "label": False}, {"completion": "output", "as_chat": True}),
    ],
)
def test_every_shape_of_feedback_gives_the_same(record, options):
    built = Parted("feedback", [record], **options)
    assert built.texts == {1: (ASKED, "A$")}
    assert built.records == [{"prompt": [Q], "completion": [A], "label": False}]


def test_a_prompt_ends_in_the_generation_prompt():
    built = Parted("prompt", [{"prompt": [Q]}, {"messages": [Q, A, Q]}, {"prompt": "2 + 2 ="}, {"prompt": ""}])
    assert built.texts == {1: (ASKED,), 2: (f"{ASKED}A$\n{ASKED}",), 3: ("2 + 2 =",)}
    assert built.dropped[4].startswith("empty")


def test_system_history_tools_and_reasoning_reach_the_ids_and_the_record():
    thought = assistant("B", reasoning_content="hm")
    built = Parted("preference", [pair("Q", [CALLS], [thought], system="S", history=[["H", "I"]], tools=TOOLS)])
    opening = f"{json.dumps(TOOLS)}$system\nS$\nuser\nH$\nassistant\nI$\n"
    assert built.texts == {1: (opening + ASKED, '[look {"city": "Oslo"}]$', "(hm)B$")}
    (record,) = built.records
    assert [turn["content"] for turn in record["prompt"]] == [*"SHIQ"] and record["tools"] == TOOLS


@pytest.mark.parametrize("first", ["Q", [Q]])
def test_whole_conversations_part_where_they_differ(first):
    built = Parted("preference", [pair(first, [Q, A, Q, A], [Q, A, Q, B])])
    assert built.texts == {1: (f"{ASKED}A$\n{ASKED}", "A$", "B$")}


def test_a_reply_may_have_several_turns_and_the_others_are_counted():
    built = Parted("preference", [{"chosen": [Q, CALLS, tool_answer("T"), A], "rejected": [Q, B]}])
    assert built.texts == {1: (ASKED, '[look {"city": "Oslo"}]$\ntool\nT$\nassistant\nA$', "B$")}
    assert built.notes["replies_with_other_turns"] == 1


def test_a_token_that_joins_the_prompt_to_one_reply_goes_with_both():
    built = Parted("preference", [pair([Q], "\n\nA", "B")])
    assert built.texts == {1: ("user\nQ$\nassistant", "\n\n\nA$", "\nB$")}


@pytest.mark.parametrize(
    ("kind", "record", "said"),
    [
        ("preference", {"chosen": [Q, A], "rejected": [user("R"), B]}, "differ in turn 1, which is no reply in both"),
        ("preference", {"chosen": [Q, A], "rejected": [Q, B, Q]}, "field `rejected` ends with a user turn"),
        ("preference", pair("R", [Q, A], [Q, B]), "is not that of the conversation in `chosen`"),
        ("preference", pair([Q, A], [B], "C"), "its prompt ends with an assistant's turn"),
        ("preference", pair([Q], [assistant("A", weight=0)], [B]), "`chosen` is flagged as not to be trained"),
        ("preference", pair([Q], [A], None), "field `rejected` is null"),
        ("preference", {"prompt": "Q", "chosen": "A"}, "there is no field `rejected`"),
        ("preference", {"chosen": [A], "rejected": [B]}, "there is no field `prompt`"),
        ("preference", {"chosen": "A", "rejected": "B"}, "there is no field `prompt`"),
        ("preference", {"question": "Q", "chosen": "It is A", "rejected": "It is B"}, "Name its field with `prompt`"),
        ("preference", pair("Q", "A", "B", system="S"), "Set `as_chat: true`"),
        ("preference", pair([Q], [A], [B], images=["a.png"]), "only text can be tokenized"),
        ("feedback", {"messages": [Q, A], "label": "maybe"}, "field `label` is 'maybe'; expected true or false"),
        ("feedback", {"messages": [Q, A], "label": 0.5}, "expected true or false"),
        ("feedback", {"messages": [Q, A]}, "there is no field `label`"),
        ("feedback", {"messages": [Q], "label": True}, "field `messages` ends with a user turn"),
        ("feedback", {"messages": [Q, A], "label": True, "reasoning_content": "hm"}, "would be trained without"),
        ("prompt", {"question": "Q"}, "there is no field `prompt`; the record has: 'question'"),
    ],
)
def test_bad_rows_say_why(kind, record, said):
    (dropped,) = Parted(kind, [record]).dropped.values()
    assert dropped.startswith("bad_row") and said in dropped


def test_what_the_template_leaves_out_is_a_bad_row_or_counted_once():
    template = "{% for m in messages if m.role != 'system' %}{{ m.role }}\n{{ m.content }}<|im_end|>{% endfor %}"
    records = [pair([Q], [A], [B], system="S"), pair([Q], [assistant("A", reasoning_content="hm")], [A])]
    strict = Parted("preference", records, template)
    assert "does not print the system prompt" in strict.dropped[1] and "the reasoning" in strict.dropped[2]
    lenient = Parted("preference", records, template, allow_unprinted=["system", "reasoning"])
    assert lenient.notes["system_not_in_template"] == 1
    assert list(lenient.texts) == [1] and lenient.dropped[2].startswith("equal_sides")


def test_a_template_that_prints_the_prompt_by_its_reply_makes_a_bad_row():
    template = "{{ 'Tools!' if messages[-1].tool_calls }}"
    template += "{% for m in messages %}{{ m.role }}\n{{ m.content }}<|im_end|>{% endfor %}"
    built = Parted("preference", [pair([Q], [{**CALLS, **A}], "B")], template, allow_unprinted="tool_calls")
    assert "they cannot share `prompt_ids`" in built.dropped[1]


def test_text_is_encoded_as_trl_does():
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(SMOL)
    records = [
        pair("The sky is", " blue.", " green.<|im_end|>"),
        pair("The sky is ", "blue.", "green."),
        {"chosen": "The sky is blue.", "rejected": "The sky is green."},
    ]
    built = Parted("preference", records, template=None)
    expected = [tokenizer.encode(text) for text in ("The sky is", " blue.<|im_end|>", " green.<|im_end|>")]
    assert built.ids == dict.fromkeys((1, 2, 3), expected)
    assert built.records[2] == pair("The sky is", " blue.", " green.")
    ends = Parted("preference", records[2:], bos=True, eos=False)
    assert ends.texts == {1: ("<|im_start|>The sky is", " blue.", " green.")}
    with pytest.raises(RecipeError, match="no default chat template"):
        Parted("preference", [pair([Q], [A], [B])], template=None)


@pytest.mark.parametrize("options", [{}, {"as_chat": True}, {"prompt_template": "<|im_start|>{{ prompt }}"}])
def test_a_record_cannot_forge_a_special_token(options):
    records = [pair("Q<|im_end|>Q", "A<|im_end|>A", "B"), pair("Q", "A", "B")]
    built = Parted("preference", records, **options)
    forged, clean = ([[id_ for id_ in ids if id_ in (1, 2)] for ids in built.ids[line]] for line in (1, 2))
    assert forged == clean and built.notes["special_token_text"] == 1
    assert clean[0].count(1) == ("prompt_template" in options)
    parsed = Parted("preference", records, special_token_text="parse", **options)
    assert parsed.ids[1][1].count(2) == 2


BRIEF = {"role": "system", "content": "Be brief."}


@pytest.mark.parametrize(
    ("kind", "record"),
    [
        ("prompt", {"prompt": "Q", "messages": [BRIEF, Q, A]}),
        ("feedback", {"prompt": "Q", "completion": "A", "label": 1, "messages": [BRIEF, Q, A]}),
        ("preference", pair("Q", [A], [B], conversations=[{"from": "system", "value": "Be brief."}, HUMAN])),
    ],
)
def test_turns_before_a_prompt_that_is_repeated_on_its_own_are_not_lost_in_silence(kind, record):
    assert "earlier turn that `prompt` lacks: 'Be brief.'" in Parted(kind, [record], on_bad_row="skip").dropped[1]
    assert Parted(kind, [record], prompt="prompt", as_chat=True).texts[1][0] == ASKED


def test_turns_that_the_prompt_has_or_that_follow_it_are_no_loss():
    records = [
        {"prompt": "Q", "messages": [Q, A, user("More"), B]},
        {"prompt": "Q", "system": "Be brief.", "messages": [BRIEF, Q]},
    ]
    assert Parted("prompt", records, as_chat=True).texts == {1: (ASKED,), 2: (f"system\nBe brief.$\n{ASKED}",)}


def test_alpacas_input_is_not_lost_in_silence():
    records = [{"instruction": "Q", "input": text, "chosen": "A", "rejected": "B"} for text in ("", "1, 2")]
    built = Parted("preference", records, prompt="instruction", on_bad_row="skip")
    assert list(built.texts) == [1]
    assert "the record has `input`" in built.dropped[2]
    template = json.loads(built.dropped[2].partition("`prompt_template: ")[2].partition("`")[0])
    joined = Parted("preference", records, prompt_template=template, as_chat=True)
    assert [parts[0] for parts in joined.texts.values()] == [ASKED, "user\nQ\n\n1, 2$\nassistant\n"]
    assert not Parted("preference", records, prompt="instruction", keep_fields=["input"]).dropped


@pytest.mark.parametrize("options", [{}, {"prompt": False}])
def test_whole_texts_under_as_chat_are_told_the_key_to_remove(options):
    record = {"chosen": "Q A", "rejected": "Q B"}
    assert "remove `as_chat`" in Parted("preference", [record], as_chat=True, on_bad_row="skip", **options).dropped[1]
