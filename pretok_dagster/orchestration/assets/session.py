"""What the ops of one run share: a workspace whose news reaches the run's log."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import dagster as dg

from pretok_dagster.building.workspace import Observer, Workspace
from pretok_dagster.core.errors import DataError, PretokError, RecipeError
from pretok_dagster.core.safe_text import printable, redact
from pretok_dagster.executor.base import Progress
from pretok_dagster.executor.interrupts import remembering_interrupts, repeat_lost_interrupt
from pretok_dagster.orchestration.liveness import claim_run
from pretok_dagster.orchestration.runs import waits_for_files_to_settle
from pretok_dagster.reading.faults import Unreachable
from pretok_dagster.recipe.model import Recipe
from pretok_dagster.store.manifest import Manifest
from pretok_dagster.store.raw import Entry
from pretok_dagster.store.shards import ShardUse
from pretok_dagster.tokenizing.resolving import NotDownloaded

LASTING = "needs_a_mend"
"""In the metadata of a failure that the same files and recipe would bring about again."""
_PROGRESS_SECONDS = 5


class StepFailure(dg.Failure):
    """A `PretokError` as the UI shows it. `build` raises `error` in its place."""

    def __init__(self, error: PretokError, causes: Sequence[PretokError] = ()) -> None:
        """`causes` are the faults of single files, which `error` may sum up."""
        metadata = {LASTING: True} if all(map(_is_lasting, (error, *causes))) else {}
        super().__init__(printable(redact(str(error))), metadata, allow_retries=False)
        self.error = error


def _is_lasting(error: PretokError) -> bool:
    return isinstance(error, DataError | RecipeError) and not isinstance(error, Unreachable | NotDownloaded)


@contextmanager
def shown_plainly(causes: Sequence[PretokError] = ()) -> Iterator[None]:
    try:
        yield
    except PretokError as error:
        # The cause may be a library's error that quotes a URL with its secret.
        raise StepFailure(error, causes) from None


class RunLog(Observer):
    """Writes to an op's log, and passes everything on to `listener`. The two callbacks hear of each file's end."""

    def __init__(self, log: logging.Logger, listener: Observer) -> None:
        self.on_shard: Callable[[ShardUse], None] = lambda _: None
        self.on_bad_file: Callable[[Entry], None] = lambda _: None
        self.faults: list[DataError] = []
        self._log = log
        self._listener = listener
        self._started = self._logged = time.monotonic()

    def progress(self, progress: Progress) -> None:
        repeat_lost_interrupt()
        self._listener.progress(progress)
        now = time.monotonic()
        if not progress.done:
            self._started = now
        elif progress.done == progress.total or now - self._logged >= _PROGRESS_SECONDS:
            self._logged = now
            self._log.info(_describe(progress, now - self._started))

    def info(self, message: str) -> None:
        self._listener.info(message)
        self._log.info(printable(message))

    def warn(self, message: str) -> None:
        self._listener.warn(message)
        self._log.warning(printable(message))

    def shard_built(self, use: ShardUse) -> None:
        self._listener.shard_built(use)
        self.on_shard(use)

    def shard_failed(self, entry: Entry, error: DataError) -> None:
        self._listener.shard_failed(entry, error)
        self._log.error(printable(redact(str(error))))
        self.faults.append(error)
        self.on_bad_file(entry)


def _describe(progress: Progress, seconds: float) -> str:
    text = f"{progress.label}: {100 * progress.done // progress.total}%"
    if progress.unit:
        text += f" of {progress.total:,} {progress.unit}"
    if progress.done == progress.total:
        return f"{text}, in {seconds:,.1f} s."
    return f"{text}, about {seconds * (progress.total / progress.done - 1):,.0f} s left."


class Session:
    """A resource. Its workspace is entered by the first op that builds, so a run that only reads holds no lease.

    `made` has the manifests that this process has made sure of, by name.
    """

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.made: dict[str, Manifest] = {}

    @contextmanager
    def building(self, context: dg.OpExecutionContext) -> Iterator[RunLog]:
        workspace, listener = self.workspace, self.workspace.observer
        workspace.observer = log = RunLog(context.log, listener)
        try:
            with remembering_interrupts(), shown_plainly(log.faults):
                if not workspace.may_write:
                    claim_run(context, workspace.recipe)
                    workspace.__enter__()
                yield log
        finally:
            workspace.observer = listener


def session_resource(recipe: Recipe) -> dg.ResourceDefinition:
    @dg.resource(description=f"The store and the workers of the recipe {recipe.name}.")
    def session(context: dg.InitResourceContext) -> Iterator[Session]:
        waits = context.run is not None and waits_for_files_to_settle(context.run)
        workspace = Workspace(recipe, settle=recipe.settle if waits else 0)
        try:
            yield Session(workspace)
        finally:
            workspace.close()

    return session
