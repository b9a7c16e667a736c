"""One asset for each step, and one for each source's shards."""

import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

import dagster as dg

from pretok_dagster.orchestration.assets import specs
from pretok_dagster.orchestration.assets.edges import OUTPUT, manifest_type
from pretok_dagster.orchestration.assets.execution import Execution
from pretok_dagster.orchestration.assets.partitions import FilePartitions
from pretok_dagster.orchestration.loaded import Loaded
from pretok_dagster.orchestration.names import asset_key, io_manager_key, session_key
from pretok_dagster.steps.step import Step
from pretok_dagster.store.manifest import Manifest

Upstream = Mapping[str, Sequence[dg.AssetKey]]
"""A source or an eval to the host project's assets that write its files."""


class Assets:
    def __init__(self, loaded: Loaded, upstream: Upstream) -> None:
        self._loaded = loaded
        self._recipe = loaded.recipe
        self._steps = loaded.steps
        self._upstream = upstream
        self._types = {name: manifest_type(step) for name, step in loaded.steps.items()}
        self._resources = {session_key(loaded.recipe)}

    def definitions(self, left_out: Collection[str] = ()) -> list[dg.AssetsDefinition]:
        """The steps in `left_out` can be read, and not run."""
        # Backfill policies are beta, which is nothing that a user can act on.
        with warnings.catch_warnings(action="ignore", category=dg.BetaWarning):
            return [
                asset
                for step in self._steps.values()
                for asset in ([self._readable(step)] if step.name in left_out else self._assets_of(step))
            ]

    def _readable(self, step: Step) -> dg.AssetsDefinition:
        spec = dg.AssetSpec(asset_key(step), metadata={OUTPUT: step.name})
        return dg.AssetsDefinition(specs=[spec.with_io_manager_key(io_manager_key(self._recipe))])

    def _assets_of(self, step: Step) -> Iterator[dg.AssetsDefinition]:
        if step.kind == "source":
            yield self._shards(step)
        yield self._asset(step)

    def _asset(self, step: Step) -> dg.AssetsDefinition:
        @dg.asset(
            **specs.properties(step, self._steps),
            code_version=self._loaded.code_versions[step.name],
            ins=self._ins(step.needs),
            deps=self._upstream.get(step.subject) if step.kind == "raw" else None,
            dagster_type=self._types[step.name],
            io_manager_key=io_manager_key(self._recipe),
            required_resource_keys=self._resources,
            op_tags=self._loaded.op_tags | {"dagster/priority": str(_priority(step))},
        )
        def build(context: dg.AssetExecutionContext, **inputs: Manifest | None):  # type: ignore[no-untyped-def]
            yield from Execution(context.op_execution_context, step, self._loaded).materialize()

        return build

    def _shards(self, step: Step) -> dg.AssetsDefinition:
        """Nothing depends on it, as the source builds the shards that it lacks.

        It has no output, which would mark every partition of the run at once. It reports each one by itself.
        """
        # The UI warns that a backfill "may fail" after an asset that was never built, though it needs none of them.
        flags = self._loaded.flags
        needs = [name for name in step.needs if flags is None or name in flags]
        # A backfill transforms its own files, so it does not wait for all the others'.
        records = [name for name in needs if self._steps[name].kind == "records"]

        @dg.asset(
            **specs.shards_properties(step),
            ins=self._ins(name for name in needs if name not in records),
            deps=[asset_key(self._steps[name]) for name in records],
            partitions_def=FilePartitions(self._recipe, step.subject).definition,
            backfill_policy=dg.BackfillPolicy.single_run(),
            output_required=False,
            io_manager_key=io_manager_key(self._recipe),
            required_resource_keys=self._resources,
            op_tags=self._loaded.op_tags,
        )
        def shards(context: dg.AssetExecutionContext, **inputs: Manifest | None):  # type: ignore[no-untyped-def]
            yield from Execution(context.op_execution_context, step, self._loaded).backfill()

        return shards

    def _ins(self, names: Iterable[str]) -> dict[str, dg.AssetIn]:
        keys = {name: asset_key(self._steps[name]) for name in names}
        return {key.path[-1]: dg.AssetIn(key, dagster_type=self._types[name]) for name, key in keys.items()}


def _priority(step: Step) -> int:
    """Files are hashed while the tokenizer loads. The pass that tokenizes also makes attributes, and needs evals."""
    if step.kind == "raw":
        return 2
    return 1 if step.subject in step.recipe.evals else -1 if step.kind == "attribute" else 0
