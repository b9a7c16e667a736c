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


def test_a_build_reuses_all_but_a_transform_of_which_it_cannot_tell_what_it_read(folder):
    def published():
        return {path: kept for path, kept in snapshot(folder / "store").items() if path.name != "hashes.json"}

    before = published()
    assert build(folder).shards_built == 1
    after = published()
    replaced = {path.parts[:2] for path in before if after[path] != before[path]}
    assert {output.partition(".")[0] for _, output in replaced} == {"notes", "anneal"}


@pytest.mark.parametrize(
    ("command", "said"),
    [
        (["verify"], "No damage found"),
        (["trace", "pretrain", "1"], "data/web.jsonl:5"),
        (["trace", "anneal", "data/notes.jsonl:3"], "data/notes.jsonl, line 1"),
        (["show", "dpo"], "yes"),
        (["diff", "pretrain", "anneal"], "notes"),
        (["gc", "--older-than", "0"], "Nothing to remove"),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_the_commands_read_it(folder, command, said):
    done = CliRunner().invoke(app, [*command, "-r", str(folder)])
    assert said in done.output, done.exception
