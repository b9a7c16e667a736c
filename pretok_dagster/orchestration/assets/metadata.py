"""What the UI shows of something that was built. Users' text goes into text and table entries, or a fenced preview."""

from collections.abc import Mapping
from typing import Any

import dagster as dg

from pretok_dagster.attributes.annotating import NO_VALUE
from pretok_dagster.core.safe_text import printable
from pretok_dagster.inspecting.drops import Example, own_drops
from pretok_dagster.inspecting.figures import figures_of, losses_of, percent
from pretok_dagster.inspecting.origins import phases_before, pinned, tokenizer_used
from pretok_dagster.inspecting.plots import images_markdown, plots_markdown
from pretok_dagster.inspecting.preview import preview_markdown
from pretok_dagster.inspecting.selecting.distributions import attribute_plot, subset_plots
from pretok_dagster.inspecting.tracing import sources_of
from pretok_dagster.io.folder import Folder
from pretok_dagster.store.manifest import Manifest
from pretok_dagster.store.output_manifests import (
    AttributeManifest,
    CuratedManifest,
    MixtureManifest,
    RawManifest,
    RecordsManifest,
    SubsetManifest,
    TokenizerManifest,
    branches_of,
)
from pretok_dagster.store.records import changed_by_transform
from pretok_dagster.store.shards import ShardUse

Metadata = dict[str, Any]
_MOST_OF_A_DETAIL, _MOST_OF_A_TEXT = 160, 60
"""In characters. The UI gives a table's cells little room."""


def manifest_metadata(store: Folder, manifest: Manifest, last: dg.EventLogEntry | None) -> Metadata:
    """Dagster plots each number over time. `last` is the asset's previous materialization."""
    metadata: Metadata = {"version": manifest.version, "path": dg.MetadataValue.path(manifest.path)}
    if isinstance(manifest, TokenizerManifest):
        metadata |= {"name": manifest.details.tokenizer.name, "vocab_size": manifest.details.tokenizer.vocab_size}
    if isinstance(manifest, RawManifest):
        entries = manifest.entries
        metadata |= {"files": sum(one.file_count for one in entries), "bytes": sum(one.size for one in entries)}
    if isinstance(manifest, RecordsManifest):
        records = manifest.ledger.records
        metadata |= {
            "transform": printable(", ".join(manifest.basis.options.get("transform", ["none"]))),
            "records_read": records.taken_in,
            "split_off": records.added.total(),
            "dagster/row_count": records.out,
        }
        metadata |= {f"{name}: {what}": count for name, what, count in changed_by_transform(manifest.ledger)}
    if isinstance(manifest, AttributeManifest):
        metadata |= {"dagster/row_count": manifest.ledger.records.out, "without_value": manifest.ledger.notes[NO_VALUE]}
    if isinstance(manifest, SubsetManifest):
        metadata |= {"records_read": manifest.ledger.records.taken_in, "dagster/row_count": manifest.ledger.records.out}
        metadata |= {"thresholds": printable(said)} if (said := manifest.details.described_thresholds) else {}
    if isinstance(manifest, CuratedManifest):
        metadata |= {"documents": manifest.ledger.documents.out, "tokens": manifest.ledger.tokens.out}
    if manifest.splits:
        metadata |= _counts(manifest)
    if manifest.splits or manifest.kind in ("records", "curated"):
        metadata["dropped"] = figures_of(manifest).dropped
    known = _known_samples(manifest, last)
    if isinstance(manifest, AttributeManifest | SubsetManifest):
        metadata["values_plot"] = known.get("values_plot") or _values_plot(store, manifest)
    if manifest.kind in ("source", "eval", "mixture"):
        metadata |= _shares_left_out(store, manifest) | _origins(store, manifest)
        metadata["preview"] = known.get("preview") or dg.MetadataValue.md(preview_markdown(store, manifest))
        metadata |= {f"{title}_plot": dg.MetadataValue.md(plot) for title, plot in plots_markdown(manifest).items()}
    if isinstance(manifest, MixtureManifest):
        metadata["shares"] = _table([dict(member) for member in manifest.details.members])
    if manifest.warnings:
        metadata["warnings"] = printable("\n".join(manifest.warnings))
    if manifest.kind != "subset" and (losses := losses_of(manifest)):
        metadata["drops"] = _table(
            [{"reason": one.reason, "amount": one.amount, "meaning": one.meaning} for one in losses]
        )
        if examples := known.get("drop_examples") or _drop_examples(store, manifest):
            metadata["drop_examples"] = examples
    return metadata


