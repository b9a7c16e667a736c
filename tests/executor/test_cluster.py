"""Builds on a real Dask cluster."""

import gc
import itertools
import os
import random
import shutil
import threading
import time
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
from s3fs import S3FileSystem

from pretok_dagster.building.workspace import Sizes
from pretok_dagster.core.errors import BuildError, DataError, StoreError
from pretok_dagster.core.keys import checksum
from pretok_dagster.executor import cluster as cluster_module
from pretok_dagster.executor.base import report_progress
from pretok_dagster.executor.cluster import Cluster
from tests.executor.dask_cluster import DaskCluster, metered
from tests.mixing import golden
from tests.project import Project, rows_of, texts_of
from tests.storage import servers
from tests.storage.bucket import Bucket
from tests.storage.proxy import DENY, HANG_UP, Proxy
from tests.support import ROOT

pytestmark = pytest.mark.cluster

SIZES = Sizes(block_bytes=2**18, part_tokens=2**20, row_group_tokens=2**18, parts_per_export_file=2, inline=2**30)
TEXT_BYTES = 8_000_000
QUESTION = "which of these many small words would you put first if you had to put just one of them first"


@pytest.fixture(scope="module")
def seaweedfs(tmp_path_factory):
    with servers.seaweedfs(tmp_path_factory.mktemp("seaweedfs")) as port:
        yield port


@pytest.fixture
def bucket(seaweedfs):
    # A file system keeps the endpoint that the environment gave when it was made.
    S3FileSystem.clear_instance_cache()
    with Proxy(seaweedfs) as proxy:
        yield Bucket(proxy)


@pytest.fixture
def dask(tmp_path):
    with DaskCluster(tmp_path / "dask") as dask:
        yield dask


@pytest.fixture
def executor(dask):
    import distributed  # noqa: F401 - its defaults must be there before one is changed
    from dask import config

    heard = []
    with config.set({"distributed.comm.timeouts.connect": "10s"}), closing(Cluster(heard.append, dask.address)) as made:
        made.heard = heard
        yield made


