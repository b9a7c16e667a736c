import json
import tempfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pretok_dagster.core.errors import DataError
from pretok_dagster.inspecting.traced_rows import read_rows
from pretok_dagster.inspecting.tracing import InRow, trace_line
from tests.inspecting.helpers import command, pair, store
from tests.project import EOS, TINY, Project, rows_of

TEXTS = st.lists(st.text("abcé\n", max_size=30), max_size=25)


@pytest.fixture(scope="module")
def shared_project():
    """One tokenizer serves every example."""
    with tempfile.TemporaryDirectory() as folder:
        yield Project(folder)


def raw_ids(project, file, line):
    record = json.loads((project.folder / file).read_text().split("\n")[line - 1])
    return [*"".join(record.values()).encode(), EOS]


@pytest.mark.slow
@pytest.mark.parametrize("layout", ["unpadded", "padded", "packed", "concat"])
@settings(max_examples=8)
@given(first=TEXTS, second=TEXTS, prompts=TEXTS, size=st.integers(3, 40), weighted=st.booleans(), data=st.data())
def test_trace_agrees_with_the_raw_files(shared_project, layout, first, second, prompts, size, weighted, data):
    project = shared_project
    project.write("held.jsonl", ["h" * 45, "i"])
    project.source("web", ["x" * 90, *first], files={"train": "web", "validation": "held.jsonl"})
    blank_lines_between = project.write("web/1.jsonl", second)
    blank_lines_between.write_text(blank_lines_between.read_text().replace("\n", "\n\n"))
    project.source("pairs", [pair("", "z"), *(pair(text, "ok") for text in prompts)], kind="prompt_completion")
    sources = {"sources": {"web": 0.7, "pairs": 0.3}, "token_budget": 300, "max_repeats": 99}
    options = {"layout": layout, "sequence_len": size, "dedup": "exact", "overlong": "truncate", "max_dropped": 1}
    project.mix(**(sources if weighted else {"sources": ["web", "pairs"]}), **options)
    manifest, folder = project.manifest, store(project)

    held = {}
    for split in manifest.splits:
        loaded = rows_of(manifest, split)
        traced = list(read_rows(folder, manifest, split))
        assert len(traced) == len(loaded)
        for number, (row, columns) in enumerate(zip(traced, loaded, strict=True)):
            rebuilt = []
            for source, file, line, start, length in row.slices:
                rebuilt += raw_ids(project, file, line)[start : start + length]
                held.setdefault((file, line), []).append((source, split, number, start, length))
            assert rebuilt == columns["input_ids"][: sum(columns["attention_mask"])]
        number = data.draw(st.integers(0, len(loaded) - 1))
        entered = next(read_rows(folder, manifest, split, number))
        assert (entered.slices, entered.ids.tolist()) == (traced[number].slices, loaded[number]["input_ids"])

    files = ("web/0.jsonl", "web/1.jsonl", "pairs/0.jsonl", "held.jsonl")
    texts = {file: (project.folder / file).read_text().split("\n") for file in files}
    places = [(file, line) for file in files for line, text in enumerate(texts[file], 1) if text]
    for place in data.draw(st.lists(st.sampled_from(places), min_size=5, max_size=5)):
        fates = list(trace_line(folder, manifest, *place))
        assert [fate[:5] for fate in fates if isinstance(fate, InRow)] == sorted(held.get(place, []))
        assert len(fates) == len(held.get(place, ["one reason"]))


def test_a_packed_row_names_each_of_its_documents(project):
    project.source("web", ["abcdefghijkl"])
    project.source("pairs", [pair("q", "a")], kind="prompt_completion")
    project.mix(["web", "pairs"], layout="packed", sequence_len=8, shuffle=False)
    assert command(project, "trace", "mix", 1)[1:] == [
        "  tokens 0-4  web    web/0.jsonl:1  (its tokens 8-12)",
        "  tokens 5-7  pairs  pairs/0.jsonl:1",
    ]
    assert command(project, "trace", "mix", "web/0.jsonl:1") == [
        "web/0.jsonl:1  web  row 0 of train (tokens 0-7 of its 13)",
        "web/0.jsonl:1  web  row 1 of train (tokens 8-12 of its 13)",
    ]


