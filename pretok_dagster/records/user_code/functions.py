"""One function of a loaded program, with its arguments filled in."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any

from pretok_dagster.core.errors import RecipeError
from pretok_dagster.core.safe_text import printable, quote, redact
from pretok_dagster.recipe.fields import suggest
from pretok_dagster.records.user_code.code import Code
from pretok_dagster.records.user_code.running import Loaded


class UserFunction:
    """Runs the user's file as it is made. `option` is the recipe's key that has the `arguments`.

    `call` gets those of them that the function has parameters for.
    """

    def __init__(self, loaded: Loaded, name: str, code: Code, arguments: Mapping[str, Any], option: str) -> None:
        self.name, self._loaded, self._package = name, loaded, loaded.package(code)
        self._offered, self._option = arguments, option
        try:
            module = self._package.entry()
        except (Exception, SystemExit) as error:  # noqa: BLE001 - the user's code may raise anything
            raise self.cannot_run(error) from None
        if not callable(function := getattr(module, plain := name.rpartition(":")[2], None)):
            own = [key for key, value in vars(module).items() if inspect.isfunction(value) and not key.startswith("_")]
            raise RecipeError(
                f"{code.shown(code.entry)} has no function `{plain}`. {suggest(plain, own) if own else ''}"
            )
        self._taken = self._arguments_for(function)
        self.call: Callable[[Any], Any] = partial(function, **copy.deepcopy(self._taken))

    def require_all_arguments(self, others: Sequence[UserFunction] = (), taken_elsewhere: Collection[str] = ()) -> None:
        """Raises for one that neither this function nor any of `others` takes."""
        for name in self._offered:
            if name not in taken_elsewhere and not any(name in function._taken for function in (self, *others)):
                names = ", ".join(function.name for function in (self, *others))
                raise RecipeError(f"`{self._option}` has {quote(name)}, which is no parameter of {names}.")

    def describe(self, error: BaseException) -> str:
        return self._package.describe(error, self.safe)

    def cannot_run(self, error: BaseException) -> RecipeError:
        """For what is no record's fault, and so is neither skipped nor stored."""
        advice = ""
        if isinstance(error, ModuleNotFoundError):
            advice = (
                "\nInstall it where pretok and its workers run. Name a module of your own in an `import` statement."
            )
        return RecipeError(f"{self.name} cannot run: {self.describe(error)}{advice}")

    def safe(self, text: str) -> str:
        """For all text that comes from the user's code, and before it is cut short."""
        return printable(redact(self._loaded.without_secrets(text)))

    def _arguments_for(self, function: Callable[..., Any]) -> dict[str, Any]:
        arguments = dict(self._offered)
        try:
            signature = inspect.signature(function)
        except (TypeError, ValueError):
            return arguments
        if not any(parameter.kind == parameter.VAR_KEYWORD for parameter in signature.parameters.values()):
            arguments = {name: value for name, value in arguments.items() if name in signature.parameters}
        try:
            signature.bind({}, **arguments)
        except TypeError as error:
            raise RecipeError(f"{self.name} cannot be called with its input and `{self._option}`: {error}.") from None
        return arguments
