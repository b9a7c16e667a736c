"""Progress bars and warnings, on stderr."""

from __future__ import annotations

import time
from typing import Self

from rich import filesize
from rich.progress import BarColumn, ProgressColumn, Task, TaskID, TaskProgressColumn, TimeRemainingColumn
from rich.progress import Progress as Bars
from rich.text import Text

from pretok_dagster.building.workspace import Observer
from pretok_dagster.cli.shared import console
from pretok_dagster.core.safe_text import printable, redact
from pretok_dagster.executor.base import Progress

_LOG_SECONDS = 10


class _Label(ProgressColumn):
    def render(self, task: Task) -> Text:
        return Text(task.description)


class _Rate(ProgressColumn):
    def render(self, task: Task) -> Text:
        return Text(_rate(task), style="progress.data.speed")


def _rate(task: Task) -> str:
    if not (task.fields["unit"] and task.speed):
        return ""
    if task.fields["unit"] == "bytes":
        return f"{filesize.decimal(int(task.speed))}/s"
    return f"{task.speed / 1e6:,.1f}M {task.fields['unit']}/s"


class Terminal(Observer):
    """Enter it to draw. Where stderr is no terminal, a long task gets a line now and then."""

    def __init__(self) -> None:
        self._console = console(stderr=True)
        columns = (_Label(), BarColumn(), TaskProgressColumn(), _Rate(), TimeRemainingColumn())
        self._bars = Bars(
            *columns,
            console=self._console,
            transient=True,
            refresh_per_second=4,
            redirect_stdout=False,
            disable=not self._console.is_terminal,
        )
        self._tasks: dict[str, TaskID] = {}
        self._logged = time.monotonic()
        self._warned: set[str] = set()

    def __enter__(self) -> Self:
        self._bars.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._bars.stop()

    def progress(self, progress: Progress) -> None:
        label = progress.label
        if label not in self._tasks:
            self._logged = time.monotonic()
            self._tasks[label] = self._bars.add_task(printable(label), unit=progress.unit)
        self._bars.update(self._tasks[label], completed=progress.done, total=progress.total)
        if progress.done >= progress.total:
            self._bars.remove_task(self._tasks.pop(label))
        elif self._bars.disable and time.monotonic() - self._logged > _LOG_SECONDS:
            self._logged = time.monotonic()
            task = next(task for task in self._bars.tasks if task.id == self._tasks[label])
            left = f"{task.time_remaining:,.0f} s left" if task.time_remaining else ""
            self.info(", ".join(filter(None, [f"{label}: {int(task.percentage)}%", _rate(task), left])))

    def info(self, message: str) -> None:
        self._console.print(printable(redact(message)), style="dim")

    def warn(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            self._console.print(f"Warning: {printable(redact(message))}", style="yellow")
