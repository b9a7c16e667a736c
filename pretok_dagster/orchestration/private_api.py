"""Everything that pretok needs of Dagster and that Dagster does not mark as public. Check it on each minor release."""

import json
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

import dagster as dg

_UNFINISHED_BACKFILL = ("REQUESTED", "CANCELING", "FAILING")


def add_run_tags(instance: dg.DagsterInstance, run: dg.DagsterRun, tags: dict[str, str]) -> None:
    instance.add_run_tags(run.run_id, tags)


def fail_run(instance: dg.DagsterInstance, run: dg.DagsterRun, message: str) -> None:
    instance.report_run_failed(run, message)


def failure_metadata(instance: dg.DagsterInstance, run: dg.DagsterRun) -> list[dict[str, dg.MetadataValue]]:
    """For each failed step of a run, the metadata of the `Failure` that it raised, if it raised one."""
    entries = instance.all_logs(run.run_id, of_type=dg.DagsterEventType.STEP_FAILURE)
    failures = [entry.get_dagster_event().step_failure_data.user_failure_data for entry in entries]
    return [dict(failure.metadata) if failure else {} for failure in failures]


def events_of(instance: dg.DagsterInstance, run_id: str) -> list[dg.EventLogEntry]:
    return list(instance.all_logs(run_id))


class LastEvent(NamedTuple):
    """An asset's last materialization, and whether a later run has set out to build it."""

    entry: dg.EventLogEntry
    was_attempted_since: bool


def last_events(instance: dg.DagsterInstance, keys: list[dg.AssetKey]) -> dict[dg.AssetKey, LastEvent]:
    entries = [record.asset_entry for record in instance.get_asset_records(keys)]
    return {
        entry.asset_key: LastEvent(last, entry.last_run_id != last.run_id)
        for entry in entries
        if (last := entry.last_materialization)
    }


def op_tags_at_launch(context: dg.OpExecutionContext) -> Mapping[str, str]:
    """As the process that launched the run defined the op."""
    if not (snapshot_id := context.run.job_snapshot_id):
        return context.op_def.tags
    return _op_tags(context.instance, snapshot_id).get(context.op_def.name, {})


@lru_cache(maxsize=1)
def _op_tags(instance: dg.DagsterInstance, snapshot_id: str) -> dict[str, Mapping[str, str]]:
    return {op.name: op.tags for op in instance.get_job_snapshot(snapshot_id).node_defs_snapshot.op_def_snaps}


def has_unfinished_backfill(instance: dg.DagsterInstance, asset: dg.AssetKey) -> bool:
    """The public API shows a backfill's runs, but not a backfill that has yet to launch one."""
    return any(
        backfill.status.name in _UNFINISHED_BACKFILL and asset in (backfill.asset_selection or [asset])
        for backfill in instance.get_backfills()
    )


def newest_backfill(instance: dg.DagsterInstance) -> tuple[str, str] | None:
    """Its id and status."""
    return next(((backfill.backfill_id, backfill.status.name) for backfill in instance.get_backfills(limit=1)), None)


def plan_partition(context: dg.OpExecutionContext, asset: dg.AssetKey, partition: str) -> None:
    """Dagster shows a partition as failed only if a failed run had planned it, and a run plans only at its launch.

    The event's data is given as Dagster stores it, which later releases go on reading.
    """
    stored = {
        "__class__": "AssetMaterializationPlannedData",
        "asset_key": json.loads(dg.serialize_value(asset)),
        "partition": partition,
    }
    event = dg.DagsterEvent(
        dg.DagsterEventType.ASSET_MATERIALIZATION_PLANNED.value,
        context.job_name,
        message=f"{partition} has no shard.",
        event_specific_data=dg.deserialize_value(json.dumps(stored)),  # type: ignore[arg-type]
    )
    context.instance.report_dagster_event(event, context.run.run_id)
