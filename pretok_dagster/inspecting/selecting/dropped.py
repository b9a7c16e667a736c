"""What went for one reason, for `pretok show --dropped`."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow.compute as pc

from pretok_dagster.building.inventory import open_raw
from pretok_dagster.building.workspace import Workspace
from pretok_dagster.core.errors import DataError, PretokError
from pretok_dagster.core.reasons import BLOCKED, DOCUMENTS_CUT, MAX_DOCUMENT_TOKENS, TRUNCATED
from pretok_dagster.core.safe_text import printable, quote
from pretok_dagster.inspecting.figures import losses_of
from pretok_dagster.inspecting.selecting.samples import picked, values_at
from pretok_dagster.inspecting.shard_lines import ShardFinder
from pretok_dagster.inspecting.traced_rows import Row
from pretok_dagster.inspecting.tracing import sources_of
from pretok_dagster.io.folder import Folder, StoredFile
from pretok_dagster.loading.views import View
from pretok_dagster.recipe.formats import FILE_FORMATS
from pretok_dagster.records.items import ItemReader
from pretok_dagster.records.stripes import read_options
from pretok_dagster.store.cuts import uncut_lengths
from pretok_dagster.store.manifest import Manifest
from pretok_dagster.store.output_manifests import EvalManifest, entries_of, shards_of
from pretok_dagster.store.places import Place, Places
from pretok_dagster.store.raw import raw_name
from pretok_dagster.store.shards import ShardUse, load_shard, read_index, shard_folder
from pretok_dagster.store.sidecars import batches, left_out_files
from pretok_dagster.store.versions import folder_of, input_of


class Gone(NamedTuple):
    """What was tokenized has `documents`. What was not has the `fields` of its raw record, if its file is unchanged."""

    place: Place
    detail: str | None
    documents: list[Row]
    values: dict[str, str | None]
    fields: dict[str, str]


class _Finder(Protocol):
    def __call__(self, at: int) -> Gone: ...


def require_reason(store: Folder, manifest: Manifest, reason: str, *more: str) -> None:
    known = [*more, *(loss.reason for one in (manifest, *sources_of(store, manifest)) for loss in losses_of(one))]
    if reason not in known:
        others = f"The reasons there are: {', '.join(dict.fromkeys(known))}." if known else "Nor for any other reason."
        raise DataError(printable(f"Nothing was left out as {quote(reason)}. {others}"))


def dropped(
    workspace: Workspace, manifest: Manifest, reason: str, split: str | None, count: int, seed: int | None
) -> Iterator[Gone]:
    """Of a source, an eval, or a mixture and its sources. `split` is that of the input files."""
    search = _Search(workspace, manifest, reason, split)
    found = (find(at) for find, at in picked(search.candidates(), count, seed))
    # What was taken down is shown by its place alone.
    return (Gone(one.place, one.detail, [], {}, {}) for one in found) if reason == BLOCKED else found


class _Search:
    def __init__(self, workspace: Workspace, manifest: Manifest, reason: str, split: str | None) -> None:
        self._workspace, self._store, self._manifest = workspace, workspace.store, manifest
        self._reason, self._split = reason, split
        self._finder = ShardFinder(self._store, sources_of(self._store, manifest))

    def candidates(self) -> Iterator[tuple[_Finder, np.ndarray]]:
        for source in filter(self._has_reason, self._finder.sources):
            for use in shards_of(source):
                yield from self._in_shard(source, use) if self._split in (None, use.split) else ()
        if self._manifest.kind == "mixture" and self._has_reason(self._manifest):
            for file in left_out_files(self._manifest):
                for number, batch in enumerate(batches(folder_of(self._store, self._manifest), file)):
                    is_wanted = pc.equal(batch["reason"], self._reason)
                    if self._split:
                        is_wanted = pc.and_(is_wanted, pc.equal(batch["source_split"], self._split))
                    yield partial(self._listed, file, number), np.flatnonzero(is_wanted)

    def _has_reason(self, manifest: Manifest) -> bool:
        return any(loss.reason == self._reason for loss in losses_of(manifest))

    def _in_shard(self, source: Manifest, use: ShardUse) -> Iterator[tuple[_Finder, np.ndarray]]:
        shard = load_shard(self._store, use.key)
        places, cut = Places(use.file, shard.paths), partial(self._cut, source, use)
        for part in shard.parts:
            if part.drops and (part.ledger.records.dropped + part.ledger.documents.dropped)[self._reason]:
                reasons = shard_folder(self._store, use.key).read_table(part.drops)["reason"]
                yield (
                    partial(self._record, source, use, places, part.drops),
                    np.flatnonzero(pc.equal(reasons, self._reason)),
                )
            if self._reason == MAX_DOCUMENT_TOKENS and part.ledger.notes[DOCUMENTS_CUT]:
                index = read_index(self._store, use.key, part)
                yield partial(cut, places), index["line"].to_numpy()[index["length"].to_numpy() < uncut_lengths(index)]
            if self._reason == TRUNCATED and isinstance(source, EvalManifest):
                index = read_index(self._store, use.key, part)
                is_long = index["length"].to_numpy() > source.details.sequence_len
                yield partial(cut, places), index["line"].to_numpy()[is_long]

    def _cut(self, source: Manifest, use: ShardUse, places: Places, at: int) -> Gone:
        return self._tokenized(source, use, places.of(at), None)

    def _listed(self, file: StoredFile, number: int, at: int) -> Gone:
        batch = next(islice(batches(folder_of(self._store, self._manifest), file), number, None))
        [entry] = batch.slice(at, 1).to_pylist()
        source = next(one for one in self._finder.sources if one.subject == entry["source"])
        use = self._finder.use_of(entry["source"], entry["source_split"], entry["file"])
        assert use
        return self._tokenized(source, use, Place(entry["file"], entry["line"]), entry["detail"])

    def _tokenized(self, source: Manifest, use: ShardUse, place: Place, detail: str | None) -> Gone:
        """The lists do not tell which of a line's documents it was, so it has the first few."""
        documents, values = list(islice(self._finder.documents(source.subject, place), 3)), {}
        if len(documents) == 1 and (view := View.of(self._store, source)).attributes:
            parts = (part for part in view.parts(use.split) if part.use == use)
            at = documents[0].number
            for part in parts:
                if at < len(part):
                    values = values_at(part, at)
                    break
                at -= len(part)
        return Gone(place, detail, documents, values, {})

    def _record(self, source: Manifest, use: ShardUse, places: Places, drops: StoredFile, at: int) -> Gone:
        [entry] = shard_folder(self._store, use.key).read_table(drops).slice(at, 1).to_pylist()
        fields = {}
        with suppress(PretokError, KeyError):  # The file, or the source, may be gone.
            fields = self._raw_fields(source, use, entry["line"])
        texts = {
            name: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
            for name, value in fields.items()
        }
        return Gone(places.of(entry["line"]), entry["detail"], [], {}, texts)

    def _raw_fields(self, source: Manifest, use: ShardUse, line: int) -> dict[str, Any]:
        """Those before any transform, if the line has just one record."""
        options, listed = self._workspace.recipe.source(source.subject), raw_name(source.subject)
        entries = entries_of(input_of(self._store, source, listed))
        entry = next(one for one in entries if (one.split, one.name) == (use.split, use.file))
        stripe, found = open_raw(self._workspace, source.subject, entry), []
        columns = None if options.transform or FILE_FORMATS[entry.format].is_columnar else ItemReader(options).columns
        for block in stripe.blocks(read_options(options, stripe.block_bytes, columns)):
            records = list(block.records())
            found += [record.fields for record in records if record.line == line]
            if records and records[-1].line > line:
                break
        return found[0] if len(found) == 1 and isinstance(found[0], dict) else {}
