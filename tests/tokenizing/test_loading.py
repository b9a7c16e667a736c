"""What `transformers` makes of a tokenizer's files, and what it gets back from the store."""

import functools
import json
from pathlib import Path

import pytest
import tokenizers
from tokenizers import pre_tokenizers

from pretok_dagster import RecipeError
from pretok_dagster.tokenizing import resolving
from tests.project import EOS
from tests.support import GPT2, SMOL, plain_ids, write_jsonl
from tests.tokenizing.helpers import edit_tokenizer, verified

TWENTY = 256


def save_as_gpt2_class(project):
    """Its file keeps digits apart. GPT-2's class drops that rule, and so merges `2` and `0`."""
    saved = json.loads((project.folder / "bytes/tokenizer.json").read_text())
    vocab = {**saved["model"]["vocab"], "20": TWENTY, "<|endoftext|>": EOS}
    backend = tokenizers.Tokenizer(tokenizers.models.BPE(vocab, [("2", "0")]))
    backend.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.Digits(True), pre_tokenizers.ByteLevel(False)])
    backend.add_special_tokens(["<|endoftext|>"])
    write_jsonl(project.folder / "digits/tokenizer_config.json", [{"tokenizer_class": "GPT2Tokenizer"}])
    backend.save(str(project.folder / "digits/tokenizer.json"))


def test_a_changed_pre_tokenizer_is_told_and_the_file_can_be_taken_as_it_is(project):
    save_as_gpt2_class(project)
    project.source("web", ["20"])
    project.recipe["tokenizer"] = "digits"
    assert project.mix(["web"])[0]["input_ids"] == [TWENTY, EOS]
    at_first = project.warnings
    [notice] = project.build()["tokenizer"].warnings
    assert "'in 2023' is [105, 110, 32, 256, 50, 51], but [105, 110, 32, 50, 48, 50, 51] by tokenizer.json" in notice
    assert "`backend: file`" in notice
    assert (at_first, project.warnings) == ([f"the tokenizer: {notice}"], [])

    project.recipe["tokenizer"] = {"name": "digits", "backend": "file"}
    assert project.mix(["web"])[0]["input_ids"] == [*b"20", EOS]
    assert project.warnings == []
    assert verified(project, "web") == 1


@pytest.mark.slow
def test_smollm2_by_its_file_and_by_transformers(project):
    from huggingface_hub import hf_hub_download

    text = "x =  1\n\n2"
    by_file = tokenizers.Tokenizer.from_file(hf_hub_download(SMOL, "tokenizer.json")).encode(text).ids
    assert by_file != plain_ids(SMOL, text)
    project.source("web", [text], eos=False)
    for backend, expected, notices in (("transformers", plain_ids(SMOL, text), 1), ("file", by_file, 0)):
        project.recipe["tokenizer"] = {"name": SMOL, "backend": backend}
        assert project.mix(["web"])[0]["input_ids"] == expected
        assert len(project.warnings) == notices


def test_a_class_that_keeps_the_files_rules_gets_no_notice(project):
    project.recipe["tokenizer"] = GPT2
    project.source("web", ["a"])
    assert project.build()["tokenizer"].warnings == []


def test_backend_file_needs_the_file(project):
    save_as_gpt2_class(project)
    (path := project.folder / "digits/tokenizer.json").with_name("merges.txt").write_text("2 0\n")
    path.with_name("vocab.json").write_text(json.dumps(json.loads(path.read_text())["model"]["vocab"]))
    path.unlink()
    project.source("web", ["a"])
    project.recipe["tokenizer"] = {"name": "digits", "backend": "file"}
    with pytest.raises(RecipeError, match=r"tokenizer\.json"):
        project.build()


def test_update_loads_the_tokenizer_anew_and_later_builds_keep_to_that(project, monkeypatch):
    monkeypatch.setattr("pretok_dagster.steps.tokenizer.begin_in_subprocess", functools.partial)
    project.source("web", ["Ab"])
    first = project.build()["tokenizer"]
    assert project.build(update=True)["tokenizer"].version == first.version

    as_installed = resolving.load_pretrained

    def as_another_release(*arguments):
        loaded = as_installed(*arguments)
        loaded.backend_tokenizer.normalizer = tokenizers.normalizers.Lowercase()
        return loaded

    monkeypatch.setattr(resolving, "load_pretrained", as_another_release)
    assert project.mix(["web"])[0]["input_ids"] == [*b"Ab", EOS]
    second = project.build(update=True)["tokenizer"]
    assert second.key != first.key
    project.recipe["tokenizer"] = {"name": "bytes", "add_tokens": ["<x>"]}
    project.build()
    project.recipe["tokenizer"] = "bytes"
    assert project.build()["tokenizer"].version == second.version
    assert project.mix(["web"])[0]["input_ids"] == [*b"ab", EOS]


def test_a_tekken_file_does_not_displace_tokenizer_json(project, monkeypatch):
    monkeypatch.setattr("transformers.integrations.mistral.tokenizer.is_mistral_common_available", lambda: True)
    edit_tokenizer(project, lambda backend: backend.add_tokens(["<mine>"]))
    write_jsonl(project.folder / "bytes/config.json", [{"model_type": "mistral"}])
    write_jsonl(project.folder / "bytes/tekken.json", [{}])
    project.source("web", ["a<mine>"])
    assert project.mix(["web"])[0]["input_ids"] == [97, 260, EOS]


def test_the_stored_config_is_in_words_that_transformers_4_knows(project):
    (project.folder / "chat.jinja").write_text("{% for m in messages %}<turn>{{ m.content }}{% endfor %}")
    project.recipe["tokenizer"] = {"name": "bytes", "add_tokens": ["<turn>"], "chat_template": "chat.jinja"}
    project.source("web", ["a"])
    folder = Path(project.build()["tokenizer"].path, "pretrained")
    config = json.loads((folder / "tokenizer_config.json").read_text())
    assert (config["tokenizer_class"], config["additional_special_tokens"]) == ("PreTrainedTokenizerFast", ["<turn>"])
    assert "extra_special_tokens" not in config
    assert "<turn>" in resolving.load_pretrained(str(folder)).all_special_tokens
