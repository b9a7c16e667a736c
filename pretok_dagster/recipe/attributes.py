"""A source's `attributes`, and the `subsets` section."""

from fractions import Fraction
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, PrivateAttr, field_validator, model_validator

from pretok_dagster.core.safe_text import quote
from pretok_dagster.recipe.fields import InvalidKey, Section, Text, as_list, shorthand_for, suggest
from pretok_dagster.recipe.formats import Format
from pretok_dagster.recipe.sources.conditions import Condition, values_or
from pretok_dagster.recipe.thresholds import THRESHOLDS, check_thresholds

CHARS = "chars"
BUILT_IN_ATTRIBUTES = {CHARS: "fields", "language": "language", **dict.fromkeys(THRESHOLDS, "rules.annotators")}
"""For each, the module of `attributes/` whose `BUILT_INS` has its annotator."""

_KEYS_OF = {
    "function": {"args", "batch", "workers"},
    "fasttext": {"label", "workers"},
    "files": {"by", "field", "format"},
    "field": set(),
}
"""The key that says where the values come from, and the others that go with it."""


class Attribute(Section):
    """A value for each record. It is computed once for each file, and stored beside the shards."""

    function: Text | None = None
    """`score.py:function`, which maps a list of records to a list of values; or `language`, `gopher`, `c4`, `fineweb`
    or `chars`. A name alone stands for this key."""
    args: dict[Text, Any] = Field({}, repr=False)
    """Keyword arguments for `function`."""
    batch: int = Field(256, gt=0)
    """The most records that `function` gets in one call."""
    workers: int | None = Field(None, gt=0)
    """The most processes that load the model. Default: all."""
    fasttext: Text | None = None
    """The local file of a fastText classifier."""
    label: Text | None = None
    """The label whose probability is the value. Without it, the value is the likeliest label."""
    files: Annotated[list[Text], BeforeValidator(as_list, json_schema_input_type=str | list[str])] = []
    """Side files that hold the values. They may be larger than memory."""
    by: Text | None = None
    """The field that joins a record to its row there, such as `url`."""
    field: Text | None = None
    """The field of the value, in the side file or else in the record."""
    format: Format | None = None
    """The side files' format, if their extension does not say it: `jsonl`, `json`, `parquet`, `arrow`, `csv`, `tsv`,
    `text`, `warc`, `wet` or `html`."""

    _shown_args: dict[str, Any] | None = PrivateAttr(None)

    @property
    def is_built_in(self) -> bool:
        return self.function in BUILT_IN_ATTRIBUTES

    @property
    def is_users(self) -> bool:
        return bool(self.function) and not self.is_built_in

    def settings(self, *without: str) -> dict[str, Any]:
        """`args` is as it was typed, since a `${VARIABLE}` there may hold a secret."""
        settings = super().settings(*without)
        return settings | {"args": self._shown_args} if "args" in settings and self._shown_args else settings

    @field_validator("function")
    @classmethod
    def _known_function(cls, written: str) -> str:
        file, _, name = written.rpartition(":")
        if written not in BUILT_IN_ATTRIBUTES and not (
            file.endswith(".py") and name.isidentifier() and "://" not in file
        ):
            raise ValueError(
                f"{quote(written)} is neither a function in a local file, such as score.py:score, nor built in. "
                f"{suggest(written, BUILT_IN_ATTRIBUTES)} For a field of the record, write {{field: {written}}}"
            )
        return written

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        if not (origin := next((key for key in _KEYS_OF if getattr(self, key)), None)):
            raise InvalidKey(f"give one of {', '.join(f'`{key}`' for key in _KEYS_OF)}")
        for key in sorted(self.model_fields_set - {origin, *_KEYS_OF[origin]}):
            raise InvalidKey(f"it does not go with `{origin}`; remove it", key)
        if self.files and not (self.by and self.field):
            raise InvalidKey("a side file needs `by`, the field to join on, and `field`, the one with the values")
        for key in sorted(self.model_fields_set & {"batch", "workers"}) if self.is_built_in else ():
            raise InvalidKey("it is only for a function of your own; remove it", key)
        if self.is_built_in:
            check_thresholds(str(self.function), self.args)
        if "://" in (self.fasttext or ""):
            raise InvalidKey("download the model, and give the path of that file", "fasttext")
        return self


AnyAttribute = Annotated[Attribute, BeforeValidator(shorthand_for("function"), json_schema_input_type=str | Attribute)]
Percent = Annotated[float, Field(ge=0, le=100)]


class SubsetCondition(Condition):
    """A value passes if it meets all the keys that are given."""

    percentile: Annotated[list[Percent], Field(min_length=2, max_length=2)] | None = None
    """A range of ranks among its `source`'s training records. `[90, 100]` is the top tenth."""

    @field_validator("percentile")
    @classmethod
    def _rising(cls, bounds: list[float] | None) -> list[float] | None:
        if bounds and bounds[0] >= bounds[1]:
            raise ValueError("write the lower bound first, as in [90, 100] for the top tenth")
        return bounds

    def ranks(self, count: int) -> list[int]:
        """Of `count` records: the first rank that it takes, and the first after those."""
        return [int(count * Fraction(str(bound)) / 100) for bound in self.percentile or (0, 100)]


SubsetWanted = Annotated[list[str | None] | SubsetCondition, values_or(SubsetCondition)]


class Subset(Section):
    """A named part of a source. It stands wherever a source does in a mixture."""

    source: Text
    """A source, or another subset."""
    where: dict[Text, SubsetWanted] = {}
    """Conditions on attributes, fields and `chars`."""
    group_by: Text | None = None
    """An attribute or a field that gives groups. Default: that of `source`."""

    @property
    def attributes(self) -> list[str]:
        """The attributes and fields that it names."""
        return list(dict.fromkeys([*self.where, *filter(None, [self.group_by])]))

    @model_validator(mode="after")
    def _asks_something(self) -> Self:
        if not self.attributes:
            raise InvalidKey("give `where` or `group_by`")
        return self
