"""A recipe in a `defs.yaml`."""

import re
import shutil

import dagster as dg
from pydantic import BaseModel, Field

from pretok_dagster.core.errors import RecipeError
from pretok_dagster.orchestration.assets.edges import OUTPUT
from pretok_dagster.orchestration.definitions import definitions_of
from pretok_dagster.orchestration.home import STARTER
from pretok_dagster.orchestration.names import identifier
from pretok_dagster.recipe.loading import load_recipe

_RECIPE = "pretok.yaml"
_RECIPE_HELP = "The recipe's path, from the folder of the defs.yaml."


class ScaffoldParams(BaseModel):
    recipe: str | None = Field(None, description=f"{_RECIPE_HELP} Without it, a copy of the starter is put there.")


class PretokScaffolder(dg.Scaffolder[ScaffoldParams]):
    @classmethod
    def get_scaffold_params(cls) -> type[ScaffoldParams]:
        return ScaffoldParams

    def scaffold(self, request: dg.ScaffoldRequest[ScaffoldParams]) -> None:
        dg.scaffold_component(request, {"recipe": request.params.recipe or _RECIPE})
        folder = request.target_path.parent if request.append else request.target_path
        recipe = folder / _RECIPE
        if not request.params.recipe and not recipe.exists():
            shutil.copytree(STARTER, folder, dirs_exist_ok=True)
            # Recipes in one deployment need different names.
            name = re.sub(r"\W", "_", folder.name, flags=re.ASCII)
            recipe.write_text(recipe.read_text("utf-8").replace("name: starter", f"name: {name}", 1), "utf-8")


@dg.scaffold_with(PretokScaffolder)
class PretokComponent(dg.Component, dg.Model, dg.Resolvable):
    """Tokenized training data from a pretok recipe: its assets, the job `<name>_refresh`, its schedule and sensor.

    Override `get_asset_spec` in a subclass to set owners, automation conditions and the like.
    """

    recipe: str = Field(_RECIPE, description=_RECIPE_HELP)
    deps: dict[str, list[str]] = Field({}, description="For a source or an eval, the assets that write its files.")

    def get_asset_spec(self, spec: dg.AssetSpec) -> dg.AssetSpec:
        """The spec to use in place of pretok's. The tag `pretok/stage` tells which kind of asset it is."""
        return spec

    def build_defs(self, context: dg.ComponentLoadContext) -> dg.Definitions:
        recipe = load_recipe(context.path / self.recipe)
        # Dagster copies a component's jobs, so two components could not share one.
        return definitions_of(recipe, self.deps, identifier(recipe.name, "refresh"), self._overridden)

    def _overridden(self, spec: dg.AssetSpec) -> dg.AssetSpec:
        """With the tags and metadata that pretok's job and edges go by, whatever the subclass replaced."""
        chosen = self.get_asset_spec(spec)
        if chosen.key != spec.key:
            raise RecipeError(
                f"`get_asset_spec` cannot change the key of {spec.key.to_user_string()}. Keys follow the names in the "
                "recipe, and its `name` is their prefix."
            )
        return chosen.merge_attributes(
            tags={tag: value for tag, value in spec.tags.items() if tag.startswith("pretok/")},
            metadata={label: value for label, value in spec.metadata.items() if label == OUTPUT},
        )
