"""The documents of some sources, known by counts alone, and cut into spans that one task can hold.

A document's number is that of its file's first document, plus its row in that file's shard. Files are in source order.
"""

from __future__ import annotations

import bisect
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from math import ceil
from pathlib import PurePosixPath
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pretok_dagster.core.documents import DOCUMENT_COST, offsets_of
from pretok_dagster.core.schema import TRAIN, VALIDATION
from pretok_dagster.io.folder import Folder, StoredFile
from pretok_dagster.store.places import Places
from pretok_dagster.store.shards import ShardUse, load_shard
from pretok_dagster.store.spans import Span

_MOST_SPANS = 2**16
"""Past this, spans hold more tokens, but never more documents."""

_FILES_PER_SPAN = 256


def files_about(files: Sequence[StoredFile], first: int, end: int) -> list[StoredFile]:
    """Of some files that are named after their spans, in order: those that may tell of these documents."""
    start = bisect.bisect_right(files, first, key=_first_document)
    return list(files[max(0, start - 1) : bisect.bisect_left(files, end, key=_first_document)])


def _first_document(file: StoredFile) -> int:
    return int(PurePosixPath(file.path).stem)


class _Files(NamedTuple):
    """A value for each file that has documents. `first_index` is the `document_index` of its first."""

    first: np.ndarray
    first_index: np.ndarray
    is_bundle: np.ndarray
    source: pa.Array
    split: pa.Array
    name: pa.Array
    key: pa.Array


