"""From a name in a recipe to a version in the store."""

from collections.abc import Iterator

from pretok_dagster.core.errors import RecipeError
from pretok_dagster.core.output_names import plain_name
from pretok_dagster.io.folder import Folder
from pretok_dagster.recipe.fields import suggest
from pretok_dagster.recipe.model import Recipe
from pretok_dagster.store.manifest import Manifest
from pretok_dagster.store.raw import raw_name
from pretok_dagster.store.records import records_name
from pretok_dagster.store.versions import (
    TOKENIZER,
    Versions,
    curated_name,
    export_name,
    store_of,
    tokenized_names,
    tokenizer_names,
)


def find_output(recipe: Recipe, name: str, version: str | None = None, export: str | None = None) -> Manifest:
    """The current version of a source, eval, mixture or export; or the one starting with `version`."""
    return find_versions(recipe, name, export).get(version)


def find_versions(recipe: Recipe, name: str, export: str | None = None) -> Versions:
    """What the recipe no longer names is still found, for as long as the store has it."""
    if name in recipe.sources and name not in (tokenized := tokenized_names(recipe, name)):
        if len(tokenized) > 1:
            raise RecipeError(f"{name!r} has several tokenizers. Name one of: {', '.join(tokenized)}.")
        name = tokenized[0]
    versions = Versions(store_of(recipe), recipe.name, export_name(name, export) if export else name)
    is_stored = name.replace("-", "_").isidentifier() and versions.names()
    if name not in _tokenized_outputs(recipe) and not is_stored:
        if (subject := name.partition(".")[0]) != name and subject in (TOKENIZER, *recipe.sources):
            raise RecipeError(f"{recipe.path} has no {name!r}. {suggest(name, _tokenized_outputs(recipe))}")
        recipe.require(name)
        if export and not (name in recipe.mixtures and export in recipe.mixtures[name].exports):
            raise RecipeError(f"{name!r} has no export {export!r}. List it in a mixture's `exports`, and build.")
    return versions


def _tokenized_outputs(recipe: Recipe) -> list[str]:
    return [*tokenizer_names(recipe), *(name for source in recipe.sources for name in tokenized_names(recipe, source))]


def out_of_date(store: Folder, manifest: Manifest) -> list[str]:
    """Why `manifest` is older than the current versions of what it was made from. Empty if it is not.

    Each reason is a clause, such as "it was made from an earlier version of 'web'". Only the store is read, so a change
    to a raw file counts once a run has listed it.
    """
    changed = []
    seen, waiting = set(), [manifest]
    for made in waiting:
        for name, key in made.basis.inputs.items():
            if name in seen or not (current := Versions(store, made.recipe, name).current()):
                continue
            seen.add(name)
            if current.key == key:
                waiting.append(current)
            elif name == records_name(made.subject):
                changed.append(f"the transformed records of {made.subject!r}")
            elif name == raw_name(made.subject):
                changed.append(f"the files of {made.subject!r}")
            else:
                changed.append(
                    {TOKENIZER: "the tokenizer", curated_name(made.name): "its curation"}.get(
                        plain_name(name), repr(name)
                    )
                )
    return [f"it was made from an earlier version of {what}" for what in changed]


def describe_out_of_date(manifest: Manifest, reasons: list[str]) -> str:
    return f"{manifest.name!r} is out of date: {'; '.join(reasons)}. Run `pretok build`."


def mismatches(recipe: Recipe, manifest: Manifest) -> Iterator[str]:
    """Warnings on a current version that does not belong with the others, as after a build that stopped."""
    store = store_of(recipe)
    if reasons := out_of_date(store, manifest):
        yield describe_out_of_date(manifest, reasons)
    if manifest.kind != "tokenizer":
        return
    for name in recipe.mixtures:
        mixture = Versions(store, recipe.name, name).current()
        if mixture and manifest.name in mixture.inputs and manifest.tokenizer != mixture.tokenizer:
            yield (
                f"The current {name!r} was made with another tokenizer. Run `pretok build`, or take that one with "
                f"`pretok path {manifest.name} --version {mixture.inputs[manifest.name]}`."
            )
