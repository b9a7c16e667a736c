"""A mixture: fit to length, select, shuffle, lay out, gather."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np
import pyarrow as pa

from pretok_dagster.building import checks
from pretok_dagster.building.workspace import Workspace
from pretok_dagster.core import histogram
from pretok_dagster.core.families import family_of
from pretok_dagster.core.ledger import Ledger
from pretok_dagster.core.reasons import REMAINDER
from pretok_dagster.core.safe_text import printable
from pretok_dagster.core.schema import TRAIN, describe, row_schema
from pretok_dagster.core.tokenizer import Tokenizer
from pretok_dagster.curation.drop_lists import DropLists
from pretok_dagster.curation.use_counts import UseCounts
from pretok_dagster.executor.exchange import Exchange
from pretok_dagster.io.folder import Folder
from pretok_dagster.mixing.choice import Choice
from pretok_dagster.mixing.rows.gather import Gatherer
from pretok_dagster.mixing.rows.layout import Layout, lay_out, remainder_of
from pretok_dagster.mixing.rows.left_out import list_left_out
from pretok_dagster.mixing.rows.parquet_writer import warm_up, write_rows
from pretok_dagster.mixing.rows.plan import PlanStretch
from pretok_dagster.mixing.rows.row_columns import RowFormat
from pretok_dagster.mixing.selecting import requirements
from pretok_dagster.mixing.selecting.candidates import AMOUNTS, CandidateCounts, find_candidates
from pretok_dagster.mixing.selecting.groups import find_groups
from pretok_dagster.mixing.selecting.selection import select
from pretok_dagster.mixing.selecting.shares import member_shares
from pretok_dagster.mixing.shuffling.order import Order
from pretok_dagster.mixing.shuffling.shuffle import shuffle
from pretok_dagster.recipe.mixtures import EVERY_GROUP
from pretok_dagster.recipe.model import Recipe
from pretok_dagster.steps.curated import (
    CuratedStep,
    curate,
    members_of,
    opened_sources,
    shared_tokenizer,
    tokenized_sources,
)
from pretok_dagster.steps.phases import PhaseStep, record_versions, require_same_documents
from pretok_dagster.steps.step import Inputs
from pretok_dagster.store.catalog import Catalog
from pretok_dagster.store.manifest import Built, Check, Manifest
from pretok_dagster.store.output_manifests import CuratedManifest, Histograms, MixtureDetails
from pretok_dagster.store.versions import needs_curation

_METHOD = 2
"""In the key. The first let held-out documents into `train`, and counted shares before the rows were made."""


class MixtureStep(PhaseStep):
    """`later_phases` has those of this build that must stay on its documents, each with what `after` calls it."""

    kind = "mixture"
    checks = ("ledger_balances", "ids_in_vocabulary", "dropped_share", "something_trained")

    def __init__(self, recipe: Recipe, name: str) -> None:
        self.options = options = recipe.mixtures[name]
        self._family = recipe.family(name)
        self._curated = CuratedStep(recipe, name) if needs_curation(recipe, name) else None
        curated = [self._curated.name] if self._curated else []
        self.later_phases: list[tuple[str, str]] = []
        super().__init__(
            recipe, name, name, needs=[*tokenized_sources(options), *options.subset_names, *curated, *options.phases]
        )

    @property
    def _schema(self) -> pa.Schema:
        return row_schema(
            self.options.row_columns, self.options.list_type, self.recipe.field_types(self.name), self._family
        )

    def columns(self) -> dict[str, str]:
        return describe(self._schema)

    def settings(self, workspace: Workspace) -> dict[str, Any]:
        settings = {"options": self.options.settings("exports"), "method": _METHOD}
        packs_in_order = self.options.layout == "packed" and not self.options.shuffle
        return {**settings, "packing": "in order"} if packs_in_order else settings

    def build(self, workspace: Workspace, inputs: Inputs, folder: Folder) -> Built:
        options = self.options
        drops, earlier = DropLists(folder, []), UseCounts(folder)
        if self._curated:
            drops, earlier = self._curated.findings(workspace.store, inputs)
        with self.named_in_errors(), opened_sources(workspace, options, inputs) as (catalog, exchange):
            tokenizer = shared_tokenizer(workspace.store, options, inputs).tokenizer
            if options.layout == "padded":
                tokenizer.require_pad_id()  # Before the work, not after it.
            if catalog.has_held_out_files and not self._curated and not options.same_documents_as:
                drops, *_ = curate(workspace, options, inputs, catalog, exchange, exchange.scratch)
            workspace.executor.renew(catalog.tokens, warm_up)
            step = copy.copy(self)
            if any(member.group == EVERY_GROUP for member in options.members):
                step.options = options.with_groups(self._groups(workspace, inputs, catalog))
            choice = step._choose(workspace, inputs, catalog, exchange, drops, earlier, folder)
            return step._write(workspace, inputs, catalog, exchange, tokenizer, choice, folder)

    def _groups(self, workspace: Workspace, inputs: Inputs, catalog: Catalog) -> dict[str, set[str]]:
        return find_groups(catalog, workspace.executor, members_of(workspace.store, self.options, inputs))

    def approve(self, workspace: Workspace, inputs: Inputs, manifest: Manifest) -> None:
        if self.later_phases and manifest.version != workspace.versions(self.name).current_name():
            for phase, named in self.later_phases:
                require_same_documents(workspace, phase, named, manifest)
        if self.options.after and self._curated and workspace.limit is None:
            record_versions(workspace, self.name, inputs)

    def _choose(
        self,
        workspace: Workspace,
        inputs: Inputs,
        catalog: Catalog,
        exchange: Exchange,
        drops: DropLists,
        earlier: UseCounts,
        folder: Folder,
    ) -> Choice:
        options, is_trial = self.options, workspace.limit is not None
        candidates, on_offer = find_candidates(
            catalog, exchange, options, members_of(workspace.store, options, inputs), drops, earlier
        )
        if not is_trial:
            requirements.require_groups(options, on_offer)
        requirements.require_none_overlong(options, on_offer)
        if not (dropped_share := self._dropped_share(on_offer, catalog)).passed:
            self.require([dropped_share, *_checks_so_far(on_offer, inputs[options.source_names[0]])])
        selection = select(exchange, candidates, on_offer.usable, earlier.levels, options, is_trial)
        orders = shuffle(catalog, exchange, selection, options, folder)
        return Choice(drops, earlier, earlier.levels, on_offer, selection, orders)

    def _dropped_share(self, on_offer: CandidateCounts, catalog: Catalog) -> Check:
        return requirements.dropped_share(self.options, on_offer, catalog.splits, self.recipe.fims)

    def _write(
        self,
        workspace: Workspace,
        inputs: Inputs,
        catalog: Catalog,
        exchange: Exchange,
        tokenizer: Tokenizer,
        choice: Choice,
        folder: Folder,
    ) -> Built:
        options, sizes, members = self.options, workspace.sizes, members_of(workspace.store, self.options, inputs)
        drops, earlier, _, on_offer, selection, orders = choice
        layout = Layout(options.layout, options.piece_size, options.seed if options.shuffle else None)
        pad_id = tokenizer.require_pad_id() if layout.pad_to else 0
        row_format = RowFormat(
            self._schema, layout.pad_to, pad_id, sealed=options.layout == "packed", family=self._family
        )
        selection.count_in(ledger := Ledger.sum([on_offer.ledger]))
        plans = _plans(catalog, exchange, orders, layout, ledger)
        requirements.require_rows(
            orders, plans, ledger, any(TRAIN in inputs[name].splits for name in options.source_names)
        )

        gatherer = Gatherer(catalog, exchange, sizes.part_tokens, layout.pad_to, row_format.details, members, folder)
        written, gathered = write_rows(gatherer, folder, plans, row_format, sizes.row_group_tokens)
        left_out, unused = list_left_out(exchange.executor, selection.spans, gathered, drops, earlier, options, folder)

        total, in_train = written.total, written.members.get(TRAIN, np.zeros((len(members), len(AMOUNTS)), np.int64))
        ledger.documents.out, ledger.tokens.out = total.documents, total.tokens
        if layout.pad_to:
            ledger.notes["padding_tokens"] = layout.pad_to * total.rows - total.tokens
        edges, counts = histogram.trimmed(dict(zip(options.sources, on_offer.lengths, strict=True)))
        return Built(
            tokenizer=tokenizer.identity,
            columns=self.columns(),
            splits=written.splits,
            ledger=ledger,
            checks=[
                checks.ledger_balances(ledger),
                checks.ids_in_vocabulary(written.highest_id, tokenizer),
                self._dropped_share(on_offer, catalog),
                checks.something_trained(total.trained_tokens, blocking=True, family=self._family),
            ],
            warnings=list(map(printable, requirements.warnings(options, on_offer, in_train[:, 0], orders, plans))),
            details=MixtureDetails(
                layout=options.layout,
                sequence_len=options.sequence_len,
                part_rows=written.part_rows,
                weight_by=options.weight_by,
                sources=options.source_names,
                members=member_shares(options, choice, in_train, unused),
                lengths=Histograms(edges=edges, counts=counts),
                replies=written.replies.stored(),
                branches=inputs[self._curated.name].of_kind(CuratedManifest).details.branches if self._curated else [],
            ),
            files=[*written.files, *left_out, *(one.file for order in orders.values() for one in order.stretches)],
        )


def _checks_so_far(on_offer: CandidateCounts, source: Manifest) -> list[Check]:
    """On the documents that are left, since Dagster shows a check that has no result as failed."""
    ledger = Ledger.sum([on_offer.ledger])
    ledger.documents.out, ledger.tokens.out, trained = on_offer.left.tolist()
    ids = next(check for check in source.checks if check.name == "ids_in_vocabulary")
    return [
        checks.ledger_balances(ledger),
        ids,
        checks.something_trained(trained, blocking=False, family=family_of(source.columns)),
    ]


def _plans(
    catalog: Catalog, exchange: Exchange, orders: dict[str, Order], layout: Layout, ledger: Ledger
) -> dict[str, list[PlanStretch]]:
    """Less a split that fills no row. Counts the remainder of `concat` in `ledger`."""
    plans = {}
    for split, order in orders.items():
        if plan := lay_out(exchange, order, layout, catalog.task_documents):
            plans[split] = plan
        if layout.name == "concat":
            documents, tokens = remainder_of(order, layout.step)
            ledger.documents.dropped[REMAINDER] += documents
            ledger.tokens.dropped[REMAINDER] += tokens
    return plans
