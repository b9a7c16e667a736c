"""Finding a file's stored records among those that the same code made from other inputs.

A key is `<code>/<file><place>`. Each state of the inputs has a place of its own, and so has each recipe that makes
records. So no build overwrites what an earlier version or another project uses, and any may reuse what fits it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable
from itertools import count
from typing import NamedTuple

from pretok_dagster.core.keys import key_of
from pretok_dagster.io.folder import Folder
from pretok_dagster.records.user_code.present import Present
from pretok_dagster.records.user_code.program import Program
from pretok_dagster.records.user_code.reconciling import Reconciler
from pretok_dagster.store.records import RECORDS, RecordsSummary, records_folder, save_inputs, whole_records

_FILE_DIGITS, _PLACE_DIGITS = 24, 8


class Found(NamedTuple):
    key: str
    summary: RecordsSummary


class RecordsCache:
    """Of one program, in one run. Files are known by their keys. Of records that fit, those `in_use` come first."""

    def __init__(
        self, store: Folder, program: Program, recipe: str, in_use: Collection[str], top: str = RECORDS
    ) -> None:
        self._store = store
        self._top = top
        self._program = program
        self._recipe = recipe
        self._in_use = in_use
        self._present = Present(program.project)
        self._found: dict[str, Found | None] = {}
        self._whole: dict[str, RecordsSummary | None] = {}
        self._places: dict[str, list[str]] | None = None

    def found(self, files: Iterable[str]) -> dict[str, Found]:
        stems = {file: self._stem(file) for file in files}
        waiting = {stem for stem in stems.values() if stem not in self._found}
        for rank in count():
            self._found |= dict.fromkeys(waiting)
            if not (keys := {stem: self._keys(stem)[rank] for stem in waiting if rank < len(self._keys(stem))}):
                break
            self._load(keys.values())
            for stem, key in keys.items():
                if (summary := self._whole[key]) and not self._present.changes(summary.inputs):
                    self._found[stem] = Found(key, summary)
            waiting = {stem for stem in keys if not self._found[stem]}
        return {file: found for file, stem in stems.items() if (found := self._found[stem])}

    def look_again(self) -> None:
        """For what was not found."""
        self._found = {stem: found for stem, found in self._found.items() if found}
        self._whole, self._places = {key: summary for key, summary in self._whole.items() if summary}, None

    def key_to_make(self, file: str) -> str:
        """The recipe's first place that has no other finished records. An interrupted build left its parts there."""
        stem = self._stem(file)
        self._load(self._keys(stem))
        keys = (stem + key_of([self._recipe, number])[:_PLACE_DIGITS] for number in count())
        retried = found.key if (found := self._found.get(stem)) else None
        return next(key for key in keys if key == retried or not self._whole.get(key))

    def add(self, made: dict[str, RecordsSummary], reconciler: Reconciler) -> None:
        """At the end of a job. Its records count only if what the workers read is what this process sees."""
        self._present, self._places = reconciler.finish(), None
        earlier = {found.key: found.summary for found in self._found.values() if found}
        amended = {}
        for key, summary in (earlier | made).items():
            if (inputs := reconciler.amended(summary.inputs)) != summary.inputs:
                save_inputs(self._store, key, inputs, self._top)
            self._whole[key] = amended[key] = summary._replace(inputs=inputs)
        reconciler.require_unchanged(amended[key].inputs for key in made)
        self._found |= {key[:-_PLACE_DIGITS]: Found(key, summary) for key, summary in amended.items()}

    def _stem(self, file: str) -> str:
        return f"{self._program.key}/{file[:_FILE_DIGITS]}"

    def _keys(self, stem: str) -> list[str]:
        if self._places is None:
            self._places = defaultdict(list)
            keys = (
                f"{self._program.key}/{name}"
                for name in records_folder(self._store, self._program.key, self._top).names()
            )
            for key in sorted(keys, key=lambda key: key not in self._in_use):
                self._places[key[:-_PLACE_DIGITS]].append(key)
        return self._places[stem]

    def _load(self, keys: Iterable[str]) -> None:
        if new := [key for key in keys if key not in self._whole]:
            self._whole |= dict.fromkeys(new) | whole_records(self._store, new, self._top)
