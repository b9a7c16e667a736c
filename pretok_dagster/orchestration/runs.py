"""What a run's tags say of it."""

import dagster as dg

AUTOMATIC_TAG = "pretok/automatic"
"""On the runs of the schedule and the sensor."""
RECIPES_TAG = "pretok/recipes"
RANGE_TAGS = ("dagster/asset_partition_range_start", "dagster/asset_partition_range_end")

UNFINISHED = dg.RunsFilter(
    statuses=[
        dg.DagsterRunStatus.QUEUED,
        dg.DagsterRunStatus.NOT_STARTED,
        dg.DagsterRunStatus.STARTING,
        dg.DagsterRunStatus.STARTED,
        dg.DagsterRunStatus.CANCELING,
    ]
)


def waits_for_files_to_settle(run: dg.DagsterRun) -> bool:
    return AUTOMATIC_TAG in run.tags and not _is_reexecuted_by_hand(run)


def backfill_of(run: dg.DagsterRun) -> str | None:
    return run.tags.get("dagster/backfill")


def has_partitions(run: dg.DagsterRun) -> bool:
    return "dagster/partition" in run.tags or RANGE_TAGS[0] in run.tags


def _is_reexecuted_by_hand(run: dg.DagsterRun) -> bool:
    """A re-execution inherits its parent's tags. Dagster numbers those that it starts by itself."""
    return run.parent_run_id is not None and "dagster/retry_number" not in run.tags
