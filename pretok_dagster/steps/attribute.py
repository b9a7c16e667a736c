"""The step that makes sure of one attribute's values, and publishes the list of them. It knows of no tokenizer."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import pyarrow as pa

from pretok_dagster.attributes.annotating import NO_VALUE
from pretok_dagster.attributes.annotator import Annotator, Batch
from pretok_dagster.attributes.classifier import Classifier
from pretok_dagster.attributes.fields import FIELD_FOUND, Field
from pretok_dagster.attributes.functions import Function
from pretok_dagster.attributes.side_files import FileToJoin, join
from pretok_dagster.building.annotating import Cache, File, annotate, files_of
from pretok_dagster.building.inventory import inventory, open_raw, reopen
from pretok_dagster.building.reader_revisions import reader_revisions
from pretok_dagster.building.transforming import last_inputs, project_of
from pretok_dagster.building.workspace import Workspace
from pretok_dagster.core.errors import BadRow, DataError, StoreError
from pretok_dagster.core.keys import key_of
from pretok_dagster.core.ledger import Ledger
from pretok_dagster.core.output_names import attribute_name, side_name
from pretok_dagster.core.safe_text import counted, printable
from pretok_dagster.executor.exchange import Exchange
from pretok_dagster.io.folder import Folder
from pretok_dagster.reading.records import find
from pretok_dagster.recipe.attributes import BUILT_IN_ATTRIBUTES, Attribute
from pretok_dagster.recipe.fields import suggest
from pretok_dagster.recipe.formats import FILE_FORMATS
from pretok_dagster.recipe.model import Recipe
from pretok_dagster.records.items import ItemReader
from pretok_dagster.records.stripes import read_options
from pretok_dagster.records.user_code.program import Program
from pretok_dagster.steps.step import Inputs, Step
from pretok_dagster.store.attributes import ATTRIBUTES, attributes_folder
from pretok_dagster.store.input_list import InputList
from pretok_dagster.store.manifest import Basis, Built, Manifest
from pretok_dagster.store.output_manifests import AttributeDetails, entries_of, records_of
from pretok_dagster.store.raw import raw_name
from pretok_dagster.store.records import RecordsUse, missing_records, records_name


class AttributeStep(Step):
    """`attribute` is its name in the recipe. A field that a subset names is an attribute too."""

    kind = "attribute"

    def __init__(self, recipe: Recipe, source: str, attribute: str) -> None:
        self.attribute = attribute
        self.options: Attribute = recipe.attributes_of(source).get(attribute) or recipe.implied_attribute(attribute)
        self._side = side_name(source, attribute) if self.options.files else None
        needs = [raw_name(source), *[records_name(source)] * recipe.has_records(source)]
        needs += [raw_name(self._side)] if self._side else []
        super().__init__(recipe, source, attribute_name(source, attribute), needs)

    def settings(self, workspace: Workspace) -> dict[str, Any]:
        cache = self._cache(workspace)
        settings = {"attribute": self.attribute, "options": self.options.settings("files", "batch", "workers")}
        if program := cache.annotator.program:
            settings |= {"code": program.checksums, "transform": program.key}
        return settings | {"values": cache.folder}

    def basis(self, workspace: Workspace, inputs: Inputs) -> Basis:
        """A function may give other values the next time, so what it gave enters the key."""
        basis, cache, files = super().basis(workspace, inputs), self._cache(workspace), self._files(workspace, inputs)
        behind = [file.key for file in files]
        if not (program := cache.annotator.program):
            return basis.model_copy(update={"shards": key_of(behind)})
        read = InputList.union(found.summary.inputs for found in cache.stored(files).values())
        if cache.missing(files):
            read = last_inputs(workspace, self.name, program)
        behind += [found.summary.digest for found in cache.stored(files).values()]
        settings = {**basis.settings, "inputs": read.model_dump(include={"states", "written"})}
        return Basis(settings=settings, inputs=basis.inputs, shards=key_of(behind))

    def program(self, workspace: Workspace) -> Program | None:
        if not (options := self.options).is_users:
            return None
        return Program.read(
            project_of(workspace), [str(options.function)], options.args, options.settings().get("args")
        )

    def caches(self, workspace: Workspace, source: str) -> list[Cache]:
        if source != self.subject:
            return []
        return [self._keys(workspace) if self._side else self._cache(workspace)]

    def to_read(self, workspace: Workspace, inputs: Inputs) -> list[File]:
        return self._cache(workspace).missing(self._files(workspace, inputs))

    def ensure(self, workspace: Workspace, inputs: Inputs) -> Manifest:
        """The values come before the key, which holds what only running a function can tell."""
        if files := self.to_read(workspace, inputs):
            with self.named_in_errors(), workspace.turn():
                annotate(workspace, self.subject, self.caches(workspace, self.subject), files)
                if self._side:
                    self._require_field(workspace, self._keys(workspace), self._files(workspace, inputs))
                    self._join(workspace, self._side, files)
        return super().ensure(workspace, inputs)

    def build(self, workspace: Workspace, inputs: Inputs, folder: Folder) -> Built:
        cache, files = self._cache(workspace), self._files(workspace, inputs)
        with self.named_in_errors():
            self._require_field(workspace, cache, files)
        stored, warnings = cache.stored(files), []
        ledger = Ledger.sum(found.summary.ledger for found in stored.values())
        if self._side and (unmatched := ledger.notes[NO_VALUE]):
            warnings.append(f"{counted(unmatched, 'record')} of {ledger.records.out:,} had no value in the side file.")
        uses = [
            RecordsUse(
                split=file.entry.split,
                file=file.entry.name,
                key=key,
                digest=summary.digest,
                top=ATTRIBUTES,
                rows=summary.ledger.records.out,
            )
            for file, (key, summary) in stored.items()
        ]
        return Built(ledger=ledger, warnings=warnings, details=AttributeDetails(attribute=self.attribute, records=uses))

    def _files(self, workspace: Workspace, inputs: Inputs) -> list[File]:
        return files_of(workspace, self.subject, entries_of(inputs[raw_name(self.subject)]))

    def _cache(self, workspace: Workspace) -> Cache:
        def made() -> Cache:
            in_use: set[str] = set()
            with suppress(StoreError):
                if current := workspace.versions(self.name).current():
                    in_use = {use.key for use in records_of(current)}
            with self.named_in_errors():
                return Cache.of(workspace, self.subject, self._annotator(workspace), in_use)

        return workspace.once(f"cache of {self.name}", made)

    def _keys(self, workspace: Workspace) -> Cache:
        return Cache.of(workspace, self.subject, Field(str(self.options.by)))

    def _annotator(self, workspace: Workspace) -> Annotator:
        options = self.options
        if self._side:
            listed = inventory(workspace, self._side).files
            contents = [[one.content, one.format, one.compression, *reader_revisions(one)] for one in listed]
            return _Joined(key_of([options.by, options.field, contents]), (str(options.by),))
        if options.fasttext:
            return Classifier.of(Path(self.recipe.locate(options.fasttext).url), options.label, options.workers)
        if not options.function:
            return Field(str(options.field))
        if program := self.program(workspace):
            return Function(options, program)
        built_in = import_module(f"pretok_dagster.attributes.{BUILT_IN_ATTRIBUTES[options.function]}").BUILT_INS
        return built_in[options.function](**options.args)

    def _join(self, workspace: Workspace, side: str, files: list[File]) -> None:
        cache, keys, store = self._cache(workspace), self._keys(workspace).stored(files), workspace.store
        targets = {cache.key_to_make(file): file for file in files}
        to_join = [
            FileToJoin(
                attributes_folder(store, found.key), found.summary.ledger.records.out, attributes_folder(store, key)
            )
            for key, found in ((key, keys[file]) for key, file in targets.items())
        ]
        stripes = [open_raw(workspace, side, entry) for entry in inventory(workspace, side).files]
        columns = str(self.options.by), str(self.options.field)
        options = read_options(self.recipe.source(side), workspace.sizes.block_bytes, columns)
        with Exchange.open(workspace.executor, store, workspace.sizes.part_tokens) as exchange:
            for (key, file), made in zip(targets.items(), join(exchange, stripes, options, to_join), strict=True):
                cache.take(key, file.entry.content, [made])
        cache.finish()

    def _require_field(self, workspace: Workspace, cache: Cache, files: list[File]) -> None:
        """A field that no record has is a slip in the recipe."""
        ledgers = {file: found.summary.ledger for file, found in cache.stored(files).items()}
        if not isinstance(field := cache.annotator, Field) or any(one.notes[FIELD_FOUND] for one in ledgers.values()):
            return
        source = self.recipe.sources[self.subject]
        for file in (file for file, ledger in ledgers.items() if ledger.records.out):
            stripe = reopen(workspace, self.subject, file.entry)
            columns = None if FILE_FORMATS[file.entry.format].is_columnar else ItemReader(source).columns
            blocks = stripe.blocks(read_options(source, stripe.block_bytes, columns))
            try:
                find(
                    next(one.fields for block in blocks for one in block.records() if isinstance(one.fields, dict)),
                    field.path,
                )
            except BadRow as absent:
                advice = f" As an attribute: {suggest(field.path, source.attributes)}" if source.attributes else ""
                raise DataError(
                    printable(f"no record has that field. In {file.entry.name}, {absent.detail}{advice}")
                ) from None

    def _missing_files(self, store: Folder, manifest: Manifest) -> list[str]:
        return [f"the values of {file} are missing or damaged" for file in missing_records(store, records_of(manifest))]

    def __str__(self) -> str:
        return f"attribute {self.attribute!r} of {self.subject!r}"


@dataclass(frozen=True)
class _Joined(Annotator):
    """Stands for a side file in a cache. Its values come from the exchange, and from no pass."""

    contents: str
    fields: tuple[str, ...] = ()

    @property
    def key(self) -> str:
        return self.contents

    def annotate(self, batch: Batch) -> dict[str, pa.Array]:
        raise TypeError("A side file is joined as a whole.")
