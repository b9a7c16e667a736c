"""Which member of a mixture each document belongs to."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pretok_dagster.core.errors import DataError
from pretok_dagster.core.safe_text import printable
from pretok_dagster.io.folder import Folder
from pretok_dagster.recipe.mixtures import EVERY_GROUP, Member
from pretok_dagster.store.attributes import values_of, verdicts_folder
from pretok_dagster.store.spans import Index, Span

VERDICTS = pa.schema(
    {"line": pa.int64(), "content": pa.uint64(), "kept": pa.bool_(), "why": pa.string(), "group": pa.string()}
)
"""What a subset says of each record of its source. It has `group` only if it, or a subset above it, has `group_by`."""


class _Whole(NamedTuple):
    """A source or a subset, within one span. `group` counts into `groups`."""

    name: str
    is_kept: np.ndarray
    group: np.ndarray
    groups: list[str | None]
    why: pa.ChunkedArray | None


@dataclass(frozen=True)
class Members:
    """Those that are `idle` have no weight, and their documents count for nothing. `subsets` has their versions."""

    members: Sequence[Member] = ()
    idle: Sequence[int] = ()
    subsets: Mapping[str, Folder] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.members)

    def of(self, span: Span, index: Index) -> np.ndarray:
        """Each document's place among the members. For one that is in none, the place after the last."""
        found = np.full(len(span), len(self), np.int32)
        for whole in self._wholes(span, index):
            numbers = {member.group: at for at, member in enumerate(self.members) if member.whole == whole.name}
            ungrouped = numbers.get(None, len(self))
            unlisted = numbers.get(EVERY_GROUP, ungrouped)
            by_group = [ungrouped if group is None else numbers.get(group, unlisted) for group in whole.groups]
            own = np.where(whole.is_kept, np.array(by_group, np.int32)[whole.group], np.int32(len(self)))
            is_taken = self.is_used(found)
            if len(shared := np.flatnonzero(is_taken & self.is_used(own))):
                raise self._overlap(span, index, shared[:1], found, own)
            found = np.where(is_taken | (own == len(self)), found, own)
        return found

    def is_used(self, numbers: np.ndarray) -> np.ndarray:
        return ~np.isin(numbers, [*self.idle, len(self)])

    def groups(self, span: Span, index: Index) -> dict[str, list[str]]:
        """Those that the span has, of each source or subset that the members take groups of."""
        if not (grouped := {member.whole for member in self.members if member.group is not None}):
            return {}
        return {
            whole.name: [
                group for at in np.unique(whole.group[whole.is_kept]) if (group := whole.groups[at]) is not None
            ]
            for whole in self._wholes(span, index)
            if whole.name in grouped
        }

    def outside_subsets(self, span: Span, index: Index) -> tuple[np.ndarray, pa.Array | None]:
        """The documents that every subset leaves out, and what each has against them."""
        wholes = list(self._wholes(span, index)) if self.subsets else []
        if not wholes or not len(outside := np.flatnonzero(~np.any([whole.is_kept for whole in wholes], axis=0))):
            return np.empty(0, np.int64), None
        said = [whole.why.take(outside) for whole in wholes if whole.why is not None]
        # Subsets of one parent repeat what it has against a record.
        for at in reversed(range(1, len(said))):
            said[at] = pc.if_else(pc.equal(said[at], said[at - 1]), None, said[at])
        return outside, pc.binary_join_element_wise(*said, " ", null_handling="skip").combine_chunks()

    def _wholes(self, span: Span, index: Index) -> Iterator[_Whole]:
        for name in dict.fromkeys(member.whole for member in self.members if member.source == span.source):
            if name not in self.subsets:
                yield _Whole(name, np.ones(len(span), bool), index.group, index.groups, None)
                continue
            table, group, groups = self._verdicts(span, self.subsets[name]), index.group, index.groups
            if "group" in table.column_names:
                coded = table["group"].combine_chunks().dictionary_encode()
                group, groups = coded.indices.fill_null(-1).to_numpy(), [*coded.dictionary.to_pylist(), None]
            yield _Whole(name, table["kept"].to_numpy(), group, groups, table["why"])

    @staticmethod
    def _verdicts(span: Span, subset: Folder) -> pa.Table:
        return values_of(span, span.parts(), lambda part, file: verdicts_folder(subset, part.split, file))

    def _overlap(self, span: Span, index: Index, at: np.ndarray, *numbers: np.ndarray) -> DataError:
        first, second = (self.members[some[at[0]]].name for some in numbers)
        place = span.catalog.described(span.first + at, index.line[at])[0].as_py()
        return DataError(
            printable(
                f"{first!r} and {second!r} share records, such as {place}, which would be trained on twice. Make their "
                "`where` keys rule each other out. To repeat documents, use weights and `max_repeats`."
            )
        )
