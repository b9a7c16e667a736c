"""One record through a source's functions."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from pretok_dagster.core.errors import BAD_ROW, OVERLONG, TAKE, TRANSFORM, BadRow, Drop, Dropped, RecipeError
from pretok_dagster.core.keys import key_of
from pretok_dagster.core.safe_text import printable, quote, redact
from pretok_dagster.reading.records import Fields, Record
from pretok_dagster.recipe.model import suggest
from pretok_dagster.recipe.sources.base import Source
from pretok_dagster.records.transforms.code import Code
from pretok_dagster.records.transforms.data_files import DataFile, read_data_files
from pretok_dagster.records.transforms.importing import UserPackage, package_of
from pretok_dagster.records.transforms.values import origin_of, to_json, with_lists

_METHOD_VERSION = 2
_MOST_REASONS = 200
_TAKEN_REASONS = (
    *(BAD_ROW, OVERLONG, TAKE),
    *("max_document_tokens", "truncated", "padding", "remainder", "unselected"),
)
"""pretok acts on the counts of these, so a function's own drops must not add to them."""


class FunctionFailed(BadRow):
    """The function raised, or returned what is no record."""


Outcome = bytes | Dropped
"""A record as JSON, or why there is none."""


class Result(NamedTuple):
    """What became of one record: at least one outcome. `origin` is its hash, if a function gave a list or yielded."""

    outcomes: list[Outcome]
    origin: int | None = None


@dataclass(frozen=True)
class Transform:
    """Of one source or eval. `code` has that of each of `options.transform`. Making one runs nothing."""

    options: Source = field(repr=False)
    code: list[Code] = field(repr=False)
    data: list[DataFile] = field(repr=False)

    @classmethod
    def read(cls, options: Source, recipe_folder: Path) -> Transform:
        code = [Code.read(recipe_folder, written.rpartition(":")[0]) for written in options.transform]
        return cls(options, code, read_data_files(recipe_folder, options.transform_files))

    @property
    def key(self) -> str:
        """Of all that decides what a file's records become. No tokenizer, kind or filter enters it."""
        options = self.options
        functions = [
            [code.entry, written.rpartition(":")[2], code.checksums]
            for written, code in zip(options.transform, self.code, strict=True)
        ]
        reading = [options.encoding, options.delimiter, options.max_document_bytes]
        data = sorted({(file.name, file.checksum) for file in self.data})
        return key_of([_METHOD_VERSION, functions, sorted(options.transform_args.items()), reading, *data])[:16]

    @property
    def checksums(self) -> dict[str, str]:
        """Of each file, by the name that messages give it."""
        modules = {code.shown(path): checksum for code in self.code for path, checksum in code.checksums.items()}
        return modules | {file.name: file.checksum for file in self.data}


class _Function(NamedTuple):
    name: str
    package: UserPackage
    call: Callable[[Fields], Any]
    arguments: list[str]


class Caller:
    """Runs the user's files as it is made."""

    def __init__(self, transform: Transform) -> None:
        self._options = options = transform.options
        self._functions = [
            _load(written, code, transform) for written, code in zip(options.transform, transform.code, strict=True)
        ]
        self._reasons: set[str] = set()
        self._has_split = False
        for name in options.transform_args:
            if not any(name in function.arguments for function in self._functions):
                functions = ", ".join(options.transform)
                raise RecipeError(f"`transform_args` has {quote(name)}, which is no parameter of {functions}.")

    def apply(self, record: Record, is_text_file: bool = False) -> Result:
        if isinstance(record.fields, Dropped):
            return Result([record.fields])
        # It is taken first, as a function may change the record in place.
        origin, self._has_split = origin_of(record.fields, is_text_file), False
        pieces: list[Fields | Dropped] = [with_lists(record.fields)]
        for function in self._functions:
            pieces = [
                made
                for piece in pieces
                for made in ([piece] if isinstance(piece, Dropped) else self._call(function, piece))
            ]
        outcomes = [piece if isinstance(piece, Dropped) else self._stored(piece) for piece in pieces]
        return Result(outcomes, origin if self._has_split else None)

    def files_not_in_key(self) -> list[str]:
        return [name for function in self._functions for name in function.package.files_not_in_key()]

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
            raise _cannot_run(function.name, function.package, error) from None
        except (Exception, SystemExit) as error:  # noqa: BLE001 - the user's code may raise anything
            return [FunctionFailed(_safe(f"{function.name} raised {function.package.describe(error)}"))]
        return [self._piece(function.name, result) for result in results]

    def _piece(self, name: str, result: Any) -> Fields | Dropped:
        if isinstance(result, Mapping):
            return dict(result)
        if result is None:
            return Dropped(TRANSFORM, f"{name} returned no record.")
        if isinstance(result, Drop):
            detail = _safe(f"{name} dropped it: {result.detail[:1000]}" if result.detail else f"{name} dropped it.")
            return Dropped(self._reason(name, result), detail)
        if inspect.iscoroutine(result):
            result.close()
            raise RecipeError(f"{name} is `async`. Call it from a plain function, with `asyncio.run`.")
        return FunctionFailed(_safe(f"{name} returned {quote(result)}; expected a dict, a list of dicts, or None."))

    def _reason(self, name: str, drop: Drop) -> str:
        reason = _safe(" ".join(drop.reason.split())[:100]) or TRANSFORM
        self._reasons.add(reason)
        if len(self._reasons) > _MOST_REASONS:
            raise RecipeError(
                f"{name} gave more than {_MOST_REASONS} different reasons, such as {quote(reason)}, and the ledger "
                'counts each. Put what varies second: `Drop("too_short", f"{words} words")`.'
            )
        return f"{TRANSFORM}:{reason}" if reason in _TAKEN_REASONS else reason

    def _stored(self, fields: Fields) -> Outcome:
        name, most = self._functions[-1].name, self._options.max_document_bytes
        try:
            data = to_json(fields)
        except BadRow as fault:
            return FunctionFailed(_safe(f"{name} returned {fault}"))
        if len(data) > most:
            return FunctionFailed(f"{name} returned {len(data):,} bytes, more than `max_document_bytes` ({most:,}).")
        return data


def _load(written: str, code: Code, transform: Transform) -> _Function:
    package, name = package_of(code, transform.data), written.rpartition(":")[2]
    try:
        module = package.entry()
    except (Exception, SystemExit) as error:  # noqa: BLE001 - the user's code may raise anything
        raise _cannot_run(written, package, error) from None
    function = getattr(module, name, None)
    if not callable(function):
        own = [key for key, value in vars(module).items() if inspect.isfunction(value) and not key.startswith("_")]
        raise RecipeError(f"{code.shown(code.entry)} has no function `{name}`. {suggest(name, own) if own else ''}")
    taken = _arguments_for(written, function, transform.options.transform_args)
    return _Function(written, package, partial(function, **copy.deepcopy(taken)), list(taken))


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


def _cannot_run(name: str, package: UserPackage, error: BaseException) -> RecipeError:
    advice = ""
    if isinstance(error, ModuleNotFoundError):
        advice = "\nInstall it where pretok and its workers run. Name a module of your own in an `import` statement."
    return RecipeError(_safe(f"{name} cannot run: {package.describe(error)}{advice}"))


def _safe(text: str) -> str:
    return printable(redact(text))
