"""`after` with `rows`: a phase that branches off at a step."""

import json
import shutil
import tempfile
from collections import Counter
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from pretok_dagster import DataError, RecipeError
from pretok_dagster.building.workspace import Workspace
from pretok_dagster.cli.summary import print_summary
from pretok_dagster.inspecting.tracing import trace_line
from pretok_dagster.loading.lookup import find_output
from pretok_dagster.planning.plan import plan
from pretok_dagster.store.versions import store_of
from tests.inspecting.helpers import report
from tests.mixing.test_phases import numbered, texts
from tests.project import TINY, Heard, Project, rows_of

WEB = numbered("a", 12)


@pytest.fixture
def main(project):
    """Twelve documents of 10 tokens, in their order, in rows of 15. Three rows end in the middle of the fifth."""
    project.source("web", WEB)
    project.mixture("main", ["web"], layout="concat", sequence_len=15, shuffle=False)
    return project.recipe["mixtures"]["main"]


def branch(project, rows, mixture="main", name="next", **options):
    project.mixture(name, ["web"], after={"mixture": mixture, "rows": rows}, **{"shuffle": False, **options})
    return project.build(sizes=TINY)


def test_a_document_that_was_begun_is_used_and_its_unseen_tokens_are_told(project, main, capsys):
    built = branch(project, 3)
    assert texts(built["next"]) == WEB[5:]
    said = (
        f"It comes after the first 3 rows of main@{built['main'].version[:8]}, which began 5 documents and left 5 of "
        "their tokens unseen."
    )
    print_summary({"next": built["next"]})
    assert said in capsys.readouterr().out
    card = Path(built["next"].path, "README.md").read_text()
    assert said in card
    recipe = yaml.safe_load(card.split("```yaml\n")[1].split("```")[0])
    assert recipe["mixtures"]["next"]["after"] == [{"mixture": "main", "rows": 3}]
    fifth, sixth = (next(trace_line(store_of(project.save()), built["next"], "web/0.jsonl", line)) for line in (5, 6))
    assert (fifth.detail, sixth.row) == ("an earlier phase took it.", 0)

    project.recipe["mixtures"]["next"]["after"]["rows"] = 4
    with Workspace(project.save(), Heard()) as workspace:
        due = {intent.step.name: intent.reasons[0] for intent in plan(workspace) if intent.is_due}
    change = '`after` changed from [{"mixture": "main", "rows": 3}] to [{"mixture": "main", "rows": 4}]'
    assert due == {"next.curated": change, "next": change}
    assert texts(project.build(sizes=TINY)["next"]) == WEB[6:]


@pytest.mark.slow
def test_a_third_phase_counts_the_same_rows_and_of_two_branches_the_longer(project, main):
    project.mixture("last", ["web"], after={"mixture": "next", "rows": 2}, shuffle=False)
    assert texts(branch(project, 3)["last"]) == WEB[7:]
    project.mixture("last", ["web"], after=[{"mixture": "next", "rows": 1}, {"mixture": "main", "rows": 6}])
    assert sorted(texts(project.build(sizes=TINY)["last"])) == WEB[9:]


@pytest.mark.slow
def test_the_rows_of_a_copy_are_its_own(project, main):
    project.recipe["mixtures"]["long"] = {"same_documents_as": "main", "layout": "concat", "sequence_len": 40}
    built = branch(project, 2, "long")
    assert texts(built["next"]) == WEB[8:]
    main["shuffle"] = True
    with pytest.raises(DataError, match=f"mixture: long@{built['long'].version[:8]}, rows: 2"):
        project.build(sizes=TINY)


@pytest.mark.parametrize("dedup", [None, pytest.param("near", marks=pytest.mark.slow)])
def test_hold_outs_are_inherited_whole(project, dedup):
    project.source("web", WEB)
    project.mixture("main", ["web"], validation=0.4, dedup=dedup)
    built = branch(project, 1)
    held = sorted(texts(built["main"], "validation"))
    assert len(held) > 1
    assert texts(built["next"], "validation") == held
    assert texts(built["next"]) == sorted(texts(built["main"])[1:])


def test_the_lock_holds_the_documents_of_those_rows(project, main):
    branch(project, 3)
    project.write("web/1.jsonl", numbered("b", 3))
    seen = project.build(sizes=TINY)["main"]
    locked = json.loads((project.folder / "pretok.lock").read_text())["phases"]["pretok/next"]["main"]
    assert (locked["version"], locked["rows"]) == (seen.version, 3)

    main["sequence_len"] = 20
    asks = rf"Which version did the model see.*after: {{mixture: main@{seen.version[:8]}, rows: "
    with pytest.raises(DataError, match=asks):
        project.build(sizes=TINY)
    assert find_output(project.save(), "main").version == seen.version
    # One row of either length begins two documents.
    assert texts(branch(project, 1)["next"])[0] == WEB[2]

    shutil.rmtree(project.store)
    main["sequence_len"] = 18
    with pytest.raises(DataError, match="Which version"):
        branch(project, 2)


