"""From a line of an input file to the rows that hold it, or to the reason that none does."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

from pretok_dagster.core.errors import DataError
from pretok_dagster.core.reasons import REMAINDER, TRUNCATED
from pretok_dagster.core.safe_text import redact, some_of
from pretok_dagster.inspecting.shard_lines import ShardFinder, ShardLines
from pretok_dagster.inspecting.sidecar_entries import entries_from
from pretok_dagster.io.folder import Folder, StoredFile
from pretok_dagster.store.manifest import Manifest
from pretok_dagster.store.output_manifests import MixtureManifest, SubsetManifest, shards_of
from pretok_dagster.store.places import Place
from pretok_dagster.store.sidecars import left_out_files, placement_files
from pretok_dagster.store.versions import folder_of, input_of


class InRow(NamedTuple):
    """`length` tokens from `start` of a document of `whole` tokens, before any cut.

    `whole` is None where an old store did not record it. `cut_to` is what `max_document_tokens` left, if it cut.
    Where one record gave several documents, this is number `sibling`, from 1, of `siblings`.
    """

    source: str
    split: str
    row: int
    start: int
    length: int
    whole: int | None
    sibling: int = 1
    siblings: int = 1
    cut_to: int | None = None


class LeftOut(NamedTuple):
    """`by` is the source or the mixture that left the record out."""

    source: str
    by: str
    reason: str
    detail: str | None


class _Document(NamedTuple):
    """What a `Row` says of a document, without its tokens. One line may start a great many."""

    number: int
    length: int
    uncut: int | None
    sibling: int | None


def sources_of(store: Folder, manifest: Manifest) -> list[Manifest]:
    """Those whose shards hold the documents of a source, an eval, a mixture or its curation."""
    if isinstance(manifest, MixtureManifest):
        return [input_of(store, manifest, name) for name in manifest.details.sources]
    if manifest.kind == "curated":
        names = dict.fromkeys(member.partition(":")[0] for member in manifest.basis.options["sources"])
        wholes = (input_of(store, manifest, name) for name in names)
        roots = dict.fromkeys(one.details.source if isinstance(one, SubsetManifest) else one.subject for one in wholes)
        return [input_of(store, manifest, name) for name in roots]
    return [manifest]


def find_file(store: Folder, manifest: Manifest, written: str, recipe_folder: Path) -> str:
    """The name of the input file that `written` means: that name, a path from here, or the end of only one name."""
    names = ShardFinder(store, sources_of(store, manifest)).files
    written = redact(written)
    if written in names:
        return written
    path = Path(written).resolve()
    same = [name for name in names if Path(name).name == path.name and (recipe_folder / name).resolve() == path]
    found = same[:1] or [name for name in names if name.endswith(f"/{written}")]
    if len(found) > 1:
        raise DataError(f"{written!r} could be any of: {some_of(found)}. Give more of its path.")
    if not found:
        raise DataError(f"{manifest.name!r} was not made from {written!r}. Its files are: {some_of(names)}.")
    return found[0]


def trace_line(
    store: Folder, manifest: Manifest, file: str, line: int, finder: ShardFinder | None = None
) -> Iterator[InRow | LeftOut]:
    """All that became of the records that start on a line. Several sources may read one file."""
    found, nearest, first = False, None, 0
    finder = finder or ShardFinder(store, sources_of(store, manifest))
    for source in finder.sources:
        before_in_split: Counter[str] = Counter()
        for use in shards_of(source):
            if finder.use_of(source.subject, use.split, file) is use:
                shard = ShardLines(store, source.subject, use)
                if own_line := shard.places.line_of(Place(file, line)):
                    for outcome in _outcomes(store, manifest, shard, own_line, first, before_in_split[use.split]):
                        found = True
                        yield outcome
                nearest = nearest or _start_before(shard, Place(file, line))
            first += use.documents
            before_in_split[use.split] += use.documents
    if not found:
        hint = f" The nearest before it starts on line {nearest}." if nearest else ""
        raise DataError(f"No record starts on line {line} of {file}.{hint}")


def _start_before(shard: ShardLines, place: Place) -> int | None:
    if not shard.use.members:
        return shard.start_before(place.line)
    number = shard.places.files.index(place.file) + 1
    return 1 if place.line > 1 and shard.start_before(number + 1) == number else None


def _outcomes(
    store: Folder, manifest: Manifest, shard: ShardLines, line: int, first: int, first_in_split: int
) -> Iterator[InRow | LeftOut]:
    """`first` is the number of the shard's first document among all of the output's sources."""
    source, use = shard.source, shard.use
    for drop in shard.drops(line):
        yield LeftOut(source, source, drop["reason"], drop["detail"])
    if not (documents := [_Document(row.number, row.length, row.uncut, row.sibling) for row in shard.documents(line)]):
        return
    is_one_record = (documents[-1].sibling or 0) == len(documents) - 1

    def in_row(at: int, split: str, row: int, start: int, length: int) -> InRow:
        _, stored, uncut, _ = documents[at]
        among = (at + 1, len(documents)) if is_one_record else (1, 1)
        return InRow(source, split, row, start, length, uncut, *among, stored if uncut and stored < uncut else None)

    if manifest.kind == "source":
        for at, document in enumerate(documents):
            yield in_row(at, use.split, first_in_split + document.number, 0, document.length)
        return

    def entries(sidecars: list[StoredFile]) -> Iterator[dict[str, Any]]:
        for entry in entries_from(folder_of(store, manifest), sidecars, *shard.places.of(line)):
            if (entry["source"], entry["source_split"]) == (source, use.split):
                yield entry

    numbers = range(first + documents[0].number, first + documents[-1].number + 1)
    placed = []
    for entry in entries(placement_files(manifest, numbers)):
        where = entry["split"], entry["row"], entry["start"], entry["length"]
        if "document" in entry or len(documents) == 1:
            placed.append(in_row(entry.get("document", numbers.start) - numbers.start, *where))
        else:  # Store format 1 does not say which of a line's documents a slice is of.
            placed.append(InRow(source, *where, None))
    yield from sorted(placed, key=attrgetter("sibling", "split", "row", "start", "length"))
    for entry in entries(left_out_files(manifest, numbers)):
        # The rows of a document that only lost its end show that already.
        if not (entry["reason"] in (TRUNCATED, REMAINDER) and entry["detail"]):
            yield LeftOut(source, manifest.name, entry["reason"], entry["detail"])
