"""Files to stored attributes. All that a file lacks are made in one pass, with its shard if it lacks that too."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from typing import NamedTuple

from pretok_dagster.attributes.annotating import Annotated, AnnotateTask, Job
from pretok_dagster.attributes.annotator import Annotator
from pretok_dagster.building.inventory import records_keys, reopen, unblocked_key
from pretok_dagster.building.records_cache import Found, RecordsCache
from pretok_dagster.building.workspace import Workspace
from pretok_dagster.core.errors import DataError, PretokError, RecipeError
from pretok_dagster.core.keys import key_of
from pretok_dagster.core.ledger import Ledger
from pretok_dagster.core.safe_text import printable, some_of
from pretok_dagster.executor.base import WorkerDied
from pretok_dagster.io.folder import Folder
from pretok_dagster.recipe.formats import FILE_FORMATS
from pretok_dagster.records.bad_rows import line_of_fault
from pretok_dagster.records.items import ItemReader
from pretok_dagster.records.stripes import Stripe, run_in_stripes
from pretok_dagster.records.transforms.stored import StoredStripe
from pretok_dagster.records.user_code.reconciling import Reconciler
from pretok_dagster.store.attributes import ATTRIBUTES, attributes_folder
from pretok_dagster.store.input_list import InputList
from pretok_dagster.store.raw import Entry
from pretok_dagster.store.records import RECORDS_MANIFEST, FileRecords, RecordsSummary, whole_records


class File(NamedTuple):
    """A listed file, and the key of its records."""

    entry: Entry
    key: str


def files_of(workspace: Workspace, source: str, entries: Sequence[Entry]) -> list[File]:
    return list(map(File, entries, records_keys(workspace, source, entries)))


class Cache:
    """The stored values of one annotator for one source, in one run. Of values that fit, those `in_use` come first."""

    def __init__(self, workspace: Workspace, source: str, annotator: Annotator, in_use: Collection[str] = ()) -> None:
        self.annotator, self._workspace = annotator, workspace
        self._items_key = ItemReader(workspace.recipe.source(source)).key
        self.folder = key_of([self._items_key, annotator.key])[:16]
        self._found: dict[str, Found | None] = {}
        self._of_program = annotator.program and RecordsCache(
            workspace.store, annotator.program, workspace.recipe.name, in_use, ATTRIBUTES
        )
        self._made: dict[str, RecordsSummary] = {}
        self._reconciler: Reconciler | None = None

    @classmethod
    def of(cls, workspace: Workspace, source: str, annotator: Annotator, in_use: Collection[str] = ()) -> Cache:
        return workspace.once(f"values of {source} {annotator.key}", lambda: cls(workspace, source, annotator, in_use))

    def stored(self, files: Iterable[File]) -> dict[File, Found]:
        """Those whose values the store has whole."""
        keys = {file: self._file_key(file) for file in files}
        if self._of_program:
            found = self._of_program.found(keys.values())
            return {file: found[key] for file, key in keys.items() if key in found}
        unknown = {f"{self.folder}/{key}": key for key in keys.values() if key not in self._found}
        self._found |= dict.fromkeys(unknown.values())
        for place, summary in whole_records(self._workspace.store, unknown, ATTRIBUTES).items():
            self._found[unknown[place]] = Found(place, summary)
        return {file: one for file, key in keys.items() if (one := self._found[key])}

    def missing(self, files: Sequence[File]) -> list[File]:
        stored = self.stored(files)
        return [file for file in files if file not in stored]

    def forget_damaged(self, files: Sequence[File]) -> None:
        """Reads all the stored values, so that those which have changed on the disk are made again."""
        stored, executor = self.stored(files), self._workspace.executor
        folders = [attributes_folder(self._workspace.store, found.key) for found in stored.values()]
        sizes = [64 * found.summary.ledger.records.out for found in stored.values()]
        for file, is_intact in zip(stored, executor.map("Checking", _is_intact, folders, sizes, ""), strict=True):
            if not is_intact:
                self._found[self._file_key(file)] = None

    def key_to_make(self, file: File) -> str:
        key = self._file_key(file)
        return self._of_program.key_to_make(key) if self._of_program else f"{self.folder}/{key}"

    def take(self, key: str, content: str, stripes: Sequence[Annotated]) -> DataError | RecipeError | None:
        """Stores what all of a file's stripes made, unless one met a fault. It counts after `finish`."""
        if faults := [made.fault for made in stripes if made.fault]:
            return min(faults, key=line_of_fault)
        inputs = InputList()
        if program := self.annotator.program:
            on_cluster = bool(self._workspace.recipe.executor.dask)
            self._reconciler = self._reconciler or Reconciler(program.project, on_cluster)
            inputs = self._reconciler.take(report for made in stripes for report in made.reports)
        parts = sorted((part for made in stripes for part in made.parts), key=lambda part: part.block)
        stored = FileRecords(
            content=content, parts=parts, ledger=Ledger.sum(made.ledger for made in stripes), inputs=inputs
        )
        stored.save(attributes_folder(self._workspace.store, key), RECORDS_MANIFEST, durable=True)
        self._made[key] = stored.summary
        return None

    def finish(self) -> None:
        made, reconciler, self._made, self._reconciler = self._made, self._reconciler, {}, None
        if self._of_program and reconciler:
            self._of_program.add(made, reconciler)
            for warning in reconciler.warnings():
                self._workspace.observer.warn(printable(f"An attribute's function: {warning}"))
        else:
            self._found |= {key.rpartition("/")[2]: Found(key, summary) for key, summary in made.items()}

    def _file_key(self, file: File) -> str:
        """A text file's record has its path, which the key of its records holds only if the source reads it."""
        fields = self.annotator.fields
        name = [file.entry.name] if file.entry.format == "text" and (fields is None or "path" in fields) else []
        return key_of([file.key, self._items_key, *name]) if name or self._of_program else file.key


