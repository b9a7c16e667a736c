"""`pretok find`."""

from __future__ import annotations

import json
from contextlib import closing
from typing import TYPE_CHECKING, Annotated

import typer

from pretok_dagster.cli.shared import JsonOption, RecipeOption
from pretok_dagster.core.safe_text import counted, some_of

if TYPE_CHECKING:
    from pretok_dagster.takedown.finding import FoundRecord
    from pretok_dagster.takedown.holders import RecordPlace


def find(
    text: Annotated[str | None, typer.Argument(help="A phrase. Case and runs of white space do not matter.")] = None,
    field: Annotated[
        str | None, typer.Option(metavar="NAME=VALUE", help="A field's whole value, in place of a phrase.")
    ] = None,
    as_json: JsonOption = False,
    recipe: RecipeOption = None,
) -> None:
    """Find the records that hold a text, in all sources and stored versions, and the rows that hold those."""
    name, _, value = (field or "").partition("=")
    if (text is None) == (field is None) or not (text or value).strip() or not (text or name):
        raise typer.BadParameter("give either a phrase, or a field and its value, such as --field url=https://a.org/b")

    from pretok_dagster.building.workspace import Workspace
    from pretok_dagster.cli.progress import Terminal
    from pretok_dagster.recipe.blocklist import BlockEntry
    from pretok_dagster.recipe.loading import load_recipe
    from pretok_dagster.takedown import finding

    entry = BlockEntry("text", "", text) if text else BlockEntry("equals", name, value)
    # Not entered, so that it writes nothing.
    with Terminal() as terminal, closing(Workspace(load_recipe(recipe), terminal)) as workspace:
        found = finding.find(workspace, entry)
    if not as_json:
        _print(found)
        return
    records = [
        {
            **place._asdict(),
            "outputs": [output._asdict() for output in record.outputs],
            "stored": [{"name": name, "version": version} for name, version in record.stored],
        }
        for place, record in found.items()
        if not record.is_blocked
    ]
    blocked = [place._asdict() for place, record in found.items() if record.is_blocked]
    print(json.dumps({"records": records, "blocked": blocked}, indent=2))


def _print(found: dict[RecordPlace, FoundRecord]) -> None:
    from pretok_dagster.inspecting.decoding import one_line

    for place, record in found.items():
        print(one_line(f"{place.source}  {place.file}:{place.line}"))
        for name, version, split, rows in record.outputs:
            where = f"row{'s' * (len(rows) > 1)} {some_of(list(map(str, rows)), 20)}" if rows else "after the last row"
            print(f"  {name}@{version[:8]}  {split}  {where}")
        if record.stored:
            print(f"  stored in {', '.join(f'{name}@{version[:8]}' for name, version in record.stored)}")
        else:
            print("  blocked, and only in this file" if record.is_blocked else "  only in this file")
    stored = sum(bool(record.stored) for record in found.values())
    print(f"{counted(len(found), 'record')} found, {stored:,} of them in the store." if found else "Nothing was found.")
