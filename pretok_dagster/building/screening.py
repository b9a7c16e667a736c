"""Files to screenings: what the entries of a blocklist match in each, and the content hash of every record."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import cached_property

from pretok_dagster.building.inventory import cuts, inventory, open_unscreened, transformer
from pretok_dagster.building.transforming import file_key, naming_the_transform, project_of, transform_of
from pretok_dagster.building.workspace import Workspace
from pretok_dagster.core.errors import StoreError
from pretok_dagster.core.keys import key_of
from pretok_dagster.core.ledger import Ledger
from pretok_dagster.core.output_names import under_tokenizer
from pretok_dagster.curation.screening import ScreenTask
from pretok_dagster.io.folder import Folder
from pretok_dagster.records.items import ItemReader
from pretok_dagster.records.matching import Wanted
from pretok_dagster.records.stripes import run_in_stripes
from pretok_dagster.records.transforms.task import RecordsTask
from pretok_dagster.records.user_code.present import Present
from pretok_dagster.records.user_code.reconciling import Reconciler
from pretok_dagster.steps.tokenizer import TokenizerStep
from pretok_dagster.store.raw import Entry
from pretok_dagster.store.records import RECORDS_MANIFEST, FileRecords, RecordsSummary, save_inputs, whole_records
from pretok_dagster.store.versions import TOKENIZER
from pretok_dagster.tokenizing.item_texts import ItemTexts
from pretok_dagster.tokenizing.stored_tokenizer import StoredTokenizer


class Screener:
    """Of one source or eval, in one run. `top` is the store's folder for this list of entries."""

    def __init__(self, workspace: Workspace, source: str, top: str) -> None:
        self._workspace, self.source, self._top = workspace, source, top
        self.options = workspace.recipe.source(source)
        self._transform = transform_of(workspace, source) if workspace.recipe.has_records(source) else None
        self.entries = list(inventory(workspace, source).files)
        self.begun: dict[Entry, str] = {}
        """The keys under which this run has stored some blocks of a file's records, ahead of the source's step."""

    def folder(self, entry: Entry) -> Folder:
        return self._workspace.store / self._top / self._keys[entry]

    @cached_property
    def stored(self) -> dict[Entry, RecordsSummary]:
        """The screenings that the store has, made by functions whose inputs are unchanged."""
        found = whole_records(self._workspace.store, self._keys.values(), self._top)
        if self._transform:
            present = Present(self._transform.program.project)
            found = {key: summary for key, summary in found.items() if not present.changes(summary.inputs)}
        return {entry: found[key] for entry, key in self._keys.items() if key in found}

    def ensure(self, wanted: Wanted, known: Collection[bytes]) -> None:
        """Any fault stops it: the record that it hides may have copies in other files."""
        workspace, keys = self._workspace, self._keys
        if not (missing := list({keys[entry]: entry for entry in self.entries if entry not in self.stored}.values())):
            return
        tasks, made = self._tasks(missing, wanted, frozenset(known)), {}
        reconciler = Reconciler(project_of(workspace), bool(workspace.recipe.executor.dask))
        label, isolated = f"Screening {self.source}", bool(self._transform)
        with workspace.turn(), naming_the_transform(workspace, self.source) if isolated else nullcontext():
            for task, stripes in run_in_stripes(workspace.executor, label, ScreenTask.run, tasks, isolated):
                screening = FileRecords(
                    content=task.content,
                    parts=sorted((part for one in stripes for part in one.parts), key=lambda part: part.block),
                    ledger=Ledger.sum(one.ledger for one in stripes),
                    inputs=reconciler.take(report for one in stripes for report in one.reports),
                )
                screening.save(task.folder, RECORDS_MANIFEST, durable=True)
                made[task.folder] = screening.summary
        reconciler.finish()
        for entry in (entry for entry in self.entries if entry not in self.stored):
            summary = made[self.folder(entry)]
            if (inputs := reconciler.amended(summary.inputs)) != summary.inputs:
                save_inputs(workspace.store, keys[entry], inputs, self._top)
            self.stored[entry] = summary

    def _tasks(self, entries: list[Entry], wanted: Wanted, known: frozenset[bytes]) -> list[ScreenTask]:
        workspace, store, tasks = self._workspace, self._workspace.store, []
        earlier = transformer(workspace, self.source).however_blocked(entries) if self._transform else {}
        for entry in entries:
            stripe, maker = open_unscreened(workspace, self.source, entry), None
            if self._transform:
                key = transformer(workspace, self.source).key_if_nothing_is_blocked(entry)
                maker = RecordsTask(store, key, entry.content, self.source, self._transform, stripe)
                self.begun |= {} if entry in earlier else {entry: key}
            else:  # No function needs to be spared any record.
                stripe = replace(stripe, take=None)
            place = store, self.folder(entry), entry.content
            tasks.append(
                ScreenTask(*place, self.options, stripe, wanted, known, self._texts, maker, earlier.get(entry))
            )
        return tasks

    @cached_property
    def _keys(self) -> dict[Entry, str]:
        transform = self._transform
        how = key_of([ItemReader(self.options).key, self._texts.key, transform and transform.key])[:16]
        taken = cuts(self._workspace, self.source) if transform else {}
        return {entry: f"{how}/{file_key(entry, taken.get(entry))}" for entry in self.entries}

    @cached_property
    def _texts(self) -> ItemTexts:
        """Token files have text only once they are decoded, and a run may not have come to their tokenizer yet."""
        workspace = self._workspace
        if not self.options.holds_ids:
            return ItemTexts()
        name = workspace.recipe.tokenizers_of(self.source)[0]
        if workspace.may_write:
            made = TokenizerStep(workspace.recipe, name).ensure(workspace, {})
            return ItemTexts(StoredTokenizer.of(workspace.store, made))
        with suppress(StoreError):
            made = workspace.versions(under_tokenizer(TOKENIZER, name)).get()
            return ItemTexts(StoredTokenizer.of(workspace.store, made))
        return ItemTexts()
