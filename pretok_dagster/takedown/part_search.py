"""What a worker does: searching one part of a shard, of a transform's records or of an attribute."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

import jiter
import numpy as np
import pyarrow as pa

from pretok_dagster.attributes.annotator import VALUE
from pretok_dagster.core.documents import Documents
from pretok_dagster.core.errors import StoreError
from pretok_dagster.core.reasons import BLOCKED
from pretok_dagster.io.folder import Folder, StoredFile
from pretok_dagster.records.matching import Wanted
from pretok_dagster.store.shards import Part
from pretok_dagster.tokenizing.encoder import Flat
from pretok_dagster.tokenizing.stored_tokenizer import StoredTokenizer
from pretok_dagster.tokenizing.token_texts import TokenSearch

Lines = Mapping[int, frozenset[str]]
"""The lines of a file whose records are known to match, each with the entries that a stored field of it matched."""


class Hit(NamedTuple):
    """Something that is stored of the record on a line. `by_field` has the entries that a stored field matched.

    A shard's document has its number in the shard, and its content hash. What a drop's detail quotes has neither.
    """

    line: int
    by_field: frozenset[str] = frozenset()
    document: int | None = None
    content: bytes | None = None


@dataclass(frozen=True)
class PartSearch(ABC):
    """`hashes` has the first word of the content hash of each record that is known to match."""

    folder: Folder
    wanted: Wanted
    lines: Lines
    hashes: np.ndarray = field(repr=False)

    def run(self) -> list[Hit] | StoreError:
        try:
            return self._hits()
        except StoreError as fault:
            return fault

    @abstractmethod
    def _hits(self) -> list[Hit]: ...

    def _in_drops(self, drops: pa.Table, blocked: set[int]) -> list[Hit]:
        """A detail may quote a field, or the text round a fault."""
        quoted_in = self.wanted.matcher.quoted_in
        return [
            Hit(line)
            for line, detail in zip(drops["line"].to_pylist(), drops["detail"].to_pylist(), strict=True)
            if detail and ((line in self.lines and line not in blocked) or quoted_in(detail))
        ]


def _blocked_lines(drops: pa.Table) -> set[int]:
    """Whatever else starts on such a line is another record."""
    lines, reasons = drops["line"].to_pylist(), drops["reason"].to_pylist()
    return {line for line, reason in zip(lines, reasons, strict=True) if reason == BLOCKED}


@dataclass(frozen=True)
class RecordsSearch(PartSearch):
    file: StoredFile

    def _hits(self) -> list[Hit]:
        table, matcher = self.folder.read_table(self.file), self.wanted.matcher
        hits = self._in_drops(table, blocked := _blocked_lines(table))
        for line, data in zip(table["line"].to_pylist(), table["fields"].to_pylist(), strict=True):
            if data is not None:
                fields = jiter.from_json(data, cache_mode="keys")
                if (line in self.lines and line not in blocked) or matcher.in_record(fields):
                    hits.append(Hit(line, frozenset(matcher.in_fields(fields))))
        return hits


@dataclass(frozen=True)
class ValuesSearch(PartSearch):
    """`path` is that of the field which the attribute is, if it is one."""

    file: StoredFile
    path: str

    def _hits(self) -> list[Hit]:
        table, matcher, hits = self.folder.read_table(self.file), self.wanted.matcher, []
        is_known = np.isin(table["content"].to_numpy(), self.hashes).tolist()
        lines = table["line"].to_pylist()
        for line, value, known in zip(lines, table[VALUE].to_pylist(), is_known, strict=True):
            by_field = frozenset(matcher.in_field(self.path, value))
            is_alone = line in self.lines and lines.count(line) == 1
            if known or by_field or is_alone or (isinstance(value, str) and matcher.phrases.within(value)):
                hits.append(Hit(line, by_field))
        return hits


@dataclass(frozen=True)
class ShardSearch(PartSearch):
    """`first` is the number of the part's first document, and `options` are those of its source.

    With `lines_suffice`, its documents have only text that was searched in their file.
    """

    part: Part
    first: int
    options: Mapping[str, Any]
    tokenizer: StoredTokenizer
    lines_suffice: bool

    def _hits(self) -> list[Hit]:
        index, hits, blocked = self.folder.read_table(self.part.index), [], set()
        lines = index["line"].to_numpy()
        dropped = np.empty(0, np.int64)
        if self.part.drops:
            drops = self.folder.read_table(self.part.drops)
            hits, dropped = self._in_drops(drops, blocked := _blocked_lines(drops)), drops["line"].to_numpy()
        is_on_line = np.isin(lines, list(self.lines.keys() - blocked))
        if not len(index) or (self.lines_suffice and not np.isin(lines, list(self.lines)).any()):
            return hits

        documents = Documents.from_arrow(self.folder.read_table(self.part.documents))
        is_first = index["sibling"].to_numpy() == 0 if "sibling" in index.column_names else np.ones(len(index), bool)
        contents = index["hash"].to_pylist()
        is_hit = np.isin(np.frombuffer(b"".join(contents), "<u8")[::2], self.hashes)
        is_hit[self._by_text(documents, np.flatnonzero(is_first))] = True
        by_field = self._by_kept_fields(documents, index)
        is_hit[list(by_field)] = True
        if not self.part.ledger.records.added.total():
            # Where several records start on a line, and one is seen to match, the others are innocent.
            starts, counts = np.unique(np.append(lines[is_first], dropped), return_counts=True)
            is_on_line &= ~np.isin(lines, np.intersect1d(starts[counts > 1], lines[is_hit]))
        records = np.cumsum(is_first)
        for at in np.flatnonzero(np.isin(records, records[is_hit | is_on_line])).tolist():
            if documents.ids[documents.offsets[at] : documents.offsets[at + 1]].any():  # A purge leaves zeros.
                entries = by_field.get(at) or self.lines.get(int(lines[at]), frozenset())
                hits.append(Hit(int(lines[at]), entries, self.first + at, contents[at]))
        return hits

    def _by_text(self, documents: Documents, firsts: np.ndarray) -> np.ndarray:
        if not self.wanted.matcher.texts:
            return firsts[:0]
        search, texts = _token_search(self.tokenizer, self.wanted), Flat(documents.ids, documents.offsets)
        if not (fim := self.options.get("fim")):
            return np.array(search.holders(texts), np.int64)
        records = (range(first, end) for first, end in pairwise([*firsts.tolist(), len(documents)]))
        whole = [np.concatenate([search.in_own_order(texts.at(at), fim) for at in its]) for its in records]
        return firsts[search.holders(Flat.join(whole))]

    def _by_kept_fields(self, documents: Documents, index: pa.Table) -> dict[int, frozenset[str]]:
        """The documents that match, each with the entries that do so by its fields."""
        matcher, paths, found = self.wanted.matcher, self.options.get("keep_fields", {}), {}
        if not (paths or "group_by" in self.options):
            return {}
        rows = zip(documents.details["kept"].to_pylist(), index["group"].to_pylist(), strict=True)
        for at, (kept, group) in enumerate(rows):
            values = [*((paths.get(name, name), text) for name, text in kept or ())]
            values.append((self.options.get("group_by"), group))
            by_field = frozenset(key for path, text in values if text for key in matcher.in_field(path, text))
            if by_field or any(matcher.phrases.within(text) for _, text in values if text):
                found[at] = by_field
        return found


_searches: dict[tuple[str, Wanted], TokenSearch] = {}


def _token_search(tokenizer: StoredTokenizer, wanted: Wanted) -> TokenSearch:
    """A worker keeps the last, as its tasks come tokenizer by tokenizer."""
    if not (search := _searches.get(key := (tokenizer.tokenizer.identity, wanted))):
        _searches.clear()
        search = _searches[key] = TokenSearch(tokenizer, wanted.matcher.texts)
    return search
