"""The manual's pip command, beside trainers whose pins exclude pretok's."""

import json
import subprocess
import sys

import pytest

from tests.loading.test_light_reader import documented_command
from tests.support import ROOT

pytestmark = pytest.mark.trainers

_OLD = ["numpy==1.26.4", "pyarrow==19.0.0", "fsspec==2023.10.0", "xxhash==3.4.1", "tenacity==8.2.3"]
_READ = """
import json, sys
from pretok_dagster import open_output

output = open_output(sys.argv[1])
print(json.dumps([output[1]["input_ids"], [batch["input_ids"].tolist() for batch in output.stream(2)]]))
"""


def run(*command, cwd=ROOT):
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=1200)
    assert result.returncode == 0, result.stderr[-5000:]
    return result.stdout


@pytest.mark.parametrize("beside", ["axolotl", "llamafactory", "verl", "old releases"])
def test_it_changes_no_package_and_opens_a_folder(project, tmp_path, beside):
    python = ROOT / f".venv-{beside}/bin/python"
    if beside == "old releases":
        run(sys.executable, "-m", "venv", tmp_path / "venv")
        run(python := tmp_path / "venv/bin/python", "-m", "pip", "install", *_OLD)

    def packages():
        return set(run(python, "-m", "pip", "list", "--format=freeze", "--exclude=pretok-dagster").splitlines())

    before = packages()
    run(python, "-m", *documented_command())
    assert before <= packages()

    project.source("web", ["a", "b", "c"])
    project.mix("web", layout="concat", sequence_len=2, shuffle=False)
    read = run(python, "-I", "-c", _READ, project.manifest.path, cwd=tmp_path)
    assert json.loads(read) == [[98, 257], [[[97, 257], [98, 257]]]]
