"""Which version of an earlier phase a later one is built on.

The model has seen one version, and only the user knows which. So a phase never moves to other documents unasked.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from pretok_dagster.core.errors import DataError
from pretok_dagster.curation.selected import Selected
from pretok_dagster.executor.exchange import Exchange
from pretok_dagster.io.folder import Folder
from pretok_dagster.recipe.mixtures import LATEST, Mixture
from pretok_dagster.steps.step import Inputs, Step
from pretok_dagster.steps.workspace import Workspace
from pretok_dagster.store.manifest import Manifest
from pretok_dagster.store.output_manifests import MixtureManifest
from pretok_dagster.store.versions import KEY_DIGITS, input_of, last_listed

_SECTION = "phases"
_DIGITS_TO_WRITE = 8


class UnknownVersion(DataError):
    """The recipe must say which version of an earlier phase the model saw."""


class PhaseStep(Step):
    """A step of a mixture. For an earlier phase that `after` names a version of, it takes that version."""

    options: Mixture

    def key(self, workspace: Workspace, inputs: Inputs) -> str:
        return super().key(workspace, self._as_named(workspace, inputs))

    def ensure(self, workspace: Workspace, inputs: Inputs) -> Manifest:
        return super().ensure(workspace, self._as_named(workspace, inputs))

    def foresee(self, workspace: Workspace, inputs: Inputs) -> Manifest:
        return super().foresee(workspace, self._as_named(workspace, inputs))

    def _as_named(self, workspace: Workspace, inputs: Inputs) -> Inputs:
        """A trial has versions of its own, and follows them."""
        named = dict(inputs)
        for name, version in self.options.named_versions.items() if workspace.limit is None else ():
            if not inputs[name].key.startswith(version[:KEY_DIGITS]):
                found = self._stored(workspace, name, version, inputs[name])
                # No listing of files can make it outdated.
                known = {source: at for need in self.needs for source, at in inputs[need].listed.items()}
                listed = {
                    source: known.get(source) or last_listed(workspace.store, self.recipe.name, source)
                    for source in found.sources_behind
                }
                named[name] = found.model_copy(update={"listed": listed})
        return named

    def _stored(self, workspace: Workspace, name: str, version: str, latest: Manifest) -> Manifest:
        found = list(workspace.versions(name).with_key(version[:KEY_DIGITS]))
        if len({manifest.key for manifest in found}) == 1:
            return found[0]
        state = "has several such versions" if found else "has no such version, and today's recipe does not give it"
        raise UnknownVersion(
            f"mixture {self.subject!r} comes after `{name}@{version}`, but the store {state}. Restore it, or the files "
            f"and the recipe that it was built from, or name another.{_listed(workspace, latest, None)}"
        )


def phases_behind(store: Folder, named: Iterable[Manifest]) -> list[Manifest]:
    """These, the versions that they came after, and so on. A copy stands for its original."""
    found: dict[tuple[str, str], Manifest] = {}
    for phase in (waiting := list(named)):
        while other := phase.basis.options.get("same_documents_as"):
            phase = input_of(store, phase, other)
        if (phase.name, phase.key) not in found:
            found[phase.name, phase.key] = phase
            waiting += [input_of(store, phase, name) for name in phase.basis.options.get("after", ())]
    return list(found.values())


def selected_by(workspace: Workspace, mixture: Manifest, exchange: Exchange) -> Selected:
    return Selected.by(mixture.of_kind(MixtureManifest), workspace.store, exchange.scratch, workspace.sizes.part_tokens)


def require_same_documents(workspace: Workspace, phase: str, named: str, offered: Manifest) -> None:
    """Raises unless `offered` has the documents of the version that `phase` was built on.

    `named` is what its `after` calls that mixture. With no record yet, the version is the current one.
    """
    seen = _records(workspace, phase).get(named)
    current = None if seen else workspace.versions(offered.name).current()
    version = seen["version"] if seen else current.version if current else offered.version
    if workspace.limit is not None or version[:KEY_DIGITS] == offered.key[:KEY_DIGITS]:
        return
    if _documents(workspace, offered) != (_documents(workspace, current) if current else seen and seen["documents"]):
        raise UnknownVersion(
            f"mixture {phase!r} comes after {named!r}, whose documents have changed. Which version did the model see? "
            f"Name it, as in `after: {named}@{version[:_DIGITS_TO_WRITE]}`. If none has been trained on yet, write "
            f"`after: {named}@{LATEST}`.{_listed(workspace, offered, version)}"
        )


def record_versions(workspace: Workspace, phase: str, inputs: Inputs) -> None:
    """In `pretok.lock`, with a hash of their documents, which still tells them apart once they are gone."""
    before, now = _records(workspace, phase), {}
    for name, version in workspace.recipe.mixtures[phase].phases.items():
        if version != LATEST:
            is_known = before.get(name, {}).get("version", "")[:KEY_DIGITS] == inputs[name].key[:KEY_DIGITS]
            earlier = inputs[name]
            now[name] = (
                before[name] if is_known else {"version": earlier.version, "documents": _documents(workspace, earlier)}
            )
    if now != before:
        workspace.lock.replace(_SECTION, f"{workspace.recipe.name}/{phase}", now)


def _records(workspace: Workspace, phase: str) -> dict[str, Any]:
    return workspace.lock.read().get(_SECTION, {}).get(f"{workspace.recipe.name}/{phase}", {})


def _documents(workspace: Workspace, mixture: Manifest) -> str:
    def hashed() -> str:
        with Exchange.open(workspace.executor, workspace.store, workspace.sizes.part_tokens) as exchange:
            return selected_by(workspace, mixture, exchange).digest(exchange)

    return workspace.once(f"documents of {mixture.name} {mixture.key}", hashed)


def _listed(workspace: Workspace, latest: Manifest, seen: str | None) -> str:
    versions, lines = workspace.versions(latest.name), ""
    for manifest in sorted(versions.finished(), key=lambda manifest: manifest.created):
        marks = {
            "current": manifest.version == versions.current_name(),
            "the phase rests on it": manifest.version[:KEY_DIGITS] == (seen or "")[:KEY_DIGITS],
            "from today's recipe and files": manifest.key == latest.key,
        }
        said = ", ".join(mark for mark, holds in marks.items() if holds)
        built = manifest.created[:16].replace("T", " ")
        lines += (
            f"\n  {latest.name}@{manifest.version[:_DIGITS_TO_WRITE]}  {built} UTC  {manifest.tokens:,} tokens  {said}"
        )
    return lines.rstrip()
