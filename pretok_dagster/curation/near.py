"""Records whose words are nearly those of one that stays.

A pass pairs candidates (`buckets`), checks them (`matches`) and decides who stays (`survivors`). A crowded bucket
leaves most of its pairs unchecked, so those who stayed get another pass among themselves.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pretok_dagster.attributes.likeness.comparing import Signed
from pretok_dagster.core.documents import counting_within
from pretok_dagster.core.reasons import NEAR_DUPLICATE
from pretok_dagster.curation.buckets import candidates
from pretok_dagster.curation.drop_lists import drop_list
from pretok_dagster.curation.matches import checked
from pretok_dagster.curation.pools import Pool, Records, documents_of, ranks_of
from pretok_dagster.curation.survivors import Verdicts, decide
from pretok_dagster.executor.exchange import Exchange, Partition, Send
from pretok_dagster.store.attributes import cached_under, values_of
from pretok_dagster.store.spans import Index, Span, SpanPart

_MOST_PASSES = 5
_IN_WORDS = [f"{hundredths / 100:.2f}" for hundredths in range(101)]


@dataclass(frozen=True)
class NearFinder:
    """`folders` says where in the store's attributes each source's signatures are."""

    folders: Mapping[str, str]
    threshold: float

    def pool(
        self,
        span: Span,
        parts: Sequence[SpanPart],
        index: Index,
        is_chosen: np.ndarray,
        priorities: np.ndarray,
    ) -> Pool | None:
        """Of those of the chosen documents that have words."""
        chosen = np.flatnonzero(is_chosen)
        signed = Signed.from_arrow(values_of(span, parts, cached_under(span.catalog.store, self.folders, span.source)))
        ranks = ranks_of(span.catalog, priorities[chosen], span.first + chosen)
        records = Records(
            ranks,
            index.hash[chosen, 1],
            index.line[chosen].astype(np.int64),
            _record_sizes(span, parts, index)[chosen],
            np.zeros(len(chosen), bool),
        )
        order = np.argsort(ranks, kind="stable")
        order = order[signed.whole.max(axis=1)[chosen[order]] > 0]
        return Pool.write(span, records.take(order), signed.take(chosen[order]))

    @contextmanager
    def drops(self, exchange: Exchange, pools: Sequence[Pool]) -> Iterator[dict[int, list[Partition]]]:
        """Drop lists by the number of their span."""
        lists: dict[int, list[Partition]] = defaultdict(list)
        with ExitStack() as stack:
            for _ in range(_MOST_PASSES):
                if not pools:
                    break
                with (
                    candidates(exchange, pools, self.threshold) as (pairs, is_crowded),
                    checked(exchange, pools, pairs, self.threshold) as matched,
                ):
                    tasks = [(verdicts, is_crowded) for verdicts in decide(exchange, matched)]
                    costs, count = [one.pool.cost for one in matched], pools[0].catalog.span_count
                    listing = exchange.partition("Listing near duplicates", _send_drops, tasks, costs, count)
                    next_pools, by_span = stack.enter_context(listing)
                for partition in by_span:
                    lists[partition.number].append(partition)
                pools = [pool for pool in next_pools if pool] if by_span else []
            yield lists


def _record_sizes(span: Span, parts: Sequence[SpanPart], index: Index) -> np.ndarray:
    """At each record's first document, how many it gave. The last may run on past the span, but not past its part."""
    sibling = index.sibling
    if parts[-1].end > span.end:
        sibling = np.append(sibling, replace(span, first=span.end, end=parts[-1].end).index(parts[-1:]).sibling)
    firsts, sizes = np.flatnonzero(sibling == 0), np.zeros(len(sibling), np.int32)
    sizes[firsts] = np.diff(firsts, append=len(sibling))
    return sizes


def _send_drops(task: tuple[Verdicts, bool], send: Send) -> Pool | None:
    """Gives the pool for another pass, if one is wanted."""
    verdicts, is_crowded = task
    matched, drops = verdicts.matched, verdicts.drops()
    pool, catalog, records = matched.pool, matched.pool.catalog, matched.pool.records()
    if len(drops.row):
        places = catalog.described(documents_of(catalog, drops.rank), drops.line)
        similarities = pa.array(_IN_WORDS).take(np.rint(100 * drops.similarity).astype(np.int64))
        details = pc.binary_join_element_wise("nearly the same as ", places, " (similarity ", similarities, ").", "")
        sizes = records.documents[drops.row]
        each = np.repeat(np.arange(len(sizes)), sizes)
        documents = documents_of(catalog, records.rank[drops.row])[each] + counting_within(sizes)
        send(catalog.span_of(documents), drop_list(documents, NEAR_DUPLICATE, details.take(each)))
    if not is_crowded:
        return None

    must_stay, goes_on = records.must_stay.copy(), np.zeros(pool.size, bool)
    for watched, _ in matched.watched():
        must_stay[records.rank.searchsorted(watched)] = True
    goes_on[matched.paired_rows()] = True
    goes_on[drops.row] = False
    return Pool.write(pool.span, records._replace(must_stay=must_stay).take(goes_on), pool.signatures().take(goes_on))
