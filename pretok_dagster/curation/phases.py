"""What earlier phases did with each document: how often they trained on it, and whether they held it out.

Content decides, not place, so a document is known again in another source, after its file has moved, or under another
tokenizer. Passes go by both words of the hash. Sides go by its second word, by the record that a piece was split from,
by the prompt or the wording where the kinds differ, and under `dedup: near` by near copies too.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from pretok_dagster.core.families import FAMILY_COLUMNS
from pretok_dagster.curation.first_rows import grouped
from pretok_dagster.curation.selected import Selected, count_uses
from pretok_dagster.curation.use_counts import SpanUseCounts, UseCounts
from pretok_dagster.executor.exchange import Exchange, Partition, Send, key_range
from pretok_dagster.io.folder import Folder
from pretok_dagster.records.content import key_of_text
from pretok_dagster.store.catalog import Catalog
from pretok_dagster.store.spans import Index, Span

_OWN = -1
"""In place of the number of a phase: a document of the mixture that is being curated."""

_CONTENT, _ORIGIN, _OTHER_KIND = range(3)
"""What a key stands for."""

_FATES = ("trained", "moved", "held")


class Sides(NamedTuple):
    """For each document of a span: whether an earlier phase had its record in `train`, moved it from there to
    `validation`, or held it out in another way. A piece follows the record that it was split from, so the last two say
    what became of its own copies as well."""

    trained: np.ndarray
    moved: np.ndarray
    held: np.ndarray
    ever_trained: np.ndarray
    ever_held: np.ndarray


@dataclass(frozen=True)
class EarlierSides:
    """Travels to workers. Its scratch folder has a file for each span."""

    folder: Folder

    def write(self, span: Span, sides: Sides) -> None:
        self.folder.write(span.name, np.packbits(sides).tobytes())

    def read(self, span: Span) -> Sides:
        bits = np.unpackbits(np.frombuffer(self.folder.read(span.name), np.uint8), count=len(Sides._fields) * len(span))
        return Sides(*bits.view(bool).reshape(-1, len(span)))


def look_back(
    catalog: Catalog,
    kinds: Mapping[str, str],
    exchange: Exchange,
    phases: Sequence[Selected],
    near: Mapping[int, Partition],
    folder: Folder,
) -> tuple[EarlierSides, UseCounts]:
    """`kinds` has that of each source, and `near` each span's near copies in the phases. UseCounts go into `folder`."""
    label, spans, sides = "Comparing with earlier phases", catalog.spans(), EarlierSides(exchange.scratch / "sides")
    count = catalog.partitions_for(catalog.documents + sum(phase.catalog.documents for phase in phases))
    own_kinds, earlier_kinds = set(kinds.values()), {kind for phase in phases for kind in phase.kinds.values()}
    with ExitStack() as stack:
        tasks = [_SendKeys(span, _OWN, [], count, kinds[span.source], earlier_kinds) for span in spans]
        for number, phase in enumerate(phases):
            tasks += [
                _SendKeys(span, number, pieces, count, phase.kinds[span.source], own_kinds)
                for span, pieces in stack.enter_context(phase.by_span(exchange))
                if pieces
            ]
        costs = [task.span.cost for task in tasks]
        _, by_hash = stack.enter_context(exchange.partition(label, _SendKeys.run, tasks, costs, count))

        joins = ((catalog, partition.divided(exchange.task_bytes)) for partition in by_hash)
        sizes = [partition.size for partition in by_hash]
        _, by_span = stack.enter_context(exchange.partition(label, _send_matches, joins, sizes, len(spans)))

        matches = {partition.number: partition for partition in by_span}
        writes = ((span, matches.get(at), near.get(at), sides, folder) for at, span in enumerate(spans))
        written = exchange.executor.in_order(label, _write, writes, [span.cost for span in spans], "")
        return sides, UseCounts.joined(folder, written)


