"""Drops the documents that hold an eval's text. Raw records are read again, once for each file and eval."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import groupby

import numpy as np
import pyarrow as pa

from pretok_dagster.core.keys import key_of
from pretok_dagster.core.reasons import CONTAMINATED
from pretok_dagster.curation.drop_lists import drop_list
from pretok_dagster.curation.overlap import METHOD_VERSION, EvalItem, OverlapFinder
from pretok_dagster.curation.words import with_unescaped
from pretok_dagster.executor.base import Executor
from pretok_dagster.io.folder import Folder, MissingFile, StoredFile
from pretok_dagster.records.items import ItemReader
from pretok_dagster.records.stripes import Stripe, run_in_stripes
from pretok_dagster.store.catalog import Index, Span, SpanPart
from pretok_dagster.store.manifest import DamagedManifest
from pretok_dagster.store.overlaps import FileOverlaps, Found, overlaps_folder, overlaps_name
from pretok_dagster.store.shards import ShardUse
from pretok_dagster.tokenizing.item_texts import ItemTexts


@dataclass(frozen=True)
class EvalItems:
    """An eval's uncut prompts and solutions, as stored."""

    folder: Folder
    file: StoredFile

    @property
    def key(self) -> str:
        return key_of([self.file.checksum, METHOD_VERSION])[:16]

    @lru_cache(maxsize=16)  # noqa: B019 - the instance is small, and a worker meets it again and again
    def finder(self) -> OverlapFinder:
        return OverlapFinder([EvalItem(**item) for item in self.folder.read_table(self.file).to_pylist()])


@dataclass(frozen=True)
class _Scan:
    """Of one file. `evals` has the items to look for, by the folder in which the file's overlaps go under `name`."""

    name: str
    texts: ItemTexts
    stripe: Stripe
    evals: dict[str, EvalItems]

    def run(self) -> dict[str, Found]:
        results: dict[str, Found] = {folder: {} for folder in self.evals}
        reader = ItemReader(self.texts.options)
        for block in reader.read(self.stripe):
            texts = [with_unescaped(words.everything) for words in self.texts.of(reader, block)]
            for folder, eval_items in self.evals.items():
                for overlap in eval_items.finder().find(texts):
                    content_hash = reader.identity(block.accepted[overlap.document]).hash()
                    results[folder][content_hash.hex()] = overlap.item, overlap.text
        return results


@dataclass(frozen=True)
class Overlaps:
    """Where scans leave what they find. `evals` has the key of each eval, and `sources` that of each one's texts."""

    evals: dict[str, str]
    sources: dict[str, str] = field(default_factory=dict)

    def folder(self, eval_name: str, source: str) -> str:
        return overlaps_folder(self.evals[eval_name], self.sources[source])

    @property
    def folders(self) -> list[str]:
        return sorted({self.folder(name, source) for name in self.evals for source in self.sources})

    def drop_lists(self, span: Span, parts: list[SpanPart], index: Index) -> list[pa.Table]:
        """One for each eval."""
        return [self._drop_list(name, span, parts, index) for name in self.evals]

    def _drop_list(self, name: str, span: Span, parts: list[SpanPart], index: Index) -> pa.Table:
        store, documents, details = span.catalog.store, [], []
        for key, its_parts in groupby(parts, key=lambda part: part.key):
            if found := FileOverlaps.load(store / self.folder(name, span.source), overlaps_name(key)).found:
                halves = np.frombuffer(bytes.fromhex("".join(found)), "<u8")[::2]
                for part in its_parts:
                    first, end = max(0, part.first - span.first), part.end - span.first
                    for at in (first + np.flatnonzero(np.isin(index.hash[first:end, 0], halves))).tolist():
                        if overlap := found.get(index.hash[at].tobytes().hex()):
                            documents.append(span.first + at)
                            details.append("{}, item {}: {}".format(name, *overlap))
        return drop_list(documents, CONTAMINATED, details)


@dataclass(frozen=True)
class Decontaminator:
    """`texts` is by source. `reopen` gives the raw file behind one of a source's shards."""

    store: Folder
    evals: Mapping[str, EvalItems]
    texts: Mapping[str, ItemTexts]
    executor: Executor
    reopen: Callable[[str, ShardUse], Stripe]

    @property
    def overlaps(self) -> Overlaps:
        evals = {name: items.key for name, items in self.evals.items()}
        return Overlaps(evals, {source: texts.key for source, texts in self.texts.items()})

    def scan(self, sources: Mapping[str, list[ShardUse]]) -> Overlaps:
        """Searches each file for the evals that it has not been searched for."""
        overlaps = self.overlaps
        files = {
            (overlaps.sources[source], overlaps_name(use.key)): (source, use)
            for source, uses in sources.items()
            for use in uses
            if use.documents
        }

        def scan_needed(file: tuple[str, ShardUse]) -> dict[str, EvalItems]:
            source, use = file
            evals = {overlaps.folder(name, source): items for name, items in self.evals.items()}
            return {folder: items for folder, items in evals.items() if not self._is_stored(folder, use)}

        needed = list(self.store.for_each(scan_needed, files.values()))
        scans = [
            _Scan(overlaps_name(use.key), self.texts[source], self.reopen(source, use), evals)
            for (source, use), evals in zip(files.values(), needed, strict=True)
            if evals
        ]
        for scan, stripes in run_in_stripes(self.executor, "Decontaminating", _Scan.run, scans):
            for folder in scan.evals:
                found = sorted(pair for stripe in stripes for pair in stripe[folder].items())
                FileOverlaps(found=dict(found)).save(self.store / folder, scan.name)
        return overlaps

    def _is_stored(self, folder: str, use: ShardUse) -> bool:
        try:
            FileOverlaps.load(self.store / folder, overlaps_name(use.key))
        except (MissingFile, DamagedManifest):
            return False
        return True
