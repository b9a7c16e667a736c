"""Of a variable in a URL only the name is kept, and a secret is not typed into `transform_args`."""

import fsspec
import pytest

from pretok_dagster import DataError, RecipeError, build
from pretok_dagster.recipe.loading import parse_recipe
from pretok_dagster.recipe.yaml_text import YamlText
from tests.inspecting.helpers import command
from tests.project import rows_of, snapshot, texts_of
from tests.reading.helpers import jsonl
from tests.reading.web_server import WebServer


@pytest.mark.parametrize(
    ("written", "values", "file", "name"),
    [
        ("https://h/bot${A}/x/", {"A": "1:x"}, "https://h/bot1:x/x/1:x.txt", "https://h/bot${A}/x/1:x.txt"),
        ("https://h/en/${A}/${B}.txt", {"A": "en", "B": "h"}, "https://h/en/en/h.txt", "https://h/en/${A}/${B}.txt"),
        ("s3://b/*/${A}/*.txt", {"A": "S"}, "s3://b/2026/S/a.txt", "s3://b/2026/${A}/a.txt"),
        ("${A}", {"A": "https://me:S@h/S/a.txt?S"}, "https://h/S/a.txt", "${A}"),
        ("${A}", {"A": "s3://b/S/*.txt"}, "s3://b/S/a.txt", "${A}/a.txt"),
        ("http://h:${A}/a.txt", {"A": "80"}, "http://h:80/a.txt", "http://h:${A}/a.txt"),
        ("https://${A}:${A}@h/d/d?v=${A}", {"A": "d"}, "https://h/d/d", "https://h/d/d"),
        ("https://h/${UNSET:-a}/${A}", {"A": "b"}, "https://h/a/b", "https://h/a/${A}"),
    ],
)
def test_the_name_of_a_file(monkeypatch, written, values, file, name):
    for variable, value in values.items():
        monkeypatch.setenv(variable, value)
    text = YamlText("pretok.yaml")
    url = text.parse(f"files: '{written}'")["files"]
    assert text.url_variables[url].hide(file) == name


def test_a_variable_in_a_path_reaches_no_stored_file(project, monkeypatch):
    monkeypatch.setenv("TOKEN", "hunter2")
    monkeypatch.chdir(project.folder)
    with WebServer() as server:
        secret = f"{server.url}/${{TOKEN}}"
        server.files.update(
            {f"hunter2/tok/{one.name}": one.read_bytes() for one in (project.folder / "bytes").iterdir()}
        )
        server.files["hunter2/web/a.jsonl"] = jsonl([{"text": "a"}, {"other": 1}])
        server.files["hunter2/web/b.jsonl"] = jsonl([{"text": "left out"}])
        server.files["hunter2/ids.jsonl"] = jsonl([{"input_ids": [98, 257]}])
        project.recipe["tokenizer"] = f"{secret}/tok"
        skipping = {"on_bad_row": "skip", "max_dropped": 1}
        project.recipe["sources"] = {
            "web": {"kind": "text", "files": f"{secret}/web/", "exclude": f"{secret}/web/b.jsonl", **skipping},
            "ids": {"kind": "pretokenized", "files": f"{secret}/ids.jsonl", "tokenized_with": f"{secret}/tok/"},
        }
        project.mixture("mix", ["web", "ids"], shuffle=False)
        assert texts_of(rows_of(build(project.save()).outputs["mix"])) == ["a$", "b$"]
        assert f"{secret}/web/a.jsonl:1" in "".join(command(project, "trace", "mix", 0))
        command(project, "report")

        project.recipe["sources"]["web"]["files"] = f"{secret}/gone.jsonl"
        with pytest.raises(DataError, match=r"/\$\{TOKEN\}/gone.jsonl"):
            build(project.save())
    written = snapshot(project.folder)
    assert {".html", ".db", ".md"} <= {path.suffix for path in written}
    assert [path for path, (data, _) in written.items() if b"hunter2" in data] == []


def test_another_value_is_another_file_even_with_the_same_name_size_and_time(project, monkeypatch):
    memory = fsspec.filesystem("memory")
    project.recipe["sources"]["web"] = {"kind": "text", "files": f"memory://{project.folder.name}/${{PART}}/a.jsonl"}
    monkeypatch.setattr("pretok_dagster.reading.signatures._unix_time", lambda moment: 1.0)
    for part in "xy":
        memory.pipe(f"{project.folder.name}/{part}/a.jsonl", jsonl([{"text": part}]))
        monkeypatch.setenv("PART", part)
        assert texts_of(project.mix(["web"])) == [f"{part}$"]


def with_arguments(folder, arguments):
    source = f"    kind: text\n    files: web\n    transform: a.py:f\n    transform_args: {arguments}\n"
    return parse_recipe(f"tokenizer: gpt2\nsources:\n  web:\n{source}", folder / "pretok.yaml")


@pytest.mark.parametrize(
    "arguments",
    ["{api_key: sk-123}", "{db: {Password: 123}}", "{client_secret: [sk-123]}", "{apiKey: '${KEY:-sk-123}'}"],
)
def test_a_secret_that_is_typed_into_transform_args_is_refused(tmp_path, arguments):
    with pytest.raises(RecipeError, match=r'line 7: `\w+` seems to be a secret.* write "\$\{\w+\}"') as raised:
        with_arguments(tmp_path, arguments)
    assert "123" not in str(raised.value).partition("line 7")[2]


def test_a_variable_a_switch_and_another_name_are_accepted(tmp_path, monkeypatch):
    monkeypatch.setenv("KEY", "sk-123")
    source = with_arguments(tmp_path, "{api_key: '${KEY}', mask_password: true, secret_words: 3}").sources["web"]
    assert source.transform_args["api_key"] == "sk-123"
    assert source.settings()["transform_args"] == {"api_key": "${KEY}", "mask_password": True, "secret_words": 3}
