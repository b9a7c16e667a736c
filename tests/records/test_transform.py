"""A user's function, through a build. The functions note each call in `calls.txt`."""

import datetime
import json
from contextlib import closing

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pretok_dagster import DataError, RecipeError
from pretok_dagster.building.inventory import inventory, reopen
from pretok_dagster.building.workspace import Sizes, Workspace
from pretok_dagster.inspecting.flow import flows
from pretok_dagster.inspecting.tracing import InRow, LeftOut, trace_line
from pretok_dagster.recipe.loading import parse_recipe
from pretok_dagster.records.items import ItemReader
from pretok_dagster.store.garbage import find_garbage
from pretok_dagster.store.versions import store_of
from pretok_dagster.verifying.repair import set_aside
from pretok_dagster.verifying.verdicts import verify
from tests.project import TINY, rows_of, snapshot, texts_of
from tests.records.transforming import calls, planned, source, texts, write

pytestmark = pytest.mark.slow

UPPER = """
def clean(record):
    note(record["text"])
    return {"text": record["text"].upper()}
"""
EVERYTHING = """
def clean(record):
    text = record["text"]
    if text == "none":
        return None
    if text == "spam":
        raise Drop("spam", "it sells things")
    if "|" in text:
        return [{"text": piece} for piece in text.split("|")]
    return {"text": text.upper()}
"""


def verdicts(project):
    with closing(Workspace(project.save(), sizes=TINY)) as workspace:
        return {verdict.name: verdict for verdict in verify(workspace, (), 100)}


def test_it_maps_drops_and_splits_and_trace_leads_to_the_raw_line(project):
    source(project, ["a", "none", "b|c|skip", "spam", "d"], EVERYTHING, where={"text": {"not": "skip"}})
    assert texts(project) == ["A$", "b$", "c$", "D$"]
    built = project.build(sizes=TINY)
    assert built["web"].ledger.records.to_json() == {
        "in": 5,
        "added": {"transform": 2},
        "out": 4,
        "dropped": {"spam": 1, "transform": 1, "where": 1},
        "unselected": 0,
    }
    assert built["web"].ledger.bytes.taken_in == (project.folder / "web/0.jsonl").stat().st_size

    assert [(stage.label, stage.amount) for stage in flows(built["web"])["Documents"]] == [
        *[("records read", 5), ("split off", 2), ("spam", -1), ("transform", -1)],
        *[("after transform", 5), ("where", -1), ("in shards", 4)],
    ]

    def trace(line):
        return list(trace_line(store_of(project.save()), built["mix"], "web/0.jsonl", line))

    assert trace(4) == [LeftOut("web", "web", "spam", "clean.py:clean dropped it: it sells things")]
    assert [outcome.row for outcome in trace(3) if isinstance(outcome, InRow)] == [1, 2]
    assert trace(5) == [InRow("web", "train", 3, 0, 2, 2)]


def test_the_pieces_of_a_record_carry_a_hash_of_that_record_alone(project):
    source(project, [{"text": "a|b", "id": 1}, "c", {"text": "a|b", "id": 2}], EVERYTHING)
    project.write("web/1.jsonl", ["d", {"id": 1, "text": "a|b"}])
    project.build()
    with closing(Workspace(recipe := project.save())) as workspace:
        stripes = [reopen(workspace, "web", entry) for entry in inventory(workspace, "web").files]
        blocks = [block for stripe in stripes for block in ItemReader(recipe.sources["web"]).blocks(stripe)]
        origins = [origin for block in blocks for origin in block.records().origins]
    one, two = origins[0], origins[3]
    assert origins == [one, one, None, two, two, None, one, one]
    assert len({one, two, None}) == 3


