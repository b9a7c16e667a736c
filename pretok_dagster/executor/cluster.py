"""Workers of a Dask cluster. They share only the store with this process."""

from __future__ import annotations

import os
import pickle
import queue
import sys
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import cached_property
from importlib import metadata
from itertools import islice
from typing import Any

from pretok_dagster.core.errors import BuildError, PretokError, RecipeError
from pretok_dagster.core.safe_text import redact
from pretok_dagster.executor.base import WORKER_ENVIRONMENT, Batch, Event, Executor, Progress, WorkerDied
from pretok_dagster.executor.same_code import code_checksum

NO_WORKERS_SECONDS = 600
_REPORT_SECONDS = 1.0
_FETCH_SECONDS = 30
_TOPIC = "pretok-progress"
_SAME_EVERYWHERE = ("pretok-dagster", "tokenizers")
"""With another version of these, a worker could store other tokens under the same key."""
_RUN_AGAIN = "run again; finished work is kept."


class Cluster(Executor):
    """Connects on first need, so a rerun with nothing to do needs no cluster. Dask reruns a dead worker's tasks."""

    def __init__(self, on_progress: Callable[[Progress], None], address: str, most: int | None = None) -> None:
        super().__init__(on_progress)
        self._address = address
        self._most = most
        self._chosen: list[str] = []
        self._heard: dict[str, float] = {}
        self._versions = {package: metadata.version(package) for package in _SAME_EVERYWHERE}

    @cached_property
    def _client(self) -> Any:
        try:
            from distributed import Client
        except ImportError:
            raise RecipeError("`executor.dask` needs Dask. Install pretok with its `dask` extra.") from None
        try:
            client = Client(self._address, set_as_default=False)
        except (OSError, RuntimeError, TypeError, ValueError) as error:
            raise BuildError(
                redact(f"Cannot reach the Dask scheduler at {self._address}: {str(error).rstrip('.')}. ")
                + "Start it, or correct `executor.dask`."
            ) from None
        client.subscribe_topic(_TOPIC, self._hear)
        return client

    @property
    def workers(self) -> int:
        return max(1, self._threads())

    def close(self) -> None:
        if client := self.__dict__.pop("_client", None):
            client.close()

    def _threads(self) -> int:
        with self._connected() as client:
            threads = client.nthreads()
        if not self._most:
            return sum(threads.values())
        # Once chosen they stay, as tasks that wait are bound to them.
        self._chosen = self._chosen or sorted(threads)[: self._most]
        return sum(address in threads for address in self._chosen)

    def _few(self, workers: int) -> Executor:
        return Cluster(self._on_progress, self._address, workers)

    def _hear(self, event: tuple[float, tuple[str, float]]) -> None:
        key, amount = event[1]
        if key in self._heard:
            self._heard[key] = amount

    def _run(self, batches: Iterator[Batch[Any, Any]], total: int) -> Iterator[Event]:
        running: dict[Any, Batch[Any, Any]] = {}
        ended: queue.SimpleQueue[Any] = queue.SimpleQueue()
        census = _Census(self._threads, self._on_progress)
        try:
            while True:
                # Even with no worker some tasks go out, as an adaptive cluster grows only when it has some.
                room = 2 * max(1, census.threads) - len(running) if self._chosen or not self._most else 0
                for batch in islice(batches, max(0, room)):
                    running[future := self._submit(batch)] = batch
                    future.add_done_callback(ended.put)
                if not running and room:
                    return
                # Not `as_completed`, which cannot be woken to count the workers and report progress.
                with suppress(queue.Empty):
                    future = ended.get(timeout=_REPORT_SECONDS)
                    if (results := self._fetch(future, running[future])) is None:
                        future.add_done_callback(ended.put)
                    else:
                        yield running.pop(future), results
                if census.renew():
                    yield from ((batch, self._heard[future.key]) for future, batch in running.items())
        finally:
            self._heard.clear()
            for future in running:
                future.release()

    def _submit(self, batch: Batch[Any, Any]) -> Any:
        key = f"pretok-{uuid.uuid4().hex}"
        self._heard[key] = 0
        parcel = _parcel(batch, key, self._versions)
        with self._connected() as client:
            return client.submit(parcel, key=key, workers=self._chosen or None)

    def _fetch(self, future: Any, batch: Batch[Any, Any]) -> list[Any] | None:
        """None if the worker that held the results has died, and Dask is making them again."""
        from distributed import KilledWorker

        if future.status == "error":
            if isinstance(error := future.exception(), KilledWorker):
                raise WorkerDied(
                    f"{error.allowed_failures + 1} Dask workers died on one task, the last at "
                    f"{error.last_worker.address}, perhaps for want of memory. See their logs. Give each more memory "
                    f"or lower `max_document_bytes`, then {_RUN_AGAIN}",
                    batch.tasks,
                )
            raise error
        with self._connected():
            try:
                answer = future.result(_FETCH_SECONDS)
            except TimeoutError:
                return None
        del self._heard[future.key]
        if isinstance(answer, str):
            raise BuildError(f"A Dask worker {answer}. Give every worker this environment, then {_RUN_AGAIN}")
        if isinstance(results := pickle.loads(answer), PretokError):
            results.args = (f"{results}\nThis was on a Dask worker, which needs its own access to sources and store.",)
            raise results
        return results

    @contextmanager
    def _connected(self) -> Iterator[Any]:
        client = self._client
        lost = BuildError(redact(f"The Dask scheduler at {self._address} is gone. Start it, then {_RUN_AGAIN}"))
        if client.status != "running":
            raise lost
        try:
            yield client
        except Exception as error:
            # A client that has lost its scheduler fails in many ways.
            if isinstance(error, OSError | CancelledError) or client.status != "running":
                raise lost from None
            raise


