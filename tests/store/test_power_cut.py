"""Records a build's writes and syncs, and lays the disk out as a power cut after each of them could leave it."""

import os
import shutil
from pathlib import Path
from typing import NamedTuple

import pytest

from pretok_dagster import open_output
from pretok_dagster.building.workspace import Workspace
from pretok_dagster.verifying.verdicts import verify
from tests.project import Project, rows_of, snapshot, texts_of

OLD, NEW = ["old$"], ["old$", "new$", "newer$"]


class Appeared(NamedTuple):
    path: Path
    inode: int
    data: bytes


class Synced(NamedTuple):
    inode: int


class Recorded(NamedTuple):
    """`folders` has the inode of each folder of the store."""

    before: dict[Path, bytes]
    events: list[Appeared | Synced]
    folders: dict[Path, int]


def record_build(project):
    before = {path: data for path, (data, _) in snapshot(project.store).items()}
    events, held_open, replace, fsync = [], [], os.replace, os.fsync

    def recording_replace(draft, target):
        held_open.append(os.open(draft, os.O_RDONLY))  # so that no later file gets its inode
        if (path := Path(target).relative_to(project.store)).parts[0] not in ("scratch", "leases"):
            events.append(Appeared(path, os.stat(draft).st_ino, Path(draft).read_bytes()))
        replace(draft, target)

    def recording_fsync(descriptor):
        fsync(descriptor)
        events.append(Synced(os.fstat(descriptor).st_ino))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "replace", recording_replace)
        patch.setattr(os, "fsync", recording_fsync)
        project.build()
    for descriptor in held_open:
        os.close(descriptor)
    folders = [project.store, *filter(Path.is_dir, project.store.rglob("*"))]
    return Recorded(before, events, {folder.relative_to(project.store): folder.stat().st_ino for folder in folders})


def disk_after(recorded, count, survives):
    """Unsynced content is zeros. An unsynced name is gone, unless it `survives` by chance."""
    disk, events = dict(recorded.before), recorded.events[:count]
    folders_made = {folder: -1 for path in disk for folder in path.parents}

    def is_name_synced(path, made):
        return made < 0 or Synced(recorded.folders[path.parent]) in events[made:]

    for at, event in enumerate(events):
        if isinstance(event, Appeared):
            way = {folder: folders_made.setdefault(folder, at) for folder in event.path.parents[:-1]}
            if survives(event.path) or all(is_name_synced(*name) for name in {**way, event.path: at}.items()):
                disk[event.path] = event.data if Synced(event.inode) in events else bytes(len(event.data))
    return disk


def lay_out(project, disk):
    shutil.rmtree(project.store)
    for path, data in disk.items():
        (project.store / path).parent.mkdir(parents=True, exist_ok=True)
        (project.store / path).write_bytes(data)


def damage_in(project):
    verdicts = verify(Workspace(project.save()), (), sample=0)
    return [damage.message for verdict in verdicts for damage in verdict.damage]


SURVIVORS = {
    "no name": lambda path: False,
    "every name": lambda path: True,
    "manifests and pointers": lambda path: path.suffix == ".json" or path.name == "synced",
}


@pytest.fixture(scope="module")
def crashing(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("power"))
    project.source("web", ["old"])
    project.mixture("mix", ["web"], shuffle=False, exports=["megatron"])
    project.build()
    project.write("web/1.jsonl", ["new", "newer"])
    return project, record_build(project)


def check_disks(project, recorded, survivors, every):
    disks = [disk_after(recorded, count, SURVIVORS[survivors]) for count in range(len(recorded.events) + 1)]
    distinct = [disk for disk, earlier in zip(disks, [None, *disks], strict=False) if disk != earlier]
    assert len(distinct) > 10
    seen = []
    for disk in [*distinct[:-1:every], disks[-1]]:
        lay_out(project, disk)
        assert damage_in(project) == []
        seen.append(texts_of(open_output(project.path, "mix")))
        assert texts_of(rows_of(project.build()["mix"])) == NEW
        assert damage_in(project) == []
    assert seen == [OLD] * seen.count(OLD) + [NEW] * seen.count(NEW)
    assert (seen[0], seen[-1]) == (OLD, NEW)


@pytest.mark.filterwarnings("ignore:.*is out of date")
@pytest.mark.parametrize(
    ("survivors", "every"), [("every name", 7), *(pytest.param(name, 1, marks=pytest.mark.slow) for name in SURVIVORS)]
)
def test_the_current_version_is_whole_and_the_next_build_is_right(crashing, survivors, every):
    check_disks(*crashing, survivors, every)


def test_spill_files_are_not_synced_and_a_rerun_syncs_nothing(project):
    project.source("web", ["a"])
    project.mixture("mix", ["web"])
    recorded = record_build(project)
    stored = {event.inode for event in recorded.events if isinstance(event, Appeared)}
    folders = {*recorded.folders.values(), project.folder.stat().st_ino}
    assert {event.inode for event in recorded.events if isinstance(event, Synced)} <= stored | folders
    assert record_build(project).events == []


def test_a_shard_that_was_made_again_and_then_zeroed_is_redone(project):
    project.source("web", ["a"])
    project.build()
    next(project.store.rglob("synced")).unlink()
    [documents] = project.store.rglob("*.documents.arrow")
    documents.write_bytes(bytes(documents.stat().st_size))
    assert (texts_of(project.mix(["web"])), project.built) == (["a$"], 1)
