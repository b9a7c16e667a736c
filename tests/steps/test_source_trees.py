"""Small text files share shards, and all that pretok says still names the real file."""

import gzip
import json
import os
import time
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import fsspec
import pyarrow as pa
import pytest

from pretok_dagster.building.workspace import Sizes, Workspace
from pretok_dagster.core.errors import DataError
from pretok_dagster.inspecting.drops import drops_of
from pretok_dagster.inspecting.report.history import difference
from pretok_dagster.inspecting.traced_rows import read_rows
from pretok_dagster.inspecting.tracing import find_file, trace_line
from pretok_dagster.io.location import Location
from pretok_dagster.planning.outlook import Outlook
from pretok_dagster.planning.plan import plan
from pretok_dagster.reading.listing.bundles import bundled
from pretok_dagster.reading.raw_file import RawFile
from pretok_dagster.steps.graph import steps_of
from pretok_dagster.store.output_manifests import shards_of
from pretok_dagster.store.versions import store_of
from pretok_dagster.verifying.verdicts import verify
from tests.project import Project, rows_of, texts_of
from tests.reading.helpers import write

PNG = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x10"
SMALL = Sizes(block_bytes=128, part_tokens=2000)


def plant(project, count=120, **options):
    """Each file's path to its text, which says that path."""
    texts = {path: f"# {path}" for path in sorted(f"p{n % 7}/m{n}.py" for n in range(count))}
    write(project.folder / "repo", {path: text.encode() for path, text in texts.items()})
    project.recipe["sources"]["code"] = {"kind": "text", "files": "repo", "format": "text", **options}
    return texts


def planned(project):
    with closing(Workspace(project.save())) as workspace:
        return next(intent for intent in plan(workspace) if intent.step.name == "code")


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """With a copy, an empty file, an image, a file that `where` drops, one too long, and JSON Lines beside them."""
    project = Project(tmp_path_factory.mktemp("tree"))
    options = {
        "on_bad_row": "skip",
        "max_dropped": 0.1,
        "keep_fields": ["path"],
        "where": {"path": {"not": "p2/m9.py"}},
    }
    project.texts = plant(project, max_document_tokens=50, **options)
    odd = {"p5/copy.py": b"# p1/m8.py", "p3/empty.py": b"", "p3/logo.png": PNG, "p4/long.py": b"x" * 99}
    write(project.folder / "repo", odd)
    project.source("web", ["first", "second"])
    columns = ["input_ids", "path"]
    project.mixture("mix", ["code", "web"], dedup="exact", columns=columns)
    project.recipe["mixtures"]["mix"]["exports"] = ["olmo"]
    project.manifests = project.build(sizes=SMALL)
    project.opened = store_of(project.save())
    return project


def test_each_file_is_a_row_with_its_own_path(built):
    rows = rows_of(built.manifests["mix"])
    expected = [(path, f"{text}$") for path, text in built.texts.items() if path != "p2/m9.py"]
    expected += [("p4/long.py", "x" * 50), (None, "first$"), (None, "second$")]
    assert sorted(zip((row["path"] for row in rows), texts_of(rows), strict=True), key=str) == sorted(expected, key=str)
    assert len(shards_of(built.manifests["code"])) < 30
    assert built.manifests["code"].ledger.notes["empty_files"] == 1


def test_rows_provenance_and_exports_name_the_real_file(built):
    mix = built.manifests["mix"]
    web = {"first$": ("web/0.jsonl", 1), "second$": ("web/0.jsonl", 2)}
    rows = rows_of(mix)
    expected = [web.get(text) or (f"repo/{row['path']}", 1) for row, text in zip(rows, texts_of(rows), strict=True)]
    assert [row.slices[0][1:3] for row in read_rows(built.opened, mix, "train")] == expected
    sidecars = sorted(Path(mix.path).glob("provenance-by-row/train/*"))
    stored = [entry for file in sidecars for entry in pa.ipc.open_file(file).read_all().to_pylist()]
    assert [(entry["file"], entry["line"]) for entry in stored] == expected
    listed = sorted(Path(built.manifests["mix.olmo"].path).rglob("*.csv.gz"))
    cells = [line.split(",") for file in listed for line in gzip.decompress(file.read_bytes()).decode().splitlines()]
    assert [(file, int(line)) for *_, file, line in cells] == expected
    first = next(read_rows(built.opened, built.manifests["code"], "train", 3))
    assert first.slices[0].place == f"repo/{list(built.texts)[3]}:1"


