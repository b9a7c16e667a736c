"""The `tokenizer` step: resolved once and kept in the store, so that workers and reruns never import transformers."""

from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from typing import Any

from pretok_dagster.building.workspace import Workspace
from pretok_dagster.core.keys import checksum, key_of
from pretok_dagster.core.output_names import under_tokenizer
from pretok_dagster.executor.processes import begin_in_subprocess, end_prepared
from pretok_dagster.io.folder import Folder, StoredFile
from pretok_dagster.recipe.model import Recipe
from pretok_dagster.steps.step import Inputs, Step
from pretok_dagster.store.manifest import Built, Manifest
from pretok_dagster.store.output_manifests import TokenizerDetails, tokenizer_of
from pretok_dagster.store.versions import TOKENIZER
from pretok_dagster.tokenizing.origin import Origin
from pretok_dagster.tokenizing.origin_lookup import find_origin, identity_of, read_chat_template
from pretok_dagster.tokenizing.resolving import Changes, Resolved
from pretok_dagster.tokenizing.stored_tokenizer import BACKEND, PRETRAINED

_RULES = 2
"""Counts the changes to what pretok makes of a tokenizer. Shards outlive one that leaves its `identity` alone."""


class TokenizerStep(Step):
    kind = "tokenizer"
    repeats_warnings = False  # They tell of the model's files, which few users can mend.

    def __init__(self, recipe: Recipe, tokenizer: str | None = None) -> None:
        self.tokenizer, self.options = tokenizer, recipe.tokenizer_named(tokenizer)
        super().__init__(recipe, recipe.shown(self.options.name), under_tokenizer(TOKENIZER, tokenizer), needs=[])

    def settings(self, workspace: Workspace) -> dict[str, Any]:
        return workspace.once(f"settings of {self.name}", partial(self._settings, workspace))

    def _settings(self, workspace: Workspace) -> dict[str, Any]:
        """Another release of `transformers` may load the same files otherwise. Only `update` looks for that.

        What it finds gets a key of its own, which later builds then keep to.
        """
        origin, template = self._read(workspace)
        markers = {"markers": self._markers} if self._markers else {}
        asked = {
            "options": self.options.settings("chat_template") | {"name": origin.name} | markers,
            "origin": identity_of(origin),
            "chat_template": None if template is None else checksum(template.encode()),
            "rules": _RULES,
        }
        if (stored := self._stored(workspace, asked)) is None:
            return asked
        if workspace.update and (found := self.resolve(workspace).tokenizer) != tokenizer_of(stored):
            return {**asked, "loaded_as": key_of(asdict(found))}
        return stored.basis.settings

    @property
    def _markers(self) -> list[str]:
        """Those of `fim`. They become special tokens, so that no text of any source can forge one."""
        return sorted({marker for fim in self.recipe.fims.values() for marker in fim.markers})

    def _stored(self, workspace: Workspace, asked: dict[str, Any]) -> Manifest | None:
        """The current version if it was made from the same, else the newest that was."""

        def fits(manifest: Manifest) -> bool:
            return asked.items() <= manifest.basis.settings.items()

        versions = workspace.versions(self.name)
        if (current := versions.current()) and fits(current):
            return current
        return max(filter(fits, versions.finished()), key=lambda manifest: manifest.created, default=None)

    def build(self, workspace: Workspace, inputs: Inputs, folder: Folder) -> Built:
        resolved = self.resolve(workspace)
        files = {BACKEND: resolved.backend_json.encode()}
        files.update({f"{PRETRAINED}/{name}": data for name, data in resolved.files.items()})
        return _built(resolved, [folder.write(name, data) for name, data in files.items()])

    def ensure(self, workspace: Workspace, inputs: Inputs) -> Manifest:
        try:
            return super().ensure(workspace, inputs)
        finally:
            end_prepared()

    def planned(self, workspace: Workspace, inputs: Inputs) -> Manifest:
        return self._manifest(self._identity(workspace, inputs), _built(self.resolve(workspace), []))

    def _read(self, workspace: Workspace) -> tuple[Origin, str | None]:
        options = self.options
        return workspace.once(
            self.name,
            lambda: (
                find_origin(self.recipe, workspace.lock, options.name, options.revision),
                read_chat_template(self.recipe, options),
            ),
        )

    def begin_resolving(self, workspace: Workspace) -> Callable[[], Resolved]:
        def begin() -> Callable[[], Resolved]:
            (origin, template), options = self._read(workspace), self.options
            changes = Changes(
                origin.name, options.add_tokens, options.eos_token, options.pad_token, options.backend, self._markers
            )
            return begin_in_subprocess(origin.resolve, changes, template)

        return workspace.once(f"resolving {self.name}", begin)

    def resolve(self, workspace: Workspace) -> Resolved:
        def load() -> Resolved:
            wait = self.begin_resolving(workspace)
            workspace.observer.info(f"Loading the tokenizer {self._read(workspace)[0].name}.")
            return wait()

        return workspace.once(f"resolved {self.name}", load)

    def __str__(self) -> str:
        return f"the tokenizer {self.tokenizer!r}" if self.tokenizer else "the tokenizer"


def _built(resolved: Resolved, files: list[StoredFile]) -> Built:
    details = TokenizerDetails(tokenizer=resolved.tokenizer)
    return Built(tokenizer=resolved.tokenizer.identity, details=details, warnings=resolved.warnings, files=files)
