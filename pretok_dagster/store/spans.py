"""A stretch of a catalog's documents that one task can hold, and what its shards' indexes say of them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa

from pretok_dagster.core.documents import DOCUMENT_COST, offsets_of
from pretok_dagster.store.cuts import uncut_lengths, uncut_longest
from pretok_dagster.store.shards import Part, load_shard, read_index

if TYPE_CHECKING:
    from pretok_dagster.store.catalog import Catalog


class SpanPart(NamedTuple):
    """A part of a shard, of which a span may hold only some documents. `first` is the number of the part's first."""

    key: str
    split: str
    part: Part
    first: int

    @property
    def end(self) -> int:
        return self.first + self.part.ledger.documents.out


@dataclass(frozen=True)
class Index:
    """What is known of a span's documents without their tokens.

    `split` counts into the catalog's splits, and `group` into `groups`. `hash` has two words for each document,
    those of its record. Where a record gave several documents, `sibling` counts them from 0.
    `longest` is what must fit a row: `length` or, for a preference pair, the prompt with the longer reply.
    `uncut_length` and `uncut_longest` are those two before the source's `max_document_tokens`.
    `origin`, `prompt`, `opening` and `wording` are the keys of `core.schema.INDEX`, with 0 for none.
    """

    length: np.ndarray
    longest: np.ndarray
    uncut_length: np.ndarray
    uncut_longest: np.ndarray
    trained: np.ndarray
    supervised: np.ndarray
    hash: np.ndarray
    sibling: np.ndarray
    line: np.ndarray
    split: np.ndarray
    group: np.ndarray
    groups: list[str | None]
    origin: np.ndarray
    prompt: np.ndarray
    opening: np.ndarray
    wording: np.ndarray

    @property
    def side(self) -> np.ndarray:
        """What `validation` goes by."""
        return np.where(self.origin != 0, self.origin, self.hash[:, 1])


@dataclass(frozen=True)
class Span:
    """Documents `first` to `end`, all of one source. `tokens` is an estimate."""

    catalog: Catalog
    source: str
    first: int
    end: int
    tokens: int

    def __len__(self) -> int:
        return self.end - self.first

    @property
    def cost(self) -> int:
        """Of work on its index, in tokens."""
        return DOCUMENT_COST * len(self)

    @property
    def name(self) -> str:
        """For a file about it. The names of spans sort in their order."""
        return f"{self.first:012}.arrow"

    @property
    def files(self) -> range:
        return range(self.catalog.file_of(self.first), self.catalog.file_of(self.end - 1) + 1)

    def parts(self) -> list[SpanPart]:
        files, store, numbers = self.catalog.files, self.catalog.store, self.files
        shards = store.for_each(lambda number: load_shard(store, files.key[number].as_py()), numbers)
        parts = []
        for number, shard in zip(numbers, shards, strict=True):
            edges = files.first[number] + offsets_of([part.ledger.documents.out for part in shard.parts])
            parts += [
                SpanPart(shard.key, files.split[number].as_py(), part, first)
                for part, (first, end) in zip(shard.parts, pairwise(edges.tolist()), strict=True)
                if max(first, self.first) < min(end, self.end)
            ]
        return parts

    def index(self, parts: Sequence[SpanPart] = ()) -> Index:
        """`parts` spares a caller that has them a second look at the shards."""
        store, parts = self.catalog.store, parts or self.parts()
        tables = list(store.for_each(lambda one: read_index(store, one.key, one.part), parts))
        here = slice(self.first - parts[0].first, self.end - parts[0].first)
        batch = (
            pa.concat_tables(tables, promote_options="default")[here]
            .unify_dictionaries()
            .combine_chunks()
            .to_batches()[0]
        )
        splits = np.array([self.catalog.splits.index(one.split) for one in parts], np.int16)
        groups = batch["group"]
        hashes = np.frombuffer(batch["hash"].buffers()[1], "<u8", 2 * len(self), 16 * batch["hash"].offset).reshape(
            -1, 2
        )

        def optional(name: str, otherwise: np.ndarray) -> np.ndarray:
            return batch[name].fill_null(0).to_numpy() if name in batch.schema.names else otherwise

        no_keys = np.zeros(len(self), np.uint64)
        return Index(
            **{name: batch[name].to_numpy(False) for name in ("length", "trained", "supervised", "line")},
            longest=batch["longest" if "longest" in batch.schema.names else "length"].to_numpy(),
            uncut_length=np.concatenate([uncut_lengths(table) for table in tables])[here],
            uncut_longest=np.concatenate([uncut_longest(table) for table in tables])[here],
            hash=hashes,
            sibling=optional("sibling", np.zeros(len(self), np.int32)),
            origin=optional("origin", no_keys),
            prompt=optional("prompt", no_keys),
            opening=optional("opening", no_keys),
            wording=optional("wording", hashes[:, 1]),
            split=np.repeat(splits, [len(table) for table in tables])[here],
            group=groups.indices.fill_null(-1).to_numpy(),
            groups=[*groups.dictionary.to_pylist(), None],
        )
