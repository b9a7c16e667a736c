"""`build`, the UI, `report` and `trace` give what was recorded, and agree. A token is one byte, and EOS is one more."""

import json
import re
import shutil
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pretok_dagster.cli.summary import print_summary
from pretok_dagster.core.reasons import REASONS
from pretok_dagster.inspecting.figures import percent
from pretok_dagster.inspecting.tracing import trace_line
from pretok_dagster.orchestration.assets.metadata import manifest_metadata
from tests.inspecting.helpers import command, overview, pair, report, said, store
from tests.project import TINY, Project
from tests.support import ROOT


def preference(prompt, chosen, rejected):
    return {"prompt": prompt, "chosen": chosen, "rejected": rejected}


def in_the_ui(project, manifest):
    return manifest_metadata(store(project), manifest, None)


def examples_in_the_ui(project, manifest):
    return [tuple(row.data.values()) for row in in_the_ui(project, manifest)["drop_examples"].records]


def fate(project, name, place):
    return [line.split("  ", 2)[2] for line in command(project, "trace", name, place)]


def runs(page, name, reason):
    """Of the first example of a reason: each run's class and text."""
    section = re.search(f'<section id="{name}">(.*?)</section>', page, re.DOTALL)[1]
    tokens = re.search(
        f'<code>{reason}</code>.*?<div class="tokens">(.*?)</div>', section.partition("<h3>Left out")[2], re.DOTALL
    )[1]
    found = re.findall(r'<span class="(trained|untrained|lost)">((?:<span.*?</span>)*)</span>', tokens)
    return [(kind, re.sub("<[^>]*>", "", text).replace("&lt;/s&gt;", "$")) for kind, text in found if text]


def test_the_examples_of_cut_pairs_are_the_pairs_that_were_cut(project):
    whole_at_the_limit = preference("Q", "aaaa", "bbb")  # 1 + 5 + 4 tokens
    fits_exactly = preference("Q", "a" * 8, "b")
    cut = preference("Q", "a" * 20, "bb")
    project.source("pairs", [whole_at_the_limit, fits_exactly, cut], "preference", max_document_tokens=10)
    project.build()
    left_out = said(report(project), "pairs").partition("Left out")[2].partition("Masks")[0]
    assert "12 tokens of 1 document as max_document_tokens" in left_out
    assert re.findall(r"pairs/0.jsonl:\d only .*? kept", left_out) == [
        "pairs/0.jsonl:3 only 13 of its 25 tokens are kept"
    ]
    assert [fate(project, "pairs", f"pairs/0.jsonl:{line}") for line in (1, 2, 3)] == [
        ["row 0 of train (whole)"],
        ["row 1 of train (whole)"],
        ["row 2 of train (cut to 13 tokens of its 25; `max_document_tokens` kept 13)"],
    ]
    assert "Max Over 10 train 3 13 6 10 22 22 22 1" in said(report(project), "pairs")


def test_a_cut_text_keeps_its_length_everywhere(project):
    project.source("web", ["a" * 63, "b" * 500], max_document_tokens=64)
    project.mix(["web"], layout="concat", sequence_len=50, shuffle=False)
    page = report(project)
    assert "Max Over 64 train 2 282 64 64 501 501 501 1" in said(page, "web")
    assert "Max Over 50 web 2 282 64 64 501 501 501 2" in said(page, "mix")
    assert "web/0.jsonl:2 only the first 64 of its 501 tokens are kept." in said(page, "web")
    assert "web/0.jsonl:2 only the first 36 of its 501 tokens are in a row." in said(page, "mix")
    assert project.manifest.details.lengths.edges[-2:] == [362, 512]
    assert fate(project, "web", "web/0.jsonl:1") == ["row 0 of train (whole)"]
    assert fate(project, "web", "web/0.jsonl:2") == [
        "row 1 of train (tokens 0-63 of its 501; `max_document_tokens` kept 64)"
    ]
    assert fate(project, "mix", "web/0.jsonl:2") == [
        "row 1 of train (tokens 0-35 of its 501; `max_document_tokens` kept 64)"
    ]
    assert command(project, "trace", "web", 1)[0].endswith("64 tokens, 64 trained, cut from 501")


@pytest.fixture(scope="module")
def shared_project(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("figures"))


