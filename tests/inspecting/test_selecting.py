"""Looking before choosing: `stats`, `show`, the plots, `open_output`, and every other command on a subset."""

import json
import pickle
import re
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from pretok_dagster import PretokError, open_output
from pretok_dagster.building.workspace import Sizes
from pretok_dagster.cli.app import app
from pretok_dagster.inspecting.report.page import report_html
from pretok_dagster.inspecting.selecting import distributions
from pretok_dagster.inspecting.selecting.samples import picked
from pretok_dagster.inspecting.selecting.tallies import Numbers, Texts, Weighed
from pretok_dagster.store.versions import store_of
from tests.project import EOS, Project

SIZES = Sizes(block_bytes=512, inline=2**30)


def page(at):
    """Page 7 has the score 7, and 4 + 7 letters, which make 12 tokens with EOS."""
    return {"text": f"p{at:03}" + "x" * at, "score": at, "meta": {"lang": ["en", "de", "en"][at % 3]}, "odd": at % 2}


def fill(project):
    """Line `n` of the first file has page `n - 1`. `best` has the English pages from 21 on, of 0 to 29."""
    attributes = {"edu": {"field": "score"}, "lang": {"field": "meta.lang"}}
    project.source("web", list(map(page, range(20))), attributes=attributes, min_chars=2)
    project.write("web/1.jsonl", [{"text": "?", "why": "<b>short"}, *map(page, range(20, 30))])
    project.recipe["subsets"] = {
        "english": {"source": "web", "where": {"lang": "en"}},
        "best": {"source": "english", "where": {"edu": {"percentile": [70, 100]}}},
    }
    project.mixture("mix", ["best"], shuffle=False)
    project.manifests = project.build(sizes=SIZES)
    return project


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return fill(Project(tmp_path_factory.mktemp("selecting")))


def run(project, *arguments):
    result = CliRunner().invoke(app, [*map(str, arguments), "-r", str(project.path)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout) if "--json" in arguments else result.stdout


def pages_in(text):
    return [int(number) for number in re.findall(r"┃ p(\d{3})", text)]


def test_quantiles_begin_where_a_percentile_does(built):
    stats = run(built, "stats", "english", "edu", "--json")
    english = [at for at in range(30) if at % 3 != 1]
    assert (stats["records"], stats["tokens"], stats["mean"]) == (20, sum(english) + 5 * 20, sum(english) / 20)
    top = [21, 23, 24, 26, 27, 29]
    assert {"percentile": 70, "value": 21, "records": 6, "tokens": sum(top) + 5 * 6} in stats["quantiles"]
    assert re.search(r"70 +21 +6 +30.0% +180 ", run(built, "stats", "english", "edu"))


def test_counts_groups_and_the_summary(built):
    assert run(built, "stats", "web", "lang", "--json")["counts"] == [
        {"value": "en", "records": 20, "tokens": 290 + 100},
        {"value": "de", "records": 10, "tokens": 145 + 50},
    ]
    groups = run(built, "stats", "web", "odd", "--by", "lang", "--json")["groups"]
    assert [(one["value"], [count["records"] for count in one["counts"]]) for one in groups] == [
        ("en", [10, 10]),
        ("de", [5, 5]),
    ]
    assert re.search(r"3 to <6 +3 .* en \(66.7%\), de \(33.3%\)", run(built, "stats", "web", "lang", "--by", "edu"))
    assert "min 0, 10% 3, median 15, 90% 27, max 29" in run(built, "stats", "web")


def test_a_field_is_read_with_none_of_the_users_code(project):
    code = "def same(record):\n    return record\n\ndef ones(records):\n    return [1] * len(records)\n"
    (project.folder / "mine.py").write_text(f"open({str(ran := project.folder / 'ran.log')!r}, 'a').close()\n{code}")
    project.source("web", list(map(page, range(4))), transform="mine.py:same")
    project.build()
    ran.unlink()
    project.recipe["sources"]["web"]["attributes"] = {"one": "mine.py:ones"}
    project.save()
    assert run(project, "stats", "web", "score", "--json")["mean"] == 1.5
    with pytest.raises(PretokError, match="'one' has not been built"):
        run(project, "stats", "web", "one")
    project.write("web/1.jsonl", [page(4)])
    with pytest.raises(PretokError, match="Run `pretok build web`"):
        run(project, "stats", "web", "odd")
    assert not ran.exists()


@given(st.lists(st.lists(st.floats(-1e6, 1e6), max_size=30), max_size=8), st.sampled_from([8, 1000]))
def test_a_quantile_is_that_of_a_sort_or_says_that_it_is_not(parts, most):
    tally, numbers = Numbers(most), sorted(number for part in parts for number in part)
    for part in parts:
        tally.add(Weighed(pa.array(part, pa.float64()), *np.ones((2, len(part)), np.int64)))
    assert tally.is_exact == (len(set(numbers)) <= most) and len(tally.distinct()[0]) <= most
    for found in tally.quantiles([0, 30, 99]):
        exact = numbers[len(numbers) * found.percentile // 100]
        assert found.value == exact if tally.is_exact else found.value <= exact
        assert found.records == sum(number >= found.value for number in numbers)


def test_a_common_text_outlasts_many_rare_ones():
    tally = Texts(most=4)
    for part in range(20):
        tally.add(Weighed(pa.array(["a", "a", None, f"{part}"]), *np.ones((2, 4), np.int64)))
    assert (tally.counts()[0], len(tally.counts()), tally.missing, tally.is_exact) == (
        ("a", 40, 40),
        4,
        (20, 20),
        False,
    )


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["best"], [21, 23, 24]),
        (["best", 4], [27]),
        (["web", "--where", "edu: {min: 18.5, max: 21}", "-n", 9], [19, 20, 21]),
        (["english", "--where", "edu: {percentile: [90, 100]}"], [27, 29]),
        (["best", "--where", "odd: 0", "--where", "chars: {max: 29}"], [24]),
        (["best", "--random", 9], [21, 23, 24, 26, 27, 29]),
        (["mix", "--random", 9], [21, 23, 24, 26, 27, 29]),
        (["best", "--dropped", "subset"], [0, 2, 3]),
        (["best", "--dropped", "subset", "--where", "edu: {min: 18}"], [18, 20]),
        (["mix", "--dropped", "subset"], [0, 1, 2]),
        (["web", "--where", "lang: fr"], []),
    ],
)
def test_show_picks(built, arguments, expected):
    assert pages_in(run(built, "show", *arguments)) == expected


