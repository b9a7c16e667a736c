"""Searching all that some versions keep of their records: shards, transformed records and attributes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pretok_dagster.building.workspace import Workspace
from pretok_dagster.core.documents import offsets_of
from pretok_dagster.core.errors import StoreError
from pretok_dagster.io.folder import Folder
from pretok_dagster.records.matching import Wanted
from pretok_dagster.store.manifest import Manifest
from pretok_dagster.store.output_manifests import records_of, shards_of
from pretok_dagster.store.records import RECORDS_MANIFEST, FileRecords, RecordsUse
from pretok_dagster.store.shards import SHARDS, ShardUse, load_shard
from pretok_dagster.store.versions import TOKENIZER, input_of
from pretok_dagster.takedown.part_search import Hit, Lines, PartSearch, RecordsSearch, ShardSearch, ValuesSearch
from pretok_dagster.tokenizing.stored_tokenizer import StoredTokenizer

_PLAIN_KINDS = ("text", "pile")


def path_of(use: ShardUse | RecordsUse) -> str:
    """Of its folder, from the store."""
    return f"{use.top if isinstance(use, RecordsUse) else SHARDS}/{use.key}"


def uses_of(manifest: Manifest) -> list[ShardUse | RecordsUse]:
    return [*shards_of(manifest), *records_of(manifest)]


class Clues:
    """The lines that are known to match, by the content of their file. A file that was `read` has an entry."""

    def __init__(self, recipe: str) -> None:
        self._recipe = recipe
        self._lines: dict[str, dict[str, dict[int, frozenset[str]]]] = defaultdict(dict)
        self.read: set[str] = set()

    def add_file(self, source: str, content: str, lines: Collection[int]) -> None:
        self.read.add(content)
        self._lines[content].setdefault(source, {}).update(dict.fromkeys(lines, frozenset[str]()))

    def add_hits(self, manifest: Manifest, content: str, hits: Sequence[Hit]) -> None:
        """A field belongs to the whole record, and so tells of every version's documents from that line."""
        for hit in (hit for hit in hits if hit.by_field):
            self._lines[content].setdefault(self._owner(manifest), {})[hit.line] = hit.by_field

    def lines(self, manifest: Manifest, content: str) -> Lines:
        """Those of its own source, where that has the file. Two sources may read different fields of one."""
        by_source = self._lines.get(content, {})
        if (owner := self._owner(manifest)) in by_source:
            return dict(by_source[owner])
        return {line: entries for lines in by_source.values() for line, entries in lines.items()}

    def _owner(self, manifest: Manifest) -> str:
        return manifest.subject if manifest.recipe == self._recipe else f"{manifest.recipe}/{manifest.subject}"


class Found(NamedTuple):
    """Each is by the path of a folder. `files` has those that its manifest lists."""

    hits: dict[str, list[Hit]]
    files: dict[str, set[str]]
    unreadable: dict[str, StoreError]


