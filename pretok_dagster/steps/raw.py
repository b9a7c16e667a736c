"""The step that lists and fingerprints the files of a source or an eval."""

from typing import Any

from pretok_dagster.building.inventory import inventory
from pretok_dagster.building.workspace import Workspace
from pretok_dagster.core.safe_text import printable, some_of
from pretok_dagster.io.folder import Folder
from pretok_dagster.recipe.formats import EXTRACTED_FORMATS
from pretok_dagster.recipe.model import Recipe
from pretok_dagster.steps.step import Inputs, Step
from pretok_dagster.store.bundle_lists import unbundled, write_bundle_lists
from pretok_dagster.store.manifest import Built, Identity, Manifest
from pretok_dagster.store.output_manifests import RawDetails, entries_of
from pretok_dagster.store.raw import Entry, raw_name
from pretok_dagster.tokenizing.shielding import map_strings


class RawStep(Step):
    kind = "raw"

    def __init__(self, recipe: Recipe, source: str) -> None:
        super().__init__(recipe, source, raw_name(source), needs=[])

    def settings(self, workspace: Workspace) -> dict[str, Any]:
        return {"files": [entry.to_json() for entry in inventory(workspace, self.subject).files]}

    def build(self, workspace: Workspace, inputs: Inputs, folder: Folder) -> Built:
        written = self.recipe.source(self.subject).settings()
        origin: dict[str, Any] = {
            key: map_strings(written[key], self.recipe.shown) for key in ("files", "exclude", "hub") if key in written
        }
        taken = inventory(workspace, self.subject)
        # A trial hashes no file, so it has no such lists.
        bundles = [entry for entry in taken.files if entry.members and entry.limit is None]
        files = [write_bundle_lists(folder, map(taken.members, bundles))] if bundles else []
        return Built(details=RawDetails(origin=origin, revision=taken.listing.revision), files=files)

    def files_to_compare(self, workspace: Workspace, before: Manifest) -> tuple[list[Entry], list[Entry]]:
        """Those of an earlier version, and those that there are now. A bundle that both have stays one entry."""
        taken = inventory(workspace, self.subject)
        shared = taken.files.keys() & entries_of(before)
        now = [file for entry in taken.files for file in ([entry] if entry in shared else taken.members(entry))]
        return unbundled(workspace.store, before, shared), now

    def _identity(self, workspace: Workspace, inputs: Inputs) -> Identity:
        identity = super()._identity(workspace, inputs)
        if any(entry.path or entry.members for entry in inventory(workspace, self.subject).files):
            return identity.model_copy(update={"format_version": 2})
        return identity

    def ensure(self, workspace: Workspace, inputs: Inputs) -> Manifest:
        listing = inventory(workspace, self.subject).listing
        remarks = {
            "skipped, as no data that pretok reads": listing.skipped,
            "skipped, as links to files that are read already": listing.links,
            "under `exclude`, but matching nothing": listing.unused_exclusions,
        }
        for remark, names in remarks.items():
            if names:
                workspace.observer.warn(printable(f"{self}: {remark}: {some_of(names)}."))
        extracted = next((file.format for file in listing.files if file.format in EXTRACTED_FORMATS), None)
        if extracted and not self.recipe.has_records(self.subject):
            workspace.observer.warn(
                f"{self}: the recipe does not show that they hold web pages, so the text is extracted anew for each "
                f"pass. To have it stored, end `files` in their extension, or set `format: {extracted}`."
            )
        return super().ensure(workspace, inputs)

    def __str__(self) -> str:
        return f"the files of {self.subject!r}"
