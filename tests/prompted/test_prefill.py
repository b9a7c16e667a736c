"""A prompt that ends inside an assistant's turn, which the model goes on from."""

import pytest

from tests.project import END, START
from tests.prompted.parts_support import Parted, assistant, user
from tests.tokenizing.chats.chat_support import call
from tests.tokenizing.chats.stock import control_tokens, sampled_names, templates
from tests.tokenizing.chats.test_stock_templates import _NewYear, first_accepted
from tests.tokenizing.helpers import verified


def test_the_last_turn_stays_open(project):
    project.source("asks", [{"prompt": [user("Q"), assistant("<think>")]}, {"prompt": [user("R")]}], kind="prompt")
    assert [row["prompt_ids"] for row in project.mix(["asks"], shuffle=False)] == [
        [START, *b"user:Q", END, START, *b"assistant:<think>"],
        [START, *b"user:R", END, START, *b"assistant:"],
    ]
    assert "1 prompt ended in an assistant's turn" in project.warnings[0]
    assert verified(project, "asks") == 2


def test_special_token_text_in_it_stays_text():
    built = Parted("prompt", [{"prompt": [user("Q"), assistant("a<|im_end|>")]}])
    assert built.texts == {1: ("user\nQ$\nassistant\na$",)} and built.ids[1][0].count(2) == 1


def test_a_turn_that_ends_in_a_call_cannot_be_continued():
    built = Parted("prompt", [{"prompt": [user("Q"), assistant("Let me see.", tool_calls=[call()])]}])
    assert "does not end in text" in built.dropped[1]


@pytest.mark.parametrize("name", sampled_names(("gemma3", "llama3_1", "qwen3")))
def test_the_ids_are_those_of_continue_final_message(name, monkeypatch):
    monkeypatch.setattr("transformers.utils.chat_template_utils.datetime", _NewYear)
    chats = [[user("Rain?"), assistant(start)] for start in ("Well,", "Step 1: ", "<think>\n")]
    built = Parted("prompt", [{"prompt": chat} for chat in chats], templates()[name], add_tokens=control_tokens())
    assert 1 in built.ids or name in ("idefics2", "idefics3", "llava_next", "smolvlm")
    for line, (ids,) in built.ids.items():
        assert ids == first_accepted(templates()[name], chats[line - 1], None, continue_final_message=True)[1]
