"""The figures of one output. `build`, the UI and the report all take theirs from here, so that they agree."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from pretok_dagster.core.ledger import Ledger
from pretok_dagster.core.reasons import GIVEN_BY_TRANSFORM, PADDING, REASONS, TRANSFORM, UNSELECTED, meaning
from pretok_dagster.core.safe_text import counted
from pretok_dagster.store.manifest import Manifest, Split
from pretok_dagster.store.records import dropped_by_transform


class Figures(NamedTuple):
    """`dropped` counts the records and documents that the output itself dropped, and not those of its sources.

    The two shares count from the files on. A record that is dropped before it is tokenized has no tokens to count, so
    `bytes_left_out` has those as a share of the bytes read. `tokens_left_out` is a share of the tokens that were made.
    """

    rows: int
    documents: int
    tokens: int
    trained_tokens: int
    dropped: int
    dropped_by_sources: int
    bytes_left_out: float
    tokens_left_out: float


def figures_of(manifest: Manifest, sources: Sequence[Manifest] = ()) -> Figures:
    """`sources` are the versions that a mixture was made from."""
    before = Ledger.sum(source.ledger for source in sources if source.name != manifest.name)
    own = manifest.ledger
    both = Ledger.sum([before, own])
    lost = both.tokens.dropped.total() - both.tokens.dropped[PADDING] + both.tokens.unselected
    return Figures(
        **dict(sum(manifest.splits.values(), Split())),
        dropped=_dropped(own),
        dropped_by_sources=_dropped(before),
        bytes_left_out=both.bytes.dropped.total() / max(1, both.bytes.taken_in),
        tokens_left_out=lost / max(1, lost + own.tokens.out - own.tokens.added["repeats"]),
    )


def _dropped(ledger: Ledger) -> int:
    return int(ledger.records.dropped.total() + ledger.documents.dropped.total())


def percent(share: float) -> str:
    """Never rounds some to none, or most to all."""
    if 0 < share < 0.0005:
        return "<0.1%"
    return ">99.9%" if 0.9995 <= share < 1 else f"{share:.1%}"


class Loss(NamedTuple):
    """What one reason took. `records` and their `bytes` went before they were tokenized, and the rest after."""

    reason: str
    records: int
    bytes: int
    documents: int
    tokens: int
    meaning: str
    is_cut: bool

    @property
    def amount(self) -> str:
        if self.is_cut:
            return f"{counted(self.tokens, 'token')} of {counted(self.documents, 'document')}"
        amounts = {"record": self.records, "byte": self.bytes, "document": self.documents, "token": self.tokens}
        return ", ".join(counted(count, noun) for noun, count in amounts.items() if count)


def losses_of(manifest: Manifest) -> list[Loss]:
    """The largest come first. A token file's padding was never data, and is no loss."""
    ledger, by_transform = manifest.ledger, dropped_by_transform(manifest.ledger)
    records, size, documents, tokens = (+account.dropped for account in ledger.accounts.values())
    cuts = {name: ledger.notes[reason.cut_note] for name, reason in REASONS.items() if reason.cut_note}
    documents.update({**cuts, UNSELECTED: ledger.documents.unselected})
    tokens[UNSELECTED] = ledger.tokens.unselected

    def loss(reason: str) -> Loss:
        is_own = 0 < by_transform[reason] == records[reason] + documents[reason]
        words = GIVEN_BY_TRANSFORM if is_own and reason != TRANSFORM else meaning(reason)
        return Loss(reason, records[reason], size[reason], documents[reason], tokens[reason], words, reason in cuts)

    losses = [loss(reason) for reason in records | documents | tokens if reason != PADDING]
    return sorted(losses, key=lambda one: (-one.tokens, -one.documents, -one.bytes, one.reason))
