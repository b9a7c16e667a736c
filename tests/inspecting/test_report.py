import re

import pytest

from pretok_dagster.core.errors import PretokError, StoreError
from tests.inspecting.helpers import HOSTILE, command, every_kind, overview, pair, report, said
from tests.project import TINY


def hostile_project(project):
    """Hostile text as a document, a dropped copy, a bad row, a group, a setting and a file's name."""
    records = [{"text": HOSTILE, "topic": HOSTILE}] * 2 + [{"text": [HOSTILE]}]
    project.source("web", records, group_by="topic", on_bad_row="skip", max_dropped=1)
    project.mix(["web"])
    (project.folder / "web/0.jsonl").rename(project.folder / "web/<img src=x onerror=alert(2)>.jsonl")
    project.mix([f"web:{HOSTILE}"], dedup="exact")


def test_the_figures_of_a_worked_example(project):
    project.source("web", ["a" * 9] * 2 + ["b" * 19, "c" * 39, "x"], min_chars=2)
    project.source("pairs", [pair("ask", "tell"), pair("too long " * 5, "yes")], kind="prompt_completion")
    project.mix(["web", "pairs"], dedup="exact", sequence_len=32, layout="padded", max_dropped=1, shuffle=False)
    page = report(project)
    mix = said(page, "mix")
    assert "2 files to 5 padded rows with sequence_len 32." in mix
    assert "train 5 4 78 75" in mix
    assert "records read 7 min_chars −1 in the sources 6 duplicate −1 overlong −1 in rows 4" in mix
    assert "web 89.74% 89.74% pairs 10.26% 10.26%" in mix
    assert "Documents Mean Min Median 90% 99% Max Over 32 web 4 20 10 10 40 40 40 1 pairs 2 28 8 8 49 49 49 1" in mix
    assert "web/0.jsonl:2 the same as web/0.jsonl, line 1. aaaaaaaaa </s>" in mix
    assert "pairs/0.jsonl:2 49 tokens" in mix
    assert "Row 0 of train 10 tokens, 10 trained, 22 of padding" in mix
    assert "web/0.jsonl:5 1 characters." in said(page, "web")
    assert '<span class="untrained"><span class="text">ask</span></span>' in page


def test_a_group_has_its_own_lengths(project):
    records = [{"text": "a" * size, "topic": topic} for size, topic in ((1, "x"), (3, "y"), (7, "z"), (9, None))]
    project.source("web", records, group_by="topic")
    project.mix(["web:x", "web:y"])
    mix = said(report(project), "mix")
    assert "Max web:x 1 2 2 2 2 2 2 web:y 1 4 4 4 4 4 4 Left out" in mix
    assert "2 documents, 18 tokens as unselected" in mix


def test_what_changed_since_the_previous_version(project):
    project.source("web", ["abc"])
    project.mix(["web"], sequence_len=8)
    before = project.manifest.version
    assert "The store has no earlier version." in said(report(project), "mix")
    project.write("web/1.jsonl", ["defg"])
    project.mix(["web"], sequence_len=16)
    mix = said(report(project), "mix")
    assert f"Against {before}" in mix
    assert "mix : sequence_len changed from 8 to 16 web : new file: web/1.jsonl" in mix
    assert "train: rows 1 2 +1" in mix and "train: tokens 4 9 +5" in mix


def test_the_previous_version_is_the_one_that_was_current_before(project):
    project.source("web", ["abc"])
    versions = [(project.mix(["web"], sequence_len=size), project.manifest.version)[1] for size in (8, 9, 8, 10)]
    assert f"Against {versions[0]}" in said(report(project), "mix")


def test_left_out_covers_cuts_remainders_and_what_the_sources_dropped(project):
    project.source("web", ["a" * 49, "x", "bcdefgh"], max_document_tokens=10, min_chars=2)
    project.source("pairs", [pair("ab", "cdefg")], kind="prompt_completion")
    project.eval("quiz", [pair("ab", "c"), pair("abc", "def")], sequence_len=4)
    project.mixture("stream", ["web"], layout="concat", sequence_len=6, shuffle=False)
    project.mixture("short", ["web"], layout="concat", sequence_len=7, shuffle=False)
    project.mixture("cut", ["pairs"], sequence_len=5, overlong="truncate")
    project.build()
    page = report(project)
    assert "Nothing was left out" not in said(page, "stream") + said(page, "web") + said(page, "cut")
    for name in ("stream", "web"):
        assert re.search(
            r"40 tokens of 1 document as max_document_tokens .*? web/0.jsonl:1 only the first 10 of its 50",
            said(page, name),
        )
        assert re.search(r"1 record, 14 bytes as min_chars .*? web/0.jsonl:2 1 characters", said(page, name))
    assert re.search(r"4 tokens as remainder .*? web/0.jsonl:3 only the first 4 of its 8 tokens", said(page, "short"))
    assert re.search(
        r"3 tokens of 1 document as truncated .*? pairs/0.jsonl:1 only the first 5 of its 8", said(page, "cut")
    )
    assert re.search(
        r"2 tokens of 1 document as truncated .*? quiz/0.jsonl:2 only the first 4 of its 6", said(page, "quiz")
    )
    assert overview(page)["stream"]["Tokens left out"] == "69.0%"


def test_a_mixture_older_than_its_source_is_marked(project):
    project.source("web", ["abc"])
    project.mix(["web"])
    assert "Out of date" not in report(project)
    project.write("web/1.jsonl", ["def"])
    project.build("web")
    page = report(project)
    assert "Out of date: 'web' changed" in said(page, "mix")
    assert "mix out of date" in said(page, "_overview")


def test_every_kind_has_a_section_and_names_choose_among_them(project):
    every_kind(project)
    project.eval("blank", [pair("", "")], sequence_len=4)
    project.save()
    with pytest.raises(StoreError, match="Nothing has been built"):
        report(project)
    project.build("pairs", sizes=TINY)
    assert "Not built yet: mix, quiz, blank, web, chats, ids." in report(project)
    project.build(sizes=TINY)
    sections = re.findall('<section id="([a-z]+)"', report(project))
    assert sections == ["mix", "quiz", "blank", "web", "pairs", "chats", "ids"]
    assert re.findall('<section id="([a-z]+)"', report(project, "quiz")) == ["quiz"]
    with pytest.raises(PretokError, match="Cannot write"):
        command(project, "report", "-o", project.folder)


def test_users_text_is_escaped_everywhere(project):
    hostile_project(project)
    page = report(project)
    assert not re.search("<script|<img|[\x1b\x07\r\u202e]", page)
    assert page.count("&lt;script&gt;") > 8 and "{{ 7*7 }}" in page


@pytest.mark.browser
def test_the_page_opens_with_no_network_and_shows_hostile_text_as_text(project):
    from tests.browser import chromium_page

    hostile_project(project)
    done = project.run("report")
    url = (project.folder / "pretok-report.html").as_uri()
    assert done.stdout == f"{project.folder / 'pretok-report.html'}\n", done.stderr
    with chromium_page() as page:
        requests, complaints = [], []
        page.context.set_offline(True)
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.goto(url)
        assert (requests, complaints, page.title()) == ([url], [], "pretok · pretok report")
        assert page.locator("script, img, iframe").count() == 0
        shown = page.locator("#web .tokens").first.inner_text()
        assert HOSTILE.partition("\n")[0] in shown and r"\x1b[31m" in shown
        plots = page.locator("#mix svg").all()
        assert len(plots) == 4 and all(plot.bounding_box()["width"] > 400 for plot in plots)
        for width in (1500, 400):
            page.set_viewport_size({"width": width, "height": 900})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
