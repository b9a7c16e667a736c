"""TRL's DPO, KTO, reward and GRPO trainers run the manual's programs on a tiny model."""

import math
from functools import partial

import pytest

from pretok_dagster import open_output
from tests.project import BOS, rows_of
from tests.support import SMOL
from tests.trainers.manual import adopt_recipe, blocks, save_tiny_model, stored_tokenizer

pytestmark = pytest.mark.trainers
_QUICK = {"use_cpu": True, "bf16": False, "report_to": "none", "save_strategy": "no", "logging_steps": 1}
_QUICK |= {"max_steps": 2, "per_device_train_batch_size": 4, "learning_rate": 0.01}
NUMBERS = range(12)


def as_turn(role, text):
    return [{"role": role, "content": text}]


def as_text(role, text):
    return text


@pytest.fixture
def build(project, monkeypatch):
    """The manual's recipe. Gives the manifests, and the names that its programs use."""
    import trl

    monkeypatch.chdir(project.folder)
    for name in ("DPOConfig", "KTOConfig", "RewardConfig"):
        monkeypatch.setattr(trl, name, partial(getattr(trl, name), **_QUICK))
    monkeypatch.setattr(
        trl, "GRPOConfig", partial(trl.GRPOConfig, **_QUICK, num_generations=2, max_completion_length=4)
    )

    def run(shaped, tokenizer="bytes"):
        def asked(number):
            return {"prompt": shaped("user", f"What is {number} + 1?")}

        said = partial(shaped, "assistant")
        pairs = [{**asked(n), "chosen": said(f"It is {n + 1}."), "rejected": said("No idea.")} for n in NUMBERS]
        ratings = [{**asked(n), "completion": said(f"It is {n + n % 2}."), "label": n % 2 == 1} for n in NUMBERS]
        project.write("data/preferences.jsonl", pairs)
        project.write("data/ratings.jsonl", ratings)
        project.write("data/problems.jsonl", [{**asked(n), "answer": n + 1} for n in NUMBERS])
        project.recipe["tokenizer"] = tokenizer
        adopt_recipe(project, "TRL for preferences and RL")
        built = project.build()
        names = {name: built[f"{name}.trl"].path for name in ("dpo", "kto", "grpo")}
        loaded = stored_tokenizer(built)
        return built, {**names, "tokenizer": loaded, "model": save_tiny_model(project.folder / "model", loaded)}

    return run


@pytest.fixture
def trainers(monkeypatch):
    """Every trainer that has trained."""
    from transformers import Trainer

    finished, train = [], Trainer.train

    def watched(self, *args, **kwargs):
        train(self, *args, **kwargs)
        finished.append(self)

    monkeypatch.setattr(Trainer, "train", watched)
    return finished


def steps_of(trainer):
    return [entry for entry in trainer.state.log_history if "loss" in entry]


def ids_of(rows, *columns):
    return sorted([row[name] for name in columns] for row in rows)


@pytest.mark.parametrize("shaped", [as_turn, as_text])
def test_the_stock_trainers_load_the_export_and_make_our_ids(build, trainers, shaped):
    (built, names), asked = build(shaped), []

    def reward(prompts, completions, answer, **_):
        asked.extend(zip(prompts, answer, strict=True))
        return [float(number % 2) for number in range(len(completions))]

    [program] = blocks("TRL for preferences and RL", "python")
    exec(program, {**names, "reward": reward})

    dpo, kto, scorer, _ = trainers
    assert [sum(math.isfinite(step["loss"]) for step in steps_of(trainer)) for trainer in trainers] == [2] * 4
    pairs, columns = rows_of(built["dpo"]), ("prompt_ids", "chosen_ids", "rejected_ids")
    assert ids_of(dpo.train_dataset, *columns) == ids_of(pairs, *columns)
    whole = [[prompt + chosen, prompt + rejected] for prompt, chosen, rejected in ids_of(pairs, *columns)]
    assert ids_of(scorer.train_dataset, "chosen_ids", "rejected_ids") == sorted(whole)
    columns = ("prompt_ids", "completion_ids", "label")
    assert ids_of(kto.train_dataset, *columns) == ids_of(rows_of(built["kto"]), *columns)
    assert len(asked) == 8
    assert all(prompt == shaped("user", f"What is {answer - 1} + 1?") for prompt, answer in asked)


def on_the_raw_file(trainer, config, names, path, order):
    """The stock trainer, on records that pretok never touched, in the order of the mixture."""
    from datasets import load_dataset

    records = load_dataset("json", data_files=path, split="train").select(order)
    return trainer(names["model"], args=config("run"), train_dataset=records, processing_class=names["tokenizer"])


def order_of(built, names, mixture):
    prompts = (names["tokenizer"].decode(row["prompt_ids"]) for row in rows_of(built[mixture]))
    return [int(prompt.partition("What is ")[2].split()[0]) for prompt in prompts]


