"""`pretok ui` keeps Dagster in line with the recipe and the files, so that nobody has to click "Reload definitions"."""

import time
from collections.abc import Callable
from contextlib import closing, nullcontext, suppress

import dagster as dg

from pretok_dagster.building.workspace import Workspace
from pretok_dagster.core.errors import PretokError
from pretok_dagster.orchestration.assets.partitions import FilePartitions
from pretok_dagster.orchestration.assets.specs import code_key
from pretok_dagster.orchestration.history import last_materializations
from pretok_dagster.orchestration.liveness import live_runs
from pretok_dagster.orchestration.private_api import newest_backfill
from pretok_dagster.orchestration.server.flags import Flags, next_flags, write_flags
from pretok_dagster.planning.plan import glance
from pretok_dagster.reading.listing.source_files import list_source
from pretok_dagster.recipe.loading import load_recipe
from pretok_dagster.recipe.lock import Lock
from pretok_dagster.recipe.model import Recipe
from pretok_dagster.steps.graph import steps_of

_LEAST_PAUSE_SECONDS = 3
_PAUSE_PER_SECOND_OF_LOOKING = 20
"""So that listing a large or remote source takes a small share of the time."""


class Follower:
    """Make it before Dagster starts, which then loads true flags. `reload` raises `OSError` if Dagster is away."""

    def __init__(self, instance: dg.DagsterInstance, recipe: Recipe, reload: Callable[[], None]) -> None:
        self._instance = instance
        self._reload = reload
        self._recipe = recipe
        self._is_broken = False
        self._flags: Flags = {}
        self._saved = self._last_saved()
        self._backfill = newest_backfill(instance)
        self._seen: object = None
        self._next_look = 0.0
        write_flags(recipe, self._flags)
        self._sync_partitions()
        self._update_flags()
        self._is_reload_due = False

    def follow(self) -> None:
        """One round, which is cheap unless something has happened or it is time to list the files again."""
        if is_saved := (saved := self._last_saved()) != self._saved:
            self._saved, self._is_reload_due = saved, True
            try:
                self._recipe, self._is_broken = load_recipe(self._recipe.path), False
            except PretokError:
                self._is_broken = True  # The reload shows the error.
        if not self._is_broken:
            if (backfill := newest_backfill(self._instance)) != self._backfill or is_saved:
                self._backfill = backfill
                self._sync_partitions()
            self._update_flags()
        if self._is_reload_due:
            with suppress(OSError):
                self._reload()
                self._is_reload_due = False

    def _last_saved(self) -> tuple[int, ...] | None:
        with suppress(OSError):
            status = self._recipe.path.stat()
            return status.st_ino, status.st_size, status.st_ctime_ns
        return None

    def _update_flags(self) -> None:
        """Not during a run, which is changing them."""
        recipe, instance = self._recipe, self._instance
        if live_runs(instance, recipe):
            return
        steps = steps_of(recipe)
        code = list(map(code_key, steps.values()))
        last_run = [record.storage_id for record in instance.get_run_records(limit=1)]
        seen, started = [self._saved, code, last_run], time.monotonic()
        if seen == self._seen and started < self._next_look:
            return
        flags: Flags = {}
        if last_materializations(instance, steps.values()):
            with closing(Workspace(recipe)) as workspace:
                intents = glance(workspace, steps)
            if live_runs(instance, recipe):
                return
            flags = dict(next_flags(instance, intents, self._flags))
        if flags != self._flags:
            write_flags(recipe, flags)
            self._flags, self._is_reload_due = flags, True
        pause = max(_LEAST_PAUSE_SECONDS, _PAUSE_PER_SECOND_OF_LOOKING * (time.monotonic() - started))
        self._seen, self._next_look = seen, time.monotonic() + pause

    def _sync_partitions(self) -> None:
        """Gives a new source partitions to backfill, and removes those that had to stay for a backfill's sake.

        Once a source has a history, only a run adds to them, as it can tell whether a name's old status still holds.
        """
        recipe, instance = self._recipe, self._instance
        for source in recipe.sources:
            partitions = FilePartitions(recipe, source)
            # A run meets the same fault, and shows it.
            with suppress(PretokError):
                files = list_source(recipe, source, Lock(recipe)).files
                if not any(map(instance.get_latest_materialization_event, partitions.asset_keys)):
                    partitions.add(instance, files, nullcontext())
                partitions.remove_all_but(instance, files)
