"""What another mixture selected, sent to the spans of its own sources."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pretok_dagster.attributes.likeness.shingles import mixed
from pretok_dagster.core.schema import TRAIN
from pretok_dagster.curation.first_rows import FirstRows
from pretok_dagster.executor.exchange import Exchange, Partition, Send
from pretok_dagster.io.folder import Folder, StoredFile
from pretok_dagster.records.content import key_of_text
from pretok_dagster.store.catalog import Catalog
from pretok_dagster.store.manifest import Manifest
from pretok_dagster.store.output_manifests import MixtureManifest, shards_of
from pretok_dagster.store.sidecars import selection_files
from pretok_dagster.store.spans import Span
from pretok_dagster.store.versions import folder_of, input_of


@dataclass(frozen=True)
class Selected:
    """`files` hold the mixture's order, stretch by stretch, and `catalog` numbers its documents, from `first`.

    `kinds` has that of each of its sources. Where only some `rows` of `train` count, `first_rows` stand in place of
    that split's files.
    """

    name: str
    catalog: Catalog
    folder: Folder
    files: list[StoredFile]
    kinds: dict[str, str]
    first: int = 0
    first_rows: Sequence[FirstRows] = ()

    @classmethod
    def by(
        cls, mixture: MixtureManifest, store: Folder, scratch: Folder, span_tokens: int, rows: int | None = None
    ) -> Selected:
        sources = {name: input_of(store, mixture, name) for name in mixture.details.sources}
        shards = {name: shards_of(source) for name, source in sources.items()}
        catalog = Catalog.of(store, scratch / "others" / mixture.name / mixture.version, shards, span_tokens)
        whole = cls(mixture.name, catalog, folder_of(store, mixture), selection_files(mixture), kinds_of(sources))
        if rows is None:
            return whole
        held_out = [file for file in whole.files if Path(file.path).parent.name != TRAIN]
        return replace(whole, files=held_out, first_rows=FirstRows.of(mixture, whole.folder, catalog, rows))

    def within(self, catalog: Catalog, first: int) -> Selected:
        """In a catalog that joins its own with others."""
        return replace(self, catalog=catalog, first=first)

    def digest(self, exchange: Exchange) -> str:
        """Of the contents in each split, and how often they are there. Order, files and tokenizer play no part."""
        with self.by_span(exchange) as spans:
            sums = exchange.executor.map("Comparing versions", _sum, spans, [span.cost for span, _ in spans], "")
        return f"{sum(sums) % 2**64:016x}"

    @contextmanager
    def by_span(self, exchange: Exchange) -> Iterator[list[tuple[Span, list[Partition]]]]:
        """Every span, with a row for each time that one of its documents was selected. Repeats make several pieces.

        The columns are `document`, `split`, `stretch` (the number of a file) and `position` (in that file).
        """
        stretches: list[StoredFile | FirstRows] = [*self.files, *self.first_rows]
        tasks = ((self.catalog, self.first, self.folder, number, one) for number, one in enumerate(stretches))
        spans, sizes = self.catalog.spans(), [one.size for one in stretches]
        with exchange.partition(f"Reading {self.name}", _send_uses, tasks, sizes, len(spans)) as (_, filled):
            pieces = {partition.number: partition.divided(exchange.task_bytes) for partition in filled}
            yield [(span, pieces.get(number, [])) for number, span in enumerate(spans)]


def _send_uses(task: tuple[Catalog, int, Folder, int, StoredFile | FirstRows], send: Send) -> None:
    catalog, first, folder, number, stretch = task
    table = stretch.selection() if isinstance(stretch, FirstRows) else folder.read_table(stretch)
    documents = first + table["document"].to_numpy()
    columns = {
        "document": documents,
        "split": pc.index_in(table["split"].cast(pa.string()), pa.array(catalog.splits)).cast(pa.int16()),
        "stretch": np.full(len(table), number, np.int32),
        "position": np.arange(len(table), dtype=np.int32),
    }
    send(catalog.span_of(documents), pa.table(columns))


def _sum(task: tuple[Span, list[Partition]]) -> int:
    span, pieces = task
    index, (times, splits) = span.index(), count_uses(span, pieces)
    names = np.array([key_of_text(split) for split in span.catalog.splits], np.uint64)[splits]
    return int((mixed(index.hash[:, 0] ^ mixed(names + index.sibling.astype(np.uint64))) * times.view(np.uint64)).sum())


def kinds_of(sources: Mapping[str, Manifest]) -> dict[str, str]:
    return {name: source.basis.options["kind"] for name, source in sources.items()}


def count_uses(span: Span, pieces: list[Partition]) -> tuple[np.ndarray, np.ndarray]:
    """For each document of the span: how often the pieces have it, and in which split."""
    times, splits = np.zeros(len(span), np.int64), np.zeros(len(span), np.int16)
    for table in map(Partition.read, pieces):
        documents = table["document"].to_numpy() - span.first
        times += np.bincount(documents, minlength=len(span))
        splits[documents] = table["split"].to_numpy()
    return times, splits