@dataclass(frozen=True)
class Catalog:
    """Small enough to travel with every task: a worker reads the lists of files and spans from the store, once."""

    store: Folder
    scratch: Folder
    files_file: StoredFile
    spans_file: StoredFile
    splits: tuple[str, ...]
    documents: int
    tokens: int
    task_documents: int
    """How many documents one task should hold."""

    @classmethod
    def of(cls, store: Folder, scratch: Folder, sources: Mapping[str, Sequence[ShardUse]], span_tokens: int) -> Catalog:
        uses = [(source, use) for source, its_uses in sources.items() for use in its_uses if use.documents]
        documents = np.array([use.documents for _, use in uses], np.int64)
        tokens = np.array([use.tokens for _, use in uses], np.int64)
        files = pa.table(
            {
                "first": offsets_of(documents)[:-1],
                "first_index": list(_first_indexes(uses)),
                "is_bundle": [bool(use.members) for _, use in uses],
                "source": [source for source, _ in uses],
                "split": [use.split for _, use in uses],
                "name": [use.file for _, use in uses],
                "key": [use.key for _, use in uses],
            }
        )
        task_documents = max(1, span_tokens // (2 * DOCUMENT_COST))
        source_firsts = offsets_of([sum(use.documents for use in its_uses) for its_uses in sources.values()])
        edges = np.union1d(_span_firsts(documents, tokens, span_tokens, task_documents), source_firsts)
        spans = pa.table({"first": edges, "tokens_before": np.interp(edges, offsets_of(documents), offsets_of(tokens))})
        return cls(
            store,
            scratch,
            scratch.write_table("files.arrow", files.schema, [files]),
            scratch.write_table("spans.arrow", spans.schema, [spans]),
            tuple(dict.fromkeys([TRAIN, VALIDATION, *(use.split for _, use in uses)])),
            int(documents.sum()),
            int(tokens.sum()),
            task_documents,
        )

    @classmethod
    def joined(cls, catalogs: Sequence[Catalog], scratch: Folder) -> Catalog:
        """Their documents end to end. A source is called by the number of its catalog and its name, as in `0/web`."""
        files, spans, documents, tokens = [], [], 0, 0
        for number, one in enumerate(catalogs):
            its_files, its_spans = (_load(one.scratch, file).to_pydict() for file in (one.files_file, one.spans_file))
            its_files["first"] = np.add(its_files["first"], documents)
            files.append(pa.table(its_files | {"source": [f"{number}/{source}" for source in its_files["source"]]}))
            spans += [(documents + first, tokens + before) for first, before in zip(*its_spans.values(), strict=True)][
                :-1
            ]
            documents, tokens = documents + one.documents, tokens + one.tokens
        edges = pa.table(list(zip(*spans, (documents, float(tokens)), strict=True)), names=["first", "tokens_before"])
        return replace(
            catalogs[0],
            scratch=scratch,
            files_file=scratch.write_table("files.arrow", files[0].schema, [pa.concat_tables(files).combine_chunks()]),
            spans_file=scratch.write_table("spans.arrow", edges.schema, [edges]),
            splits=tuple(dict.fromkeys(split for one in catalogs for split in one.splits)),
            documents=documents,
            tokens=tokens,
        )

    def partitions_for(self, documents: int) -> int:
        return ceil(documents / self.task_documents)

    @property
    def has_held_out_files(self) -> bool:
        return self.files.split.unique().to_pylist() != [TRAIN]

    @property
    def files(self) -> _Files:
        table = _load(self.scratch, self.files_file)
        return _Files(table[0].to_numpy(), table[1].to_numpy(), table[2].to_numpy(False), *table.columns[3:])

    @property
    def span_count(self) -> int:
        return len(_load(self.scratch, self.spans_file)) - 1

    def spans(self) -> list[Span]:
        return [self.span(number) for number in range(self.span_count)]

    def span(self, number: int) -> Span:
        here, after = _load(self.scratch, self.spans_file).slice(number, 2).to_pylist()
        source = self.files.source[int(self.file_of(here["first"]))].as_py()
        return Span(self, source, here["first"], after["first"], round(after["tokens_before"] - here["tokens_before"]))

    def span_of(self, documents: np.ndarray) -> np.ndarray:
        return _load(self.scratch, self.spans_file)["first"].to_numpy().searchsorted(documents, "right") - 1

    def file_of(self, documents: np.ndarray | int) -> np.ndarray:
        return self.files.first.searchsorted(documents, "right") - 1

    def places(
        self, documents: np.ndarray, lines: np.ndarray | None = None, span: Span | None = None
    ) -> dict[str, pa.Array]:
        """Where each of some documents came from: `source`, `source_split` and `document_index`.

        With their `lines` as shards have them, also the real `file` and `line`.
        The names are dictionary arrays. Those of one `span` share their dictionaries, as one Arrow file's batches must.
        """
        files, numbers = self.files, self.file_of(documents)
        used = np.array(span.files) if span else np.flatnonzero(np.bincount(numbers))
        among_used = used.searchsorted(numbers)
        names = {"source": files.source, "source_split": files.split}
        places = {
            **{name: values.take(used).dictionary_encode().take(among_used) for name, values in names.items()},
            "document_index": pa.array(documents - files.first[numbers] + files.first_index[numbers]),
        }
        if lines is None:
            return places
        real, firsts = self._real_files(used)
        in_bundle = files.is_bundle[numbers]
        among_real = firsts[among_used] + np.where(in_bundle, lines - 1, 0)
        if not span and len(real) > len(used):
            needed, among_real = np.unique(among_real, return_inverse=True)
            real = real.take(needed)
        real_lines = pa.array(np.where(in_bundle, 1, lines))
        return {**places, "file": real.dictionary_encode().take(among_real), "line": real_lines}

    def described(self, documents: np.ndarray, lines: np.ndarray) -> pa.Array:
        """Each document's place in words, such as `data/a.jsonl, line 7`."""
        places = self.places(documents, lines)
        return pc.binary_join_element_wise(
            places["file"].cast(pa.string()), places["line"].cast(pa.string()), ", line "
        )

    def _real_files(self, numbers: np.ndarray) -> tuple[pa.Array, np.ndarray]:
        """The names that some listed files stand for, and where those of each begin."""
        files = self.files
        if not files.is_bundle[numbers].any():
            return files.name.take(numbers), np.arange(len(numbers))

        def names_in(number: int) -> pa.Array:
            if not files.is_bundle[number]:
                return files.name.slice(number, 1)
            return _bundled_files(self.store, files.key[number].as_py(), files.name[number].as_py())

        names = list(self.store.for_each(names_in, numbers.tolist()))
        return pa.concat_arrays(names), offsets_of([len(some) for some in names])


@lru_cache(maxsize=2048)
def _bundled_files(store: Folder, key: str, name: str) -> pa.Array:
    """Each part of a shuffled output asks for nearly all bundles."""
    return pa.array(Places(name, load_shard(store, key).paths).files, pa.string())


@lru_cache(maxsize=4)
def _load(scratch: Folder, file: StoredFile) -> pa.RecordBatch:
    return scratch.read_table(file).to_batches()[0]


def _first_indexes(uses: list[tuple[str, ShardUse]]) -> Iterator[int]:
    counted: dict[tuple[str, str], int] = {}
    for source, use in uses:
        yield (before := counted.get((source, use.split), 0))
        counted[source, use.split] = before + use.documents


def _span_firsts(documents: np.ndarray, tokens: np.ndarray, span_tokens: int, span_documents: int) -> np.ndarray:
    """By estimate, as if the documents of a file were of one length."""
    costs = tokens + DOCUMENT_COST * documents
    shares = np.maximum.reduce(
        [
            costs / max(span_tokens, costs.sum() / _MOST_SPANS),
            documents / span_documents,
            np.full(len(costs), 1 / _FILES_PER_SPAN),
        ]
    )
    before = np.append(0, np.cumsum(shares))
    return np.interp(np.arange(before[-1]), before, offsets_of(documents)).astype(np.int64)
