"""Crawls and folders of pages as sources."""

import json
import re

import pytest
import yaml

from benchmarks.warc_files import crawl_of, http_response, warc_record, write_warc
from pretok_dagster.core.errors import DataError
from pretok_dagster.reading import pages
from pretok_dagster.reading.formats import responses
from pretok_dagster.scaffold.guessing.draft import Draft
from pretok_dagster.steps.graph import steps_of
from tests.project import TINY, rows_of, texts_of


def html(text):
    return f"<html><body><nav><a href=/>Home</a></nav><p>{text}</p></body></html>".encode()


def crawl(project, path, texts):
    return write_warc(project.folder / path, crawl_of((f"https://a.org/{n}", html(t)) for n, t in enumerate(texts)))


def write(project, files):
    for path, data in files.items():
        (project.folder / path).parent.mkdir(parents=True, exist_ok=True)
        (project.folder / path).write_bytes(data)


@pytest.mark.parametrize(
    ("files", "is_stored"),
    [("crawl", True), ("crawl/*", True), ("s3://bucket/*.warc.gz", True), ("a.htm", True), ("a.warc.wet.gz", False)],
)
def test_which_sources_store_their_text(project, files, is_stored):
    crawl(project, "crawl/0.warc.gz", [])
    project.recipe["sources"]["web"] = {"kind": "text", "files": files}
    assert ("web.records" in steps_of(project.save())) == is_stored


def test_text_is_extracted_once(project, monkeypatch):
    crawl(project, "crawl/0.warc.gz", ["One.", "Two.", "One."])
    project.recipe["sources"]["web"] = {"kind": "text", "files": "crawl"}
    built = project.build(sizes=TINY)
    assert texts_of(project.mix(["web"], shuffle=False)) == ["One.$", "Two.$", "One.$"]
    assert built["web"].ledger.records.dropped == {"warc_metadata": 1, "warc_request": 3}

    # With `min_chars` the source is tokenized again, in this process.
    monkeypatch.setattr(responses, "main_text", None)
    project.recipe["sources"]["web"]["min_chars"] = 2
    project.mixture("mix", ["web"], dedup="near")
    again = project.build(sizes=TINY)
    assert project.built == 1 and again["web.records"].version == built["web.records"].version
    assert sorted(texts_of(rows_of(again["mix"]))) == ["One.$", "Two.$"]


@pytest.mark.slow
def test_take_counts_records_without_extracting_them(project, monkeypatch):
    crawl(project, "a.warc", ["One.", "Two.", "Three."])
    project.recipe["sources"]["web"] = {"kind": "text", "files": "a.warc", "take": 5}
    monkeypatch.setattr(pages, "extract_plain_text", None)
    assert texts_of(project.mix(["web"], shuffle=False)) == ["One.$", "Two.$"]


@pytest.mark.slow
def test_requests_do_not_thin_out_the_share_of_bad_pages(project):
    crawl(project, "a.warc", [*["Fine."] * 9, "<div>" * 600])
    project.recipe["sources"]["web"] = {"kind": "text", "files": "a.warc", "on_bad_row": "skip"}
    with pytest.raises(DataError, match="1 of 10"):
        project.build()


@pytest.mark.slow
def test_truncated_pages_can_be_left_out(project):
    marks = {"Whole.": {}, "Cu": {"WARC_Truncated": "length"}}
    records = [warc_record("response", "https://a.org", http_response(html(t)), **mark) for t, mark in marks.items()]
    write_warc(project.folder / "a.warc", records)
    project.recipe["sources"]["web"] = {"kind": "text", "files": "a.warc", "where": {"truncated": False}}
    assert texts_of(project.mix(["web"], shuffle=False)) == ["Whole.$"]


