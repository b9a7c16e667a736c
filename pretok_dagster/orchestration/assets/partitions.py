"""A source's files as Dagster partitions."""

from collections.abc import Collection, Iterable, Sequence
from contextlib import AbstractContextManager

import dagster as dg

from pretok_dagster.orchestration.names import partition_key, partitions_name, shards_key
from pretok_dagster.orchestration.private_api import add_run_tags, has_unfinished_backfill, plan_partition
from pretok_dagster.orchestration.runs import RANGE_TAGS, UNFINISHED, has_partitions
from pretok_dagster.reading.raw_file import RawFile
from pretok_dagster.recipe.model import Recipe
from pretok_dagster.steps.step import Step
from pretok_dagster.store.raw import Entry

_KEYS_PER_QUERY = 10_000
"""SQLite takes at most 32,766 values in a query."""
_FAILED = dg.RunsFilter(statuses=[dg.DagsterRunStatus.FAILURE, dg.DagsterRunStatus.CANCELED])
_RUNS_TO_RETRY = 100
Files = Collection[Entry | RawFile]


class FilePartitions:
    """The assets in `asset_keys` share them: the source's shards under each of its tokenizers."""

    def __init__(self, recipe: Recipe, source: str) -> None:
        self.asset_keys = [shards_key(recipe, source, tokenizer) for tokenizer in recipe.tokenizers_of(source)]
        self._name = partitions_name(recipe, source)
        self.definition = dg.DynamicPartitionsDefinition(name=self._name)

    def add(self, instance: dg.DagsterInstance, files: Files, turn: AbstractContextManager[None]) -> None:
        """In `turn`, as one of two runs that add the same partition would fail."""
        known = set(instance.get_dynamic_partitions(self._name))
        if new := [key for key in _keys(files) if key not in known]:
            with turn:
                for start in range(0, len(new), _KEYS_PER_QUERY):
                    instance.add_dynamic_partitions(self._name, new[start : start + _KEYS_PER_QUERY])

    def remove_all_but(self, instance: dg.DagsterInstance, files: Files) -> None:
        """Not during a backfill, which Dagster gives up if one of its partitions is removed."""
        known = instance.get_dynamic_partitions(self._name)
        gone = set(known).difference(_keys(files))
        if gone and not self.is_being_backfilled(instance):
            self._narrow_failed_runs(instance, known, gone)
            for key in gone:
                instance.delete_dynamic_partition(self._name, key)

    def _narrow_failed_runs(self, instance: dg.DagsterInstance, known: Sequence[str], gone: set[str]) -> None:
        """Deleting a bad file is a mend too, but Dagster cannot re-execute a range whose first or last key is gone."""
        place = {key: number for number, key in enumerate(known)}
        for run in (record.dagster_run for record in instance.get_run_records(_FAILED, limit=_RUNS_TO_RETRY)):
            first, last = (run.tags.get(tag, "") for tag in RANGE_TAGS)
            if self._selects(run) and {first, last} & gone and {first, last} <= place.keys():
                left = [key for key in known[place[first] : place[last] + 1] if key not in gone]
                if left:
                    add_run_tags(instance, run, dict(zip(RANGE_TAGS, (left[0], left[-1]), strict=True)))

    def _selects(self, run: dg.DagsterRun) -> bool:
        return not set(self.asset_keys).isdisjoint(run.asset_selection or ())

    def is_being_backfilled(self, instance: dg.DagsterInstance) -> bool:
        runs = (record.dagster_run for record in instance.get_run_records(UNFINISHED))
        return any(has_unfinished_backfill(instance, asset) for asset in self.asset_keys) or any(
            has_partitions(run) and self._selects(run) for run in runs
        )

    def fail(self, context: dg.OpExecutionContext, files: Files, turn: AbstractContextManager[None]) -> None:
        """They turn red when the run fails."""
        self.add(context.instance, files, turn)
        for asset in self.asset_keys:
            for key in _keys(files):
                plan_partition(context, asset, key)

    def need_no_run(self, instance: dg.DagsterInstance, files: Files) -> bool:
        """Whether they are just these files, and all green. A backfill that is under way sees to them itself."""
        keys = set(_keys(files))
        are_green = set(instance.get_dynamic_partitions(self._name)) == keys and all(
            self.materialized(instance, asset, keys) == keys for asset in self.asset_keys
        )
        return are_green or self.is_being_backfilled(instance)

    def materialized(self, instance: dg.DagsterInstance, asset: dg.AssetKey, keys: Iterable[str]) -> set[str]:
        """Those of `keys` that the UI shows in green."""
        statuses = instance.get_status_by_partition(asset, list(keys), self.definition) or {}
        return {key for key, status in statuses.items() if status and status.name == "MATERIALIZED"}


def lists_a_source(step: Step) -> bool:
    return step.kind == "raw" and step.subject in step.recipe.sources


def _keys(files: Files) -> list[str]:
    return list(dict.fromkeys(partition_key(file.split, file.name) for file in files))
