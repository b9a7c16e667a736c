"""A store of the first release. Later ones must open it, and reuse what was not mended. Never rebuild it."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from pretok_dagster import build, open_output
from tests.project import END, EOS, START, pretok, rows_of, snapshot, texts_of
from tests.support import ROOT


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(ROOT / "tests/fixtures/format-1", tmp_path / "copy")


def test_a_build_gives_the_same_rows_and_changes_no_published_file(folder):
    before = snapshot(folder / "store")
    rows = {name: list(open_output(folder, name)) for name in ("sft", "pretrain", "quiz")}
    old_path = open_output(folder, "pretrain").path
    build(folder)
    after = snapshot(folder / "store")
    assert all(after[path] == kept for path, kept in before.items() if path.name != "current.json")
    assert {name: list(open_output(folder, name)) for name in rows} == rows
    assert list(open_output(old_path)) == rows["pretrain"]
    assert "No damage found" in pretok("verify", cwd=folder).stdout


def test_its_outputs_open_with_their_rows(folder):
    recipe = folder / "pretok.yaml"
    [packed] = open_output(recipe, "sft")
    chat = [START, *b"user:u", END, START, *b"assistant:v", END]
    assert list(packed["input_ids"]) == [*chat, *b"pq", EOS, 1, 2, 3]
    assert [label for label in packed["labels"] if label != -100] == [*b"v", END, *b"q", EOS, 2, 3]
    assert texts_of(open_output(recipe, "pretrain")) == ["abc$", "defg"]
    assert texts_of(open_output(recipe, "pretrain", split="validation")) == ["xyz$"]
    assert texts_of(open_output(recipe, "quiz")) == ["how ma"]


@pytest.mark.slow
def test_new_outputs_are_made_beside_its_own(folder):
    recipe = folder / "pretok.yaml"
    recipe.write_text(recipe.read_text().replace("sequence_len: 4", "sequence_len: 3"))
    shutil.rmtree(folder / "store/kept/sft.olmo")
    result = build(folder)
    assert texts_of(rows_of(result.outputs["pretrain"])) == ["abc", "$de", "fg$"]
    [tokens] = Path(result.outputs["pretrain.megatron"].path).glob("train/*.bin")
    assert np.fromfile(tokens, np.uint16).tolist() == [*b"abc", EOS, *b"defg", EOS]
    assert result.outputs["sft.olmo"].tokens == 27


def test_it_opens_with_no_name_and_nothing_is_written(folder):
    recipe = folder / "kept.yaml"
    recipe.write_text((folder / "pretok.yaml").read_text().replace("name: kept", "store: ../shared"))
    (folder / "store").rename(folder.parent / "shared")
    before = snapshot(folder.parent)
    assert texts_of(open_output(recipe, "pretrain")) == ["abc$", "defg"]
    assert snapshot(folder.parent) == before


@pytest.mark.parametrize(
    ("command", "said"),
    [
        (["verify"], "No damage found"),
        (["trace", "pretrain", "1"], "data/web.jsonl:5"),
        (["show", "chats"], "assistant:"),
        (["report"], ".html"),
        (["gc", "--older-than", "0"], "Nothing to remove"),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_the_commands_read_it(folder, command, said):
    done = pretok(*command, cwd=folder)
    assert said in done.stdout, done.stderr