class _Census:
    """How many threads the cluster has. Workers come and go, and there may be none for a while."""

    def __init__(self, count: Callable[[], int], on_progress: Callable[[Progress], None]) -> None:
        self._count = count
        self._on_progress = on_progress
        self.threads = count()
        self._counted = self._last_seen = time.monotonic()
        self._is_waiting = False

    def renew(self) -> bool:
        """Whether it was time to count again."""
        if (now := time.monotonic()) - self._counted < _REPORT_SECONDS:
            return False
        self.threads, self._counted = self._count(), now
        if self._is_waiting or not self.threads:
            self._on_progress(Progress("Waiting for a Dask worker", min(1, self.threads), 1, ""))
        self._is_waiting = not self.threads
        if self.threads:
            self._last_seen = now
        elif now - self._last_seen > NO_WORKERS_SECONDS:
            raise BuildError(
                f"The Dask cluster has had no worker for {NO_WORKERS_SECONDS} seconds. Start some, then {_RUN_AGAIN}"
            )
        return True


def _parcel(batch: Batch[Any, Any], key: str, versions: dict[str, str]) -> Callable[[], bytes | str]:
    """A local function travels by value. So the scheduler needs no pretok, and a worker without it can say so.

    The batch, which holds `storage_options`, is out of sight of Dask's logs and dashboard.
    """
    sealed, code = pickle.dumps(batch), code_checksum()

    def open_and_run() -> bytes | str:
        from distributed import get_worker

        # Python 3.11 can deadlock if it collects garbage while Dask's profiler samples the stacks (cpython#106883).
        if sys.version_info < (3, 12) and (profiler := get_worker().periodic_callbacks.get("profile")):
            get_worker().loop.add_callback(profiler.stop)
        for package, wanted in versions.items():
            found = next((one.version for one in metadata.distributions(name=package)), None)
            if found != wanted:
                return f"has {package} {found}, not {wanted}" if found else f"lacks {package} {wanted}"
        try:
            from pretok_dagster.executor.cluster import _run_batch
            from pretok_dagster.executor.same_code import code_checksum
        except ImportError as error:
            return f"has other code of pretok than this machine: {error}"
        if code_checksum() != code:
            return f"has other code of pretok than this machine: {code_checksum()}, not {code}"
        return _run_batch(sealed, key)

    return open_and_run


def _run_batch(sealed: bytes, key: str) -> bytes:
    from distributed import get_worker

    for name, value in WORKER_ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    reported = 0.0

    def report(amount: float) -> None:
        nonlocal reported
        if time.monotonic() - reported >= _REPORT_SECONDS:
            reported = time.monotonic()
            # Dask cannot interrupt a thread, so the task of a build that has ended would run to its own end.
            if (worker := get_worker()).state.tasks[key].state == "cancelled":
                raise CancelledError
            worker.log_event(_TOPIC, (key, float(amount)))

    try:
        return pickle.dumps(pickle.loads(sealed).run(report))
    except PretokError as error:
        return pickle.dumps(error)
