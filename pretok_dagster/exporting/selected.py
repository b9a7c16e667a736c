"""A mixture's selected documents in its order, gathered from the shards again.

Its rows will not do, as they may have split, padded or packed the documents, and hold nothing but their ids.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from pretok_dagster.core.ledger import Account, Ledger
from pretok_dagster.executor.exchange import Exchange
from pretok_dagster.exporting.job import Job
from pretok_dagster.mixing.rows.gather import Bucket, Gatherer, SpanFacts
from pretok_dagster.mixing.rows.layout import Layout, lay_out
from pretok_dagster.mixing.shuffling.order import read_orders
from pretok_dagster.store.catalog import Catalog
from pretok_dagster.store.manifest import Split
from pretok_dagster.store.output_manifests import shards_of
from pretok_dagster.store.sidecars import selection_files
from pretok_dagster.store.versions import folder_of, input_of


class Selected(NamedTuple):
    """`buckets` has those of each split."""

    catalog: Catalog
    buckets: dict[str, list[Bucket]]
    spans: list[SpanFacts]
    documents: int
    tokens: int

    def ledger(self, written: dict[str, Split]) -> Ledger:
        total = sum(written.values(), Split())
        return Ledger(
            documents=Account(self.documents, out=total.documents), tokens=Account(self.tokens, out=total.tokens)
        )


@contextmanager
def gather_selected(job: Job, details: Sequence[str] = ()) -> Iterator[Selected]:
    """The buckets last as long as the block."""
    store, mixture = job.store, job.mixture
    sources = {name: shards_of(input_of(store, mixture, name)) for name in mixture.details.sources}
    orders = read_orders(job.executor, folder_of(store, mixture), selection_files(mixture))
    documents = sum(order.documents for order in orders.values())
    tokens = sum(order.tokens for order in orders.values())
    with Exchange.open(job.executor, store, job.bucket_tokens) as exchange:
        catalog = Catalog.of(store, exchange.scratch, sources, job.bucket_tokens)
        plans = {split: lay_out(exchange, order, Layout(), catalog.task_documents) for split, order in orders.items()}
        with Gatherer(catalog, exchange, job.bucket_tokens, details=details).gather(plans) as (buckets, spans):
            yield Selected(catalog, buckets, spans, documents, tokens)
