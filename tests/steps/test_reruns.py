"""Promises 3, 4 and 5: work is done once, the same data gives the same rows, and what is published stays."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pretok_dagster import DataError
from pretok_dagster.tokenizing.block import BlockTokenizer
from tests.project import TINY, Project, rows_of, save_byte_tokenizer, snapshot, texts_of


def prepare(project):
    project.source("web", ["aa", "bb"])
    project.write("web/1.jsonl", ["cc", "dd"])
    project.write("web/2.jsonl", ["ee"])
    project.source("other", ["ff", "gg"])
    project.mixture("mix", {"web": 2, "other": 1}, sequence_len=4)
    project.build()
    return project


@pytest.fixture
def built(project):
    return prepare(project)


def edit_unseen(project):
    """The same size and mtime."""
    file = project.folder / "web/1.jsonl"
    before = file.stat()
    file.write_text(file.read_text().swapcase().replace("TEXT", "text"))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


def move_store(project):
    project.store = project.store.rename(project.store.with_name(project.store.name + "2"))
    project.recipe["store"] = project.store.name


def setting(**options):
    return lambda project: project.recipe["mixtures"]["mix"].update(options)


CHANGES = {
    "nothing": (lambda project: None, 0),
    "add": (lambda project: project.write("web/3.jsonl", ["new"]), 1),
    "add a copy": (lambda project: project.write("web/copy.jsonl", ["ff", "gg"]), 0),
    "edit": (lambda project: project.write("web/0.jsonl", ["edited"]), 1),
    "edit unseen": (edit_unseen, 1),
    "delete": (lambda project: (project.folder / "web/2.jsonl").unlink(), 0),
    "rename": (lambda project: (project.folder / "other/0.jsonl").rename(project.folder / "other/z.jsonl"), 0),
    "touch": (lambda project: (project.folder / "web/1.jsonl").touch(), 0),
    "move the store": (move_store, 0),
    "seed": (setting(seed=3), 0),
    "sequence_len": (setting(sequence_len=2), 0),
    "weight": (setting(sources={"web": 1, "other": 1}), 0),
    "layout": (setting(layout="packed"), 0),
    "workers": (lambda project: project.recipe.update(executor={"workers": 1}), 0),
}


def clean_rows(project):
    store, project.recipe["store"] = project.recipe.get("store", "store"), tempfile.mkdtemp(dir=project.folder)
    rows = rows_of(project.build()["mix"])
    project.recipe["store"] = store
    return rows


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_tokenizes_just_what_changed_and_gives_a_clean_builds_rows(built, change):
    apply, tokenized = CHANGES[change]
    apply(built)
    rows = rows_of(built.build()["mix"])
    assert built.built == tokenized
    assert rows == clean_rows(built)


@pytest.mark.slow
@settings(max_examples=8)
@given(st.lists(st.sampled_from(list(CHANGES)), min_size=2, max_size=5, unique=True))
def test_so_does_any_history_of_changes(history):
    with tempfile.TemporaryDirectory() as folder:
        project = prepare(Project(Path(folder)))
        for change in history:
            CHANGES[change][0](project)
            rows = rows_of(project.build()["mix"])
            assert project.built == CHANGES[change][1]
        assert rows == clean_rows(project)


def test_a_rerun_reads_no_data_and_writes_nothing(built, monkeypatch):
    before = snapshot(built.store)
    monkeypatch.setattr("pretok_dagster.building.inventory.hashes_of", None)
    monkeypatch.setattr("pretok_dagster.records.stripes.read_blocks", None)
    built.build()
    assert snapshot(built.store) == before


def test_moving_the_whole_project_tokenizes_nothing(built, tmp_path_factory):
    version = built.build()["mix"].version
    moved = Project(shutil.copytree(built.folder, tmp_path_factory.mktemp("moved"), dirs_exist_ok=True))
    moved.recipe = built.recipe
    assert (moved.build()["mix"].version, moved.built) == (version, 0)


def test_two_identical_files_share_a_shard_and_both_count(project):
    project.source("web", ["a"])
    project.write("web/1.jsonl", ["a"])
    assert (texts_of(project.mix(["web"])), project.built) == (["a$", "a$"], 1)


def test_a_tokenizer_folder_edited_in_place_is_noticed(built):
    save_byte_tokenizer(built.folder / "bytes", adds_bos=True)
    assert rows_of(built.build()["mix"])[0]["input_ids"][0] == 256
    assert built.built == 4


def test_a_template_edited_in_place_tokenizes_chats_again_and_no_text(built):
    turns = [{"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}]
    built.source("chats", [{"messages": turns}], kind="chat")
    built.recipe["tokenizer"] = {"name": "bytes", "chat_template": "chat.jinja"}
    for mark in "#%":
        (built.folder / "chat.jinja").write_text(
            "{% for m in messages %}{{ '" + mark + "' + m.content }}</s>{% endfor %}"
        )
        assert texts_of(built.mix(["chats"])) == [f"{mark}a${mark}b$"]
        assert built.built == 1
    built.build()
    assert built.built == 0


def test_a_published_version_never_changes_and_is_current_again_when_it_fits_again(built):
    first = built.build()["mix"]
    before = snapshot(first.path)
    built.write("web/3.jsonl", ["new"])
    assert built.build()["mix"].version != first.version
    assert snapshot(first.path) == before
    (built.folder / "web/3.jsonl").unlink()
    assert built.build()["mix"].version == first.version


def test_a_version_that_lost_a_part_is_replaced_and_not_written_into(built):
    first = built.build()["mix"]
    rows = rows_of(first)
    Path(first.path, first.parts("train")[0]).unlink()
    before = snapshot(first.path)
    assert (rows_of(built.build()["mix"]), built.built) == (rows, 0)
    assert snapshot(first.path) == before


def test_a_bad_file_stops_no_other_and_the_old_version_stays_current(built):
    pointer = (built.store / "pretok/web/current.json").read_text()
    built.write("web/3.jsonl", [{"body": "x"}])
    built.write("web/4.jsonl", ["good"])
    with pytest.raises(DataError, match=r"web/3.jsonl, line 1"):
        built.build()
    assert built.built == 1
    assert (built.store / "pretok/web/current.json").read_text() == pointer
    built.write("web/3.jsonl", ["mended"])
    built.build()
    assert built.built == 1


def before_each_block(monkeypatch, action):
    tokenize, calls = BlockTokenizer.tokenize, []

    def watched(self, records):
        calls.append(None)
        action(len(calls))
        return tokenize(self, records)

    monkeypatch.setattr(BlockTokenizer, "tokenize", watched)
    return calls


def test_a_file_that_changes_during_the_build_is_an_error_and_poisons_nothing(project, monkeypatch):
    project.source("web", ["old"] * 100)
    with monkeypatch.context() as patch:
        before_each_block(patch, lambda _: project.write("web/0.jsonl", ["new"] * 100))
        with pytest.raises(DataError, match=r"web/0.jsonl: the file changed"):
            project.build(sizes=TINY)
    project.write("web/0.jsonl", ["old"] * 100)
    assert texts_of(project.mix(["web"])) == ["old$"] * 100


def test_a_large_file_resumes_at_the_block_where_it_stopped(project, monkeypatch):
    def stop_at_the_fifth(call):
        if call == 5:
            raise KeyboardInterrupt

    texts = [f"{number:050}" for number in range(40)]
    project.source("web", texts)
    calls = before_each_block(monkeypatch, stop_at_the_fifth)
    with pytest.raises(KeyboardInterrupt):
        project.build(sizes=TINY)
    assert texts_of(project.mix(["web"], shuffle=False)) == [f"{text}$" for text in texts]
    assert len(calls) == len(list(project.store.glob("shards/*/*/*.index.arrow"))) + 1 > 6


def test_a_file_that_has_not_settled_waits_and_its_old_shard_stands_in(built, monkeypatch):
    built.write("web/0.jsonl", ["half copied"])
    built.write("web/3.jsonl", ["half copied too"])
    built.write("web/4.jsonl", ["done"])
    monkeypatch.setattr("pretok_dagster.building.inventory.is_settled", lambda file, _: file.name[4] not in "03")
    built.mixture("mix", ["web"], shuffle=False)
    assert texts_of(rows_of(built.build(settle=30)["mix"])) == ["aa$", "bb$", "cc$", "dd$", "ee$", "done$"]


def test_a_trial_takes_the_first_records_and_moves_no_pointer(built):
    before = snapshot(built.store / "pretok")
    built.mixture("mix", {"web": 9, "other": 1}, shuffle=False, token_budget="1B")
    assert texts_of(rows_of(built.build(limit=3)["mix"])) == ["aa$", "bb$", "cc$", "ff$", "gg$"]
    assert snapshot(built.store / "pretok") == before


def test_a_bad_row_in_a_block_that_was_finished_while_skipping_fails_a_strict_rerun(project):
    project.source("web", [{"text": 1}, *["word " * 20] * 30], on_bad_row="skip")
    project.build(sizes=TINY)
    next(project.store.rglob("shard.json")).unlink()
    project.recipe["sources"]["web"]["on_bad_row"] = "fail"
    with pytest.raises(DataError, match="line 1: "):
        project.build(sizes=TINY)
