"""Drops the documents that hold an eval's text."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pretok_dagster.attributes.overlap.scanning import OVERLAP
from pretok_dagster.core.reasons import CONTAMINATED
from pretok_dagster.curation.drop_lists import drop_list
from pretok_dagster.store.attributes import cached_under, values_of
from pretok_dagster.store.spans import Span, SpanPart


@dataclass(frozen=True)
class Overlaps:
    """`folders` has, for each eval and then each source, where in the store's attributes its overlaps are."""

    folders: Mapping[str, Mapping[str, str]]

    def drop_lists(self, span: Span, parts: list[SpanPart]) -> list[pa.Table]:
        """One for each eval."""
        lists = []
        for name, folders in self.folders.items():
            found = values_of(span, parts, cached_under(span.catalog.store, folders, span.source))[OVERLAP]
            documents = span.first + np.flatnonzero(found.is_valid().to_numpy())
            lists.append(drop_list(documents, CONTAMINATED, pc.binary_join_element_wise(name, found.drop_null(), ", ")))
        return lists
