"""A source's files as Dagster partitions."""

from collections.abc import Collection, Iterable
from contextlib import AbstractContextManager

import dagster as dg

from pretok_dagster.orchestration.names import partition_key, partitions_name, shards_key
from pretok_dagster.orchestration.private_api import has_unfinished_backfill, plan_partition
from pretok_dagster.orchestration.runs import UNFINISHED, has_partitions
from pretok_dagster.reading.raw_file import RawFile
from pretok_dagster.recipe.model import Recipe
from pretok_dagster.steps.step import Step
from pretok_dagster.store.raw import Entry

_KEYS_PER_QUERY = 10_000
"""SQLite takes at most 32,766 values in a query."""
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
        gone = set(instance.get_dynamic_partitions(self._name)).difference(_keys(files))
        if gone and not self.is_being_backfilled(instance):
            for key in gone:
                instance.delete_dynamic_partition(self._name, key)

    def is_being_backfilled(self, instance: dg.DagsterInstance) -> bool:
        runs = (record.dagster_run for record in instance.get_run_records(UNFINISHED))
        return any(has_unfinished_backfill(instance, asset) for asset in self.asset_keys) or any(
            has_partitions(run) and set(self.asset_keys) & (run.asset_selection or set()) for run in runs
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
