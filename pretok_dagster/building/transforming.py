"""Files to stored records. The step `NAME_records` and a backfill of shards both come through here."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from pretok_dagster.building.marks import blocking_of, marks_of
from pretok_dagster.building.reader_revisions import reader_revisions
from pretok_dagster.building.records_cache import RecordsCache
from pretok_dagster.building.workspace import Workspace
from pretok_dagster.core.errors import BuildError, DataError, RecipeError, StoreError
from pretok_dagster.core.keys import key_of
from pretok_dagster.core.safe_text import printable, some_of
from pretok_dagster.executor.base import WorkerDied
from pretok_dagster.recipe.blocklist import blocklist_path
from pretok_dagster.records.stripes import Stripe, run_in_stripes
from pretok_dagster.records.transforms.calling import Transform
from pretok_dagster.records.transforms.stored import StoredStripe, fields_read
from pretok_dagster.records.transforms.task import RecordsTask, Transformed
from pretok_dagster.records.user_code.present import Present
from pretok_dagster.records.user_code.program import Program
from pretok_dagster.records.user_code.project import Project
from pretok_dagster.records.user_code.reconciling import Reconciler
from pretok_dagster.store.input_list import InputList
from pretok_dagster.store.output_manifests import records_of
from pretok_dagster.store.raw import Entry
from pretok_dagster.store.records import FAILED_CALLS, RecordsSummary, records_folder, records_name
from pretok_dagster.store.versions import store_of

_UNBLOCKED_DIGITS = 16
"""So much of the key of a file's records is the same whichever of them are blocked."""


def file_key(entry: Entry, taken: int | None) -> str:
    """Of all that decides the records which are read from a file."""
    read = [entry.content, entry.format, entry.compression, entry.limit, entry.path, taken]
    return key_of([*read, *reader_revisions(entry)])


def project_of(workspace: Workspace) -> Project:
    """The folder of the user's code, with what pretok itself reads and writes there."""
    recipe, store = workspace.recipe, store_of(workspace.recipe).root
    outputs = [workspace.lock.path, *([Path(store.url)] if store.is_local else [])]
    outputs += [blocklist_path(recipe).with_suffix(".lock")] if recipe.blocklist else []
    files = (recipe.source(name).files or {} for name in [*recipe.sources, *recipe.evals])
    places = (recipe.locate(path) for by_split in files for paths in by_split.values() for path in paths)
    return Project(recipe.path.parent, outputs, [Path(place.url) for place in places if place.is_local])


def transform_of(workspace: Workspace, source: str) -> Transform:
    """Its files are read once in a run, so an edit during a build cannot part the code from its key."""

    def read() -> Transform:
        try:
            return Transform.read(workspace.recipe.source(source), project_of(workspace))
        except RecipeError as error:
            raise RecipeError(f"The transform of {source!r}: {error}") from None

    return workspace.once(f"transform of {source}", read)


def last_inputs(workspace: Workspace, output: str, program: Program) -> InputList:
    """Those of the current version of an output that the program makes, each as it is now."""
    current = None
    with suppress(StoreError):
        current = workspace.versions(output).current()
    then = InputList(**(current.basis.settings.get("inputs", {}) if current else {}))
    present = Present(program.project)
    return InputList(states=then.states | present.changes(then), written=then.written)


def program_key(workspace: Workspace, output: str, program: Program) -> str:
    """It changes with all that the code is known to rest on, and so tells when a failed run is worth another try."""
    return key_of([program.key, program.listed.states, last_inputs(workspace, output, program).states])


@contextmanager
def naming_the_transform(workspace: Workspace, source: str) -> Iterator[None]:
    """For a job that runs the user's functions, and whose tasks each have `files`."""
    if not workspace.recipe.source(source).user_functions:
        yield
        return
    try:
        yield
    except RecipeError as error:
        raise RecipeError(f"The transform of {source!r}: {error}") from None
    except WorkerDied as death:
        functions = " or ".join(workspace.recipe.source(source).user_functions)
        files = some_of(sorted({file.name for task in death.tasks for file in task.files}))
        said = (
            f"The transform of {source!r}: {functions} ended its process on {files}, each time that it was tried. Look "
            "for a call of `os._exit`, a crash in a compiled library, or a use of more memory than there is."
        )
        raise WorkerDied(printable(said), death.tasks) from None