@pytest.mark.slow
def test_which_files_of_a_folder_are_read(project):
    write(project, {"site/a.html": html("A."), "site/test/b.htm": html("A."), "site/logo.png": b"\x89PNG"})
    write(project, {"mixed/index.html": html("A."), "mixed/0.jsonl": b'{"text": "J."}', "tree/a.html": b"<p>A."})
    crawl(project, "both/warc/0.warc.gz", ["A."])
    for number in (0, 1):
        write_warc(project.folder / f"both/wet/{number}.warc.wet.gz", [warc_record("conversion", "u", b"W%d" % number)])
    project.recipe["sources"] = {name: {"kind": "text", "files": name} for name in ("site", "mixed", "tree", "both")}
    project.recipe["sources"]["site"]["keep_fields"] = ["path"]
    project.recipe["sources"]["tree"]["format"] = "text"
    built = project.build()
    assert [row["path"] for row in project.mix(["site"], shuffle=False, columns=["input_ids", "path"])] == [
        "a.html",
        "test/b.htm",
    ]
    assert {name: texts_of(project.mix([name], shuffle=False)) for name in project.recipe["sources"]} == {
        "site": ["A.$", "A.$"],
        "mixed": ["J.$"],
        "tree": ["<p>A.$"],
        "both": ["A.$", "W1$"],
    }
    assert [name for name in built if name.endswith(".records")] == ["site.records", "both.records"]


SITE = {f"{number:03}.html": html(f"Page {number}.") for number in range(120)}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("files", "keys", "first"),
    [
        ({"0.warc": b"".join(crawl_of([("https://a.org", html("A."))]))}, {"files": "data"}, "A.$"),
        ({"0.wet": warc_record("conversion", "https://a.org", b"A.")}, {"files": "data"}, "A.$"),
        ({"a.html": html("A."), "static/a.js": b"x()", "static/a.css": b"p {}"}, {"files": "data"}, "A.$"),
        ({**SITE, "robots.txt": b"User-agent: *"}, {"files": "data/**/*.html"}, "Page 0.$"),
        ({"a.html": b"<p>A.", "app.py": b"x = 1"}, {"format": "text"}, "<p>A.$"),
    ],
    ids=["warc", "wet", "pages", "site", "program"],
)
def test_init_writes_a_recipe_that_builds(project, files, keys, first):
    write(project, {f"data/{name}": data for name, data in files.items()})
    draft = Draft(str(project.folder / "data"), project.path, str(project.folder / "bytes"))
    project.recipe = yaml.safe_load(draft.files[project.path])
    assert not draft.warnings and project.recipe["sources"]["data"].items() >= keys.items()
    assert texts_of(project.mix(["data"], shuffle=False))[0] == first


@pytest.mark.slow
def test_a_crawl_goes_through_every_stage_of_a_build_in_dagster(project):
    texts = [f"Page {number} is by p{number}@a.org today." for number in range(40)]
    crawl(project, "crawl/0.warc.gz", [*texts, texts[0], "Menu"])
    (project.folder / "own.py").write_text(
        "def number(records):\n    return [int(r['text'].split()[1]) if r['text'] else None for r in records]\n"
    )
    project.recipe["sources"]["web"] = {
        "kind": "text",
        "files": "crawl",
        "transform": ["c4_lines", "mask_pii"],
        "attributes": {"number": "own.py:number"},
    }
    project.recipe["subsets"] = {"early": {"source": "web", "where": {"number": {"max": 19}}}}
    project.mixture("main", ["early"], dedup="exact", validation=0.3)
    project.mixture("later", ["web"], dedup="exact", after="main")
    assert "web" in project.run("plan").stdout
    run = project.run("build")
    assert run.returncode == 0, run.stderr
    assert re.search(r"mask_pii +e-mail addresses +41\n", run.stdout)

    built = project.build()
    assert project.built == 0
    masked = [f"Page {number} is by email@example.com today.$" for number in range(40)]
    main, held_out = texts_of(rows_of(built["main"])), texts_of(rows_of(built["main"], "validation"))
    assert held_out and sorted(main + held_out) == sorted(masked[:20])
    later = set(texts_of(rows_of(built["later"])))
    assert later >= set(masked[20:]) and later.isdisjoint(held_out)

    assert "dropped as warc_request" in project.run("trace", "main", "crawl/0.warc.gz:2").stdout
    assert "crawl/0.warc.gz, line 3" in project.run("trace", "main", "crawl/0.warc.gz:83").stdout
    for command in (["gc", "--yes"], ["verify"], ["report"]):
        assert project.run(*command).returncode == 0
    assert json.loads(project.run("build", "--json").stdout)
