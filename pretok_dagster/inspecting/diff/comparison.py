"""All that `pretok diff` says of two outputs, as the JSON that it prints."""

from __future__ import annotations

from typing import Any

from pretok_dagster.core.errors import StoreError
from pretok_dagster.executor.base import Executor
from pretok_dagster.inspecting.causes import by_name, counterparts, own_changes
from pretok_dagster.inspecting.diff.documents import Group, compare_documents
from pretok_dagster.io.folder import Folder
from pretok_dagster.loading.views import View, tokens_behind
from pretok_dagster.planning.changes import changed_files
from pretok_dagster.store.bundle_lists import differing_files
from pretok_dagster.store.manifest import Manifest, Split
from pretok_dagster.store.output_manifests import MixtureManifest, tokenizer_of
from pretok_dagster.store.versions import TOKENIZER, input_of


def compare(
    store: Folder, before: Manifest, after: Manifest, executor: Executor, task_tokens: int, examples: int
) -> dict[str, Any]:
    for manifest in (before, after):
        if manifest.kind not in ("source", "subset", "eval", "mixture"):
            raise StoreError(f"{manifest.name!r} has no documents. Name a source, a subset, an eval or a mixture.")
    pairs = list(counterparts(store, before, after))
    settings = by_name((pair.name, own_changes(store, pair)) for pair in pairs if pair.after.kind != "raw")
    files = {
        pair.name: changed_files(*differing_files(store, pair.before, pair.after))
        for pair in pairs
        if pair.after.kind == "raw"
    }
    documents = compare_documents(store, before, after, executor, task_tokens, examples)
    return {
        "before": _described(store, before),
        "after": _described(store, after),
        "identical": before.key == after.key,
        "tokenizer": settings.pop(TOKENIZER, []),
        "settings": settings,
        "files": {name: changed for name, changed in files.items() if any(changed.values())},
        "documents": {
            "kept": documents.kept,
            "gained": _total(documents.gained),
            "lost": _total(documents.lost),
            "changed": _total(documents.changed),
        },
    }


def _described(store: Folder, manifest: Manifest) -> dict[str, Any]:
    tokenizer = tokenizer_of(input_of(store, tokens_behind(store, manifest), TOKENIZER))
    members = manifest.details.members if isinstance(manifest, MixtureManifest) else []
    return {
        "name": manifest.name,
        "version": manifest.version,
        "created": manifest.created,
        "settings": manifest.basis.options,
        "tokenizer": {"name": tokenizer.name, "identity": tokenizer.identity, "vocab_size": tokenizer.vocab_size},
        "splits": {name: dict(split) for name, split in _splits(store, manifest).items()},
        "shares": {
            one.name: {"share": one.achieved, "passes": one.passes, "documents": one.documents, "tokens": one.tokens}
            for one in members
        },
    }


def _splits(store: Folder, manifest: Manifest) -> dict[str, Split]:
    if manifest.kind != "subset":
        return manifest.splits
    view = View.of(store, manifest)
    return {name: sum((part.size for part in view.parts(name)), Split()) for name in view.source.splits}


def _total(groups: list[Group]) -> dict[str, Any]:
    return {
        "documents": sum(group.documents for group in groups),
        "tokens": sum(group.tokens for group in groups),
        "groups": [{**group._asdict(), "examples": [one._asdict() for one in group.examples]} for group in groups],
    }
