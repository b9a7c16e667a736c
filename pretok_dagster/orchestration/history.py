"""Whether Dagster's history shows what the store has."""

from collections.abc import Collection, Mapping
from functools import cache

import dagster as dg

from pretok_dagster.orchestration.assets.partitions import FilePartitions, lists_a_source
from pretok_dagster.orchestration.names import asset_key
from pretok_dagster.orchestration.private_api import last_events
from pretok_dagster.planning.plan import Intent
from pretok_dagster.steps.step import Step
from pretok_dagster.store.manifest import Manifest
from pretok_dagster.store.output_manifests import entries_of

CODE_VERSION = "dagster/code_version"


def last_materializations(instance: dg.DagsterInstance, steps: Collection[Step]) -> dict[str, dg.AssetMaterialization]:
    events = last_events(instance, [asset_key(step) for step in steps])
    found = {step.name: events[key].entry.asset_materialization for step in steps if (key := asset_key(step)) in events}
    return {name: materialization for name, materialization in found.items() if materialization}


def shows(materialization: dg.AssetMaterialization | None, manifest: Manifest) -> bool:
    version = dg.MetadataValue.text(manifest.version)
    return materialization is not None and materialization.metadata.get("version") == version


def needing_no_run(instance: dg.DagsterInstance, intents: Mapping[str, Intent]) -> set[str]:
    """The steps that the plan keeps, and whose assets and partitions are green with that version."""
    events = last_events(instance, [asset_key(intent.step) for intent in intents.values()])

    @cache
    def has_succeeded(run_id: str) -> bool:
        run = instance.get_run_by_id(run_id)
        return run is not None and run.is_success

    def is_green(step: Step, manifest: Manifest | None) -> bool:
        last = events.get(asset_key(step))
        if not last or last.was_attempted_since or not has_succeeded(last.entry.run_id):
            return False
        if not manifest:
            return True
        return shows(last.entry.asset_materialization, manifest) and (
            not lists_a_source(step)
            or FilePartitions(step.recipe, step.subject).need_no_run(instance, entries_of(manifest))
        )

    return {name for name, intent in intents.items() if not intent.is_due and is_green(intent.step, intent.manifest)}
