"""Curation of a mixture's sources: held-out copies, duplicates and contaminated documents."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

from pretok_dagster.attributes.likeness import minhash
from pretok_dagster.attributes.overlap import finding
from pretok_dagster.building import checks
from pretok_dagster.building.annotating import Cache
from pretok_dagster.building.marks import blocking_of
from pretok_dagster.building.workspace import Workspace
from pretok_dagster.core.errors import DataError, StoreError
from pretok_dagster.core.keys import key_of
from pretok_dagster.core.ledger import Ledger
from pretok_dagster.core.output_names import under_tokenizer
from pretok_dagster.core.safe_text import counted
from pretok_dagster.core.schema import TRAIN, VALIDATION
from pretok_dagster.curation.curate import Curation
from pretok_dagster.curation.decontamination import Overlaps
from pretok_dagster.curation.drop_lists import DROP_LISTS, DropLists
from pretok_dagster.curation.holdout import HoldOut
from pretok_dagster.curation.near import NearFinder
from pretok_dagster.curation.near_blocked import NearBlocked
from pretok_dagster.curation.near_phases import near_copies_in
from pretok_dagster.curation.phases import look_back
from pretok_dagster.curation.selected import kinds_of
from pretok_dagster.curation.use_counts import TALLIES, UseCounts
from pretok_dagster.executor.exchange import Exchange
from pretok_dagster.io.folder import Folder
from pretok_dagster.recipe.mixtures import Mixture
from pretok_dagster.recipe.model import Recipe
from pretok_dagster.records.identities import PROMPTS_UNMARKED
from pretok_dagster.steps.phases import PhaseStep, branch_from, phases_behind, require_same_documents, selected_by
from pretok_dagster.steps.rereading import curation_caches, read_for_curation, sign_phase, unmatchable_items
from pretok_dagster.steps.step import Inputs
from pretok_dagster.store.catalog import Catalog
from pretok_dagster.store.manifest import Basis, Built, Manifest
from pretok_dagster.store.members import Members
from pretok_dagster.store.output_manifests import (
    CuratedDetails,
    CuratedManifest,
    shards_of,
)
from pretok_dagster.store.versions import TOKENIZER, curated_name, folder_of, input_of
from pretok_dagster.tokenizing.item_texts import ItemTexts
from pretok_dagster.tokenizing.stored_tokenizer import StoredTokenizer

_PHASES_METHOD = 2
"""In the key. The first missed near copies, pieces of one record, and records of another kind."""


class CuratedStep(PhaseStep):
    """Its key holds nothing of how a mixture selects, shuffles or lays out its documents."""

    kind = "curated"
    checks = ("ledger_balances", "documents_remain")

    def __init__(self, recipe: Recipe, mixture: str) -> None:
        self.options = options = recipe.mixtures[mixture]
        needs = [*tokenized_sources(options), *options.subset_names, *options.decontaminate, *options.phases]
        super().__init__(recipe, mixture, curated_name(mixture), needs)

    @property
    def own_settings(self) -> dict[str, Any]:
        written = self.options.settings()
        options: dict[str, Any] = {
            key: written[key]
            for key in ("after", "dedup", "similarity", "decontaminate", "validation")
            if key in written
        }
        options["sources"] = {name: 0 if weight == 0 else None for name, weight in self.options.sources.items()}
        methods = {"overlap_method": finding.METHOD_VERSION if self.options.decontaminate else None}
        if self.options.dedup == "near":
            methods["minhash_method"] = minhash.METHOD_VERSION
        if self.options.after:
            methods["phases_method"] = _PHASES_METHOD
        return {"options": options, **methods}

    def settings(self, workspace: Workspace) -> dict[str, Any]:
        return self.own_settings

    def basis(self, workspace: Workspace, inputs: Inputs) -> Basis:
        signatures = _blocked_signatures(workspace, self.options)
        blocked = key_of([one.hex() for one in signatures]) if signatures else None
        return super().basis(workspace, inputs).model_copy(update={"blocked": blocked})

    def caches(self, workspace: Workspace, source: str) -> list[Cache]:
        """Evals are built before sources, so their current versions are the ones that it will get."""
        options = self.options
        if source not in options.source_names or self.recipe.sources[source].holds_ids:
            return []
        evals = {name: found for name in options.decontaminate if (found := workspace.versions(name).current())}
        return list(curation_caches(workspace, source, ItemTexts(), options.dedup == "near", evals).values())

    def ensure(self, workspace: Workspace, inputs: Inputs) -> Manifest:
        for name in (name for name, version in self.options.phases.items() if version is None):
            require_same_documents(workspace, self.subject, name, inputs[name])
        return super().ensure(workspace, inputs)

    def build(self, workspace: Workspace, inputs: Inputs, folder: Folder) -> Built:
        tokenizer = shared_tokenizer(workspace.store, self.options, inputs).tokenizer
        with self.named_in_errors(), opened_sources(workspace, self.options, inputs) as (catalog, exchange):
            drops, tallies, ledger, details, warnings = curate(
                workspace, self.options, inputs, catalog, exchange, folder
            )
        verified = [checks.ledger_balances(ledger), checks.documents_remain(ledger)]
        return Built(
            tokenizer=tokenizer.identity,
            ledger=ledger,
            checks=verified,
            warnings=warnings,
            details=details,
            files=[*drops.files, *tallies.files],
        )

    def findings(self, store: Folder, inputs: Inputs) -> tuple[DropLists, UseCounts]:
        """They number documents, so with any other version of a source they would drop the wrong ones."""
        curated, options = inputs[self.name], self.options
        made_from = [*tokenized_sources(options), *options.subset_names, *options.phases]
        is_outdated = any(curated.basis.inputs.get(name) != inputs[name].key for name in made_from)
        if is_outdated or curated.basis.settings != self.own_settings:
            raise StoreError(f"{self} is out of date. Run `pretok build`, or materialize {self.subject}_curated first.")
        return findings_of(store, curated)

    def __str__(self) -> str:
        return f"curation of {self.subject!r}"


class Curated(NamedTuple):
    drops: DropLists
    tallies: UseCounts
    ledger: Ledger
    details: CuratedDetails
    warnings: list[str]


@contextmanager
def opened_sources(workspace: Workspace, mixture: Mixture, inputs: Inputs) -> Iterator[tuple[Catalog, Exchange]]:
    sources = {source: shards_of(inputs[source]) for source in mixture.source_names}
    with Exchange.open(workspace.executor, workspace.store, workspace.sizes.part_tokens) as exchange:
        yield Catalog.of(workspace.store, exchange.scratch, sources, workspace.sizes.part_tokens), exchange


def findings_of(store: Folder, curated: Manifest) -> tuple[DropLists, UseCounts]:
    folder, levels = folder_of(store, curated), curated.of_kind(CuratedManifest).details.levels
    return DropLists(folder, curated.files_in(DROP_LISTS)), UseCounts(folder, curated.files_in(TALLIES), levels)


def tokenized_sources(mixture: Mixture) -> list[str]:
    """The outputs that hold its sources' tokens."""
    return [under_tokenizer(source, mixture.tokenizer) for source in mixture.source_names]