@pytest.mark.slow
def test_the_report_tells_of_the_branch(project, main):
    version = branch(project, 3)["main"].version[:8]
    assert f"saw only the first 3 rows of main@{version}, which began 5 documents" in report(project)


def test_more_rows_than_there_are(project, main):
    with pytest.raises(DataError, match=r"comes after 9 rows of main@\w+, whose `train` has 8"):
        branch(project, 9)


@pytest.mark.parametrize(
    ("next_", "said"),
    [
        ({"sources": "web", "after": {"mixture": "main", "rows": -1}}, "greater than or equal to 0"),
        ({"sources": "web", "after": {"mixture": "main", "row": 1}}, "Did you mean `rows`"),
        ({"sources": "web", "after": {"rows": 1}}, "`mixture` is missing"),
        ({"sources": "web", "after": {"mixture": "mian", "rows": 1}}, "Did you mean `main`"),
        ({"same_documents_as": "main", "after": {"mixture": "main", "rows": 1}}, "name the rows there"),
    ],
)
def test_bad_entries(project, main, next_, said):
    project.recipe["mixtures"]["next"] = next_
    with pytest.raises(RecipeError, match=said):
        project.save()


def check_a_branch(lengths, layout, size, passes, step, weights):
    """Every token is another id, so the rows alone tell how often each was seen."""
    ids = iter(range(256))
    documents = [[next(ids) for _ in range(length)] for length in lengths]
    with tempfile.TemporaryDirectory() as folder:
        project = Project(folder)
        for name, some in (("a", documents[::2]), ("b", documents[1::2])):
            project.source(name, [{"input_ids": one} for one in some], kind="pretokenized")
        project.mixture("main", {"a": 1, "b": passes}, layout=layout, sequence_len=size, until="all_exhausted")
        rows = rows_of(project.build(sizes=TINY)["main"])
        rows = rows[: round(step * len(rows))]
        before = Counter(id_ for row in rows for id_ in row["input_ids"][: sum(row["attention_mask"])])
        begun = [max(before[id_] for id_ in document) for document in documents]
        most, after = max(begun) + 1, {"mixture": "main", "rows": len(rows)}
        project.mixture("rest", ["a", "b"], after=after, max_repeats=most)
        project.mixture("next", dict(zip("ab", weights, strict=True)), after=after, max_repeats=most)
        built = project.build(sizes=TINY)
        rest, later = (Counter(row["input_ids"][0] for row in rows_of(built[name])) for name in ("rest", "next"))

    assert [rest[document[0]] for document in documents] == [1] * len(documents)
    together = [times + later[document[0]] for times, document in zip(begun, documents, strict=True)]
    assert max(together) <= most
    for member in (slice(0, None, 2), slice(1, None, 2)):
        taken = [total for total, times in zip(together[member], begun[member], strict=True) if total > times]
        assert max(taken, default=0) <= min(together[member]) + 1
    # The phase ends only when a member has no pass left, so a document that was counted wrongly would show.
    assert most in (min(together[::2]), min(together[1::2]))
    unseen = sum(times * len(document) for times, document in zip(begun, documents, strict=True)) - before.total()
    found = [(one.documents, one.unseen_tokens) for one in built["next"].details.branches]
    assert found == ([(sum(begun), unseen)] if rows else [])


BRANCHES = given(
    lengths=st.lists(st.integers(3, 20), min_size=4, max_size=12),
    layout=st.sampled_from(["packed", "concat", "padded", "unpadded"]),
    size=st.integers(4, 12),
    passes=st.integers(1, 3),
    step=st.sampled_from([0.3, 0.1, 0.5, 0.8, 0, 1]),
    weights=st.tuples(st.integers(1, 5), st.integers(1, 5)),
)


@settings(max_examples=3, deadline=None, derandomize=True)
@BRANCHES
def test_a_branch_repeats_nothing_and_loses_nothing(**drawn):
    check_a_branch(**drawn)


@pytest.mark.slow
@settings(max_examples=40, deadline=None, derandomize=True)
@BRANCHES
def test_many_branches(**drawn):
    check_a_branch(**drawn)
