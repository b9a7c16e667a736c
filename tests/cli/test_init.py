"""`pretok init`: what it writes builds, and nothing of the user's is overwritten."""

import gzip
import json
import re
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml

from pretok_dagster import DataError, PretokError, load_recipe
from pretok_dagster.cli import init as command
from pretok_dagster.scaffold.guessing.url_secrets import without_secrets
from tests.cli.guessing import CHAT, CHAT_ROW, PROSE, built, guessed, init
from tests.project import pretok
from tests.support import GPT2, public_data

ALPACA = [
    {"instruction": "Add", "input": "1, 2", "output": "3", "text": "### Add 1, 2: 3"},
    {"instruction": "Hi", "input": "", "output": "Yo", "text": "### Hi: Yo"},
    {"instruction": "Bye", "output": "Ta", "text": "### Bye: Ta"},
]


@pytest.fixture(autouse=True)
def in_the_project(project, monkeypatch):
    monkeypatch.chdir(project.folder)


def files_in(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


def test_the_starter_is_copied_without_what_a_build_left(project, monkeypatch):
    used = shutil.copytree(command.STARTER, project.folder / "used")
    for left in ("store/shards/x", ".pretok/dagster.yaml", "pretok.lock"):
        project.write(f"used/{left}", [])
    monkeypatch.setattr(command, "STARTER", used)
    said = init("my project").stdout
    assert {name.partition("/")[0] for name in files_in(project.folder / "my project")} == {"data", "pretok.yaml"}
    recipe = load_recipe("my project")
    assert all((recipe.path.parent / source.files["train"][0]).exists() for source in recipe.sources.values())
    assert f"pretok build -r '{recipe.path}'" in said


@pytest.mark.parametrize("mine", ["pretok.yaml", "data/pairs.jsonl"])
def test_nothing_is_written_if_a_file_is_in_the_way(project, mine):
    before = project.write(f"new/{mine}", ["mine"]).read_bytes()
    with pytest.raises(PretokError, match=f"{mine} exists"):
        init("new")
    assert files_in(project.folder / "new") == [mine]
    assert (project.folder / "new" / mine).read_bytes() == before


def test_a_folder_that_cannot_be_made_is_an_error(project):
    project.write("file", [])
    with pytest.raises(PretokError, match="Cannot write"):
        init("file/new")


def test_the_starter_takes_no_other_tokenizer():
    with pytest.raises(PretokError, match="goes with --from"):
        init("--tokenizer", GPT2)


WITH_SYSTEM = ("^system:Be$^user:Hi$^assistant:Yo$", "Yo$")
SHAPES = {
    "text": ([{"id": "1", "text": "ab"}], "text", [("ab$", "ab$")]),
    "content": ([{"code": "US", "Content": "ab"}], "text", [("ab$", "ab$")]),
    "prose": ([{"code": "US", "url": "https://a/b", "no: ${x}": PROSE}], "text", [(f"{PROSE}$", f"{PROSE}$")]),
    "chinese": ([{"id": "1", "正文": "今天天气很好"}], "text", [("今天天气很好$",) * 2]),
    "pile": ([{"text": PROSE * 3, "meta": {"pile_set_name": "Web"}}], "pile", [(f"{PROSE * 3}$",) * 2]),
    "pairs": ([{"question": "Q", "answer": "A"}], "prompt_completion", [("QA$", "A$")]),
    "input alone": ([{"input": "Q", "output": "A"}], "prompt_completion", [("QA$", "A$")]),
    "alpaca": (ALPACA, "prompt_completion", [("Add\n\n1, 2\n\n3$", "3$"), ("Bye\n\nTa$", "Ta$"), ("Hi\n\nYo$", "Yo$")]),
    "orca": ([{"system_prompt": "Be", "question": "Hi", "response": "Yo"}], "chat", [WITH_SYSTEM]),
    "messages": ([{"prompt": "Hi", "messages": CHAT}], "chat", [CHAT_ROW]),
    "other name": ([{"id": 1, "dialog": CHAT}], "chat", [CHAT_ROW]),
    "history alone": ([{"history": CHAT}], "chat", [CHAT_ROW]),
    "gemini": (
        [
            {
                "systemInstruction": {"role": "system", "parts": [{"text": "Be"}]},
                "contents": [{"role": "user", "parts": [{"text": "Hi"}]}, {"role": "model", "parts": [{"text": "Yo"}]}],
            }
        ],
        "chat",
        [WITH_SYSTEM],
    ),
    "halves": ([{"prompt": CHAT[:1], "completion": CHAT[1:]}], "chat", [CHAT_ROW]),
    "chosen alone": ([{"prompt": "Hi", "chosen": CHAT}], "chat", [CHAT_ROW]),
    "sharegpt": (
        [{"system": "Be", "conversations": [{"from": "Human", "value": "Hi"}, {"from": "bot", "value": "Yo"}]}],
        "chat",
        [WITH_SYSTEM],
    ),
    "tokens": ([{"input_ids": [97, 98], "labels": [-100, 98], "text": "x"}], "pretokenized", [("ab", "b")]),
    "other tokens": ([{"tokens": [97.0, 98.0]}], "pretokenized", [("ab", "ab")]),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_a_shape_gets_its_kind_and_builds(project, shape):
    records, kind, rows = SHAPES[shape]
    project.write("data/a.jsonl", records)
    assert guessed(project)["data"]["kind"] == kind
    project.save = lambda: load_recipe(project.path)
    assert built(project) == rows
    assert "Warning" not in project.said


def test_every_format_joins_one_source(project):
    table = pa.table({"id": ["1"], "text": ["ab"]})
    data = project.write("data/a.jsonl", ["ab"]).parent
    (data / "b.json.gz").write_bytes(gzip.compress(json.dumps([{"text": "ab"}], indent=1).encode()))
    pq.write_table(table, data / "c.parquet")
    with pa.ipc.new_file(data / "d.arrow", table.schema) as writer:
        writer.write(table)
    for name, text in {"e.csv": "id,text\n1,ab\n", "f.tsv": "id\ttext\n1\tab\n", "g.txt": "ab", "h.csv": ""}.items():
        (data / name).write_text(text)
    assert guessed(project) == {"data": {"kind": "text", "files": "data", "text": "text"}}
    assert built(project) == [("ab$", "ab$")] * 7


def test_a_spreadsheet_with_a_title_and_capitals(project):
    (project.folder / "faq.csv").write_text("Our FAQ;;\r\nQuestion;Answer;Owner\r\nQ;A;me\r\nR;B;you\r\n", "utf-8-sig")
    guessed(project, "faq.csv")
    assert "not used: `Owner`" in project.said
    assert built(project) == [("QA$", "A$"), ("RB$", "B$")]


def test_a_table_with_semicolons_and_a_list_in_a_cell(project):
    turns = json.dumps(CHAT).replace('"', '""')
    (project.folder / "chats.csv").write_text(f'id;turns\n1;"{turns}"\n')
    guessed(project, "chats.csv")
    assert built(project) == [CHAT_ROW]


@pytest.mark.parametrize(
    ("names", "given", "files"),
    [
        ("train/a.jsonl train/test_b.jsonl val/a.jsonl", "data", {"train": "data/train", "validation": "data/val"}),
        (
            "x-train-00.jsonl x-train-01.jsonl x_test.jsonl",
            "data",
            {"train": "data/x-train-*.jsonl", "test": "data/x_test.jsonl"},
        ),
        (
            "00.jsonl 01.jsonl val.jsonl",
            "data",
            {"train": ["data/00.jsonl", "data/01.jsonl"], "validation": "data/val.jsonl"},
        ),
        ("train.jsonl dev.jsonl", "data/*.jsonl", {"train": "data/train.jsonl", "validation": "data/dev.jsonl"}),
        ("a.jsonl test_cases.jsonl latest.jsonl", "data", "data"),
        ("train.txt test.txt", "data", {"train": "data/train.txt", "test": "data/test.txt"}),
        ("driving_test.txt training_dogs.txt", "data", "data"),
        ("a1.jsonl a2.jsonl b.jsonl", "data/a*", "data/a*"),
        ("[x].jsonl b.jsonl", "data/[x].jsonl", "data/[x].jsonl"),
        ("a.jsonl", ".", "data"),
    ],
)
def test_splits_and_paths(project, names, given, files):
    for name in names.split():
        project.write(f"data/{name}", [name])
    (source,) = guessed(project, given).values()
    assert source["files"] == files
    assert built(project)


def test_a_saved_dataset_keeps_its_splits(project):
    from datasets import Dataset, DatasetDict

    splits = {"train": "a", "validation": "b", "extra": "c"}
    DatasetDict({split: Dataset.from_dict({"text": [text]}) for split, text in splits.items()}).save_to_disk("data")
    guessed(project)
    assert {split: built(project, split)[0][0][0] for split in splits} == splits


def test_a_held_out_file_that_becomes_train_is_warned_of(project):
    project.write("data/test.jsonl", ["ab"])
    assert guessed(project)["data"]["files"] == "data"
    assert "named as held out" in project.said


def test_a_held_out_file_of_another_shape_stays_held_out(project):
    project.write("data/train.jsonl", ["ab"])
    project.write("data/test.jsonl", [{"messages": CHAT}])
    guessed(project)
    assert (built(project), built(project, "test")) == ([("ab$", "ab$")], [CHAT_ROW])


def test_held_out_files_alone_are_mapped_so_that_they_build(project):
    project.write("data/test.jsonl", ["a"])
    project.write("data/validation.jsonl", ["b"])
    assert guessed(project)["data"]["files"] == {"train": "data"}
    assert "named as held out" in project.said
    assert len(built(project)) == 2


def test_a_packed_copy_is_left_out(project):
    plain = project.write("data/00.jsonl", ["ab"])
    plain.with_suffix(".jsonl.gz").write_bytes(gzip.compress(plain.read_bytes()))
    assert guessed(project)["data"]["exclude"] == ["data/00.jsonl.gz"]
    assert "leaves out data/00.jsonl.gz" in project.said
    assert built(project) == [("ab$", "ab$")]


@pytest.mark.parametrize(
    ("url", "written"),
    [
        ("https://me:pw@host/d.jsonl?Signature=S&a=1", "https://${DATA_LOGIN}@host/d.jsonl?${DATA_QUERY}"),
        ("https://host/d.jsonl?st=0123456789abcdef0123456789", "https://host/d.jsonl?${DATA_QUERY}"),
        ("https://host/d.jsonl?download=true", "https://host/d.jsonl?download=true"),
        ("abfs://box@account.example/part-?.jsonl", "abfs://box@account.example/part-?.jsonl"),
    ],
)
def test_a_secret_in_a_url_becomes_a_variable(url, written):
    assert without_secrets(url)[0] == written


def test_a_signed_url_builds_and_its_signature_is_nowhere(project, monkeypatch):
    project.write("data/a.jsonl", ["ab"])
    handler = partial(SimpleHTTPRequestHandler, directory=project.folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            url = f"http://127.0.0.1:{server.server_port}/data/a.jsonl?sig=hunter2"
            done = init("--from", url, "--tokenizer", "bytes")
            assert "set DATA_QUERY" in done.output
            assert "hunter2" not in project.path.read_text() + done.stdout
            monkeypatch.setenv("DATA_QUERY", "sig=hunter2")
            project.save = lambda: load_recipe(project.path)
            assert built(project) == [("ab$", "ab$")]
        finally:
            server.shutdown()


def test_each_shape_in_a_folder_is_a_source_and_the_rest_is_left_out(project):
    project.write("data/all/0.jsonl", ["ab"])
    project.write("data/chats.jsonl", [{"messages": CHAT}])
    project.write("data/odd.jsonl", [{"left\n": PROSE, "right": PROSE}])
    task = {"task_id": "0", "prompt": "def f():", "canonical_solution": " pass", "entry_point": "f", "test": ""}
    project.write("data/puzzles.jsonl", [task])
    (project.folder / "data" / "cut.jsonl.gz").write_bytes(gzip.compress(b'{"text": "ab"}\n')[:-9])
    assert {name: source["files"] for name, source in guessed(project).items()} == {
        "all_2": "data/all",
        "chats": "data/chats.jsonl",
    }
    assert project.recipe["evals"]["puzzles"]["kind"] == "humaneval"
    assert "data/odd.jsonl. pretok does not know this shape. Its records have: 'left\\n' (text)" in project.said
    assert "  #   def reshape(record):" in project.path.read_text()
    assert "Cannot tell how to read data/cut.jsonl.gz" in project.said
    assert built(project) == [CHAT_ROW, ("ab$", "ab$")]


def test_files_that_are_not_read_go_with_their_neighbours(project):
    for number in range(250):
        project.write(f"data/web/{number // 25}/{number}.txt", ["ab"])
        project.write(f"data/chats/{number}.jsonl", [{"messages": CHAT}])
    project.write("data/web/0/about.json", [{"pages": 250}])
    assert [source["files"] for source in guessed(project).values()] == ["data/chats", "data/**/*.txt"]


REPLY = {"role": "assistant", "text": PROSE, "replies": []}
UNKNOWN = {
    "two texts": {"en": PROSE, "de": PROSE},
    "a tree below its prompt": {"tree_id": "1", "prompt": {"role": "prompter", "text": PROSE, "replies": [REPLY]}},
    "a tree of texts": {"text": PROSE, "replies": [{"text": "Yo", "replies": []}]},
    "a tree of turns": {"messages": [{**CHAT[0], "replies": [CHAT[1], CHAT[1]]}]},
    "a wrapper": {"data": [{"question": "Q", "answer": "A"}]},
    "a wrapper of texts": {"about": PROSE, "data": [{"text": "a"}, {"text": "b"}]},
    "two replies": {"question": PROSE, "response_j": "A", "response_k": "B"},
    "two long replies": {"question": "Q", "response_j": PROSE, "response_k": PROSE.upper()},
}


@pytest.mark.parametrize("shape", UNKNOWN)
def test_for_an_unknown_shape_it_lists_the_fields_shows_a_transform_and_writes_nothing(project, shape):
    project.write("data/a.jsonl", [UNKNOWN[shape]])
    with pytest.raises(PretokError, match=r"(?s)does not know this shape.*reshape.py:reshape.*def reshape") as raised:
        guessed(project)
    assert all(f"'{field}' (" in str(raised.value) for field in UNKNOWN[shape])
    assert not project.path.exists()


@pytest.mark.parametrize("wrap", [lambda pair: pair, lambda pair: {"data": [pair]}], ids=["flat", "in a wrapper"])
def test_what_it_shows_builds_once_the_fields_are_named(project, wrap):
    project.write("data/a.jsonl", [wrap({"q": "Hi", "r": "Yo"})])
    with pytest.raises(PretokError) as raised:
        guessed(project)
    _, recipe, function = re.split(r"\n.* like this:\n", str(raised.value))
    (project.folder / "reshape.py").write_text(function.replace("FIELD", "q", 1).replace("FIELD", "r"))
    project.recipe = {**yaml.safe_load(recipe), "mixtures": {"all": {"sources": ["data"]}}}
    assert built(project) == [CHAT_ROW]


@pytest.mark.parametrize(("given", "said"), [("nowhere", "no file matches"), ("notes.doc", "Set `format`")])
def test_a_path_with_no_data_is_an_error(project, given, said):
    project.write("notes.doc", ["ab"])
    with pytest.raises(PretokError, match=f"--from: .*{said}"):
        guessed(project, given)


@pytest.mark.parametrize(("good", "said"), [(30, "`on_bad_row: skip`"), (3, "does not build yet")])
def test_bad_rows_are_told_and_skipped_only_if_few(project, good, said):
    project.write("data/a.jsonl", [{"text": None}, *["ab"] * good])
    assert ("on_bad_row" in guessed(project)["data"]) == (good == 30)
    assert f"{said}. The first is data/a.jsonl, line 1: field `text` is null" in project.said


def test_the_start_of_a_token_file_is_shown_as_text(project):
    project.write("data/a.jsonl", [{"input_ids": list(b"Hello")}])
    guessed(project)
    assert "By bytes, the ids start 'Hello'." in project.said


def test_token_files_with_nothing_to_train_on_are_warned_of(project):
    project.write("data/a.jsonl", [{"input_ids": [97], "labels": [-100]}])
    guessed(project)
    assert "`labels: null` with `loss_mask: null` trains every token" in project.said


def test_tool_calls_that_the_template_does_not_print_get_one_that_does(project):
    turns = [("human", "Hi"), ("function_call", '{"name": "f", "arguments": {}}'), ("observation", "1"), ("gpt", "Yo")]
    project.write("data/a.jsonl", [{"conversations": [{"from": who, "value": text} for who, text in turns]}])
    guessed(project)
    assert "leaves out part of a chat (data/a.jsonl, line 1" in project.said
    assert project.recipe["tokenizer"]["add_tokens"] == ["<|im_start|>", "<|im_end|>"]
    call = '<tool_call>\n{"name": "f", "arguments": {}}\n</tool_call>'
    assert built(project) == [(f"^user\nHi^\n^assistant\n{call}^\n^tool\n1^\n^assistant\nYo^\n", f"{call}^Yo^")]


def test_a_tokenizer_that_cannot_be_loaded_is_a_warning(project):
    project.write("data/a.jsonl", ["ab"])
    guessed(project, tokenizer="./not/there")
    assert "does not build yet. There is no tokenizer at" in project.said


def test_paths_start_at_the_recipe_wherever_it_is_written(project):
    project.write("data/a.jsonl", ["ab"])
    init("out", "-r", "mine.yaml", "--from", "data", "--tokenizer", "bytes")
    assert files_in(project.folder / "out") == ["mine.yaml"]
    recipe = load_recipe("out/mine.yaml")
    assert (recipe.tokenizer.name, recipe.sources["data"].files) == ("../bytes", {"train": ["../data"]})


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("folder", "kind", "rows"),
    [
        ("c4", "text", 1000),
        ("code-instruct", "prompt_completion", 1178),
        ("dolma", "text", 10),
        ("gsm8k", "prompt_completion", 1319),
        ("humaneval", "humaneval", 164),
        ("humanevalpack", "humaneval", 164),
        ("messages", "chat", 18),
        ("messages-tools", "chat", 86),
        ("pile", "pile", 10),
        ("sharegpt", "chat", 500),
        ("sharegpt-tools", "chat", 300),
    ],
)
def test_the_public_data_builds(project, folder, kind, rows):
    name = folder.replace("-", "_")
    guessed(project, public_data(folder), command.DEFAULT_TOKENIZER)
    assert load_recipe(project.path).source(name).kind == kind
    assert project.build()[name if kind == "humaneval" else "all"].rows == rows


@pytest.mark.sweep
def test_the_public_token_files_are_of_another_tokenizer_and_build_once_that_is_accepted(project):
    guessed(project, public_data("pretokenized"), command.DEFAULT_TOKENIZER)
    with pytest.raises(DataError, match="its ids do not seem to be those of"):
        project.build()
    project.recipe["sources"]["pretokenized"]["check_ids"] = False
    assert project.build()["all"].rows == 2000


@pytest.mark.slow
@pytest.mark.parametrize("arguments", [[], ["--from", "chats.jsonl", "--tokenizer", GPT2]])
def test_the_commands_that_it_prints_work(project, arguments):
    project.write("chats.jsonl", [{"messages": CHAT}])
    assert "pretok build  " in pretok("init", *arguments).stdout
    done = pretok("build", "--json")
    assert done.returncode == 0, done.stderr
    assert all(output["rows"] for output in json.loads(done.stdout)["outputs"].values())
