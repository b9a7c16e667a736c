"""A view with further fields of its records. They are read from the files once, and none of the user's code runs."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import cast

from pretok_dagster.building.annotating import annotate
from pretok_dagster.building.workspace import Observer, Workspace
from pretok_dagster.core.errors import StoreError
from pretok_dagster.loading.views import ByFile, View, by_file
from pretok_dagster.planning.plan import glance
from pretok_dagster.recipe.model import Recipe
from pretok_dagster.steps.attribute import AttributeStep
from pretok_dagster.steps.graph import steps_of
from pretok_dagster.steps.step import Inputs
from pretok_dagster.store.output_manifests import AttributeDetails
from pretok_dagster.store.raw import raw_name
from pretok_dagster.store.versions import input_of


def with_fields(recipe: Recipe, view: View, names: Iterable[str], observer: Observer) -> View:
    """An attribute hides a field of its name."""
    if not (missing := [name for name in dict.fromkeys(names) if name not in view.attributes]):
        return view
    source = view.source.subject
    recipe.require(source)
    for name in missing:
        if (listed := recipe.attributes_of(source).get(name)) and (listed.is_users or listed.files):
            raise StoreError(
                f"The attribute {name!r} has not been built for these records. Run `pretok build {source}`."
            )
    with ExitStack() as exits:
        workspace = exits.enter_context(closing(Workspace(recipe, observer)))
        # Only then has the transform nothing left to do.
        if _built_key(workspace, view.source.name) != view.source.key:
            raise StoreError(
                f"{missing[0]!r} must be read from the files of {source!r}, but they or the recipe have changed since "
                f"this version was built. Run `pretok build {view.manifest.subject}`."
            )
        steps = [AttributeStep(recipe, source, name) for name in missing]
        inputs = {raw_name(source): input_of(view.store, view.source, raw_name(source))}
        if any(step.to_read(workspace, inputs) for step in steps):
            exits.enter_context(workspace)
        fields = {step.attribute: _read(workspace, step, inputs) for step in steps}
    return replace(view, attributes={**view.attributes, **fields})


def _read(workspace: Workspace, step: AttributeStep, inputs: Inputs) -> ByFile:
    """The values go into the cache, where a subset that names the field finds them. No version is published."""
    with step.named_in_errors():
        annotate(workspace, step.subject, step.caches(workspace, step.subject), step.to_read(workspace, inputs))
    details = step.build(workspace, inputs, workspace.versions(step.name).folder).details
    return by_file(cast(AttributeDetails, details).records)


def _built_key(workspace: Workspace, output: str) -> str | None:
    """That of the version which today's files and recipe give, if the store has it."""
    steps = steps_of(workspace.recipe, [output.partition(".")[0]])
    needed = {name: step for name, step in steps.items() if step.kind != "attribute"}
    intent = glance(workspace, needed).get(output)
    return intent.manifest.key if intent and intent.manifest and intent.action != "build" else None
