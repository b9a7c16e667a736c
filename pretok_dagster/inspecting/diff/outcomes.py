"""What became of each document of an output's sources, and of each record that gave none, a span at a time."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from pathlib import PurePosixPath

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from pretok_dagster.core.documents import DOCUMENT_COST
from pretok_dagster.core.reasons import SUBSET
from pretok_dagster.inspecting.diff.pairing import paired
from pretok_dagster.io.folder import Folder, StoredFile
from pretok_dagster.store.attributes import values_of, verdicts_folder
from pretok_dagster.store.catalog import Catalog
from pretok_dagster.store.manifest import Manifest
from pretok_dagster.store.output_manifests import MixtureManifest
from pretok_dagster.store.places import Places
from pretok_dagster.store.shards import ShardUse, load_shard, read_drops
from pretok_dagster.store.sidecars import batches, left_out_files, placement_files, selection_files
from pretok_dagster.store.spans import Span
from pretok_dagster.store.versions import folder_of

OUTCOMES = pa.schema(
    {
        "is_after": pa.bool_(),
        "document": pa.int64(),
        "source": pa.int32(),
        "file": pa.uint64(),
        "line": pa.int64(),
        "sibling": pa.int32(),
        "hash_0": pa.uint64(),
        "hash_1": pa.uint64(),
        "length": pa.int32(),
        "copies": pa.int32(),
        "outcome": pa.string(),
    }
)
"""`file` is a hash of its split and name. `copies` counts how often the rows have the document. `outcome` is then their
split, and else the reason that it was left out. A record that gave no document has `document` -1.
"""

Placed = tuple[np.ndarray, str]
"""The numbers of some documents, once for each copy, and the split whose rows have them."""


def file_hash(split: str, file: str) -> int:
    return xxhash.xxh3_64_intdigest(f"{split}\0{file}".encode(errors="surrogatepass"))


@dataclass(frozen=True)
class Sidecars:
    """Those of a mixture that tell of one span. Store format 1 has no placements, but one `selection` for all spans.

    `tokens` has how many each split's rows hold.
    """

    folder: Folder
    left_out: list[StoredFile]
    placements: list[StoredFile]
    selection: list[StoredFile]
    tokens: dict[str, int]

    def placed(self) -> Iterator[Placed]:
        for batch in self._batches(self.placements):
            starts = batch.filter(pc.equal(batch["start"], 0))
            for split in starts["split"].unique().to_pylist():
                yield starts.filter(pc.equal(starts["split"], split))["document"].to_numpy(), split
        # What `concat` leaves as its remainder is selected, but starts past the last row.
        before = dict.fromkeys(self.tokens, 0)
        for batch in self._batches(self.selection):
            for split in self.tokens:
                selected = batch.filter(pc.equal(batch["split"], split))
                lengths = selected["length"].to_numpy().astype(np.int64)
                starts = before[split] + lengths.cumsum() - lengths
                before[split] += int(lengths.sum())
                yield selected["document"].to_numpy()[starts < self.tokens[split]], split

    def reasons(self, source: str, files: np.ndarray, lines: np.ndarray) -> Iterator[pa.Table]:
        """Of the documents that are in no row at all, and may be among those at these places."""
        wanted = np.unique(files)
        for batch in self._batches(self.left_out):
            is_cut = pc.and_(pc.equal(batch["reason"], "remainder"), batch["detail"].is_valid())
            is_out = pc.and_not(pc.not_equal(batch["reason"], "truncated"), is_cut)
            batch = batch.filter(pc.and_(is_out, pc.equal(batch["source"], source)))
            file, line = _file_hashes(batch["source_split"], batch["file"]), batch["line"].to_numpy()
            near = np.isin(file, wanted) & np.isin(line, lines)
            yield pa.table({"file": file, "line": line, "reason": batch["reason"].cast(pa.string())}).filter(near)

    def _batches(self, files: list[StoredFile]) -> Iterator[pa.RecordBatch]:
        return (batch for file in files for batch in batches(self.folder, file))


@dataclass(frozen=True)
class SpanOutcomes:
    """`source` is the number of the span's source on both sides. Only a mixture has `sidecars`.

    `subset` is the folder of a subset's version.
    """

    span: Span
    source: int
    is_after: bool
    sidecars: Sidecars | None
    subset: Folder | None = None

    def read(self) -> pa.Table:
        span, index = self.span, self.span.index()
        documents = np.arange(span.first, span.end)
        places = span.catalog.places(documents, index.line)
        files, lines = _file_hashes(places["source_split"], places["file"]), places["line"].to_numpy()
        if self.sidecars:
            copies, outcomes = self._in_mixture(self.sidecars, files, lines)
        else:
            copies, outcomes = np.ones(len(span), np.int32), places["source_split"].cast(pa.string())
        if subset := self.subset:
            kept = values_of(span, span.parts(), lambda part, file: verdicts_folder(subset, part.split, file))["kept"]
            copies, outcomes = kept.to_numpy().astype(np.int32), pc.if_else(kept, outcomes, SUBSET)
        constants = [np.full(len(span), self.is_after), documents, np.full(len(span), self.source, np.int32)]
        return pa.table(
            [*constants, files, lines, index.sibling, *index.hash.T, index.length, copies, outcomes], OUTCOMES
        )

    def _in_mixture(self, sidecars: Sidecars, files: np.ndarray, lines: np.ndarray) -> tuple[np.ndarray, pa.Array]:
        span, splits = self.span, list(sidecars.tokens)
        copies, outcome = np.zeros(len(span), np.int32), np.full(len(span), len(splits))
        for documents, split in sidecars.placed():
            here = documents[(documents >= span.first) & (documents < span.end)] - span.first
            np.add.at(copies, here, 1)
            outcome[here] = splits.index(split)
        names = [pa.array([*splits, "unselected"])]
        out = np.flatnonzero(copies == 0)
        if len(out) and (found := list(sidecars.reasons(span.source, files[out], lines[out]))):
            # The list has no numbers, but it has those of one line in their order.
            listed = pa.concat_tables(found)
            keys = [np.append(own[out], listed[name].to_numpy()) for own, name in ((files, "file"), (lines, "line"))]
            ours, entries = paired(keys, np.arange(len(keys[0])) >= len(out))
            outcome[out[ours]] = len(names[0]) + entries - len(out)
            names += listed["reason"].chunks
        return copies, pa.concat_arrays(names).take(outcome)


@dataclass(frozen=True)
class DroppedRecords:
    """The records of one shard that gave no document."""

    store: Folder
    use: ShardUse
    source: int
    is_after: bool

    def read(self) -> Iterator[pa.Table]:
        shard = load_shard(self.store, self.use.key)
        files = np.array([file_hash(self.use.split, name) for name in Places(self.use.file, shard.paths).files], "u8")
        for drops in read_drops(self.store, shard):
            drops = drops.group_by(["line", "reason"], use_threads=False).aggregate([])
            lines = drops["line"].to_numpy()
            columns = {
                "is_after": np.full(len(lines), self.is_after),
                "document": np.full(len(lines), -1),
                "source": np.full(len(lines), self.source),
                "file": files[lines - 1] if shard.paths else files.repeat(len(lines)),
                "line": np.ones_like(lines) if shard.paths else lines,
                "outcome": drops["reason"],
            }
            yield pa.table({name: columns.get(name, np.zeros_like(lines)) for name in OUTCOMES.names}).cast(OUTCOMES)


def spans_of(
    store: Folder, manifest: Manifest, catalog: Catalog, numbers: Mapping[str, int], is_after: bool
) -> list[SpanOutcomes]:
    """Those by which the version's own sidecars are cut, where they are. `numbers` has one for each source."""
    if not isinstance(manifest, MixtureManifest):
        subset = folder_of(store, manifest) if manifest.kind == "subset" else None
        return [SpanOutcomes(span, numbers[span.source], is_after, None, subset) for span in catalog.spans()]
    spans, has_placements = catalog.spans(), manifest.format_version > 1
    if has_placements:
        files = [*placement_files(manifest, range(catalog.documents)), *left_out_files(manifest)]
        edges = sorted({int(PurePosixPath(file.path).stem) for file in files} | {catalog.documents})
        sources = catalog.files.source.take(catalog.file_of(np.array(edges[:-1]))).to_pylist()
        spans = [
            Span(catalog, source, first, end, DOCUMENT_COST * (end - first))
            for source, (first, end) in zip(sources, pairwise(edges), strict=True)
        ]
    folder, tokens = folder_of(store, manifest), {name: split.tokens for name, split in manifest.splits.items()}

    def sidecars(span: Span) -> Sidecars:
        documents = range(span.first, span.end)
        if not has_placements:
            return Sidecars(folder, left_out_files(manifest), [], selection_files(manifest), tokens)
        own = [
            [file for file in about(manifest, documents) if file.path.endswith(span.name)]
            for about in (left_out_files, placement_files)
        ]
        return Sidecars(folder, own[0], own[1], [], tokens)

    return [SpanOutcomes(span, numbers[span.source], is_after, sidecars(span)) for span in spans]


def _file_hashes(splits: pa.DictionaryArray, files: pa.DictionaryArray) -> np.ndarray:
    """Each distinct pair is hashed once."""
    count = len(files.dictionary)
    pairs, which = np.unique(
        splits.indices.to_numpy().astype(np.int64) * count + files.indices.to_numpy(), return_inverse=True
    )
    named = (splits.dictionary.take(pairs // count).to_pylist(), files.dictionary.take(pairs % count).to_pylist())
    return np.array(list(map(file_hash, *named)), np.uint64)[which]
