"""A function of the user's as an attribute."""

from __future__ import annotations

import copy
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from pretok_dagster.attributes.annotator import VALUE, Annotator, Batch
from pretok_dagster.attributes.values import column_of
from pretok_dagster.core.errors import DataError
from pretok_dagster.recipe.attributes import Attribute
from pretok_dagster.records.items import Parsed
from pretok_dagster.records.transforms.values import with_lists
from pretok_dagster.records.user_code.functions import UserFunction
from pretok_dagster.records.user_code.program import Program
from pretok_dagster.records.user_code.running import loaded

_STORABLE = (str, int, float, list, dict, type(None))


@dataclass(frozen=True)
class Function(Annotator):
    """Its file stays loaded in a worker, so a model that it loads is loaded once."""

    options: Attribute
    code: Program

    fields = None

    @property
    def program(self) -> Program:  # type: ignore[override]
        return self.code

    @property
    def workers(self) -> int | None:  # type: ignore[override]
        return self.options.workers

    @property
    def key(self) -> str:
        return self.code.key

    def annotate(self, batch: Batch) -> dict[str, pa.Array]:
        size, values = self.options.batch, []
        # What a function prints must not get into the output of `pretok build --json`.
        with redirect_stdout(sys.stderr), loaded(self.code, batch.company) as running:
            function = UserFunction(running, str(self.options.function), self.code.code[0], self.options.args, "args")
            running.note_top_level_done()
            function.require_all_arguments()
            for first in range(0, len(batch.records), size):
                values += _values(function, batch, batch.records[first : first + size])
            if [report := running.watch.report()] != batch.reports[-1:]:
                batch.reports.append(report)
        return {VALUE: column_of(values)}


def _values(function: UserFunction, batch: Batch, records: Sequence[Parsed]) -> list[Any]:
    first, last = (batch.places.of(record.line) for record in (records[0], records[-1]))
    place = first if first == last else f"{first} to {last.line if first.file == last.file else last}"
    try:
        # The records go on to other annotators, and to the tokenizer.
        result = function.call([with_lists(copy.deepcopy(record.fields)) for record in records])
        result = result.tolist() if hasattr(result, "tolist") else result
        values = None if isinstance(result, str | dict) or not hasattr(result, "__iter__") else list(result)
    except (ImportError, MemoryError) as error:
        raise function.cannot_run(error) from None
    except (Exception, SystemExit) as error:  # noqa: BLE001 - the user's code may raise anything
        raise DataError(f"{place}: {function.name} raised {function.describe(error)}") from None
    if values is None or len(values) != len(records):
        got = f"a `{type(result).__name__}`" if values is None else f"{len(values):,} values"
        raise DataError(f"{place}: {function.name} returned {got} for {len(records):,} records. Return one for each.")
    for record, value in zip(records, values, strict=True):
        if not isinstance(value, _STORABLE) and not hasattr(value, "tolist"):
            raise DataError(
                f"{batch.places.of(record.line)}: {function.name} returned a `{type(value).__name__}`. Return a "
                "number, text, true or false, or None."
            )
    return values
