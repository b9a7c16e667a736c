"""What a mixture may do with the documents of each family, and the types of the fields that they keep."""

from collections.abc import Mapping

from pretok_dagster.core.families import FAMILY_COLUMNS, Family
from pretok_dagster.core.schema import TOKEN_COLUMNS
from pretok_dagster.recipe import formats
from pretok_dagster.recipe.fields import InvalidKey
from pretok_dagster.recipe.mixtures import Mixture
from pretok_dagster.recipe.sources.base import Source
from pretok_dagster.recipe.sources.text import TextSource

EXPORT_FAMILIES: dict[str, tuple[Family, ...]] = {
    "hf": ("sequence", "preference", "feedback", "prompt"),
    "trl": ("preference", "feedback", "prompt"),
    "llamafactory": ("sequence", "preference", "feedback"),
    "verl": ("prompt",),
}
"""What each export can hold. One that is not listed holds only sequences."""

_EXPORTS_OWN_COLUMNS = {
    "trl": {"prompt", "chosen", "rejected", "completion", "messages", "tools", "chat_template_kwargs"},
    "mds": {"tokens"},
}
"""Names to which an export or its trainer gives a meaning, so that no kept field may have them."""

_HOLDS: dict[Family, str] = {
    "sequence": "plain sequences of tokens",
    "preference": "preference pairs",
    "feedback": "labelled replies",
    "prompt": "prompts",
}


def check_field_types(source: Source, *place: str) -> None:
    for name in source.field_types:
        if name not in source.keep_fields:
            raise InvalidKey(f"`{name}` is not a kept field; list it in `keep_fields` too", *place, "field_types", name)


def fitted_to_family(name: str, mixture: Mixture, sources: Mapping[str, Source]) -> Mixture:
    """With its family's columns, unless it names its own. Raises `InvalidKey` for what cannot hold that family."""
    try:
        family = _one_family(sources)
        _check_types_agree(mixture, sources, family)
        _check_exports(mixture, family)
        _check_kept_names(mixture, sources)
        _check_examples_stay_whole(mixture, sources)
        if family != "sequence":
            _check_layout(mixture, family)
            if "columns" not in mixture.model_fields_set:
                return mixture.model_copy(update={"columns": list(FAMILY_COLUMNS[family])})
        _check_columns(mixture, family)
    except InvalidKey as misfit:
        raise InvalidKey(str(misfit), "mixtures", name, *misfit.place) from None
    return mixture


def _one_family(sources: Mapping[str, Source]) -> Family:
    (first, family), *others = ((name, source.family) for name, source in sources.items())
    for name, other in others:
        if other != family:
            raise InvalidKey(
                f"{first!r} has {_HOLDS[family]} and {name!r} has {_HOLDS[other]}, but a mixture holds one family of "
                "rows; make a mixture of each",
                "sources",
            )
    return family


def _check_types_agree(mixture: Mixture, sources: Mapping[str, Source], family: Family) -> None:
    """The `trl` and `verl` exports have every kept field, whatever `columns` says."""
    seen: dict[str, tuple[str, str]] = {}
    for name, source in sources.items():
        for field in source.keep_fields:
            written = source.field_types.get(field, "text")
            first, its_type = seen.setdefault(field, (name, written))
            if written != its_type and (field in mixture.columns or family != "sequence"):
                raise InvalidKey(
                    f"the kept field `{field}` is {its_type} in {first!r} and {written} in {name!r}; give it one type "
                    "in their `field_types`",
                    "sources",
                )


def _check_exports(mixture: Mixture, family: Family) -> None:
    able = [export for export in formats.EXPORT_FORMATS if family in EXPORT_FAMILIES.get(export, ("sequence",))]
    for export in mixture.exports:
        if export not in able:
            raise InvalidKey(
                f"`{export}` cannot hold {_HOLDS[family]}; choose from: {', '.join(able)}", "exports", export
            )


def _check_kept_names(mixture: Mixture, sources: Mapping[str, Source]) -> None:
    kept = {field for source in sources.values() for field in source.keep_fields}
    for export in mixture.exports:
        exported = kept if export == "trl" else kept.intersection(mixture.columns)
        for field in sorted(exported.intersection(_EXPORTS_OWN_COLUMNS.get(export, ()))):
            raise InvalidKey(
                f"`{field}` has a meaning of its own in `{export}`; keep that field under a new name, with "
                f"`keep_fields: {{original_{field}: {field}}}`",
                "exports",
                export,
            )


def _check_examples_stay_whole(mixture: Mixture, sources: Mapping[str, Source]) -> None:
    if mixture.overlong != "truncate" or mixture.layout == "concat" or not (size := mixture.sequence_len):
        return
    for name, source in sources.items():
        if isinstance(source, TextSource) and source.fim and not source.fim.fits(size):
            raise InvalidKey(
                f"it would cut the middle off an example of {name!r}; give its `fim` a `span` of at most {size}",
                "overlong",
            )


def _check_layout(mixture: Mixture, family: Family) -> None:
    if mixture.layout != "unpadded":
        raise InvalidKey(
            f"`{mixture.layout}` cannot hold {_HOLDS[family]}, which the trainer pads itself; remove `layout`", "layout"
        )
    if family == "prompt" and mixture.weight_by == "trained_tokens":
        raise InvalidKey("no token of a prompt is trained; use `tokens` or `documents`", "weight_by")
    if family == "prompt" and mixture.overlong == "truncate":
        raise InvalidKey("a prompt that is cut would not end where the reply starts; use `drop` or `fail`", "overlong")


def _check_columns(mixture: Mixture, family: Family) -> None:
    needed = FAMILY_COLUMNS.get(family, ("input_ids",))
    listed = ", ".join(f"`{column}`" for column in needed)
    if family != "sequence":
        for column in filter(TOKEN_COLUMNS.__contains__, mixture.columns):
            raise InvalidKey(f"rows of {_HOLDS[family]} have no `{column}`, but {listed}", "columns", column)
    if not set(needed) <= set(mixture.columns):
        raise InvalidKey(f"rows need {listed}", "columns")