def test_it_runs_once_whatever_follows_and_curation_sees_its_text(project):
    leak = "what is the airspeed velocity of an unladen swallow in the spring of the year of the flood"
    records = ["same", "SAME", leak[::-1], *(f"page {number}" for number in range(40))]
    source(project, records, UPPER.replace('record["text"].upper()', 'flip(record["text"].upper())'))
    with (project.folder / "clean.py").open("a") as file:
        file.write("def flip(text): return text[::-1] if len(text) > 50 else text\n")
    assert len(texts(project)) == 43
    assert sorted(calls(project)) == sorted(records)

    project.eval("quiz", [{"prompt": leak, "completion": " eleven"}], sequence_len=128)
    for dedup in ("exact", "near"):
        assert texts(project, dedup=dedup, decontaminate=["quiz"]) == ["SAME$", *(f"PAGE {n}$" for n in range(40))]
    project.recipe["tokenizer"] = {"name": "bytes", "add_tokens": ["PAGE"]}
    project.recipe["sources"]["web"] |= {"min_chars": 2, "keep_fields": {"original": "text"}}
    project.build(sizes=TINY)
    assert project.built == 2  # the source's file and the eval's
    assert verdicts(project)["web"].documents
    assert calls(project) == []

    project.write("web/1.jsonl", ["new"])
    project.build(sizes=TINY)
    assert (calls(project), project.built) == (["new"], 1)


def test_the_tokenizers_of_a_recipe_share_its_records(project):
    source(project, ["a"], UPPER)
    project.recipe["tokenizers"] = {"wide": {"name": "bytes", "add_tokens": ["<extra>"]}}
    project.mixture("other", ["web"], tokenizer="wide", dedup="near")
    project.mixture("mix", ["web"])
    built = project.build(sizes=TINY)
    assert [texts_of(rows_of(built[name])) for name in ("mix", "other")] == [["A$"], ["A$"]]
    assert (calls(project), project.built) == (["a"], 2)
    write(project, "clean.py", UPPER + "# edited")
    reasons = [intent.reasons for intent in planned(project).values() if intent.step.kind == "source"]
    assert reasons == [["its transformed records changed"]] * 2


def test_its_key_holds_its_file_its_modules_and_its_arguments(project):
    code = """
    import lib.marks
    def clean(record, end):
        from helper import word
        return {"text": record["text"] + word() + lib.marks.MARK + end}
    """
    source(project, ["a"], code, transform_args={"end": "."})
    write(project, "helper.py", "import deeper\ndef word(): return deeper.WORD", "")
    write(project, "deeper.py", "WORD = 'b'", "")
    write(project, "lib/marks.py", "from .base import MARK", "")
    write(project, "lib/base.py", "MARK = '!'", "")
    assert texts(project) == ["ab!.$"]

    write(project, "unrelated.py", "WORD = 'x'", "")
    assert {intent.action for intent in planned(project).values()} == {"keep"}
    write(project, "deeper.py", "WORD = 'c'", "")
    intents = planned(project)
    assert intents["web.records"].reasons == ["deeper.py changed"]
    assert [entry.name for entry in intents["web.records"].to_transform] == ["web/0.jsonl"]
    assert (intents["web"].reasons, len(intents["web"].to_tokenize)) == (["its transformed records changed"], 1)
    assert texts(project) == ["ac!.$"]
    write(project, "lib/base.py", "MARK = '?'", "")
    assert texts(project) == ["ac?.$"]
    project.recipe["sources"]["web"]["transform_args"] = {"end": ";"}
    assert texts(project) == ["ac?;$"]
    write(project, "clean.py", code.replace('record["text"] +', '"z" +'))
    assert texts(project) == ["zc?;$"]


def test_modules_of_one_name_stay_apart_and_a_folder_of_data_hides_no_library(project):
    for name in ("one", "two"):
        code = "import json, utils\ndef clean(record): return {'text': json.dumps(utils.NAME)}"
        write(project, f"{name}_code/clean.py", code)
        write(project, f"{name}_code/utils.py", f"NAME = {name!r}", "")
        project.source(name, ["a"], transform=f"{name}_code/clean.py:clean")
    project.write("json/0.jsonl", ["data"])
    assert texts_of(project.mix(["one", "two"], shuffle=False)) == ['"one"$', '"two"$']


def test_its_arguments_may_be_numbers_as_python_writes_them(tmp_path):
    arguments = "{a: 1e-3, b: .5, c: 2.5E3, d: '1e3', e: 007, f: 12e4567}"
    recipe = (
        f"tokenizer: x\nsources:\n  web: {{kind: text, files: x, transform: 'x.py:x', transform_args: {arguments}}}"
    )
    parsed = parse_recipe(recipe, tmp_path / "pretok.yaml").sources["web"].transform_args
    assert parsed == {"a": 0.001, "b": 0.5, "c": 2500, "d": "1e3", "e": "007", "f": "12e4567"}