def test_a_line_leads_to_the_reason_that_it_was_dropped(project):
    question = "what is the airspeed velocity of an unladen swallow when it flies from africa to europe"
    project.eval("quiz", [pair(question, "fast")], sequence_len=8)
    records = ["first", "no", "first", {"other": 1}, f"so, {question.upper()}?", "second", "ends"]
    project.source("web", records, min_chars=3, on_bad_row="skip", max_dropped=1)
    project.mix(["web"], dedup="exact", decontaminate=["quiz"], layout="concat", sequence_len=11, shuffle=False)

    def fate(line, name="mix"):
        return " | ".join(said.split("  ", 2)[2] for said in command(project, "trace", name, f"0.jsonl:{line}"))

    assert fate(1) == "row 0 of train (whole)"
    assert fate(2) == fate(2, "web") == "dropped as min_chars by web: 2 characters."
    assert fate(3) == "dropped as duplicate by mix: the same as web/0.jsonl, line 1."
    assert fate(4).startswith("dropped as bad_row by web: there is no field `text`")
    assert fate(5).startswith("dropped as contaminated by mix: quiz, item quiz/0.jsonl:1: WHAT IS THE AIRSPEED")
    assert fate(6) == "row 0 of train (tokens 0-4 of its 7)"
    assert fate(7) == "dropped as remainder by mix: The tokens come after the last full row."
    assert fate(7, "web") == "row 4 of train (whole)"
    assert fate(1, "quiz") == "row 0 of test (tokens 0-7 of its 91)"


def test_a_sources_rows_count_through_its_files_and_blocks(project):
    project.source("web", ["", *(f"text {number}" for number in range(50))])
    project.write("web/1.jsonl", [f"more {number}" for number in range(50)])
    project.build(sizes=TINY)
    for row, place in ((0, "web/0.jsonl:2"), (49, "web/0.jsonl:51"), (50, "web/1.jsonl:1"), (93, "web/1.jsonl:44")):
        assert command(project, "trace", "web", row)[1].endswith(place)
        assert command(project, "trace", "web", place) == [f"{place}  web  row {row} of train (whole)"]


def test_records_that_share_a_line_and_sources_that_share_a_file(project):
    (project.folder / "all.json").write_text(json.dumps([{"text": "a" * 200}, {"text": ""}, {"text": "b" * 300}]))
    project.recipe["sources"] = {
        "every": {"kind": "text", "files": "all.json"},
        "long": {"kind": "text", "files": "all.json", "min_chars": 250},
    }
    project.mix(["every", "long"], shuffle=False)
    assert [line.split("  ", 1)[1].partition(":")[0] for line in command(project, "trace", "mix", "all.json:1")] == [
        "every  dropped as empty by every",
        "every  row 0 of train (whole)",
        "every  row 1 of train (whole)",
        "long  dropped as empty by long",
        "long  dropped as min_chars by long",
        "long  row 2 of train (whole)",
    ]


def test_a_split_narrows_a_lines_rows(project):
    project.write("held.jsonl", ["held"])
    project.source("web", ["a"], files={"train": "web", "validation": "held.jsonl"})
    project.mix(["web"])
    assert command(project, "trace", "mix", 0, "--split", "validation")[1].endswith("held.jsonl:1")
    assert "row 0 of validation" in command(project, "trace", "mix", "held.jsonl:1", "--split", "validation")[0]
    assert command(project, "trace", "mix", "held.jsonl:1", "--split", "train") == [
        "held.jsonl:1  has rows outside train, in validation"
    ]


def test_how_a_file_may_be_named(project, monkeypatch):
    project.source("web", ["a"])
    project.source("news", ["b"])
    (project.folder / "news/0.jsonl").write_text('\n{"text": "b"}\n')
    project.mix(["web", "news"], shuffle=False)
    monkeypatch.chdir(project.folder / "web")
    for written in ("web/0.jsonl", "0.jsonl", "../web/0.jsonl", project.folder / "web/0.jsonl"):
        assert command(project, "trace", "mix", f"{written}:1") == ["web/0.jsonl:1  web  row 0 of train (whole)"]
    monkeypatch.chdir(project.folder)
    for target, message in {
        "0.jsonl:1": "could be any of: web/0.jsonl, news/0.jsonl",
        "other.jsonl:1": "was not made from 'other.jsonl'",
        "news/0.jsonl:1": r"No record starts on line 1 of news/0.jsonl.$",
        "news/0.jsonl:99": "The nearest before it starts on line 2",
    }.items():
        with pytest.raises(DataError, match=message):
            command(project, "trace", "mix", target)
    with pytest.raises(AssertionError, match="give a row, such as 12"):
        command(project, "trace", "mix", "web/0.jsonl")


def test_the_same_drop_of_several_records_on_a_line_is_told_once(project):
    project.source("web", [])
    (project.folder / "web/0.jsonl").write_text(json.dumps([{"text": "a"}] * 4))
    project.mix(["web"], dedup="exact")
    _, dropped = command(project, "trace", "mix", "web/0.jsonl:1")
    assert dropped.endswith("dropped as duplicate by mix: the same as web/0.jsonl, line 1. (3 times)")
