"""`pretok init`."""

import os
import shlex
from pathlib import Path
from typing import Annotated

import typer

from pretok_dagster.cli.shared import RecipeOption, console
from pretok_dagster.core.errors import PretokError
from pretok_dagster.core.safe_text import printable, redact

STARTER = Path(__file__).parents[1] / "starter"
DEFAULT_TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"
_TEMPLATES_MISPLACED = "--templates goes with --from and a config of axolotl."


def init(
    folder: Annotated[
        Path | None, typer.Argument(metavar="DIR", help="Where to write. Default: the current folder.")
    ] = None,
    given: Annotated[
        str | None,
        typer.Option(
            "--from",
            metavar="PATH",
            help="Write a recipe for this file, folder, glob or URL, or for an axolotl or LLaMA-Factory config.",
        ),
    ] = None,
    tokenizer: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help=f"With --from: a Hub id or a folder. Default: the config's model, else {DEFAULT_TOKENIZER}.",
        ),
    ] = None,
    templates: Annotated[
        Path | None,
        typer.Option(
            metavar="PATH",
            help="With an axolotl config: axolotl's checkout or venv, from which a named chat template is copied.",
        ),
    ] = None,
    recipe: RecipeOption = None,
) -> None:
    """Write a recipe: a starter with sample data, or one for your own files. It overwrites nothing."""
    from pretok_dagster.recipe.loading import default_recipe_path

    path = folder / (recipe or "pretok.yaml") if folder else recipe or default_recipe_path()
    path = Path(os.path.abspath(path.expanduser()))
    if os.path.lexists(path):
        raise PretokError(f"{path} exists, so nothing was written. Name another folder, or another file with -r.")
    after: list[str] = []
    if given is None:
        if templates:
            raise PretokError(_TEMPLATES_MISPLACED)
        if tokenizer:
            raise PretokError("--tokenizer goes with --from: the starter's token file was made for its own tokenizer.")
        files, found, warnings = _starter(path), ["Sample data of every kind is in the folder `data` beside it."], []
    else:
        from pretok_dagster.scaffold.converting.config_draft import ConfigDraft, config_at
        from pretok_dagster.scaffold.guessing.draft import Draft

        draft: Draft | ConfigDraft
        if config := config_at(given):
            draft = ConfigDraft(config, path, tokenizer, templates and templates.expanduser())
            after = ["", *draft.after]
        elif templates:
            raise PretokError(_TEMPLATES_MISPLACED)
        else:
            draft = Draft(given, path, tokenizer or DEFAULT_TOKENIZER)
        files, found, warnings = draft.files, draft.found, draft.warnings
    _write(files)

    option = "" if path == default_recipe_path().absolute() else f" -r {shlex.quote(str(path))}"
    next_steps = [f"  pretok build{option}   # tokenize and mix", f"  pretok ui{option}      # see it in Dagster"]
    said = [f"Wrote {path}", *(f"  {line}".rstrip() for line in found), "", "Next:", *next_steps, *after]
    console().print(printable("\n".join(said)))
    for warning in warnings:
        console(stderr=True).print(printable(redact(f"Warning: {warning}")))


def _starter(recipe: Path) -> dict[Path, bytes]:
    """Its recipe and its data, and nothing that a build has left beside them."""
    data = sorted(file for file in (STARTER / "data").rglob("*") if file.is_file())
    files = {recipe.parent / file.relative_to(STARTER): file.read_bytes() for file in data}
    return {**files, recipe: (STARTER / "pretok.yaml").read_bytes()}


def _write(files: dict[Path, bytes]) -> None:
    """Nothing, if a file with other content is in the way."""
    try:
        new = {path: data for path, data in files.items() if not (path.is_file() and path.read_bytes() == data)}
        for path in filter(os.path.lexists, new):
            raise PretokError(f"{path} exists, so nothing was written. Name another folder.")
        for path, data in new.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("xb") as stream:
                stream.write(data)
    except OSError as error:
        raise PretokError(f"Cannot write {error.filename or path}: {error.strerror}. Name another folder.") from None