@settings(max_examples=8)
@given(sizes=st.lists(st.integers(1, 90), min_size=1, max_size=12), limit=st.integers(2, 60), one_line=st.booleans())
def test_every_document_has_its_length_before_and_after(shared_project, sizes, limit, one_line):
    project, records = shared_project, [{"text": "a" * size} for size in sizes]
    project.source("web", records, max_document_tokens=limit)
    if one_line:
        (project.folder / "web/0.jsonl").write_text(json.dumps(records))
    project.mix(["web"], shuffle=False)
    lines = [1] if one_line else range(1, len(sizes) + 1)
    traced = [one for line in lines for one in trace_line(store(project), project.manifest, "web/0.jsonl", line)]
    expected = [(size + 1, min(size + 1, limit), limit if size >= limit else None) for size in sizes]
    assert [(one.whole, one.length, one.cut_to) for one in traced] == expected


def test_an_old_shard_is_not_guessed_about_and_a_build_then_records_the_cuts(tmp_path):
    folder = shutil.copytree(ROOT / "tests/fixtures/unrecorded-cuts", tmp_path / "copy")
    project = SimpleNamespace(folder=folder, path=folder / "pretok.yaml")
    assert [fate(project, "web", f"web.jsonl:{line}") for line in (1, 2)] == [
        [f"row {row} of train (tokens 0-3; its length before any cut was not recorded)"] for row in (0, 1)
    ]
    assert fate(project, "plain", "web.jsonl:2") == ["row 1 of train (whole)"]
    page = report(project)
    assert "An earlier release cut 1 document, and did not record which" in said(page, "web")
    assert "before any is cut" not in said(page, "web") and "tokens are kept" not in page
    assert "Out of date: this release makes its shards in a new way" in said(page, "web")
    command(project, "build")
    assert fate(project, "web", "web.jsonl:1") == ["row 0 of train (whole)"]
    assert fate(project, "web", "web.jsonl:2") == ["row 1 of train (tokens 0-3 of its 9; `max_document_tokens` kept 4)"]


def test_text_that_is_dropped_before_it_is_tokenized_counts_in_bytes(project):
    project.source("web", ["a" * 20_000, "short"], max_chars=100)
    project.mix(["web"])
    sizes = list(map(len, (project.folder / "web/0.jsonl").read_bytes().splitlines(keepends=True)))
    assert round(sizes[0] / sum(sizes), 3) == 0.999
    page = report(project)
    assert [overview(page)[name]["Bytes left out"] for name in ("web", "mix")] == ["99.9%"] * 2
    assert in_the_ui(project, project.manifest)["bytes_left_out"] == "99.9%"
    assert f"1 record, {sizes[0]:,} bytes as max_chars" in said(page, "web")


def test_a_share_is_never_rounded_to_none_or_all():
    assert list(map(percent, (0, 0.0001, 0.5, 0.9999, 1))) == ["0.0%", "<0.1%", "50.0%", ">99.9%", "100.0%"]


def test_dropped_is_one_figure(project, capsys):
    project.source("web", ["x", "y", "z", *["same"] * 5], min_chars=2)
    project.mixture("mix", ["web"], dedup="exact")
    built = project.build()
    print_summary({name: built[name] for name in ("web", "mix")})
    in_build = {line.split()[0]: line.split()[3] for line in capsys.readouterr().out.splitlines()[1:3]}
    table = overview(report(project))
    for name, dropped in (("web", 3), ("mix", 4)):
        shown = in_the_ui(project, built[name])
        assert (in_build[name], table[name]["Dropped"], shown["dropped"]) == (str(dropped), str(dropped), dropped)
    assert (table["mix"]["Dropped by sources"], shown["dropped_by_sources"]) == ("3", 3)
    assert table["mix"]["Tokens left out"] == shown["tokens_left_out"] == "80.0%"


