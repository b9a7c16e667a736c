"""Attributes and subsets on a real Dask cluster."""

import psutil
import pytest

from pretok_dagster import open_output
from pretok_dagster.building.workspace import Sizes
from tests.executor.dask_cluster import DaskCluster
from tests.project import rows_of, texts_of

pytestmark = pytest.mark.cluster

CODE = """
import os

def sevenfold(records):
    return [record["id"] * 7 % 200 for record in records]

def worker(records):
    return [os.getpid()] * len(records)
"""


def test_a_function_a_side_file_and_a_percentile(project, tmp_path):
    (project.folder / "score.py").write_text(CODE)
    project.write("judged.jsonl", [{"id": at, "verdict": ["bad", "good"][at % 2]} for at in reversed(range(190))])
    attributes = {
        "score": {"function": "score.py:sevenfold", "workers": 1, "batch": 7},
        "worker": {"function": "score.py:worker", "workers": 1},
        "judged": {"files": "judged.jsonl", "by": "id", "field": "verdict"},
    }
    project.source("web", [], attributes=attributes)
    for number in range(8):
        project.write(
            f"web/{number}.jsonl", [{"text": f"{at}", "id": at} for at in range(25 * number, 25 * number + 25)]
        )
    project.recipe["subsets"] = {
        "good": {"source": "web", "where": {"judged": "good"}},
        "best": {"source": "good", "where": {"score": {"percentile": [80, 100]}}},
    }
    project.mixture("mix", ["best"], shuffle=False)
    with DaskCluster(tmp_path / "dask") as dask:
        dask.add_workers(2)
        project.recipe["executor"] = {"dask": dask.address}
        built = project.build(sizes=Sizes(block_bytes=256, part_tokens=1000))
        [pid] = set(open_output(project.path, "web", columns="worker").to_pandas().worker)
        assert pid in [one.pid for worker in dask.workers for one in family(worker.pid)]

    # Of the 95 good pages, those from rank 76 on.
    best = sorted(range(1, 190, 2), key=lambda at: at * 7 % 200)[76:]
    assert texts_of(rows_of(built["mix"])) == [f"{at}$" for at in sorted(best)]


def family(pid):
    return [process := psutil.Process(pid), *process.children(recursive=True)]
