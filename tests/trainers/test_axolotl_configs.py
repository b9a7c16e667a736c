"""axolotl's own loader reads each config as it is, and again with the lines that `pretok init --from` prints."""

import pytest
from transformers import AutoTokenizer

from tests.project import rows_of, save_byte_tokenizer
from tests.support import GPT2, ROOT, SMOL, oracle, write_jsonl
from tests.trainers.converted import Converted, chat, columns, load_with, save_base_model

pytestmark = pytest.mark.trainers
NUMBERS = range(4)
SYSTEM = {"role": "system", "content": "Be brief."}
CHATS = [{"messages": [SYSTEM] * (n % 2) + chat(f"{n} + 1?", f"It is {n + 1}.", "Sure?", "Sí, 東京.")} for n in NUMBERS]
ALPACA = [{"instruction": f"Add {n}.", "input": "1, 2" * (n % 2), "output": f"It is {n + 3}."} for n in NUMBERS]
TEXTS = [{"text": text} for text in ("A short text.", "One<|endoftext|>Two <s> three", "word " * 37, "word " * 1100)]
PAIRS = [{"messages": chat(f"{n} + 1?"), "chosen": str(n + 1), "rejected": "No idea."} for n in NUMBERS]
NAMED_TURN = {"messages": [{"role": "user", "content": "Hi", "name": "Ann"}], "chosen": "Yo", "rejected": "No"}
ORCA = [{"system": "Be" * (n % 2), "question": f"{n}?", "chosen": "Yes", "rejected": "No"} for n in NUMBERS]
RATINGS = [{"q": f"{n}?", "completion": "Yes", "label": n % 2 == 0} for n in NUMBERS]
TURNS = {"type": "chat_template"}
OWN_FORMAT = {"format": "<|endoftext|>{instruction} ({input})\n", "no_input_format": "{instruction}\n"}
MARKERS = {"tokens": ["<|im_start|>"], "special_tokens": {"eos_token": "<|im_end|>", "bos_token": "<b>"}}

SEQUENCES = {
    "chatml on GPT-2": (GPT2, CHATS, TURNS, {"chat_template": "chatml"}),
    "chatml with its markers added": (GPT2, CHATS, TURNS, {"chat_template": "chatml", **MARKERS}),
    "the tokenizer's template": (SMOL, CHATS, TURNS, {}),
    "a named template": (
        "bos",
        CHATS,
        TURNS,
        {"chat_template": "llama3", "special_tokens": {"eos_token": "<|eot_id|>"}},
    ),
    "alpaca": (GPT2, ALPACA, {"type": "alpaca"}, {}),
    "alpaca with BOS, all trained": ("bos", ALPACA, {"type": "alpaca"}, {"train_on_inputs": True}),
    "alpaca in chatml": (SMOL, ALPACA, {"type": "alpaca:chatml"}, {}),
    "alpaca_chat": (GPT2, ALPACA, {"type": "alpaca_chat"}, {}),
    "a format of one's own": (GPT2, ALPACA, {"type": OWN_FORMAT}, {}),
    "texts": (GPT2, TEXTS, {"type": "completion"}, {"sequence_len": 16}),
    "texts with BOS": ("bos", TEXTS, {"type": "completion"}, {"sequence_len": 16}),
}
DPO_TURNS = {"type": "chat_template.default"}
KTO = {"rl": "kto", "remove_unused_columns": False}
REPLIES = {
    "dpo": (SMOL, PAIRS, DPO_TURNS, {"rl": "dpo"}),
    "dpo with a named turn": (SMOL, [NAMED_TURN], DPO_TURNS, {"rl": "dpo"}),
    "dpo in chatml on GPT-2": (GPT2, ORCA, {"type": "chatml.intel"}, {"rl": "dpo"}),
    "dpo of text": (GPT2, ORCA, {"type": {"field_prompt": "question", "prompt_format": "Q: {prompt}"}}, {"rl": "dpo"}),
    "kto of text": (GPT2, RATINGS, {"type": {"field_prompt": "q", "prompt_format": "Q: {prompt}"}}, KTO),
}
_REQUIRED = {"micro_batch_size": 1, "gradient_accumulation_steps": 1, "learning_rate": 1e-4, "dataset_num_proc": 1}


@pytest.fixture(scope="module")
def converted(tmp_path_factory):
    root, cases = tmp_path_factory.mktemp("axolotl"), {}
    save_byte_tokenizer(root / "bytes", adds_bos=True)
    tokenizers = {GPT2: oracle(GPT2), SMOL: oracle(SMOL), "bos": AutoTokenizer.from_pretrained(root / "bytes")}
    models = {name: save_base_model(root / "models" / name, tokenizer) for name, tokenizer in tokenizers.items()}
    for number, (name, (model, records, dataset, settings)) in enumerate((SEQUENCES | REPLIES).items()):
        file = write_jsonl(root / str(number) / "data.jsonl", records)
        config = {"base_model": models[model], "datasets": [{"path": str(file), **dataset}], "sequence_len": 512}
        cases[name] = Converted(file.parent, config | _REQUIRED | settings, "--templates", ROOT / ".venv-axolotl")
    configs = [case.folder / name for case in cases.values() for name in ("before.yaml", "after.yaml")]
    load_with("axolotl", "load_axolotl.py", configs)
    return cases


@pytest.mark.parametrize("name", SEQUENCES)
def test_the_recipe_gives_axolotls_own_ids(converted, name):
    case = converted[name]
    ours, theirs = rows_of(case.built["all"]), case.loaded("before")["rows"]
    assert len(theirs) >= 4
    assert columns(ours, "input_ids") == columns(theirs, "input_ids")
    if name != "chatml on GPT-2":
        assert columns(ours, "labels") == columns(theirs, "labels")


def test_a_closing_marker_that_is_not_eos_is_trained_by_pretok_alone_and_that_is_listed(converted):
    case = converted["chatml on GPT-2"]
    ours, theirs = (
        sorted(oracle(GPT2).decode([label for label in row["labels"] if label != -100]) for row in rows)
        for rows in (rows_of(case.built["all"]), case.loaded("before")["rows"])
    )
    assert ours == [f"It is {n + 1}.<|im_end|>Sí, 東京.<|im_end|>" for n in NUMBERS]
    assert not any("im_end" in trained for trained in theirs)
    assert "`eot_tokens`" in case.said


@pytest.mark.parametrize("name", SEQUENCES)
def test_with_the_printed_lines_it_loads_our_rows(converted, name):
    case, wanted = converted[name], ("input_ids", "labels")
    assert columns(case.loaded("after")["rows"], *wanted) == columns(rows_of(case.built["all"]), *wanted)


@pytest.mark.parametrize("name", REPLIES)
def test_with_the_printed_lines_its_trainer_gets_the_same_text_to_tokenize(converted, name):
    wanted = ("completion", "label") if "kto" in name else ("chosen", "rejected")
    before, after = (columns(converted[name].loaded(one)["rows"], "prompt", *wanted) for one in ("before", "after"))
    assert len(after) == len(REPLIES[name][1])
    assert after == before


@pytest.mark.parametrize("name", SEQUENCES | REPLIES)
def test_the_printed_lines_leave_its_vocabulary_as_it_was(converted, name):
    assert converted[name].loaded("after")["added_tokens"] == converted[name].loaded("before")["added_tokens"]
