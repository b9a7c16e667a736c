"""A row as text: runs of trained, untrained and padding tokens, and the marks between them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, pairwise
from typing import Literal, NamedTuple

import numpy as np

from pretok_dagster.core.documents import offsets_of
from pretok_dagster.core.safe_text import counted, printable
from pretok_dagster.inspecting.traced_rows import Row, Slice
from pretok_dagster.io.folder import Folder
from pretok_dagster.store.manifest import Manifest
from pretok_dagster.store.versions import TOKENIZER, input_of
from pretok_dagster.tokenizing.stored_tokenizer import StoredTokenizer

_MOST_REPEATS = 3


class Piece(NamedTuple):
    """`note` is pretok's own remark, such as how many tokens are left out. `text` is printable."""

    kind: Literal["text", "special", "note"]
    text: str


class Run(NamedTuple):
    """Tokens of one mask; or, as one note, where a document or a part starts, `prefix_cutoff`, or what is not shown.

    Tokens that are `lost` are in no row.
    """

    kind: Literal["trained", "untrained", "padding", "lost", "document", "part", "cutoff", "rest"]
    pieces: list[Piece]


def summary(row: Row) -> str:
    parts = [counted(row.length, "token"), f"{np.count_nonzero(row.trained):,} trained"]
    if len(row.parts) > 1:
        parts[1:] = [f"{len(ids):,} in {name}" for name, ids in row.parts.items()]
    if row.uncut and row.uncut > row.length:
        parts.append(f"cut from {row.uncut:,}")
    if row.label is not None:
        parts.append(f"label {str(row.label).lower()}")
    if padding := len(row.ids) - row.length:
        parts.append(f"{padding:,} of padding")
    if len(row.slices) > 1:
        parts.append(counted(len(row.slices), "document"))
    return ", ".join(parts)


@dataclass(frozen=True)
class Decoder:
    """A run of more than `most_tokens` loses its middle, and a row of more than `most_runs` its end."""

    stored: StoredTokenizer
    most_tokens: int | None = None
    most_runs: int | None = None

    @classmethod
    def of(
        cls, store: Folder, manifest: Manifest, most_tokens: int | None = None, most_runs: int | None = None
    ) -> Decoder:
        return cls(StoredTokenizer.of(store, input_of(store, manifest, TOKENIZER)), most_tokens, most_runs)

    def runs(self, row: Row) -> Iterator[Run]:
        return self._runs_by_part(row) if row.parts else self._runs_by_mask(row)

    def loss(self, document: Row, kept: Sequence[int] = ()) -> list[Run]:
        """A document of which only `kept` tokens reach a row: one number for each of its parts, or none at all."""
        if document.parts:
            runs = list(self._runs_by_part(document, kept or [0] * len(document.parts)))
        else:
            count = sum(kept)
            slices = [document.slices[0]._replace(length=count)]
            start = replace(document, ids=document.ids[:count], slices=slices, prefix_cutoff=None)
            runs = [*(self._runs_by_mask(start) if count else ()), *self._lost(document.ids, count, [])]
        if gone := (document.uncut or document.length) - document.length:
            runs.append(
                Run("rest", [Piece("note", f"max_document_tokens cut {counted(gone, 'token')} that cannot be shown")])
            )
        return [run for run in runs if run.kind != "document"]

    def _lost(self, ids: np.ndarray, kept: int, before: list[int]) -> Iterator[Run]:
        if kept < len(ids):
            yield Run("lost", self._shortened(ids[kept:], ids[:kept][-1:].tolist() or before))

    def _runs_by_part(self, row: Row, kept: Sequence[int] = ()) -> Iterator[Run]:
        yield Run("document", [Piece("note", _origin(row.slices[0]))])
        for (name, ids), count in zip(row.parts.items(), kept or map(len, row.parts.values()), strict=True):
            is_prompt = name == "prompt_ids"
            label = "" if is_prompt or row.label is None else f", label {str(row.label).lower()}"
            yield Run("part", [Piece("note", name + label)])
            before = [] if is_prompt else row.parts["prompt_ids"][-1:].tolist()
            yield Run("untrained" if is_prompt else "trained", self._shortened(ids[:count], before))
            yield from self._lost(ids, count, before)

    def _runs_by_mask(self, row: Row) -> Iterator[Run]:
        trained, length = row.trained, row.length
        starts = dict(zip(offsets_of([piece.length for piece in row.slices]).tolist(), row.slices, strict=False))
        changes = np.flatnonzero(trained[1:] != trained[:-1]) + 1
        edges = sorted({*starts, *changes.tolist(), row.prefix_cutoff or 0, length, len(row.ids)})
        for number, (first, end) in enumerate(pairwise([*edges, len(row.ids)])):
            if number == self.most_runs and first < length:
                yield Run("rest", [Piece("note", f"{counted(len(row.ids) - first, 'more token')} not shown")])
                return
            if first in starts:
                yield Run("document", [Piece("note", _origin(starts[first]))])
            if first == row.prefix_cutoff:
                yield Run("cutoff", [Piece("note", f"prefix_cutoff = {first}")])
            if first >= length and first < end:
                yield Run("padding", self._repeated(int(row.ids[first]), end - first))
            elif first < end:
                before = [] if first in starts else [int(row.ids[first - 1])]
                yield Run("trained" if trained[first] else "untrained", self._shortened(row.ids[first:end], before))

    def _shortened(self, ids: np.ndarray, before: list[int]) -> list[Piece]:
        if self.most_tokens is None or len(ids) <= self.most_tokens * 1.25:
            return list(self._pieces(ids.tolist(), before))
        half = self.most_tokens // 2
        return [
            *self._pieces(ids[:half].tolist(), before),
            Piece("note", f"… {len(ids) - 2 * half:,} tokens …"),
            *self._pieces(ids[-half:].tolist(), [int(ids[-half - 1])]),
        ]

    def _pieces(self, ids: list[int], before: list[int]) -> Iterator[Piece]:
        special = set(self.stored.tokenizer.special_tokens.values())
        for id_, group in groupby(ids, key=lambda id_: id_ if id_ in special else None):
            same = list(group)
            if id_ is not None:
                yield from self._repeated(id_, len(same))
            else:
                # Some decoders strip a text's first space, so a run is decoded behind the token before it.
                context, text = self._decode(before), self._decode(before + same)
                yield Piece("text", printable(text[len(context) :] if text.startswith(context) else self._decode(same)))
            before = same[-1:]

    def _repeated(self, id_: int, count: int) -> list[Piece]:
        token = Piece("special", printable(self.stored.engines.decoder.id_to_token(id_) or f"id {id_}"))
        return [token] * count if count <= _MOST_REPEATS else [token, Piece("note", f"× {count:,}")]

    def _decode(self, ids: list[int]) -> str:
        return self.stored.engines.decoder.decode(ids, skip_special_tokens=False)


def one_line(text: str) -> str:
    """A file's or a group's name, which may hold anything."""
    return printable(text).replace("\n", "\\n")


def _origin(piece: Slice) -> str:
    return one_line(f"{piece.source}  {piece.place}") + (f"  from its token {piece.start:,}" if piece.start else "")
