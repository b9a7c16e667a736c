"""Workers on this machine."""

from __future__ import annotations

import ctypes
import gc
import multiprocessing
import os
import signal
import sys
import threading
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import contextmanager, nullcontext, suppress
from contextvars import ContextVar
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

import loky

from pretok_dagster.core.errors import BuildError
from pretok_dagster.executor.base import WORKER_ENVIRONMENT, Batch, Event, Executor, Progress, Result, WorkerDied
from pretok_dagster.executor.interrupts import uninterrupted
from pretok_dagster.executor.memory import release_memory

_RESTARTS = 2
_PR_SET_PDEATHSIG = 1
_BYTES_FOR_A_WORKER = 2**20
_TOKENS_FOR_A_NEW_START = 2**26
LOCAL_ENVIRONMENT = {
    **WORKER_ENVIRONMENT,
    # loky would take a loaded tokenizer and mapped files for a leak, and restart the worker.
    "LOKY_MAX_MEMORY_LEAK_SIZE": "1e18",
    "GLIBC_TUNABLES": ":".join(
        [
            "glibc.malloc.hugetlb=1",  # saves four page faults in five
            "glibc.malloc.tcache_count=2000",  # makes the reference a third faster
            # A block's buffers are reused. Fresh memory is slow, the more so when several workers ask for it at once.
            f"glibc.malloc.mmap_threshold={32 * 2**20}",
            f"glibc.malloc.trim_threshold={128 * 2**20}",
        ]
    ),
}
_DIED = (
    "A worker process died, perhaps for want of memory. Lower `executor.workers` or `max_document_bytes`, then run "
    "again; finished work is kept."
)
_progress_pipe: Connection | None = None
_last_job: str | None = None
_prepared: ContextVar[list[loky.ProcessPoolExecutor]] = ContextVar("prepared", default=[])  # noqa: B039 - never added to


