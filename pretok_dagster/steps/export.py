"""A mixture in a trainer's own format."""

from typing import Any

from pretok_dagster.building import checks
from pretok_dagster.building.workspace import Workspace
from pretok_dagster.exporting.job import Job
from pretok_dagster.exporting.registry import EXPORTS, REVISIONS
from pretok_dagster.io.folder import Folder
from pretok_dagster.recipe.formats import ExportFormat
from pretok_dagster.recipe.model import Recipe
from pretok_dagster.steps.step import Inputs, Step
from pretok_dagster.store.manifest import Built
from pretok_dagster.store.output_manifests import ExportDetails, MixtureManifest
from pretok_dagster.store.versions import TOKENIZER, export_name, input_of
from pretok_dagster.tokenizing.stored_tokenizer import StoredTokenizer


class ExportStep(Step):
    kind = "export"
    checks = ("ledger_balances",)

    def __init__(self, recipe: Recipe, mixture: str, export: ExportFormat) -> None:
        super().__init__(recipe, mixture, export_name(mixture, export), needs=[mixture])
        self.format = export

    def settings(self, workspace: Workspace) -> dict[str, Any]:
        return {"format": self.format, **({"revision": REVISIONS[self.format]} if self.format in REVISIONS else {})}

    def build(self, workspace: Workspace, inputs: Inputs, folder: Folder) -> Built:
        store, sizes, mixture = workspace.store, workspace.sizes, inputs[self.subject].of_kind(MixtureManifest)
        tokenizer = StoredTokenizer.of(store, input_of(store, mixture, TOKENIZER)).tokenizer
        job = Job(
            store,
            mixture,
            tokenizer,
            folder,
            workspace.executor,
            bucket_tokens=sizes.part_tokens,
            piece_tokens=sizes.row_group_tokens,
            buckets_per_file=sizes.parts_per_export_file,
            field_types=self.recipe.field_types(self.subject),
        )
        with self.named_in_errors():
            built = EXPORTS[self.format](job)
        update = {
            "tokenizer": tokenizer.identity,
            "checks": [checks.ledger_balances(built.ledger)],
            "details": ExportDetails(**{**dict(built.details), "format": self.format}),
        }
        return built.model_copy(update=update)

    def __str__(self) -> str:
        return f"the {self.format} export of {self.subject!r}"
