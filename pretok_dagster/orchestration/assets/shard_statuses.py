"""Keeps what Dagster shows of a source's partitions in line with the shards in the store."""

from collections.abc import Iterable

import dagster as dg

from pretok_dagster.building.sharding import Sharder
from pretok_dagster.building.workspace import Workspace
from pretok_dagster.core.output_names import under_tokenizer
from pretok_dagster.orchestration.assets.metadata import shard_metadata
from pretok_dagster.orchestration.assets.partitions import FilePartitions
from pretok_dagster.orchestration.names import partition_key, shards_key
from pretok_dagster.orchestration.private_api import plan_partition
from pretok_dagster.steps.step import Inputs, Step
from pretok_dagster.store.output_manifests import entries_of
from pretok_dagster.store.raw import Entry, raw_name
from pretok_dagster.store.shards import ShardUse
from pretok_dagster.store.versions import TOKENIZER


class ShardStatuses:
    """For one op. `inputs` has the manifests of the tokenizer and of the source's files."""

    def __init__(
        self,
        context: dg.OpExecutionContext,
        workspace: Workspace,
        step: Step,
        inputs: Inputs,
        provenance: dict[str, str],
    ) -> None:
        source = step.subject
        self.sharder = Sharder(workspace, source, inputs[under_tokenizer(TOKENIZER, step.tokenizer)])
        self._asset = shards_key(step.recipe, source, step.tokenizer)
        self._context = context
        self._raw = inputs[raw_name(source)]
        self._partitions = FilePartitions(workspace.recipe, source)
        self._bad: set[str] = set()
        self._reported: set[str] = set()
        self._provenance = provenance

    def listed(self) -> dict[str, Entry]:
        """By partition."""
        return {partition_key(entry.split, entry.name): entry for entry in entries_of(self._raw)}

    def stored(self) -> dict[str, ShardUse]:
        """By partition, the listed files that have a shard."""
        listed = self.listed()
        shards = self.sharder.existing(list(listed.values()))
        return {
            partition: ShardUse.of(entry, shards[key])
            for partition, entry in listed.items()
            if (key := self.sharder.key(entry)) in shards and partition not in self._bad
        }

    def report(self, use: ShardUse) -> None:
        tags = {**self._provenance, "dagster/data_version": use.key}
        partition = partition_key(use.split, use.file)
        self._context.log_event(
            dg.AssetMaterialization(self._asset, partition=partition, metadata=shard_metadata(use), tags=tags)
        )
        self._reported.add(partition)

    def report_rest(self, partitions: Iterable[str]) -> None:
        """Those of them that have a shard from before, or from just before an interrupt."""
        stored = self.stored()
        for partition in partitions:
            if partition in stored and partition not in self._reported:
                self.report(stored[partition])

    def report_unknown(self, uses: Iterable[ShardUse]) -> None:
        """Those that Dagster does not know to be there: a renamed file's, say, or all of them in a new history."""
        by_partition = {partition_key(use.split, use.file): use for use in uses}
        known = self._partitions.materialized(self._context.instance, self._asset, by_partition)
        for partition, use in by_partition.items():
            if partition not in known:
                self.report(use)

    def report_bad(self, entry: Entry) -> None:
        self._bad.add(partition := partition_key(entry.split, entry.name))
        plan_partition(self._context, self._asset, partition)

    def correct(self, bad: Iterable[str] = ()) -> None:
        """For a run that leaves files without a shard, of which some may be green from an earlier content.

        Dagster can forget an asset's materializations, but not one partition's. So the true ones are reported again.
        `bad` has the partitions in which an earlier stage met a fault.
        """
        self._bad.update(bad)
        instance, stored = self._context.instance, self.stored()
        false = self._partitions.materialized(instance, self._asset, self.listed().keys() - stored.keys()) - self._bad
        if false and not self._partitions.is_being_backfilled(instance):
            instance.wipe_assets([self._asset])
            for partition in self._bad:
                plan_partition(self._context, self._asset, partition)
        self.report_unknown(stored.values())
