"""A source or a subset as one reads it: its documents, part by part, each with the values of its attributes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
import pyarrow as pa

from pretok_dagster.core.errors import StoreError
from pretok_dagster.core.output_names import plain_name
from pretok_dagster.io.folder import Folder
from pretok_dagster.store.attributes import VALUE, ShardValues, Values, attributes_folder, verdicts_folder
from pretok_dagster.store.manifest import Manifest, Split
from pretok_dagster.store.output_manifests import AttributeManifest, SubsetManifest, records_of, shards_of
from pretok_dagster.store.places import Places
from pretok_dagster.store.raw import raw_name
from pretok_dagster.store.records import RecordsUse, records_name
from pretok_dagster.store.shards import Part, ShardUse, load_shard, read_index
from pretok_dagster.store.versions import Versions, folder_of, input_of, lineage

ByFile = Mapping[tuple[str, str], RecordsUse]
"""An attribute's entries, by split and file."""


def by_file(uses: Iterable[RecordsUse]) -> ByFile:
    return {(use.split, use.file): use for use in uses}


@dataclass(frozen=True, eq=False)
class View:
    """`manifest` is that of the source or the subset, and `source` that of the tokens."""

    store: Folder
    manifest: Manifest
    source: Manifest
    attributes: Mapping[str, ByFile]

    @classmethod
    def of(cls, store: Folder, manifest: Manifest) -> View:
        source = tokens_behind(store, manifest)
        attributes = attributes_behind(store, manifest, source)
        return cls(store, manifest, source, {name: by_file(records_of(one)) for name, one in attributes.items()})

    @property
    def verdicts(self) -> Folder | None:
        """The folder of the subset's version."""
        return folder_of(self.store, self.manifest) if self.manifest.kind == "subset" else None

    def parent(self) -> View:
        """What a subset chooses from."""
        name = self.manifest.basis.options["source"]
        above = input_of(self.store, self.manifest, name) if name in self.manifest.inputs else self.source
        return View(self.store, above, self.source, self.attributes)

    def uses(self, split: str) -> list[ShardUse]:
        return [use for use in shards_of(self.source) if use.split == split]

    def parts(self, split: str) -> Iterator[PartView]:
        """Those with documents, in order. Nothing of a part is read until it is asked for."""
        first = 0
        for use in self.uses(split):
            shard = load_shard(self.store, use.key)
            for part in shard.parts:
                if part.ledger.documents.out:
                    yield PartView(self, use, Places(use.file, shard.paths), part, first)
                    first += part.ledger.documents.out

    def numbered(self, split: str) -> Iterator[tuple[int, PartView]]:
        """Each part, with the row of its first document. A subset counts only its own."""
        row = 0
        for part in self.parts(split):
            yield row, part
            row += part.count


@dataclass(frozen=True, eq=False)
class PartView:
    """One part of a shard. Its arrays cover all its documents, of which the first is row `first` of the source."""

    view: View
    use: ShardUse
    places: Places
    part: Part
    first: int

    def __len__(self) -> int:
        return self.part.ledger.documents.out

    @property
    def count(self) -> int:
        return int(self.is_kept.sum()) if self.view.verdicts else len(self)

    @cached_property
    def index(self) -> pa.Table:
        return read_index(self.view.store, self.use.key, self.part)

    @property
    def lengths(self) -> np.ndarray:
        return self.index["length"].to_numpy()

    @property
    def size(self) -> Split:
        tokens, trained = (int(self.index[name].to_numpy()[self.is_kept].sum()) for name in ("length", "trained"))
        return Split(rows=self.count, documents=self.count, tokens=tokens, trained_tokens=trained)

    @property
    def starts_record(self) -> np.ndarray:
        """A record may give several documents."""
        has_siblings = "sibling" in self.index.column_names
        return self.index["sibling"].to_numpy() == 0 if has_siblings else np.ones(len(self), bool)

    @cached_property
    def verdicts(self) -> pa.Table | None:
        return self.verdicts_of(self.view)

    def verdicts_of(self, view: View) -> pa.Table | None:
        """Those of any subset of the same source."""
        subset = view.verdicts
        return self._stored(verdicts_folder(subset, self.use.split, self.use.file)) if subset else None

    @cached_property
    def is_kept(self) -> np.ndarray:
        return np.ones(len(self), bool) if self.verdicts is None else self.verdicts["kept"].to_numpy()

    def values(self, attribute: str) -> pa.Array:
        use = self.view.attributes[attribute][self.use.split, self.use.file]
        return self._stored(attributes_folder(self.view.store, use.key))[VALUE].combine_chunks()

    def _stored(self, folder: Folder) -> pa.Table:
        return _opened(self.view, self.use, folder).of(self.part, self.index)


@lru_cache(16)
def _opened(view: View, use: ShardUse, folder: Folder) -> ShardValues:
    """The parts of a file are mostly read in turn."""
    return ShardValues(view.store, use.key, use.file, Values(folder))


def tokens_behind(store: Folder, manifest: Manifest) -> Manifest:
    """Itself, or for a subset a version of its source that has the same records, under the first of its tokenizers."""
    if not isinstance(manifest, SubsetManifest):
        return manifest
    source = manifest.details.source
    attribute = next(one for one in lineage(store, manifest).values() if one.kind == "attribute")
    outputs = [one for one in _outputs(store, manifest.recipe, source) if plain_name(one.output) == source]
    for candidate in (one for find in (_current, _latest_first) for versions in outputs for one in find(versions)):
        if candidate.kind == "source" and _records_behind(candidate) == _records_behind(attribute):
            return candidate
    raise StoreError(
        f"The store has no version of {source!r} with the records that {manifest.name!r} was chosen from. "
        f"Run `pretok build {manifest.name}`."
    )


def attributes_behind(store: Folder, manifest: Manifest, source: Manifest) -> dict[str, AttributeManifest]:
    """By name: those that a subset was chosen by, and the source's others that have the same records."""
    found = [
        next((one for one in _current_first(versions) if _records_behind(one) == _records_behind(source)), None)
        for versions in _outputs(store, source.recipe, source.subject)
        if versions.output.endswith(".attribute") and _is_in_use(versions)
    ]
    found += lineage(store, manifest).values() if manifest.kind == "subset" else ()
    return {one.details.attribute: one for one in found if isinstance(one, AttributeManifest)}


def _outputs(store: Folder, recipe: str, subject: str) -> list[Versions]:
    names = sorted((store / recipe).names())
    return [Versions(store, recipe, name) for name in names if name.partition(".")[0] == subject]


def _is_in_use(versions: Versions) -> bool:
    pointer = versions.pointer()
    return bool(pointer and not pointer.dropped)


def _current(versions: Versions) -> list[Manifest]:
    current = versions.current() if _is_in_use(versions) else None
    return [current] if current else []


def _latest_first(versions: Versions) -> list[Manifest]:
    return sorted(versions.finished(), key=lambda manifest: manifest.created, reverse=True)


def _current_first(versions: Versions) -> Iterator[Manifest]:
    yield from _current(versions)
    yield from _latest_first(versions)


def _records_behind(manifest: Manifest) -> list[str | None]:
    return [manifest.basis.inputs.get(name(manifest.subject)) for name in (raw_name, records_name)]