def test_functions_run_in_order_each_with_its_own_arguments(project):
    code = """
    def split(record, on):
        for record["text"] in record["text"].split(on):
            yield record
    def long_enough(record, least=1):
        if len(record["text"]) < least:
            raise Drop("truncated")
        return record
    """
    functions = ["clean.py:split", "clean.py:long_enough"]
    source(project, ["ab-c-de"], code, transform=functions, transform_args={"on": "-", "least": 2})
    assert texts(project) == ["ab$", "de$"]
    assert project.build(sizes=TINY)["web"].ledger.records.dropped == {"transform:truncated": 1}


def test_an_exception_names_the_line_and_the_users_frames_and_obeys_on_bad_row(project):
    source(project, ["2", "0", "5"], "import sums\ndef clean(record):\n    return {'text': sums.tenth(record['text'])}")
    write(project, "sums.py", "def tenth(text):\n    return str(10 // int(text))", "")
    with pytest.raises(DataError) as caught:
        project.build()
    assert str(caught.value).splitlines() == [
        "web/0.jsonl, line 2: clean.py:clean raised ZeroDivisionError: integer division or modulo by zero",
        "Traceback (most recent call last):",
        '  File "clean.py", line 7, in clean',
        "    return {'text': sums.tenth(record['text'])}",
        '  File "sums.py", line 2, in tenth',
        "    return str(10 // int(text))",
        'Fix the function or the line, or set `on_bad_row: skip` on source "web" to drop and count such rows.',
    ]
    project.recipe["sources"]["web"] |= {"on_bad_row": "skip", "max_dropped": 0.5}
    assert texts(project) == ["5$", "2$"]
    (listed,) = project.store.rglob("bad_rows.jsonl")
    assert json.loads(listed.read_text())["line"] == 2
    project.recipe["sources"]["web"]["on_bad_row"] = "fail"
    with pytest.raises(DataError, match=r"line 2: clean.py:clean raised ZeroDivisionError"):
        project.build(sizes=TINY)


def test_too_many_failures_are_tried_again_but_only_their_blocks(project):
    code = """
    import subprocess
    def clean(record):
        note(record["text"])
        if record["text"].startswith("late"):
            subprocess.run("test -e server_is_up", shell=True, check=True, cwd=Path(__file__).parent)
        return record
    """
    records = [f"early {number:300}" for number in range(3)] + ["late 1", "late 2"]
    source(project, records, code, on_bad_row="skip")
    with pytest.raises(DataError, match=r"(?s)2 of 5 .*line 4: clean.py:clean raised subprocess.CalledProcessError"):
        project.build(sizes=TINY)
    assert sorted(calls(project)) == records
    (project.folder / "server_is_up").touch()
    assert len(texts(project)) == 5
    assert records[0] not in calls(project)


@pytest.mark.parametrize(
    ("code", "options", "error", "said"),
    [
        (UPPER, {"transform": "https://example.org/a.py:f"}, RecipeError, r"line \d+: .*only from a local file"),
        (UPPER, {"transform": "os:system"}, RecipeError, r"line \d+: .*expected a Python file"),
        (UPPER, {"transform": "gone.py:clean"}, RecipeError, "there is no file .*gone.py"),
        (UPPER, {"transform": "clean.py:claen"}, RecipeError, "no function `claen`. Did you mean `clean`"),
        (UPPER, {"transform": [], "transform_args": {"a": 1}}, RecipeError, "no `transform` to take them"),
        (UPPER, {"transform_args": {"a": 1}}, RecipeError, "'a', which is no parameter of clean.py:clean"),
        ("def clean(record, least): pass", {}, RecipeError, "missing a required argument: 'least'"),
        ("def clean(:", {}, RecipeError, "clean.py, line 5: not valid Python"),
        ("1 / 0", {}, RecipeError, r'(?s)cannot run: ZeroDivisionError.*"clean.py", line 5'),
        ("def clean(r): import absent", {"on_bad_row": "skip"}, RecipeError, "No module named 'absent'"),
        ("async def clean(r): pass", {}, RecipeError, "is `async`"),
        ("def clean(r): return [Drop(n) for n in range(999)]", {}, RecipeError, "different reasons"),
        ("def clean(r): return r['text']", {}, DataError, "line 1: clean.py:clean returned 'a'; expected a dict"),
        ("def clean(r): return {'text': {1}}", {}, DataError, "line 1: .* a `set` in field `text`"),
        ("def clean(r): return {'text': b'a'}", {}, DataError, "line 1: field `text` is .*expected text"),
        ("def clean(r): return {'text': '\\ud800'}", {}, DataError, "line 1: .*surrogate"),
        ("def clean(r): return {'text': 'a' * 99}", {"max_document_bytes": 50}, DataError, "max_document_bytes"),
        ("def clean(r): raise SystemExit(0)", {}, DataError, "line 1: .*raised SystemExit"),
        ("def clean(r): pass", {}, DataError, "every record was dropped .1 as `transform`"),
    ],
)
def test_a_slip_is_explained(project, code, options, error, said):
    source(project, ["a"], code, **options)
    with pytest.raises(error, match=said):
        project.build()


