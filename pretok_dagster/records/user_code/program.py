"""The user's code with all that is known of it before it runs."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from pretok_dagster.core.errors import RecipeError
from pretok_dagster.core.keys import key_of
from pretok_dagster.core.safe_text import printable
from pretok_dagster.records.user_code.code import Code
from pretok_dagster.records.user_code.mentions import strings_in
from pretok_dagster.records.user_code.present import Present
from pretok_dagster.records.user_code.project import Project, escaped
from pretok_dagster.store.input_list import FILE, FOLDER, InputList

_METHOD_VERSION = 3


@dataclass(frozen=True)
class Program:
    """It travels to workers. `key` stands for the code and its arguments, and `listed` has inputs that the user named.

    `arguments` has the strings among the arguments.
    """

    key: str
    project: Project
    code: list[Code] = field(repr=False)
    arguments: list[str] = field(repr=False)
    listed: InputList = field(repr=False)

    @classmethod
    def read(
        cls,
        project: Project,
        functions: Sequence[str],
        arguments: Mapping[str, Any],
        as_typed: object,
        files: Sequence[str] = (),
        more: object = None,
    ) -> Program:
        """Runs nothing. `as_typed` has the arguments before their variables were filled in. `more` enters the key."""
        code = [Code.read(project.folder, written.rpartition(":")[0]) for written in functions]
        named = [[one.entry, name.rpartition(":")[2], one.checksums] for name, one in zip(functions, code, strict=True)]
        key = key_of([_METHOD_VERSION, named, sorted(arguments.items()), files, more])[:16]
        variables = {
            name: os.environ[name] for name in re.findall(r"\$\{(\w+)", json.dumps(as_typed)) if name in os.environ
        }
        project = replace(project, variables=variables)
        listed = listed_inputs(Present(project), files, "transform_files")
        return cls(key, project, code, list(strings_in(arguments)), listed)

    @property
    def checksums(self) -> dict[str, str]:
        """Of each file of code, by the name that messages give it."""
        return {code.shown(path): checksum for code in self.code for path, checksum in code.checksums.items()}


def listed_inputs(present: Present, entries: Sequence[str], option: str) -> InputList:
    """The files and folders that the recipe lists under `option`, with all below them."""
    project, keys = present.project, []
    for entry in entries:
        top = project.absolute(os.path.expanduser(entry), project.folder)
        try:
            paths = list(project.walk(top))
        except OSError as error:
            raise RecipeError(printable(f"cannot read {error.filename} of `{option}`: {error.strerror}.")) from None
        if not any(path.is_file() for path in paths):
            raise RecipeError(
                printable(f"there is no file at {top}. Paths in `{option}` start at the recipe's folder.")
            )
        for path in paths:
            name = escaped(str(path)) if entry.startswith(("/", "~")) else project.name_of(path)
            keys.append(key := f"{FOLDER if path.is_dir() else FILE}:{name}")
            if path.is_file() and present.state(key) is None:
                raise RecipeError(printable(f"cannot read {path} of `{option}`. Allow reading it."))
    return InputList(states={key: present.state(key) for key in keys})
