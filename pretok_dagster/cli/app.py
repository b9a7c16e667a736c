"""The table of commands."""

from typing import Annotated

import typer

from pretok_dagster.cli.build import build
from pretok_dagster.cli.diff import diff
from pretok_dagster.cli.find import find
from pretok_dagster.cli.gc import gc
from pretok_dagster.cli.init import init
from pretok_dagster.cli.path import path
from pretok_dagster.cli.plan import plan
from pretok_dagster.cli.purge import purge
from pretok_dagster.cli.report import report
from pretok_dagster.cli.schema import schema
from pretok_dagster.cli.show import show
from pretok_dagster.cli.stats import stats
from pretok_dagster.cli.trace import trace
from pretok_dagster.cli.ui import ui
from pretok_dagster.cli.verify import verify
from pretok_dagster.cli.versions import versions

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)

for _command in (
    init,
    build,
    plan,
    ui,
    path,
    stats,
    show,
    trace,
    versions,
    diff,
    report,
    verify,
    gc,
    find,
    purge,
    schema,
):
    app.command()(_command)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"pretok {version('pretok-dagster')}")
        raise typer.Exit


@app.callback()
def _pretok(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print pretok's version.")] = False,
) -> None:
    """One YAML recipe turns text, pairs and chats into tokenized training data, as Dagster assets."""