def test_a_columnar_file_gives_every_column_as_plain_values(project):
    table = {"ids": [[1, 2], [3]], "day": [datetime.date(2020, 1, 2)] * 2, "meta": [{"a": 1}, {"b": 2}]}
    pq.write_table(pa.table({**table, "image": [b"\xff", b""]}), project.folder / "web.parquet")
    code = """
    import pandas as pd
    def clean(record):
        return {**record, "text": str(record["ids"] + [record["day"].year]), "sum": pd.Series(record["ids"]).sum()}
    """
    source(project, [], code, files="web.parquet", keep_fields=["sum", "day", "meta"])
    rows = project.mix(["web"], shuffle=False, columns=["input_ids", "sum", "day", "meta"])
    assert texts_of(rows) == ["[1, 2, 2020]$", "[3, 2020]$"]
    assert [(row["sum"], row["day"], row["meta"]) for row in rows] == [
        ("3", "2020-01-02", '{"a": 1}'),
        ("3", "2020-01-02", '{"b": 2}'),
    ]


def test_an_eval_has_one_too_and_take_spares_it_the_rest(project):
    source(project, ["a", "b", "c"], UPPER, take=2)
    write(project, "quiz.py", "def pair(record): return {'prompt': record['q'], 'completion': record['a']}")
    project.eval("quiz", [{"q": "x", "a": "y"}], transform="quiz.py:pair", sequence_len=3)
    assert texts_of(rows_of(project.build()["quiz"], "test"))[0].startswith("xy")
    assert calls(project) == ["a", "b"]


def test_in_a_bundle_of_small_files_it_gets_the_path_and_a_fault_names_the_file(project):
    for number in range(120):
        write(project, f"repo/src/{number:03}.c", str(number), "")
    code = "def clean(record): return {'text': f\"{record['path']} {60 // (int(record['text']) - 77)}\"}"
    source(project, [], code, files="repo", format="text")
    with pytest.raises(DataError, match=r"^repo/src/077.c, line 1: clean.py:clean raised ZeroDivisionError"):
        project.build()
    write(project, "repo/src/077.c", "78", "")
    assert texts(project, sizes=Sizes())[77:80] == ["src/077.c 60$", "src/078.c 60$", "src/079.c 30$"]


def test_a_variable_in_its_arguments_is_in_the_key_and_in_no_file(project, monkeypatch):
    code = """
    def clean(record, token):
        if record["text"] == "raise":
            raise ValueError("." * 975 + token)
        if record["text"] == "drop":
            raise Drop(token, token)
        return token if record["text"] == "return" else {"text": str(len(token))}
    """
    options = {"transform_args": {"token": "Bearer ${TOKEN}"}, "on_bad_row": "skip", "max_dropped": 0.9}
    source(project, ["a", "raise", "drop", "return"], code, **options)
    for secret in ("hunter2", "hunter2-swordfish"):
        monkeypatch.setenv("TOKEN", secret)
        assert texts(project) == [f"{len(secret) + 7}$"]
    assert not any(b"hunte" in data for data, _ in snapshot(project.store).values())
    parts = [pa.ipc.open_file(part).read_all() for part in project.store.glob("_pretok_records/*/*/*.arrow")]
    assert "hunte" not in str([part.to_pylist() for part in parts])
    assert "returned 'Bearer ${TOKEN}'" in next(project.store.rglob("bad_rows.jsonl")).read_text()


