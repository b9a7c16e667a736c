"""Ledgers as the stages that documents or tokens go through."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from pretok_dagster.core.ledger import Account, Ledger
from pretok_dagster.core.reasons import ABOVE_HEADER, BAD_ROW, NO_PAGE, REMAINDER, TAKE, UNSELECTED
from pretok_dagster.store.manifest import Manifest
from pretok_dagster.store.records import FAILED_CALLS, dropped_by_transform

_MOST_REASONS = 15


class Stage(NamedTuple):
    """A `total` is all that there is at this point; the others change it by `amount`."""

    label: str
    amount: int
    kind: Literal["total", "added", "dropped", "unselected"]


def flows(manifest: Manifest, sources: Sequence[Manifest] = ()) -> dict[str, list[Stage]]:
    """Of documents and of tokens. With its `sources`, a mixture's flow starts at their files."""
    ledgers = [manifest.ledger]
    if sources:
        ledgers.insert(0, Ledger.sum(source.ledger for source in sources))
    documents = [ledger.documents for ledger in ledgers]
    last = "in shards" if manifest.kind == "source" else "in rows"
    before: list[Stage] = []
    if manifest.kind == "mixture" and not sources:
        starts = "in the sources", "in the sources"
    else:
        before, records = _transform_stages(ledgers[0])
        documents.insert(0, records)
        starts = "after transform" if before else "records read", "as encoded"
    return {
        "Documents": [*before, *_stages(documents, starts[0], last, bool(sources))],
        "Tokens": list(_stages([ledger.tokens for ledger in ledgers], starts[1], last, bool(sources))),
    }


def _transform_stages(ledger: Ledger) -> tuple[list[Stage], Account]:
    """And what is left of the account of records. There are no stages if no transform changed their number."""
    records, dropped = ledger.records, dropped_by_transform(ledger)
    dropped[BAD_ROW] = ledger.notes[FAILED_CALLS]
    if not (dropped.total() or records.added.total()):
        return [], records
    unseen = {reason: records.dropped[reason] for reason in (ABOVE_HEADER, TAKE, *NO_PAGE)}
    changes = [*((reason, -count) for reason, count in unseen.items()), ("split off", records.added.total())]
    ranked = sorted(dropped.items(), key=lambda item: (-item[1], item[0]))
    changes += [(reason, -count) for reason, count in ranked[:_MOST_REASONS]]
    changes.append(("other reasons", -sum(count for _, count in ranked[_MOST_REASONS:])))
    stages = [Stage(label, count, "added" if count > 0 else "dropped") for label, count in changes if count]
    dropped.update(unseen)
    left = Account(records.taken_in + sum(stage.amount for stage in stages), dropped=records.dropped - dropped)
    return [Stage("records read", records.taken_in, "total"), *stages], left


def _stages(accounts: list[Account], first: str, last: str, through_sources: bool) -> Iterator[Stage]:
    yield Stage(first, accounts[0].taken_in, "total")
    for account in accounts:
        if through_sources and account is accounts[-1]:
            yield Stage("in the sources", account.taken_in, "total")
        dropped = (+account.dropped).most_common()
        # In the order of the work: ends are added before anything is cut, repeats after curation.
        added = [Stage(reason, count, "added") for reason, count in account.added.items() if count]
        yield from (stage for stage in added if stage.label != "repeats")
        yield from (Stage(reason, -count, "dropped") for reason, count in dropped if reason != REMAINDER)
        if account.unselected:
            yield Stage(UNSELECTED, -account.unselected, "unselected")
        yield from (stage for stage in added if stage.label == "repeats")
        yield from (Stage(reason, -count, "dropped") for reason, count in dropped if reason == REMAINDER)
    yield Stage(last, accounts[-1].out, "total")
