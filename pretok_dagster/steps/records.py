"""The step that extracts a source's pages, runs its `transform`, and lists what that made. It knows of no tokenizer."""

from __future__ import annotations

from typing import Any

from pretok_dagster.building import checks
from pretok_dagster.building.inventory import open_raw, transformer
from pretok_dagster.building.marks import blocked_key
from pretok_dagster.building.reader_revisions import reader_revisions
from pretok_dagster.building.transforming import transform_of
from pretok_dagster.building.workspace import Workspace
from pretok_dagster.core.errors import DataError
from pretok_dagster.core.ledger import Ledger
from pretok_dagster.core.reasons import BAD_ROW
from pretok_dagster.core.safe_text import printable
from pretok_dagster.io.folder import Folder
from pretok_dagster.reading.faults import Unreachable
from pretok_dagster.recipe.model import Recipe
from pretok_dagster.records.user_code.program import Program
from pretok_dagster.steps.step import Inputs, Step
from pretok_dagster.store.manifest import Basis, Built, Check, Manifest
from pretok_dagster.store.output_manifests import RecordsDetails, entries_of, records_of
from pretok_dagster.store.raw import Entry, raw_name
from pretok_dagster.store.records import (
    FAILED_CALLS,
    RecordsSummary,
    RecordsUse,
    first_failure,
    missing_records,
    records_name,
)

_MOST_FAULTS = 5


class RecordsStep(Step):
    kind = "records"
    checks = ("ledger_balances", "dropped_share")

    def __init__(self, recipe: Recipe, source: str) -> None:
        super().__init__(recipe, source, records_name(source), needs=[raw_name(source)])
        self.options = recipe.source(source)

    @property
    def own_options(self) -> dict[str, Any]:
        return self.options.settings_in("records")

    def settings(self, workspace: Workspace) -> dict[str, Any]:
        transform = transform_of(workspace, self.subject)
        return {"options": self.own_options, "code": transform.program.checksums, "transform": transform.key}

    def program(self, workspace: Workspace) -> Program:
        return transform_of(workspace, self.subject).program

    def basis(self, workspace: Workspace, inputs: Inputs) -> Basis:
        revisions = {str(revision) for entry in self._entries(inputs) for revision in reader_revisions(entry)}
        basis, read = (
            super().basis(workspace, inputs),
            transformer(workspace, self.subject).inputs(self._entries(inputs)),
        )
        settings = {**basis.settings, "inputs": read.model_dump(include={"states", "written"})}
        shards, blocked = " ".join(sorted(revisions)), blocked_key(workspace, self.subject, self._entries(inputs))
        return Basis(settings=settings, inputs=basis.inputs, shards=shards or None, blocked=blocked)

    def ensure(self, workspace: Workspace, inputs: Inputs) -> Manifest:
        entries = self._entries(inputs)
        ensure_records(workspace, self.subject, entries, retry=self._has_failed_too_often(workspace, entries))
        return super().ensure(workspace, inputs)

    def to_transform(self, workspace: Workspace, inputs: Inputs) -> list[Entry]:
        entries = self._entries(inputs)
        return transformer(workspace, self.subject).missing(entries, self._has_failed_too_often(workspace, entries))

    def build(self, workspace: Workspace, inputs: Inputs, folder: Folder) -> Built:
        maker, entries = transformer(workspace, self.subject), self._entries(inputs)
        stored = maker.stored(entries)
        ledger = Ledger.sum(summary.ledger for summary in stored.values())
        uses = [
            RecordsUse(split=entry.split, file=entry.name, key=maker.key(entry), digest=summary.digest)
            for entry, summary in stored.items()
        ]
        share = self._failed_share(ledger)
        if not share.passed:
            share = self._failed_share(ledger, self._first_failure(workspace, stored))
        return Built(
            ledger=ledger, checks=[checks.ledger_balances(ledger), share], details=RecordsDetails(records=uses)
        )

    def _entries(self, inputs: Inputs) -> list[Entry]:
        return entries_of(inputs[raw_name(self.subject)])

    def _missing_files(self, store: Folder, manifest: Manifest) -> list[str]:
        return [
            f"the records of {file} are missing or damaged" for file in missing_records(store, records_of(manifest))
        ]

    def _has_failed_too_often(self, workspace: Workspace, entries: list[Entry]) -> bool:
        """In an earlier build. The cause may have been a server, which no list of inputs holds."""
        stored = transformer(workspace, self.subject).stored(entries)
        ledger = Ledger.sum(summary.ledger for summary in stored.values())
        return len(stored) == len(entries) and not self._failed_share(ledger).passed

    def _failed_share(self, ledger: Ledger, first: str = "") -> Check:
        most = self.options.most_dropped
        total = checks.records_judged(ledger)
        advice = f"{first}\nMend the function or the data, or raise `max_dropped`."
        return checks.dropped_share(ledger.notes[FAILED_CALLS], total, most, f"`{BAD_ROW}` by the transform", advice)

    def _first_failure(self, workspace: Workspace, stored: dict[Entry, RecordsSummary]) -> str:
        entry = next(entry for entry, summary in stored.items() if summary.ledger.notes[FAILED_CALLS])
        line, detail = first_failure(workspace.store, transformer(workspace, self.subject).key(entry))
        return printable(f"{open_raw(workspace, self.subject, entry).file.places.of(line)}: {detail}")

    def __str__(self) -> str:
        return f"{'transform' if self.options.transform else 'extraction'} of {self.subject!r}"


def ensure_records(workspace: Workspace, source: str, entries: list[Entry], retry: bool = False) -> None:
    """It comes before a step's key, which holds what only running the functions can tell."""
    maker = transformer(workspace, source)
    if maker.missing(entries, retry):
        with workspace.turn():
            faults = maker.ensure(entries, retry)
        for entry, fault in faults.items():
            workspace.observer.shard_failed(entry, fault)
        if faults:
            raise _summed_up(list(faults.values()))


def _summed_up(faults: list[DataError]) -> DataError:
    """One traceback is enough, as a slip in a function shows in every file."""
    first, *others = dict.fromkeys(map(str, faults))
    lines = [first, *(other.partition("\n")[0] for other in others[:_MOST_FAULTS])]
    if len(others) > _MOST_FAULTS:
        lines.append(f"… and {len(others) - _MOST_FAULTS:,} more files.")
    # A file that could not be reached must not pass for a fault in the data, which no sensor tries again.
    kind = next((type(fault) for fault in faults if isinstance(fault, Unreachable)), DataError)
    return kind(printable("\n".join(lines)))
