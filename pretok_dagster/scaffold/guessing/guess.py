"""What is made of some records: the keys of a source, or the word that their shape is not known."""

from dataclasses import dataclass, field
from typing import Any


@dataclass
class Guess:
    """`options` are the source's keys, and `used` the fields that they read.

    Files of one `shape` make one source. `notes` tell the user what was decided, `warnings` what to look at, and
    `hints` are comments in the recipe.
    """

    shape: tuple[str, ...]
    options: dict[str, Any]
    used: list[str]
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    hints: list[str] = field(default_factory=list)
    unused: list[str] = field(default_factory=list)

    def use(self, key: str, name: str) -> None:
        self.options[key] = name
        self.used.append(name)

    def use_template(self, key: str, template: str, names: list[str]) -> None:
        """It takes the place of `key` among the keys, and also prints the fields `names`."""
        self.options = dict((f"{key}_template", template) if one[0] == key else one for one in self.options.items())
        self.used += names

    def use_where(self, name: str, allowed: list[Any]) -> None:
        self.options["where"] = {**self.options.get("where", {}), name: allowed}
        self.shape += (name,)
        self.used.append(name)


@dataclass(eq=False)
class UnknownShape(Exception):
    """Any recipe for these records might train the wrong thing.

    `options` are keys for the user to start from, and `function` is the code of the `transform` that they name.
    `without_them` are the keys that would not train the fields that `why` names.
    """

    why: str = ""
    options: dict[str, Any] = field(default_factory=dict)
    function: str = ""
    without_them: dict[str, Any] = field(default_factory=dict)

    def __str__(self) -> str:
        return self.why
