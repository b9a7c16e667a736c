"""`pretok gc`."""

from __future__ import annotations

import datetime
import re
import sys
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from pretok_dagster.cli.shared import RecipeOption, console
from pretok_dagster.core.errors import StoreError
from pretok_dagster.core.safe_text import printable, some_of

if TYPE_CHECKING:
    from pretok_dagster.io.folder import Folder
    from pretok_dagster.store.garbage import Findings, Garbage

_BUSY = "A build is using this store, so nothing was removed. Run `pretok gc` again when it has ended."
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}


def _age(written: str) -> datetime.timedelta:
    if not (found := re.fullmatch(r"(\d{1,4}(?:\.\d+)?) *([smhdw])|0", written.strip())):
        raise typer.BadParameter("write a number and a unit (s, m, h, d or w), such as 30d.")
    return datetime.timedelta(seconds=float(found[1]) * _SECONDS[found[2]] if found[1] else 0)


def gc(
    older_than: Annotated[
        datetime.timedelta | None,
        typer.Option(
            parser=_age,
            metavar="AGE",
            help="Also remove versions that were replaced, or left the recipe, this long ago, such as 30d.",
        ),
    ] = None,
    yes: Annotated[bool, typer.Option("-y", "--yes", help="Remove without asking.")] = False,
    each: Annotated[bool, typer.Option("--list", help="Name each folder and file, not only their kinds.")] = False,
    recipe: RecipeOption = None,
) -> None:
    """Sum up what the recipe no longer needs in the store, and offer to remove it."""
    from rich.filesize import decimal

    from pretok_dagster.recipe.loading import load_recipe
    from pretok_dagster.recipe.store_rules import require_name_for_store
    from pretok_dagster.store.garbage import find_garbage
    from pretok_dagster.store.leases import live_leases
    from pretok_dagster.store.versions import store_of

    loaded = load_recipe(recipe)
    require_name_for_store(loaded)
    store = store_of(loaded)
    if live_leases(store, "build"):
        console().print(_BUSY)
        return
    cutoff = None if older_than is None else datetime.datetime.now(datetime.UTC) - older_than
    search = partial(find_garbage, store, loaded, cutoff)
    found = search()
    for note in dict.fromkeys(found.notes):
        print(printable(f"Kept: {note}"))
    for garbage in found.garbage if each else ():
        print(printable(f"{decimal(garbage.size):>10}  {store.locate(garbage.path)}  ({garbage.reason})"))
    for line in _summary(found.garbage, loaded.name) if found.garbage else ():
        print(line)
    console().print(_offer(store, found.garbage, search, yes))
    if found.faults:
        raise StoreError("\n".join(found.faults))


def _summary(listed: list[Garbage], recipe: str) -> list[str]:
    """A line for each kind, with the outputs that would lose a version."""
    from rich.filesize import decimal

    from pretok_dagster.cli.tables import table_lines

    kinds: dict[str, list[Garbage]] = {}
    for garbage in listed:
        kinds.setdefault(garbage.kind, []).append(garbage)
    rows = []
    for kind, some in kinds.items():
        outputs = dict.fromkeys(one.path.split("/")[1] for one in some if one.path.startswith(f"{recipe}/"))
        rows.append((kind, f"{len(some):,}", decimal(sum(one.size for one in some)), some_of(list(outputs), 10)))
    rows.append(("in all", f"{len(listed):,}", decimal(sum(one.size for one in listed)), ""))
    return table_lines(("Kind", "Count", "Size", "Of" if any(row[3] for row in rows) else ""), rows, "<>><")


def _offer(store: Folder, listed: list[Garbage], search: Callable[[], Findings], agreed: bool) -> str:
    """Returns the last word."""
    from rich.filesize import decimal

    from pretok_dagster.store.collecting import collect

    if not listed:
        return "Nothing to remove."
    if not (agreed or (sys.stdin.isatty() and typer.confirm("Remove these?", err=True))):
        return "Nothing was removed. `--yes` removes these, and `--list` names each."
    removed = collect(store, listed, search)
    return _BUSY if removed is None else f"Removed {decimal(sum(garbage.size for garbage in removed))}."