def test_a_file_is_traced_to_its_row_or_its_reason(built):
    mix = built.manifests["mix"]

    def traced(written, line=1):
        return list(trace_line(built.opened, mix, find_file(built.opened, mix, written, built.folder), line))

    assert rows_of(mix)[traced("m73.py")[0].row]["path"] == "p3/m73.py"
    assert traced("copy.py") == [("code", "mix", "duplicate", "the same as repo/p1/m8.py, line 1.")]
    assert [(one.by, one.reason) for one in traced("m9.py") + traced("logo.png")] == [
        ("code", "where"),
        ("code", "bad_row"),
    ]
    with pytest.raises(DataError, match=r"line 2 of repo/p3/m73.py. The nearest before it starts on line 1"):
        traced("m73.py", 2)
    with pytest.raises(DataError, match=r"No record starts on line 1 of repo/p3/empty.py\.$"):
        traced("empty.py")


def test_the_report_and_the_list_of_bad_rows_name_the_real_file(built):
    places = {
        drops.reason: [one.place.short for one in drops.examples]
        for drops in drops_of(built.opened, built.manifests["mix"])
    }
    files = {
        "bad_row": "p3/logo.png",
        "where": "p2/m9.py",
        "duplicate": "p5/copy.py",
        "max_document_tokens": "p4/long.py",
    }
    assert places == {reason: [f"repo/{path}:1"] for reason, path in files.items()}
    bad = json.loads(Path(built.manifests["code"].path, "bad_rows.jsonl").read_text())
    assert (bad["file"], bad["line"]) == ("repo/p3/logo.png", 1)


def test_verify_compares_bundled_files_and_names_one_that_differs(built, monkeypatch):
    with closing(Workspace(built.save(), sizes=SMALL)) as workspace:
        verdicts = {verdict.name: verdict for verdict in verify(workspace, ["mix"], 64)}
        assert not any(verdict.damage for verdict in verdicts.values())
        assert verdicts["code"].documents > 0 < verdicts["mix"].rows

        def always(document, _):
            return bytes(document.ids[:-1].tolist()).decode()

        monkeypatch.setattr("pretok_dagster.verifying.samples._difference", always)
        damage = [one.message for verdict in verify(workspace, ["code"], 64) for one in verdict.damage]
    assert damage
    for place, _, path in (message.partition(": # ") for message in damage if "long" not in message):
        assert place == f"repo/{path}, line 1" or "copy" in place


def test_a_binary_file_stops_the_build_under_its_own_name(project):
    plant(project)
    write(project.folder, {"repo/p3/logo.png": PNG})
    with pytest.raises(DataError, match=r"repo/p3/logo.png, line 1: it is a binary file, not text. .* `exclude`"):
        project.build()
    project.recipe["sources"]["code"]["exclude"] = "*.png"
    assert project.build()["code"].rows == 120
    assert project.built <= 2


def test_a_tree_gives_the_rows_of_the_same_text_in_one_file(project):
    project.source("web", list(plant(project).values()))
    options = {"layout": "packed", "sequence_len": 64, "shuffle": False}
    assert project.mix(["code"], SMALL, **options) == project.mix(["web"], SMALL, **options)


def test_plan_and_report_name_the_files_that_changed(project):
    plant(project)
    project.build()
    write(project.folder / "repo", {"p0/m14.py": b"edited", "p3/new.py": b"new"})
    (project.folder / "repo/p6/m13.py").unlink()
    reasons = ["new file: repo/p3/new.py", "changed file: repo/p0/m14.py", "deleted file: repo/p6/m13.py"]
    intent = planned(project)
    assert intent.reasons == reasons
    code = project.build()["code"]
    assert project.built == len(intent.to_tokenize)
    assert difference(store_of(project.save()), code).causes == {"code": reasons}


def test_a_tree_may_move_and_a_file_too_unless_its_path_is_read(project):
    plant(project, keep_fields=["path"])
    project.build()
    (project.folder / "repo").rename(project.folder / "moved")
    project.recipe["sources"]["code"]["files"] = "moved"
    assert (
        next(read_rows(store_of(project.save()), project.build()["code"], "train")).slices[0].file == "moved/p0/m0.py"
    )
    assert project.built == 0

    write(project.folder, {"few/a.txt": b"same", "few/b.txt": b"same"})
    project.recipe["sources"] = {"few": {"kind": "text", "files": "few"}}
    project.build()
    assert project.built == 1
    project.recipe["sources"]["few"]["keep_fields"] = ["path"]
    assert [row["path"] for row in project.mix(["few"], shuffle=False, columns=["input_ids", "path"])] == [
        "a.txt",
        "b.txt",
    ]