class Processes(Executor):
    """Workers start on first need. A job of up to `inline_size` runs in this process, as that is quicker."""

    is_on_this_machine = True

    def __init__(self, on_progress: Callable[[Progress], None], workers: int | None, inline_size: int) -> None:
        super().__init__(on_progress)
        self._workers = workers or loky.cpu_count()
        self._inline_size = inline_size
        self._pool: loky.ProcessPoolExecutor | None = None
        self._has_worked = False
        self._lone_worker: Processes | None = None

    @property
    def workers(self) -> int:
        return self._workers

    def expect(self, size: int, prepare: Callable[[], None]) -> None:
        if size > self._inline_size:
            with suppress(BrokenExecutor):  # the job itself starts the workers again
                for _ in range(min(self._workers, size // _BYTES_FOR_A_WORKER + 1)):
                    self._started_pool().submit(prepare)

    def renew(self, tokens: int, prepare: Callable[[], None]) -> None:
        # The fast engine's cache of words lasts as long as its process. A short job could not repay a new start.
        if tokens > self._workers * _TOKENS_FOR_A_NEW_START and self._has_worked:
            self.close()
            self.expect(tokens, prepare)

    def close(self) -> None:
        if self._lone_worker:
            self._lone_worker.close()
        if self._pool:
            self._pool.shutdown(kill_workers=True)
            self._pool, self._has_worked = None, False

    def _few(self, workers: int) -> Executor:
        return Processes(self._on_progress, min(workers, self._workers), inline_size=-1)

    def _started_pool(self) -> loky.ProcessPoolExecutor:
        if self._pool is None:
            self._news, pipe = multiprocessing.Pipe(duplex=False)
            self._pool = _new_pool(self._workers, pipe)
        return self._pool

    def _run(self, batches: Iterator[Batch[Any, Any]], total: int) -> Iterator[Event]:
        if total <= self._inline_size:
            yield from ((batch, batch.run()) for batch in batches)
            return
        unfinished: deque[Batch[Any, Any]] = deque()
        for attempt in range(1 + _RESTARTS):
            try:
                if attempt == _RESTARTS:
                    # One at a time, which needs the least memory, and shows the task that ends its worker.
                    suspects = [single for batch in unfinished for single in batch.singly()]
                    unfinished.clear()
                    for suspect in suspects:
                        yield from self._run_in_pool(iter([suspect]), unfinished)
                yield from self._run_in_pool(batches, unfinished)
                return
            except BrokenExecutor:
                self.close()
            except BaseException:
                self.close()
                raise
        raise WorkerDied(_DIED, [task for batch in unfinished for task in batch.tasks])

    def _run_isolated(self, batches: Iterator[Batch[Any, Any]], total: int) -> Iterator[Event]:
        if total > self._inline_size:
            return self._run(batches, total)
        self._lone_worker = self._lone_worker or Processes(self._on_progress, workers=1, inline_size=-1)
        return self._lone_worker._run(batches, total)

    def _run_in_pool(self, batches: Iterator[Batch[Any, Any]], unfinished: deque[Batch[Any, Any]]) -> Iterator[Event]:
        """Starts with `unfinished`, and leaves there what was under way if the pool breaks."""
        pool, self._has_worked = self._started_pool(), True
        running: dict[Future[list[Any]], Batch[Any, Any]] = {}
        job = uuid.uuid4().hex
        try:
            while True:
                while len(running) <= self._workers and (unfinished or _pull(batches, unfinished)):
                    running[pool.submit(_run_batch, unfinished[0], job)] = unfinished[0]
                    unfinished.popleft()
                if not running:
                    return
                done = _done_soon(running)
                by_first = {batch.first: batch for batch in running.values()}
                while self._news.poll():
                    first, amount = self._news.recv()
                    if first in by_first:
                        yield by_first[first], amount
                for future in done:
                    results = future.result()
                    yield running.pop(future), results
        finally:
            unfinished.extend(running.values())


def in_subprocess(function: Callable[..., Result], *arguments: Any) -> Result:
    """Run one call in another process, so that what it imports and loads does not stay in this one."""
    with nullcontext() if is_prepared() else preparing():
        return begin_in_subprocess(function, *arguments)()


def begin_in_subprocess(function: Callable[..., Result], *arguments: Any) -> Callable[[], Result]:
    """Returns what waits for the result. The call begins at once if a process is prepared, and else at that wait."""
    if not is_prepared():
        return partial(in_subprocess, function, *arguments)
    try:
        return partial(_result_of, _prepared.get()[0].submit(function, *arguments))
    except BrokenExecutor:
        raise BuildError(_DIED) from None


def _result_of(future: Future[Result]) -> Result:
    while not _done_soon([future]):
        pass
    try:
        return future.result()
    except BrokenExecutor:
        raise BuildError(_DIED) from None


@contextmanager
def preparing() -> Iterator[None]:
    """One process serves all that this thread runs in a subprocess."""
    token = _prepared.set([_new_pool(1, None)])
    try:
        yield
    finally:
        end_prepared()
        _prepared.reset(token)


def is_prepared() -> bool:
    return bool(_prepared.get())


def end_prepared() -> None:
    """Frees that process's memory before its block ends."""
    while pools := _prepared.get():
        pools.pop().shutdown(kill_workers=True)


def _pull(batches: Iterator[Batch[Any, Any]], into: deque[Batch[Any, Any]]) -> bool:
    if batch := next(batches, None):
        into.append(batch)
    return batch is not None


@uninterrupted()
def _done_soon(futures: Iterable[Future[Result]]) -> set[Future[Result]]:
    return wait(futures, timeout=0.2, return_when=FIRST_COMPLETED).done


class _Pool(loky.ProcessPoolExecutor):
    submit = uninterrupted()(loky.ProcessPoolExecutor.submit)


def _new_pool(workers: int, pipe: Connection | None) -> loky.ProcessPoolExecutor:
    # loky spawns fresh interpreters without importing the caller's `__main__`, so a script needs no guard.
    return _Pool(workers, initializer=_start_worker, initargs=(os.getpid(), pipe), env=LOCAL_ENVIRONMENT)


def _start_worker(parent: int, pipe: Connection | None) -> None:
    global _progress_pipe
    _progress_pipe = pipe
    # Ctrl-C reaches the whole group; the parent ends its workers itself.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # A block's records make no cycles, and the collector would walk them again and again as they are parsed.
    gc.set_threshold(200_000, 50, 100)
    if sys.platform == "linux":
        # The thread below cannot run while a task holds the GIL, as one that is stuck in a regular expression does.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()


def _end_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)


def _run_batch(batch: Batch[Any, Any], job: str) -> list[Any]:
    global _last_job
    if _last_job not in (None, job):
        release_memory()  # this job may use another allocator than the last, and could not reuse what that one kept
    _last_job, pipe = job, _progress_pipe
    assert pipe
    # A message this short is written in one piece, so the pipe needs no lock that a dying worker could hold.
    return batch.run(lambda amount: pipe.send((batch.first, amount)))
