"""`build`, `plan`, `path` and `gc`, as processes."""

import json
import os
import pty
import re
import subprocess
import sys
from importlib import metadata

import pytest

from tests.project import Project, pretok, snapshot


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    """Three builds: the first, one with nothing to do, and one after a file changed."""
    project = Project(tmp_path_factory.mktemp("my project [1]"))
    project.source("web", ["a", "b"])
    project.write("web/1.jsonl", ["c"])
    project.mixture("mix", ["web"], exports=["megatron"])
    runs = [project.run("build", "--json"), project.run("build", "--json")]
    project.write("web/1.jsonl", ["dd"])
    project.plan = project.run("plan").stdout
    runs.append(project.run("build", "--json"))
    project.results = [json.loads(run.stdout or run.stderr) for run in runs]
    return project


def test_json_counts_shards_and_describes_each_output(history):
    first, _, last = history.results
    assert [(result["shards_built"], result["shards_reused"]) for result in history.results] == [(2, 0), (0, 2), (1, 1)]
    assert history.results[1]["outputs"] == first["outputs"]
    version = last["outputs"]["mix"]["version"]
    path = history.store / "pretok" / "mix" / version
    assert last["outputs"]["mix"] == {"path": str(path), "version": version, "rows": 3, "tokens": 7}
    assert [part.name for part in (path / "train").iterdir()] == ["part-00000.parquet"]


def test_plan_says_what_and_why(history):
    assert [line.strip() for line in history.plan.splitlines()] == [
        "tokenizer     up to date",
        "web           build",
        "changed file: web/1.jsonl",
        "to tokenize: web/1.jsonl",
        "mix           build",
        "'web' changed",
        "mix.megatron  build",
        "'mix' changed",
        "",
        "Outputs to change: 3. Files to tokenize: 1 (15 bytes).",
    ]


@pytest.mark.slow
def test_path_finds_the_current_version_an_older_one_and_an_export(history):
    first, _, last = (result["outputs"] for result in history.results)
    found = pretok("path", "mix", env={"PRETOK_RECIPE": str(history.path)}).stdout
    assert found == last["mix"]["path"] + "\n"
    assert (
        pretok("path", "mix", "--version", first["mix"]["version"][:9], "-r", history.path).stdout.strip()
        == first["mix"]["path"]
    )
    assert history.run("path", "mix", "--export", "megatron").stdout.strip() == last["mix.megatron"]["path"]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["path", "mxi"], "Did you mean `mix`?"),
        (["path", "../pretok/mix"], "has no source, eval or mixture"),
        (["path", "mix", "--export", "olmo"], "has no export 'olmo'"),
        (["path", "mix", "--version", "zz"], "has no version 'zz'. It has:\n  "),
        (["build", "nothing"], "has no source, eval or mixture 'nothing'"),
        (["plan", "-r", "absent.yaml"], "There is no recipe at"),
    ],
)
def test_a_slip_exits_1_with_a_plain_message(history, arguments, said):
    run = history.run(*arguments)
    assert (run.returncode, run.stdout) == (1, "")
    assert said in run.stderr
    assert "Traceback" not in run.stderr


def test_bad_data_exits_1_with_its_place_and_publishes_nothing(project):
    project.source("web", ["a"])
    (project.folder / "web/0.jsonl").write_text('{"text": "a"}\n{"text": \x1b[2J\n')
    project.mixture("mix", ["web"])
    run = project.run("build", "--json")
    assert (run.returncode, run.stdout) == (1, "")
    assert "Error: web/0.jsonl, line 2: " in run.stderr
    assert "Traceback" not in run.stderr
    assert "\x1b" not in run.stderr
    assert not list(project.store.glob("pretok/web/*/manifest.json"))


def test_gc_lists_first_and_removes_only_when_told(project):
    for text in ("old", "new"):
        project.source("web", [text])
        project.build()
    before = snapshot(project.store)
    assert project.run("gc").stdout == "Nothing to remove.\n"
    listed = project.run("gc", "--older-than", "0", stdin=subprocess.DEVNULL).stdout
    assert re.search(r"old version +2 +[\d.]+ kB  web, web.raw\nunused shard +1 +[\d.]+ kB\nin all +3 ", listed)
    assert str(project.store) not in listed and snapshot(project.store) == before
    each = project.run("gc", "--older-than", "0", "--list", stdin=subprocess.DEVNULL).stdout
    assert each.count(str(project.store)) == 3
    assert "30d" in project.run("gc", "--older-than", "30").stderr
    assert project.run("gc", "--older-than", "1.5h", "--yes").stdout == "Nothing to remove.\n"
    assert "Removed" in project.run("gc", "--older-than", "0s", "--yes").stdout
    assert len(list(project.store.glob("shards/*/*"))) == 1


def test_a_terminal_gets_a_bar_with_rate_and_time_left():
    script = """if True:
        import time
        from pretok_dagster.cli.progress import Progress, Terminal
        with Terminal() as terminal:
            for done in range(4):
                terminal.progress(Progress("Tokenizing [bold]web", done * 10**6, 10**8, "bytes"))
                time.sleep(0.2)
    """
    ours, theirs = pty.openpty()
    subprocess.run([sys.executable, "-c", script], stderr=theirs, env={**os.environ, "TERM": "xterm"}, check=True)
    drawn = os.read(ours, 2**16).decode()
    assert all(part in drawn for part in ("Tokenizing [bold]web", "3%", "B/s", "0:0"))


def test_help_and_version_import_nothing_heavy():
    run = pretok("--help", env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"dagster", "numpy", "pyarrow", "pandas", "pydantic", "transformers", "datasets", "fsspec"}
    assert pretok("--version").stdout == f"pretok {metadata.version('pretok-dagster')}\n"


def test_path_warns_of_an_export_or_a_tokenizer_that_does_not_go_with_the_mixture(project):
    project.source("web", ["a"])
    project.mix(["web"], exports=["hf"])
    assert project.run("path", "mix", "--export", "hf").stderr == ""
    project.mix(["web"], seed=1)
    project.recipe["tokenizer"] = {"name": "bytes", "add_tokens": ["<new>"]}
    project.build("web")
    assert "earlier version of 'mix'" in project.run("path", "mix", "--export", "hf").stderr
    assert "another tokenizer" in project.run("path", "tokenizer").stderr
