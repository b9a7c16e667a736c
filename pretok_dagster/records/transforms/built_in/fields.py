"""A built-in transform as a function of records."""

from collections import Counter
from collections.abc import Callable
from copy import copy
from functools import partial
from typing import Any

from pretok_dagster.reading.records import Fields, find_text
from pretok_dagster.recipe.sources.base import Source
from pretok_dagster.recipe.sources.built_in_transforms import PARAMETERS
from pretok_dagster.records.transforms.built_in.c4_lines import c4_lines
from pretok_dagster.records.transforms.built_in.mask_pii import mask_pii

REVISION = 1
"""Raise it when one of them gives other text. It enters the key of stored records."""

_EDITS: dict[str, Callable[..., str]] = {"c4_lines": c4_lines, "mask_pii": mask_pii}


class BuiltIn:
    """It edits the text of a `kind: text` source, and every string in a record of another kind."""

    def __init__(self, name: str, options: Source) -> None:
        self.name = name
        self.changes: Counter[str] = Counter()
        arguments = {key: value for key, value in options.transform_args.items() if key in PARAMETERS[name]}
        self._edit = partial(_EDITS[name], changes=self.changes, **arguments)
        self._field = options.text_field

    def apply(self, fields: Fields) -> Fields:
        """Raises `BadRow` for a record without the text, which a later function might bring in unedited."""
        if self._field is None:
            edited = self._everywhere(fields)
        else:
            text = self._edit(find_text(fields, self._field))
            edited = _replaced(fields, [self._field] if self._field in fields else self._field.split("."), text)
        if edited != fields:
            self.changes["records"] += 1
        return edited

    def _everywhere(self, value: Any) -> Any:
        if isinstance(value, str):
            return self._edit(value)
        if isinstance(value, dict):
            edited = copy(value)
            edited.update({name: self._everywhere(item) for name, item in value.items()})
            return edited
        return list(map(self._everywhere, value)) if isinstance(value, list | tuple) else value


def _replaced(holder: Any, steps: list[str], text: str) -> Any:
    if not steps:
        return text
    key = steps[0] if isinstance(holder, dict) else int(steps[0])
    edited = copy(holder)
    edited[key] = _replaced(holder[key], steps[1:], text)
    return edited
