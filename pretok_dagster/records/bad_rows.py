"""Stopping at a faulty record."""

from collections.abc import Iterable

import pyarrow as pa

from pretok_dagster.core.errors import DataError
from pretok_dagster.core.reasons import BAD_ROW
from pretok_dagster.recipe.sources.base import Source
from pretok_dagster.records.limits import TOO_SLOW
from pretok_dagster.store.places import Places


class BadRowFound(DataError):
    def __init__(self, message: str, line: int = 0) -> None:
        super().__init__(message)
        self.line = line


def line_of_fault(fault: object) -> int:
    """To tell the first of a file's bad rows, whichever was met first. Any other fault comes before them."""
    return fault.line if isinstance(fault, BadRowFound) else 0


def refuse_slow_template(drops: Iterable[tuple[int, str, str]], places: Places) -> None:
    """To skip its record would make the result depend on the machine's speed."""
    for line, reason, detail in drops:
        if reason == TOO_SLOW:
            raise BadRowFound(f"{places.of(line)}: {detail}", line)


def refuse_bad_rows(drops: pa.Table, places: Places, source: str, options: Source) -> None:
    """Raise for the first bad row among `drops`, unless the source skips them."""
    reasons = drops["reason"].to_pylist()
    if TOO_SLOW in reasons:
        refuse_slow_template(((one["line"], one["reason"], one["detail"]) for one in drops.to_pylist()), places)
    if options.skips_bad_rows or BAD_ROW not in reasons:
        return
    first = drops.slice(reasons.index(BAD_ROW), 1).to_pylist()[0]
    culprit = "the line or the `transform`" if options.transform else "the line"
    raise bad_row_found(places, first["line"], first["detail"], source, options, culprit)


def bad_row_found(places: Places, line: int, detail: str, source: str, options: Source, culprit: str) -> BadRowFound:
    advice = f', or set `on_bad_row: skip` on source "{source}" to drop and count such rows'
    return BadRowFound(f"{places.of(line)}: {detail}\nFix {culprit}{'' if options.is_eval else advice}.", line)
