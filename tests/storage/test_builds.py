"""Whole builds, with the sources and the store on S3 or the sources on a web server."""

import pytest

from pretok_dagster.building.workspace import Workspace
from pretok_dagster.core.errors import StoreError
from pretok_dagster.planning.plan import glance
from pretok_dagster.steps.graph import steps_of
from tests.project import TINY, rows_of, texts_of
from tests.reading.helpers import jsonl
from tests.reading.web_server import DROP, WebServer
from tests.storage.bucket import on_failing_seaweedfs_only
from tests.storage.proxy import DENY

TEXTS = [f"document {number} " * 4 for number in range(14)]


@pytest.fixture
def project(project):
    project.source("web", TEXTS[:10])
    project.write("web/1.jsonl", TEXTS[10:])
    project.mixture("mix", ["web"], shuffle=False)
    return project


def test_a_build_gives_the_local_rows_and_a_rerun_downloads_no_data(project, bucket):
    project.mixture("mix", ["web"], sequence_len=32, layout="concat")
    local = project.build(sizes=TINY)["mix"]
    bucket.take_over(project)
    first = project.build(sizes=TINY)["mix"]
    assert first.path == f"{bucket.url}/store/pretok/mix/{first.version}"
    assert bucket.rows(first.path) == rows_of(local)
    assert not [
        key for key in bucket.listed() if key.startswith(("store/scratch/", "store/leases/")) and key[-1] != "/"
    ]
    assert not [path for path, data in bucket.files(f"{bucket.url}/store").items() if b"hunter2" in data]

    bucket.proxy.forget()
    assert (project.build(sizes=TINY)["mix"].version, project.built) == (first.version, 0)
    assert [key for key in bucket.proxy.downloaded if not key.endswith(".json")] == []
    assert [
        target
        for method, target in bucket.proxy.requests
        if method != "GET" and "/leases/" not in target and method != "HEAD"
    ] == []


@pytest.mark.slow
def test_only_a_changed_file_is_downloaded_and_a_refused_upload_publishes_nothing(project, bucket):
    bucket.take_over(project)
    project.build()
    pointer = bucket.get("store/pretok/mix/current.json")
    bucket.put({"in/web/1.jsonl": jsonl([{"text": "new"}])})
    bucket.proxy.forget()
    bucket.proxy.fault_for = lambda request: request.method == "PUT" and "provenance" in request.target and DENY
    with pytest.raises(StoreError, match="access is denied"):
        project.build()
    assert (bucket.get("store/pretok/mix/current.json"), project.built) == (pointer, 1)

    bucket.proxy.fault_for = lambda request: None
    assert texts_of(bucket.rows(project.build()["mix"].path)) == [f"{text}$" for text in [*TEXTS[:10], "new"]]
    assert project.built == 0
    assert [key for key in bucket.proxy.downloaded if "/in/" in key] == [f"{bucket.name}/in/web/1.jsonl"]


@on_failing_seaweedfs_only
@pytest.mark.parametrize("count", [110, pytest.param(1010, marks=pytest.mark.sweep)])
def test_a_rerun_of_many_files_makes_few_requests(project, bucket, count):
    bucket.take_over(project)
    texts = [f"text {number}" for number in range(count)]
    bucket.put({f"many/{number:04}.jsonl": jsonl([{"text": text}]) for number, text in enumerate(texts)})
    project.recipe["sources"]["web"]["files"] = f"{bucket.url}/many"
    assert texts_of(bucket.rows(project.build()["mix"].path)) == [f"{text}$" for text in texts]
    assert project.built == count
    bucket.proxy.forget()
    project.build()
    assert project.built == 0
    assert len(bucket.proxy.requests) < 100


def test_sources_over_http(project):
    with WebServer() as server:
        server.files["a.jsonl"] = jsonl({"text": text} for text in TEXTS)
        server.faults = [503, DROP, None, 429, DROP]
        project.recipe["sources"]["web"]["files"] = f"{server.url}/a.jsonl?signature=hunter2"
        assert texts_of(rows_of(project.build()["mix"])) == [f"{text}$" for text in TEXTS]
        assert not server.faults
        assert not [file for file in project.store.rglob("*") if file.is_file() and b"hunter2" in file.read_bytes()]

        # A signed URL is renewed, and is still the same file.
        project.recipe["sources"]["web"]["files"] = f"{server.url}/a.jsonl?signature=renewed"
        server.requests.clear()
        project.build()
        assert ([method for method, _, _ in server.requests], project.built) == (["HEAD"], 0)
        server.files["a.jsonl"] = server.files["a.jsonl"].replace(b"document", b"DOCUMENT")
        assert texts_of(rows_of(project.build()["mix"])) == [f"{text.upper()}$" for text in TEXTS]


def test_a_glance_finds_the_work_without_a_request_for_each_shard(project, bucket, monkeypatch):
    def due():
        recipe = project.save()
        return {name for name, intent in glance(Workspace(recipe), steps_of(recipe)).items() if intent.is_due}

    bucket.take_over(project)
    project.build()
    monkeypatch.delattr("pretok_dagster.steps.source.shard_faults")
    assert due() == set()
    bucket.put({"in/web/2.jsonl": jsonl([{"text": "new"}])})
    assert due() == {"web.raw", "web", "mix"}