@dataclass(frozen=True)
class _SendKeys:
    """`other_kinds` are those of the documents that the span's will meet."""

    span: Span
    phase: int
    uses: list[Partition]
    partitions: int
    kind: str
    other_kinds: set[str]

    def run(self, send: Send) -> None:
        index, (times, split) = self.span.index(), count_uses(self.span, self.uses)
        is_sent = times > 0 if self.phase != _OWN else np.ones(len(times), bool)
        columns = {
            "high": index.hash[:, 0] + index.sibling.astype(np.uint64),
            "phase": np.full(len(times), self.phase, np.int16),
            "document": np.arange(self.span.first, self.span.end),
            "times": np.where(split == 0, times, 0),
            "moved": (split != 0) & (index.split == 0),
            "held": index.split != 0,
        }
        for role, keys, salt in self._keys(index):
            if (chosen := is_sent & (keys != 0)).any():
                table = pa.table({**columns, "low": keys ^ np.uint64(salt), "role": np.full(len(keys), role, np.int8)})
                table = table.filter(chosen)
                send(key_range(table["low"].to_numpy(), self.partitions), table)

    def _keys(self, index: Index) -> Iterator[tuple[int, np.ndarray, int]]:
        """Each with a salt that names the earlier kind, so that it meets only the documents of that kind."""
        yield _CONTENT, index.hash[:, 1], 0
        yield _ORIGIN, index.origin, 0
        others = self.other_kinds - {self.kind}
        by_prompt = others if self.kind in FAMILY_COLUMNS else others & FAMILY_COLUMNS.keys()
        known_by = [("wording", index.wording, others), ("prompt", index.prompt, by_prompt)]
        for name, keys, kinds in (*known_by, ("prompt", index.opening, by_prompt)):
            for earlier in sorted({kind if self.phase == _OWN else self.kind for kind in kinds}):
                yield _OTHER_KIND, keys, key_of_text(f"{name} {earlier}")


def _send_matches(task: tuple[Catalog, list[Partition]], send: Send) -> None:
    """One content may have more copies than a worker can hold, so the earlier phases are summed up first.

    Copies within one phase are the data's own, and no further pass over it: the most used one counts.
    """
    catalog, pieces = task
    known: list[pa.Table] = []
    for table in map(Partition.read, pieces):
        earlier = table.filter(table["phase"].to_numpy() != _OWN).select(["high", "low", "phase", "times", *_FATES[1:]])
        table = pa.concat_tables([*known, earlier])
        known = [grouped(table, ["high", "low", "phase"], times="max", moved="any", held="any")]
    passes = grouped(known[0], ["high", "low"], times="sum")
    sides = grouped(known[0], ["low"], times="max", moved="any", held="any").rename_columns({"times": "trained"})
    for table in map(Partition.read, pieces):
        own = table.filter(table["phase"].to_numpy() == _OWN).select(["document", "role", "high", "low"])
        found = own.join(sides, "low", join_type="inner", use_threads=False)
        found = found.join(passes, ["high", "low"], use_threads=False).select(["document", "role", "times", *_FATES])
        send(catalog.span_of(found["document"].to_numpy()), found)


def _write(task: tuple[Span, Partition | None, Partition | None, EarlierSides, Folder]) -> SpanUseCounts:
    span, matches, near, earlier, folder = task
    times = np.zeros(len(span), np.int64)
    of_origin, of_any = np.zeros((2, len(_FATES), len(span)), bool)
    if matches:
        table = matches.read()
        documents, roles = table["document"].to_numpy() - span.first, table["role"].to_numpy()
        times[documents[roles == _CONTENT]] = table["times"].fill_null(0).to_numpy()[roles == _CONTENT]
        for at, has_fate in enumerate(table[name].to_numpy() > 0 for name in _FATES):
            of_any[at, documents[has_fate]] = True
            of_origin[at, documents[has_fate & (roles == _ORIGIN)]] = True
    trained, moved, held = of_any
    if near:
        table = near.read()
        documents, was_trained = table["document"].to_numpy() - span.first, table["trained"].to_numpy()
        trained[documents[was_trained]] = True
        # A near copy does not join `validation`, which would then differ from the earlier phase's.
        held[documents[~was_trained]] |= ~moved[documents[~was_trained]]
    of_record = np.where(span.index().origin != 0, of_origin, of_any) if matches or near else of_any
    earlier.write(span, Sides(of_record[0], of_record[1], of_record[2], trained, moved | held))
    return SpanUseCounts.write(folder, span, times)
