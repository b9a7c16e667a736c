"""docs/selecting.md, run as a reader would, with the real model."""

import json
import subprocess
import sys
from collections import Counter

import pytest
import yaml

from pretok_dagster import open_output
from tests.project import pretok
from tests.support import ROOT
from tests.test_docs import blocks, commands

pytestmark = pytest.mark.trainers


def test_the_pages_that_the_model_likes_best_are_repeated(tmp_path):
    assert pretok("init", cwd=tmp_path).returncode == 0
    for language, text in blocks(ROOT / "docs/selecting.md"):
        if text.startswith("# "):
            (tmp_path / text.split()[1]).write_text(text)
            continue
        runs = [pretok(*command, cwd=tmp_path) for command in commands(text)]
        if language == "python":
            runs = [subprocess.run([sys.executable, "-c", text], cwd=tmp_path, capture_output=True, text=True)]
        assert [(run.args, run.stderr) for run in runs if run.returncode or not run.stdout] == []

    files = sorted((tmp_path / "data/notes").glob("*.jsonl"))
    records = [json.loads(line) for file in files for line in file.read_text().splitlines()]
    exec((tmp_path / "score.py").read_text(), guide := {})
    args = yaml.safe_load((recipe := tmp_path / "pretok.yaml").read_text())["sources"]["web"]["attributes"]["score"][
        "args"
    ]
    scores = [guide["relevance"]([record], **args)[0] for record in records]
    pages = open_output(recipe, "web").to_pandas()
    assert pages.score.tolist() == pytest.approx(scores, abs=1e-3)

    copies = Counter(tuple(row["input_ids"]) for row in open_output(recipe, "pretrain"))
    ranked = [copies[tuple(ids)] for ids in pages.sort_values("score").input_ids]
    assert len(ranked) == 12 and ranked[:3] == [0, 0, 0] and max(ranked[3:9]) == 1 and min(ranked[9:]) >= 2
    assert "best from" in (tmp_path / "pretok-report.html").read_text()
