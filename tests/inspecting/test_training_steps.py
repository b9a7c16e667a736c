"""`trace` and `show` with a step."""

import json

import pytest
from typer.testing import CliRunner

from pretok_dagster import PretokError
from pretok_dagster.cli.app import app
from tests.inspecting.helpers import HOSTILE, command
from tests.project import TINY, Project


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """The rows of `mix` are `aaaaa$`, `bbb$cc`, `ccc$d$`, `eeeee$` and `fffff$`."""
    project = Project(tmp_path_factory.mktemp("built"))
    project.source("web", ["aaaaa", "bbb", "ccccc", ""])
    code = [{"text": text, "lang": lang} for text, lang in (("d", "py"), ("eeeee", "go"), ("fffff", "py"))]
    project.source("code", code, group_by="lang")
    project.mixture("mix", ["web", "code:py", "code:go"], layout="concat", sequence_len=6, shuffle=False)
    (project.folder / "one-line.json").write_text(json.dumps([*code, {"text": HOSTILE, "lang": "go"}]))
    project.recipe["sources"]["line"] = {"kind": "text", "files": "one-line.json", "group_by": "lang"}
    project.mixture("line_mix", ["line:py", "line:go"], layout="packed", sequence_len=500, shuffle=False)
    project.manifest = project.build(sizes=TINY)["mix"]
    return project


def as_json(project, *arguments):
    return json.loads("\n".join(command(project, "trace", *arguments, "--json")))


def test_a_step_has_its_documents_and_each_members_share(built):
    assert command(built, "trace", "mix", "--step", 1, "--batch-size", 2, "--text") == [
        f"Step 1 of train in mix, version {built.manifest.version}: rows 2-3",
        "",
        "Member   Tokens  Share",
        "web           4  33.3%",
        "code:py       2  16.7%",
        "code:go       6  50.0%",
        "",
        "Row  Tokens  Member   From",
        "  2       4  web      web/0.jsonl:3",
        "    ┃ ccc</s>",
        "  2       2  code:py  code/0.jsonl:1",
        "    ┃ d</s>",
        "  3       6  code:go  code/0.jsonl:2",
        "    ┃ eeeee</s>",
    ]
    found = as_json(built, "mix", "--step", 0, "--batch-size", 2)
    assert (found["step"], [one["share"] for one in found["members"]]) == (0, [1, 0, 0])
    shared = {"source": "web", "member": "web", "file": "web/0.jsonl", "start": 0}
    assert found["documents"] == [
        {**shared, "line": line, "row": row, "tokens": tokens}
        for line, row, tokens in ((1, 0, 6), (2, 1, 4), (3, 1, 2))
    ]


def test_records_on_one_line_keep_their_groups_and_text_stays_text(built):
    documents = as_json(built, "line_mix", "--step", 0, "--batch-size", 1, "--text")["documents"]
    assert [(one["member"], one["text"].removesuffix("</s>")) for one in documents] == [
        ("line:py", "d"),
        ("line:go", "eeeee"),
        ("line:py", "fffff"),
        ("line:go", HOSTILE),
    ]
    assert "\x1b" not in "".join(command(built, "trace", "line_mix", 0, "--text"))


def test_subsets_and_the_groups_of_a_star_are_members(project):
    records = [{"text": f"{n:02}", "score": n, "lang": "ab"[n % 2]} for n in range(40)]
    project.source("web", records[:25], group_by="lang")
    project.write("web/1.jsonl", records[25:])
    project.recipe["subsets"] = {
        name: {"source": "web", "where": {"score": wanted}}
        for name, wanted in (("low", {"max": 9}), ("high", {"min": 20}))
    }
    project.mix(["low", "high:*"], layout="concat", sequence_len=9)
    found = as_json(project, "mix", "--step", 0, "--batch-size", 10, "--text")
    assert {one["text"][:2]: one["member"] for one in found["documents"]} == {
        f"{n:02}": "low" if n < 10 else f"high:{'ab'[n % 2]}" for n in (*range(10), *range(20, 40))
    }
    assert {one["name"]: one["tokens"] for one in found["members"]} == {"low": 30, "high:a": 30, "high:b": 30}


def test_a_line_or_a_row_has_its_steps(built):
    assert command(built, "trace", "mix", "web/0.jsonl:3", "--batch-size", 2) == [
        "web/0.jsonl:3  web  row 1 of train, step 0 (tokens 0-1 of its 6)",
        "web/0.jsonl:3  web  row 2 of train, step 1 (tokens 2-5 of its 6)",
    ]
    assert (
        "row 4 of train, behind the last full step"
        in command(built, "trace", "mix", "code/0.jsonl:3", "--batch-size", 2)[0]
    )
    found = as_json(built, "mix", "web/0.jsonl:3", "--batch-size", 2)
    assert [(one["row"], one["step"]) for one in found["documents"]] == [(1, 0), (2, 1)]
    assert [one["reason"] for one in as_json(built, "mix", "web/0.jsonl:4")["left_out"]] == ["empty"]
    row = as_json(built, "mix", 3, "--batch-size", 2)
    assert (row["step"], [one["line"] for one in row["documents"]]) == (1, [2])
    assert as_json(built, "web", 1)["documents"][0]["line"] == 2


def test_show_takes_a_step(built):
    def rows(*arguments):
        return [line.split()[1] for line in command(built, "show", "mix", *arguments) if line.startswith("Row ")]

    assert rows("--step", 1, "--batch-size", 2) == ["2", "3"]
    assert rows("--step", 0, "--batch-size", 5) == ["0", "1", "2", "3", "4"]
    assert rows("--step", 1, "--batch-size", 2, "-n", 1) == ["2"]


@pytest.mark.parametrize("name", ["trace", "show"])
def test_mistakes(built, name):
    with pytest.raises(PretokError, match="no step 2: 5 rows in batches of 2 make steps 0 to 1"):
        command(built, name, "mix", "--step", 2, "--batch-size", 2)
    with pytest.raises(PretokError, match="it has no steps"):
        command(built, name, "web", "--step", 0, "--batch-size", 2)
    for arguments in (["--step", "1"], ["--batch-size", "2"], ["3", "--step", "1", "--batch-size", "2"]):
        assert CliRunner().invoke(app, [name, "mix", *arguments, "-r", str(built.path)]).exit_code == 2
