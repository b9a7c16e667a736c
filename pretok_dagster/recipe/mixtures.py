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
    Length,
    Misfit,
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
    """The earlier mixture: `main`, `main@5fa4c7ab` or `main@latest`."""
    rows: int | None = Field(None, ge=0)
    """How many rows of its `train` the model saw. Only the documents that have a token in those count as used.
    Default: all."""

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
    """A list of sources takes every document once. A mapping gives each a weight, and the weights are normalised.
    A subset stands wherever a source does. `source:value` names one group of a source with `group_by`, and
    `"source:*"` every group that is not listed, each with the weight beside it."""
    weight_by: Literal["tokens", "trained_tokens", "documents"] = "tokens"
    """What the weights share out: `tokens`, `trained_tokens` (those with a label) or `documents`."""
    token_budget: TokenCount | None = None
    """How many tokens to select for `train`, such as `2000000`, `500M` or `1.5B`."""
    until: Literal["first_exhausted", "all_exhausted"] = "first_exhausted"
    """With weights and no budget: `first_exhausted` stops when one source runs out; `all_exhausted` repeats sources
    until every one has been used whole."""
    max_repeats: Passes | dict[Text, Passes] | None = None
    """The most passes over a member; needing more is an error. One number holds for all, and a mapping such as
    `{code: 4}` for those that it names. Default: 1, or no cap under `all_exhausted`."""
    when_short: Literal["fail", "redistribute"] = "fail"
    """With a `token_budget`, for a member that would pass its `max_repeats`: `fail`, or `redistribute`, under which it
    stops there and the others share the rest by their weights."""
    after: Phases = []
    """Mixtures that the model has already seen. This one takes the documents that they left before it repeats any,
    and their passes count toward `max_repeats`. It inherits their hold-outs, and holds out nothing they trained on.
    It also inherits `dedup` and `decontaminate`, unless it sets them. With `main`, a build stops if that mixture's
    documents have changed. `main@5fa4c7ab` names a version, and `main@latest` follows every change.
    `{mixture: main, rows: 51200}` branches off after that many rows."""
    temperature: float | None = Field(None, gt=0)
    """With a list of two or more: gives them weights in proportion to size^(1/T). Above 1 it favours small ones."""
    shuffle: bool = True
    """Whether to shuffle all the documents together. `false` keeps source, file and line order."""
    seed: int = Field(0, ge=0)
    """Decides which documents are selected, and their order."""
    same_documents_as: Text | None = None
    """A mixture whose documents, splits and order this one takes, in place of `sources` and every key that selects or
    curates. The tokenizer and the keys that lay out rows are this mixture's own."""
    tokenizer: Text | None = None
    """One of the names under `tokenizers`. Default: the recipe's `tokenizer`."""
    sequence_len: Length | None = None
    """The most tokens in a row. Longer text is split into several rows. Only `unpadded` can do without it."""
    overlong: Literal["drop", "truncate", "fail"] = "drop"
    """What becomes of a pair, a chat, a `fim` example or a labelled token row that is longer than `sequence_len`:
    `drop`, `truncate` or `fail`. One that truncation leaves with nothing to train on is dropped. Under `concat` nothing
    is too long."""
    max_dropped: Share = 0.05
    """The build fails when more than this share of any member's documents is dropped as overlong."""
    layout: Layout = "unpadded"
    """`unpadded`: one document to a row. `padded`: the same, filled up to `sequence_len`. `packed`: as many whole
    documents as fit, with a `seq_lengths` column. `concat`: one stream of tokens, cut into full rows."""
    columns: Names = Field(["input_ids", "attention_mask", "labels"], min_length=1)
    """The columns of a row. There are also `position_ids`, `seq_lengths` and, with one document to a row,
    `prefix_cutoff`, `truncated`, `source`, `document_index` and the sources' `keep_fields`. Preference
    pairs, feedback and prompts have their own columns in place of those of tokens."""
    list_type: Literal["list", "large_list"] = "list"
    """The Arrow type of the token columns: `list` or `large_list`."""
    validation: float = Field(0, ge=0, lt=1)
    """The share of documents to hold out as `validation`, from sources with no such split. A hash of the content
    decides, so a document never changes sides as the data grows."""
    dedup: Literal["exact", "near"] | None = None
    """`exact` keeps the first copy of each document; across splits, the held-out one. `near` also drops documents
    with nearly the same words as one that stays."""
    similarity: float = Field(0.8, ge=0.3, le=1)
    """Under `dedup: near`: how alike two documents must be, from 0.3 to 1. It is the share of their word 5-grams that
    both have."""
    decontaminate: Names = []
    """Names of evals. A document that shares a run of 13 words with a prompt or a solution is dropped."""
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
                raise Misfit("it has no weight; give one, or write the sources as a list", unweighted[0])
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
            raise Misfit("expected a number, not true or false", flags[0])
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
            raise Misfit(f"{quote(repeated[0])} is listed twice", repeated[0])
        return names

    @model_validator(mode="after")
    def _check_selection(self) -> Self:
        given = self.model_fields_set
        if self.same_documents_as:
            for key in filter(given.__contains__, SELECTION_KEYS):
                raise Misfit(f"`same_documents_as` takes this from {quote(self.same_documents_as)}; remove it", key)
            return self
        if not self.sources:
            raise Misfit("`sources` is missing")
        if self.has_weights and not any(self.sources.values()):
            raise Misfit("every weight is 0", "sources")
        if self.has_weights and self.temperature:
            raise Misfit("it derives weights from sizes, so write `sources` as a list", "temperature")
        if self.temperature and len(self.sources) == 1 and self.members[0].group != EVERY_GROUP:
            advice = "remove it, or list a source's groups, as in `source:*`"
            raise Misfit(f"it weighs members against each other, and there is only one; {advice}", "temperature")
        if self.when_short == "redistribute" and not self.token_budget:
            raise Misfit("it shares out a budget; add `token_budget`", "when_short")
        if self.token_budget and "until" in given:
            raise Misfit("give either `token_budget` or `until`, not both", "until")
        if self.is_plain_list:
            for key in sorted(given & ({"until"} if self.after else {"until", "max_repeats"})):
                raise Misfit("a plain list takes every document once; add weights or a `token_budget`", key)
        for member in self.members:
            if member.group is not None and member.whole in self.sources:
                raise Misfit(f"{member.name!r} is part of {member.whole!r}; list one or the other", "sources")
        for name in self.max_repeats if isinstance(self.max_repeats, dict) else ():
            wholes, every = {one.whole for one in self.members}, f"{name.partition(':')[0]}:{EVERY_GROUP}"
            if name not in self.sources and name not in wholes and every not in self.sources:
                message = f"{quote(name)} is not in this mixture. {suggest(name, self.sources)}"
                raise Misfit(message, "max_repeats", name)
        return self

    @model_validator(mode="after")
    def _check_dedup(self) -> Self:
        if "similarity" in self.model_fields_set and self.dedup != "near":
            raise Misfit("it needs `dedup: near`", "similarity")
        return self

    @model_validator(mode="after")
    def _check_rows(self) -> Self:
        if self.sequence_len is None and self.layout != "unpadded":
            raise Misfit(f"`{self.layout}` needs a `sequence_len`", "layout")
        if self.layout in ("packed", "concat"):
            for name in self.columns:
                if name not in TOKEN_COLUMNS:
                    raise Misfit(
                        f"`{name}` describes one document, but a {self.layout} row holds several; "
                        "`pretok trace` tells where a row came from",
                        "columns",
                        name,
                    )
        return self
