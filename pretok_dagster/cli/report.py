"""`pretok report`."""

from pathlib import Path
from typing import Annotated

import typer

from pretok_dagster.cli.shared import NamesArgument, RecipeOption
from pretok_dagster.core.errors import PretokError


def report(
    names: NamesArgument = None,
    output: Annotated[Path, typer.Option("-o", "--output", help="The file to write.")] = Path("pretok-report.html"),
    recipe: RecipeOption = None,
) -> None:
    """Write one self-contained HTML page on what was built, and print its path."""
    from pretok_dagster.cli.progress import Terminal
    from pretok_dagster.inspecting.report.page import report_html
    from pretok_dagster.recipe.loading import load_recipe

    with Terminal() as terminal:
        page = report_html(load_recipe(recipe), names or (), terminal)
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        output.write_text(page, encoding="utf-8")
    except OSError as error:
        raise PretokError(f"Cannot write {output.absolute()}: {error.strerror}. Name another file with `-o`.") from None
    print(output.absolute())