class Transformer:
    """Of one source or eval, in one run. `cuts` is what `take` leaves of a file, and `open_raw` opens one."""

    def __init__(
        self, workspace: Workspace, source: str, cuts: dict[Entry, int], open_raw: Callable[[Entry], Stripe]
    ) -> None:
        self._workspace = workspace
        self._source = source
        self._cuts = cuts
        self._open_raw = open_raw
        self._transform = transform_of(workspace, source)
        in_use: set[str] = set()
        with suppress(StoreError):
            if current := workspace.versions(records_name(source)).current():
                in_use = {use.key for use in records_of(current)}
        self._cache = RecordsCache(workspace.store, self._transform.program, workspace.recipe.name, in_use)

    def key(self, entry: Entry) -> str:
        """Of a file's stored records."""
        return self._cache.found([file := self._file_key(entry)])[file].key

    def stored(self, entries: Sequence[Entry]) -> dict[Entry, RecordsSummary]:
        """Those whose records the store has, made from inputs that are unchanged."""
        files = {entry: self._file_key(entry) for entry in entries}
        found = self._cache.found(files.values())
        return {entry: found[file].summary for entry, file in files.items() if file in found}

    def inputs(self, entries: Sequence[Entry]) -> InputList:
        """What the functions read for these files. Until all are transformed, the last version stands in."""
        stored = self.stored(entries)
        if any(entry not in stored for entry in entries):
            return last_inputs(self._workspace, records_name(self._source), self._transform.program)
        return InputList.union(summary.inputs for summary in stored.values())

    def identities(self, entries: Sequence[Entry]) -> list[list[str | None]]:
        """What a file's records add to the keys of all that is made from them.

        The digest stands for the inputs, so a file whose records come out the same again keeps its shard.
        """
        stored = self.stored(entries)
        return [[self._transform.key, stored[entry].digest if entry in stored else None] for entry in entries]

    def missing(self, entries: Sequence[Entry], retry: bool = False) -> list[Entry]:
        """With `retry`, or where bad rows are not skipped, also those for which the function has failed."""
        stored, retry = self.stored(entries), retry or not self._transform.options.skips_bad_rows
        return [one for one in entries if one not in stored or (retry and stored[one].ledger.notes[FAILED_CALLS])]

    def ensure(self, entries: Sequence[Entry], retry: bool = False) -> dict[Entry, DataError]:
        """Transforms the files that need it, and returns the faults. A faulty file stops no other."""
        if self.missing(entries, retry):
            self._cache.look_again()  # Another build may have made some since this one looked.
        keys = {entry: self._cache.key_to_make(self._file_key(entry)) for entry in self.missing(entries, retry)}
        faults, tasks = {}, {}
        for entry, key in keys.items():
            try:
                stripe = self._open_raw(entry)
            except DataError as fault:
                faults[key] = fault
                continue
            blocking = blocking_of(self._workspace)
            place = self._workspace.store, key, entry.content, self._source
            tasks[key] = RecordsTask(*place, self._transform, stripe, blocking.wanted if blocking else None)
        try:
            with naming_the_transform(self._workspace, self._source):
                faults |= self._run(list(tasks.values())) if tasks else {}
        except WorkerDied as death:
            fatal = {task.key for task in death.tasks}
            for entry in (entry for entry, key in keys.items() if key in fatal):
                self._workspace.observer.shard_failed(entry, DataError(str(death)))
            raise BuildError(str(death)) from None
        return {entry: faults[key] for entry, key in keys.items() if key in faults}

    def open(self, entry: Entry) -> StoredStripe:
        if not (summary := self.stored([entry]).get(entry)):
            raise StoreError(
                f"{entry.name} has not been through the transform of {self._source!r} as it is now. Run "
                f"`pretok build`, or materialize {self._source}_records and what follows it."
            )
        raw, folder = self._open_raw(entry), records_folder(self._workspace.store, self.key(entry))
        read = self._workspace.once(f"fields of {self._source}", lambda: fields_read(self._transform.options))
        return StoredStripe(
            raw.file, raw.block_bytes, raw.limit, folder=folder, digest=summary.digest, fields_read=read
        )

    def however_blocked(self, entries: Sequence[Entry]) -> dict[Entry, str]:
        """The key of some stored records of each file that has any, from this or another blocklist."""
        stored = defaultdict(list)
        for name in records_folder(self._workspace.store, self._transform.key).names():
            stored[name[:_UNBLOCKED_DIGITS]].append(name)
        files = {entry: stored[file_key(entry, self._cuts.get(entry))[:_UNBLOCKED_DIGITS]] for entry in entries}
        found = self._cache.found(name for names in files.values() for name in names)
        return {entry: found[name].key for entry, names in files.items() for name in names if name in found}

    def key_if_nothing_is_blocked(self, entry: Entry) -> str:
        return self._cache.key_to_make(file_key(entry, self._cuts.get(entry)))

    def _file_key(self, entry: Entry) -> str:
        key, marks = file_key(entry, self._cuts.get(entry)), marks_of(self._workspace, self._source, entry)
        return key if marks == () else key[:_UNBLOCKED_DIGITS] + key_of(marks)

    def _run(self, files: list[RecordsTask]) -> dict[str, DataError]:
        workspace, faults, made = self._workspace, {}, {}
        label = f"{'Transforming' if self._transform.options.transform else 'Extracting'} {self._source}"
        reconciler = Reconciler(self._transform.program.project, bool(workspace.recipe.executor.dask))
        for task, results in run_in_stripes(workspace.executor, label, RecordsTask.run, files, isolated=True):
            reports = (report for one in results if isinstance(one, Transformed) for report in one.reports)
            if isinstance(outcome := task.conclude(results, reconciler.take(reports)), DataError):
                faults[task.key] = outcome
            else:
                made[task.key] = outcome
        self._cache.add(made, reconciler)
        for warning in reconciler.warnings():
            workspace.observer.warn(printable(f"The transform of {self._source!r}: {warning}"))
        return faults