def test_show_has_values_and_reasons_beside_the_text(built):
    assert re.search(r"Row 4 of train.*\n.*edu: 27  lang: en\n", run(built, "show", "best", 4))
    shown = run(built, "show", "mix", "--dropped", "subset")
    assert re.search(r"0.jsonl:2, left out as subset: `lang` is de.*\n.*edu: 1  lang: de\n", shown)
    for name in ("web", "best", "mix"):
        shown = run(built, "show", name, "--dropped", "min_chars")
        assert "web/1.jsonl:1, left out as min_chars" in shown and "text: ?" in shown


def test_each_candidate_has_the_same_chance():
    owners = [("few", np.arange(1)), ("many", np.arange(9))]
    drawn = [owner for seed in range(500) for owner, _ in picked(owners, 2, seed)]
    assert 70 < drawn.count("few") < 130


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["stats", "mix"], "neither a source nor a subset"),
        (["stats", "web", "scor"], "no record has that field"),
        (["show", "web", "--where", "edu"], "takes each field once"),
        (["show", "web", "--where", "edu: {least: 1}"], "unknown key 'least'"),
        (["show", "web", "--where", "lang: {percentile: [0, 5]}"], "ranks numbers"),
        (["show", "mix", "--where", "edu: 1"], "name a source or a subset"),
        (["show", "best", "--dropped", "duplicate"], "reasons there are: subset, min_chars"),
        (["show", "best", 6], "Its rows are 0 to 5"),
        (["show", "best", "--step", 0, "--batch-size", 1], "has no steps"),
        (["trace", "best", 6], "Its rows are 0 to 5"),
        (["path", "best", "--export", "hf"], "has no export"),
    ],
)
def test_refusals(built, arguments, message):
    with pytest.raises(PretokError, match=message):
        run(built, *arguments)


def test_a_source_and_a_subset_open_for_pandas(built):
    frame = open_output(built.path, "web").to_pandas()
    assert list(frame) == ["file", "line", "tokens", "edu", "lang", "text", "input_ids"]
    assert (frame.edu.tolist(), frame.text.tolist()) == (list(range(30)), [page(at)["text"] for at in range(30)])
    best = pickle.loads(pickle.dumps(open_output(built.manifests["best"].path, columns=["file", "line", "input_ids"])))
    assert (len(best), len(best.shard(1, 2).to_pandas())) == (6, 3)
    assert best[-1] == {"file": "web/1.jsonl", "line": 11, "input_ids": [*page(29)["text"].encode(), EOS]}


def test_parts_of_different_types_and_records_of_several_documents(project):
    turns = [{"role": role, "content": "a"} for role in ("user", "assistant") * 2]
    chats = [{"messages": turns, "n": n} for n in (None, 1, 2.5)]
    project.source("chats", chats, kind="chat", train_on="each", attributes={"n": {"field": "n"}})
    project.build(sizes=Sizes(block_bytes=64))
    assert [row["n"] for row in open_output(project.path, "chats")] == [None, None, 1, 1, 2.5, 2.5]
    stats = run(project, "stats", "chats", "n", "--json")
    assert (stats["records"], stats["documents"], stats["null"]["records"], stats["mean"]) == (3, 6, 1, 1.75)