@pytest.mark.parametrize(("shaped", "tokenizer"), [(as_turn, "bytes"), (as_text, SMOL)])
def test_the_first_losses_from_our_ids_are_the_stock_trainers(build, trainers, shaped, tokenizer):
    import trl

    built, names = build(shaped, tokenizer)
    [program] = blocks("Without tokenizing again", "python")
    exec(program, dict(names))
    order = order_of(built, names, "dpo")
    on_the_raw_file(trl.DPOTrainer, trl.DPOConfig, names, "data/preferences.jsonl", order).train()
    # It shuffles its rows once, which this undoes.
    shuffled = open_output("pretok.yaml", "kto").to_dataset().add_column("at", list(NUMBERS)).shuffle(seed=42)["at"]
    order = [number for _, number in sorted(zip(shuffled, order_of(built, names, "kto"), strict=True))]
    on_the_raw_file(trl.KTOTrainer, trl.KTOConfig, names, "data/ratings.jsonl", order).train()

    # A model starts as its own reference, so any data gives the same first loss. The second tells more.
    for ours, stock in zip(trainers[:2], trainers[2:], strict=True):
        first, second = steps_of(ours)
        assert abs(second["loss"] - first["loss"]) > 0.001
        for name in ("loss", "logps/chosen", "logps/rejected"):
            assert [first[name], second[name]] == pytest.approx([step[name] for step in steps_of(stock)], rel=1e-5)


def test_under_chatml_the_stock_trainer_differs_by_the_newline_after_the_closing_token(build):
    import trl

    built, names = build(as_turn, SMOL)
    stock = on_the_raw_file(trl.DPOTrainer, trl.DPOConfig, names, "data/preferences.jsonl", NUMBERS)
    columns, [closing, newline] = (
        ("prompt_ids", "chosen_ids", "rejected_ids"),
        names["tokenizer"].encode("<|im_end|>\n"),
    )
    ours = ids_of(rows_of(built["dpo"]), *columns)
    assert {reply[-1] for _, *replies in ours for reply in replies} == {closing}
    assert ids_of(stock.train_dataset, *columns) == [[prompt, [*a, newline], [*b, newline]] for prompt, a, b in ours]


def test_tools_reasoning_and_template_variables_reach_the_stock_trainer(project, tmp_path):
    import trl
    from datasets import load_dataset

    template = f"{trl.__path__[0]}/chat_templates/qwen3.jinja"
    tool = {"type": "function", "function": {"name": "add", "parameters": {"type": "object", "properties": {}}}}

    def called(**arguments):
        call = {"type": "function", "function": {"name": "add", "arguments": arguments}}
        return [{"role": "assistant", "content": "", "reasoning_content": "I should add.", "tool_calls": [call]}]

    question, plain = as_turn("user", "What is 1 + 2?"), as_turn("assistant", "3")
    pairs = [
        {"prompt": question, "chosen": called(a=1, b=2), "rejected": called(text="é"), "tools": [tool]},
        {
            "prompt": question,
            "chosen": plain,
            "rejected": as_turn("assistant", "4"),
            "chat_template_kwargs": {"enable_thinking": False},
        },
    ]
    project.recipe["tokenizer"] = {"name": SMOL, "chat_template": template, "add_tokens": ["<think>", "</think>"]}
    project.source("pairs", pairs, "preference")
    project.mixture("dpo", "pairs", shuffle=False, exports=["trl"])
    built = project.build()
    tokenizer = stored_tokenizer(built)
    stock = trl.DPOTrainer(
        save_tiny_model(tmp_path / "model", tokenizer),
        args=trl.DPOConfig(str(tmp_path / "run"), **_QUICK),
        train_dataset=load_dataset(built["dpo.trl"].path, split="train"),
        processing_class=tokenizer,
    )
    rows = rows_of(built["dpo"])
    assert tokenizer.decode(rows[1]["prompt_ids"]).endswith("assistant\n<think>\n\n</think>\n\n")
    # Those last newlines are one token in the prompt alone and two before a reply, so TRL gives them to the reply.
    for theirs, ours, moved in zip(stock.train_dataset, rows, ([], tokenizer.encode("\n") * 2), strict=True):
        assert theirs["prompt_ids"] + moved == ours["prompt_ids"]
        for side in ("chosen_ids", "rejected_ids"):
            assert theirs[side][:-1] == moved + ours[side]


@pytest.mark.parametrize("more", [{}, {"name": "Ann"}], ids=["plain turns", "turns as JSON"])
def test_the_orpo_trainer_trains_on_turns_and_makes_our_ids(project, tmp_path, more):
    from datasets import load_dataset
    from trl.experimental.orpo import ORPOConfig, ORPOTrainer

    replies = {"chosen": as_turn("assistant", "42"), "rejected": as_turn("assistant", "No")}
    pairs = [{"prompt": [{"role": "user", "content": f"{n}?", **more}], **replies} for n in NUMBERS]
    project.recipe["tokenizer"] = {"name": "bytes", "eos_token": "<|end|>"}
    project.source("pairs", pairs, "preference")
    project.mixture("orpo", "pairs", exports=["trl"])
    built = project.build()
    tokenizer = stored_tokenizer(built)
    trainer = ORPOTrainer(
        save_tiny_model(tmp_path / "model", tokenizer),
        args=ORPOConfig(str(tmp_path / "run"), **_QUICK),
        train_dataset=load_dataset(built["orpo.trl"].path, split="train"),
        processing_class=tokenizer,
    )
    trainer.train()
    assert sum(math.isfinite(step["loss"]) for step in steps_of(trainer)) == 2
    # It puts BOS first, whatever the template does.
    for side in ("chosen", "rejected"):
        ours = [[[BOS, *row["prompt_ids"], *row[f"{side}_ids"]]] for row in rows_of(built["orpo"])]
        assert ids_of(trainer.train_dataset, f"{side}_input_ids") == sorted(ours)
