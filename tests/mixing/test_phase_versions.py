"""Which version of an earlier phase a later one is built on."""

import json
import shutil

import pytest

from pretok_dagster import DataError, RecipeError
from pretok_dagster.loading.lookup import find_output
from tests.mixing.test_phases import numbered, texts
from tests.store.test_garbage import now, tidy


@pytest.fixture
def seen(project):
    """The version of `main` that a model trained on, before more data came."""
    project.source("web", numbered("a", 12))
    project.mixture("main", ["web"], token_budget=60)
    main = project.build()["main"]
    project.write("web/1.jsonl", numbered("b", 12))
    return main


def current(project, name):
    return find_output(project.save(), name).version


def all_but(main):
    return sorted({*numbered("a", 12), *numbered("b", 12)} - set(texts(main)))


def test_a_new_phase_on_new_data_stops_and_asks_for_the_version(project, seen):
    project.mixture("anneal", ["web"], after="main")
    with pytest.raises(DataError, match=f"Which version did the model see.*after: main@{seen.version[:8]}") as stop:
        project.build()
    assert str(stop.value).count("\n  main@") == 2
    assert current(project, "main") == seen.version

    project.mixture("anneal", ["web"], after=f"main@{seen.version[:8]}")
    built = project.build()
    assert sorted(texts(built["anneal"])) == all_but(seen)
    assert texts(built["main"]) != texts(seen)

    # The lock remembers it.
    project.mixture("anneal", ["web"], after="main")
    with pytest.raises(DataError, match=f"after: main@{seen.version[:8]}"):
        project.build()
    assert current(project, "anneal") == built["anneal"].version


def test_latest_follows(project, seen):
    project.mixture("anneal", ["web"], after="main@latest")
    built = project.build()
    assert sorted(texts(built["anneal"])) == all_but(built["main"]) != all_but(seen)


def test_other_rows_of_the_same_documents_are_no_change_and_the_lock_outlives_the_store(project):
    project.source("web", numbered("a", 12))
    project.mixture("main", ["web"], token_budget=60)
    project.mixture("anneal", ["web"], after="main")
    first = project.build()
    project.mixture("main", ["web"], token_budget=60, layout="packed", sequence_len=30)
    built = project.build()
    assert texts(built["anneal"]) == texts(first["anneal"])
    locked = json.loads((project.folder / "pretok.lock").read_text())
    assert locked["phases"]["pretok/anneal"]["main"]["version"] == built["main"].version

    shutil.rmtree(project.store)
    project.recipe["mixtures"]["main"]["seed"] = 1
    with pytest.raises(DataError, match="Which version"):
        project.build()


@pytest.mark.parametrize("dedup", [None, "near"])
def test_a_named_version_outlives_gc_and_its_files_and_a_third_phase_counts_it(project, dedup):
    project.source("web", numbered("a", 12))
    project.mixture("main", ["web"], token_budget=60, dedup=dedup)
    seen = project.build()["main"]
    project.write("web/0.jsonl", [*numbered("a", 12), *numbered("b", 12)])
    project.build()
    project.mixture("anneal", ["web"], after=f"main@{seen.version}", token_budget=50)
    project.mixture("last", ["web"], after="anneal")
    project.save()
    tidy(project, now())
    built = project.build()
    assert sorted(texts(built["anneal"]) + texts(built["last"])) == all_but(seen)
    assert {name: one.version for name, one in project.build().items()} == {
        name: one.version for name, one in built.items()
    }
    assert project.warnings == []


def test_a_version_that_is_gone_must_be_what_the_recipe_gives(project, seen):
    project.mixture("anneal", ["web"], after=f"main@{seen.version[:8]}")
    shutil.rmtree(project.store)
    with pytest.raises(DataError, match="no such version, and today's recipe does not give it"):
        project.build()
    (project.folder / "web/1.jsonl").unlink()
    assert len(texts(project.build()["anneal"])) == 6


@pytest.mark.parametrize("after", ["main@", "main@v2", ["main", "main@latest"]], ids=str)
def test_what_is_no_version_is_refused(project, after):
    project.source("web", ["a"])
    project.mixture("main", ["web"])
    project.mixture("anneal", ["web"], after=after)
    with pytest.raises(RecipeError, match="after"):
        project.save()
