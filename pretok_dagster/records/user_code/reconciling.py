"""The coordinator's part in a job that runs the user's code: to make lists that it can check from what workers saw."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path

from pretok_dagster.core.errors import RecipeError
from pretok_dagster.core.safe_text import printable, some_of
from pretok_dagster.records.user_code.present import Present
from pretok_dagster.records.user_code.project import Project
from pretok_dagster.records.user_code.watch import Report
from pretok_dagster.store.input_list import VARIABLE, InputList, described


class Reconciler:
    """What one worker only read, another may have written. So lists are amended once the job has ended."""

    def __init__(self, project: Project, on_cluster: bool) -> None:
        self._present = Present(project)
        self._on_cluster = on_cluster
        self._written: set[Path] = set()
        self._moving: set[str] = set()
        self._moved: set[str] = set()
        self._only_on_workers: set[str] = set()

    def take(self, reports: Iterable[Report]) -> InputList:
        """One list for the reports on one result."""
        taken = list(reports)
        for report in taken:
            self._written.update(map(self._present.path, report.inputs.written))
            self._moving |= report.moving
        return InputList.union(self._present.without(report.inputs, self._written) for report in taken)

    def finish(self) -> Present:
        self._present = Present(self._present.project)
        return self._present

    def amended(self, inputs: InputList) -> InputList:
        inputs = self._present.without(inputs, self._written)
        states = inputs.states.copy()
        for key, state in self._present.changes(inputs).items():
            if key in self._moving:
                self._moved.add(key)
                states[key] = state
            elif self._on_cluster and state is None and not key.startswith(VARIABLE):
                self._only_on_workers.add(key)
                states[key] = state
        return InputList(states=states, written=inputs.written)

    def require_unchanged(self, lists: Iterable[InputList]) -> None:
        if changed := {key for inputs in lists for key in self._present.changes(inputs)}:
            advice = ". Run again."
            if self._on_cluster:
                advice = ", or is not the same here as on a Dask worker. Make it the same, and run again."
            raise RecipeError(printable(f"{_some(changed)} changed during the build{advice}"))

    def warnings(self) -> Iterator[str]:
        if self._moved:
            yield (
                f"{_some(self._moved)} changed as it ran, which is taken for the work of a library that it calls. If "
                "that was your edit, edit a comment in the function's file to have it run again."
            )
        if self._only_on_workers:
            yield f"only the Dask workers have {_some(self._only_on_workers)}, so a change there goes unnoticed."


def _some(keys: set[str]) -> str:
    return some_of(sorted(map(described, keys)))