def test_the_build_says_which_fields_that_the_kind_reads_were_removed(project):
    turns = [{"role": "user", "content": "u"}, {"role": "assistant", "content": "v"}]
    records = [{"messages": turns, "system": system, "id": 1} for system in ("be brief", "be kind", "", None)]
    source(project, records, "def clean(record): return {'messages': record['messages']}", kind="chat")
    project.build()
    [warning] = project.warnings
    assert "the transform removed `system`, which this source reads, from 2 records." in warning


def test_a_table_whose_records_come_back_unchanged_gives_the_rows_that_it_gives_with_no_transform(project):
    (project.folder / "web.csv").write_text('Text,Star Count\nab,"[1]"\nc,[]\n')
    options = {"files": "web.csv", "keep_fields": ["star_count"], "field_types": {"star_count": "json"}}
    source(project, [], "def clean(record): return record if record['Text'] else None", **options)
    transformed = project.mix(["web"], shuffle=False, columns=["input_ids", "star_count"])
    assert texts_of(transformed) == ["ab$", "c$"]
    del project.recipe["sources"]["web"]["transform"]
    assert project.mix(["web"], shuffle=False, columns=["input_ids", "star_count"]) == transformed


def test_what_it_prints_stays_out_of_standard_output(project, capfd):
    source(project, ["a"], "def clean(record): return print('looking') or record")
    project.build(limit=1)
    printed = capfd.readouterr()
    assert (printed.out, set(printed.err.split())) == ("", {"looking"})


def test_what_only_reads_runs_nothing(project):
    source(project, ["a"], "note('loaded')\n" + UPPER)
    assert planned(project)["web.records"].action == "build"
    assert calls(project) == []
    texts(project)
    assert calls(project) == ["loaded", "a"]
    write(project, "clean.py", "note('loaded anew')\n" + UPPER)
    assert planned(project)["web.records"].reasons == ["clean.py changed"]
    assert "settings have changed" in verdicts(project)["web"].notes[0]
    (project.folder / "clean.py").unlink()
    assert all(verdict.sound for verdict in verdicts(project).values())
    assert calls(project) == []


def test_a_repair_that_gives_other_records_redoes_what_was_made_of_them(project):
    source(project, ["a"], "def clean(record): return {'text': (Path(__file__).parent / 'word').read_text()}")
    (project.folder / "word").write_text("old")
    assert texts(project) == ["old$"]
    (part,) = project.store.glob("_pretok_records/*/*/*.arrow")
    part.write_bytes(part.read_bytes()[::-1])
    (project.folder / "word").write_text("new")
    (damage,) = verdicts(project)["web.records"].damage
    assert damage.message.endswith("fails its checksum (the records of web/0.jsonl)")
    set_aside(project.save(), [damage])
    assert texts(project) == ["new$"]
    assert all(verdict.sound for verdict in verdicts(project).values())


def test_gc_keeps_records_for_as_long_as_a_version_has_them(project):
    source(project, ["a"], UPPER)
    texts(project)
    (old,) = project.store.glob("_pretok_records/*/*")
    write(project, "clean.py", UPPER + "# edited")
    texts(project)

    def unused(cutoff):
        found = find_garbage(store_of(project.save()), project.save(), cutoff).garbage
        return [project.store / garbage.path for garbage in found if garbage.reason == "unused records"]

    assert unused(None) == []
    assert unused(datetime.datetime.now(datetime.UTC)) == [old]


@pytest.mark.parametrize(
    "options",
    [
        {"where": {"text": {"matches": "keep"}}},
        {"min_chars": 2},
        {"transform": "clean.py:clean"},
    ],
)
def test_a_trial_reads_on_past_first_records_that_are_all_dropped(project, options):
    write(project, "clean.py", "def clean(record): return record if 'keep' in record['text'] else None")
    project.source("web", "abc", **options)
    project.write("web/1.jsonl", ["d", "keep 1", "e", "keep 2", "keep 3"])
    project.mixture("mix", ["web"], shuffle=False)
    built = project.build(limit=2)
    assert texts_of(rows_of(built["mix"])) == ["keep 1$", "keep 2$"]
    assert built["web"].ledger.records.taken_in == 7
