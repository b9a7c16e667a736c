"""The manual's recipes, commands and links are real."""

import re
import shlex
import subprocess
import sys

import pytest
import typer
import yaml

from pretok_dagster.cli.app import app
from pretok_dagster.recipe.loading import parse_recipe
from tests.project import pretok
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
WALKED = ["pretraining", "fine-tuning", "duplicates", "experiments", "reference", "inspecting"]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.S | re.M)


def commands(text):
    lines = (line.removeprefix("$ ").removeprefix(".venv/bin/") for line in text.splitlines())
    return [
        shlex.split(re.split(r" [>|] ", line)[0], comments=True)[1:] for line in lines if line.startswith("pretok ")
    ]


def completed(fragment):
    """A fragment of a recipe, with stand-ins for what it only names."""
    recipe = {"tokenizer": "any", **fragment}
    named = [mixture.get("sources", []) for mixture in recipe.get("mixtures", {}).values()]
    for name in (name for sources in named or [["stand-in"]] for name in sources):
        if (source := name.partition(":")[0]) not in recipe.get("subsets", {}):
            recipe.setdefault("sources", {}).setdefault(source, {"kind": "pile", "files": "any"})
    return yaml.safe_dump(recipe)


@each_page
def test_recipes_are_valid(page, monkeypatch):
    for language, text in blocks(page):
        if language == "yaml" and isinstance(fragment := yaml.safe_load(text), dict):  # A blocklist is a list.
            for variable in re.findall(r"\$\{(\w+)\}", text):
                monkeypatch.setenv(variable, "any")
            assert parse_recipe(completed(fragment), page).tokenizer


@each_page
def test_commands_parse(page):
    group = typer.main.get_command(app)
    for name, *arguments in (command for _, text in blocks(page) for command in commands(text)):
        assert group.commands[name].make_context(name, arguments).args == []


def test_the_command_table_has_every_flag():
    rows = {
        row.split()[2].strip("`"): row
        for row in (ROOT / "docs/reference.md").read_text().split("\n")
        if row.startswith("| `pretok ")
    }
    for name, command in typer.main.get_command(app).commands.items():
        flags = {flag for option in command.params for flag in option.opts if flag.startswith("--")} - {"--recipe"}
        assert set(re.findall(r"--[a-z-]+", rows[name])) == flags


@pytest.mark.parametrize(
    "page", [*PAGES, ROOT / "CHANGELOG.md", *ROOT.glob("examples/*/README.md")], ids=lambda page: page.stem
)
def test_links_lead_somewhere(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.S | re.M)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"](docs/{page.name})" not in PAGES[0].read_text()] == []


@pytest.mark.slow
@pytest.mark.parametrize("name", WALKED)
def test_a_guide_runs_from_top_to_bottom(name, tmp_path):
    assert pretok("init", cwd=tmp_path).returncode == 0
    if "# pretok.yaml" not in (page := ROOT / f"docs/{name}.md").read_text():
        assert pretok("build", cwd=tmp_path).returncode == 0
    runs = []
    for language, text in blocks(page):
        if text.startswith("# pretok.yaml"):
            (tmp_path / "pretok.yaml").write_text(text)
        elif language == "python":
            runs.append(subprocess.run([sys.executable, "-c", text], cwd=tmp_path, capture_output=True, text=True))
        elif language in ("sh", "console"):
            runs += [pretok(*command, cwd=tmp_path, stdin=subprocess.DEVNULL) for command in commands(text)]
    assert runs
    assert [(run.args, run.stderr) for run in runs if run.returncode] == []
