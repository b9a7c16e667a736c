"""`verify`: the current versions and all that they were made from."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from pretok_dagster.building.workspace import Workspace
from pretok_dagster.core.errors import StoreError
from pretok_dagster.io.folder import MissingFile
from pretok_dagster.steps.graph import steps_of
from pretok_dagster.store.manifest import MANIFEST, DamagedManifest, Manifest
from pretok_dagster.store.versions import POINTER, RETIRED, TOKENIZER, input_of
from pretok_dagster.verifying.integrity import Integrity
from pretok_dagster.verifying.repair import Damage
from pretok_dagster.verifying.retokenizing import load_stored
from pretok_dagster.verifying.samples import DocumentSample, row_damage, sample_rows


@dataclass
class Verdict:
    """On one version. `documents` and `rows` count what was sampled. It is `sound` if its inputs are too."""

    name: str
    version: str | None = None
    files: int = 0
    size: int = 0
    documents: int = 0
    rows: int = 0
    sound: bool = False
    damage: list[Damage] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def verify(workspace: Workspace, names: Sequence[str], sample: int) -> list[Verdict]:
    """Each version after its inputs. `sample` is how many documents of each source to tokenize again."""
    verifier = _Verifier(workspace, sample)
    for name in steps_of(workspace.recipe, names):
        verifier.current(name)
    verdicts = list(verifier.verdicts.values())
    if not any(verdict.version or verdict.damage for verdict in verdicts):
        raise StoreError(f"Nothing has been built in {workspace.store}. Run `pretok build`.")
    return verdicts


class _Verifier:
    def __init__(self, workspace: Workspace, sample: int) -> None:
        self._workspace = workspace
        self._store = workspace.store
        self._sample = sample
        self.verdicts: dict[tuple[str, str | None], Verdict] = {}

    def current(self, name: str) -> None:
        versions = self._workspace.versions(name)
        if version := versions.current_name():
            self._version(name, version)
        elif POINTER in versions.folder.names():
            damage = Damage(name, None, f"{versions.folder.locate(POINTER)} is damaged")
            self.verdicts[name, None] = Verdict(name, damage=[damage])
        else:
            self.verdicts[name, None] = Verdict(name)

    def _version(self, name: str, version: str) -> Verdict:
        if (name, version) not in self.verdicts:
            verdict = Verdict(name, version)
            verdict.damage += self._damage(verdict, version)
            verdict.sound &= not verdict.damage
            self.verdicts[name, version] = verdict
        return self.verdicts[name, version]

    def _damage(self, verdict: Verdict, version: str) -> Iterator[Damage]:
        versions = self._workspace.versions(verdict.name)
        try:
            manifest = versions.load(version)
        except (MissingFile, DamagedManifest):
            path = (versions.folder / version).locate(MANIFEST)
            yield Damage(verdict.name, version, f"{path} is missing or damaged")
            return
        if version in versions.purged():
            verdict.sound, verdict.notes = True, ["`pretok purge` has left only its hashes"]
            return
        inputs = [self._version(name, self._input_version(manifest, name)) for name in manifest.inputs]
        integrity = Integrity(self._store, manifest, self._workspace.observer)
        found = list(integrity.damage())
        verdict.files, verdict.size = integrity.files, integrity.size
        verdict.sound = not found and all(made_from.sound for made_from in inputs)
        if verdict.sound and self._sample:
            found += self._sampled(manifest, verdict)
        if not found and version + RETIRED in versions.folder.names():
            found.append(Damage(verdict.name, version, "a repair set it aside, and no build has replaced it"))
        yield from found

    def _input_version(self, manifest: Manifest, name: str) -> str:
        try:
            return input_of(self._store, manifest, name).version
        except (MissingFile, DamagedManifest):
            return manifest.inputs[name]

    def _sampled(self, manifest: Manifest, verdict: Verdict) -> Iterator[Damage]:
        if manifest.kind in ("source", "eval"):
            documents = DocumentSample(self._workspace, manifest, self._sample)
            yield from documents.damage(self._pretrained(input_of(self._store, manifest, TOKENIZER)))
            verdict.documents, verdict.notes = documents.compared, documents.notes
        if manifest.kind in ("eval", "mixture"):
            verdict.rows = len(rows := sample_rows(manifest, self._sample))
            yield from row_damage(self._store, manifest, rows)

    def _pretrained(self, tokenizer: Manifest) -> Any:
        return self._workspace.once(f"pretrained {tokenizer.key}", lambda: load_stored(self._store, tokenizer))
