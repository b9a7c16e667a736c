"""`pretok init --from` on axolotl's and LLaMA-Factory's training configs."""

import json

import pytest
import yaml

from pretok_dagster import PretokError, load_recipe
from tests.cli.guessing import CHAT, CHAT_ROW, built, built_rows, init
from tests.project import rows_of, texts_of
from tests.reading.stand_in_hub import StandInHub

ASK, GOOD = CHAT
BAD = {"role": "assistant", "content": "No"}
ASKED = "^user:Hi$^assistant:"
PAIR = [(ASKED, "Yo$", "No$")]
SIDES = {"chosen": "Yo", "rejected": "No"}
ALPACA = [{"instruction": "Add", "input": "1, 2", "output": "3"}, {"instruction": "Hi", "input": "", "output": "Yo"}]


@pytest.fixture(autouse=True)
def in_the_project(project, monkeypatch):
    monkeypatch.chdir(project.folder)


def converted(project, config, *options):
    (project.folder / "train.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
    project.said = init("--from", "train.yaml", *options).output
    assert load_recipe(project.path)
    project.recipe = yaml.safe_load(project.path.read_text("utf-8"))
    return project.recipe


def axolotl(project, records, dataset, **settings):
    project.write("data/a.jsonl", records)
    return converted(project, {"base_model": "bytes", "datasets": [{"path": "data/a.jsonl", **dataset}], **settings})


def llamafactory(project, records, dataset, **settings):
    project.write("data/a.jsonl", records)
    (project.folder / "data/dataset_info.json").write_text(json.dumps({"mine": {"file_name": "a.jsonl", **dataset}}))
    return converted(project, {"model_name_or_path": "bytes", "dataset": "mine", **settings})


def rows(project):
    kinds = {source["kind"] for source in project.recipe["sources"].values()}
    return built_rows(project) if kinds & {"preference", "feedback", "prompt"} else built(project)


OPENING = "Below is an instruction that describes a task"
CLOSING = ". Write a response that appropriately completes the request.\n\n### Instruction:\n"
AXOLOTL = {
    "alpaca": (
        ALPACA,
        {"type": "alpaca"},
        {},
        [
            (
                f"{OPENING}, paired with an input that provides further context{CLOSING}Add\n\n### Input:\n1, 2\n\n"
                "### Response:\n3$",
                "3$",
            ),
            (f"{OPENING}{CLOSING}Hi\n\n### Response:\nYo$", "Yo$"),
        ],
    ),
    "a format of one's own": (
        [{"q": "Hi", "a": "Yo"}, {"q": "Add", "input": "1", "a": "1", "system": "Sum"}],
        {
            "type": {
                "field_instruction": "q",
                "field_output": "a",
                "system_prompt": "Be {{",
                "system_format": "{system}|",
                "format": "{{{instruction}}}({input})",
                "no_input_format": "{instruction}?",
            }
        },
        {},
        [("Be {{|Hi?Yo$", "Yo$"), ("Sum|{Add}(1)1$", "1$")],
    ),
    "turns with roles of their own": (
        [{"talk": [{"from": "me", "value": "Hi"}, {"from": "gpt", "value": "Yo"}]}] * 4,
        {
            "type": "chat_template",
            "field_messages": "talk",
            "split": "train[:25%]",
            "message_property_mappings": {"role": "from", "content": "value"},
            "roles": {"user": ["me", "human"]},
        },
        {},
        [CHAT_ROW],
    ),
    "training on inputs": (
        [{"messages": CHAT}],
        {"type": "chat_template"},
        {"train_on_inputs": True},
        [(CHAT_ROW[0],) * 2],
    ),
    "a template of one's own": (
        [{"messages": CHAT}],
        {"type": "chat_template"},
        {
            "chat_template_jinja": "{% for m in messages %}<|start|>{{ mark }}{{ m.content }}<|end|>{% endfor %}"
            "{% if add_generation_prompt %}<|start|>{{ mark }}{% endif %}",
            "chat_template_kwargs": {"mark": "no"},
        },
        [("^noHi$^noYo$", "Yo$")],
    ),
    "text": (
        [{"body": "ab"}] * 2,
        {"type": "completion", "field": "body"},
        {"dataset_exact_deduplication": True},
        [("ab$",) * 2],
    ),
    "tokens": ([{"input_ids": [97, 98], "labels": [-100, 98]}], {"type": None}, {}, [("ab", "b")]),
    "dpo": (
        [{"talk": [ASK], "good": GOOD, "bad": BAD}],
        {"type": "chat_template.default", "field_messages": "talk", "field_chosen": "good", "field_rejected": "bad"},
        {"rl": "dpo"},
        PAIR,
    ),
    "orpo": (
        [{"prompt": "Hi", "chosen": CHAT, "rejected": [ASK, BAD]}],
        {"type": "chat_template.argilla"},
        {"rl": "orpo"},
        PAIR,
    ),
    "dpo in chatml": (
        [{"question": "Hi", **SIDES}],
        {"type": "chatml.default"},
        {"rl": "dpo"},
        [("<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n", "Yo<|im_end|>", "No<|im_end|>")],
    ),
    "a reward model": (
        [{"system": "", "input": "Hi", **SIDES}],
        {"type": "bradley_terry.chat_template"},
        {"reward_model": True},
        PAIR,
    ),
    "kto": (
        [{"system": "Be", "q": "Hi", "completion": "No", "ok": False}],
        {"type": {"field_prompt": "q", "field_label": "ok", "prompt_format": "{system}: {prompt} "}},
        {"rl": "kto"},
        [("Be: Hi ", "No$", False)],
    ),
    "grpo": ([{"prompt": [ASK]}], {}, {"rl": "grpo"}, [(ASKED,)]),
}
SHAREGPT = {"formatting": "sharegpt", "tags": {"role_tag": "role", "content_tag": "content", "user_tag": "me"}}
LLAMAFACTORY = {
    "alpaca": (
        [*ALPACA, {"instruction": "Bye", "output": "Ta", "system": "unread"}, ALPACA[0]],
        {},
        {"max_samples": 3},
        [("^user:Add\n1, 2$^assistant:3$", "3$"), ("^user:Bye$^assistant:Ta$", "Ta$"), CHAT_ROW],
    ),
    "columns of one's own": (
        [{"q": "Hi", "input": "unread", "a": "Yo", "s": "Be", "h": [["Hi", "No"]]}],
        {"columns": {"prompt": "q", "response": "a", "system": "s", "history": "h"}},
        {"mask_history": True},
        [(f"^system:Be${ASKED}No${ASKED}Yo$", "Yo$")],
    ),
    "sharegpt": (
        [{"talk": [{"role": "me", "content": "Hi"}, GOOD]}],
        {**SHAREGPT, "columns": {"messages": "talk"}},
        {"cutoff_len": 21},
        [(f"{ASKED}Y", "Y")],
    ),
    "pretraining": (
        [{"t": "abcde"}],
        {"columns": {"prompt": "t"}},
        {"stage": "pt", "cutoff_len": 3},
        [("abc",) * 2, ("de$",) * 2],
    ),
    "dpo": (
        [{"talk": [ASK], "chosen": GOOD, "rejected": BAD}],
        {**SHAREGPT, "ranking": True, "columns": {"messages": "talk", "chosen": "chosen", "rejected": "rejected"}},
        {"stage": "dpo"},
        PAIR,
    ),
    "a reward model": (
        [{"q": "Hi", **SIDES}],
        {"ranking": True, "columns": {"prompt": "q", "query": "input", "chosen": "chosen", "rejected": "rejected"}},
        {"stage": "rm"},
        PAIR,
    ),
    "kto": (
        [{"talk": [ASK, BAD], "ok": False}],
        {**SHAREGPT, "columns": {"messages": "talk", "kto_tag": "ok"}},
        {"stage": "kto"},
        [(ASKED, "No$", False)],
    ),
}


@pytest.mark.parametrize(
    ("trainer", "case"),
    [
        *(pytest.param(axolotl, case, id=f"axolotl: {name}") for name, case in AXOLOTL.items()),
        *(pytest.param(llamafactory, case, id=f"llamafactory: {name}") for name, case in LLAMAFACTORY.items()),
    ],
)
def test_the_recipe_builds_what_the_config_describes(project, trainer, case):
    records, dataset, settings, expected = case
    trainer(project, records, dataset, **settings)
    assert "Warning" not in project.said
    assert rows(project) == expected


def test_axolotls_hub_datasets_and_what_is_left(project):
    datasets = [
        {
            "path": "me/chats",
            "name": ["en", "de"],
            "split": "train_sft[:100]",
            "revision": "v1",
            "type": "chat_template",
        },
        {"path": "me/web", "data_files": ["a/0.jsonl"], "type": "completion", "weight": 0.25, "odd": 1},
        {"path": "me/rest", "split": "train[90%:]", "type": "completion"},
    ]
    config = {
        "base_model": "me/model",
        "revision_of_model": "main",
        "chat_template": "llama3",
        "datasets": datasets,
        "test_datasets": [{"path": "me/web", "split": split, "type": "completion"} for split in ("test", "train")],
        "special_tokens": {"pad_token": "<pad>", "bos_token": "<b>"},
        "tokens": ["<x>"],
        "min_sample_len": 8,
        "sequence_len": 4096,
        "excess_length_strategy": "raise",
        "val_set_size": "5e-2",
        "learning_rate": 0.1,
    }
    recipe = converted(project, config, "--tokenizer", "bytes")
    assert recipe["tokenizer"] == {"name": "bytes", "pad_token": "<pad>", "add_tokens": ["<b>", "<pad>", "<x>"]}
    hub = {"dataset": "me/chats", "split": "train_sft", "revision": "v1"}
    assert {source.pop("special_token_text") for source in recipe["sources"].values()} == {"parse"}
    text = {"text": "text", "max_document_tokens": 64 * 4096}
    assert recipe["sources"] == {
        "chats_en": {"kind": "chat", "hub": {**hub, "config": "en"}, "messages": "messages", "take": 100},
        "chats_de": {"kind": "chat", "hub": {**hub, "config": "de"}, "messages": "messages", "take": 100},
        "web": {"kind": "text", "files": "hf://datasets/me/web/a/0.jsonl", **text, "take": "25%"},
        "web_2": {"kind": "text", "hub": {"dataset": "me/web", "split": "test"}, **text},
    }
    assert recipe["mixtures"] == {
        "all": {"sources": list(recipe["sources"]), "sequence_len": 4096, "overlong": "fail", "validation": 0.05}
    }
    left = [
        line.split("`")[1] for line in project.said.partition("Not carried over:\n")[2].split("\n\n")[0].split("\n")
    ]
    assert left == [
        *("special_tokens.bos_token: <b>", "eot_tokens", "datasets[1].weight: 0.25", "datasets[1].odd"),
        *(
            "datasets[2].split: train[90%:]",
            "test_datasets[1].split: train",
            "chat_template: llama3",
            "min_sample_len: 8",
        ),
    ]
    assert "`chat_template: llama3` (train.yaml, line 3)" in project.said
    assert all(setting in project.path.read_text() for setting in left)
    lines = yaml.safe_load(project.said.partition("and set:\n")[2].partition("Warning")[0])
    assert lines["datasets"] == [{"path": "FOLDER", "split": "train", "type": None}]
    assert (lines["test_datasets"][0]["split"], lines["val_set_size"], lines["sequence_len"]) == ("validation", 0, 4096)


@pytest.mark.parametrize(
    ("given", "package"),
    [
        ("x", "x/src/axolotl"),
        ("x", "x/lib/python3.12/site-packages/axolotl"),
        ("x/utils/chat_templates/templates", "x"),
    ],
)
def test_a_named_template_is_copied_from_the_path_that_is_given(project, given, package):
    (folder := project.folder / package / "utils/chat_templates/templates").mkdir(parents=True)
    (folder / "mine.jinja").write_text(
        "{% for m in messages %}<|start|>{{ m.content }}<|end|>{% endfor %}{{ '<|start|>' if add_generation_prompt }}"
    )
    project.write("a.jsonl", [{"messages": CHAT}])
    config = {"base_model": "bytes", "datasets": [{"path": "a.jsonl", "type": "chat_template"}]}
    with pytest.raises(PretokError, match=r"`chat_template: yours` \(train.yaml, line 5\). There is no yours.jinja"):
        converted(project, {**config, "chat_template": "yours"}, "--templates", given)
    converted(project, {**config, "chat_template": "mine"}, "--templates", given)
    assert built(project) == [("^Hi$^Yo$", "Yo$")]


def test_templates_is_refused_where_it_would_do_nothing(project):
    project.write("a.jsonl", ["ab"])
    (project.folder / "c.yaml").write_text("model_name_or_path: bytes")
    for arguments in ([], ["--from", "a.jsonl"], ["--from", "c.yaml"]):
        with pytest.raises(PretokError, match="--templates goes with"):
            init(*arguments, "--templates", ".")


def ids(project):
    return [row["input_ids"] for row in rows_of(project.build()["all"])]


def test_axolotls_chatml_adds_no_token(project):
    recipe = axolotl(project, [{"messages": CHAT}], {"type": "chat_template"}, chat_template="chatml")
    assert "add_tokens" not in recipe["tokenizer"]
    assert ids(project) == [[*b"<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\nYo<|im_end|>\n"]]


def test_new_tokens_get_their_ids_in_axolotls_order(project):
    special = {"additional_special_tokens": ["<a>"], "unk_token": "<u>", "eos_token": "<e>", "bos_token": "<b>"}
    axolotl(project, ["<b><u><t><a>"], {"type": "completion"}, tokens=["<t>"], special_tokens=special)
    assert ids(project) == [[260, 262, 263, 264, 261]]


def test_llamafactorys_chatml_adds_its_closing_marker_first(project):
    llamafactory(project, ALPACA[1:], {}, template="chatml", add_tokens="<t>")
    end, start = 261, 262
    assert ids(project) == [[start, *b"user\nHi", end, 10, start, *b"assistant\nYo", end, 10]]


def test_llamafactorys_pretraining_has_the_templates_eos_and_the_cut(project):
    settings = {"stage": "pt", "packing": False, "cutoff_len": 3, "template": "chatml"}
    llamafactory(project, ["abcde", "f"], {"columns": {"prompt": "text"}}, **settings)
    assert sorted(ids(project)) == [[*b"abc"], [*b"f", 260]]
    assert "`template" not in project.said


def test_llamafactorys_pretraining_lists_another_templates_eos_and_its_joining(project):
    llamafactory(project, ["a"], {"columns": {"prompt": "text"}}, stage="pt", template="llama3")
    assert "`template: llama3` (train.yaml, line 4). Texts end with the tokenizer's own EOS" in project.said
    assert "`stage: pt` (train.yaml, line 3). pretok joins all the texts" in project.said


def test_a_folder_on_the_hub_gives_only_the_split_that_llamafactory_loads(project):
    names = ("en/train", "en/validation", "en/test", "de/train", "train")
    entry = {"hf_hub_url": "acme/notes", "columns": {"prompt": "text"}}
    info = {name: {**entry, "folder": name} for name in ("en", "de")}
    info["held"] = {**info["en"], "split": "validation"}
    project.write("data/dataset_info.json", [info])
    config = {"model_name_or_path": "bytes", "dataset": "en,de", "eval_dataset": "held"}
    converted(project, {**config, "stage": "pt", "packing": False})
    with StandInHub() as hub:
        hub.push("acme/notes", {f"{name}.jsonl": json.dumps({"text": name}).encode() for name in names})
        project.recipe["storage_options"] = hub.storage_options
        mixture = project.build()["all"]
    assert {split: sorted(texts_of(rows_of(mixture, split))) for split in mixture.splits} == {
        "train": ["de/train$", "en/train$"],
        "validation": ["en/validation$"],
    }


def test_llamafactory_interleaves_and_evaluates(project):
    for name, count in (("a", 6), ("b", 6), ("held", 1)):
        project.write(f"sets/{name}.jsonl", [{"instruction": f"{name}{at}", "output": name} for at in range(count)])
    info = {name: {"file_name": f"{name}.jsonl"} for name in ("a", "b", "held")}
    info["pictures"] = {"file_name": "a.jsonl", "columns": {"images": "images"}}
    (project.folder / "sets/dataset_info.json").write_text(json.dumps(info))
    config = {
        "model_name_or_path": "bytes",
        "dataset_dir": "sets",
        "dataset": "a, pictures,b",
        "eval_dataset": "held",
        "mix_strategy": "interleave_under",
        "interleave_probs": "0.6,0.2,0.2",
        "hf_hub_token": "hunter2",
    }
    converted(project, config)
    assert sorted(labels for _, labels in built(project)) == ["a$"] * 6 + ["b$"] * 2
    assert [labels for _, labels in built(project, "validation")] == ["held$"]
    assert "`pictures.columns.images: images` (dataset_info.json). Only text" in project.said
    assert "--export llamafactory\n  dataset: pretok" in project.said
    assert "eval_dataset: pretok" in project.said
    assert "hunter2" not in project.said


def test_llamafactorys_v1_config_from_another_folder(project, monkeypatch):
    project.write("data/a.jsonl", ALPACA)
    (project.folder / "data/sets.yaml").write_text(
        "mine: {path: data/a.jsonl, source: local, converter: alpaca, size: 1}"
    )
    (project.folder / "examples").mkdir()
    (project.folder / "examples/v1.yaml").write_text("model: bytes\ntrain_dataset: data/sets.yaml\n")
    monkeypatch.chdir(project.folder / "examples")
    init("..", "--from", "v1.yaml")
    project.save = lambda: load_recipe(project.path)
    assert built(project) == [("^user:Add1, 2$^assistant:3$", "3$")]


def test_what_a_build_would_meet_is_told_and_a_signature_is_kept_out(project):
    project.write("a.jsonl", [{"messages": CHAT}] * 30 + [{"messages": [ASK]}])
    paths = ["a.jsonl", "./gone.jsonl", "http://127.0.0.1:9/a.jsonl?sig=hunter2"]
    config = {"base_model": "bytes", "datasets": [{"path": path, "type": "chat_template"} for path in paths]}
    (project.folder / "train.yml").write_text(yaml.safe_dump(config))
    said = init("--from", "train.yml").output
    for warning in (
        "`on_bad_row: skip`. The first is a.jsonl, line 31",
        "Nothing is at ./gone.jsonl",
        "set DATA_QUERY",
    ):
        assert warning in said
    assert "hunter2" not in said + project.path.read_text()


ALIASES = "a0: &a0 [x]\n" + "".join(f"a{at + 1}: &a{at + 1} [{f'*a{at},' * 9}]\n" for at in range(9))


@pytest.mark.parametrize(
    ("config", "said"),
    [
        ("base_model: m\ndatasets:\n- path: a/b\n  type: my.py", r"`datasets\[0\].type: my.py` \(c.yaml, line 4\)"),
        ("base_model: m\nrl: ebft", "`rl: ebft`"),
        ("base_model: m\ndatasets: 3", "`datasets: 3`.*Expected a list"),
        ("base_model: m\ndatasets: [{path: a/b, split: test}]", "would hold out a split of this name"),
        (
            "base_model: m\ndatasets: [{path: a/b, type: chat_template, message_field_role: who}]",
            "message_field_role: who",
        ),
        ("base_model: m\ndatasets: [{path: a/b, type: {format: '{x}'}}]", r"type.format: \{x\}"),
        ("base_model: m\ndatasets: [a/b]\nsequence_len: long", "`sequence_len: long`"),
        ("model_name_or_path: m\nstage: ppo", "`stage: ppo`"),
        ("model_name_or_path: m", "`dataset`.*no data to train on"),
        ("model_name_or_path: m\ndataset: a\ndataset_dir: nowhere", "no nowhere/dataset_info.json"),
        ("tokenizer: gpt2", "no training config"),
        ("a: 1\nb: [", "line 2: not valid YAML"),
        ("base_model: !!python/name:os.system", "not valid YAML"),
        (ALIASES, "too large"),
    ],
)
def test_what_cannot_be_converted_is_named_and_nothing_is_written(project, config, said):
    (project.folder / "c.yaml").write_text(config)
    with pytest.raises(PretokError, match=said):
        init("--from", "c.yaml")
    assert not project.path.exists()


@pytest.mark.parametrize(("packing", "stage"), [(True, "pt"), (False, "sft")])
def test_rows_of_several_lengths_go_to_the_stage_that_pads_labels(project, packing, stage):
    llamafactory(project, [{"t": "abcde"}], {"columns": {"prompt": "t"}}, stage="pt", packing=packing)
    assert f"  stage: {stage}\n" in project.said
