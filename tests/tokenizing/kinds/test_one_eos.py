"""A text that ends in a parsed EOS and white space has its end already."""

import pytest

from tests.project import EOS
from tests.prompted.parts_support import Parted, pair
from tests.tokenizing.helpers import verified

PARSE = {"special_token_text": "parse"}


@pytest.mark.parametrize(
    ("record", "options"),
    [
        ({"text": "qa</s>\n"}, {"kind": "text", **PARSE}),
        ({"prompt": "q", "completion": "a</s> \n"}, {"kind": "prompt_completion", "special_token_text": ["</s>"]}),
        ({"prompt": "q", "a": "a"}, {"kind": "prompt_completion", "completion_template": "{{ a }}</s>\n"}),
    ],
    ids=["text", "field", "template"],
)
def test_a_document_ends_in_one_eos(project, record, options):
    project.source("one", [record], **options)
    assert [row["input_ids"] for row in project.mix(["one"])] == [[*b"qa", EOS]]
    assert verified(project, "one") == 1


def test_so_does_a_reply_and_the_record_that_trl_gets(project):
    built = Parted("preference", [pair("What is it?", " A stone.", " A brick.<|im_end|>\n")], **PARSE)
    assert built.texts == {1: ("What is it?", " A stone.$", " A brick.$")}
    assert built.records[0]["rejected"] == " A brick.<|im_end|>"
    project.source("pairs", [pair("q", "a", "b</s>\n")], kind="preference", **PARSE)
    assert verified(project, "pairs") == 1


def test_an_eos_that_stays_text_ends_nothing(project):
    project.source("one", [{"prompt": "q", "a": "</s>"}], kind="prompt_completion", completion_template="{{ a }}\n")
    assert [row["input_ids"] for row in project.mix(["one"])] == [[*b"q</s>\n", EOS]]
