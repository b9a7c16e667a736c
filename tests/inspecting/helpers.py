"""What the tests of show, trace, report and verify share."""

import html
import re
from contextlib import closing

import pyarrow as pa
import pyarrow.parquet as pq
from typer.testing import CliRunner

from pretok_dagster.building.workspace import Workspace
from pretok_dagster.cli.app import app
from pretok_dagster.store.versions import store_of
from pretok_dagster.verifying.verdicts import verify
from tests.project import TINY

HOSTILE = (
    '<script>document.title="owned"</script><img src=x onerror=alert(1)> **bold** [link](x) {{ 7*7 }} [red]rich[/red]\n'
    "```\n# heading\n\x1b]0;title\x07\x1b[31m\r\u202e ⟦</s>⟧"
)


def command(project, *arguments, env=None):
    """The lines that a command prints, run in this process. Its errors are raised."""
    arguments = [*map(str, arguments), "-r", str(project.path)]
    result = CliRunner().invoke(app, arguments, catch_exceptions=False, env=env)
    assert result.exit_code == 0, result.output
    return result.stdout.splitlines()


def report(project, *names):
    (path,) = command(project, "report", *names, "-o", project.folder / "out/report.html")
    assert path == str(project.folder / "out/report.html")
    return (project.folder / "out/report.html").read_text()


def said(page, name):
    """The text of one output's section."""
    section = re.search(f'<section id="{name}">(.*?)</section>', page, re.DOTALL)[1]
    return _text(section)


def overview(page):
    """The report's first table: by output, each cell under its heading."""
    rows = re.findall("<tr>(.*?)</tr>", page.partition("</table>")[0], re.DOTALL)
    heading, *rows = ([_text(cell) for cell in re.findall("<t[hd][^>]*>(.*?)</t[hd]>", row, re.DOTALL)] for row in rows)
    return {row[0]: dict(zip(heading, row, strict=True)) for row in rows}


def _text(markup):
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", markup)).split())


def _check(project, *names, sample=100):
    with closing(Workspace(project.save(), sizes=TINY)) as workspace:
        return verify(workspace, names, sample)


def verdicts(project, *names, **options):
    return {verdict.name: verdict for verdict in _check(project, *names, **options)}


def damage(project, **options):
    return [one for verdict in _check(project, **options) for one in verdict.damage]


def store(project):
    return store_of(project.save())


def pair(prompt, completion):
    return {"prompt": prompt, "completion": completion}


def chat(*turns):
    return {"messages": [{"role": ("user", "assistant")[at % 2], "content": turn} for at, turn in enumerate(turns)]}


def every_kind(project):
    """A source of each kind, an eval, and a mixture of them all."""
    project.source("web", [f"page {number} " * (1 + number % 4) for number in range(30)] + [""])
    project.source("pairs", [pair(f"q{number}?", f"a{number}.") for number in range(10)], kind="prompt_completion")
    project.source("chats", [chat(f"hi {number}", "hello", "more", "no") for number in range(5)], kind="chat")
    tokens = {"input_ids": [[0, 97, 98, 99]], "labels": [[-100, -100, 98, 99]], "attention_mask": [[0, 1, 1, 1]]}
    pq.write_table(pa.table(tokens), project.folder / "ids.parquet")
    project.recipe["sources"]["ids"] = {"kind": "pretokenized", "files": "ids.parquet", "tokenized_with": "bytes"}
    project.eval("quiz", [pair("2+2=", "4"), pair("a long question", "cut")], sequence_len=8)
    project.mixture("mix", ["web", "pairs", "chats", "ids"], layout="packed", sequence_len=64)


def flip(path, at=None):
    data = bytearray(path.read_bytes())
    data[len(data) // 2 if at is None else at] ^= 1
    path.write_bytes(data)
