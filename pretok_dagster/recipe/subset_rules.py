"""What a recipe with attributes and subsets must keep to."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pretok_dagster.core.output_names import attribute_name, side_name
from pretok_dagster.core.safe_text import quote
from pretok_dagster.recipe.fields import InvalidKey, folded, suggest

if TYPE_CHECKING:
    from pretok_dagster.recipe.model import Recipe


def check_subsets(recipe: Recipe) -> None:
    for name in recipe.subsets:
        path = [name]
        while (parent := recipe.subsets[path[-1]].source) not in recipe.sources:
            if parent in path:
                circle = " → ".join([*path, parent])
                raise InvalidKey(f"a subset cannot be made from itself: {circle}", "subsets", name, "source")
            if parent not in recipe.subsets:
                hint = suggest(parent, [*recipe.sources, *recipe.subsets])
                raise InvalidKey(f"there is no source or subset {quote(parent)}. {hint}", "subsets", path[-1], "source")
            path.append(parent)
    _check_names(recipe)


def _check_names(recipe: Recipe) -> None:
    """No two outputs may share a folder or an asset key."""
    assets: dict[str, str] = {}
    listings = {
        folded(name): repr(name) for name in (*recipe.sources, *recipe.evals, *recipe.subsets, *recipe.mixtures)
    }
    for source in recipe.sources:
        for name, attribute in recipe.attributes_of(source).items():
            if recipe.sources[source].holds_ids and (attribute.is_built_in or attribute.fasttext):
                reader = attribute.function or "fasttext"
                raise InvalidKey(f"`{reader}` reads text, and {source!r} has token ids", "sources", source)
            described = f"{quote(name)} of {source!r}"
            claims = [(assets, attribute_name(source, name).replace(".", "_"))]
            for taken, output in [*claims, (listings, side_name(source, name))] if attribute.files else claims:
                if (other := taken.setdefault(folded(output), described)) != described:
                    raise InvalidKey(
                        f"{described} and {other} would share an asset's name; rename one", "sources", source
                    )