def members_of(store: Folder, mixture: Mixture, inputs: Inputs) -> Members:
    """A source with only held-out files can have no other weight than 0, so it stays in."""
    idle = [
        at for at, member in enumerate(mixture.members) if member.weight == 0 and TRAIN in inputs[member.source].splits
    ]
    return Members(mixture.members, idle, {name: folder_of(store, inputs[name]) for name in mixture.subset_names})


def shared_tokenizer(store: Folder, mixture: Mixture, inputs: Inputs) -> StoredTokenizer:
    first, *others = mixture.source_names
    for other in others:
        if inputs[other].tokenizer != inputs[first].tokenizer:
            raise StoreError(f"{first!r} and {other!r} have different tokenizers. Run `pretok build`.")
    return StoredTokenizer.of(store, input_of(store, inputs[first], TOKENIZER))


def curate(
    workspace: Workspace, mixture: Mixture, inputs: Inputs, catalog: Catalog, exchange: Exchange, folder: Folder
) -> Curated:
    sources = {name: inputs[name] for name in mixture.source_names}
    exempt = frozenset(name for name, source in sources.items() if VALIDATION in source.splits)
    if mixture.validation:
        _require_sides({name: source for name, source in sources.items() if name not in exempt})
    evals = {name: inputs[name] for name in mixture.decontaminate}
    folders = read_for_curation(workspace, sources, mixture.dedup == "near", evals)
    near = NearFinder(folders.signatures, mixture.similarity) if mixture.dedup == "near" else None
    used = [folders.signatures, *folders.overlaps.values()]

    sides, tallies, branches = None, UseCounts(folder), []
    if earlier := phases_behind(workspace.store, mixture, inputs):
        phases = [selected_by(workspace, manifest, exchange, rows) for manifest, rows in earlier]
        both = list(zip(earlier, phases, strict=True))
        branches = [branch_from(one, phase, exchange) for one, phase in both if one.rows]
        signed = [(phase, sign_phase(workspace, one.manifest)) for one, phase in both if near]
        used += [its for _, its in signed]
        with ExitStack() as stack:
            copies = stack.enter_context(near_copies_in(signed, catalog, near, exchange)) if near else {}
            sides, tallies = look_back(catalog, kinds_of(sources), exchange, phases, copies, folder)

    has_pieces = any(source.ledger.records.added.total() for source in sources.values())
    hold_out = HoldOut(mixture.validation, exempt, sides, has_pieces)
    members = members_of(workspace.store, mixture, inputs)
    signatures = _blocked_signatures(workspace, mixture)
    blocked = NearBlocked.of(signatures, exchange.scratch, folders.signatures, mixture.similarity)
    curation = Curation(members, hold_out, bool(mixture.dedup), Overlaps(folders.overlaps), near, blocked)
    drops, ledger = curation.run(catalog, exchange, folder)
    details = CuratedDetails(
        attributes=sorted({folder for some in used for folder in some.values()}),
        signed=folders.signatures,
        levels=list(tallies.levels),
        branches=branches,
    )
    return Curated(drops, tallies, ledger, details, unmatchable_items(workspace, evals))


def _blocked_signatures(workspace: Workspace, mixture: Mixture) -> list[bytes]:
    blocking = blocking_of(workspace) if mixture.dedup == "near" else None
    return blocking.signatures() if blocking else []


def _require_sides(sources: Mapping[str, Manifest]) -> None:
    for name, source in sources.items():
        if count := source.ledger.notes[PROMPTS_UNMARKED]:
            raise DataError(
                f"`validation` keeps all pairs with one prompt on one side, but {name!r} has {counted(count, 'pair')} "
                "of whole texts in which nothing shows where the prompt ends. Name the prompt's field with `prompt`, "
                "or cut it off the texts with a `transform`."
            )
