"""What `verify` finds, and the repair of it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from pretok_dagster.recipe.model import Recipe
from pretok_dagster.steps.graph import steps_of
from pretok_dagster.store.records import RECORDS_MANIFEST
from pretok_dagster.store.shards import SHARD_MANIFEST, shard_folder
from pretok_dagster.store.versions import Versions, store_of


@dataclass(frozen=True)
class Damage:
    """Of a version of an output, or of one of its shards: of the `file` in it or, without that, of all of it.

    Damage that `spreads` has sound checksums, so it has passed into whatever was built from it.
    """

    output: str
    version: str | None
    message: str
    shard: str | None = None
    file: str | None = None
    spreads: bool = False
    records: str | None = None
    """In place of `shard`: the key of one file's transformed records."""


def set_aside(recipe: Recipe, found: Sequence[Damage]) -> None:
    """Makes the next build redo what is damaged, and no more. No published file is touched."""
    store = store_of(recipe)
    spoilt = {damage.output for damage in found if damage.spreads}
    for name, step in steps_of(recipe).items():
        if name in spoilt or spoilt.intersection(step.needs):
            spoilt.add(name)
            versions = Versions(store, recipe.name, name)
            for version in versions.names():
                versions.retire(version)
    for damage in found:
        if damage.version:
            Versions(store, recipe.name, damage.output).retire(damage.version)
        if damage.shard:
            # The manifest goes first. The parts that stay are kept by the build, as after an interruption.
            folder = shard_folder(store, damage.shard)
            folder.remove(SHARD_MANIFEST)
            folder.remove(damage.file or "")
        if damage.records:
            folder = store / damage.records
            folder.remove(RECORDS_MANIFEST)
            if damage.file:
                folder.remove(damage.file)
