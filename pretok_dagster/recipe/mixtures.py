"""The `mixtures` section."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import BeforeValidator, Field, PrivateAttr, TypeAdapter, field_validator, model_validator

from pretok_dagster.core.safe_text import quote
from pretok_dagster.core.schema import TOKEN_COLUMNS
from pretok_dagster.recipe.fields import (
    InvalidKey,
    Length,
    Section,
    Share,
    Text,
    TokenCount,
    as_list,
    shorthand_for,
    suggest,
)
from pretok_dagster.recipe.formats import ExportFormat

Layout = Literal["unpadded", "padded", "packed", "concat"]
Names = Annotated[list[Text], BeforeValidator(as_list, json_schema_input_type=str | list[str])]
Passes = Annotated[float, Field(gt=0, allow_inf_nan=False)]
LATEST = "latest"
EVERY_GROUP = "*"
SELECTION_KEYS = (
    *("sources", "weight_by", "token_budget", "until", "max_repeats", "when_short", "temperature", "shuffle", "seed"),
    *("validation", "dedup", "similarity", "decontaminate"),
)
"""What `same_documents_as` stands in place of."""


class Member(NamedTuple):
    """One entry of a mixture's `sources`: a `whole` source or subset, or one of its groups.

    `source` has its documents. One that `is_found` in the data, for a `*`, may have none for `train`.
    """

    name: str
    whole: str
    source: str
    group: str | None
    weight: float | None
    is_found: bool = False


class Phase(Section):
    """An entry of `after`."""

    mixture: Text
    """`main`, `main@5fa4c7ab` or `main@latest`."""
    rows: int | None = Field(None, ge=0)
    """How many rows of its `train` the model saw. Default: all."""

    @property
    def name(self) -> str:
        return self.mixture.partition("@")[0]

    @field_validator("mixture")
    @classmethod
    def _version(cls, written: str) -> str:
        if not re.fullmatch(rf"[^@]+(@({LATEST}|[0-9a-f]{{4,16}}|[0-9a-f]{{16}}-[0-9a-f]{{0,8}}))?", written):
            raise ValueError(f"after `@`, write `{LATEST}` or the start of a version that `pretok versions` lists")
        return written


Phases = Annotated[
    list[Annotated[Phase, BeforeValidator(shorthand_for("mixture"))]],
    BeforeValidator(as_list, json_schema_input_type=str | Phase | list[str | Phase]),
]


class Mixture(Section):
    """Documents of several sources, selected, shuffled and laid out in rows."""

    sources: dict[Text, Annotated[float, Field(ge=0)] | None] = Field({}, min_length=1)
    """A list of members, or a mapping to weights. A member is a source, a subset, one group as `source:value`, or each
    unlisted group as `"source:*"`."""
    weight_by: Literal["tokens", "trained_tokens", "documents"] = "tokens"
    """What the weights share out: `tokens`, `trained_tokens` or `documents`."""
    token_budget: TokenCount | None = None
    """The most tokens in `train`, such as `500M` or `1.5B`."""
    until: Literal["first_exhausted", "all_exhausted"] = "first_exhausted"
    """With weights and no budget: stop when one member runs out (`first_exhausted`), or when all have
    (`all_exhausted`)."""
    max_repeats: Passes | dict[Text, Passes] | None = None
    """The most passes over each member: a number, or a mapping such as `{code: 4}`. Default: 1, or no cap under
    `all_exhausted`."""
    when_short: Literal["fail", "redistribute"] = "fail"
    """Where a member cannot fill its share of the budget: `fail`, or `redistribute` the rest by weight."""
    after: Phases = []
    """Mixtures that the model has already seen."""
    temperature: float | None = Field(None, gt=0)
    """Weights a list by size^(1/T)."""
    shuffle: bool = True
    """`false` keeps source, file and line order."""
    seed: int = Field(0, ge=0)
    """Decides which documents are selected, and their order."""
    same_documents_as: Text | None = None
    """A mixture whose documents to take, in place of every key that selects or curates."""
    tokenizer: Text | None = None
    """One of the names under `tokenizers`."""
    sequence_len: Length | None = None
    """The most tokens in a row. Longer text goes on in the next. Only `unpadded` can do without it."""
    overlong: Literal["drop", "truncate", "fail"] = "drop"
    """What to do with a longer document that cannot be split: `drop`, `truncate` or `fail`."""
    max_dropped: Share = 0.05
    """The build fails if a larger share of any member is overlong."""
    layout: Layout = "unpadded"
    """How documents fill rows: `unpadded`, `padded`, `packed` or `concat`."""
    columns: Names = Field(["input_ids", "attention_mask", "labels"], min_length=1)
    """The columns of a row. There are also `position_ids`, `seq_lengths` and, with one document to a row,
    `prefix_cutoff`, `truncated`, `source`, `document_index` and kept fields."""
    list_type: Literal["list", "large_list"] = "list"
    """The Arrow type of token columns: `list` or `large_list`."""
    validation: float = Field(0, ge=0, lt=1)
    """The share of documents to hold out."""
    dedup: Literal["exact", "near"] | None = None
    """Drops `exact` copies, or `near` ones too."""
    similarity: float = Field(0.8, ge=0.3, le=1)
    """How alike near duplicates must be, from 0.3 to 1."""
    decontaminate: Names = []
    """Evals whose text must stay out."""
    exports: Annotated[
        list[ExportFormat], BeforeValidator(as_list, json_schema_input_type=ExportFormat | list[ExportFormat])
    ] = []
    """Trainer formats to write beside the Parquet: any of `hf`, `trl`, `verl`, `llamafactory`, `megatron`,
    `megatron_bridge`, `nanotron`, `olmo`, `llmc` and `mds`."""

    _roots: dict[str, str] = PrivateAttr({})
    """For each subset of the recipe, the source that it is part of."""
    _found: frozenset[str] = PrivateAttr(frozenset())

    @property
    def members(self) -> list[Member]:
        members = []
        for name, weight in self.sources.items():
            whole, grouped, group = name.partition(":")
            source = self._roots.get(whole, whole)
            members.append(Member(name, whole, source, group if grouped else None, weight, name in self._found))
        return members

    @property
    def subset_names(self) -> list[str]:
        return list(dict.fromkeys(member.whole for member in self.members if member.whole != member.source))

    def with_groups(self, groups: Mapping[str, Iterable[str]]) -> Self:
        """Each `source:*` replaced by those of its `groups` that are not listed."""
        sources: dict[str, float | None] = {}
        for member in self.members:
            names = [f"{member.whole}:{group}" for group in sorted(groups.get(member.whole, ()))]
            found = [name for name in names if name not in self.sources]
            sources |= dict.fromkeys(found if member.group == EVERY_GROUP else [member.name], member.weight)
        expanded = self.model_copy(update={"sources": sources})
        expanded._found = frozenset(sources.keys() - self.sources.keys())
        return expanded

    @property
    def source_names(self) -> list[str]:
        return list(dict.fromkeys(member.source for member in self.members))

    @property
    def phases(self) -> dict[str, str | None]:
        """The mixtures under `after`, each with what follows its `@`."""
        return {phase.name: phase.mixture.partition("@")[2] or None for phase in self.after}

    @property
    def rows_seen(self) -> dict[str, int]:
        """For the mixtures under `after` of which the model saw only the first rows: how many."""
        return {phase.name: phase.rows for phase in self.after if phase.rows is not None}

    @property
    def named_versions(self) -> dict[str, str]:
        return {name: version for name, version in self.phases.items() if version and version != LATEST}

    def settings(self, *without: str) -> dict[str, Any]:
        """With no versions in `after`: the keys of a step's inputs say which it was built on."""
        settings = super().settings(*without)
        after = [one.name if one.rows is None else {"mixture": one.name, "rows": one.rows} for one in self.after]
        return settings | {"after": after} if "after" in settings else settings

    @property
    def has_weights(self) -> bool:
        return None not in self.sources.values()

    @property
    def is_plain_list(self) -> bool:
        return not (self.has_weights or self.temperature or self.token_budget)

    def most_passes(self, member: Member) -> float:
        written = self.max_repeats
        if isinstance(written, dict):
            written = (
                written.get(member.name) or written.get(f"{member.whole}:{EVERY_GROUP}") or written.get(member.whole)
            )
        return written or (math.inf if self.until == "all_exhausted" else 1)

    @property
    def piece_size(self) -> int | None:
        """The most tokens in one piece of a document. A prompt and its replies are never split."""
        return self.sequence_len if "input_ids" in self.columns else None

    @property
    def row_columns(self) -> list[str]:
        added = self.layout == "packed" and "seq_lengths" not in self.columns
        return [*self.columns, "seq_lengths"] if added else self.columns

    @field_validator("sources", mode="before", json_schema_input_type=str | list[str] | dict[str, float])
    @classmethod
    def _as_mapping(cls, written: Any) -> Any:
        if isinstance(written, dict):
            if unweighted := [name for name, weight in written.items() if isinstance(weight, bool | None)]:
                raise InvalidKey("it has no weight; give one, or write the sources as a list", unweighted[0])
            return written
        names = as_list(written)
        if any(isinstance(name, dict | list | None) for name in names):
            raise ValueError("write names as a list, `[a, b]`, or weights as one mapping, `{a: 0.3, b: 0.7}`")
        return dict.fromkeys(cls._once_each(names))

    @field_validator("max_repeats", mode="before")
    @classmethod
    def _one_form(cls, written: Any) -> Any:
        """A fault is told once, in the form that was written, and not for each form that the key may have."""
        if not isinstance(written, dict):
            return TypeAdapter(Passes | None).validate_python(written)
        if flags := [name for name, passes in written.items() if isinstance(passes, bool)]:
            raise InvalidKey("expected a number, not true or false", flags[0])
        return TypeAdapter(dict[Any, Passes]).validate_python(written) or None

    @field_validator("after")
    @classmethod
    def _each_phase_once(cls, phases: list[Phase]) -> list[Phase]:
        cls._once_each([phase.name for phase in phases])
        return phases

    @field_validator("columns", "decontaminate", "exports")
    @classmethod
    def _once_each(cls, names: list[Any]) -> list[Any]:
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise InvalidKey(f"{quote(repeated[0])} is listed twice", repeated[0])
        return names

    @model_validator(mode="after")
    def _check_selection(self) -> Self:
        given = self.model_fields_set
        if self.same_documents_as:
            for key in filter(given.__contains__, SELECTION_KEYS):
                raise InvalidKey(f"`same_documents_as` takes this from {quote(self.same_documents_as)}; remove it", key)
            return self
        if not self.sources:
            raise InvalidKey("`sources` is missing")
        if self.has_weights and not any(self.sources.values()):
            raise InvalidKey("every weight is 0", "sources")
        if self.has_weights and self.temperature:
            raise InvalidKey("it derives weights from sizes, so write `sources` as a list", "temperature")
        if self.temperature and len(self.sources) == 1 and self.members[0].group != EVERY_GROUP:
            advice = "remove it, or list a source's groups, as in `source:*`"
            raise InvalidKey(f"it weighs members against each other, and there is only one; {advice}", "temperature")
        if self.when_short == "redistribute" and not self.token_budget:
            raise InvalidKey("it shares out a budget; add `token_budget`", "when_short")
        if self.token_budget and "until" in given:
            raise InvalidKey("give either `token_budget` or `until`, not both", "until")
        if self.is_plain_list:
            for key in sorted(given & ({"until"} if self.after else {"until", "max_repeats"})):
                raise InvalidKey("a plain list takes every document once; add weights or a `token_budget`", key)
        for member in self.members:
            if member.group is not None and member.whole in self.sources:
                raise InvalidKey(f"{member.name!r} is part of {member.whole!r}; list one or the other", "sources")
        for name in self.max_repeats if isinstance(self.max_repeats, dict) else ():
            wholes, every = {one.whole for one in self.members}, f"{name.partition(':')[0]}:{EVERY_GROUP}"
            if name not in self.sources and name not in wholes and every not in self.sources:
                message = f"{quote(name)} is not in this mixture. {suggest(name, self.sources)}"
                raise InvalidKey(message, "max_repeats", name)
        return self

    @model_validator(mode="after")
    def _check_dedup(self) -> Self:
        if "similarity" in self.model_fields_set and self.dedup != "near":
            raise InvalidKey("it needs `dedup: near`", "similarity")
        return self

    @model_validator(mode="after")
    def _check_rows(self) -> Self:
        if self.sequence_len is None and self.layout != "unpadded":
            raise InvalidKey(f"`{self.layout}` needs a `sequence_len`", "layout")
        if self.layout in ("packed", "concat"):
            for name in self.columns:
                if name not in TOKEN_COLUMNS:
                    raise InvalidKey(
                        f"`{name}` describes one document, but a {self.layout} row holds several; "
                        "`pretok trace` tells where a row came from",
                        "columns",
                        name,
                    )
        return self