def test_trace_follows_a_subsets_rows_and_lines(built):
    assert "web/1.jsonl:9" in run(built, "trace", "best", 4)
    assert "row 4 of train" in run(built, "trace", "best", "web/1.jsonl:9")
    assert "dropped as subset by best: `edu` is 20" in run(built, "trace", "best", "web/1.jsonl:2")
    assert run(built, "trace", "best", 4, "--json")["documents"][0]["line"] == 9


def test_a_new_threshold_through_the_other_commands(project):
    first = fill(project).manifests["best"].version
    project.recipe["subsets"]["best"]["where"]["edu"]["percentile"] = [80, 100]
    project.build(sizes=SIZES)
    for name in ("best", "mix"):
        diff = run(project, "diff", name, "--json")
        [lost] = diff["documents"]["lost"]["groups"]
        assert (diff["documents"]["kept"], lost["reason"], lost["tokens"]) == (4, "subset", 21 + 23 + 10)
        assert list(diff["settings"]) == ["best"]
    assert "4 in both, 0 gained, 26 lost" in run(project, "diff", "web", "best")
    assert [one["rows"] for one in run(project, "versions", "best", "--json")["versions"]] == [6, 4]
    assert pages_in(run(project, "show", "best", "--version", first)) == [21, 23, 24]
    assert run(project, "path", "best", "--version", first).strip().endswith(first)
    assert "No damage" in run(project, "verify", "best", "--sample", 0)
    run(project, "stats", "web", "odd")
    run(project, "gc", "--older-than", "0s", "--yes")
    assert run(project, "stats", "best", "odd", "--json")["records"] == 4


def test_a_new_file_is_the_only_cause_that_is_told(project):
    fill(project).write("web/2.jsonl", [page(30)])
    project.build(sizes=SIZES)
    for name in ("web", "best", "mix"):
        assert run(project, "versions", name, "--json")["versions"][1]["changes"] == {"web": ["new file: web/2.jsonl"]}


def test_a_blocked_record_is_shown_by_its_place_alone_and_counts_nowhere(project):
    fill(project)
    (project.folder / "opt-outs.yaml").write_text("- {field: score, equals: 29}")
    project.recipe["blocklist"] = "opt-outs.yaml"
    project.build(sizes=SIZES)
    shown = run(project, "show", "mix", "--dropped", "blocked")
    assert "web/1.jsonl:11, left out as blocked" in shown and "p029" not in shown
    assert run(project, "stats", "web", "odd", "--json")["records"] == 29
    assert open_output(project.path, "best").to_pandas().edu.tolist() == [20, 21, 23, 24, 26, 27]


def texts_in(svg):
    return [element.text for element in ElementTree.fromstring(svg).iter() if element.text]


def test_plots_have_the_thresholds(built, monkeypatch):
    page = report_html(built.save(), ["best", "mix"])
    assert "edu in 30 records of web" in page and "best from 21" in page
    assert re.search(r"<th>best</th>\s*<td>6</td>\s*<td>30</td>\s*<td>26</td>", page), "the lengths of a member"
    store = store_of(built.save())
    [plot] = distributions.subset_plots(store, built.manifests["best"])
    assert {"edu in 20 records of english", "best from 21", "1 from 21 up to 22"} <= set(texts_in(plot))
    [plot] = distributions.subset_plots(store, built.manifests["english"])
    assert texts_in(plot)[1:] == ["en", "en: 20", "66.7%", "english", "de", "de: 10", "33.3%"]

    monkeypatch.setattr(distributions, "_WINDOWS", 3)
    monkeypatch.setattr(distributions, "_WINDOW", 2)
    [plot] = distributions.subset_plots(store, built.manifests["best"])
    assert [text.split()[2] for text in texts_in(plot) if "up to" in text] == ["0", "11", "20", "21"]


@pytest.mark.parametrize(
    "values", [[None], [5], [0.5], [-1e308, 1e308], ["inf", 1], ["inf"], [True], [1e-320, 0], [1e18]]
)
def test_any_values_can_be_plotted_and_counted(project, values):
    project.source("web", [{"text": "a", "n": value} for value in values])
    project.recipe["subsets"] = {"some": {"source": "web", "where": {"n": {"min": 1}}}}
    [plot] = distributions.subset_plots(store_of(project.save()), project.build()["some"])
    assert texts_in(plot)[0].startswith(f"n in {len(values)} record")
    assert f": {len(values)} record" in run(project, "stats", "web", "n", "--by", "n")
