"""`pretok versions`."""

import json
from typing import Annotated

import typer

from pretok_dagster.cli.shared import JsonOption, RecipeOption


def versions(
    name: Annotated[str, typer.Argument(help="A source, a subset, an eval, a mixture, or `tokenizer`.")],
    export: Annotated[str | None, typer.Option(metavar="FORMAT", help="One of the mixture's exports.")] = None,
    as_json: JsonOption = False,
    recipe: RecipeOption = None,
) -> None:
    """List the versions of an output, the oldest first, each with what changed since the one before."""
    from rich.filesize import decimal

    from pretok_dagster.cli.tables import table_lines
    from pretok_dagster.inspecting.decoding import one_line
    from pretok_dagster.inspecting.version_list import list_versions
    from pretok_dagster.loading.lookup import find_versions
    from pretok_dagster.recipe.loading import load_recipe

    stored = find_versions(load_recipe(recipe), name, export)
    if not (listed := list_versions(stored)):
        stored.get()  # It says why there is none.
    if as_json:
        print(json.dumps({"name": stored.output, "versions": [one._asdict() for one in listed]}, indent=2))
        return
    rows = [
        (
            one.version,
            one.created[:19].replace("T", " "),
            f"{one.rows:,}",
            "-" if one.tokens is None else f"{one.tokens:,}",
            decimal(one.bytes),
            ", ".join(mark for mark in ("current", "damaged") if getattr(one, mark)),
        )
        for one in listed
    ]
    heading, *lines = table_lines(("Version", "Built (UTC)", "Rows", "Tokens", "Size", ""), rows, "<<>>><")
    print(heading)
    for line, one in zip(lines, listed, strict=True):
        print(line)
        for subject, changes in one.changes.items():
            for change in changes:
                print(one_line(f"    {subject}: {change}"))
