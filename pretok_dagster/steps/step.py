"""One thing that can be built. `pretok plan` and Dagster's assets are two views of the same steps."""

from __future__ import annotations

import datetime
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, ClassVar

from pretok_dagster.building.workspace import Workspace
from pretok_dagster.core.errors import DataError, PretokError, RecipeError, StoreError
from pretok_dagster.core.output_names import plain_name
from pretok_dagster.io.folder import Folder
from pretok_dagster.recipe.model import Recipe
from pretok_dagster.records.user_code.program import Program
from pretok_dagster.steps.card import CARD, card
from pretok_dagster.store.manifest import MANIFEST, Basis, Built, Check, Identity, Manifest, StepKind, size_faults
from pretok_dagster.store.output_manifests import MANIFESTS, load_manifest, shards_of
from pretok_dagster.store.shard_listing import unsynced_faults
from pretok_dagster.store.shards import sync_shards
from pretok_dagster.store.versions import TOKENIZER, folder_of

if TYPE_CHECKING:
    from pretok_dagster.building.annotating import Cache

Inputs = Mapping[str, Manifest]
"""The manifests of what a step needs, by name. `basis` and `build` also find each under its plain name."""


class CheckFailed(DataError):
    """A blocking check failed, so nothing was published. `checks` has the passed ones too."""

    def __init__(self, message: str, checks: list[Check] | None = None) -> None:
        super().__init__(message)
        self.checks = checks or []


