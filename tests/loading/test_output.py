import pickle
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import fsspec
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pretok_dagster import PretokError, RecipeError, StoreError, open_output
from pretok_dagster.io.folder import Folder
from tests.inspecting.helpers import command
from tests.project import EOS, TINY, Project, rows_of, texts_of

TEXTS = [f"{number:03}" for number in range(100)]


def counted(folder):
    """Row `n` of `mix` spells `n`. A part has 20 rows, in three row groups."""
    project = Project(folder)
    project.source("web", TEXTS)
    project.mix("web", shuffle=False)
    return project


def numbers(rows):
    return [int(text.rstrip("$")) for text in texts_of(rows)]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """Not to be changed."""
    return counted(tmp_path_factory.mktemp("built"))


@pytest.fixture
def output(built):
    return open_output(built.path, "mix")


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "cache")


def test_rows_come_in_order_as_often_as_asked(built, output):
    assert (output.path, output.version, output.split) == (built.manifest.path, built.manifest.version, "train")
    assert next(iter(output)) == {
        "input_ids": [48, 48, 48, EOS],
        "attention_mask": [1, 1, 1, 1],
        "labels": [48, 48, 48, EOS],
    }
    assert len(output) == 100
    assert numbers(output) == numbers(pickle.loads(pickle.dumps(output))) == list(range(100))


@pytest.mark.parametrize(("size", "sizes"), [(1, [1] * 100), (30, [30, 30, 30, 10]), (50, [50, 50]), (999, [100])])
def test_batches_cross_parts(output, size, sizes):
    batches = list(output.batches(size))
    assert [len(batch) for batch in batches] == sizes
    assert numbers(row for batch in batches for row in batch.to_pylist()) == list(range(100))


def test_shares_by_rank_then_worker(output):
    assert [numbers(output.skip(90).shard(rank, 3)) for rank in range(3)] == [
        [90, 91, 92, 93],
        [94, 95, 96],
        [97, 98, 99],
    ]
    equal = [numbers(output.skip(90).shard(rank, 3, drop_remainder=True)) for rank in range(3)]
    assert equal == [[90, 91, 92], [93, 94, 95], [96, 97, 98]]
    assert numbers(output.shard(1, 10).shard(1, 2).skip(2)) == [17, 18, 19]


@given(skipped=st.integers(0, 110), ranks=st.integers(1, 7), workers=st.integers(1, 4))
def test_shares_hold_every_row_once(built, skipped, ranks, workers):
    rest = open_output(built.manifest.path).skip(skipped)
    shares = [rest.shard(rank, ranks).shard(worker, workers) for rank in range(ranks) for worker in range(workers)]
    assert [number for share in shares for number in numbers(share)] == list(range(skipped, 100))
    assert sum(map(len, shares)) == max(0, 100 - skipped)


def test_what_is_skipped_or_another_share_is_never_read(tmp_path):
    project = counted(tmp_path)
    parts = sorted(Path(project.manifest.path, "train").iterdir())
    assert [pq.read_metadata(part).num_rows for part in parts] == [20] * 5
    for other in (0, 1, 4):
        parts[other].unlink()
    second_group = pq.read_metadata(parts[2]).row_group(1).column(0).data_page_offset
    parts[2].write_bytes(bytes(second_group) + parts[2].read_bytes()[second_group:])

    output = open_output(project.path, "mix")
    assert numbers(output.shard(1, 2).shard(0, 2).skip(2)) == list(range(52, 75))
    with pytest.raises(StoreError, match=r"part-00002\.parquet is damaged"):
        list(output.skip(40))
    with pytest.raises(StoreError, match=r"part-00000\.parquet is missing"):
        list(output)


@pytest.mark.parametrize("damage", ["cut", "swapped"])
def test_a_damaged_part_is_named(built, tmp_path, damage):
    part = shutil.copytree(built.manifest.path, tmp_path / "copy") / "train/part-00001.parquet"
    if damage == "cut":
        part.write_bytes(part.read_bytes()[:-20])
    else:
        pq.write_table(pq.read_table(part)[:3], part)
    with pytest.raises(StoreError, match=r"part-00001\.parquet is damaged.*pretok verify"):
        list(open_output(tmp_path / "copy"))


