"""What the steps of one run share."""

from __future__ import annotations

import math
import os
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

import filelock

from pretok_dagster.core.errors import DataError, PretokError
from pretok_dagster.core.keys import key_of
from pretok_dagster.executor.base import Executor, Progress
from pretok_dagster.executor.cluster import Cluster
from pretok_dagster.executor.processes import Processes
from pretok_dagster.recipe.lock import Lock
from pretok_dagster.recipe.model import Recipe
from pretok_dagster.recipe.store_rules import require_name_for_store
from pretok_dagster.store.leases import leased, live_leases
from pretok_dagster.store.raw import Entry
from pretok_dagster.store.shards import ShardUse
from pretok_dagster.store.versions import Versions, is_dropped, last_listed, store_of

if TYPE_CHECKING:
    from pretok_dagster.steps.step import Step

T = TypeVar("T")


class Observer:
    """Hears what a run does. This one tells nobody."""

    def progress(self, progress: Progress) -> None: ...

    def info(self, message: str) -> None: ...

    def warn(self, message: str) -> None: ...

    def shard_built(self, use: ShardUse) -> None: ...

    def shard_failed(self, entry: Entry, error: DataError) -> None: ...


@dataclass(frozen=True)
class Sizes:
    """Where blocks, parts and row groups end. They are constants, so that no result depends on the machine.

    Stored shards number their parts by block, so `block_bytes` is part of the store's format.
    """

    block_bytes: int = 4 * 2**20
    part_tokens: int = 8 * 2**20
    row_group_tokens: int = 2**20
    parts_per_export_file: int = 32
    inline: int = 2**20
    """A job of up to this many bytes or tokens starts no worker."""


@dataclass
class Workspace:
    """Enter it to build. `limit` makes the run a trial on that many records of each split.

    Files that changed in the last `settle` seconds are left for a later run. `update` resolves Hub names anew.
    Whoever runs the steps may list them in `steps_to_run`, so that one pass over a file can serve several.
    """

    recipe: Recipe
    observer: Observer = field(default_factory=Observer)
    limit: int | None = None
    settle: float = 0
    update: bool = False
    sizes: Sizes = field(default_factory=Sizes)

    def __post_init__(self) -> None:
        self.store = store_of(self.recipe, trial=self.limit is not None)
        self.lock = Lock(self.recipe, self.update)
        self.shards_built: set[str] = set()
        self._known: dict[str, Any] = {}
        self.listed_at: dict[str, float] = {}
        self.found_whole: set[str] = set()
        self.steps_to_run: Sequence[Step] = ()
        self.may_write = False
        self._has_turn = False
        self._exits = ExitStack()

    def __enter__(self) -> Self:
        require_name_for_store(self.recipe)
        store = store_of(self.recipe)
        self._exits.enter_context(leased(store, "build", self.recipe.name))
        if live_leases(store, "gc"):
            self.observer.info("Waiting for `pretok gc` to end.")
            while live_leases(store, "gc"):
                time.sleep(0.5)
        self.may_write = True
        for output in (self.store / self.recipe.name).names():
            if self.limit is None and is_dropped(self.recipe, output) and self.versions(output).names():
                self.versions(output).note_dropped()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Ends the workers, then the lease."""
        self._exits.close()

    @cached_property
    def executor(self) -> Executor:
        def report(progress: Progress) -> None:
            self.observer.progress(progress)

        options = self.recipe.executor
        executor = (
            Cluster(report, options.dask) if options.dask else Processes(report, options.workers, self.sizes.inline)
        )
        self._exits.callback(executor.close)
        return executor

    def once(self, name: str, look: Callable[[], T]) -> T:
        """A run looks at each thing outside the store once, so that a key and what is built under it agree.

        A second asker gets the same answer or the same fault.
        """
        if name not in self._known:
            try:
                self._known[name] = look()
            except PretokError as fault:
                self._known[name] = fault
        if isinstance(known := self._known[name], PretokError):
            raise known
        return known

    def list_once(self, source: str, look: Callable[[], T]) -> T:
        """`once`, for the listing of a source's files. Its time decides which of two builds ends up current."""

        def timed() -> T:
            # After every listing that the store has seen, even if another machine's clock runs ahead of this one's.
            after_stored = math.nextafter(last_listed(self.store, self.recipe.name, source), math.inf)
            self.listed_at[source] = max(time.time(), after_stored)
            return look()

        return self.once(f"listing of {source}", timed)

    def has_rivals(self) -> bool:
        """Whether another build is using the store."""
        return len(live_leases(store_of(self.recipe), "build")) > int(self.may_write)

    def versions(self, output: str) -> Versions:
        return Versions(self.store, self.recipe.name, output)

    @contextmanager
    def turn(self) -> Iterator[None]:
        """One step at a time on this machine builds into this store, as each uses every core.

        Correctness does not rest on it, and the system frees the lock of a process that is killed.
        """
        if self._has_turn:
            yield
            return
        name = f"pretok-{key_of([os.path.expanduser('~'), store_of(self.recipe).root.url])}.lock"
        lock = filelock.FileLock(Path(tempfile.gettempdir(), name))
        try:
            lock.acquire(timeout=10)
        except filelock.Timeout:
            self.observer.info("Waiting for another build that uses this store.")
            lock.acquire()
        self._has_turn = True
        try:
            yield
        finally:
            self._has_turn = False
            lock.release()
