"""The job that builds whatever is out of date."""

import dagster as dg

from pretok_dagster.orchestration.assets.specs import REFRESHED_TAG

REFRESHED = dg.AssetSelection.tag(REFRESHED_TAG, "true")


def refresh_job(name: str, selection: dg.AssetSelection):  # type: ignore[no-untyped-def]  # Dagster does not export it
    # pretok's workers are the parallelism, and a process for each step would cost seconds.
    return dg.define_asset_job(
        name, selection, description="Builds whatever is out of date.", executor_def=dg.in_process_executor
    )


REFRESH = refresh_job("refresh", REFRESHED)
"""One object for all recipes, so that their definitions merge. A recipe's schedule and sensor select its assets."""
