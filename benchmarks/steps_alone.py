"""`python steps_alone.py RECIPE`: every step of a recipe but its mixtures' rows, with no Dagster run around them."""

import sys

from pretok_dagster import load_recipe
from pretok_dagster.building.workspace import Workspace
from pretok_dagster.steps.graph import steps_of
from pretok_dagster.store.manifest import Manifest

if __name__ == "__main__":
    recipe = load_recipe(sys.argv[1])
    manifests: dict[str, Manifest] = {}
    with Workspace(recipe) as workspace:
        workspace.steps_to_run = [step for step in steps_of(recipe).values() if step.kind != "mixture"]
        for step in workspace.steps_to_run:
            manifests[step.name] = step.ensure(workspace, manifests)
