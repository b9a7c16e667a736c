"""Pairs, chats and evals on Mistral's SentencePiece vocabulary and on Llama 3's."""

import os
import subprocess
import sys

import pytest

from pretok_dagster.store.versions import store_of
from pretok_dagster.tokenizing.stored_tokenizer import StoredTokenizer
from tests.project import Project, rows_of
from tests.support import oracle
from tests.tokenizing.helpers import verified
from tests.tokenizing.real_vocabularies import pip, real_vocabulary

pytestmark = pytest.mark.slow

PAIRS = [
    ("Answer:\n", "Paris"),
    ("The capital is", " Paris."),
    ("wh", "ere"),
    ("def f(x):\n", "    return x  # 2023\n"),
    ("翻译：", "日本語 👩\u200d👧"),
    ("Say </s> <|eot_id|>:", "<s> and <|end_of_text|> too"),
]
CHATS = [["Hi", "Hello there.", "2+2?", "4"], ["Say </s> <|eot_id|>", "No </s> <|eot_id|> way"]]


def turns(texts):
    return [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(texts)]


@pytest.fixture(scope="module", params=["mistral", "llama3"])
def real(request, tmp_path_factory):
    """A built project, with its manifests as `outputs` and the tokenizer of record as `oracle`."""
    project = Project(tmp_path_factory.mktemp(request.param))
    project.recipe["tokenizer"] = real_vocabulary(request.param)
    records = [{"prompt": prompt, "completion": completion} for prompt, completion in PAIRS]
    project.source("pairs", records, kind="prompt_completion")
    project.source("chats", [{"messages": turns(texts)} for texts in CHATS], kind="chat")
    project.eval("quiz", records, sequence_len=64)
    for source in ("pairs", "chats"):
        project.mixture(f"all-{source}", [source], shuffle=False)
    project.outputs, project.oracle = project.build(), oracle(project.recipe["tokenizer"])
    return project


def trained(row):
    return [label for label in row["labels"] if label != -100]


def test_pairs_and_evals_decode_to_prompt_and_completion(real):
    tokenizer, outputs = real.oracle, real.outputs
    for texts, row, item in zip(PAIRS, rows_of(outputs["all-pairs"]), rows_of(outputs["quiz"], "test"), strict=True):
        prompt = tokenizer(texts[0], split_special_tokens=True)["input_ids"]
        assert row["input_ids"] == prompt + trained(row)
        bos, *ids, eos = row["input_ids"]
        assert (bos, eos) == (tokenizer.bos_token_id, tokenizer.eos_token_id)
        assert tokenizer.decode(ids, skip_special_tokens=True) == "".join(texts)
        assert item["input_ids"][: sum(item["attention_mask"])] == ids
        assert trained(item) == trained(row)[:-1]
    assert rows_of(outputs["all-pairs"])[0]["input_ids"][:-1] == tokenizer("Answer:\nParis")["input_ids"]


def test_chats_have_the_templates_ids_and_no_forged_token(real):
    tokenizer, (plain, spelling) = real.oracle, rows_of(real.outputs["all-chats"])
    assert plain["input_ids"] == tokenizer.apply_chat_template(turns(CHATS[0]), return_dict=False)
    end = plain["input_ids"][-1]
    assert tokenizer.decode(trained(plain), skip_special_tokens=True).replace(" ", "") == "Hellothere.4"
    assert trained(plain).count(end) == 2
    assert tokenizer.decode(spelling["input_ids"]) == tokenizer.apply_chat_template(turns(CHATS[1]), tokenize=False)
    assert tokenizer.decode(trained(spelling), skip_special_tokens=True).strip() == CHATS[1][1]
    assert trained(spelling).count(end) == 1


def test_the_fast_engine_serves_and_has_the_references_ids_for_every_word_of_the_vocabulary(real):
    assert {use.engine for name in ("pairs", "chats") for use in real.outputs[name].details.shards} == {"fast"}
    engines = StoredTokenizer.of(store_of(real.save()), real.outputs["tokenizer"]).engines
    words = [real.oracle.decode([13, id_, 13]) for id_ in range(0, len(real.oracle), len(real.oracle) // 32_000)]
    texts = ["".join(words[first : first + 100]) for first in range(0, len(words), 100)]
    flat = engines.encode_fast(texts, False)
    expected = real.oracle(texts, add_special_tokens=False, split_special_tokens=True)["input_ids"]
    assert [flat.at(position).tolist() for position in range(len(texts))] == expected


def test_verify_agrees(real):
    assert [verified(real, name) for name in ("pairs", "quiz", "chats")] == [len(PAIRS), len(PAIRS), 1]


@pytest.fixture(scope="module")
def transformers_4(tmp_path_factory):
    folder = tmp_path_factory.mktemp("transformers-4")
    pip(
        "install", "--no-compile", "--target", folder, "tokenizers==0.21.*", "huggingface-hub<1", "transformers==4.55.*"
    )
    return folder


def test_transformers_4_loads_the_stored_tokenizer(real, transformers_4):
    program = (
        "import sys, transformers; loaded = transformers.AutoTokenizer.from_pretrained(sys.argv[1]);"
        "print(loaded.apply_chat_template([{'role': 'user', 'content': 'Hi'}]), loaded.encode('In 2023'))"
    )
    command = [sys.executable, "-c", program, f"{real.outputs['tokenizer'].path}/pretrained"]
    done = subprocess.run(command, capture_output=True, text=True, env={**os.environ, "PYTHONPATH": transformers_4})
    expected = real.oracle.apply_chat_template(turns(["Hi"]), return_dict=False), real.oracle.encode("In 2023")
    assert done.stdout == "{} {}\n".format(*expected), done.stderr
