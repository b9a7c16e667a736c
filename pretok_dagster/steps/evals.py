"""An eval: a source with a fixed row plan."""

import pyarrow as pa

from pretok_dagster.building import checks
from pretok_dagster.building.inventory import reopen
from pretok_dagster.building.workspace import Workspace
from pretok_dagster.core.errors import DataError
from pretok_dagster.core.ledger import Ledger
from pretok_dagster.core.reasons import DOCUMENTS_TRUNCATED, TRUNCATED
from pretok_dagster.core.safe_text import counted, printable
from pretok_dagster.core.schema import EVAL_ITEMS, describe, row_schema
from pretok_dagster.executor.exchange import Exchange
from pretok_dagster.io.folder import Folder
from pretok_dagster.mixing.rows.gather import Gatherer
from pretok_dagster.mixing.rows.layout import Layout, lay_out
from pretok_dagster.mixing.rows.parquet_writer import write_rows
from pretok_dagster.mixing.rows.row_columns import RowFormat
from pretok_dagster.mixing.shuffling.order import order_as_read
from pretok_dagster.recipe.sources.prompt_completion import Eval
from pretok_dagster.records.chats.conversation import strings_in
from pretok_dagster.records.items import ItemReader
from pretok_dagster.steps.source import SourceStep
from pretok_dagster.steps.step import Inputs
from pretok_dagster.store.catalog import Catalog
from pretok_dagster.store.manifest import Built
from pretok_dagster.store.output_manifests import EvalDetails, SourceDetails, entries_of
from pretok_dagster.store.raw import raw_name
from pretok_dagster.store.versions import TOKENIZER
from pretok_dagster.tokenizing.stored_tokenizer import StoredTokenizer

ITEMS_FILE = "items.arrow"
_COLUMNS = ("input_ids", "attention_mask", "labels", "prefix_cutoff", "truncated")
_PROMPTS_ALONE = "its rows are prompts alone. If a field holds the solutions, name it with `completion`."


class EvalStep(SourceStep):
    kind = "eval"
    checks = ("ledger_balances", "ids_in_vocabulary", "engine_agrees")
    options: Eval

    @property
    def _schema(self) -> pa.Schema:
        return row_schema([*_COLUMNS, *self.options.keep_fields], field_types=self.options.field_types)

    def columns(self) -> dict[str, str]:
        return describe(self._schema)

    def build(self, workspace: Workspace, inputs: Inputs, folder: Folder) -> Built:
        tokenizer, size = StoredTokenizer.of(workspace.store, inputs[TOKENIZER]).tokenizer, self.options.sequence_len
        with self.named_in_errors():
            row_format = RowFormat(self._schema, size, tokenizer.require_pad_id())
        source = super().build(workspace, inputs, folder)
        assert isinstance(source.details, SourceDetails)
        sizes = workspace.sizes
        with Exchange.open(workspace.executor, workspace.store, sizes.part_tokens) as exchange:
            catalog = Catalog.of(
                workspace.store, exchange.scratch, {self.subject: source.details.shards}, sizes.part_tokens
            )
            order, cut = order_as_read(exchange, catalog, "test", size)
            plan = lay_out(exchange, order, Layout("padded", size), catalog.task_documents)
            gatherer = Gatherer(catalog, exchange, sizes.part_tokens, size, row_format.details, folder=folder)
            written, _ = write_rows(gatherer, folder, {"test": plan}, row_format, sizes.row_group_tokens)

        ledger = Ledger.sum([source.ledger])
        ledger.documents.out, ledger.tokens.out = written.total.documents, written.total.tokens
        ledger.tokens.dropped[TRUNCATED] = catalog.tokens - order.tokens
        ledger.notes[DOCUMENTS_TRUNCATED] = cut
        items, has_solutions = self._items(workspace, inputs)
        cut_warning = [f"`sequence_len` ({size:,}) cut {counted(cut, 'row')}."] if cut else []
        update = {
            "splits": written.splits,
            "ledger": ledger,
            "checks": [checks.ledger_balances(ledger), *source.checks[1:]],
            "warnings": [*(source.warnings if has_solutions else [_PROMPTS_ALONE]), *cut_warning],
            "details": EvalDetails(
                **dict(source.details), layout="padded", sequence_len=size, part_rows=written.part_rows
            ),
            "files": [*written.files, folder.write_table(ITEMS_FILE, EVAL_ITEMS, [items])],
        }
        return source.model_copy(update=update)

    def _items(self, workspace: Workspace, inputs: Inputs) -> tuple[pa.Table, bool]:
        """The uncut text, for decontamination, and whether it has solutions.

        An item is named by its `task_id` or `id`, where one is kept.
        """
        reader, kept = ItemReader(self.options), self.options.keep_fields
        id_field, columns = kept.get("task_id") or kept.get("id"), list(dict.fromkeys(reader.parser.columns() or ()))
        items, unsolved = [], []
        for entry in entries_of(inputs[raw_name(self.subject)]):
            for block in reader.read(reopen(workspace, self.subject, entry)):
                for line, _, pair, optional, *_ in block.accepted:
                    name = (id_field and optional[id_field]) or f"{entry.name}:{line}"
                    fields = (
                        strings_in([pair.fields.get(column) for column in columns], keys=False) if pair.fields else []
                    )
                    items.append({"name": name, "prompt": pair.prompt, "solution": pair.completion, "fields": fields})
                    unsolved += [f"{entry.name}, line {line}"] * pair.is_unsolved
        if 0 < len(unsolved) < len(items):
            raise DataError(
                printable(f"{unsolved[0]}: it has no `completion`, though other records do.\nFix the line.")
            )
        return pa.Table.from_pylist(items, EVAL_ITEMS), not unsolved
