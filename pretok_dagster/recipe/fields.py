"""The small types that the recipe's sections share."""

import re
from collections.abc import Callable
from difflib import get_close_matches
from fractions import Fraction
from typing import Annotated, Any, get_args

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator
from pydantic.fields import FieldInfo

from pretok_dagster.core.safe_text import quote, some_of


class Section(BaseModel):
    """A mapping in the recipe. A field's docstring is its entry in the reference and in the JSON Schema."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
        hide_input_in_errors=True,
        allow_inf_nan=False,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _as_meant(cls, written: Any) -> Any:
        if not isinstance(written, dict):
            return written
        fields = cls.model_fields
        for key in filter(fields.__contains__, written):
            # pydantic would take `true` for 1.
            if isinstance(written[key], bool) and _is_number(fields[key].annotation):
                raise InvalidKey("expected a number, not true or false", key)
        left_blank = {key for key in fields if key in written and written[key] is None and may_be_blank(fields[key])}
        return {key: value for key, value in written.items() if key not in left_blank}

    def settings(self, *without: str) -> dict[str, Any]:
        """As keys and manifests have it. Defaults are left out, so that a key added later changes no stored key."""
        return dict(sorted(self.model_dump(mode="json", exclude_defaults=True, exclude=set(without)).items()))


def may_be_blank(field: FieldInfo) -> bool:
    """A list or mapping whose entries have all been commented out is as good as absent."""
    return field.default in ({}, [])


def _is_number(annotation: Any) -> bool:
    return annotation in (int, float) or any(map(_is_number, get_args(annotation)))


class InvalidKey(ValueError):
    """A fault that a check across keys found, with the path from its section to the key to blame."""

    def __init__(self, message: str, *place: str | int) -> None:
        super().__init__(message)
        self.place = place


def suggest(wrong: str, known: Any) -> str:
    """A sentence with the nearest of the `known` names, or all of them."""
    names = list(dict.fromkeys(known))
    if nearest := get_close_matches(wrong.lower(), names, n=1, cutoff=0.6):
        return f"Did you mean `{nearest[0]}`?"
    return f"Choose from: {some_of(names, 40)}." if names else "The recipe has none."


def _matching(pattern: str, rule: str) -> AfterValidator:
    def check(name: str) -> str:
        if not re.fullmatch(pattern, name):
            raise ValueError(f"{quote(name)} cannot be used here: {rule}")
        return name

    return AfterValidator(check)


def _with_suffixes(suffixes: dict[str, int], example: str) -> BeforeValidator:
    def parse(written: Any) -> Any:
        if not isinstance(written, str):
            return written
        found = re.fullmatch(
            r"(\d{1,19}(?:\.\d{1,9})?(?:e\+?\d\d?)?) ?([a-z]*)", written.strip().lower().replace("_", "")
        )
        if not found or found[2] not in suffixes or (amount := Fraction(found[1]) * suffixes[found[2]]) % 1:
            raise ValueError(f"expected a whole number such as {example}, not {quote(written)}")
        return int(amount)

    return BeforeValidator(parse, json_schema_input_type=int | str)


def shorthand_for(key: str) -> Callable[[Any], Any]:
    """Let a plain value stand for a mapping of that one key."""
    return lambda written: written if isinstance(written, dict | BaseModel | None) else {key: written}


def folded(name: str) -> str:
    """Names must differ even so, as asset names have no `-` and some file systems ignore case."""
    return name.lower().replace("-", "_")


def as_list(written: Any) -> Any:
    return written if isinstance(written, list | tuple) else [written]


NAME_PATTERN = r"[A-Za-z0-9][A-Za-z0-9_-]{0,99}"
Name = Annotated[str, _matching(NAME_PATTERN, "a name has A-Z, a-z, 0-9 and, after the start, `_` and `-`")]
Split = Annotated[str, _matching(r"[A-Za-z0-9_]{1,100}", "a split's name has A-Z, a-z, 0-9 and `_`")]
Text = Annotated[str, Field(min_length=1)]
Share = Annotated[float, Field(ge=0, le=1)]
Length = Annotated[int, Field(gt=0, le=2**30)]
TokenCount = Annotated[
    int,
    Field(gt=0, le=10**18),
    _with_suffixes({"": 1, "k": 10**3, "m": 10**6, "b": 10**9, "t": 10**12}, "2000000, 500M or 1.5B"),
]
ByteCount = Annotated[
    int,
    Field(gt=0, le=2**30),
    _with_suffixes(
        {"": 1, "b": 1, "kb": 10**3, "mb": 10**6, "gb": 10**9, "kib": 2**10, "mib": 2**20, "gib": 2**30},
        "1000000 or 64MiB",
    ),
]
