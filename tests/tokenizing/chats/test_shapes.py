"""Every spelling of a chat gives the ids of the plain one."""

import json
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import SMOL, oracle
from tests.tokenizing.chats.chat_support import CALL, CHATML, TOOLS, Built, call, chat, reply, tool_answer

END = "<|im_end|>"
AGENT = chat("Weather?", reply(tool_calls=[call()]), tool_answer('{"sky": "grey"}'), reply(content="Wet."), tools=TOOLS)
FUNCTION = call()["function"]
AS_TEXT = {"name": "look", "arguments": '{"city":"Oslo"}'}


def expected_ids(record):
    return oracle(SMOL).apply_chat_template(
        record["messages"], record.get("tools"), chat_template=CHATML, return_dict=False
    )


def agent(**turns):
    """AGENT with some turns, named `t0` to `t3`, spelled another way."""
    return {**AGENT, "messages": [turns.get(f"t{n}", turn) for n, turn in enumerate(AGENT["messages"])]}


SPELLINGS = {
    "openai": AGENT,
    "arguments as text": agent(t1=reply(tool_calls=[{"id": "c1", "type": "function", "function": AS_TEXT}])),
    "null content": agent(t1=reply(content=None, tool_calls=[call()])),
    "calls as text": agent(t1=reply(tool_calls=json.dumps([call()]))),
    "bare call": agent(t1=reply(tool_calls=[FUNCTION])),
    "legacy": {
        "messages": agent(t1=reply(function_call=AS_TEXT), t2={"role": "function", "content": '{"sky": "grey"}'})[
            "messages"
        ],
        "functions": [TOOLS[0]["function"]],
    },
    "parts": agent(
        t0={"role": "user", "content": [{"type": "text", "text": "Weat"}, {"type": "text", "text": "her?"}]}
    ),
    "answer as an object": agent(t2=tool_answer({"sky": "grey"})),
    "all as text": {key: json.dumps(value) for key, value in AGENT.items()},
    "sharegpt": {
        "conversations": [
            {"from": "human", "value": "Weather?"},
            {"from": "function_call", "value": json.dumps(FUNCTION)},
            {"from": "observation", "value": '{"sky": "grey"}'},
            {"from": "gpt", "value": "Wet."},
        ],
        "tools": json.dumps([TOOLS[0]["function"]]),
    },
    "gemini": {
        "contents": [
            {"role": "user", "parts": [{"text": "Weat"}, {"text": "her?"}]},
            {"role": "model", "parts": [{"functionCall": {"name": "look", "args": {"city": "Oslo"}}}]},
            {"parts": [{"functionResponse": {"name": "look", "response": {"sky": "grey"}}}]},
            {"role": "model", "parts": [{"text": "Wet."}]},
        ],
        "tools": [{"functionDeclarations": [TOOLS[0]["function"]]}],
    },
    "anthropic": {
        **agent(
            t1=reply(content=[{"type": "tool_use", "id": "c1", "name": "look", "input": {"city": "Oslo"}}]),
            t2={
                "role": "user",
                "content": [{"type": "tool_result", "tool_use_id": "c1", "content": '{"sky": "grey"}'}],
            },
        ),
        "tools": [{"name": "look", "description": "Looks", "input_schema": TOOLS[0]["function"]["parameters"]}],
    },
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_spelling_gives_the_same_document_and_content_hash(spelling):
    built = Built([SPELLINGS[spelling], AGENT], CHATML)
    assert built.ids() == expected_ids(AGENT)
    assert built.trained() == [CALL + END, f"Wet.{END}"]
    assert len(set(built.block.index["hash"].to_pylist())) == 1


@pytest.mark.parametrize("field", ["systemInstruction", "system_instruction"])
def test_the_system_prompt_of_gemini(field):
    turns = [{"role": "user", "parts": [{"text": "a"}]}, {"role": "model", "parts": [{"text": "b"}]}]
    built = Built([{field: {"role": "system", "parts": [{"text": "Be brief"}]}, "contents": turns}], CHATML)
    system = {"role": "system", "content": "Be brief"}
    assert built.ids() == expected_ids({"messages": [system, *chat("a", "b")["messages"]]})
    assert built.trained() == [f"b{END}"]


def test_each_tool_result_in_a_users_turn_is_a_turn_and_the_rest_stays_the_users():
    parts = [
        {"type": "tool_result", "tool_use_id": "c1", "content": [{"type": "text", "text": "grey"}]},
        {"type": "tool_result", "tool_use_id": "c2"},
        {"type": "text", "text": "Go "},
        {"type": "text", "text": "on"},
    ]
    asked, called, _, replied = AGENT["messages"]
    plain = [asked, called, tool_answer("grey"), tool_answer(""), {"role": "user", "content": "Go on"}, replied]
    built = Built([agent(t2={"role": "user", "content": parts})], CHATML)
    assert built.ids() == expected_ids({**AGENT, "messages": plain})


@pytest.mark.parametrize(
    "turn",
    [
        {"role": "user", "parts": [{"fileData": {"fileUri": "a.png"}}, {"text": "What is it?"}]},
        {"role": "user", "content": [{"type": "tool_result", "content": [{"type": "image", "source": {}}]}]},
    ],
    ids=["gemini", "anthropic"],
)
def test_an_image_in_another_apis_parts_is_a_bad_row(turn):
    (drop,) = Built([agent(t2=turn)], CHATML).block.drops.to_pylist()
    assert "turn 3 has a part that is not text" in drop["detail"]


def test_other_chats_have_other_content_hashes():
    records = [chat("a", "b"), chat("a", "c"), chat("ab", ""), chat("a", "b", tools=TOOLS), AGENT]
    records.append(agent(t1=reply(tool_calls=[call({"city": "Rome"})])))
    assert len(set(Built(records, CHATML).block.index["hash"].to_pylist())) == len(records)


def test_named_fields_and_roles():
    turns = [{"role": "customer", "content": "a"}, {"role": "bot", "content": "b"}]
    options = {"messages": "data.turns", "tools": "data.api", "roles": {"customer": "user", "bot": "assistant"}}
    built = Built([{"data": {"turns": turns, "api": TOOLS}}], CHATML, **options)
    assert built.ids() == expected_ids(chat("a", "b", tools=TOOLS))
    assert {"data.turns", "data.api"} <= set(built.kind.parser.columns())


def test_flat_columns():
    records = [{"q": "a", "r": "b", "s": "Be brief"}, {"q": "a", "r": "b", "s": None}, {"q": "a", "r": "b", "s": ""}]
    built = Built(records, CHATML, prompt="q", completion="r", system="s")
    system = {"role": "system", "content": "Be brief"}
    assert built.ids(0) == expected_ids({"messages": [system, *chat("a", "b")["messages"]]})
    assert built.ids(1) == built.ids(2) == expected_ids(chat("a", "b"))


def test_flat_columns_of_turns_train_the_completion_alone():
    turns = chat("a", "One", "b", "Two")["messages"]
    built = Built([{"q": turns[:3], "r": turns[3:]}], CHATML, prompt="q", completion="r")
    assert built.ids() == expected_ids({"messages": turns})
    assert built.trained() == [f"Two{END}"]


def test_alpaca_through_a_prompt_template():
    records = [
        {"instruction": "Add", "input": "1, 2", "output": "3"},
        {"instruction": "Hi", "input": "", "output": "Yo"},
    ]
    template = "{{ instruction }}{% if input %}\n\n{{ input }}{% endif %}"
    built = Built(records, CHATML, prompt_template=template, completion="output")
    assert [built.ids(0), built.ids(1)] == [expected_ids(chat("Add\n\n1, 2", "3")), expected_ids(chat("Hi", "Yo"))]
    assert {"instruction", "input", "output"} <= set(built.kind.parser.columns())


def test_a_field_that_the_recipe_names_and_no_record_has_is_reported():
    built = Built([chat("a", "b", system="Be brief")], CHATML, system="sytem", template_fields=["documents"])
    assert sorted(built.block.missing_fields) == ["documents", "sytem"]


def test_length_filters_count_the_turns_and_not_the_template():
    built = Built([chat("abc", "de"), chat("abc", "def")], min_chars=6)
    assert built.block.ledger.records.dropped == {"min_chars": 1}


@pytest.mark.parametrize(
    ("record", "reason"),
    [
        ({"text": "a"}, "the record has: .text."),
        ({"messages": None}, "`messages` is null"),
        ({"messages": []}, "expected a list of turns"),
        ({"messages": "hello"}, "not valid JSON"),
        ({"messages": ["a"]}, "turn 1 is .a."),
        (chat("a", {"role": "bot", "content": "b"}), "turn 2 has role .bot.*`roles`"),
        (chat("a", {"speaker": "bot", "text": "b"}), "turn 2 has no `role`.*speaker"),
        (chat("a", reply(content=None)), "turn 2 has no `content`"),
        (chat("a", reply(content={"n": 7})), "turn 2 has .*7.* as its content"),
        (chat("a", reply(content=np.array([1, 2]))), "turn 2 has a part that is not text"),
        (chat("a", reply(content=[{"type": "image_url", "image_url": "x"}])), "not text"),
        (chat("a", reply(content="b", weight=0.5)), "weight 0.5; expected 0 or 1"),
        (chat("a", reply(content="b", thinking=[1])), "`thinking`; expected text"),
        (chat("a", reply(tool_calls=[call("{city")])), "`arguments` in turn 2 is not valid JSON"),
        (chat("a", reply(tool_calls=[call("[1]")])), "expected an object"),
        (chat("a", reply(tool_calls=[{"arguments": {}}])), "has no `name`"),
        (chat("a", "b", tools=3), "field `tools` is 3"),
    ],
)
def test_a_faulty_record_is_a_bad_row_that_says_why(record, reason):
    assert re.search(reason, Built([record], CHATML).bad[1])


_KEYS = ["role", "content", "from", "value", "tool_calls", "function_call", "function", "name", "arguments", "weight"]
_VALUES = st.recursive(
    st.sampled_from([None, 0, 1.5, True, "", "x", "{}", END, "user", "assistant", "tool", "function_call", call()]),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from([*_KEYS, "thinking"]), inner, max_size=3)
    ),
    max_leaves=4,
)
_TURNS = st.builds(
    lambda role, rest: {"role": role, **rest},
    st.sampled_from(["user", "assistant", "tool", "function_call"]),
    st.dictionaries(st.sampled_from([*_KEYS, "thinking", "reasoning_content"]), _VALUES, max_size=3),
)


@given(st.lists(st.builds(chat, st.just("a"), _TURNS, tools=st.none() | _VALUES), min_size=8, max_size=8))
def test_any_record_gives_a_document_or_a_bad_row(records):
    built = Built(records, CHATML)
    assert len(built.block.documents) + len(built.bad) == len(records)
