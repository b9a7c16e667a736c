"""The step that decides which records a subset has. It reads attributes alone, and knows of no tokenizer."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from pretok_dagster.building.workspace import Workspace
from pretok_dagster.core.ledger import Ledger
from pretok_dagster.core.output_names import attribute_name
from pretok_dagster.core.reasons import SUBSET
from pretok_dagster.core.schema import TRAIN
from pretok_dagster.curation.percentiles import value_of
from pretok_dagster.curation.subsets import Chunk, Rule, find_bounds
from pretok_dagster.io.folder import Folder, StoredFile
from pretok_dagster.recipe.model import Recipe
from pretok_dagster.steps.step import Inputs, Step
from pretok_dagster.store.attributes import attributes_folder, require_same_records, verdicts_folder
from pretok_dagster.store.manifest import Built
from pretok_dagster.store.output_manifests import SubsetDetails, records_of
from pretok_dagster.store.records import RECORDS_MANIFEST, FileRecords, RecordsPart
from pretok_dagster.store.versions import folder_of

_TOKENS_PER_RECORD = 32
"""Sets the size of a chunk by that of a part."""


class SubsetStep(Step):
    kind = "subset"

    def __init__(self, recipe: Recipe, name: str) -> None:
        self.options, self.source = recipe.subsets[name], recipe.root_of(name)
        self._parent = self.options.source if self.options.source in recipe.subsets else None
        self._attributes = {one: attribute_name(self.source, one) for one in self.options.attributes}
        super().__init__(recipe, name, name, needs=[*self._attributes.values(), *filter(None, [self._parent])])

    def settings(self, workspace: Workspace) -> dict[str, Any]:
        return {"options": self.options.settings()}

    def build(self, workspace: Workspace, inputs: Inputs, folder: Folder) -> Built:
        executor, chunks = workspace.executor, list(self._chunks(workspace, inputs))
        with self.named_in_errors():
            rule = Rule(self.name, self.options, find_bounds(executor, self.options, chunks))
            tasks = ((rule, chunk, folder) for chunk in chunks)
            written = executor.map(f"Choosing {self.name}", _write, tasks, [chunk.size for chunk in chunks], "")

        ledger, files, kept = Ledger(), [], Counter[str]()
        for (split, name), group in groupby(zip(chunks, written, strict=True), lambda one: (one[0].split, one[0].file)):
            its_folder, parts = verdicts_folder(folder, split, name), []
            for _, (part, offered, taken) in group:
                parts.append(part)
                ledger.records.taken_in += offered
                kept[split] += taken
            listed = FileRecords(content="", parts=parts, ledger=Ledger()).save(its_folder, RECORDS_MANIFEST)
            inside = its_folder.prefix.removeprefix(folder.prefix)
            files += [
                StoredFile(inside + one.path, one.size, one.checksum) for one in (listed, *(p.file for p in parts))
            ]
        ledger.records.out = kept.total()
        ledger.records.dropped[SUBSET] = ledger.records.taken_in - kept.total()
        thresholds = {
            name: [value_of(key) if key else None for key in bounds[:2]] for name, bounds in rule.bounds.items()
        }
        details = SubsetDetails(source=self.source, records=dict(kept), thresholds=thresholds)
        warnings = [] if kept.total() else ["it has no record. `pretok stats` shows the values that there are."]
        return Built(ledger=ledger, details=details, warnings=warnings, files=files)

    def _chunks(self, workspace: Workspace, inputs: Inputs) -> Iterator[Chunk]:
        store, size, before = workspace.store, max(1, workspace.sizes.part_tokens // _TOKENS_PER_RECORD), 0
        parent = folder_of(store, inputs[self._parent]) if self._parent else None
        for uses in require_same_records([records_of(inputs[output]) for output in self._attributes.values()]):
            split, file, rows = uses[0].split, uses[0].file, uses[0].rows
            folders = {
                name: attributes_folder(store, use.key) for name, use in zip(self._attributes, uses, strict=True)
            }
            inherited = parent and verdicts_folder(parent, split, file)
            for first in range(0, rows, size):
                yield Chunk(split, file, first, min(first + size, rows), before, folders, inherited)
            before += rows * (split == TRAIN)


def _write(task: tuple[Rule, Chunk, Folder]) -> tuple[RecordsPart, int, int]:
    """Also gives how many records its source has there, and how many of those it takes."""
    rule, chunk, folder = task
    inherited = chunk.inherited()
    table = rule.verdicts(chunk, inherited)
    file = verdicts_folder(folder, chunk.split, chunk.file).write_table(
        f"{chunk.first:012}.arrow", table.schema, [table]
    )
    offered, taken = (int(one["kept"].to_numpy().sum()) for one in (inherited, table))
    return RecordsPart(block=chunk.first, file=file, rows=len(table)), offered, taken
