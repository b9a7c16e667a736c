"""A store outside the project needs a `name`."""

import shutil

import pytest
from typer.testing import CliRunner

from pretok_dagster import RecipeError, build, open_output
from pretok_dagster.cli.app import app
from tests.project import Project, snapshot, texts_of


def make(folder, texts, **top):
    project = Project(folder)
    project.recipe |= {"store": "../shared", **top}
    project.source("web", texts)
    project.mixture("all", ["web"], shuffle=False)
    return project


def read(project):
    return texts_of(open_output(project.save(), "all"))


@pytest.fixture
def earlier(tmp_path):
    """A project with no name, and its store as an earlier release left it."""
    project = make(tmp_path / "first", ["aa"], name="pretok")
    project.build()
    (tmp_path / "shared/pretok/owner.json").write_text("{}")
    del project.recipe["name"]
    project.save()
    return project


def test_a_copy_with_other_data_neither_replaces_nor_removes_the_outputs(earlier, tmp_path):
    copy = make(shutil.copytree(earlier.folder, tmp_path / "copy"), ["bb"])
    recipe, before = copy.save(), snapshot(tmp_path / "shared")
    with pytest.raises(RecipeError, match="needs a `name` of its own"):
        build(recipe)
    for command in (["gc", "--older-than", "0", "--yes"], ["plan"], ["verify", "--repair"]):
        assert "needs a `name`" in str(CliRunner().invoke(app, [*command, "-r", str(recipe.path)]).exception)
    assert snapshot(tmp_path / "shared") == before

    copy.recipe["name"] = "copy"
    copy.build()
    assert (read(earlier), read(copy)) == (["aa$"], ["bb$"])


def test_an_earlier_store_opens_and_the_default_name_keeps_its_outputs(earlier):
    path = open_output(earlier.path, "all").path
    with pytest.raises(RecipeError, match="write `name: pretok` to keep its outputs"):
        earlier.build()
    earlier.recipe["name"] = "pretok"
    assert (earlier.build()["all"].path, earlier.built) == (path, 0)
    done = CliRunner().invoke(app, ["gc", "--older-than", "0", "--yes", "-r", str(earlier.path)])
    assert (done.exit_code, read(earlier)) == (0, ["aa$"])


@pytest.mark.parametrize("top", [{"name": "starter"}, {"store": "link"}, {"store": "memory://shared"}])
def test_the_starters_name_a_link_and_a_url_are_no_way_round(tmp_path, top):
    project = make(tmp_path / "first", ["aa"], **top)
    (project.folder / "link").symlink_to(tmp_path)
    with pytest.raises(RecipeError, match="needs a `name`"):
        project.build()


def test_a_store_inside_the_project_needs_none_and_moves_with_it(tmp_path):
    make(tmp_path / "first", ["aa"], store="out/store").build()
    moved = make(shutil.move(tmp_path / "first", tmp_path / "moved"), ["aa"], store="out/store")
    moved.build()
    assert (moved.built, read(moved)) == (0, ["aa$"])
