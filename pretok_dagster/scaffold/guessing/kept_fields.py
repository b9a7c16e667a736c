"""`keep_fields` and `field_types`, for fields that a trainer or a reward function reads."""

from typing import Any

from pretok_dagster.core.families import FAMILY_COLUMNS
from pretok_dagster.core.schema import DOCUMENT_COLUMNS, TOKEN_COLUMNS
from pretok_dagster.records.chats.context import VARIABLES_FIELD
from pretok_dagster.scaffold.guessing import names
from pretok_dagster.scaffold.guessing.fields import Survey, is_empty
from pretok_dagster.scaffold.guessing.guess import Guess, UnknownShape

_TAKEN = {
    *TOKEN_COLUMNS,
    *DOCUMENT_COLUMNS,
    *(column for columns in FAMILY_COLUMNS.values() for column in columns),
    "prompt",
}
_REPLY_WORDS = (
    *(*names.REPLIES, *names.RESULTS, *names.CHOSEN, *names.REJECTED),
    *("completions", "outputs", "responses", "replies", "solutions", "answers"),
)


def keep_for_rewards(survey: Survey, found: Guess) -> None:
    """The other fields of a prompt, if it is certain that none is its reply."""
    rest = [name for name in survey.neighbours(found.used) if survey.is_filled(name) and name != VARIABLES_FIELD]
    replies = [name for name in rest if _may_be_a_reply(survey, name, found)]
    keep(survey, found, [name for name in rest if names.last_step(name) not in (*names.MEDIA, *names.CHOICES)])
    if replies:
        raise UnknownShape(f"{names.listed(replies)} may hold a reply.", without_them=found.options)
    found.notes.append("No field holds a reply, so these are prompts for a trainer that writes its own, such as GRPO.")


def _may_be_a_reply(survey: Survey, name: str, found: Guess) -> bool:
    if names.has_word(name, names.CHECKS):
        return False
    if names.plain(name) in names.RESULTS and survey.turns(found.used[0]):
        return survey.has_prose(name)
    has_text = survey.has_prose(name) or survey.turns(name)
    within = [one for one in survey.values if one == name or one.startswith(f"{name}.")]
    is_named_so = any(names.has_word(one, _REPLY_WORDS) for one in within)
    return is_named_so or bool(has_text and not survey.repeats(name, found.used))


def keep(survey: Survey, found: Guess, fields: list[str]) -> None:
    """One that has the name of a column is kept as `original_NAME`."""
    kept = {f"original_{field}" if field in _TAKEN else field: field for field in fields}
    if kept:
        found.options["keep_fields"] = fields if list(kept) == fields else kept
        found.used += fields
    types = {name: _type_of(survey.values[field]) for name, field in kept.items()}
    if typed := {name: written for name, written in types.items() if written != "text"}:
        found.options["field_types"] = typed


def agree_on_types(guesses: list[Guess]) -> None:
    """The sources of a mixture must give a field one type. Where they differ, it is a number or else text."""
    types: dict[str, set[str]] = {}
    for found in guesses:
        for name in found.options.get("keep_fields", ()):
            types.setdefault(name, set()).add(found.options.get("field_types", {}).get(name, "text"))
    for found in guesses:
        typed = found.options.get("field_types", {})
        for name in [name for name in typed if len(types[name]) > 1]:
            if types[name] == {"int", "float"}:
                typed[name] = "float"
            else:
                del typed[name]
        if not typed:
            found.options.pop("field_types", None)


def _type_of(values: list[Any]) -> str:
    filled = [value for value in values if not is_empty(value)] or values
    types = {type(value) for value in filled}
    if types == {bool}:
        return "bool"
    if types == {int}:
        return "int" if all(-(2**63) <= value < 2**63 for value in filled) else "text"
    if types <= {int, float} and types:
        return "float"
    return "json" if any(hasattr(value, "__len__") and not isinstance(value, str) for value in filled) else "text"
