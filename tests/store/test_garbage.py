import datetime
import errno
import os
import resource
import threading
from pathlib import Path

import pytest

from pretok_dagster import DataError, StoreError, load_recipe, open_output
from pretok_dagster.building.workspace import Observer, Workspace
from pretok_dagster.io.folder import NewFile
from pretok_dagster.store.collecting import collect
from pretok_dagster.store.garbage import find_garbage
from pretok_dagster.store.leases import leased
from pretok_dagster.store.versions import store_of
from pretok_dagster.verifying.repair import set_aside
from tests.inspecting.helpers import damage
from tests.project import pretok, rows_of, snapshot, texts_of


def now():
    return datetime.datetime.now(datetime.UTC)


def findings(project, cutoff=None):
    recipe = load_recipe(project.path)
    return find_garbage(store_of(recipe), recipe, cutoff)


def remove(project, listed, cutoff):
    recipe = load_recipe(project.path)
    return collect(store_of(recipe), listed, lambda: find_garbage(store_of(recipe), recipe, cutoff))


def tidy(project, cutoff=None):
    removed = remove(project, findings(project, cutoff).garbage, cutoff)
    return sorted(garbage.reason.partition(",")[0] for garbage in removed)


@pytest.fixture
def versions(project):
    """Of `mix`: an old one, and the current one from another file."""
    made = []
    for text in ("old", "new"):
        project.source("web", [text])
        project.mix(["web"])
        made.append(project.manifest)
    return made


def test_published_versions_go_only_when_old_enough_and_never_the_current(project, versions):
    assert tidy(project) == tidy(project, now() - datetime.timedelta(hours=1)) == []
    assert tidy(project, now()) == ["old version"] * 3 + ["unused shard"]
    assert not Path(versions[0].path).exists()
    assert (project.build()["mix"].version, project.built) == (versions[1].version, 0)


def test_what_a_current_mixture_was_made_from_stays(project, versions):
    project.source("web", ["newer"])
    project.build("web")
    tidy(project, now())
    project.source("web", ["new"])
    assert (project.build()["mix"].version, project.built) == (versions[1].version, 0)


def test_another_recipes_versions_and_shards_and_a_users_own_files_stay(project, versions):
    project.recipe["name"] = "second"
    project.source("web", ["old"])
    project.build()
    names = ("notes.txt", "mine/a.txt", "mine/deep/a.txt", "shards/a.txt", "scratch/a", "trials/a", "lost+found/a")
    own = [project.store / name for name in names]
    for file in own:
        file.parent.mkdir(exist_ok=True)
        file.write_text("mine")
    assert tidy(project, now()) == []
    assert all(file.exists() for file in own)
    assert (texts_of(rows_of(project.build()["mix"])), project.built) == (["old$"], 0)


def test_leftovers_of_stopped_builds_and_trials_go(project, versions):
    project.build(limit=1)
    Path(versions[0].path, "manifest.json").unlink()
    (project.store / "scratch/pretok-123").write_text("half a file")
    assert tidy(project) == ["scratch of a stopped build", "trial builds", "unfinished version"]
    assert tidy(project) == []


@pytest.mark.parametrize("content", [b"", b"\0" * 100, b'{"format_version": 99}', None], ids=repr)
def test_with_no_readable_pointer_every_version_of_that_output_stays(project, versions, content):
    pointer = project.store / "pretok/mix/current.json"
    pointer.unlink() if content is None else pointer.write_bytes(content)
    found = findings(project, now())
    [said] = {*found.faults, *found.notes}
    assert found.garbage == []
    assert "current.json" in said and "pretok build" in said


def test_the_command_refuses_an_empty_pointer_and_a_build_mends_it(project, versions):
    (project.store / "pretok/mix/current.json").write_text("")
    done = project.run("gc", "--older-than", "0", "--yes")
    assert done.returncode == 1
    assert "mix/current.json is damaged" in done.stderr and "Run `pretok build`" in done.stderr
    with pytest.raises(StoreError, match=r"current\.json is damaged"):
        open_output(project.path, "mix")
    assert (project.build()["mix"].version, project.built) == (versions[1].version, 0)
    assert "old version" in tidy(project, now())


def test_a_current_manifest_that_cannot_be_read_holds_all_until_it_is_repaired(project, versions):
    Path(versions[1].path, "manifest.json").write_text("{")
    found = findings(project, now())
    assert (found.garbage, "verify --repair" in found.faults[0]) == ([], True)
    set_aside(project.save(), damage(project))
    project.build()
    assert tidy(project) == []
    assert "damaged version" in tidy(project, now())


def test_an_old_manifest_that_cannot_be_read_is_kept_with_what_it_may_need(project, versions):
    Path(versions[0].path, "manifest.json").write_text("")
    found = findings(project, now())
    assert (found.garbage, versions[0].version in found.faults[0]) == ([], True)


def test_another_recipes_unreadable_source_holds_the_shards(project, versions):
    Path(project.build()["web"].path, "manifest.json").write_text("")
    project.recipe["name"] = "second"
    project.source("web", ["other"])
    project.build()
    found = findings(project, now())
    assert (found.garbage, found.faults, "all shards" in found.notes[0]) == ([], [], True)


