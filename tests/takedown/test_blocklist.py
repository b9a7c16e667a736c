"""What a `blocklist` keeps out of a build, and what it leaves alone."""

import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pretok_dagster.building.workspace import Sizes, Workspace
from pretok_dagster.core.errors import DataError
from pretok_dagster.planning.plan import plan
from tests.executor.dask_cluster import DaskCluster
from tests.project import rows_of, texts_of
from tests.takedown.traces import files_in, traces

URL = {"field": "url", "equals": "https://example.org/me"}
ESSAY = " ".join(f"word{number}" for number in range(120))
SPLITTING = """
def split(record):
    with open(__file__ + ".calls", "a") as calls:
        calls.write(record["body"] + "\\n")
    return [{"text": text[::-1]} for text in record["body"].split("|")]
"""


def page(text, url="https://other.org"):
    return {"text": text, "url": url}


def test_a_match_blocks_its_copies_in_every_source_even_once_its_file_is_gone(project, block):
    project.source("web", [page("mine", URL["equals"]), page("one")], where={"url": "https://other.org"})
    project.source("mirror", ["two", "mine"])
    pq.write_table(pa.table({"text": ["mine", "three"]}), project.folder / "mirror/1.parquet")
    block(URL)
    assert texts_of(project.mix(["mirror"], shuffle=False)) == ["two$", "three$"]
    assert project.build()["mirror"].ledger.records.dropped == {"blocked": 2}
    assert "A blocklist of 1 entry kept out 2 records." in Path(project.manifest.path, "README.md").read_text()
    assert traces(files_in(project.store), "example.org/me") == []
    assert "example" not in (project.folder / "opt-outs.lock").read_text()

    project.write("web/0.jsonl", [page("one")])
    assert texts_of(project.mix(["mirror"], shuffle=False)) == ["two$", "three$"]
    block()
    assert texts_of(project.mix(["mirror"], shuffle=False)) == ["two$", "mine$", "mine$", "three$"]


def test_a_new_entry_rebuilds_only_the_files_that_it_touches(project, block):
    project.source("web", ["one", "12 HARBOUR\n Lane"], max_dropped=1)
    project.write("web/1.jsonl", ["two"])
    project.mixture("mix", ["web"])
    before = project.build()
    block("nowhere")
    assert project.build()["mix"].version == before["mix"].version
    assert {intent.action for intent in plan(Workspace(project.save()))} == {"keep"}

    block("nowhere", "12 harbour lane")
    assert "blocklist" in next(one for one in plan(Workspace(project.save())) if one.step.name == "web").reasons[0]
    assert sorted(texts_of(rows_of(project.build()["mix"]))) == ["one$", "two$"]
    assert project.built == 1


@pytest.mark.parametrize("options", [{}, {"transform": "mask_pii"}], ids=["plain", "transformed"])
def test_a_match_that_take_leaves_out_blocks_its_copies(project, block, options):
    records = [page("one"), page("mine", URL["equals"]), page("two"), page("mine too", URL["equals"])]
    project.source("web", records, take=1, max_dropped=1, **options)
    project.source("mirror", ["mine", "three", "mine too"], max_dropped=1)
    block(URL)
    assert texts_of(project.mix(["web", "mirror"], shuffle=False)) == ["one$", "three$"]
    assert project.build()["web"].ledger.records.dropped == {"take": 3}


@pytest.mark.cluster
def test_matches_and_their_copies_are_blocked_on_dask(project, block, tmp_path):
    pages = [page(f"page {number}") for number in range(40)]
    project.source("web", [*pages, page(ESSAY, URL["equals"])], transform="mask_pii")
    project.source("mirror", [ESSAY, f"{ESSAY} more", "12 Harbour Lane", "other"])
    block(URL, "harbour lane")
    project.mixture("mix", ["web", "mirror"], shuffle=False, dedup="near")
    with DaskCluster(tmp_path / "dask") as dask:
        dask.add_workers(2)
        project.recipe["executor"] = {"dask": dask.address}
        built = project.build(sizes=Sizes(block_bytes=256))
    assert texts_of(rows_of(built["mix"])) == [*(f"{one['text']}$" for one in pages), "other$"]


def test_a_source_that_waits_for_its_files_stops_no_other(project, block):
    project.source("web", ["one", "secret"])
    project.recipe["sources"]["later"] = {"kind": "text", "files": "later/*.jsonl"}
    block("secret")
    assert texts_of(project.mix(["web"])) == ["one$"]


def test_only_the_match_goes_of_the_records_on_one_line(project, block):
    project.source("web", [], files="all.json")
    (project.folder / "all.json").write_text(json.dumps([page(f"text {n}", f"https://{n}.org") for n in range(20)]))
    block({"field": "url", "domain": "7.org"})
    assert texts_of(project.mix(["web"], shuffle=False)) == [f"text {n}$" for n in range(20) if n != 7]


