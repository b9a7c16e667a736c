"""One record through a source's functions."""

from __future__ import annotations

import copy
import inspect
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pretok_dagster.core.errors import BadRow, Drop, Dropped, RecipeError
from pretok_dagster.core.reasons import RESERVED, TRANSFORM
from pretok_dagster.core.safe_text import printable, quote
from pretok_dagster.reading.padding import without_padding
from pretok_dagster.reading.records import Fields, Record
from pretok_dagster.recipe.sources.base import Source
from pretok_dagster.recipe.sources.built_in_transforms import PARAMETERS
from pretok_dagster.records.transforms.built_in.fields import REVISION, BuiltIn
from pretok_dagster.records.transforms.values import origin_of, removed_fields, to_json, with_lists
from pretok_dagster.records.user_code.functions import UserFunction
from pretok_dagster.records.user_code.program import Program
from pretok_dagster.records.user_code.project import Project
from pretok_dagster.records.user_code.running import Loaded

_MOST_REASONS = 200


class FunctionFailed(BadRow):
    """The function raised, or returned what is no record."""


Outcome = bytes | Dropped
"""A record as JSON, or why there is none."""


class Result(NamedTuple):
    """What became of one record: at least one outcome.

    `origin` is its hash, if a function gave a list or yielded. `removed` has the fields that a piece no longer has.
    """

    outcomes: list[Outcome]
    origin: int | None = None
    removed: Sequence[str] = ()


@dataclass(frozen=True)
class Transform:
    """Of one source or eval. The program has the code of `options.user_functions`. Making one runs nothing."""

    options: Source = field(repr=False)
    program: Program

    @classmethod
    def read(cls, options: Source, project: Project) -> Transform:
        typed = options.settings().get("transform_args")
        reading: list[object] = [options.encoding, options.delimiter, options.max_document_bytes]
        functions, files = options.user_functions, options.transform_files
        if functions != options.transform:
            order = [name not in functions and name for name in options.transform]
            reading.append([REVISION, order, options.text_field])
        return cls(options, Program.read(project, functions, options.transform_args, typed, files, reading))

    @property
    def key(self) -> str:
        """Of all that decides a file's records besides what the functions read. No tokenizer or kind enters it."""
        return self.program.key


class Caller:
    """Runs the user's files as it is made. `reasons` collects those of their drops."""

    def __init__(self, options: Source, loaded: Loaded, reasons: set[str]) -> None:
        self._options = options
        code = dict(zip(options.user_functions, loaded.program.code, strict=True))
        self._functions = [
            UserFunction(loaded, name, code[name], options.transform_args, "transform_args")
            if name in code
            else BuiltIn(name, options)
            for name in options.transform
        ]
        loaded.note_top_level_done()
        own = [function for function in self._functions if isinstance(function, UserFunction)]
        if own:
            built_in = {key for name in options.transform for key in PARAMETERS.get(name, ())}
            own[0].require_all_arguments(own[1:], taken_elsewhere=built_in)
        self._safe: Callable[[str], str] = own[0].safe if own else printable
        self._reasons = reasons
        self._has_split = False

    @property
    def changes(self) -> Counter[str]:
        """What the built-in transforms have changed so far, by `TRANSFORM:WHAT`."""
        changes: Counter[str] = Counter()
        for function in self._functions:
            if isinstance(function, BuiltIn):
                changes.update({f"{function.name}:{what}": count for what, count in function.changes.items()})
        return changes

    def apply(self, record: Record, is_text_file: bool = False) -> Result:
        if isinstance(record.fields, Dropped):
            return Result([record.fields])
        # A copy, as a function may change the record in place.
        before, self._has_split = without_padding(record.fields), False
        pieces: list[Fields | Dropped] = [with_lists(record.fields)]
        for function in self._functions:
            pieces = [
                made
                for piece in pieces
                for made in ([piece] if isinstance(piece, Dropped) else self._call(function, piece))
            ]
        outcomes = [piece if isinstance(piece, Dropped) else self._stored(piece) for piece in pieces]
        removed = removed_fields(before, [piece for piece in pieces if not isinstance(piece, Dropped)])
        return Result(outcomes, origin_of(before, is_text_file) if self._has_split else None, removed)

    def _call(self, function: UserFunction | BuiltIn, fields: Fields) -> list[Fields | Dropped]:
        if isinstance(function, BuiltIn):
            try:
                return [function.apply(fields)]
            except BadRow as fault:
                return [BadRow(self._safe(f"{function.name} cannot edit it: {fault}"))]
        try:
            result = function.call(fields)
            if isinstance(result, list | tuple | Iterator):
                self._has_split = True
                # Each is copied as it comes: a function may yield one dict again and again, with other text in it.
                results = [copy.deepcopy(one) if isinstance(one, Mapping) else one for one in result] or [None]
            else:
                results = [result]
        except Drop as drop:
            results = [drop]
        except (ImportError, MemoryError) as error:
            raise function.cannot_run(error) from None
        except (Exception, SystemExit) as error:  # noqa: BLE001 - the user's code may raise anything
            return [FunctionFailed(f"{function.name} raised {function.describe(error)}")]
        return [self._piece(function.name, result) for result in results]

    def _piece(self, name: str, result: Any) -> Fields | Dropped:
        if isinstance(result, Mapping):
            return dict(result)
        if result is None:
            return Dropped(TRANSFORM, f"{name} returned no record.")
        if isinstance(result, Drop):
            detail = (
                f"{name} dropped it: {self._safe(result.detail)[:1000]}" if result.detail else f"{name} dropped it."
            )
            return Dropped(self._reason(name, result), detail)
        if inspect.iscoroutine(result):
            result.close()
            raise RecipeError(f"{name} is `async`. Call it from a plain function, with `asyncio.run`.")
        shown = self._safe(repr(result))
        shown = shown if len(shown) <= 80 else shown[:80] + "…"
        return FunctionFailed(f"{name} returned {shown}; expected a dict, a list of dicts, or None.")

    def _reason(self, name: str, drop: Drop) -> str:
        reason = " ".join(self._safe(drop.reason).split())[:100] or TRANSFORM
        self._reasons.add(reason)
        if len(self._reasons) > _MOST_REASONS:
            raise RecipeError(
                f"{name} gave more than {_MOST_REASONS} different reasons, such as {quote(reason)}, and the ledger "
                'counts each. Put what varies second: `Drop("too_short", f"{words} words")`.'
            )
        return f"{TRANSFORM}:{reason}" if reason in RESERVED else reason

    def _stored(self, fields: Fields) -> Outcome:
        name, most = self._functions[-1].name if self._functions else "reading", self._options.max_document_bytes
        try:
            data = to_json(fields)
        except BadRow as fault:
            return FunctionFailed(self._safe(f"{name} returned {fault}"))
        if len(data) > most:
            return FunctionFailed(f"{name} returned {len(data):,} bytes, more than `max_document_bytes` ({most:,}).")
        return data
