"""How manifests travel between assets, and the check that each passes on the way."""

from typing import Any

import dagster as dg

from pretok_dagster.core.errors import StoreError
from pretok_dagster.core.safe_text import printable, some_of
from pretok_dagster.orchestration.assets.session import Session, shown_plainly
from pretok_dagster.orchestration.names import asset_key, op_name, session_key
from pretok_dagster.recipe.model import Recipe
from pretok_dagster.steps.step import Step
from pretok_dagster.store.manifest import Manifest

OUTPUT = "pretok/output"
"""In the metadata of an asset or an op's output: its name in the store."""


def _materialize_first(step: Step) -> str:
    return f'Materialize {asset_key(step).path[-1]} first, or open Jobs, then `refresh`, and click "Materialize all".'


def manifest_type(step: Step) -> dg.DagsterType:
    resource = session_key(step.recipe)

    def check(context: dg.TypeCheckContext, value: object) -> dg.TypeCheck:
        if isinstance(value, Manifest):
            with shown_plainly():
                faults = step.faults(getattr(context.resources, resource).workspace, value)
        elif value is None:
            faults = []
        else:
            faults = [f"it is a {type(value).__name__}, not a manifest"]
        return dg.TypeCheck(not faults, refusal(step, faults) if faults else None)

    description = "A manifest with the recipe's schema and the current tokenizer, whose files are all there."
    return dg.DagsterType(
        check, name=op_name(asset_key(step)), description=description, required_resource_keys={resource}
    )


def refusal(step: Step, faults: list[str]) -> str:
    return printable(f"{asset_key(step).path[-1]} cannot be used: {some_of(faults)}. {_materialize_first(step)}")


class Manifests(dg.IOManager):
    """Stores nothing, as a step has published its manifest already.

    For what this process has not made, pretok's own assets get None and bring it up to date themselves. A host
    project's asset gets the current version.
    """

    def __init__(self, steps: dict[str, Step], session: Session) -> None:
        self._steps = steps
        self._session = session

    def handle_output(self, context: dg.OutputContext, obj: Any) -> None:
        pass

    def load_input(self, context: dg.InputContext) -> Manifest | None:
        assert context.upstream_output
        with shown_plainly():
            if not (name := context.upstream_output.definition_metadata.get(OUTPUT)):
                raise StoreError("Shards are not passed on. Take the source's `_tokens` asset, which lists them.")
            step, made = self._steps[name], self._session.made.get(name)
            if context.dagster_type.unique_name == op_name(asset_key(step)):
                return made
            # A host project's asset does not have pretok's type on its input, and deserves the same check.
            manifest = made or self._current(step)
            if faults := step.faults(self._session.workspace, manifest):
                raise StoreError(refusal(step, faults))
            return manifest

    def _current(self, step: Step) -> Manifest:
        versions = self._session.workspace.versions(step.name)
        if not versions.current_name():
            raise StoreError(f"{step.name!r} has not been built. {_materialize_first(step)}")
        return versions.get()


def manifests_resource(recipe: Recipe, steps: dict[str, Step]) -> dg.IOManagerDefinition:
    @dg.io_manager(required_resource_keys={session_key(recipe)}, description="Passes manifests between assets.")
    def manifests(context: dg.InitResourceContext) -> Manifests:
        return Manifests(steps, getattr(context.resources, session_key(recipe)))

    return manifests
