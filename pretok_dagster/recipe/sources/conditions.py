"""What `where` may ask of a field."""

import re
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, ConfigDict, Field, TypeAdapter, field_validator, model_validator

from pretok_dagster.core.safe_text import quote
from pretok_dagster.recipe.fields import InvalidKey, Section, as_list


def _allowed_values(written: Any) -> Any:
    # Values compare as text, the way that kept fields are written.
    spelled = {True: "true", False: "false"}
    return [spelled[value] if isinstance(value, bool) else value for value in as_list(written)]


_Scalar = str | bool | None
Values = Annotated[list[str | None], Field(min_length=1), BeforeValidator(_allowed_values)]
_VALUES: TypeAdapter[list[str | None]] = TypeAdapter(Values, config=Section.model_config)


class Comparison(Section):
    """A field passes if it meets all the keys that are given."""

    model_config = ConfigDict(serialize_by_alias=True)

    min: int | float | None = None
    """The least number that passes."""
    max: int | float | None = None
    """The greatest number that passes."""
    matches: str | None = None
    """A regular expression that must be found somewhere in the field."""

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, written: Any) -> Any:
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in written if isinstance(written, dict) else ():
            if key not in known:
                raise InvalidKey(
                    f"unknown key {quote(key)}. Choose from: {', '.join(known)}. A nested field is named with dots, "
                    "such as `meta.lang`",
                    key,
                )
        return written

    @field_validator("min", "max", mode="before")
    @classmethod
    def _number(cls, written: Any) -> Any:
        if isinstance(written, int | float | None):
            return written
        if isinstance(written, str) and re.fullmatch(r"[-+]?[\d_]*\.?\d*(e[-+]?\d\d?)?", written, re.IGNORECASE):
            try:
                return float(written)
            except ValueError:
                pass
        raise ValueError(f"expected a number such as 3 or 0.8, not {quote(written)}")

    @field_validator("matches")
    @classmethod
    def _compiles(cls, pattern: str | None) -> str | None:
        try:
            re.compile(pattern or "")
        except (re.error, RecursionError, OverflowError) as error:
            raise ValueError(f"{quote(pattern)} is no regular expression: {error}") from None
        return pattern

    @model_validator(mode="after")
    def _can_pass(self) -> Self:
        if all(value is None for _, value in self):
            raise InvalidKey("it asks nothing; give values, or `min`, `max`, `not` or `matches`")
        if self.min is not None and self.max is not None and self.max < self.min:
            raise InvalidKey(f"`max` is below `min` ({self.min}), so no number lies between them", "max")
        return self


def values_or(model: type[Comparison]) -> BeforeValidator:
    """Chooses by the shape, so that a fault is told once and not for each side of a union."""

    def choose(written: Any) -> Any:
        return model.model_validate(written) if isinstance(written, dict | model) else _VALUES.validate_python(written)

    return BeforeValidator(choose, json_schema_input_type=_Scalar | list[_Scalar] | model)


class Condition(Comparison):
    """A field passes if it meets all the keys that are given."""

    not_: Annotated[list[str | None] | Comparison | None, values_or(Comparison)] = Field(None, alias="not")
    """Values that the field must not have, or a `min`, `max` or `matches` that it must not meet."""


Wanted = Annotated[list[str | None] | Condition, values_or(Condition)]
