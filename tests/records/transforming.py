"""Projects with a transform. The functions may note each call in `calls.txt`."""

import textwrap
from contextlib import closing

from pretok_dagster.building.workspace import Workspace
from pretok_dagster.planning.plan import plan
from tests.project import TINY, texts_of

PREAMBLE = """\
from pathlib import Path
from pretok_dagster import Drop
def note(what):
    with open(Path(__file__).parent / "calls.txt", "a") as file: print(what, file=file)
"""


def write(project, path, code, preamble=PREAMBLE):
    (project.folder / path).parent.mkdir(parents=True, exist_ok=True)
    (project.folder / path).write_text(preamble + textwrap.dedent(code).lstrip("\n"))


def source(project, records, code, **options):
    write(project, "clean.py", code)
    project.source("web", records, **{"transform": "clean.py:clean", **options})


def texts(project, **options):
    return texts_of(project.mix(["web"], shuffle=False, **options))


def calls(project):
    """Since the last look."""
    log = project.folder / "calls.txt"
    noted = log.read_text().splitlines() if log.exists() else []
    log.unlink(missing_ok=True)
    return noted


def planned(project):
    with closing(Workspace(project.save(), sizes=TINY)) as workspace:
        return {intent.step.name: intent for intent in plan(workspace)}