class StoreSearch:
    """A folder that several of `versions` share is searched once, as a part of the first of them.

    `hashes` are the content hashes of records that are known to match. A search that `trusts_files` does not decode
    the plain texts of a file that was read and has no match.
    """

    def __init__(
        self,
        workspace: Workspace,
        wanted: Wanted,
        versions: Sequence[Manifest],
        clues: Clues,
        hashes: Collection[bytes] = (),
        trusts_files: bool = False,
    ) -> None:
        self._workspace, self._store = workspace, workspace.store
        self._wanted, self._versions, self._clues, self._trusts_files = wanted, versions, clues, trusts_files
        self._hashes = _first_words(hashes)
        self._contents: dict[str, str] = {}
        self.found = Found({}, {}, {})

    def in_records_and_shards(self) -> Found:
        """Fields come first, since they tell which documents to look for."""
        fields = self._wanted.matcher.fields
        of_fields = [one for one in self._versions if one.kind == "attribute" and _field_of(one) in fields]
        self._search("Searching records", [one for one in self._versions if one.kind == "records"], self._of_records)
        self._search("Searching fields", of_fields, self._of_values)
        with_shards = sorted(filter(shards_of, self._versions), key=lambda one: one.tokenizer or "")
        self._search("Searching shards", with_shards, self._of_shard)
        return self.found

    def in_attributes(self) -> Found:
        """After the shards, whose documents tell which rows to look for."""
        contents = [hit.content for hits in self.found.hits.values() for hit in hits if hit.content]
        self._hashes = np.union1d(self._hashes, _first_words(contents))
        self._search(
            "Searching attributes", [one for one in self._versions if one.kind == "attribute"], self._of_values
        )
        return self.found

    def _search(
        self,
        label: str,
        versions: Sequence[Manifest],
        tasks_of: Callable[[Manifest, str], Iterator[tuple[PartSearch, int]]],
    ) -> None:
        owners: dict[str, Manifest] = {}
        for manifest in versions:
            for use in uses_of(manifest):
                owners.setdefault(path_of(use), manifest)

        def listed(path: str) -> list[tuple[str, PartSearch, int]]:
            try:
                return [(path, task, size) for task, size in tasks_of(owners[path], path)]
            except StoreError as fault:
                self.found.unreadable[path] = fault
                return []

        tasks = [task for some in self._store.for_each(listed, owners) for task in some]
        searches, sizes = (task for _, task, _ in tasks), [size for _, _, size in tasks]
        results = self._workspace.executor.in_order(label, PartSearch.run, searches, sizes, "bytes")
        for (path, _, _), result in zip(tasks, results, strict=True):
            if isinstance(result, StoreError):
                self.found.unreadable[path] = result
            elif result:
                self.found.hits.setdefault(path, []).extend(result)
                if not shards_of(owners[path]):
                    self._clues.add_hits(owners[path], self._contents[path], result)

    def _opened(self, path: str) -> tuple[Folder, FileRecords]:
        stored = FileRecords.load(folder := self._store / path, RECORDS_MANIFEST)
        self._contents[path], self.found.files[path] = stored.content, {file.path for file in stored.files}
        return folder, stored

    def _of_records(self, manifest: Manifest, path: str) -> Iterator[tuple[PartSearch, int]]:
        folder, stored = self._opened(path)
        lines = self._clues.lines(manifest, stored.content)
        return ((RecordsSearch(folder, self._wanted, lines, self._hashes, file), file.size) for file in stored.files)

    def _of_values(self, manifest: Manifest, path: str) -> Iterator[tuple[PartSearch, int]]:
        """Values do not say which lines were blocked, so of a current version only their hashes can tell."""
        folder, stored = self._opened(path)
        lines = {} if manifest.listed else self._clues.lines(manifest, stored.content)
        search = folder, self._wanted, lines, self._hashes
        return ((ValuesSearch(*search, file, _field_of(manifest)), file.size) for file in stored.files)

    def _of_shard(self, manifest: Manifest, path: str) -> Iterator[tuple[PartSearch, int]]:
        store, options = self._store, manifest.basis.options
        shard = load_shard(store, path.removeprefix(f"{SHARDS}/"))
        self.found.files[path] = {file.path for file in shard.files}
        tokenizer = self._workspace.once(
            f"tokenizer behind {manifest.path}", lambda: StoredTokenizer.of(store, input_of(store, manifest, TOKENIZER))
        )
        is_plain = options["kind"] in _PLAIN_KINDS and "transform" not in manifest.basis.settings
        lines_suffice = self._trusts_files and is_plain and shard.content in self._clues.read
        search = store / path, self._wanted, self._clues.lines(manifest, shard.content), self._hashes
        firsts = offsets_of([part.ledger.documents.out for part in shard.parts]).tolist()
        for part, first in zip(shard.parts, firsts, strict=False):
            size = part.index.size if lines_suffice else part.documents.size
            yield ShardSearch(*search, part, first, options, tokenizer, lines_suffice), size


def _field_of(attribute: Manifest) -> str:
    """The path of the record's field that it is, or nothing."""
    options = attribute.basis.options
    return options["field"] if options.keys() == {"field"} else ""


def _first_words(hashes: Collection[bytes]) -> np.ndarray:
    return np.frombuffer(b"".join(hashes), "<u8")[::2].copy()
