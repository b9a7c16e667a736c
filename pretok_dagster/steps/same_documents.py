"""A mixture with `same_documents_as`, which lays out what another selected."""

from collections import defaultdict

from pretok_dagster.building.workspace import Workspace
from pretok_dagster.core.errors import StoreError
from pretok_dagster.core.reasons import DOCUMENTS_CUT
from pretok_dagster.curation.drop_lists import DropLists
from pretok_dagster.curation.use_counts import UseCounts
from pretok_dagster.executor.exchange import Exchange
from pretok_dagster.io.folder import Folder
from pretok_dagster.mixing.choice import Choice
from pretok_dagster.mixing.selecting.counterparts import Original
from pretok_dagster.mixing.selecting.same_documents import choose_the_same
from pretok_dagster.recipe.mixture_links import original_of
from pretok_dagster.recipe.model import Recipe
from pretok_dagster.steps.curated import findings_of, members_of
from pretok_dagster.steps.mixture import MixtureStep
from pretok_dagster.steps.phases import selected_by
from pretok_dagster.steps.step import Inputs
from pretok_dagster.store.catalog import Catalog
from pretok_dagster.store.manifest import Built
from pretok_dagster.store.output_manifests import MixtureDetails, MixtureManifest
from pretok_dagster.store.versions import curated_name, input_of


class SameDocumentsStep(MixtureStep):
    def __init__(self, recipe: Recipe, name: str) -> None:
        super().__init__(recipe, name)
        self._original = original_of(recipe.mixtures, name)
        self.needs = list(dict.fromkeys([*self.needs, str(self.options.same_documents_as), self._original]))

    def build(self, workspace: Workspace, inputs: Inputs, folder: Folder) -> Built:
        built, original = super().build(workspace, inputs, folder), inputs[self._original].of_kind(MixtureManifest)
        assert isinstance(built.details, MixtureDetails)
        members = [
            own.model_copy(update={"asked": its.asked, "earlier_passes": its.earlier_passes})
            for own, its in zip(built.details.members, original.details.members, strict=True)
        ]
        warnings = [
            f"`max_document_tokens` cuts documents of {name!r} at other places than in {self._original!r}."
            for name in self._tokenized_otherwise(inputs)
            if any(one.ledger.notes[DOCUMENTS_CUT] for one in (inputs[name], input_of(workspace.store, original, name)))
        ]
        details = built.details.model_copy(update={"members": members, "branches": original.details.branches})
        return built.model_copy(update={"details": details, "warnings": [*built.warnings, *warnings]})

    def _groups(self, workspace: Workspace, inputs: Inputs, catalog: Catalog) -> dict[str, set[str]]:
        groups = defaultdict(set)
        for member in inputs[self._original].of_kind(MixtureManifest).details.members:
            whole, _, group = member.name.partition(":")
            groups[whole].add(group)
        return groups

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
        store, manifest = workspace.store, inputs[self._original]
        if list(manifest.basis.options["sources"]) != list(self.recipe.mixtures[self.name].sources):
            raise StoreError(
                f"{self._original!r} is out of date. Run `pretok build`, or materialize {self._original}_mixture first."
            )
        if (curated := curated_name(self._original)) in manifest.inputs:
            drops, earlier = findings_of(store, input_of(store, manifest, curated))
        uses = sum(split.documents for split in manifest.splits.values())
        original = Original(selected_by(workspace, manifest, exchange), uses, drops, earlier)
        spanned = {name for name, fim in self.recipe.fims.items() if fim.span}
        split_by_tokens = spanned.intersection(self._tokenized_otherwise(inputs))
        members = members_of(store, self.options, inputs)
        return choose_the_same(catalog, exchange, self.options, members, original, split_by_tokens, folder)

    def _tokenized_otherwise(self, inputs: Inputs) -> list[str]:
        return [
            name for name in self.options.source_names if inputs[name].tokenizer != inputs[self._original].tokenizer
        ]
