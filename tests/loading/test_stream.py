"""Random access and `stream`, without torch."""

import multiprocessing
import pickle
import shutil
import threading
import time
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pretok_dagster import PretokError, StoreError, open_output
from pretok_dagster.io.folder import Folder
from tests.inspecting.test_on_s3 import bucket  # noqa: F401 - a fixture
from tests.project import TINY, Project, rows_of

TOKENS = ["input_ids", "attention_mask", "labels", "position_ids", "seq_lengths"]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """A mixture of each layout, each in several parts and row groups."""
    project = Project(tmp_path_factory.mktemp("built"))
    records = [{"text": f"{n:03}" + "x" * (n % 5), "meta": {"n": n}} for n in range(100)]
    project.source("web", records, keep_fields=["meta"], field_types={"meta": "json"})
    for layout in ("concat", "packed"):
        project.mixture(layout, "web", layout=layout, sequence_len=10, columns=TOKENS)
    project.mixture("padded", "web", layout="padded", sequence_len=10, columns=[*TOKENS, "source"])
    project.mixture("unpadded", "web", list_type="large_list", columns=["input_ids", "meta"], shuffle=False)
    return project.build(sizes=TINY)


def plain(batch):
    """As a dict for each row."""
    columns = {
        name: [one.tolist() if isinstance(one, np.ndarray) else one for one in its] for name, its in batch.items()
    }
    return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]


@given(
    layout=st.sampled_from(["concat", "packed", "padded"]),
    share=st.integers(1, 9),
    ranks=st.integers(1, 4),
    step=st.integers(0, 5),
)
def test_the_ranks_of_a_step_hold_its_rows_in_order(built, layout, share, ranks, step):
    rows, size, output = rows_of(built[layout]), share * ranks, open_output(built[layout].path)
    step = min(step, len(rows) // size)
    streams = [output.stream(batch_size=size, rank=rank, world_size=ranks, step=step) for rank in range(ranks)]
    seen = [[row for batch in batches for row in plain(batch)] for batches in zip(*streams, strict=True)]
    assert seen == [rows[at * size : (at + 1) * size] for at in range(step, len(rows) // size)]
    last = streams[-1]
    assert [plain(last[at]) for at in range(len(last))] == [batch[-share:] for batch in seen]


def test_rows_of_one_length_are_an_array_and_others_a_list(built):
    batches = {name: next(iter(open_output(built[name].path).stream(2))) for name in ("concat", "padded", "packed")}
    for name in ("concat", "padded"):
        ids, labels = batches[name]["input_ids"], batches[name]["labels"]
        assert (ids.shape, ids.dtype, labels.dtype, ids.flags.writeable) == ((2, 10), np.int32, np.int64, True)
        assert isinstance(batches[name]["seq_lengths"], list)
    assert batches["padded"]["source"] == ["web", "web"]
    assert all(isinstance(column, list) for column in batches["packed"].values())
    stream = pickle.loads(pickle.dumps(open_output(built["unpadded"].path).stream(4, rank=1, world_size=2, step=2)))
    assert plain(next(iter(stream))) == [
        {"input_ids": [*b"010", 257], "meta": {"n": 10}},
        {"input_ids": [*b"011x", 257], "meta": {"n": 11}},
    ]


def test_an_output_is_a_map_of_its_rows(built):
    output = open_output(built["unpadded"].path)
    assert output[17] == {"input_ids": [*b"017xx", 257], "meta": {"n": 17}}
    assert [output[at]["meta"]["n"] for at in (99, 0, np.int64(40), -1, -100)] == [99, 0, 40, 99, 0]
    assert output.shard(1, 2).skip(3)[0]["meta"] == {"n": 53}
    assert [row["meta"]["n"] for row in output.__getitems__([70, 3, 70])] == [70, 3, 70]
    for index in (100, -101):
        with pytest.raises(IndexError, match=f"no row {index} among 100"):
            output[index]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ({"batch_size": 10, "world_size": 4}, "4 ranks cannot share a batch of 10 rows equally"),
        ({"batch_size": 0}, "1 or more"),
        ({"batch_size": 4, "rank": 2, "world_size": 2}, "no rank 2 of 2"),
        ({"batch_size": 4, "world_size": 0}, "no rank 0 of 0"),
        ({"batch_size": 30, "step": 4}, "no step 4: 100 rows in batches of 30 make steps 0 to 2"),
        ({"batch_size": 30, "step": -1}, "no step -1"),
    ],
)
def test_a_mistake_is_told_at_the_call(built, arguments, said):
    with pytest.raises(PretokError, match=said):
        open_output(built["unpadded"].path).stream(**arguments)


@pytest.fixture
def reads(monkeypatch):
    made, read = [], Folder.read
    monkeypatch.setattr(Folder, "read", lambda folder, *where: made.append(where) or read(folder, *where))
    return made


def test_a_late_start_reads_one_footer_and_one_row_group_and_a_whole_pass_each_once(built, reads):
    output = open_output(built["unpadded"].path)
    reads.clear()
    assert [batch["meta"] for batch in output.stream(4, rank=3, world_size=4, step=24)] == [[{"n": 99}]]
    assert [path for path, *_ in reads] == [built["unpadded"].parts("train")[-1]] * 2
    reads.clear()
    assert len(list(output.stream(2, world_size=2))) == 50
    parts = map(pq.read_metadata, Path(built["unpadded"].path, "train").iterdir())
    assert len(reads) == len(set(reads)) == sum(1 + part.num_row_groups for part in parts)


def test_it_reads_a_little_ahead_and_leaves_no_thread(built, reads):
    def wait_until(holds):
        for _ in range(3000):
            if holds():
                return
            time.sleep(0.01)
        raise AssertionError

    batches = iter(open_output(built["unpadded"].path).stream(1))
    reads.clear()
    next(batches)
    wait_until(lambda: len(reads) >= 4)
    batches.close()
    wait_until(lambda: not any(thread.name.startswith("pretok-stream") for thread in threading.enumerate()))
    assert len(reads) <= 6


def test_damage_stops_the_stream_at_its_step(built, tmp_path):
    copy, first, second = tmp_path / "copy", *built["unpadded"].parts("train")[:2]
    shutil.copytree(built["unpadded"].path, copy)
    (copy / second).write_bytes(b"\0" * 50 + (copy / second).read_bytes()[50:])
    seen = []
    with pytest.raises(StoreError, match=r"part-00001\.parquet is damaged"):
        for batch in open_output(copy).stream(1):
            seen += batch["meta"]
    assert len(seen) == pq.read_metadata(copy / first).num_rows


def _rows(stream):
    return [row for batch in stream for row in plain(batch)] + plain(stream[0])


@pytest.mark.slow
def test_a_bucket_streams_also_in_a_forked_worker(project, bucket):  # noqa: F811
    project.source("web", [f"{number:03}" for number in range(60)])
    project.mixture("mix", "web", shuffle=False, columns=["input_ids"])
    bucket.take_over(project)
    project.build(sizes=TINY)
    stream = open_output(project.path, "mix").stream(10, rank=4, world_size=10, step=1)
    expected = [{"input_ids": [*f"{number:03}".encode(), 257]} for number in (14, 24, 34, 44, 54, 14)]
    assert _rows(stream) == expected
    with multiprocessing.get_context("fork").Pool(1) as worker:
        assert worker.apply_async(_rows, [stream]).get(120) == expected
