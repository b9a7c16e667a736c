"""LLaMA-Factory's own loader reads each config as it is, and again with the lines that `pretok init --from` prints."""

import json

import pytest
import yaml
from transformers import AutoTokenizer

from tests.project import Project, rows_of, save_byte_tokenizer
from tests.support import GPT2, SMOL, oracle, write_jsonl
from tests.trainers.converted import Converted, chat, columns, load_with, save_base_model
from tests.trainers.manual import blocks, stored_tokenizer

pytestmark = pytest.mark.trainers
NUMBERS = range(4)
ALPACA = [{"instruction": f"Add <x> {n}.", "input": "1, 2" * (n % 2), "output": f"<y> is {n}."} for n in NUMBERS]
CHATS = [{"talk": chat(f"{n} + 1?", f"It is {n + 1}.", "Sure?", "Sí, 東京."), "rule": "Be" * (n % 2)} for n in NUMBERS]
TAGS = {"role_tag": "role", "content_tag": "content", "user_tag": "user", "assistant_tag": "assistant"}
SHAREGPT = {"formatting": "sharegpt", "columns": {"messages": "talk", "system": "rule"}, "tags": TAGS}
TEXTS = [{"text": text} for text in ("Short.", "One<|endoftext|>Two", "word " * 37, "Ends")]
TEXT = {"columns": {"prompt": "text"}}
CHATML, UNPACKED = {"template": "chatml"}, {"stage": "pt", "packing": False, "cutoff_len": 16}

CHAT_CASES = {
    "chatml on GPT-2": (GPT2, ALPACA, {}, CHATML),
    "chatml after tokens of its own": (GPT2, ALPACA, {}, {**CHATML, "add_special_tokens": "<y>", "add_tokens": "<x>"}),
    "chatml with its markers": (SMOL, CHATS, SHAREGPT, CHATML),
}
CASES = CHAT_CASES | {
    "pretraining": (GPT2, TEXTS, TEXT, UNPACKED),
    "pretraining with BOS": ("bos", TEXTS, TEXT, UNPACKED),
    "pretraining with a template's EOS": (GPT2, TEXTS, TEXT, UNPACKED | CHATML),
}
_REQUIRED = {"dataset": "mine", "output_dir": "run", "do_train": True, "use_cpu": True, "report_to": "none"}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("llamafactory")


@pytest.fixture(scope="module")
def models(root):
    save_byte_tokenizer(root / "bytes", adds_bos=True)
    tokenizers = {GPT2: oracle(GPT2), SMOL: oracle(SMOL), "bos": AutoTokenizer.from_pretrained(root / "bytes")}
    return {name: save_base_model(root / "models" / name, tokenizer) for name, tokenizer in tokenizers.items()}


@pytest.fixture(scope="module")
def handwritten(root, models):
    """The manual's recipe with added tokens, and a config with the manual's settings for it."""
    project = Project(root / "handwritten")
    [recipe], [settings] = blocks("Added tokens", "yaml"), blocks("Added tokens", "yml")
    project.recipe["tokenizer"] = yaml.safe_load(recipe)["tokenizer"]
    project.source("web", ["<gene>"])
    project.mixture("sft", "web", exports=["llamafactory"])
    built = project.build()
    config = {**_REQUIRED, **CHATML, "model_name_or_path": models[GPT2], **yaml.safe_load(settings)}
    config["tokenized_path"] = built["sft.llamafactory"].path
    (path := project.folder / "train.yaml").write_text(yaml.safe_dump(config))
    return built, path


@pytest.fixture(scope="module")
def converted(root, models, handwritten):
    cases = {}
    for number, (name, (model, records, dataset, settings)) in enumerate(CASES.items()):
        folder = write_jsonl(root / str(number) / "data/mine.jsonl", records).parents[1]
        write_jsonl(folder / "data/dataset_info.json", [{"mine": {"file_name": "mine.jsonl", **dataset}}])
        cases[name] = Converted(folder, {"model_name_or_path": models[model], **_REQUIRED, **settings})
    configs = [case.folder / name for case in cases.values() for name in ("before.yaml", "after.yaml")]
    load_with("llamafactory", "load_llamafactory.py", [*configs, handwritten[1]])
    return cases


@pytest.mark.parametrize("name", [name for name in CASES if name != "pretraining with BOS"])
def test_the_recipe_gives_llamafactorys_own_ids(converted, name):
    case = converted[name]
    assert len(theirs := case.loaded("before")["rows"]) == 4
    assert columns(rows_of(case.built["all"]), "input_ids") == columns(theirs, "input_ids")


def test_a_bos_that_it_leaves_out_is_listed_with_the_key_that_gives_its_ids(converted):
    case = converted["pretraining with BOS"]
    assert "`bos: false` on the sources gives its ids" in case.said
    case.project.recipe["sources"]["mine"]["bos"] = False
    ours = rows_of(case.project.build()["all"])
    assert columns(ours, "input_ids") == columns(case.loaded("before")["rows"], "input_ids")


@pytest.mark.parametrize("name", CHAT_CASES)
def test_the_labels_differ_by_the_line_break_that_is_listed(converted, name):
    case = converted[name]
    tokenizer = stored_tokenizer(case.built)
    ours, theirs = (
        sorted(tokenizer.decode([label for label in row["labels"] if label != -100]) for row in rows)
        for rows in (rows_of(case.built["all"]), case.loaded("before")["rows"])
    )
    assert [trained.replace("<|im_end|>", "<|im_end|>\n") for trained in ours] == theirs
    assert "also trains the line break" in case.said


@pytest.mark.parametrize("name", CASES)
def test_with_the_printed_lines_it_loads_our_rows_and_reads_each_id_as_we_do(converted, name):
    case, wanted = converted[name], ("input_ids", "labels")
    assert columns(case.loaded("after")["rows"], *wanted) == columns(rows_of(case.built["all"]), *wanted)
    assert case.loaded("after")["added_tokens"] == stored_tokenizer(case.built).get_added_vocab()


def test_the_manuals_setting_gives_added_tokens_the_ids_of_a_handwritten_recipe(converted, handwritten):
    built, config = handwritten
    theirs = json.loads(config.with_suffix(".json").read_text())["added_tokens"]
    assert theirs == stored_tokenizer(built).get_added_vocab()
    assert [theirs[token] for token in ("<|im_start|>", "<|im_end|>", "<gene>")] == [50257, 50258, 50259]