def test_a_mixture_names_its_tokenizer_and_what_it_comes_after(project):
    shutil.copytree(project.folder / "bytes", project.folder / "twin")
    project.recipe["tokenizers"] = {"other": "twin"}
    project.source("web", ["ab", "cd"])
    project.mixture("main", ["web"])
    project.mixture("anneal", ["web"], after="main", max_repeats=2)
    project.recipe["mixtures"]["copy"] = {"same_documents_as": "anneal", "tokenizer": "other"}
    built, page = project.build(), report(project)
    main, anneal = (f"{name}@{built[name].version[:8]}" for name in ("main", "anneal"))
    assert [
        (overview(page)[name]["Tokenizer"], overview(page)[name]["After"]) for name in ("main", "anneal", "copy")
    ] == [
        ("tokenizer", ""),
        ("tokenizer", "main"),
        ("tokenizer.other", "main"),
    ]
    assert f"Tokenized with bytes. Comes after {main} ." in said(page, "anneal")
    assert f"Tokenized with twin. Comes after {main} . Has the same documents as {anneal}" in said(page, "copy")
    assert "Comes after" not in said(page, "main")
    shown = in_the_ui(project, built["copy"])
    assert (shown["tokenizer"], shown["after"]) == ("twin", main)

    project.recipe["mixtures"]["anneal"]["after"] = main
    project.write("web/1.jsonl", ["ef"])
    assert project.build()["main"].version != built["main"].version
    page = report(project)
    assert f"Comes after {main} ." in said(page, "anneal") and "anneal" in overview(page)


def test_what_is_in_no_row_is_not_shown_as_trained(project):
    project.source("pairs", [preference("Q", "abcdefg", "xy")], "preference")
    project.source("sft", [pair("ab", "cdefg")] * 2, "prompt_completion")
    project.eval("quiz", [pair("abc", "def")], sequence_len=4)
    project.mixture("dpo", ["pairs"], sequence_len=5, overlong="truncate")
    project.mixture("cut", ["sft"], sequence_len=5, overlong="truncate", dedup="exact")
    project.build()
    page = report(project)
    assert runs(page, "dpo", "truncated") == [
        ("untrained", "Q"),
        ("trained", "abcd"),
        ("lost", "efg$"),
        ("trained", "xy$"),
    ]
    assert runs(page, "cut", "truncated") == [("untrained", "ab"), ("trained", "cde"), ("lost", "fg$")]
    assert runs(page, "cut", "duplicate") == [("lost", "abcdefg$")]
    assert runs(page, "quiz", "truncated") == [("untrained", "abc"), ("trained", "d"), ("lost", "ef")]


def test_a_changed_file_marks_what_is_made_from_it_and_a_lost_one_stops_nothing(project):
    for name in ("gone", "web", "news"):
        project.source(name, [name])
        project.mixture(f"of_{name}", [name])
    project.build()
    assert "out of date" not in report(project).lower()
    project.write("web/0.jsonl", ["edited"])
    shutil.rmtree(project.folder / "gone")
    page = report(project)
    assert [name for name in overview(page) if " " in name] == [
        "of_gone not checked",
        "of_web out of date",
        "gone not checked",
        "web out of date",
    ]
    assert "Out of date: changed file: web/0.jsonl" in said(page, "web")
    assert "Not checked against its files and recipe:" in said(page, "gone")


def test_each_asset_shows_examples_of_what_it_dropped(project):
    (project.folder / "clean.py").write_text(
        "from pretok_dagster import Drop\n"
        "def keep(record):\n"
        "    if 'spam' in record['text']:\n"
        "        raise Drop('spam', 'It sells pills.')\n"
        "    return record\n"
    )
    (project.folder / "notes").mkdir()
    for name, text in (("a", "first"), ("b", "spam"), ("c", "x")):
        (project.folder / f"notes/{name}.txt").write_text(text)
    project.recipe["sources"]["notes"] = {
        "kind": "text",
        "files": "notes",
        "transform": "clean.py:keep",
        "min_chars": 2,
    }
    project.source("web", [*(f"page {number}" for number in range(30)), "first"])
    project.mixture("mix", ["notes", "web"], dedup="exact")
    built = project.build(sizes=TINY)
    spam = ("spam", "notes/b.txt", 1, "clean.py:keep dropped it: It sells pills.", "")
    assert examples_in_the_ui(project, built["notes.records"]) == [spam]
    assert examples_in_the_ui(project, built["notes"]) == [spam, ("min_chars", "notes/c.txt", 1, "1 characters.", "")]
    copy = ("duplicate", "web/0.jsonl", 31, "the same as notes/a.txt, line 1.", "first</s>")
    assert examples_in_the_ui(project, built["mix.curated"]) == examples_in_the_ui(project, built["mix"]) == [copy]
    assert "drop_examples" not in in_the_ui(project, built["web"])


def test_the_manual_has_every_reason_in_the_same_words():
    manual = (ROOT / "docs/reference.md").read_text()
    for name, reason in REASONS.items():
        assert f"| `{name}` | {reason.by} | {reason.meaning} |" in manual
