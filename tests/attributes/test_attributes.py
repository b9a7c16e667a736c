"""Attributes: functions, side files, and when they are computed again."""

import json
import os

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pretok_dagster import DataError, RecipeError, build
from pretok_dagster.building.workspace import Sizes, Workspace
from pretok_dagster.planning.plan import plan
from tests.attributes.test_subsets import pages, subset, taken
from tests.project import TINY, rows_of
from tests.reading.web_server import WebServer
from tests.store.test_garbage import now, tidy

SCORING = """
import os
from pathlib import Path

HERE = Path(__file__).parent


def note(said):
    with open(HERE / "calls.log", "a") as log:
        print(said, file=log)


note(f"load {os.getpid()}")


def doubled(records, factor=2):
    note(f"doubled {len(records)}")
    return [record.pop("score") * factor + int((HERE / "bonus.txt").read_text()) for record in records]


def odd(records):
    note(f"odd {len(records)}")
    return [record["score"] % 2 == 1 for record in records]
"""


def calls(project):
    log = project.folder / "calls.log"
    lines = log.read_text().splitlines() if log.exists() else []
    log.unlink(missing_ok=True)
    return lines


def scored(project):
    return [line for line in calls(project) if not line.startswith("load")]


@pytest.fixture
def scoring(project):
    (project.folder / "score.py").write_text(SCORING)
    (project.folder / "bonus.txt").write_text("0")
    project.source("web", pages(5), attributes={"score": {"function": "score.py:doubled", "batch": 3}})
    subset(project, "best", where={"score": {"min": 6}})
    return project


@pytest.mark.slow
def test_a_function_runs_once_for_each_file_and_again_when_what_it_read_changes(scoring):
    project, attributes = scoring, scoring.recipe["sources"]["web"]["attributes"]
    assert (taken(project, ["best"]), scored(project)) == ([3, 4], ["doubled 3", "doubled 2"])

    attributes["odd"] = "score.py:odd"
    subset(project, "best", where={"score": {"min": 2}, "odd": True})
    assert (taken(project, ["best"]), scored(project), project.built) == ([1, 3], ["odd 5"], 0)

    project.write("web/1.jsonl", pages(8)[7:])
    assert (taken(project, ["best"]), scored(project)) == ([1, 3, 7], ["doubled 1", "odd 1"])

    (project.folder / "bonus.txt").write_text("-4")
    due = {one.step.name: one.reasons for one in plan(Workspace(project.save())) if one.is_due}
    assert due["web.score.attribute"] == ["bonus.txt changed"]
    assert "web" not in due
    assert (taken(project, ["best"]), project.built) == ([3, 7], 0)

    tidy(project, now())
    calls(project)
    subset(project, "best", where={"score": {"max": 0}})
    assert (taken(project, ["best"]), calls(project)) == ([0, 1, 2], [])


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("return [1]", r"web/0.jsonl, line 1 to 3: score.py:doubled returned 1 values for 3 records"),
        (
            "raise KeyError('x')",
            r"attribute 'score' of 'web': web/0.jsonl, line 1 to 3: score.py:doubled raised KeyError",
        ),
        pytest.param("return [object()] * 3", "line 1: score.py:doubled returned a `object`", marks=pytest.mark.slow),
        pytest.param("import os; os._exit(0)", "ended its process on web/0.jsonl", marks=pytest.mark.slow),
    ],
)
def test_a_function_that_fails_is_named_with_its_records(scoring, body, said):
    (scoring.folder / "score.py").write_text(f"def doubled(records):\n    {body}\n")
    with pytest.raises(DataError, match=said):
        taken(scoring, ["best"])


@pytest.mark.slow
@pytest.mark.parametrize(("workers", "processes"), [(1, {1}), (None, {1, 2})])
def test_a_file_is_loaded_once_in_each_of_the_workers_that_it_may_have(scoring, workers, processes):
    for number in range(1, 9):
        scoring.write(f"web/{number}.jsonl", pages(40 + number))
    scoring.recipe["executor"] = {"workers": 2}
    scoring.recipe["sources"]["web"]["attributes"]["score"]["workers"] = workers
    taken(scoring, ["best"], sizes=Sizes(block_bytes=1024, inline=0))
    loads = [line for line in calls(scoring) if line.startswith("load")]
    assert len(loads) == len(set(loads)) in processes


