"""A recipe file to a `Recipe`, or to an error that gives the line."""

import os
import re
from pathlib import Path

from pydantic import ValidationError

from pretok_dagster.core.errors import RecipeError
from pretok_dagster.recipe.explaining import explain
from pretok_dagster.recipe.fields import NAME_PATTERN
from pretok_dagster.recipe.model import STORE_FOLDERS, Recipe
from pretok_dagster.recipe.yaml_text import YamlText

MAX_RECIPE_BYTES = 2**20
_MOST_FAULTS = 20
RecipeLike = Recipe | str | os.PathLike[str] | None


def default_recipe_path() -> Path:
    return Path(os.environ.get("PRETOK_RECIPE") or "pretok.yaml")


def load_recipe(path: str | os.PathLike[str] | None = None) -> Recipe:
    """Read and check a recipe. The default is `$PRETOK_RECIPE`, then `pretok.yaml`. Raises `RecipeError`."""
    file = Path(os.path.abspath(Path(path or default_recipe_path()).expanduser()))
    if file.is_dir():
        file /= "pretok.yaml"
    return parse_recipe(_read(file), file)


def parse_recipe(content: str, file: Path) -> Recipe:
    """The recipe that `file` would be with this content."""
    text = YamlText(str(file))
    written = text.parse(content)
    if not isinstance(written, dict):
        found = "the recipe is empty" if written is None else "this is no recipe"
        raise RecipeError(f"{file}, line 1: {found}; expected keys such as `tokenizer:` and `sources:`.")
    is_named = "name" in written
    # Two recipes in one folder share the default store, and must not move each other's pointers.
    if (stem := "-".join(re.findall(NAME_PATTERN, file.stem))[:100]) and stem.lower() not in STORE_FOLDERS:
        written.setdefault("name", stem)
    try:
        recipe = Recipe.model_validate(written)
    except ValidationError as error:
        faults = sorted({explain(fault, text) for fault in error.errors()[:_MOST_FAULTS]})
        raise RecipeError("\n".join(f"{file}, line {line}: {message}" for line, message in faults)) from None
    recipe._path, recipe._url_variables = file, text.url_variables
    for source in (*recipe.sources.values(), *recipe.evals.values()):
        source._shown_args = text.as_typed(source.transform_args)
    for attribute in (one for source in recipe.sources.values() for one in source.attributes.values()):
        attribute._shown_args = text.as_typed(attribute.args)
    if not is_named:
        recipe.model_fields_set.discard("name")  # A default name may be another project's too.
    return recipe


def as_recipe(recipe: RecipeLike) -> Recipe:
    return recipe if isinstance(recipe, Recipe) else load_recipe(recipe)


def _read(file: Path) -> str:
    try:
        with file.open("rb") as stream:
            data = stream.read(MAX_RECIPE_BYTES + 1)
        if len(data) > MAX_RECIPE_BYTES:
            raise RecipeError(f"{file} is over 1 MiB, the limit for a recipe. Name files by folder or glob.")
        return data.decode("utf-8-sig")
    except FileNotFoundError:
        raise RecipeError(f"There is no recipe at {file}. Name one with -r, or run `pretok init`.") from None
    except OSError as error:
        raise RecipeError(f"Cannot read {file}: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise RecipeError(f"{file}, line {line}: the text is not UTF-8. Save the file as UTF-8.") from None
