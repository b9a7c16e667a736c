"""The first pass of a mixture: which documents may be used, in which split, and at what length."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pretok_dagster.core.documents import Documents
from pretok_dagster.core.histogram import BINS, bin_of
from pretok_dagster.core.ledger import Ledger
from pretok_dagster.core.preference import cut_to, fit, is_paired
from pretok_dagster.core.reasons import DOCUMENTS_TRUNCATED, EQUAL_SIDES, OVERLONG, REASONS, TRUNCATED, UNSELECTED
from pretok_dagster.core.schema import VALIDATION
from pretok_dagster.curation.drop_lists import MOVED, DropLists
from pretok_dagster.curation.use_counts import UseCounts
from pretok_dagster.executor.exchange import Exchange
from pretok_dagster.io.folder import StoredFile
from pretok_dagster.recipe.mixtures import Mixture
from pretok_dagster.store.catalog import Catalog
from pretok_dagster.store.members import Members
from pretok_dagster.store.shards import read_documents
from pretok_dagster.store.spans import Index, Span, SpanPart

AMOUNTS = ("documents", "tokens", "trained_tokens")
"""What weights can share out."""

_EXAMPLES = 5
_GROUPS_TO_SUGGEST = 50

USABLE = 0
CODED = ("none", *(name for name, reason in REASONS.items() if reason.by != "source"))
CODE = {name: code for code, name in enumerate(CODED)}
"""In arrays, a number says why a document is in no row, or not all of it. Only names are stored."""


class Candidates(NamedTuple):
    """A value for each document of a span. `length` and `trained` are after the mixture's cut, and `whole` is before.

    `longest` and `uncut_length` are those of `Index`.

    A *tier* is those documents of one member that other mixtures took equally often. Each member has one for each of
    the tallies' levels, and so just one where there are no tallies.
    """

    reason: np.ndarray
    member: np.ndarray
    tier: np.ndarray
    split: np.ndarray
    length: np.ndarray
    trained: np.ndarray
    whole: np.ndarray
    line: np.ndarray
    longest: np.ndarray
    uncut_length: np.ndarray

    def amounts(self, unit: str) -> np.ndarray:
        return np.ones_like(self.length) if unit == "documents" else self.length if unit == "tokens" else self.trained

    def usable_in(self, split: int) -> np.ndarray:
        return (self.reason == USABLE) & (self.split == split)

    def totals(self, chosen: np.ndarray, tiers: int) -> np.ndarray:
        """Of the chosen documents: for each tier, each of `AMOUNTS`."""
        sums = [np.bincount(self.tier[chosen], self.amounts(unit)[chosen], tiers) for unit in AMOUNTS]
        return np.stack(sums, axis=1).astype(np.int64)


class SpanCandidates(NamedTuple):
    """Travels to the tasks of later passes. `usable` counts documents for each split and tier."""

    span: Span
    file: StoredFile
    usable: np.ndarray

    def read(self) -> Candidates:
        table = self.span.catalog.scratch.read_table(self.file)
        return Candidates(*(column.to_numpy() for column in table.columns))


class Overlong(NamedTuple):
    split: int
    member: int
    place: str
    length: int


@dataclass
class CandidateCounts:
    """`usable` has, for each tier, the `AMOUNTS` that `train` may use. For each member, `lengths` has a histogram, and
    `in_train_files` a count of documents.

    `measured` counts, for each split and member, the documents that reached the length check, and `overlong` those
    that failed it. `examples` has the first few of those. `left` has the `AMOUNTS` of all splits and members together,
    and `groups` some of each source's groups.
    """

    usable: np.ndarray
    lengths: np.ndarray
    in_train_files: np.ndarray
    measured: np.ndarray
    overlong: np.ndarray
    left: np.ndarray
    has_untrained_tokens: bool = False
    ledger: Ledger = field(default_factory=Ledger)
    groups: dict[str, list[str]] = field(default_factory=dict)
    examples: list[Overlong] = field(default_factory=list)

    def add(self, other: CandidateCounts) -> None:
        for example in other.examples:
            if sum(known[:2] == example[:2] for known in self.examples) < _EXAMPLES:
                self.examples.append(example)
        for source, groups in other.groups.items():
            self.groups[source] = list(dict.fromkeys([*self.groups.get(source, ()), *groups]))[:_GROUPS_TO_SUGGEST]
        self.usable += other.usable
        self.lengths += other.lengths
        self.in_train_files += other.in_train_files
        self.measured += other.measured
        self.overlong += other.overlong
        self.left += other.left
        self.has_untrained_tokens |= other.has_untrained_tokens
        self.ledger = Ledger.sum([self.ledger, other.ledger])


def length_limit(mixture: Mixture) -> int | None:
    return None if mixture.layout == "concat" else mixture.sequence_len


def find_candidates(
    catalog: Catalog, exchange: Exchange, mixture: Mixture, members: Members, drops: DropLists, tallies: UseCounts
) -> tuple[list[SpanCandidates], CandidateCounts]:
    spans, count = catalog.spans(), len(members)
    limit = length_limit(mixture)
    tasks = (
        _FindCandidates(span, members, drops.of(span), tallies.of(span), limit, mixture.overlong == "truncate")
        for span in spans
    )
    by_split = (len(catalog.splits), count)
    shapes = ((count * len(tallies.levels), len(AMOUNTS)), (count, BINS), count, by_split, by_split, len(AMOUNTS))
    usable, lengths, in_train_files, measured, overlong, left = (np.zeros(shape, np.int64) for shape in shapes)
    found, total = [], CandidateCounts(usable, lengths, in_train_files, measured, overlong, left)
    results = exchange.executor.in_order("Counting", _FindCandidates.run, tasks, [span.cost for span in spans], "")
    for span, (file, usable, on_offer) in zip(spans, results, strict=True):
        found.append(SpanCandidates(span, file, usable))
        total.add(on_offer)
    total.ledger.documents.taken_in, total.ledger.tokens.taken_in = catalog.documents, catalog.tokens
    return found, total


@dataclass(frozen=True)
class _FindCandidates:
    """Supervised documents are never split, so those longer than `limit` are dropped or, with `truncate`, cut."""

    span: Span
    members: Members
    drops: DropLists
    tallies: UseCounts
    limit: int | None
    truncate: bool

    def run(self) -> tuple[StoredFile, np.ndarray, CandidateCounts]:
        span, catalog = self.span, self.span.catalog
        index = span.index(parts := span.parts())
        member = self.members.of(span, index)
        reason = np.where(self.members.is_used(member), USABLE, CODE[UNSELECTED]).astype(np.uint8)
        levels = self.tallies.levels
        tier = member * len(levels) + np.searchsorted(levels, self.tallies.read(span)).astype(np.int32)
        found = Candidates(
            reason,
            member,
            tier,
            index.split.copy(),
            index.length.copy(),
            index.trained.copy(),
            index.length,
            index.line,
            index.longest,
            index.uncut_length,
        )
        self._apply_drop_list(found)
        if self.limit:
            self._fit(
                found, np.flatnonzero((reason == USABLE) & index.supervised & (index.longest > self.limit)), parts
            )
        table = pa.table(found._asdict())
        file = catalog.scratch.write_table(f"candidates/{span.name}", table.schema, [table])
        tiers = len(self.members) * len(levels)
        totals = np.stack([found.totals(found.usable_in(at), tiers) for at in range(len(catalog.splits))])
        return file, totals[:, :, 0], self._census(found, index, totals)

    def _apply_drop_list(self, found: Candidates) -> None:
        drops = self.drops.read(self.span)
        for name in pc.unique(drops["reason"]).to_pylist():
            documents = drops["document"].filter(pc.equal(drops["reason"], name)).to_numpy() - self.span.first
            if name == MOVED:
                found.split[documents] = self.span.catalog.splits.index(VALIDATION)
            else:
                found.reason[documents] = CODE[name]

    def _fit(self, found: Candidates, overlong: np.ndarray, parts: list[SpanPart]) -> None:
        found.reason[overlong] = CODE[OVERLONG]
        for part in parts if self.truncate else ():
            here = overlong[slice(*overlong.searchsorted([part.first - self.span.first, part.end - self.span.first]))]
            if len(here):
                documents = read_documents(self.span.catalog.store, part.key, part.part)
                rows = here + self.span.first - part.first
                self._cut(found, here, documents.take(rows))

    def _cut(self, found: Candidates, positions: np.ndarray, documents: Documents) -> None:
        if is_paired(documents):
            parts, has_no_room, has_equal_sides = fit(documents, "preference", self.limit)
            lengths, trained, is_useful = parts.sum(axis=1), parts[:, 1:].sum(axis=1), ~(has_no_room | has_equal_sides)
            found.reason[positions[has_equal_sides]] = CODE[EQUAL_SIDES]
        else:
            lengths = np.full(len(documents), self.limit)
            trained = cut_to(documents, lengths).trained_counts()
            is_useful = trained > 0
        cut = positions[is_useful]
        found.reason[cut], found.length[cut], found.trained[cut] = USABLE, lengths[is_useful], trained[is_useful]

    def _census(self, found: Candidates, index: Index, totals: np.ndarray) -> CandidateCounts:
        count, ledger = len(self.members), Ledger()
        documents, tokens = np.bincount(found.reason), np.bincount(found.reason, found.length)
        for account, amounts in ((ledger.documents, documents), (ledger.tokens, tokens)):
            for reason, amount in zip(CODED, amounts, strict=False):
                if reason == UNSELECTED:
                    account.unselected = int(amount)
                elif CODE[reason] != USABLE and amount:
                    account.dropped[reason] = int(amount)
        if cut := int(np.count_nonzero(found.length < found.whole)):
            ledger.notes[DOCUMENTS_TRUNCATED] = cut
            ledger.tokens.dropped[TRUNCATED] = int((found.whole - found.length).sum())

        overlong = np.flatnonzero(found.reason == CODE[OVERLONG])
        cells, examples = found.split.astype(np.int64) * count + found.member, []

        def by_split(chosen: np.ndarray) -> np.ndarray:
            return np.bincount(cells[chosen], minlength=len(totals) * count).reshape(-1, count)

        for cell in np.unique(cells[overlong]).tolist():
            first = overlong[cells[overlong] == cell][:_EXAMPLES]
            places = self.span.catalog.described(self.span.first + first, found.line[first]).to_pylist()
            examples += [
                Overlong(cell // count, cell % count, place, int(found.longest[at]))
                for place, at in zip(places, first, strict=True)
            ]
        lengths = np.bincount(found.member * BINS + bin_of(index.uncut_longest), minlength=(count + 1) * BINS)
        return CandidateCounts(
            totals[0],
            lengths.reshape(-1, BINS)[:count],
            np.bincount(found.member[index.split == 0], minlength=count + 1)[:count],
            by_split(np.isin(found.reason, [USABLE, CODE[OVERLONG], CODE[EQUAL_SIDES]])),
            by_split(overlong),
            totals.sum(axis=(0, 1)),
            bool(np.any((index.trained < index.length) & self.members.is_used(found.member))),
            ledger,
            {name: some[:_GROUPS_TO_SUGGEST] for name, some in self.members.groups(self.span, index).items()},
            examples,
        )
