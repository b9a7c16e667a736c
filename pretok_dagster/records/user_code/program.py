"""The user's code with all that is known of it before it runs."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, field

from pretok_dagster.core.errors import RecipeError
from pretok_dagster.core.safe_text import printable
from pretok_dagster.records.user_code.code import Code
from pretok_dagster.records.user_code.present import Present
from pretok_dagster.records.user_code.project import Project, escaped
from pretok_dagster.store.input_list import FILE, FOLDER, InputList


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
