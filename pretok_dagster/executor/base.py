"""What every executor does: batching, a bounded queue, and progress. No result depends on the number of workers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import islice
from typing import Any, Generic, TypeVar

from pretok_dagster.core.errors import BuildError

Task = TypeVar("Task")
Result = TypeVar("Result")
Meter = Callable[[float], None]

WORKER_ENVIRONMENT = {
    # One process to a core: threads inside each would only compete.
    "FASTOKENS_BPE_THREADS": "1",
    "RAYON_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "TOKENIZERS_PARALLELISM": "false",
}
_BATCH_SIZE = 4 * 2**20
_BATCH_TASKS = 64
_meter: ContextVar[Meter] = ContextVar("meter")


def report_progress(done: float) -> None:
    """For a long task: the share of it that is done, from 0 to 1."""
    _meter.get(lambda _: None)(done)


@dataclass(frozen=True)
class Progress:
    label: str
    done: int
    total: int
    unit: str


@dataclass(frozen=True)
class Batch(Generic[Task, Result]):
    """Consecutive tasks that travel together, so that small ones do not each pay for a round trip."""

    function: Callable[[Task], Result]
    first: int
    tasks: list[Task]
    sizes: Sequence[int]

    def run(self, meter: Meter = lambda _: None) -> list[Result]:
        """`meter` hears how much of the batch's size is done."""
        results, before = [], 0
        for task, size in zip(self.tasks, self.sizes, strict=True):
            token = _meter.set(lambda done, before=before, size=size: meter(before + done * size))  # type: ignore[misc]
            try:
                results.append(self.function(task))
            finally:
                _meter.reset(token)
            before += size
        return results

    def singly(self) -> Iterator[Batch[Task, Result]]:
        for at, task in enumerate(self.tasks):
            yield Batch(self.function, self.first + at, [task], self.sizes[at : at + 1])


Event = tuple[Batch[Any, Any], float | list[Any]]
"""A batch, with how much of it is done or, at its end, with its results."""


class WorkerDied(BuildError):
    """Workers died again and again. `tasks` has those that were under way the last time."""

    def __init__(self, message: str, tasks: Sequence[Any] = ()) -> None:
        super().__init__(message)
        self.tasks = tasks


class Executor(ABC):
    """Tasks must be safe to run twice: one whose worker dies is run again."""

    is_on_this_machine = False

    def __init__(self, on_progress: Callable[[Progress], None]) -> None:
        self._on_progress = on_progress

    @property
    @abstractmethod
    def workers(self) -> int: ...

    @abstractmethod
    def _run(self, batches: Iterator[Batch[Any, Any]], total: int) -> Iterator[Event]:
        """Takes batches only as workers come free, so that few tasks exist at a time."""

    def _run_isolated(self, batches: Iterator[Batch[Any, Any]], total: int) -> Iterator[Event]:
        return self._run(batches, total)

    @abstractmethod
    def close(self) -> None:
        """Ends whatever still runs."""

    @contextmanager
    def at_most(self, workers: int | None) -> Iterator[Executor]:
        """One whose tasks all run in that many processes, so that no more load what those need."""
        if workers is None:
            yield self
            return
        with closing(self._few(workers)) as few:
            yield few

    @abstractmethod
    def _few(self, workers: int) -> Executor: ...

    def expect(self, size: int, prepare: Callable[[], None]) -> None:  # noqa: B027 - a cluster's workers are up already
        """A job of that size will probably come, so workers may start and call `prepare`."""

    def renew(self, tokens: int, prepare: Callable[[], None]) -> None:  # noqa: B027 - a cluster keeps its workers
        """Work on that many tokens will come, which needs nothing that the workers have loaded."""

    def as_completed(
        self,
        label: str,
        function: Callable[[Task], Result],
        tasks: Iterable[Task],
        sizes: Sequence[int],
        unit: str = "tokens",
        isolated: bool = False,
    ) -> Iterator[tuple[int, Result]]:
        """Each task's position and result. `sizes` says how much work each is, in `unit`.

        An `isolated` job never runs in this process, however small it is: it has the user's code, which may crash.
        """
        if not sizes:
            return
        total, finished = sum(sizes), 0
        running: dict[int, float] = {}
        self._on_progress(Progress(label, 0, total, unit))
        run = self._run_isolated if isolated else self._run
        for batch, news in run(self._batches(function, iter(tasks), sizes), total):
            if isinstance(news, list):
                running.pop(batch.first, None)
                finished += sum(batch.sizes)
                yield from enumerate(news, batch.first)
            else:
                running[batch.first] = news
            # A task that has read all of its input may still be at work on it.
            done = min(finished + int(sum(running.values())), total - 1) if finished < total else total
            self._on_progress(Progress(label, done, total, unit))

    def in_order(
        self,
        label: str,
        function: Callable[[Task], Result],
        tasks: Iterable[Task],
        sizes: Sequence[int],
        unit: str = "tokens",
    ) -> Iterator[Result]:
        """The results in the tasks' order. Only those that come early are held."""
        early: dict[int, Result] = {}
        due = 0
        for position, result in self.as_completed(label, function, tasks, sizes, unit):
            early[position] = result
            while due in early:
                yield early.pop(due)
                due += 1

    def map(
        self,
        label: str,
        function: Callable[[Task], Result],
        tasks: Iterable[Task],
        sizes: Sequence[int],
        unit: str = "tokens",
    ) -> list[Result]:
        return list(self.in_order(label, function, tasks, sizes, unit))

    def _batches(
        self, function: Callable[[Task], Result], tasks: Iterator[Task], sizes: Sequence[int]
    ) -> Iterator[Batch[Task, Result]]:
        most = min(_BATCH_SIZE, sum(sizes) // (4 * self.workers))
        first = 0
        while first < len(sizes):
            end, size = first + 1, sizes[first]
            while end < len(sizes) and end - first < _BATCH_TASKS and (size := size + sizes[end]) <= most:
                end += 1
            yield Batch(function, first, list(islice(tasks, end - first)), sizes[first:end])
            first = end