def shard_metadata(use: ShardUse) -> Metadata:
    return {
        "file": printable(use.file),
        **({"files": use.members} if use.members else {}),
        "dagster/partition_row_count": use.documents,
        "tokens": use.tokens,
        "trained_tokens": use.trained,
        "engine": use.engine,
    }


def _known_samples(manifest: Manifest, last: dg.EventLogEntry | None) -> Mapping[str, Any]:
    """What was shown of this version before, so that a rerun with nothing to do loads no tokenizer and reads no row."""
    shown = last.asset_materialization.metadata if last and last.asset_materialization else {}
    return shown if shown.get("version") == dg.MetadataValue.text(manifest.version) else {}


def _values_plot(store: Folder, manifest: AttributeManifest | SubsetManifest) -> dg.MarkdownMetadataValue:
    """An attribute comes before its subsets, so their thresholds are on their own pages."""
    drawn = subset_plots(store, manifest) if isinstance(manifest, SubsetManifest) else [attribute_plot(store, manifest)]
    return dg.MetadataValue.md(images_markdown("values", drawn))


def _counts(manifest: Manifest) -> Metadata:
    figures = figures_of(manifest)
    return {
        "dagster/row_count": figures.rows,
        "rows": figures.rows,
        "tokens": figures.tokens,
        "trained_tokens": figures.trained_tokens,
        "splits": _table([{"split": name, **dict(split)} for name, split in manifest.splits.items()]),
    }


def _origins(store: Folder, manifest: Manifest) -> Metadata:
    origins = {"tokenizer": printable(tokenizer_used(store, manifest).details.tokenizer.name)}
    if phases := phases_before(store, manifest):
        origins["after"] = ", ".join(map(pinned, phases))
    if branches := branches_of(manifest):
        origins["branches_after"] = "; ".join(map(str, branches))
    return origins


def _shares_left_out(store: Folder, manifest: Manifest) -> Metadata:
    figures = figures_of(manifest, sources_of(store, manifest))
    return {
        **({"dropped_by_sources": figures.dropped_by_sources} if manifest.kind == "mixture" else {}),
        "bytes_left_out": percent(figures.bytes_left_out),
        "tokens_left_out": percent(figures.tokens_left_out),
    }


def _drop_examples(store: Folder, manifest: Manifest) -> dg.MetadataValue[Any] | None:
    rows = [
        {
            "reason": drops.reason,
            **example.place._asdict(),
            "detail": _start(example.detail or "", _MOST_OF_A_DETAIL),
            "text": _start(_text_of(example), _MOST_OF_A_TEXT),
        }
        for drops in own_drops(store, manifest)
        for example in drops.examples
    ]
    return _table(rows) if rows else None


def _text_of(example: Example) -> str:
    pieces = (piece for run in example.runs if run.kind != "part" for piece in run.pieces)
    return "".join("…" if piece.kind == "note" else piece.text for piece in pieces)


def _start(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}…"


def _table(rows: list[dict[str, Any]]) -> dg.TableMetadataValue:
    def cell(value: Any) -> Any:
        if isinstance(value, float):
            return round(value, 4)
        return printable(value) if isinstance(value, str) else value

    return dg.MetadataValue.table(
        [dg.TableRecord({name: cell(value) for name, value in row.items()}) for row in rows],
        dg.TableSchema([dg.TableColumn(name) for name in rows[0]]),
    )
