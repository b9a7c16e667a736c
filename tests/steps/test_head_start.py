import subprocess
import sys

import pytest

from pretok_dagster import RecipeError
from pretok_dagster.building.workspace import Workspace
from pretok_dagster.executor.processes import Processes
from pretok_dagster.planning.head_start import carry_on, head_start
from pretok_dagster.steps.graph import steps_of


@pytest.fixture
def build(project, monkeypatch):
    """Gives the size of the job that the workers were told to expect."""
    sizes = []
    monkeypatch.setattr(Processes, "expect", lambda _, size, prepare: sizes.append(size))

    def build(*names):
        recipe, manifests = project.save(), {}
        with Workspace(recipe) as workspace, head_start(workspace, names):
            carry_on(workspace, names)
            for name, step in steps_of(recipe, names).items():
                manifests[name] = step.ensure(workspace, manifests)
        return sizes.pop()

    return build


def test_workers_start_only_for_the_new_files_of_what_is_built(project, build):
    project.source("web", ["a"])
    project.source("other", ["bb"])
    project.mixture("mix", ["web"])
    assert build("mix") == len('{"text": "a"}\n')
    assert build() == len('{"text": "bb"}\n')
    assert build() == 0
    assert len(list(project.store.glob("*/tokenizer/*/manifest.json"))) == 1


def test_workers_start_for_the_tokens_of_a_mixture_or_an_export_that_is_new_or_edited(project, build):
    project.source("web", ["abc"])
    project.source("other", ["bb"])
    build()
    for options in ({}, {"seed": 1}, {"seed": 1, "exports": ["megatron"]}):
        project.mixture("mix", ["web"], **options)
        assert (build(), build()) == (len("abc$"), 0)


def test_a_fault_is_met_once_and_raised_by_its_step(project, build, monkeypatch):
    tries = []

    def fail(*_):
        tries.append(None)
        raise RecipeError("It does not load.")

    monkeypatch.setattr("pretok_dagster.steps.tokenizer.begin_in_subprocess", fail)
    project.source("web", ["a"])
    with pytest.raises(RecipeError, match="It does not load"):
        build()
    assert len(tries) == 1


def test_a_build_waits_for_no_import_that_it_may_not_need():
    code = "import sys, pretok_dagster.orchestration.run; print({'pandas', 'datasets'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