def _is_intact(folder: Folder) -> bool:
    return all(map(folder.is_intact, FileRecords.load(folder, RECORDS_MANIFEST).files))


class Pass:
    """One pass over some files of a source. It must make what `needed` lacks.

    It also makes what later steps of this run would read those files again for. A fault in that is theirs to show.
    """

    def __init__(self, workspace: Workspace, source: str, files: Sequence[File], needed: Sequence[Cache] = ()) -> None:
        self._workspace, self._needed = workspace, needed
        caches = dict.fromkeys(needed)
        for step in workspace.steps_to_run if files and not any(one.annotator.workers for one in needed) else ():
            with suppress(PretokError):
                caches |= dict.fromkeys(step.caches(workspace, source))
        self._missing = {cache: set(cache.missing(files)) for cache in caches}
        self._caches: dict[str, Cache] = {}
        self.faults: list[DataError | RecipeError] = []

    def jobs(self, file: File, stripe: Stripe) -> list[Job]:
        jobs = []
        for cache in (cache for cache, files in self._missing.items() if file in files):
            # Identical files share their values.
            if (cache in self._needed or _can_join(cache.annotator, stripe)) and (
                key := cache.key_to_make(file)
            ) not in self._caches:
                self._caches[key] = cache
                jobs.append(Job(cache.annotator, key))
        return jobs

    def take(self, jobs: Sequence[Job], content: str, stripes: Sequence[Sequence[Annotated]]) -> None:
        for job, made in zip(jobs, zip(*stripes, strict=True), strict=True):
            cache = self._caches[job.key]
            if (fault := cache.take(job.key, content, made)) and cache in self._needed:
                self.faults.append(fault)

    def finish(self) -> None:
        for cache in self._missing:
            with nullcontext() if cache in self._needed else suppress(PretokError):
                cache.finish()


def _can_join(annotator: Annotator, stripe: Stripe) -> bool:
    """The user's code shares a pass only to save a download. Other columns would cut a table into other blocks."""
    is_stored, file = isinstance(stripe, StoredStripe), stripe.file
    if annotator.workers or (annotator.program and (is_stored or file.location.is_local)):
        return False
    return annotator.fields == () or is_stored or not FILE_FORMATS[file.format].is_table


def _as_it_was(workspace: Workspace, source: str, file: File) -> Stripe:
    """An earlier phase has the records from before some were blocked. Only their signatures are asked for."""
    stripe = reopen(workspace, source, file.entry)
    if not workspace.recipe.blocklist or [file] == files_of(workspace, source, [file.entry]):
        return stripe
    if workspace.recipe.has_records(source) or file.key != unblocked_key(workspace, source, file.entry):
        raise DataError(f"the blocklist has changed the records of {file.entry.name}.")
    return replace(stripe, blocked=())


def annotate(workspace: Workspace, source: str, caches: Sequence[Cache], files: Sequence[File]) -> None:
    """Makes the values that are missing. A faulty file stops no other."""
    if not (files := list(dict.fromkeys(file for cache in caches for file in cache.missing(files)))):
        return
    one_pass, options, tasks = Pass(workspace, source, files, caches), workspace.recipe.source(source), []
    for file in files:
        stripe = _as_it_was(workspace, source, file)
        if jobs := one_pass.jobs(file, stripe):
            tasks.append(AnnotateTask(workspace.store, file.entry.content, options, stripe, jobs))
    isolated = any(job.annotator.program for task in tasks for job in task.jobs)
    try:
        with workspace.executor.at_most(caches[0].annotator.workers) as executor:
            for task, stripes in run_in_stripes(executor, f"Reading {source}", AnnotateTask.run, tasks, isolated):
                one_pass.take(task.jobs, task.content, stripes)
    except WorkerDied as death:
        if not isolated:
            raise
        names = some_of(sorted({file.name for task in death.tasks for file in task.files}))
        raise DataError(
            printable(
                f"an attribute's function ended its process on {names}, each time that it was tried. Look for a call "
                "of `os._exit`, a crash in a compiled library, or a use of more memory than there is."
            )
        ) from None
    finally:
        one_pass.finish()
    if faults := one_pass.faults:
        more = f"\n{len(faults) - 1:,} more of its files failed too." if len(faults) > 1 else ""
        raise type(faults[0])(f"{faults[0]}{more}")