def test_a_version_whose_age_cannot_be_read_stays(project, versions):
    Path(versions[0].path + ".replaced").write_text("")
    assert tidy(project, now()) == []


def test_the_shards_of_a_build_that_stopped_wait_for_the_next_while_their_files_are_listed(project):
    project.source("web", ["good"])
    project.write("web/1.jsonl", ["also good"])
    project.write("web/2.jsonl", [{"body": "bad"}])
    with pytest.raises(DataError):
        project.build()
    assert tidy(project) == tidy(project, now() - datetime.timedelta(hours=1)) == []
    assert "2 shards" in findings(project).notes[0]
    assert [garbage.reason for garbage in findings(project, now()).garbage] == ["unused shard"] * 2
    project.write("web/1.jsonl", ["changed"])
    (project.folder / "web/2.jsonl").unlink()
    project.build()
    assert (project.built, tidy(project)) == (1, ["unused shard"])


def test_a_full_disk_is_freed_and_the_lease_is_taken_as_soon_as_it_fits(project, versions, monkeypatch):
    (left := project.store / "scratch/pretok-123").write_text("half a file")
    write, written = NewFile.write, []

    def write_if_room(file, data):
        if left.exists():
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        written.append(Path(versions[0].path).exists())
        return write(file, data)

    monkeypatch.setattr(NewFile, "write", write_if_room)
    assert tidy(project, now()) == ["old version"] * 3 + ["scratch of a stopped build", "unused shard"]
    assert written == [True]


def test_the_command_works_where_no_byte_can_be_written(project, versions):
    def forbid_writes():
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))

    done = pretok("gc", "--older-than", "0", "--yes", cwd=project.folder, preexec_fn=forbid_writes)
    assert (done.returncode, Path(versions[0].path).exists()) == (0, False), done.stderr


def test_what_left_the_recipe_is_offered_and_its_age_counts_from_then(project):
    project.source("web", ["a"])
    project.source("gone", ["b"])
    project.mixture("old", ["web", "gone"], exports=["hf"])
    old = project.build()["old"]
    still_there = now()
    del project.recipe["sources"]["gone"], project.recipe["mixtures"]["old"]
    project.mix(["web"])
    assert any("'old' is no longer in the recipe" in note for note in findings(project).notes)
    assert tidy(project) == tidy(project, still_there) == []
    dropped = now()
    project.save()
    assert tidy(project, dropped) == ["no longer in the recipe"] * 4 + ["unused shard"]
    assert (
        Path(old.path).parent.exists(),
        (project.store / "pretok/gone.raw").exists(),
        findings(project, now()).notes,
    ) == (False, False, [])
    assert (texts_of(project.mix(["web"])), project.built) == (["a$"], 0)


def test_no_output_of_any_kind_goes_while_the_recipe_has_it(project):
    project.source("web", ["a"])
    project.eval("quiz", [{"prompt": "q", "completion": "a"}], sequence_len=4)
    project.mixture("mix", ["web"], dedup="exact", exports=["hf"])
    assert "mix.curated" in project.build()
    before = snapshot(project.store)
    project.build()
    found = findings(project, now())
    assert (found.garbage, found.notes, snapshot(project.store)) == ([], [], before)
    del project.recipe["mixtures"]["mix"]["dedup"]
    project.build()
    assert tidy(project, now()) == ["no longer in the recipe", "old version", "old version"]


def test_a_dropped_source_stays_while_a_current_mixture_was_made_from_it(project, versions):
    project.recipe["sources"]["renamed"] = project.recipe["sources"].pop("web")
    project.mixture("mix", ["renamed"])
    project.save()
    tidy(project, now())
    assert damage(project) == []


def test_an_output_that_returns_to_the_recipe_starts_its_age_anew(project, versions):
    del project.recipe["mixtures"]["mix"]
    project.build()
    project.mix(["web"])
    back = now()
    del project.recipe["mixtures"]["mix"]
    project.build()
    assert "no longer in the recipe" not in tidy(project, back)


def test_nothing_goes_while_a_build_runs(project, versions):
    cutoff = now()
    listed, before = findings(project, cutoff).garbage, snapshot(project.store)
    with Workspace(project.save()):
        assert remove(project, listed, cutoff) is None
    assert snapshot(project.store) == before


def test_what_a_build_took_up_after_the_listing_stays(project, versions):
    cutoff = now()
    listed = findings(project, cutoff).garbage
    project.source("web", ["old"])
    project.build()
    assert remove(project, listed, cutoff) == []


def test_a_build_waits_for_gc(project, versions):
    events, waiting = [], threading.Event()

    class Waits(Observer):
        def info(self, message):
            waiting.set()

    def build():
        with Workspace(project.save(), Waits()):
            events.append("build")

    with leased(store_of(project.save()), "gc", ""):
        (thread := threading.Thread(target=build)).start()
        assert waiting.wait(30)
        events.append("gc")
    thread.join()
    assert events == ["gc", "build"]


def test_age_counts_from_when_a_version_was_replaced(project):
    project.source("web", ["old"])
    project.build()
    still_current = now()
    project.source("web", ["new"])
    project.build()
    assert tidy(project, still_current) == []
    assert "old version" in tidy(project, now())
    assert not list(project.store.rglob("*.replaced"))
