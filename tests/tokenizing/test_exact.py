"""Promise 1: the ids are those of a plain `transformers` loop."""

import gzip
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pretok_dagster.building.workspace import Sizes
from pretok_dagster.store.versions import store_of
from pretok_dagster.tokenizing.stored_tokenizer import StoredTokenizer
from tests.project import Project, rows_of
from tests.support import GPT2, SMOL, XLMR, oracle, plain_ids, public_data

ENGINES = {GPT2: "fast", SMOL: "fast", XLMR: "reference"}
IN_THIS_PROCESS = Sizes(inline=10**9)
AWKWARD = [
    "It's   3.14 o'clock\r\n\n\tnaïve nai\u0308ve 日本語 👩\u200d👩\u200d👧",
    "a <|endoftext|> b <|im_end|> c",
    "\x04 a byte that some vocabularies lack",
    " ",
    "x" * 5000,
]


def records_of(folder):
    [file] = public_data(folder).glob("*.json*")
    with (gzip.open if file.suffix == ".gz" else open)(file, "rb") as lines:
        return [json.loads(line) for line in lines]


def ends_of(name):
    return [oracle(name).bos_token_id] if name == XLMR else [], [oracle(name).eos_token_id]


@pytest.mark.parametrize("name", [GPT2, SMOL, pytest.param(XLMR, marks=pytest.mark.slow)])
def test_awkward_text(project, name):
    project.recipe["tokenizer"] = name
    project.source("web", AWKWARD)
    bos, eos = ends_of(name)
    rows = project.mix(["web"], shuffle=False)
    assert [row["input_ids"] for row in rows] == [bos + plain_ids(name, text) + eos for text in AWKWARD]
    assert project.build()["web"].details.shards[0].engine == ENGINES[name]
    assert any("1 byte had no token" in warning for warning in project.warnings) == (name == SMOL)


@pytest.mark.slow
def test_a_special_id_that_transformers_makes_from_plain_text_is_split_up(project):
    project.recipe["tokenizer"] = XLMR
    project.source("web", ["a </s> b"], bos=False, eos=False)
    [row] = project.mix(["web"])
    assert oracle(XLMR).eos_token_id in plain_ids(XLMR, "a </s> b")
    assert oracle(XLMR).decode(row["input_ids"], skip_special_tokens=True) == "a </s> b"
    assert any("turns into its id even in text" in warning for warning in project.warnings)


@pytest.fixture(scope="module", params=[GPT2, SMOL])
def stored(request, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("stored"))
    project.recipe["tokenizer"] = request.param
    project.source("web", ["a"])
    return StoredTokenizer.of(store_of(project.save()), project.build()["tokenizer"])


@given(st.lists(st.lists(st.text(max_size=12) | st.sampled_from([*AWKWARD[:4], "'s", "\n\n", "12"])).map("".join)))
def test_any_text_on_the_fast_engine(stored, texts):
    flat = stored.encoder("fast").encode(texts)
    expected = [plain_ids(stored.tokenizer.name, text) for text in texts]
    assert [flat.at(position).tolist() for position in range(len(texts))] == expected


@pytest.mark.parametrize("name", ENGINES)
@pytest.mark.slow
def test_public_data(project, name):
    project.recipe["tokenizer"] = name
    for source, kind in (("c4", "text"), ("pile", "pile"), ("code-instruct", "prompt_completion")):
        project.recipe["sources"][source] = {"kind": kind, "files": str(public_data(source))}
        project.mixture(f"all-{source}", [source], shuffle=False, columns=["input_ids", "labels", "prefix_cutoff"])
    project.recipe["evals"]["code"] = {"kind": "humaneval", "files": str(public_data("humaneval")), "sequence_len": 300}
    built = project.build(sizes=IN_THIS_PROCESS)
    bos, eos = ends_of(name)

    for source, least in (("c4", 1), ("pile", 129)):
        texts = [record["text"] for record in records_of(source) if len(record["text"]) >= least]
        expected = [bos + plain_ids(name, text) + eos for text in texts]
        assert [row["input_ids"] for row in rows_of(built[f"all-{source}"])] == expected
    if name == XLMR:
        return  # It starts a completion with no space, unlike `transformers`. `test_leading_space.py` has that oracle.

    for row, pair in zip(rows_of(built["all-code-instruct"]), records_of("code-instruct"), strict=True):
        prompt, completion = bos + plain_ids(name, pair["prompt"]), plain_ids(name, pair["completion"]) + eos
        assert tuple(row.values()) == (prompt + completion, [-100] * len(prompt) + completion, len(prompt))

    rows, pad = rows_of(built["code"], "test"), oracle(name).pad_token_id or eos[0]
    assert len(rows) == 164
    for row, item in zip(rows, records_of("humaneval"), strict=True):
        prompt = plain_ids(name, item["prompt"])
        assert row["input_ids"] == (prompt + plain_ids(name, item["canonical_solution"]) + [pad] * 300)[:300]
        assert (row["prefix_cutoff"], row["task_id"]) == (min(len(prompt), 300), item["task_id"])
