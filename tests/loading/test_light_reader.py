"""`open_output(FOLDER)` needs only the packages of the manual's pip command."""

import re
import subprocess
import sys
from importlib.metadata import requires

from packaging.requirements import Requirement

from tests.support import ROOT

READER = ["numpy", "pyarrow", "fsspec", "xxhash", "tenacity"]

_PROGRAM = """
import sys

class OnlyTheReader:
    def find_spec(self, name, path=None, target=None):
        package = name.partition(".")[0]
        if package not in (*sys.stdlib_module_names, *sys.argv[2:]) and not package.startswith("_sysconfigdata"):
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)

sys.meta_path.insert(0, OnlyTheReader())
from pretok_dagster import open_output

output = open_output(sys.argv[1])
print(output[1], len(list(output)), len(list(output.batches(2))), next(iter(output.stream(2)))["input_ids"].tolist())
open_output("pretok.yaml", "mix")
"""


def documented_command():
    [command] = re.findall(r"^pip install --no-deps \. .*", (ROOT / "docs/training.md").read_text(), re.M)
    return command.split()


def test_the_manual_lists_them_and_none_needs_another():
    assert documented_command()[4:] == READER
    needs = [Requirement(need) for package in READER for need in requires(package) or ()]
    assert [need for need in needs if not need.marker or need.marker.evaluate({"extra": ""})] == []


def test_a_folder_opens_with_no_other(project):
    project.source("web", ["a", "b", "c"])
    project.mix("web", layout="concat", sequence_len=2, shuffle=False, columns=["input_ids"])
    command = [sys.executable, "-c", _PROGRAM, project.manifest.path, "pretok_dagster", *READER]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.stdout == "{'input_ids': [98, 257]} 3 2 [[97, 257], [98, 257]]\n", result.stderr
    assert "give `open_output` the folder that `pretok path mix` prints" in result.stderr
