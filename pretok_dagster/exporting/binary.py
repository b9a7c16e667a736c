"""What the binary formats share: a mixture's selected documents, end to end, in a few large files."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import pairwise
from typing import ClassVar

import numpy as np
import pyarrow as pa

from pretok_dagster.core.documents import Documents, offsets_of
from pretok_dagster.core.errors import DataError
from pretok_dagster.core.safe_text import printable
from pretok_dagster.core.schema import UNTRAINED, cast
from pretok_dagster.executor.base import report_progress
from pretok_dagster.exporting.job import Job
from pretok_dagster.exporting.selected import gather_selected
from pretok_dagster.io.folder import Folder, StoredFile
from pretok_dagster.mixing.rows.gather import Bucket, SpanFacts
from pretok_dagster.mixing.rows.parquet_writer import part_name
from pretok_dagster.store.catalog import Catalog
from pretok_dagster.store.manifest import Built, Split
from pretok_dagster.store.output_manifests import ExportDetails


@dataclass(frozen=True)
class BinaryPart(ABC):
    """One file of ids with the files that describe it. A format is a subclass; an instance is a worker's task.

    `name` lacks an extension.
    """

    ids_extension: ClassVar[str]
    mask_extension: ClassVar[str | None] = None
    needs_origins: ClassVar[bool] = False

    folder: Folder
    name: str
    dtype: np.dtype
    tokenizer_name: str
    masked: bool
    piece_tokens: int
    buckets: list[Bucket]
    catalog: Catalog

    @staticmethod
    @abstractmethod
    def id_type(vocab_size: int) -> np.dtype:
        """What the format's readers expect for such a vocabulary."""

    @abstractmethod
    def describe(self, lengths: list[np.ndarray], origins: list[pa.Table]) -> list[StoredFile]:
        """Write the files that go with the ids. Both lists go piece by piece; `origins` has `document` and `line`."""

    @staticmethod
    def file_edges(buckets: int, most: int) -> list[int]:
        """The first bucket of each file of a split, and their number.

        They are even, so that workers end together, and since llm.c stops at a file that holds less than one batch.
        """
        files = -(-buckets // most)
        return [*(buckets * number // files for number in range(files)), buckets]

    @classmethod
    def files_of(cls, job: Job, split: str, buckets: list[Bucket]) -> list[list[Bucket]]:
        """The buckets of each file of a split."""
        return [buckets[first:end] for first, end in pairwise(cls.file_edges(len(buckets), job.buckets_per_file))]

    def header(self) -> bytes:
        """What precedes the ids in their file."""
        return b""

    @classmethod
    def export(cls, job: Job) -> Built:
        with gather_selected(job) as selected:
            if not cls.mask_extension:
                _require_all_trained(selected.spans, selected.documents)
            masked = bool(cls.mask_extension) and any(span.has_labels for span in selected.spans)
            parts = list(cls._parts(job, selected.catalog, selected.buckets, masked))
            sizes = [sum(bucket.partition.size for bucket in part.buckets) for part in parts]
            files, splits = [], dict.fromkeys(selected.buckets, Split())
            results = job.executor.in_order("Exporting", cls.run, parts, sizes, "bytes")
            for part, (written, counts) in zip(parts, results, strict=True):
                files += written
                splits[part.name.partition("/")[0]] += counts

        details = ExportDetails(dtype=cls.id_type(job.tokenizer.vocab_size).name, loss_masks=masked)
        return Built(splits=splits, ledger=selected.ledger(splits), details=details, files=files)

    @classmethod
    def _parts(cls, job: Job, catalog: Catalog, buckets: dict[str, list[Bucket]], masked: bool) -> Iterator[BinaryPart]:
        dtype = cls.id_type(job.tokenizer.vocab_size)
        for split, its_buckets in buckets.items():
            files = cls.files_of(job, split, its_buckets)
            for number, some in enumerate(files):
                name = part_name(split, number, len(files))
                yield cls(job.folder, name, dtype, job.tokenizer.name, masked, job.piece_tokens, some, catalog)

    def run(self) -> tuple[list[StoredFile], Split]:
        lengths, origins, tokens, trained = [], [], 0, 0
        with ExitStack() as stack:
            ids = stack.enter_context(self.folder.create(self.name + self.ids_extension))
            ids.write(self.header())
            mask = stack.enter_context(self.folder.create(f"{self.name}{self.mask_extension}")) if self.masked else None
            for number, bucket in enumerate(self.buckets, 1):
                for piece in self._pieces(bucket):
                    ids.write(cast(piece.ids, self.dtype))
                    if mask:
                        mask.write(flags := _trained(piece))
                        trained += int(np.count_nonzero(flags))
                    else:
                        trained += len(piece.ids)
                    lengths.append(piece.lengths.astype("<i4"))
                    origins.append(piece.details.select(["document", "line"] if self.needs_origins else []))
                    tokens += len(piece.ids)
                report_progress(number / len(self.buckets))
        documents = sum(map(len, lengths))
        files = [ids.stored, *([mask.stored] if mask else []), *self.describe(lengths, origins)]
        return files, Split(rows=documents, documents=documents, tokens=tokens, trained_tokens=trained)

    def _pieces(self, bucket: Bucket) -> Iterator[Documents]:
        for piece in bucket.pieces(self.piece_tokens):
            if piece.labels is not None and ((piece.labels != piece.ids) & (piece.labels != UNTRAINED)).any():
                raise DataError(
                    "a `pretokenized` source has labels that are neither its ids nor -100, and this format stores no "
                    "labels. Use the Parquet or the `hf` export, or leave the labels column out."
                )
            yield piece


def running_offsets(lengths: list[np.ndarray]) -> Iterator[np.ndarray]:
    """For each piece: where its documents start in their file, in tokens, and where the last one ends."""
    before = 0
    for some in lengths:
        yield (offsets := offsets_of(some) + before)
        before = int(offsets[-1])


def _trained(documents: Documents) -> np.ndarray:
    return np.ones(len(documents.ids), bool) if documents.labels is None else documents.labels != UNTRAINED


def _require_all_trained(spans: list[SpanFacts], documents: int) -> None:
    if partly := [span for span in spans if span.partly_trained]:
        raise DataError(
            f"this format has no loss mask, but {sum(span.partly_trained for span in partly):,} of {documents:,} "
            f"documents have tokens that are not trained, first {printable(partly[0].example)}.\n"
            "Set `train_on: all` on sources of pairs or chats to train on every token, or export `hf` or `olmo`, "
            "which keep the mask."
        )