@pytest.mark.slow
@pytest.mark.parametrize("form", ["parquet", "csv", "text"])
def test_a_function_gets_every_field_of_any_format(project, form):
    (project.folder / "web").mkdir()
    if form == "parquet":
        pq.write_table(pa.table({"text": ["p001", "p002"], "path": ["a", "b"]}), project.folder / "web/0.parquet")
    elif form == "csv":
        (project.folder / "web/0.csv").write_text("Text,path\np001,a\np002,b\n")
    else:
        (project.folder / "web/a.txt").write_text("p001")
        (project.folder / "web/b.txt").write_text("p002")
    (project.folder / "score.py").write_text("def name(records):\n    return [one['path'][0] for one in records]\n")
    project.recipe["sources"]["web"] = {"kind": "text", "files": "web", "attributes": {"name": "score.py:name"}}
    subset(project, "second", where={"name": "b", "path": {"matches": "^b"}})
    assert taken(project, ["second"]) == [2]


def with_side_file(project, rows):
    (project.folder / "scores.csv").write_text("text,score\n" + "".join(f"p{at:03},{score}\n" for at, score in rows))
    project.source("web", pages(40), attributes={"judged": {"files": "scores.csv", "by": "text", "field": "score"}})
    project.write("web/1.jsonl", pages(3))
    subset(project, "best", where={"judged": {"percentile": [50, 100]}})


def test_a_side_file_is_joined_by_its_field_and_followed(project):
    with_side_file(project, [(at, 100 - at) for at in [*range(50, 9, -1), 20]])
    assert taken(project, ["best"], sizes=TINY) == list(range(10, 25))
    assert project.warnings == ["attribute 'judged' of 'web': 13 records of 43 had no value in the side file."]
    with_side_file(project, [(1, 0.5), (2, 1.5)])
    assert (taken(project, ["best"], sizes=TINY), project.built) == ([2, 2], 0)


def test_a_key_with_two_values_stops_the_build(project):
    with_side_file(project, [(1, 5), (2, 6), (1, 7)])
    with pytest.raises(
        DataError, match=r"'p001' has two values: '5' in scores.csv, line 2, and '7' in scores.csv, line 4"
    ):
        taken(project, ["best"])


@pytest.mark.parametrize(
    ("attribute", "said"),
    [
        ("score", r"neither a function in a local file.*\{field: score\}"),
        ({"files": "a.csv", "field": "x"}, "needs `by`"),
        ({"field": "x", "batch": 3}, "does not go with `field`"),
        ({"function": "a.py:f", "args": {"api_key": "sk-123"}}, "seems to be a secret"),
    ],
)
def test_an_attribute_that_cannot_work_is_refused(project, attribute, said):
    project.source("web", ["a"], attributes={"edu": attribute})
    with pytest.raises(RecipeError, match=said):
        project.save()


@pytest.mark.slow
def test_verify_finds_and_mends_damaged_values(scoring):
    taken(scoring, ["best"])
    [part] = (scoring.store / "_pretok_attributes").rglob("*.arrow")
    part.write_bytes(bytes(part.stat().st_size))
    assert "fails its checksum" in scoring.run("verify").stdout
    assert scoring.run("verify", "--repair").returncode == 0
    subset(scoring, "best", where={"score": {"min": 8}})
    assert taken(scoring, ["best"]) == [4]


@pytest.mark.slow
def test_a_remote_file_is_fetched_once_to_hash_it_and_once_for_all_the_work(scoring):
    project, question = scoring, "how many loaves does the baker have left when seven of the ten are sold"
    records = [{"text": f"p{at % 1000:03} {os.urandom(400).hex()}", "score": at} for at in range(4000)]
    records[5]["text"] = question
    data = "".join(json.dumps(record) + "\n" for record in records).encode()
    project.recipe["executor"] = {"workers": 2}
    project.recipe["sources"]["web"]["attributes"] = {"score": "score.py:doubled", "odd": "score.py:odd"}
    subset(project, "best", where={"score": {"max": 20}, "odd": True, "chars": {"min": 1}})
    project.eval("quiz", [{"prompt": question, "completion": "3"}], sequence_len=8)
    project.mixture("mix", ["best"], dedup="near", decontaminate=["quiz"])
    with WebServer() as server:
        server.files["web.jsonl"], project.recipe["sources"]["web"]["files"] = data, f"{server.url}/web.jsonl"
        assert len(rows_of(build(project.save()).outputs["mix"])) == 4
    assert [method for method, *_ in server.requests].count("GET") == 2
    loads = [line for line in calls(project) if line.startswith("load")]
    assert len(loads) <= 2 * len(set(loads))