def test_a_tree_in_object_storage_is_bundled_too(project):
    memory, root = fsspec.filesystem("memory"), f"/{project.folder.name}"
    texts = [f"text {number:03}" for number in range(110)]
    memory.pipe({f"{root}/{text}.txt": text.encode() for text in texts})
    for text in texts:
        # A file that has just been written is hashed only after the clock's next tick.
        memory.store[f"{root}/{text}.txt"].created -= timedelta(minutes=1)
    project.recipe["sources"]["notes"] = {"kind": "text", "files": f"memory:/{root}"}
    try:
        assert texts_of(project.mix(["notes"], Sizes(), shuffle=False)) == [f"{text}$" for text in texts]
    finally:
        memory.rm(root, recursive=True)
    assert project.built < 30


@pytest.mark.slow
def test_a_transform_sees_each_path_and_near_copies_name_the_real_file(project):
    plant(project, transform="clean.py:clean", keep_fields=["path"])
    words = " ".join(f"word{number}" for number in range(200))
    write(project.folder / "repo", {"p1/m8.py": words.encode(), "p5/m96.py": f"{words} more".encode()})
    code = (
        "def clean(record):\n    assert record['path'] != {!r}\n    return {{**record, 'path': record['path'].upper()}}"
    )
    (project.folder / "clean.py").write_text(code.format("p3/m73.py"))
    with pytest.raises(DataError, match=r"repo/p3/m73.py, line 1: "):
        project.build()
    (project.folder / "clean.py").write_text(code.format(""))
    rows = project.mix(["code"], Sizes(), dedup="near", shuffle=False, columns=["input_ids", "path"])
    assert (len(rows), rows[0]["path"]) == (119, "P0/M0.PY")
    (dropped,) = trace_line(store_of(project.save()), project.manifest, "repo/p5/m96.py", 1)
    assert dropped.detail.startswith("nearly the same as repo/p1/m8.py, line 1 ")


def test_a_trial_takes_the_first_files(project):
    plant(project)
    assert project.build(limit=25)["code"].rows == 25


def test_a_file_that_is_still_changing_stands_as_it_was_built(project):
    def age(*files):
        for file in files:
            os.utime(file, (0, time.time() - 1000))

    def sensed():
        return Outlook(Workspace(recipe := project.save(), settle=600), steps_of(recipe))

    texts = plant(project)
    project.recipe["settle"] = 600
    age(*project.folder.glob("repo/*/*"))
    project.mixture("mix", ["code"], shuffle=False)
    project.build(settle=600)
    before = sensed().digest
    write(project.folder / "repo", {"p0/m14.py": b"half", "p5/m50a.py": b"new"})
    assert sensed().what_waits() == "Still changing: repo/p0/m14.py, repo/p5/m50a.py."
    assert sensed().digest == before
    assert texts_of(rows_of(project.build(settle=600)["mix"])) == [f"{text}$" for text in texts.values()]
    assert project.built == 0

    age(project.folder / "repo/p0/m14.py", project.folder / "repo/p5/m50a.py")
    assert sensed().digest != before
    texts |= {"p0/m14.py": "half", "p5/m50a.py": "new"}
    assert texts_of(rows_of(project.build(settle=600)["mix"])) == [f"{texts[path]}$" for path in sorted(texts)]
    assert not any(intent.is_due for intent in sensed().intents.values())


@pytest.mark.slow
def test_after_one_file_changes_at_most_2_in_100_are_tokenized_again(project):
    plant(project, 1600)
    before = {use.key for use in shards_of(project.build()["code"])}
    write(project.folder, {"repo/p3/m703.py": b"edited"})
    again = [use for use in shards_of(project.build()["code"]) if use.key not in before]
    assert project.built == len(again) == 1
    assert again[0].documents <= 32


@pytest.mark.parametrize("count", [2000, pytest.param(50_000, marks=pytest.mark.slow)])
def test_nor_do_more_change_bundles_when_one_comes_or_goes(count):
    paths = sorted(f"p{n % 97}/m{n}.py" for n in range(count))
    files = [RawFile("train", f"r/{path}", Location(path), "text", None, 9, "9", 0, path) for path in paths]

    def bundles(some):
        return {file.name + file.signature: getattr(file, "count", 1) for file in bundled(some)}

    whole = bundles(files)
    assert sum(whole.values()) == count
    assert len(whole) < count / 8
    for at in range(0, count, count // 5):
        less = bundles(files[:at] + files[at + 1 :])
        for before, after in ((whole, less), (less, whole)):
            assert 0 <= sum(size for name, size in after.items() if name not in before) <= count * 0.02