class Step(ABC):
    """`name` is its output's folder in the store. `subject` is the source, eval or mixture that it belongs to."""

    kind: ClassVar[StepKind]
    checks: ClassVar[tuple[str, ...]] = ()
    repeats_warnings: ClassVar[bool] = True
    """Whether a build that reuses a version gives its warnings again."""
    tokenizer: str | None = None
    """Of a tokenizer, a source or an eval: a name under the recipe's `tokenizers`, or None for the default."""

    def __init__(self, recipe: Recipe, subject: str, name: str, needs: list[str]) -> None:
        self.recipe = recipe
        self.subject = subject
        self.name = name
        self.needs = needs

    @abstractmethod
    def settings(self, workspace: Workspace) -> dict[str, Any]:
        """All that decides the output besides the inputs, as JSON with no secret and no absolute path."""

    @abstractmethod
    def build(self, workspace: Workspace, inputs: Inputs, folder: Folder) -> Built:
        """Write the output's files into `folder`, which no other attempt uses."""

    def columns(self) -> dict[str, str]:
        """The schema that the output must have."""
        return {}

    def program(self, workspace: Workspace) -> Program | None:
        """The user's code that it runs."""
        return None

    def caches(self, workspace: Workspace, source: str) -> list[Cache]:
        """The attributes that it will need of that source, for an earlier step that reads the files in any case."""
        return []

    def basis(self, workspace: Workspace, inputs: Inputs) -> Basis:
        return Basis(settings=self.settings(workspace), inputs={name: inputs[name].key for name in self.needs})

    def key(self, workspace: Workspace, inputs: Inputs) -> str:
        return self.basis(workspace, self.own(inputs)).key

    def own(self, inputs: Inputs) -> Inputs:
        """Those that it needs, so that `web` and `tokenizer` mean those of this step's tokenizer."""
        return {alias: inputs[name] for name in self.needs for alias in (name, plain_name(name))}

    def ensure(self, workspace: Workspace, inputs: Inputs) -> Manifest:
        """Make a whole version with the right key the current one, building it only if there is none.

        If another build has published one from files that it listed later, that one stays current.
        """
        key = self.key(workspace, inputs)
        manifest = reused = self.reusable(workspace, key)
        if not manifest:
            with workspace.turn():
                manifest = self.reusable(workspace, key) or self._publish(workspace, inputs)
        if manifest.synced:  # Its shards may have been made again since.
            sync_shards(workspace.store, shards_of(manifest))
        self.approve(workspace, inputs, manifest)
        listed = self._listed(workspace, inputs, manifest)
        if not workspace.versions(self.name).point_to(manifest.version, listed):
            workspace.observer.warn(f"{self}: another build listed the files later, so its version stays current.")
        for warning in manifest.warnings if self.repeats_warnings or not reused else ():
            workspace.observer.warn(f"{self}: {warning}")
        return manifest.model_copy(update={"listed": listed})

    def approve(self, workspace: Workspace, inputs: Inputs, manifest: Manifest) -> None:  # noqa: B027 - most need none
        """Raises if this whole version must not become the current one."""

    def _listed(self, workspace: Workspace, inputs: Inputs, manifest: Manifest) -> dict[str, float]:
        """When the files of each source behind `manifest` were listed."""
        if self.kind != "raw":
            needed = [inputs[name] for name in self.needs]
            return {source: made.listed.get(source, 0) for made in needed for source in made.sources_behind}
        listed_at = workspace.listed_at[self.subject]
        # A rerun writes nothing, unless a build that is still running may hold an earlier listing of other files.
        if not workspace.has_rivals():
            pointer = workspace.versions(self.name).pointer()
            if pointer and pointer.version == manifest.version:
                listed_at = min(listed_at, pointer.listed.get(self.subject, 0))
        return {self.subject: listed_at}

    def reusable(self, workspace: Workspace, key: str) -> Manifest | None:
        candidates = workspace.versions(self.name).with_key(key)
        return next((manifest for manifest in candidates if not self.missing_files(workspace, manifest)), None)

    def planned(self, workspace: Workspace, inputs: Inputs) -> Manifest:
        """Enough of the manifest that a build would give for later steps to be planned. Writes nothing."""
        return self._manifest(self._identity(workspace, inputs), Built())

    def _manifest(self, identity: Identity, built: Built, **more: Any) -> Manifest:
        given = {name: getattr(part, name) for part in (identity, built) for name in part.model_fields_set}
        return MANIFESTS[self.kind](**given, **more)

    def missing_files(self, workspace: Workspace, manifest: Manifest) -> list[str]:
        """What listings show to be gone or cut. A run lists each version once."""
        if manifest.path in workspace.found_whole:
            return []
        faults = self._missing_files(workspace.store, manifest)
        if manifest.synced and not faults:
            faults = unsynced_faults(workspace.store, shards_of(manifest))
        if not faults:
            workspace.found_whole.add(manifest.path)
        return faults

    def _missing_files(self, store: Folder, manifest: Manifest) -> list[str]:
        folder = folder_of(store, manifest)
        return size_faults(folder, manifest.files, folder.sizes()) if manifest.files else []

    def faults(self, workspace: Workspace, manifest: Manifest) -> list[str]:
        """Why a manifest cannot stand for this step's output: the check at every edge of the graph."""
        if (manifest.kind, manifest.name) != (self.kind, self.name):
            return [f"it is the manifest of the {manifest.kind} {manifest.name!r}, not of {self}"]
        faults = []
        if list(manifest.columns.items()) != list((columns := self.columns()).items()):
            faults.append(f"its schema is {manifest.columns}, but the recipe asks for {columns}")
        tokenizer = self.name if self.kind == "tokenizer" else manifest.input_name(TOKENIZER)
        current = workspace.versions(tokenizer).current() if manifest.tokenizer else None
        if current and manifest.tokenizer != current.tokenizer:
            faults.append(
                f"it was made with the tokenizer {manifest.tokenizer}, but the current tokenizer is {current.tokenizer}"
            )
        return faults + self.missing_files(workspace, manifest)

    def _identity(self, workspace: Workspace, inputs: Inputs) -> Identity:
        basis = self.basis(workspace, self.own(inputs))
        versions = {name: inputs[name].version for name in self.needs}
        # Only the first counts: an eval or an earlier phase may have another tokenizer.
        for first in (inputs[name] for name in self.needs[:1]):
            if (tokenizer := first.input_name(TOKENIZER)) in first.inputs:
                versions[tokenizer] = first.inputs[tokenizer]
        return Identity(
            kind=self.kind,
            recipe=self.recipe.name,
            name=self.name,
            version=workspace.versions(self.name).new_name(basis.key),
            key=basis.key,
            created=datetime.datetime.now(datetime.UTC).isoformat(timespec="milliseconds"),
            basis=basis,
            inputs=versions,
        )

    def _publish(self, workspace: Workspace, inputs: Inputs) -> Manifest:
        identity = self._identity(workspace, inputs)
        versions = workspace.versions(self.name)
        folder = versions.folder / identity.version
        try:
            built = self.build(workspace, self.own(inputs), folder)
            self.require(built.checks)
            manifest = self._manifest(identity, built, synced=folder.root.is_local, path=str(folder))
            if manifest.splits:
                manifest.files.append(folder.write(CARD, card(workspace.store, manifest).encode()))
            sync_shards(workspace.store, shards_of(manifest))
            folder.sync(file.path for file in manifest.files)
        except PretokError:
            with suppress(StoreError):
                folder.remove()
            raise
        manifest.save(folder, MANIFEST, durable=True)
        # As a rerun finds it, so that what is passed on holds only JSON's own types, and no NumPy number.
        return load_manifest(folder)

    def require(self, checks: list[Check]) -> None:
        if failed := [check.message for check in checks if check.blocking and not check.passed]:
            raise CheckFailed("\n".join(f"{self}: {message}" for message in failed), checks)

    @contextmanager
    def named_in_errors(self) -> Iterator[None]:
        """Puts this step's name before an error that could not know it."""
        try:
            yield
        except CheckFailed:
            raise  # It has the name already.
        except (RecipeError, DataError) as error:
            raise type(error)(f"{self}: {error}") from None

    def __str__(self) -> str:
        return f"{self.kind} {self.subject!r}"
