"""What a mixture records of its pairs or its feedback: their lengths, and how many are good and bad."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from pretok_dagster.core import histogram
from pretok_dagster.core.documents import Documents
from pretok_dagster.core.families import LABEL, Family
from pretok_dagster.core.preference import part_lengths
from pretok_dagster.store.output_manifests import Histograms, Replies


@dataclass
class ReplyCounts:
    """`lengths`, `tokens` and `longer` are as in `Replies`."""

    lengths: dict[str, np.ndarray] = field(default_factory=dict)
    tokens: Counter[str] = field(default_factory=Counter)
    longer: Counter[str] = field(default_factory=Counter)

    @classmethod
    def of(cls, documents: Documents, family: Family) -> ReplyCounts:
        prompt, first, second = part_lengths(documents).T
        series, longer = {"prompt": prompt}, {}
        if family == "preference":
            series |= {"chosen": first, "rejected": second}
            longer = {"chosen": int((first > second).sum()), "rejected": int((first < second).sum())}
        else:
            is_good = documents.details[LABEL].to_numpy()
            series |= {"label true": first[is_good], "label false": first[~is_good]}
        return cls(
            {
                name: np.bincount(histogram.bin_of(lengths), minlength=histogram.BINS)
                for name, lengths in series.items()
            },
            Counter({name: int(lengths.sum()) for name, lengths in series.items()}),
            Counter(longer),
        )

    def add(self, other: ReplyCounts) -> None:
        for name, counts in other.lengths.items():
            self.lengths[name] = self.lengths.get(name, 0) + counts
        self.tokens.update(other.tokens)
        self.longer.update(other.longer)

    def stored(self) -> Replies | None:
        if not self.lengths:
            return None
        edges, counts = histogram.trimmed(self.lengths)
        return Replies(lengths=Histograms(edges=edges, counts=counts), tokens=self.tokens, longer=self.longer)
