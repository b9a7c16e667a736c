"""The sensor and a backfill, with the source and the store on S3, here and on a Dask cluster."""

import pytest

from tests.executor.dask_cluster import DaskCluster
from tests.orchestration.in_process import Dagster
from tests.reading.helpers import jsonl
from tests.storage import servers
from tests.storage.bucket import Bucket
from tests.storage.proxy import Proxy

pytestmark = [pytest.mark.cluster, pytest.mark.filterwarnings(r"ignore:::dagster\..*")]


@pytest.fixture(scope="module")
def seaweedfs(tmp_path_factory):
    with servers.seaweedfs(tmp_path_factory.mktemp("seaweedfs")) as port:
        yield port


@pytest.fixture
def bucket(seaweedfs):
    with Proxy(seaweedfs) as proxy:
        yield Bucket(proxy)


@pytest.fixture(params=["processes", "dask"])
def executor(request, tmp_path):
    if request.param == "processes":
        yield {}
        return
    with DaskCluster(tmp_path / "cluster") as cluster:
        cluster.add_workers(2)
        yield {"dask": cluster.address}


def test_a_backfill_and_the_sensor(project, web, bucket, executor, home):
    bucket.take_over(project)
    project.recipe |= {"watch": True, "settle": 0, "executor": executor}
    bucket.put({"in/web/2.jsonl": b"{broken\n"})
    first, second, third = (f"train/{bucket.url}/in/web/{number}.jsonl" for number in range(3))
    with Dagster(project, home) as ui:
        ui.launch_backfill([second, third])
        assert ui.finish_backfills() == "COMPLETED_FAILED"
        assert ui.partitions() == {first: "grey", second: "green", third: "red"}
        assert sum(key.endswith("shard.json") for key in bucket.listed("store/shards/")) == 1

        assert ui.settle() == ["FAILURE"]
        assert ui.partitions() == {first: "green", second: "green", third: "red"}

        bucket.put({"in/web/2.jsonl": jsonl([{"text": "mended"}])})
        bucket.delete("in/web/0.jsonl")
        assert ui.settle() == ["SUCCESS"]
        assert (ui.texts(), ui.partitions()) == (["three$", "mended$"], {second: "green", third: "green"})

        bucket.proxy.forget()
        assert ui.tick() == "Nothing to build."
        assert [key for key in bucket.proxy.downloaded if not key.endswith(".json")] == []
