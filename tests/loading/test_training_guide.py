"""docs/training.md plants a bad document, finds it from its step, and goes on without it."""

import json
import re
import subprocess
import sys

import pytest

from tests.project import pretok
from tests.support import ROOT
from tests.test_docs import blocks, commands

pytestmark = pytest.mark.slow


def test_the_guide_prints_what_it_shows_and_loses_only_the_bad_page(tmp_path):
    def run(*command):
        result = pretok(*command, cwd=tmp_path)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def places(name, rows):
        traced = json.loads(run("trace", name, "--step", 0, "--batch-size", rows, "--json"))
        return {(document["file"], document["line"]) for document in traced["documents"]}

    def unversioned(text):
        return re.sub(r"^\$ .*\n|version [0-9a-f-]+", "", text, flags=re.M)

    run("init")
    for language, text in blocks(ROOT / "docs/training.md"):
        if language == "yaml":
            (tmp_path / "pretok.yaml").write_text(text)
        elif language == "python":
            subprocess.run([sys.executable, "-c", text], cwd=tmp_path, check=True)
        elif language == "console":
            assert unversioned("".join(run(*command) for command in commands(text))) == unversioned(text)
        else:
            for command in commands(text):
                run(*command)

    lines = {
        (f"data/notes/{file.name}", number): line
        for file in (tmp_path / "data/notes").iterdir()
        for number, line in enumerate(file.read_text().splitlines(), 1)
    }
    [bad] = [place for place, line in lines.items() if "zq zq" in line]
    found = json.loads(run("trace", "main", "--step", 2, "--batch-size", 4, "--json", "--text"))["documents"]
    assert [(one["file"], one["line"]) for one in found if "zq zq" in one["text"]] == [bad]

    manifest = json.loads((tmp_path / run("path", "rest").strip() / "manifest.json").read_text())
    before, after = places("main", 8), places("rest", manifest["splits"]["train"]["rows"])
    assert not before & after
    assert lines.keys() - before - after == {bad}
