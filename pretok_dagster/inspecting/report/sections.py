"""All that the page says of one source, eval or mixture."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import pandas as pd

from pretok_dagster.core.families import family_of
from pretok_dagster.inspecting.decoding import Decoder, Run, summary
from pretok_dagster.inspecting.drops import Drops, drops_of
from pretok_dagster.inspecting.figures import Figures, figures_of, percent
from pretok_dagster.inspecting.flow import flows
from pretok_dagster.inspecting.origins import originals, phases_before, tokenizer_used
from pretok_dagster.inspecting.plots import flow_plot, lengths_plot, replies_plot, shares_plot
from pretok_dagster.inspecting.report.freshness import Freshness
from pretok_dagster.inspecting.report.history import Difference, difference
from pretok_dagster.inspecting.report.lengths import Lengths, SourceLengths, count_lengths, histograms, statistics
from pretok_dagster.inspecting.report.replies import reply_balance, reply_table
from pretok_dagster.inspecting.selecting.distributions import attribute_plot
from pretok_dagster.inspecting.traced_rows import choose_split, read_rows
from pretok_dagster.inspecting.tracing import sources_of
from pretok_dagster.io.folder import Folder
from pretok_dagster.loading.views import View, attributes_behind
from pretok_dagster.steps.paperwork import parts_of
from pretok_dagster.store.manifest import Manifest
from pretok_dagster.store.output_manifests import (
    MixtureDetails,
    MixtureManifest,
    Replies,
    RowsManifest,
    SubsetManifest,
    TokenizerManifest,
    shards_of,
)
from pretok_dagster.store.versions import lineage

_SAMPLE_ROWS = 3
_SPLIT_COLUMNS = {"rows": "Rows", "documents": "Documents", "tokens": "Tokens", "trained_tokens": "Trained tokens"}
_MEMBER_COLUMNS = {
    "documents": "Documents",
    "tokens": "Tokens",
    "trained_tokens": "Trained tokens",
    "passes": "Passes",
    "earlier_passes": "Earlier passes",
    "unused": "Unused",
}


@dataclass(frozen=True)
class Section:
    store: Folder
    manifest: Manifest
    freshness: Freshness
    subsets: Sequence[SubsetManifest] = ()

    @cached_property
    def sources(self) -> list[Manifest]:
        return sources_of(self.store, self.manifest)

    @property
    def files(self) -> int:
        return sum(use.file_count for source in self.sources for use in shards_of(source))

    @cached_property
    def figures(self) -> Figures:
        return figures_of(self.manifest, self.sources)

    @cached_property
    def tokenizer(self) -> TokenizerManifest:
        return tokenizer_used(self.store, self.manifest)

    @cached_property
    def phases(self) -> list[Manifest]:
        return phases_before(self.store, self.manifest)

    @property
    def original(self) -> Manifest | None:
        """The mixture under its `same_documents_as`."""
        return next(iter(originals(self.store, self.manifest)), None)

    @property
    def sequence_len(self) -> int | None:
        return self.manifest.details.sequence_len if isinstance(self.manifest, RowsManifest) else None

    def splits(self) -> pd.DataFrame:
        table = pd.DataFrame.from_dict({name: dict(split) for name, split in self.manifest.splits.items()}, "index")
        return table.rename(columns=_SPLIT_COLUMNS)

    def flow_plots(self) -> list[str]:
        sources = self.sources if self.manifest.kind == "mixture" else []
        return [flow_plot(unit, stages) for unit, stages in flows(self.manifest, sources).items()]

    @property
    def _mixture(self) -> MixtureDetails:
        return self.manifest.of_kind(MixtureManifest).details

    def shares_plot(self) -> str:
        return shares_plot(self._mixture.members, self._mixture.weight_by)

    def members(self) -> pd.DataFrame:
        table = pd.DataFrame(map(dict, self._mixture.members)).set_index("name").dropna(axis="columns", how="all")
        if not table["earlier_passes"].any():
            del table["earlier_passes"]
        if "unused" in table:
            table["unused"] = table["unused"].map(percent, na_action="ignore").fillna("-")
        return table.filter(_MEMBER_COLUMNS).rename(columns=_MEMBER_COLUMNS)

    def origins(self) -> pd.DataFrame:
        parts = parts_of(self.manifest, lineage(self.store, self.manifest))
        return pd.DataFrame(parts, columns=["name", "Tokens", "Origin", "Licence"]).set_index("name")

    def lengths_plot(self) -> str:
        key, limit = self._limit
        return lengths_plot(*histograms(self._lengths), limit, limit_key=key)

    def length_statistics(self) -> pd.DataFrame:
        return statistics(self._lengths, self._limit[1])

    @property
    def replies(self) -> Replies | None:
        """Of a mixture of pairs or of feedback."""
        return self._mixture.replies if self.manifest.kind == "mixture" else None

    def reply_lengths(self) -> tuple[str, str, pd.DataFrame]:
        """A sentence, a plot and a table."""
        assert self.replies
        return reply_balance(self.replies), replies_plot(self.replies), reply_table(self.replies)

    @property
    def holds_pairs(self) -> bool:
        return family_of(self.manifest.columns) == "preference"

    def attribute_plots(self) -> list[str]:
        """Those of a source, each with the thresholds of its subsets."""
        is_source = self.manifest.kind == "source"
        attributes = attributes_behind(self.store, self.manifest, self.manifest).values() if is_source else ()
        return [attribute_plot(self.store, attribute, self.subsets) for attribute in attributes]

    def subset_table(self) -> pd.DataFrame:
        rows = {
            one.name: {
                "Of": one.basis.options["source"],
                "Where": ", ".join(one.basis.options.get("where", {})),
                "Percentiles at": one.details.described_thresholds,
                "Records": one.rows,
                "Share": percent(one.rows / max(1, one.ledger.records.taken_in)),
            }
            for one in self.subsets
        }
        return pd.DataFrame.from_dict(rows, "index")

    def drops(self) -> list[Drops]:
        return drops_of(self.store, self.manifest)

    def sample_rows(self) -> list[tuple[str, str, list[Run]]]:
        """Each as its title, its summary and its runs."""
        split, decoder = choose_split(self.manifest), Decoder.of(self.store, self.manifest, 160, 24)
        rows = islice(read_rows(self.store, self.manifest, split), _SAMPLE_ROWS)
        return [(f"Row {row.number} of {split}", summary(row), list(decoder.runs(row))) for row in rows]

    def difference(self) -> Difference | None:
        return difference(self.store, self.manifest)

    @property
    def unrecorded_cuts(self) -> int:
        return sum(lengths.unrecorded for lengths in self._source_lengths.values())

    @property
    def _limit(self) -> tuple[str, int | None]:
        """The key that limits the length of its documents, and that key's value."""
        if self.manifest.kind == "source":
            return "max_document_tokens", self.manifest.basis.options.get("max_document_tokens")
        return "sequence_len", self.sequence_len

    @cached_property
    def _source_lengths(self) -> dict[str, SourceLengths]:
        members = [member.name for member in self._mixture.members] if self.manifest.kind == "mixture" else []
        sources, found = {source.subject: source for source in self.sources}, {}
        for whole in dict.fromkeys([name.partition(":")[0] for name in members] or sources):
            groups = [name.partition(":")[2] for name in members if name.startswith(f"{whole}:")]
            manifest = sources.get(whole) or lineage(self.store, self.manifest)[whole]
            source = sources[manifest.details.source] if isinstance(manifest, SubsetManifest) else manifest
            found[whole] = count_lengths(View(self.store, manifest, source, {}), groups)
        return found

    @cached_property
    def _lengths(self) -> dict[str, Lengths]:
        """A mixture's are by member, and any other's by split."""
        if self.manifest.kind != "mixture":
            return {
                split: lengths for (split, _), lengths in self._source_lengths[self.manifest.subject].counts.items()
            }
        members: dict[str, Lengths] = {member.name: Counter() for member in self._mixture.members}
        for source, found in self._source_lengths.items():
            for (_, group), lengths in found.counts.items():
                members.get(source if group is None else f"{source}:{group}", Counter()).update(lengths)
        return members
