"""One record through a source's functions."""

from __future__ import annotations

import copy
import inspect
import json
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from pretok_dagster.core.errors import BadRow, Drop, Dropped, RecipeError
from pretok_dagster.core.keys import key_of
from pretok_dagster.core.reasons import RESERVED, TRANSFORM
from pretok_dagster.core.safe_text import printable, quote, redact
from pretok_dagster.reading.padding import without_padding
from pretok_dagster.reading.records import Fields, Record
from pretok_dagster.recipe.model import suggest
from pretok_dagster.recipe.sources.base import Source
from pretok_dagster.records.transforms.values import origin_of, removed_fields, to_json, with_lists
from pretok_dagster.records.user_code.code import Code
from pretok_dagster.records.user_code.importing import UserPackage
from pretok_dagster.records.user_code.mentions import strings_in
from pretok_dagster.records.user_code.present import Present
from pretok_dagster.records.user_code.program import Program, listed_inputs
from pretok_dagster.records.user_code.project import Project
from pretok_dagster.records.user_code.running import Loaded

_METHOD_VERSION = 3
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
    """Of one source or eval. The program has the code of each of `options.transform`. Making one runs nothing."""

    options: Source = field(repr=False)
    program: Program

    @classmethod
    def read(
        cls, options: Source, recipe_folder: Path, outputs: Sequence[Path] = (), data: Sequence[Path] = ()
    ) -> Transform:
        code = [Code.read(recipe_folder, written.rpartition(":")[0]) for written in options.transform]
        functions = [
            [one.entry, written.rpartition(":")[2], one.checksums]
            for written, one in zip(options.transform, code, strict=True)
        ]
        reading = [options.encoding, options.delimiter, options.max_document_bytes]
        key = key_of(
            [_METHOD_VERSION, functions, sorted(options.transform_args.items()), options.transform_files, reading]
        )
        named = re.findall(r"\$\{(\w+)", json.dumps(options.settings().get("transform_args")))
        variables = {name: os.environ[name] for name in named if name in os.environ}
        project = Project(recipe_folder, outputs, data, variables)
        listed = listed_inputs(Present(project), options.transform_files, "transform_files")
        return cls(options, Program(key[:16], project, code, list(strings_in(options.transform_args)), listed))

    @property
    def key(self) -> str:
        """Of all that decides a file's records besides what the functions read. No tokenizer or kind enters it."""
        return self.program.key

    @property
    def checksums(self) -> dict[str, str]:
        """Of each file of code, by the name that messages give it."""
        return {code.shown(path): checksum for code in self.program.code for path, checksum in code.checksums.items()}


class _Function(NamedTuple):
    name: str
    package: UserPackage
    call: Callable[[Fields], Any]
    arguments: list[str]


class Caller:
    """Runs the user's files as it is made. `reasons` collects those of their drops."""

    def __init__(self, options: Source, loaded: Loaded, reasons: set[str]) -> None:
        self._options = options
        self._loaded = loaded
        self._functions = list(map(self._load, options.transform, loaded.program.code))
        loaded.note_top_level_done()
        self._reasons = reasons
        self._has_split = False
        for name in options.transform_args:
            if not any(name in function.arguments for function in self._functions):
                functions = ", ".join(options.transform)
                raise RecipeError(f"`transform_args` has {quote(name)}, which is no parameter of {functions}.")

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

    def _call(self, function: _Function, fields: Fields) -> list[Fields | Dropped]:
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
            # No fault of the record's, so it is neither skipped nor stored.
            raise self._cannot_run(function.name, function.package, error) from None
        except (Exception, SystemExit) as error:  # noqa: BLE001 - the user's code may raise anything
            return [FunctionFailed(f"{function.name} raised {function.package.describe(error, self._safe)}")]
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
        name, most = self._functions[-1].name, self._options.max_document_bytes
        try:
            data = to_json(fields)
        except BadRow as fault:
            return FunctionFailed(self._safe(f"{name} returned {fault}"))
        if len(data) > most:
            return FunctionFailed(f"{name} returned {len(data):,} bytes, more than `max_document_bytes` ({most:,}).")
        return data

    def _load(self, written: str, code: Code) -> _Function:
        package, name = self._loaded.package(code), written.rpartition(":")[2]
        try:
            module = package.entry()
        except (Exception, SystemExit) as error:  # noqa: BLE001 - the user's code may raise anything
            raise self._cannot_run(written, package, error) from None
        function = getattr(module, name, None)
        if not callable(function):
            own = [key for key, value in vars(module).items() if inspect.isfunction(value) and not key.startswith("_")]
            raise RecipeError(f"{code.shown(code.entry)} has no function `{name}`. {suggest(name, own) if own else ''}")
        taken = _arguments_for(written, function, self._options.transform_args)
        return _Function(written, package, partial(function, **copy.deepcopy(taken)), list(taken))

    def _cannot_run(self, name: str, package: UserPackage, error: BaseException) -> RecipeError:
        advice = ""
        if isinstance(error, ModuleNotFoundError):
            advice = (
                "\nInstall it where pretok and its workers run. Name a module of your own in an `import` statement."
            )
        return RecipeError(f"{name} cannot run: {package.describe(error, self._safe)}{advice}")

    def _safe(self, text: str) -> str:
        """For all text that comes from the user's code, and before it is cut short."""
        return printable(redact(self._loaded.without_secrets(text)))


def _arguments_for(written: str, function: Callable[..., Any], arguments: dict[str, Any]) -> dict[str, Any]:
    """Those that it has parameters for."""
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):
        return arguments
    if not any(parameter.kind == parameter.VAR_KEYWORD for parameter in signature.parameters.values()):
        arguments = {name: value for name, value in arguments.items() if name in signature.parameters}
    try:
        signature.bind({}, **arguments)
    except TypeError as error:
        raise RecipeError(f"{written} cannot be called with a record and `transform_args`: {error}.") from None
    return arguments
