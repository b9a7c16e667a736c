"""What the ops of one run share: a workspace whose news reaches the run's log."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import dagster as dg

from pretok_dagster.errors import DataError, PretokError
from pretok_dagster.executor.base import Progress
from pretok_dagster.executor.interrupts import remembering_interrupts, repeat_lost_interrupt
from pretok_dagster.orchestration.liveness import AUTOMATIC_TAG, claim_run
from pretok_dagster.recipe.model import Recipe
from pretok_dagster.safe_text import printable, redact
from pretok_dagster.steps.workspace import Observer, Workspace
from pretok_dagster.store.raw import Entry
from pretok_dagster.store.shards import ShardUse

_PROGRESS_SECONDS = 5


class StepFailure(dg.Failure):
    """A `PretokError` as the UI shows it. `build` raises `error` in its place."""

    def __init__(self, error: PretokError) -> None:
        super().__init__(printable(redact(str(error))), allow_retries=False)
        self.error = error


@contextmanager
def shown_plainly() -> Iterator[None]:
    try:
        yield
    except PretokError as error:
        # The cause may be a library's error that quotes a URL with its secret.
        raise StepFailure(error) from None


class RunLog(Observer):
    """Writes to an op's log, and passes everything on to `listener`. `on_shard` hears of each new shard."""

    def __init__(self, log: logging.Logger, listener: Observer) -> None:
        self.on_shard: Callable[[ShardUse], None] = lambda _: None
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


def _describe(progress: Progress, seconds: float) -> str:
    text = f"{progress.label}: {100 * progress.done // progress.total}%"
    if progress.unit:
        text += f" of {progress.total:,} {progress.unit}"
    if progress.done == progress.total:
        return f"{text}, in {seconds:,.1f} s."
    return f"{text}, about {seconds * (progress.total / progress.done - 1):,.0f} s left."


class Session:
    """A resource. Its workspace is entered by the first op that builds, so a run that only reads holds no lease."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace

    @contextmanager
    def building(self, context: dg.OpExecutionContext) -> Iterator[RunLog]:
        workspace, listener = self.workspace, self.workspace.observer
        workspace.observer = log = RunLog(context.log, listener)
        try:
            with remembering_interrupts(), shown_plainly():
                if not workspace.may_write:
                    claim_run(context, workspace.recipe)
                    workspace.__enter__()
                yield log
        finally:
            workspace.observer = listener


def session_resource(recipe: Recipe) -> dg.ResourceDefinition:
    @dg.resource(description=f"The store and the workers of the recipe {recipe.name}.")
    def session(context: dg.InitResourceContext) -> Iterator[Session]:
        is_automatic = context.run is not None and AUTOMATIC_TAG in context.run.tags
        workspace = Workspace(recipe, settle=recipe.settle if is_automatic else 0)
        try:
            yield Session(workspace)
        finally:
            workspace.close()

    return session
