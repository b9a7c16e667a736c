"""Token files with no `tokenized_with` are judged by their ids."""

import random
from pydoc_data.topics import topics

import pytest

from pretok_dagster import DataError
from tests.support import GPT2, SMOL, oracle, plain_ids

# Some thousands of tokens of English that come with Python.
_PROSE = "\n".join(topics[name] for name in ("execmodel", "objects", "naming", "exceptions"))
LINES = [line.strip() for line in _PROSE.splitlines() if len(line.strip()) > 40]
TEXTS = [" ".join(LINES[at : at + 8]) for at in range(0, len(LINES), 8)]


def token_file(project, rows, tokenizer=SMOL, **options):
    project.recipe["tokenizer"] = tokenizer
    project.source("ids", [{"input_ids": ids} for ids in rows], kind="pretokenized", **options)


def of_gpt2():
    """Less the few that SmolLM2's smaller vocabulary would refuse anyway."""
    return [[id_ for id_ in plain_ids(GPT2, text) if id_ < len(oracle(SMOL))] for text in TEXTS]


def test_the_ids_of_another_tokenizer_stop_the_build_unless_they_are_accepted(project):
    token_file(project, of_gpt2())
    with pytest.raises(DataError, match=r"(?s)source 'ids': its ids do not seem to be those of .*`check_ids: false`"):
        project.build()
    token_file(project, of_gpt2(), check_ids=False)
    built = project.build()["ids"]
    assert (built.rows, project.built, built.warnings) == (len(TEXTS), 0, [])


def test_a_small_source_is_not_judged_and_a_larger_one_is(project):
    not_utf8 = [[97, 200, 97, 97]]
    token_file(project, not_utf8 * 400, "bytes")
    assert "nothing says that its ids are those of" in project.build()["ids"].warnings[0]
    token_file(project, not_utf8 * 600, "bytes")
    with pytest.raises(DataError, match=r"only 75.0% of 2,400 came back"):
        project.build()


def with_seams(name):
    """Short pairs whose halves were encoded apart, meeting at white space or inside a word."""
    halves = [(line[:20] + joint, line[20:60]) for line in LINES for joint in ("", " ", ":\n\n")]
    return [plain_ids(name, first) + plain_ids(name, second) for first, second in halves]


def sampled(name):
    """As a model may spell them: one token in ten comes as its single characters."""
    dice, tokenizer = random.Random(0), oracle(name)

    def spelled(token):
        letters = tokenizer.convert_tokens_to_ids(list(token))
        return letters if dice.random() < 0.1 else [tokenizer.convert_tokens_to_ids(token)]

    return [[id_ for token in tokenizer.tokenize(text) for id_ in spelled(token)] for text in TEXTS]


def chats(name):
    turns = [[{"role": "user", "content": line[:30]}, {"role": "assistant", "content": line[30:]}] for line in LINES]
    return [oracle(name).apply_chat_template(chat, return_dict=False) for chat in turns]


@pytest.mark.parametrize(
    ("name", "makers"), [(SMOL, [with_seams, sampled, chats]), pytest.param(GPT2, [with_seams], marks=pytest.mark.slow)]
)
def test_the_tokenizers_own_ids_pass(project, name, makers):
    project.recipe["tokenizer"] = name
    for make in makers:
        project.source(make.__name__, [{"input_ids": ids} for ids in make(name)], kind="pretokenized")
    built = project.build()
    assert [built[make.__name__].warnings for make in makers] == [[]] * len(makers)
