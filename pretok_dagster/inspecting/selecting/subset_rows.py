"""A subset's rows are those documents of its source that it takes, counted from 0 in each split."""

from collections.abc import Iterable, Iterator

from pretok_dagster.core.errors import StoreError
from pretok_dagster.core.reasons import SUBSET
from pretok_dagster.inspecting.selecting.samples import chosen, picked, sample_at
from pretok_dagster.inspecting.traced_rows import Row
from pretok_dagster.inspecting.tracing import InRow, LeftOut
from pretok_dagster.loading.views import View


def row_of(view: View, split: str, number: int) -> Row:
    for (row, part), at in picked(chosen(view, split, None, number), 1, None):
        return sample_at(row, part, at).row
    raise no_such_row(view, split, number)


def no_such_row(view: View, split: str, number: int) -> StoreError:
    count = sum(part.count for part in view.parts(split))
    rows = f"Its rows are 0 to {count - 1}." if count else "It is empty."
    return StoreError(f"The split `{split}` of {view.manifest.name!r} has no row {number}. {rows}")


def in_subset(view: View, outcomes: Iterable[InRow | LeftOut]) -> Iterator[InRow | LeftOut]:
    """From what became of a line in the source to what became of it in the subset."""
    row, part = 0, None
    for outcome in outcomes:
        if isinstance(outcome, LeftOut):
            yield outcome
            continue
        if not (part and part.use.split == outcome.split and 0 <= outcome.row - part.first < len(part)):
            row, part = next(one for one in view.numbered(outcome.split) if outcome.row < one[1].first + len(one[1]))
        at = outcome.row - part.first
        if part.verdicts is None or part.is_kept[at]:
            yield outcome._replace(row=row + int(part.is_kept[:at].sum()))
        else:
            yield LeftOut(outcome.source, view.manifest.name, SUBSET, part.verdicts["why"][at].as_py())
