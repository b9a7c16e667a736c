"""What the assets' ops do: bring a step and all before it up to date, and tell Dagster of each thing as it happens."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import dagster as dg

from pretok_dagster.building.inventory import new_files
from pretok_dagster.core.errors import DataError, PretokError, StoreError
from pretok_dagster.core.output_names import under_tokenizer
from pretok_dagster.core.safe_text import printable, some_of
from pretok_dagster.orchestration.assets import specs
from pretok_dagster.orchestration.assets.edges import refusal
from pretok_dagster.orchestration.assets.metadata import manifest_metadata
from pretok_dagster.orchestration.assets.partitions import FilePartitions, lists_a_source
from pretok_dagster.orchestration.assets.session import RunLog, Session, StepFailure, shown_plainly
from pretok_dagster.orchestration.assets.shard_statuses import ShardStatuses
from pretok_dagster.orchestration.history import CODE_VERSION, shows
from pretok_dagster.orchestration.loaded import Loaded
from pretok_dagster.orchestration.names import asset_key, partition_key, session_key, shards_key
from pretok_dagster.orchestration.private_api import last_events
from pretok_dagster.orchestration.runs import backfill_of
from pretok_dagster.reading.faults import FileFault, NoFiles
from pretok_dagster.reading.raw_file import RawFile
from pretok_dagster.steps.step import CheckFailed, Inputs, Step
from pretok_dagster.store.manifest import Check, Manifest
from pretok_dagster.store.output_manifests import entries_of, shards_of
from pretok_dagster.store.raw import Entry, raw_name
from pretok_dagster.store.versions import TOKENIZER

_READ_FROM_OUTSIDE = ("tokenizer", "raw", "records", "attribute")


class Execution:
    """Of one step, in one op. No op trusts what an earlier run made, so it does not matter which a run selects."""

    def __init__(self, context: dg.OpExecutionContext, step: Step, loaded: Loaded) -> None:
        self._context = context
        self._step = step
        self._loaded = loaded
        self._steps = loaded.steps
        self._session: Session = getattr(context.resources, session_key(step.recipe))
        self._workspace = self._session.workspace
        self._listed: set[str] = set()
        self._checks_of_failure: list[dg.AssetCheckEvaluation] = []

    def materialize(self) -> Iterator[Any]:
        """The UI hears of the checks even of a step that fails."""
        step, selection = self._step, self._context.run.asset_selection
        # A run of the whole job has an empty selection.
        selected = (one for one in self._steps.values() if not selection or asset_key(one) in selection)
        self._workspace.steps_to_run = [one for one in selected if one.name not in self._session.made]
        try:
            with self._building() as log:
                manifest = self._ensure(step, log)
                metadata = self._metadata(step, manifest)
        except StepFailure:
            yield from self._checks_of_failure
            raise
        # Dagster notes the inputs' versions as the op starts, which is before the op has renewed them.
        version, tags = dg.DataVersion(manifest.key), self._provenance(step, self._session.made)
        yield dg.MaterializeResult(value=manifest, metadata=metadata, data_version=version, tags=tags)
        for check in manifest.checks:
            yield dg.AssetCheckResult(asset_key=asset_key(step), **_verdict(check))
        for source in self._sources_listed():
            if source.name not in self._session.made and selection is not None and asset_key(source) not in selection:
                self._correct_partitions(source)

    def backfill(self) -> Iterator[dg.AssetCheckResult | dg.AssetCheckEvaluation]:
        """Dagster marks as failed those partitions of a failed run that it has not heard of."""
        try:
            self._tokenize(self._context.partition_keys)
        except StepFailure as failure:
            yield _evaluation(self._shards_key(self._step), _files_tokenized(failure.description))
            raise
        yield dg.AssetCheckResult(**_verdict(_files_tokenized()))

    def _tokenize(self, chosen: Sequence[str]) -> None:
        with self._building() as log:
            inputs: dict[str, Manifest] = {}
            for need in (self._steps[name] for name in self._step.needs):
                # A backfill transforms only its own files.
                is_foreseen = need.kind == "records"
                inputs[need.name] = need.planned(self._workspace, inputs) if is_foreseen else self._renew(need, log)
            statuses = self._statuses(self._step, inputs)
            listed = statuses.listed()
            log.on_shard, log.on_bad_file = statuses.report, statuses.report_bad
            with _on_failure(partial(statuses.report_rest, chosen)), self._workspace.turn():
                sharded = statuses.sharder.ensure([listed[key] for key in chosen if key in listed])
            statuses.report_rest(chosen)
            sharded.require_all()
            if gone := [key for key in chosen if key not in listed]:
                said = f"No file is left for {some_of(gone)}. The other partitions are built."
                # Dagster counts a backfill's partitions, and must not wait for these.
                if backfill_of(self._context.run) and not self._context.run.parent_run_id:
                    raise DataError(said)
                log.warn(said)

    @contextmanager
    def _building(self) -> Iterator[RunLog]:
        with shown_plainly():
            self._loaded.require_as_launched(self._context)
        with self._session.building(self._context) as log:
            yield log

    def _ensure(self, step: Step, log: RunLog) -> Manifest:
        inputs = {name: self._renew(self._steps[name], log) for name in step.needs}
        try:
            if step.kind == "source":
                manifest = self._tokenize_source(step, inputs, log)
            elif step.subject in step.recipe.sources and step.kind in ("raw", "records"):
                manifest = self._read_source(step, inputs, log)
            else:
                manifest = step.ensure(self._workspace, inputs)
        except CheckFailed as failure:
            self._checks_of_failure = [_evaluation(asset_key(step), check) for check in failure.checks]
            raise
        self._session.made[step.name] = manifest
        return manifest

    def _renew(self, need: Step, log: RunLog) -> Manifest:
        """Makes sure of a step that has no op before this one, and reports its asset if the UI shows it otherwise."""
        if manifest := self._session.made.get(need.name):
            return manifest
        key = asset_key(need)
        last = last_events(self._context.instance, [key]).get(key)
        # As when each op has a process of its own.
        is_from_this_run = (
            last and last.entry.run_id == self._context.run.run_id and need.kind not in _READ_FROM_OUTSIDE
        )
        manifest = self._workspace.versions(need.name).get() if is_from_this_run else self._ensure(need, log)
        if faults := need.faults(self._workspace, manifest):
            raise StoreError(refusal(need, faults))
        self._session.made[need.name] = manifest
        if is_from_this_run:
            return manifest
        tags = {**self._provenance(need, self._session.made), "dagster/data_version": manifest.key}
        shown = last.entry.asset_materialization if last and not last.was_attempted_since else None
        if not (shown and shows(shown, manifest) and tags.items() <= (shown.tags or {}).items()):
            self._context.log_event(dg.AssetMaterialization(key, metadata=self._metadata(need, manifest), tags=tags))
            for check in manifest.checks:
                self._report_check(key, check)
        return manifest

    def _tokenize_source(self, step: Step, inputs: Inputs, log: RunLog) -> Manifest:
        statuses = self._statuses(step, inputs)
        log.on_shard, log.on_bad_file = statuses.report, statuses.report_bad
        with _on_failure(statuses.correct):
            manifest = step.ensure(self._workspace, inputs)
        statuses.report_unknown(shards_of(manifest))
        self._report_check(self._shards_key(step), _files_tokenized())
        return manifest

    def _read_source(self, step: Step, inputs: Inputs, log: RunLog) -> Manifest:
        """Lists or transforms its files. A fault in one turns its partition red, as it would in tokenizing."""
        partitions, instance = FilePartitions(step.recipe, step.subject), self._context.instance
        bad: list[Entry] = []
        log.on_bad_file = bad.append
        self._listed.add(step.subject)
        try:
            manifest = step.ensure(self._workspace, inputs)
        except NoFiles:
            partitions.remove_all_but(instance, [])
            raise
        except PretokError as fault:
            faulty: list[Entry | RawFile] = [*bad, *self._files_named(step, fault)]
            partitions.fail(self._context, faulty, self._workspace.turn())
            for source in self._sources_listed():
                if source.subject == step.subject:
                    self._correct_partitions(source, {partition_key(file.split, file.name) for file in faulty})
            raise
        if lists_a_source(step):
            partitions.add(instance, entries_of(manifest), self._workspace.turn())
            partitions.remove_all_but(instance, entries_of(manifest))
        return manifest

    def _files_named(self, step: Step, fault: PretokError) -> list[RawFile]:
        """For a fault in hashing, which comes before a file has its entry."""
        with suppress(PretokError):
            if isinstance(fault, FileFault) and step.kind == "raw":
                files = new_files(self._workspace, step.subject)
                return [file for file in files if any(member.name == fault.file for member in file.members)]
        return []

    def _sources_listed(self) -> list[Step]:
        return [step for step in self._steps.values() if step.kind == "source" and step.subject in self._listed]

    def _correct_partitions(self, source: Step, bad: set[str] | None = None) -> None:
        """For when this run will not tokenize the files that it has found changed."""
        # A fault in the source's options is for its own step to show.
        with suppress(PretokError):
            tokenizer = self._workspace.versions(under_tokenizer(TOKENIZER, source.tokenizer)).current()
            if tokenizer and raw_name(source.subject) in self._session.made:
                inputs = {name: self._session.made[name] for name in source.needs if name in self._session.made}
                self._statuses(source, inputs | {tokenizer.name: tokenizer}).correct(bad or ())

    def _statuses(self, step: Step, inputs: Inputs) -> ShardStatuses:
        return ShardStatuses(self._context, self._workspace, step, inputs, self._provenance(step, inputs))

    def _report_check(self, asset: dg.AssetKey, check: Check) -> None:
        self._context.log_event(_evaluation(asset, check))  # type: ignore[arg-type]  # Its signature lacks this type

    def _shards_key(self, step: Step) -> dg.AssetKey:
        return shards_key(step.recipe, step.subject, step.tokenizer)

    def _provenance(self, step: Step, inputs: Inputs) -> dict[str, str]:
        """The tags that Dagster compares to tell what is unsynced."""
        tags = {CODE_VERSION: self._loaded.code_versions[step.name]}
        for name in inputs.keys() & step.needs:
            asset, key = asset_key(self._steps[name]).to_user_string(), inputs[name].key
            tags |= {f"dagster/input_data_version/{asset}": key, f"dagster/input_event_pointer/{asset}": "NULL"}
        return tags

    def _metadata(self, step: Step, manifest: Manifest) -> dict[str, Any]:
        last = self._context.instance.get_latest_materialization_event(asset_key(step))
        return manifest_metadata(self._workspace.store, manifest, last) | specs.column_metadata(step, self._steps)


@contextmanager
def _on_failure(report: Callable[[], None]) -> Iterator[None]:
    try:
        yield
    except (PretokError, KeyboardInterrupt, dg.DagsterExecutionInterruptedError):
        # The first fault is the one to show.
        with suppress(PretokError):
            report()
        raise


def _files_tokenized(fault: str | None = None) -> Check:
    return Check(name=specs.FILES_TOKENIZED, passed=not fault, message=fault or "Each file has its shard.")


def _evaluation(asset: dg.AssetKey, check: Check) -> dg.AssetCheckEvaluation:
    return dg.AssetCheckEvaluation(asset, **_verdict(check), blocking=check.blocking)


def _verdict(check: Check) -> dict[str, Any]:
    return {
        "check_name": check.name,
        "passed": check.passed,
        "severity": dg.AssetCheckSeverity.ERROR if check.blocking else dg.AssetCheckSeverity.WARN,
        "metadata": {"found": dg.MetadataValue.text(printable(check.message))},
    }
