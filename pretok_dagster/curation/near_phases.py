"""Near copies across phases: which documents are like one that an earlier phase trained on, or held out.

The documents of all the phases are numbered in one catalog, with the mixture's own last, and go through the first half
of the search for near duplicates. Each fate has a search of its own, as a crowded bucket gives a document one match.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from pretok_dagster.curation.buckets import candidates
from pretok_dagster.curation.matches import MatchedPool, checked
from pretok_dagster.curation.near import NearFinder
from pretok_dagster.curation.pools import Pool, documents_of
from pretok_dagster.curation.selected import Selected, count_uses
from pretok_dagster.executor.exchange import Exchange, Partition, Send
from pretok_dagster.store.catalog import Catalog
from pretok_dagster.store.spans import Span

_HELD_OUT, _TRAINED, _OWN = range(3)
"""In place of priorities, so that a match's rank tells what became of it."""


@contextmanager
def near_copies_in(
    phases: Sequence[tuple[Selected, Mapping[str, str]]], catalog: Catalog, own: NearFinder, exchange: Exchange
) -> Iterator[Mapping[int, Partition]]:
    """By the number of a span: a row for each match of a `document`, and whether that match was `trained` on."""
    signed = [*((phase.catalog, signatures) for phase, signatures in phases), (catalog, own.folders)]
    together = Catalog.joined([one for one, _ in signed], exchange.scratch / "with-phases")
    folders = {f"{at}/{source}": path for at, (_, its) in enumerate(signed) for source, path in its.items()}
    finder, first = NearFinder(folders, own.threshold), 0
    with ExitStack() as stack:
        earlier = []
        for phase, _ in phases:
            spans = stack.enter_context(phase.within(together, first).by_span(exchange))
            earlier += [(span, pieces) for span, pieces in spans if pieces]
            first += phase.catalog.documents
        own_pools = _pools(exchange, [_Gather(finder, span, _OWN) for span in together.spans() if span.first >= first])
        matched: list[MatchedPool] = []
        for fate in (_HELD_OUT, _TRAINED) if own_pools else ():
            if pools := _pools(exchange, [_Gather(finder, span, fate, pieces) for span, pieces in earlier]):
                pools += own_pools
                pairs, _ = stack.enter_context(candidates(exchange, pools, own.threshold))
                own_pairs = {number: some for number, some in pairs.items() if together.span(number).first >= first}
                matched += stack.enter_context(checked(exchange, pools, own_pairs, own.threshold))
        sends, costs = [(one, catalog, first) for one in matched], [one.pool.cost for one in matched]
        _, found = stack.enter_context(exchange.partition("Listing", _send_matches, sends, costs, catalog.span_count))
        yield {partition.number: partition for partition in found}


@dataclass(frozen=True)
class _Gather:
    """The documents of a span that had one fate. A span of the mixture's own has no `uses`."""

    finder: NearFinder
    span: Span
    fate: int
    uses: list[Partition] | None = None

    def run(self) -> Pool | None:
        span, is_chosen = self.span, np.ones(len(self.span), bool)
        if self.uses is not None:
            times, splits = count_uses(span, self.uses)
            is_chosen = (times > 0) & (np.where(splits == 0, _TRAINED, _HELD_OUT) == self.fate)
        if not is_chosen.any():
            return None
        fates = np.full(len(span), self.fate)
        return self.finder.pool(span, parts := span.parts(), span.index(parts), is_chosen, fates)


def _pools(exchange: Exchange, tasks: list[_Gather]) -> list[Pool]:
    costs = [task.span.cost for task in tasks]
    return list(filter(None, exchange.executor.map("Reading signatures", _Gather.run, tasks, costs, "")))


def _send_matches(task: tuple[MatchedPool, Catalog, int], send: Send) -> None:
    matched, catalog, first = task
    together, matches = matched.pool.catalog, matched.matches()
    fates = matches.rank // together.documents
    documents = documents_of(together, matched.pool.records().rank[matches.row[fates != _OWN]]) - first
    send(catalog.span_of(documents), pa.table({"document": documents, "trained": fates[fates != _OWN] == _TRAINED}))
