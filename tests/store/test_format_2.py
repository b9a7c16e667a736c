"""A store of format 2. Later releases must open it, and reuse what was not mended. Never rebuild it."""

import shutil

import pytest
from typer.testing import CliRunner

from pretok_dagster import build, open_output
from pretok_dagster.cli.app import app
from tests.project import END, EOS, START, snapshot, texts_of
from tests.support import ROOT


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(ROOT / "tests/fixtures/format-2", tmp_path / "copy")


def test_its_outputs_open_with_their_rows(folder):
    [packed] = open_output(folder, "sft")
    chat = [START, *b"user:u", END, START, *b"assistant:v", END]
    assert list(packed["input_ids"]) == [*chat, *b"pq", EOS, 1, 2, 3]
    assert texts_of(open_output(folder, "pretrain")) == ["abc$", "defg"]
    assert texts_of(open_output(folder, "pretrain", split="validation")) == ["xyz$"]
    assert texts_of(open_output(folder, "anneal")) == [
        "ONE TWO THREE FOUR FIVE SIX SEVEN EIGHT NINE TEN ELEVEN TWELVE$"
    ]
    assert texts_of(open_output(folder, "quiz")) == ["how ma"]
    [pair] = open_output(folder, "dpo")
    sides = [list(pair[f"{side}_ids"]) for side in ("prompt", "chosen", "rejected")]
    assert sides == [[*b"p"], [*b"yes", EOS], [*b"no", EOS]]


def test_a_build_gives_the_same_rows_and_changes_no_published_file(folder):
    names = ("sft", "pretrain", "anneal", "quiz", "dpo")
    before, rows = snapshot(folder / "store"), {name: list(open_output(folder, name)) for name in names}
    build(folder)
    after = snapshot(folder / "store")
    assert all(after[path] == kept for path, kept in before.items() if path.name not in ("current.json", "hashes.json"))
    assert {name: list(open_output(folder, name)) for name in names} == rows


@pytest.mark.parametrize(
    ("command", "said"),
    [
        (["verify"], "No damage found"),
        (["trace", "pretrain", "1"], "data/web.jsonl:5"),
        (["trace", "anneal", "data/notes.jsonl:3"], "data/notes.jsonl, line 1"),
        (["show", "dpo"], "yes"),
        (["diff", "pretrain", "anneal"], "notes"),
        (["gc", "--older-than", "0"], "signatures and overlaps of an earlier release"),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_the_commands_read_it(folder, command, said):
    done = CliRunner().invoke(app, [*command, "-r", str(folder)])
    assert said in done.output, done.exception
