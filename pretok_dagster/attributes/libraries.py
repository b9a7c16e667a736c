"""The libraries of the extra `web` that attributes need."""

from importlib import import_module
from types import ModuleType

from pretok_dagster.core.errors import RecipeError


def web_library(module: str) -> ModuleType:
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise RecipeError(
            f"it needs {error.name}. Install the extra where pretok and its workers run, from pretok's folder: "
            "pip install '.[web]'"
        ) from None