def test_the_version_is_pinned_at_open(tmp_path):
    project = counted(tmp_path)
    before = open_output(project.save(), "mix")
    project.source("web", ["777"])
    project.build()
    assert numbers(before) == list(range(100))
    assert numbers(open_output(tmp_path, "mix")) == [777]
    assert len(open_output(tmp_path, "mix", version=before.version)) == 100


def test_a_copied_folder_or_a_url_opens_with_no_recipe(built, tmp_path):
    copy = shutil.copytree(built.manifest.path, tmp_path / "a copy [1]")
    assert numbers(open_output(copy)) == numbers(open_output(copy).to_dataset()) == list(range(100))
    url = f"memory://{tmp_path.name}/version"
    fsspec.filesystem("memory").put(built.manifest.path, url, recursive=True)
    assert numbers(open_output(url).skip(95)) == [95, 96, 97, 98, 99]


def test_as_a_dataset_or_a_frame(built, output):
    assert output.to_dataset().to_list() == rows_of(built.manifest)
    assert output.to_dataset().features["labels"].feature.dtype == "int64"
    for share, expected in ((output.shard(3, 50), [6, 7]), (output.shard(4, 50), [8, 9]), (output.skip(100), [])):
        assert numbers(share.to_dataset()) == numbers(share.to_pandas().to_dict("records")) == expected
        assert share.to_dataset().column_names == list(share.to_pandas()) == ["input_ids", "attention_mask", "labels"]


def test_splits_columns_and_evals(project):
    project.source("web", TEXTS)
    project.eval("quiz", [{"prompt": "a", "completion": "b"}], sequence_len=3)
    project.mixture("mix", "web", validation=0.3, list_type="large_list", columns=["input_ids", "source"])
    mixture = project.build(sizes=TINY)["mix"]
    assert list(open_output(project.path, "mix", split="validation")) == rows_of(mixture, "validation")
    assert list(open_output(project.path, "mix")) == rows_of(mixture, "train")
    quiz = open_output(project.path, "quiz", columns=["prefix_cutoff", "input_ids"])
    assert quiz.split == "test"
    assert [list(row.items()) for row in quiz] == [[("prefix_cutoff", 1), ("input_ids", [97, 98, EOS])]]
    assert quiz.to_dataset().column_names == ["prefix_cutoff", "input_ids"]


def test_mistakes_say_what_to_do(built, output):
    for mistake, error, message in [
        (lambda: open_output(built.path, "mixx"), RecipeError, "mix"),
        (lambda: open_output(built.path, "web").stream(1), PretokError, "Name it in a mixture"),
        (lambda: open_output(built.path, "mix", split="test"), StoreError, "no split .test.. It has: train"),
        (lambda: open_output(built.path, "mix", columns=["ids"]), StoreError, "no column .ids.. It has: input_ids"),
        (lambda: open_output(built.path, "mix", version="x"), StoreError, "no version"),
        (lambda: open_output(built.path), StoreError, "a recipe and a name"),
        (lambda: open_output(built.folder / "nowhere"), StoreError, "pretok path"),
        (lambda: open_output(output.path, version="x"), PretokError, "folder alone"),
        (lambda: output.shard(2, 2), PretokError, "no share 2 of 2"),
        (lambda: output.skip(-1), PretokError, "0 or more"),
        (lambda: output.batches(0), PretokError, "1 or more"),
    ]:
        with pytest.raises(error, match=message):
            mistake()


def test_a_training_job_imports_nothing_heavy(built):
    script = (
        "import sys, pretok_dagster;"
        "rows = list(pretok_dagster.open_output(name='mix'));"
        "print(len(rows), {'dagster', 'transformers', 'datasets'} & {*sys.modules})"
    )
    result = subprocess.run([sys.executable, "-c", script], cwd=built.folder, capture_output=True, text=True)
    assert result.stdout == "100 set()\n", result.stderr


def test_no_thread_of_arrow_reads_through_python(built, output, monkeypatch):
    """One that still holds what it read when Python ends aborts the process, though all went well."""
    readers = set()
    read = Folder.read

    def watched(*arguments):
        readers.add(threading.get_ident())
        return read(*arguments)

    monkeypatch.setattr(Folder, "read", watched)
    assert numbers(output) == list(range(100))
    assert command(built, "show", "mix", 42)[-1].endswith("042⟦</s>⟧")
    assert command(built, "trace", "mix", "0.jsonl:43")[0].endswith("row 42 of train (whole)")
    assert readers == {threading.get_ident()}