@pytest.mark.slow
def test_entries_match_before_and_after_a_transform_which_runs_once_for_an_untouched_file(project, block):
    (project.folder / "clean.py").write_text(SPLITTING)
    project.source("web", [{"body": "eno|terces"}, {"body": "enim", "url": URL["equals"]}], transform="clean.py:split")
    project.write("web/1.jsonl", [{"body": "owt"}])
    project.write("web/2.jsonl", [{"body": "eerht|enim"}])
    block("secret", URL)
    assert texts_of(project.mix(["web"], shuffle=False)) == ["one$", "two$", "three$"]
    assert traces(files := files_in(project.store / "_pretok_records"), "secret") == traces(files, '"mine"') == []

    block(URL)
    assert texts_of(project.mix(["web"], shuffle=False)) == ["one$", "secret$", "two$", "three$"]
    assert (project.folder / "clean.py.calls").read_text().split().count("owt") == 1


def test_every_kind_is_screened_and_an_eval_says_what_it_lost(project, block):
    turns = [
        [{"role": "user", "content": "u"}, {"role": "assistant", "content": reply}] for reply in ("ok", "A secret")
    ]
    pairs = [{"prompt": "a sec", "completion": "ret"}, {"prompt": "p", "completion": "c"}]
    project.source("chats", [{"messages": json.dumps(one)} for one in turns], "chat")
    project.source("pairs", pairs, "prompt_completion")
    project.source("ids", [{"input_ids": list(text)} for text in (b"a secret", b"fine")], "pretokenized")
    project.source("torn", ["fine"], on_bad_row="skip")
    (project.folder / "torn/1.jsonl").write_text('{"text": "fine too"}\n{"text": "a secret\n')
    project.eval("quiz", pairs, sequence_len=8)
    block("a secret")
    built = project.build()
    assert {built[name].ledger.records.dropped["blocked"] for name in ("chats", "pairs", "ids", "torn", "quiz")} == {1}
    assert any("the blocklist dropped 1 item" in warning for warning in project.warnings)
    assert traces(files_in(project.store), "secret") == []


@pytest.mark.slow
def test_a_page_is_blocked_before_its_extracted_text_is_stored(project, block, find):
    project.source("web", [], files="pages/*.html")
    (project.folder / "pages").mkdir()
    for name, text in (("a", "The first page."), ("b", "At 12 <b>Harbour</b> Lane.")):
        (project.folder / f"pages/{name}.html").write_text(f"<html><body><p>{text}</p></body></html>")
    block("12 harbour lane")
    assert texts_of(project.mix(["web"])) == ["The first page.$"]
    assert traces(files_in(project.store), "Harbour") == []
    assert find("12 harbour lane")["blocked"] == [{"source": "web", "file": "pages/b.html", "line": 1}]


def test_near_dedup_drops_the_near_copies_of_a_record_that_is_gone(project, block):
    project.source("web", [page(ESSAY, URL["equals"]), page(ESSAY + " more"), page("one")])
    block(URL)
    assert len(project.mix(["web"], dedup="exact")) == 2
    project.write("web/0.jsonl", [page(ESSAY + " more"), page("one")])
    assert texts_of(project.mix(["web"], dedup="near")) == ["one$"]
    assert project.manifest.ledger.documents.dropped == {"blocked": 1}


@pytest.mark.parametrize("entry", ["Common", URL], ids=["by matches", "by copies"])
def test_an_entry_that_drops_too_much_stops_the_build_and_locks_nothing(project, block, entry):
    project.source("web", [page("common", URL["equals"]), page("common"), page("a"), page("b")], max_dropped=0.3)
    block("nowhere", entry)
    with pytest.raises(DataError, match=r"opt-outs\.yaml, line 2: this entry would drop 2 of the 4 records") as raised:
        project.build()
    assert "ommon" not in str(raised.value) and "example" not in str(raised.value)
    assert not (project.folder / "opt-outs.lock").exists()


def test_cards_and_the_report_give_each_members_tokens_origin_and_licence(project, run):
    project.source("web", [{"text": "ab", "n": 1}, {"text": "c", "n": 2}])
    project.source("code", ["xyz"])
    project.recipe["subsets"] = {"first": {"source": "web", "where": {"n": 1}}}
    project.mixture("mix", ["first", "code"], exports=["hf"])
    project.build()
    project.recipe["sources"]["web"]["license"] = "<ODC-By> 1.0"
    built = project.build()
    assert project.built == 0
    for name in ("mix", "mix.hf"):
        card = Path(built[name].path, "README.md").read_text()
        assert "first: {tokens: 3, origin: web, license: <ODC-By> 1.0}" in card
        assert "code: {tokens: 4, origin: code, license: not given}" in card
    run("report", "-o", str(page := project.folder / "report.html"))
    assert "<td>&lt;ODC-By&gt; 1.0</td>" in page.read_text()
