"""The last pass of a mixture: lists what is in no row, span by span, from where the slices really went."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from pretok_dagster.core.reasons import EQUAL_SIDES, OVERLONG, REMAINDER, TRUNCATED, UNSELECTED
from pretok_dagster.core.schema import LEFT_OUT
from pretok_dagster.curation.drop_lists import DropLists
from pretok_dagster.curation.use_counts import UseCounts
from pretok_dagster.executor.base import Executor
from pretok_dagster.io.folder import Folder, StoredFile
from pretok_dagster.mixing.rows.gather import SpanFacts
from pretok_dagster.mixing.selecting.candidates import CODE, CODED, USABLE, Candidates
from pretok_dagster.mixing.selecting.selection import SelectedSpan
from pretok_dagster.recipe.mixtures import Mixture
from pretok_dagster.store.sidecars import batches, left_out_path

_TAKEN_EARLIER = "an earlier phase took it."


def list_left_out(
    executor: Executor,
    spans: Sequence[SelectedSpan],
    gathered: Sequence[SpanFacts],
    drops: DropLists,
    earlier: UseCounts,
    mixture: Mixture,
    folder: Folder,
) -> tuple[list[StoredFile], np.ndarray]:
    """The files, and for each member how many of the tokens that `train` could use are in no row of any phase."""
    placements = {facts.span.first: facts.placements for facts in gathered}
    tasks = (
        _ListLeftOut(
            selected,
            placements.get(selected.candidates.span.first),
            drops.of(selected.candidates.span),
            earlier.of(selected.candidates.span),
            len(mixture.sources),
            mixture.sequence_len or 0,
            mixture.overlong == "truncate",
            folder,
        )
        for selected in spans
    )
    files, unused = [], np.zeros(len(mixture.sources), np.int64)
    costs = [selected.candidates.span.cost for selected in spans]
    for file, tokens in executor.in_order("Listing what is left out", _ListLeftOut.run, tasks, costs, ""):
        files += [file] if file else []
        unused += tokens
    return files, unused


@dataclass(frozen=True)
class _ListLeftOut:
    selected: SelectedSpan
    placements: StoredFile | None
    drops: DropLists
    earlier: UseCounts
    members: int
    sequence_len: int
    truncate: bool
    folder: Folder

    def run(self) -> tuple[StoredFile | None, np.ndarray]:
        span, found = self.selected.candidates.span, self.selected.candidates.read()
        placed, in_train = self._tokens_placed(), found.usable_in(0)
        passes, earlier = self.selected.passes.take(found.tier, mode="clip"), self.earlier.read(span)
        reason = found.reason.copy()
        is_usable = reason == USABLE
        reason[is_usable & (found.length < found.whole)] = CODE[TRUNCATED]
        reason[is_usable & (placed < found.length)] = CODE[REMAINDER]
        reason[in_train & (passes == 0) & ~self.selected.in_last_pass(found)] = CODE[UNSELECTED]
        is_new = in_train & (earlier == 0)
        unused = np.bincount(found.member[is_new], (found.length - placed)[is_new], self.members)

        if not len(left := np.flatnonzero(reason)):
            return None, unused.astype(np.int64)
        columns = {
            **span.catalog.places(span.first + left, found.line[left]),
            "reason": pa.DictionaryArray.from_arrays(reason[left].astype(np.int32), list(CODED)),
            "detail": self._details(found, reason, placed, earlier).take(left),
        }
        table = pa.table({name: columns[name] for name in LEFT_OUT.names}, LEFT_OUT)
        return self.folder.write_table(left_out_path(span), LEFT_OUT, [table]), unused.astype(np.int64)

    def _tokens_placed(self) -> np.ndarray:
        """How far into each document its slices reach."""
        span = self.selected.candidates.span
        placed = np.zeros(len(span), np.int32)
        for batch in batches(self.folder, self.placements) if self.placements else ():
            ends = batch["start"].to_numpy() + batch["length"].to_numpy()
            np.maximum.at(placed, batch["document"].to_numpy() - span.first, ends)
        return placed

    def _details(
        self, found: Candidates, reason: np.ndarray, placed: np.ndarray, earlier: np.ndarray
    ) -> pa.ChunkedArray:
        """For each document of the span, or null."""
        span, limit = self.selected.candidates.span, self.sequence_len
        why = (
            f"and the first {limit:,} have nothing to train on"
            if self.truncate
            else f"more than `sequence_len` ({limit:,})"
        )
        overlong, cut = np.flatnonzero(reason == CODE[OVERLONG]), np.flatnonzero((placed > 0) & (placed < found.whole))
        said = [f"{whole:,} tokens, {why}." for whole in found.longest[overlong].tolist()]
        said += [
            f"only {'the first ' if longest == whole else ''}{kept:,} of its {uncut:,} tokens are in a row."
            for kept, whole, longest, uncut in zip(
                *(one[cut].tolist() for one in (placed, found.whole, found.longest, found.uncut_length)), strict=True
            )
        ]
        equal = np.flatnonzero(reason == CODE[EQUAL_SIDES])
        said += [f"its replies are the same once they are cut to `sequence_len` ({limit:,})."] * len(equal)
        drops = self.drops.read(span)
        details = pa.chunked_array([[None, _TAKEN_EARLIER], *drops["detail"].chunks, said], pa.string())
        documents = np.concatenate([drops["document"].to_numpy() - span.first, overlong, cut, equal])
        which = ((reason == CODE[UNSELECTED]) & (earlier > 0)).astype(np.int64)
        which[documents] = 2 + np.arange(len(documents))
        return details.take(which)
