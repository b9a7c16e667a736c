"""A recipe as Dagster has loaded it. A run's process loads it anew, and may find another than the run was made for."""

import json
import multiprocessing
import os
from contextlib import suppress

import dagster as dg

from pretok_dagster.core.errors import RecipeError
from pretok_dagster.core.keys import checksum, key_of
from pretok_dagster.orchestration.assets import specs
from pretok_dagster.orchestration.names import asset_key
from pretok_dagster.orchestration.private_api import op_tags_at_launch
from pretok_dagster.orchestration.server.flags import Flags
from pretok_dagster.recipe.model import Recipe
from pretok_dagster.steps.step import Step

_DEFINITION_TAG = "pretok/definition"


class Loaded:
    """With `flags`, `pretok ui` follows the recipe, and reloads it when it is saved."""

    def __init__(self, recipe: Recipe, steps: dict[str, Step], flags: Flags | None = None) -> None:
        self.recipe = recipe
        self.steps = steps
        self.flags = flags
        self.code_versions = {name: (flags or {}).get(name) or specs.code_version(step) for name, step in steps.items()}
        self._saved_as = self.saved_as()
        graph = [[asset_key(step).path, step.needs, step.checks] for step in steps.values()]
        # Under `pretok ui` new settings are on their way to the UI and the sensor, so a run may use them at once.
        settings = [] if self.is_followed else [specs.settings_key(step) for step in steps.values()]
        self.op_tags = {_DEFINITION_TAG: key_of([graph, settings])[:12]}

    @property
    def is_followed(self) -> bool:
        return self.flags is not None

    def saved_as(self) -> str | None:
        """The checksum of the recipe's file as it is now."""
        with suppress(OSError):
            return checksum(self.recipe.path.read_bytes())
        return None

    def was_edited(self) -> bool:
        return self.saved_as() != self._saved_as

    def outdated(self) -> str:
        advice = "It is being reloaded." if self.is_followed else 'Click "Reload definitions" on the Lineage page.'
        return f"{self.recipe.path} was edited after Dagster loaded it. {advice}"

    def require_as_launched(self, context: dg.OpExecutionContext) -> None:
        """Otherwise a run could be green without an output that the recipe now has."""
        if not self.op_tags.items() <= op_tags_at_launch(context).items():
            raise self._refusal()

    def require_launchers_assets(self) -> None:
        """Without an asset that it selects, a run would end in Dagster's own error before any op could explain.

        Dagster's code server starts each run as a child, so the environment can carry what it loaded.
        """
        variable = f"PRETOK_LOADED_{key_of(str(self.recipe.path))[:12]}"
        assets = [asset_key(step).to_user_string() for step in self.steps.values()]
        loader, loaded = json.loads(os.environ.get(variable, "[null, []]"))
        if not (parent := multiprocessing.parent_process()) or parent.pid != loader:
            os.environ[variable] = json.dumps([os.getpid(), assets])
        elif not set(loaded) <= set(assets):
            raise self._refusal()

    def _refusal(self) -> RecipeError:
        return RecipeError(f"{self.outdated()} Then start the run again.")
