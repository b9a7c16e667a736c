"""Which version of an earlier phase a later one is built on.

The model has seen one version, and only the user knows which. So a phase never moves to other documents unasked.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from pydantic import TypeAdapter

from pretok_dagster.building.workspace import Workspace
from pretok_dagster.core.errors import DataError
from pretok_dagster.core.schema import TRAIN
from pretok_dagster.curation.first_rows import FirstRows
from pretok_dagster.curation.selected import Selected
from pretok_dagster.executor.exchange import Exchange
from pretok_dagster.io.folder import Folder
from pretok_dagster.recipe.mixtures import LATEST, Mixture, Phases
from pretok_dagster.steps.step import Inputs, Step
from pretok_dagster.store.manifest import Manifest, Split
from pretok_dagster.store.output_manifests import Branch, MixtureManifest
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

    def planned(self, workspace: Workspace, inputs: Inputs) -> Manifest:
        return super().planned(workspace, self._as_named(workspace, inputs))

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
        for name, rows in self.options.rows_seen.items() if workspace.limit is None else ():
            # A version that is only planned has no splits yet.
            if (earlier := named[name]).splits and (has := earlier.splits.get(TRAIN, Split()).rows) < rows:
                raise DataError(
                    f"mixture {self.subject!r} comes after {rows:,} rows of {name}@{earlier.version[:_DIGITS_TO_WRITE]}"
                    f", whose `train` has {has:,}. `rows` is the steps that were done, times the global batch size."
                )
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


class Earlier(NamedTuple):
    """A version that the model has seen: all of it, or the first `rows` of `train`."""

    manifest: Manifest
    rows: int | None


def phases_behind(store: Folder, mixture: Mixture, inputs: Inputs) -> list[Earlier]:
    """Those under its `after`, the versions that they came after, and so on. Each is there once, with its most rows.

    A copy stands for its original. But its rows are its own, so with `rows` the original gives only the hold-outs.
    """
    found: dict[tuple[str, str], Earlier] = {}
    copies: list[tuple[Manifest, Manifest]] = []

    def note(phase: Manifest, rows: int | None) -> bool:
        known = found.get((phase.name, phase.key))
        if known:
            rows = None if rows is None or known.rows is None else max(rows, known.rows)
        found[phase.name, phase.key] = Earlier(phase, rows)
        return known is None

    for phase, rows in (waiting := [Earlier(inputs[name], mixture.rows_seen.get(name)) for name in mixture.phases]):
        original = _original(store, phase)
        if original is not phase and rows is not None:
            note(phase, rows)
            copies.append((phase, original))
            rows = 0
        if note(original, rows):
            after = TypeAdapter(Phases).validate_python(original.basis.options.get("after", []))
            waiting += [Earlier(input_of(store, original, one.name), one.rows) for one in after]
    for copy, original in copies:
        if found[original.name, original.key].rows is None:
            found.pop((copy.name, copy.key), None)
    return list(found.values())


def _original(store: Folder, mixture: Manifest) -> Manifest:
    while other := mixture.basis.options.get("same_documents_as"):
        mixture = input_of(store, mixture, other)
    return mixture


def selected_by(workspace: Workspace, mixture: Manifest, exchange: Exchange, rows: int | None = None) -> Selected:
    manifest, tokens = mixture.of_kind(MixtureManifest), workspace.sizes.part_tokens
    return Selected.by(manifest, workspace.store, exchange.scratch, tokens, rows)


def branch_from(earlier: Earlier, selected: Selected, exchange: Exchange) -> Branch:
    tasks, made = selected.first_rows, earlier.manifest
    counts = exchange.executor.map(f"Reading {made.name}", FirstRows.count, tasks, [one.size for one in tasks], "")
    documents, unseen = np.sum(counts, axis=0).tolist()
    return Branch(
        name=made.name, version=made.version, rows=earlier.rows or 0, documents=documents, unseen_tokens=unseen
    )


def require_same_documents(workspace: Workspace, phase: str, named: str, offered: Manifest) -> None:
    """Raises unless `offered` has the documents of the version that `phase` was built on, in the rows that count.

    `named` is what its `after` calls that mixture. With no record yet, the version is the current one.
    """
    rows, versions = workspace.recipe.mixtures[phase].rows_seen.get(named), workspace.versions(named)
    seen = _records(workspace, phase).get(named, {})
    before = next(versions.with_key(seen["version"][:KEY_DIGITS]), None) if seen else versions.current()
    version = seen["version"] if seen else before.version if before else offered.version
    if workspace.limit is not None or version[:KEY_DIGITS] == offered.key[:KEY_DIGITS]:
        return
    if offered.name != named and before:
        # It is the original of a copy, whose own rows are compared in their turn.
        is_same = _documents(workspace, offered, None) == _documents(
            workspace, _original(workspace.store, before), None
        )
    elif offered.name != named and rows is not None:
        return
    elif seen and seen.get("rows") == rows:
        is_same = _documents(workspace, offered, rows) == seen["documents"]
    else:
        is_same = before is not None and _documents(workspace, offered, rows) == _documents(workspace, before, rows)
    if not is_same:
        what = "documents have changed" if rows is None else f"first {rows:,} rows may now hold other documents"
        raise UnknownVersion(
            f"mixture {phase!r} comes after {named!r}, whose {what}. Which version did the model see? Name it, as in "
            f"{_as_written(named, version[:_DIGITS_TO_WRITE], rows)}. If none has been trained on yet, write "
            f"{_as_written(named, LATEST, rows)}.{_listed(workspace, offered, version)}"
        )


def _as_written(name: str, version: str, rows: int | None) -> str:
    return f"`after: {name}@{version}`" if rows is None else f"`after: {{mixture: {name}@{version}, rows: {rows}}}`"


def record_versions(workspace: Workspace, phase: str, inputs: Inputs) -> None:
    """In `pretok.lock`, with a hash of their documents, which still tells them apart once they are gone."""
    before, now, mixture = _records(workspace, phase), {}, workspace.recipe.mixtures[phase]
    for name in (name for name, version in mixture.phases.items() if version != LATEST):
        known, earlier, rows = before.get(name, {}), inputs[name], mixture.rows_seen.get(name)
        if known.get("version", "")[:KEY_DIGITS] == earlier.key[:KEY_DIGITS] and known.get("rows") == rows:
            now[name] = known
        else:
            now[name] = {"version": earlier.version, "documents": _documents(workspace, earlier, rows)}
            now[name] |= {} if rows is None else {"rows": rows}
    if now != before:
        workspace.lock.replace(_SECTION, f"{workspace.recipe.name}/{phase}", now)


def _records(workspace: Workspace, phase: str) -> dict[str, Any]:
    return workspace.lock.read().get(_SECTION, {}).get(f"{workspace.recipe.name}/{phase}", {})


def _documents(workspace: Workspace, mixture: Manifest, rows: int | None) -> str:
    def hashed() -> str:
        with Exchange.open(workspace.executor, workspace.store, workspace.sizes.part_tokens) as exchange:
            return selected_by(workspace, mixture, exchange, rows).digest(exchange)

    return workspace.once(f"documents of {mixture.name} {mixture.key} {rows}", hashed)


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
