"""docs/code.md, docs/crawls.md and docs/cleaning.md, run as a reader would."""

import gzip
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from tokenizers import Tokenizer

from tests.project import pretok
from tests.support import ROOT
from tests.test_docs import blocks, commands

FIM = re.compile(r"<\|fim_prefix\|>(.*)<\|fim_suffix\|>(.*)<\|fim_middle\|>(.*)", re.S)


def files_in(page):
    named = (re.fullmatch(r"# (\w+\.(?:py|yaml))\n(.*)", text, re.S) for _, text in blocks(page))
    return {found[1]: found[2] for found in named if found}


def walk(page, folder):
    """What each command printed."""
    printed = {}
    for language, text in blocks(page):
        for command in commands(text) if language in ("sh", "console") else []:
            run = pretok(*command, cwd=folder)
            assert run.returncode == 0, run.stderr
            assert language == "sh" or run.stdout in text
            printed[" ".join(command)] = run.stdout
    return printed


def follow(name, example, tmp_path):
    """What a guide's commands printed in a copy of its example, and the documents of the Megatron export."""
    ignored = shutil.ignore_patterns("store", ".pretok")
    folder = shutil.copytree(ROOT / "examples" / example, tmp_path / "copy", ignore=ignored)
    printed = walk(ROOT / "docs" / name, folder)
    (tokenizer,) = folder.glob("store/pretok/tokenizer/*/pretrained/tokenizer.json")
    ids = np.fromfile(Path(printed["path pretrain --export megatron"].strip(), "train/part-00000.bin"), "<u2")
    *documents, rest = Tokenizer.from_file(str(tokenizer)).decode(ids.tolist(), False).split("<|endoftext|>")
    assert rest == ""
    return printed, documents


@pytest.mark.parametrize(("page", "example"), [("code.md", "code"), ("crawls.md", "crawl")])
def test_a_guide_shows_its_examples_own_files(page, example):
    files = (path for path in (ROOT / "examples" / example).iterdir() if path.suffix in (".py", ".yaml"))
    assert files_in(ROOT / "docs" / page) == {path.name: path.read_text() for path in files}


@pytest.mark.slow
def test_source_code_becomes_a_megatron_export(tmp_path):
    _, documents = follow("code.md", "code", tmp_path)
    assert any(map(FIM.fullmatch, documents))
    repo = ROOT / "examples/code/repo"
    assert sorted(FIM.sub(r"\1\3\2", document) for document in documents) == [
        f"# shapes/{name}.py\n" + (repo / f"shapes/{name}.py").read_text().partition("MIT")[2].lstrip()
        for name in ("bounds", "circle", "polygon")
    ]


@pytest.mark.slow
def test_a_crawl_becomes_a_megatron_export(tmp_path):
    printed, documents = follow("crawls.md", "crawl", tmp_path)
    assert next(text for language, text in blocks(ROOT / "docs/crawls.md") if language == "text") in printed["build"]

    pages = gzip.decompress((ROOT / "examples/crawl/crawl/00.warc.gz").read_bytes()).decode().split("<main>")[1:]
    harbour, bread = (re.findall("<p>(.*)</p>", page) for page in pages[:2])
    harbour.remove("This site uses cookies to remember your boat.")
    edited = "\n".join(harbour).replace("[1]", "").replace("master@harbour.example", "email@example.com")
    assert sorted(documents) == ["\n".join(bread), edited]


@pytest.mark.sweep
def test_the_function_of_the_cleaning_page_runs_and_fails_as_shown(tmp_path):
    page = ROOT / "docs/cleaning.md"
    assert pretok("init", cwd=tmp_path).returncode == 0
    for name, text in files_in(page).items():
        (tmp_path / name).write_text(text)
    assert "too_short" in walk(page, tmp_path)["build"]

    (tmp_path / "data/notes/00.jsonl").write_text('{"text": "a"}\n{"text": "b"}\n{"body": "c"}\n')
    assert next(text for language, text in blocks(page) if language == "text") in pretok("build", cwd=tmp_path).stderr
