"""Why two outputs differ: the settings and files that changed, in them and in all that they were made from."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from pretok_dagster.io.folder import Folder
from pretok_dagster.planning.changes import changes
from pretok_dagster.recipe.mixtures import SELECTION_KEYS
from pretok_dagster.store.bundle_lists import differing_files
from pretok_dagster.store.manifest import Basis, Manifest
from pretok_dagster.store.output_manifests import AttributeManifest
from pretok_dagster.store.versions import TOKENIZER, input_of, lineage


class _Job(NamedTuple):
    """What an output is to the one that was made from it. That one's own name is left out."""

    kind: str
    subject: str
    under_another_tokenizer: str = ""


class Counterparts(NamedTuple):
    """Two outputs that do the same job. `name` is the recipe's for what the later one belongs to."""

    name: str
    before: Manifest
    after: Manifest


def counterparts(store: Folder, before: Manifest, after: Manifest) -> Iterator[Counterparts]:
    """The two themselves, then their inputs that differ. A source has the same job under any tokenizer."""
    old = _by_job(store, before)
    for job, made in _by_job(store, after).items():
        if job in old and old[job].key != made.key and made.kind != "curated":
            yield Counterparts(_name_of(job, made), old[job], made)


def own_changes(store: Folder, pair: Counterparts) -> list[str]:
    """Its inputs speak for themselves."""
    files = differing_files(store, pair.before, pair.after) if pair.after.kind == "raw" else None
    before, after = pair.before.basis, pair.after.basis
    if before.settings == after.settings and before.inputs != after.inputs:
        return []
    originals = [basis.options.get("same_documents_as") for basis in (before, after)]
    if originals[0] != originals[1]:
        before, after = (
            _with(one.basis, _selection(store, one) | one.basis.options) for one in (pair.before, pair.after)
        )
    elif originals[0]:  # The original is an input of both.
        before, after = (_with(basis, _without_selection(basis.options)) for basis in (before, after))
    return changes(pair.before.model_copy(update={"basis": before}), after.model_copy(update={"inputs": {}}), files)


def causes(store: Folder, before: Manifest, after: Manifest) -> dict[str, list[str]]:
    """By the name of the mixture, source or eval that changed, or `tokenizer`."""
    return by_name((pair.name, own_changes(store, pair)) for pair in counterparts(store, before, after))


def by_name(found: Iterator[tuple[str, list[str]]]) -> dict[str, list[str]]:
    """A source's files, transform and tokens are three outputs, which may tell of the same change."""
    joined: dict[str, list[str]] = {}
    for name, said in found:
        if said:
            joined[name] = list(dict.fromkeys([*joined.get(name, ()), *said]))
    return joined


def _by_job(store: Folder, manifest: Manifest) -> dict[_Job, Manifest]:
    """The nearest tokenizer is the output's own. Any other is that of an eval, an earlier phase or an original."""
    jobs: dict[_Job, Manifest] = {}
    for made in lineage(store, manifest).values():
        is_own = made.kind == "tokenizer" or made.subject == manifest.subject
        job = _Job(made.kind, made.name if made.kind == "attribute" else "" if is_own else made.subject)
        jobs[job._replace(under_another_tokenizer=made.name) if job in jobs else job] = made
    return jobs


def _name_of(job: _Job, made: Manifest) -> str:
    if isinstance(made, AttributeManifest):
        return f"{made.subject}.{made.details.attribute}"
    if made.kind != "tokenizer":
        return made.subject
    if not job.under_another_tokenizer:
        return TOKENIZER
    return "default tokenizer" if made.name == TOKENIZER else made.name


def _selection(store: Folder, mixture: Manifest) -> dict[str, Any]:
    """The keys that chose its documents, which under `same_documents_as` are another mixture's."""
    while original := mixture.basis.options.get("same_documents_as"):
        mixture = input_of(store, mixture, original)
    return {key: value for key, value in mixture.basis.options.items() if key in (*SELECTION_KEYS, "after")}


def _without_selection(options: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in options.items() if key not in SELECTION_KEYS}


def _with(basis: Basis, options: dict[str, Any]) -> Basis:
    return basis.model_copy(update={"settings": {**basis.settings, "options": options}})