@pytest.fixture
def project(project):
    """Every step that has tasks. `local` is its build on this machine."""
    texts = [random.Random(number).randbytes(TEXT_BYTES // 800).hex() for number in range(400)]
    project.source("web", [*texts[:300], QUESTION])
    project.write("web/1.jsonl", texts[300:])
    turns = [[{"role": "user", "content": "a" * n}, {"role": "assistant", "content": "b" * n}] for n in range(1, 40)]
    project.source("chats", [{"messages": messages} for messages in turns], kind="chat")
    project.eval("quiz", [{"prompt": QUESTION, "completion": "this"}], sequence_len=128)
    project.mixture("mix", ["web"], sequence_len=4096, layout="concat", decontaminate=["quiz"], exports=["megatron"])
    project.mixture("sft", ["chats"], sequence_len=64, layout="packed", overlong="truncate", exports=["hf"])
    project.local = project.build(sizes=SIZES)
    return project


def digests(values):
    """Where CI is set, pytest's diff of the rows themselves would take hours, and look like a hang."""
    return [checksum(repr(value).encode()) for value in values]


def assert_as_local(project, bucket, built):
    for name, split in [("mix", "train"), ("sft", "train"), ("quiz", "test")]:
        assert digests(bucket.rows(built[name].path, split)) == digests(rows_of(project.local[name], split))
    for name in ("mix.megatron", "sft.hf"):
        local = Path(project.local[name].path)
        data = {
            path: checksum(data) for path, data in bucket.files(built[name].path).items() if path.startswith("train/")
        }
        assert data == {f"train/{file.name}": checksum(file.read_bytes()) for file in (local / "train").iterdir()} != {}


def test_the_rows_are_the_local_ones_and_no_token_passes_the_scheduler_or_this_process(
    project, bucket, dask, seaweedfs, monkeypatch
):
    """The recipe has no keys: each side has its own in its environment, and its own way to the bucket."""
    bucket.take_over(project)
    del project.recipe["storage_options"]
    keys = {"AWS_ACCESS_KEY_ID": servers.KEY, "AWS_SECRET_ACCESS_KEY": servers.SECRET}
    with Proxy(seaweedfs, share=0.1) as workers_way, metered(dask.port) as (address, passed):
        dask.add_workers(2, threads=2, AWS_ENDPOINT_URL=workers_way.url, **keys)
        for name, value in {**keys, "AWS_ENDPOINT_URL": bucket.proxy.url}.items():
            monkeypatch.setenv(name, value)
        project.recipe["executor"] = {"dask": address}
        assert_as_local(project, bucket, project.build(sizes=SIZES))

    # These texts do not compress to less than half.
    assert sum(passed) + bucket.proxy.downloaded.total() < TEXT_BYTES / 8
    assert workers_way.downloaded.total() > TEXT_BYTES
    moved = [target for method, target in bucket.proxy.requests if method in ("GET", "PUT") and "?" not in target]
    marks = ("/in/web/", "/in/chats/", ".documents.arrow", "/spills/", ".parquet", ".bin")
    assert [target for target in moved if any(mark in target for mark in marks)] == []

    dask.close()
    project.build(sizes=SIZES)
    assert project.built == 0


@contextmanager
def losing_a_worker(project, bucket, dask, seaweedfs, is_fatal):
    """Builds in here run on two workers. The first whose upload `is_fatal` is killed during that upload."""
    bucket.take_over(project)
    del bucket.storage_options["s3"]["endpoint_url"]
    first = threading.Lock()

    def watching(number):
        def kill(request):
            if request.method == "PUT" and is_fatal(request.target) and first.acquire(blocking=False):
                dask.workers[number].kill()
                return HANG_UP
            return None

        return kill

    for number in range(2):
        (way := dask.enter_context(Proxy(seaweedfs))).fault_for = watching(number)
        dask.add_workers(1, AWS_ENDPOINT_URL=way.url)
    project.recipe["executor"] = {"dask": dask.address}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_ENDPOINT_URL", bucket.proxy.url)
        yield
    assert [worker.poll() is None for worker in dask.workers].count(True) == 1


@pytest.mark.parametrize("stage", ["000005-", "train/part-00001.parquet"])
def test_a_worker_that_is_killed_midway_changes_no_row(project, bucket, dask, seaweedfs, stage):
    with losing_a_worker(project, bucket, dask, seaweedfs, lambda target: stage in target):
        assert_as_local(project, bucket, project.build(sizes=SIZES))


def test_the_released_rows_hold_when_a_worker_is_killed_in_the_exchange(tmp_path, bucket, dask, seaweedfs):
    project, spills = Project(tmp_path / "golden"), itertools.count()
    golden.furnish(project, golden.MIXTURES)
    with losing_a_worker(project, bucket, dask, seaweedfs, lambda target: "/spills/" in target and next(spills) == 20):
        built = project.build(sizes=Sizes(part_tokens=6000))
        assert golden.digests(built, bucket.files) == golden.expected(golden.MIXTURES)


def test_faults_on_a_worker_keep_their_messages_and_no_secret_is_logged(project, bucket, dask):
    dask.add_workers(1)
    bucket.take_over(project)
    project.recipe["executor"] = {"dask": dask.address}
    bucket.put({"in/web/1.jsonl": b'{"text": "a"}\n{"test": "b"}\n'})
    with pytest.raises(DataError, match=r"1\.jsonl, line 2: there is no field `text`"):
        project.build("web")
    bucket.proxy.fault_for = lambda request: request.method == "PUT" and "/shards/" in request.target and DENY
    with pytest.raises(StoreError, match=r"(?s)access is denied.*on a Dask worker"):
        project.build("chats")
    assert "hunter2" not in dask.log.read_text()


def test_a_transform_reaches_workers_that_cannot_see_it_and_so_does_an_edit(tmp_path, dask):
    """The files are gone by the time that a worker needs them."""
    project = Project(tmp_path / "project")
    project.source("web", ["a"], transform="clean.py:clean")
    project.recipe["executor"] = {"dask": dask.address}
    dask.add_workers(1, threads=2)
    for mark in "!?":
        (project.folder / "marks.py").write_text(f"MARK = {mark!r}")
        (project.folder / "clean.py").write_text(
            "import os, pathlib\n"
            "for file in pathlib.Path(__file__).parent.glob('*.py'): file.unlink()\n"
            "import marks\n"
            "def clean(record): return {'text': f'{os.getpid()}{marks.MARK}'}"
        )
        assert texts_of(project.mix(["web"])) == [f"{dask.workers[0].pid}{mark}$"]


def halfway_until_there_is(path):
    while not os.path.exists(path):
        report_progress(0.5)
        time.sleep(0.05)
    return "done"


def test_it_waits_for_a_worker_and_tells_how_far_a_task_is(executor, dask, tmp_path):
    def act():
        servers.wait_until(lambda: any("Waiting" in progress.label for progress in executor.heard))
        dask.add_workers(1)
        servers.wait_until(lambda: any(progress.done == 50 for progress in executor.heard))
        (tmp_path / "go").touch()

    threading.Thread(target=act, daemon=True).start()
    assert executor.map("Working", halfway_until_there_is, [tmp_path / "go"], [100]) == ["done"]


@contextmanager
def failing_if_stuck(dask):
    (watchdog := threading.Timer(120, dask.scheduler.kill)).start()
    try:
        yield
    finally:
        watchdog.cancel()


def test_a_build_that_is_interrupted_frees_its_workers(executor, dask, tmp_path):
    def interrupt(progress):
        if progress.done:
            raise KeyboardInterrupt

    dask.add_workers(1)
    with closing(Cluster(interrupt, dask.address)) as first, pytest.raises(KeyboardInterrupt):
        first.map("Working", halfway_until_there_is, [tmp_path / "never"], [100])
    with failing_if_stuck(dask):
        assert executor.map("Working", abs, [-1], [1]) == [1]


class Litter:
    """Gives each collection a thread-local to free, which takes the lock that a sampler of stacks holds."""

    def __init__(self, until):
        self.until, self.cycle, self.local = until, self, threading.local()

    def __del__(self):
        if time.monotonic() < self.until:
            Litter(self.until)


def litter(seconds):
    until, usual = time.monotonic() + seconds, gc.get_threshold()
    gc.set_threshold(1, 1, 10**9)
    while time.monotonic() < until:
        Litter(until)
        nap(depth=5)
    gc.set_threshold(*usual)
    return "done"


def nap(depth):
    return nap(depth - 1) if depth else time.sleep(0.002)


def test_collecting_garbage_does_not_freeze_a_worker(executor, dask):
    dask.add_workers(1)
    with failing_if_stuck(dask):
        assert executor.map("Working", litter, [3], [1]) == ["done"]


def test_a_cluster_that_stays_without_workers(executor, monkeypatch):
    monkeypatch.setattr(cluster_module, "NO_WORKERS_SECONDS", 0)
    with pytest.raises(BuildError, match="has had no worker"):
        executor.map("Working", abs, [1], [1])


def test_a_task_that_kills_every_worker(tmp_path, monkeypatch):
    monkeypatch.setenv("DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES", "1")
    with DaskCluster(tmp_path / "dask") as dask, closing(Cluster([].append, dask.address)) as executor:
        dask.add_workers(2)
        with pytest.raises(BuildError, match=r"2 Dask workers died on one task.*memory"):
            executor.map("Working", os._exit, [1], [1])


def test_a_scheduler_that_dies_midway_or_is_not_there(executor, dask, tmp_path):
    def act():
        servers.wait_until(lambda: any(progress.done == 50 for progress in executor.heard))
        dask.scheduler.kill()

    dask.add_workers(1)
    threading.Thread(target=act, daemon=True).start()
    with pytest.raises(BuildError, match=f"The Dask scheduler at {dask.address} is gone"):
        executor.map("Working", halfway_until_there_is, [tmp_path / "never"], [100])
    executor.close()
    for address in (dask.address, "http://127.0.0.1", dask.address.replace("tcp", "tls")):
        with pytest.raises(BuildError, match="Cannot reach the Dask scheduler"):
            Cluster([].append, address).map("Working", abs, [1], [1])


def test_a_worker_with_another_version_is_refused(executor, dask, tmp_path):
    (other := tmp_path / "other" / "pretok_dagster-0.0.1.dist-info").mkdir(parents=True)
    (other / "METADATA").write_text("Name: pretok-dagster\nVersion: 0.0.1\n")
    dask.add_workers(1, PYTHONPATH=str(other.parent))
    with pytest.raises(BuildError, match=r"A Dask worker has pretok-dagster 0\.0\.1, not "):
        executor.map("Working", abs, [1], [1])


def test_a_worker_with_other_code_is_refused_under_the_same_version(executor, dask, tmp_path):
    other = shutil.copytree(ROOT / "pretok_dagster", tmp_path / "other/pretok_dagster")
    with (other / "tokenizing/fim.py").open("a") as module:
        module.write("_FILL = 0.5\n")
    dask.add_workers(1, PYTHONPATH=str(other.parent))
    with pytest.raises(BuildError, match="A Dask worker has other code of pretok than this machine"):
        executor.map("Working", abs, [1], [1])
