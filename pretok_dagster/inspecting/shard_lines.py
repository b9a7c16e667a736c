"""What a shard holds of one line of its file. Several records can start on a line, as in a compact JSON array."""

from __future__ import annotations

import bisect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from pretok_dagster.core.schema import DROPS
from pretok_dagster.inspecting.traced_rows import Row, part_rows
from pretok_dagster.io.folder import Folder
from pretok_dagster.store.manifest import Manifest
from pretok_dagster.store.output_manifests import shards_of
from pretok_dagster.store.places import Place, Places
from pretok_dagster.store.shards import Part, ShardUse, load_shard, places_of, read_index, shard_folder


@dataclass(frozen=True)
class ShardLines:
    """A `line` is the shard's own, which `places` translates."""

    store: Folder
    source: str
    use: ShardUse

    @cached_property
    def places(self) -> Places:
        return places_of(self.store, self.use)

    @cached_property
    def parts(self) -> list[Part]:
        """Those with a record."""
        return [part for part in load_shard(self.store, self.use.key).parts if part.ledger.records.taken_in]

    def documents(self, line: int) -> Iterator[Row]:
        """Numbered from the file's first."""
        for at in self._holding(line):
            number = sum(part.ledger.documents.out for part in self.parts[:at])
            skip, end = self.document_lines(self.parts[at]).searchsorted([line, line + 1]).tolist()
            yield from islice(part_rows(self.store, self.source, self.use, self.parts[at], skip, number), end - skip)

    def numbers(self, line: int) -> range:
        """Those of its documents, from the file's first."""
        edges = [
            sum(part.ledger.documents.out for part in self.parts[:at]) + edge
            for at in self._holding(line)
            for edge in self.document_lines(self.parts[at]).searchsorted([line, line + 1]).tolist()
        ]
        return range(edges[0], edges[-1]) if edges else range(0)

    def drops(self, line: int) -> Iterator[dict[str, Any]]:
        for at in self._holding(line):
            drops = self._drops(self.parts[at])
            yield from drops.filter(drops["line"].to_numpy() == line).to_pylist()

    def start_before(self, line: int) -> int | None:
        """The nearest earlier line on which a record starts."""
        at = self._first_reaching(line)
        lines = [start for part in self.parts[max(0, at - 1) : at + 1] for start in self.record_lines(part).tolist()]
        return max((start for start in lines if start < line), default=None)

    def document_lines(self, part: Part) -> np.ndarray:
        return read_index(self.store, self.use.key, part)["line"].to_numpy()

    def first_documents(self, part: Part) -> np.ndarray:
        """The position in the part of each record's first document."""
        index = read_index(self.store, self.use.key, part)
        if "sibling" not in index.column_names:
            return np.arange(len(index))
        return np.flatnonzero(index["sibling"].to_numpy() == 0)

    def record_lines(self, part: Part) -> np.ndarray:
        """A line comes once more for each of several documents of its record that `max_document_tokens` dropped."""
        kept = self.document_lines(part)[self.first_documents(part)]
        return np.sort(np.concatenate([kept, self._drops(part)["line"].to_numpy()]))

    def _drops(self, part: Part) -> pa.Table:
        return shard_folder(self.store, self.use.key).read_table(part.drops) if part.drops else DROPS.empty_table()

    def _first_reaching(self, line: int) -> int:
        return bisect.bisect_left(self.parts, line, key=lambda part: self.record_lines(part)[-1])

    def _holding(self, line: int) -> Iterator[int]:
        for at in range(self._first_reaching(line), len(self.parts)):
            if self.record_lines(self.parts[at])[0] > line:
                return
            yield at


class ShardFinder:
    """From the real files of some sources to their shards."""

    def __init__(self, store: Folder, sources: Sequence[Manifest]) -> None:
        self._store = store
        self.sources = sources

    @property
    def files(self) -> list[str]:
        return list(dict.fromkeys(file for _, file in self._uses))

    def uses_of(self, source: str, file: str) -> list[ShardUse]:
        return self._uses.get((source, file), [])

    def use_of(self, source: str, split: str, file: str) -> ShardUse | None:
        return next((use for use in self.uses_of(source, file) if use.split == split), None)

    def documents(self, source: str, place: Place) -> Iterator[Row]:
        """Those of the records that start there."""
        shard = ShardLines(self._store, source, self._uses[source, place.file][0])
        if line := shard.places.line_of(place):
            yield from shard.documents(line)

    @cached_property
    def _uses(self) -> dict[tuple[str, str], list[ShardUse]]:
        """A file has one for each split that reads it."""
        found: dict[tuple[str, str], list[ShardUse]] = {}
        for source in self.sources:
            bundles = [use for use in shards_of(source) if use.members]
            loaded = self._store.for_each(lambda use: places_of(self._store, use).files, bundles)
            members = dict(zip((use.file for use in bundles), loaded, strict=True))
            for use in shards_of(source):
                for file in members.get(use.file, [use.file]):
                    found.setdefault((source.subject, file), []).append(use)
        return found
