"""The fields that a recipe would not read. All are listed, and one that bears on what is trained stops `init`."""

from pretok_dagster.core.families import FAMILY_COLUMNS
from pretok_dagster.reading.records import find
from pretok_dagster.records.chats.context import VARIABLES_FIELD
from pretok_dagster.records.kinds.prompt_completion import CHAT_FIELDS
from pretok_dagster.scaffold.guessing import names
from pretok_dagster.scaffold.guessing.fields import Survey, is_empty, named
from pretok_dagster.scaffold.guessing.guess import Guess, UnknownShape

_DESCRIPTIONS = ("title", "url", "license", "source", "metadata", "meta")
_BESIDE_A_REPLY = {
    "the choices of a multiple-choice question": names.CHOICES,
    "media, and only text can be tokenized": names.MEDIA,
    "another reply": (*names.CHOSEN, *names.REJECTED),
    "a verdict on the reply": (*names.OBJECTIONS, "labels"),
    "tool calls": ("tool_calls", "function_call"),
    "context": (*names.CONTEXTS, "text"),
}
_BESIDE_A_TEXT = {
    "another part of a task": (
        *(*names.PROMPTS, *names.REPLIES, *names.CHOSEN, *names.REJECTED, *names.CHOICES),
        *("solution", "solutions", "answer", "answers", "responses", "completions", "instances"),
    ),
    "who speaks in one turn of a chat": ("role",),
}
"""Fields that a source would be wrong without, by what they may hold."""


def account_for_the_rest(survey: Survey, found: Guess) -> None:
    kind = found.options["kind"]
    rest = survey.neighbours(found.used)
    if kind in ("chat", *FAMILY_COLUMNS):
        rest = [name for name in rest if name != VARIABLES_FIELD]
    several = list(dict.fromkeys(one for name in found.used for one in survey.long_lists(name)))
    found.unused = [*rest, *(f"{name}.1 and on" for name in several)]
    found.warnings += [f"some records have several items in `{name}`. Only the first is trained." for name in several]
    if kind in ("humaneval", "pretokenized"):
        return
    _mark_as_left_out(survey, rest, found)
    lost = [name for name in rest if survey.is_filled(name) and not _is_redundant(survey, name, found)]
    _refuse_trees(survey, lost, found)
    _refuse_lost_parts(survey, lost, found)
    scores = [name for name in lost if names.has_word(name, names.SCORES) and not survey.is_prose(name)]
    if scores and kind in ("chat", "prompt_completion"):
        found.warnings.append(
            f"{names.listed(scores)} may rate the replies, and all are trained alike. `where` keeps only some."
        )
    if prose := [name for name in lost if _is_lost_prose(survey, name, found)]:
        if found.options.get("prompt") is False and survey.holds[found.used[0]] == "text":
            raise UnknownShape(f"{names.listed(prose)} may hold the prompt.", {**found.options, "prompt": "FIELD"})
        found.warnings.append(
            f"the text in {names.listed(prose)} is not used. Check that the recipe should leave it out."
        )


def _mark_as_left_out(survey: Survey, rest: list[str], found: Guess) -> None:
    """A build reads some fields unasked, or stops at them, unless the recipe says that they are to be left out."""
    options = found.options
    if options["kind"] == "prompt_completion":
        if stops := [name for name in CHAT_FIELDS if name in rest and survey.may_be_filled(name)]:
            options["keep_fields"] = stops
    elif options["kind"] in ("chat", *FAMILY_COLUMNS):
        if "history" in rest and survey.holds["history"] == "text":
            options["history"] = False
        if options["kind"] == "chat" and "reasoning_content" in rest and survey.is_filled("reasoning_content"):
            options["reasoning"] = False


def _is_redundant(survey: Survey, name: str, found: Guess) -> bool:
    """Whether its text is in the fields that are read, or it is their text as some model was given it."""
    has_text = "text" in (survey.holds[name], survey.holds.get(f"{name}.0")) or bool(survey.turns(name))
    return has_text and (survey.repeats(name, found.used) or survey.is_layout_of(name, found.used[0]))


def _is_lost_prose(survey: Survey, name: str, found: Guess) -> bool:
    is_description = names.has_word(name, _DESCRIPTIONS)
    return survey.has_prose(name) and not is_description and not survey.repeats(name, found.used)


def _refuse_trees(survey: Survey, lost: list[str], found: Guess) -> None:
    """Records that have such a field in place of the shape's own are bad rows, which the trial tells of."""
    fitting = [record for record in survey.records if find(record, found.used[0], None) is not None]
    for name in lost:
        has_more = survey.turns(name) or any(f"{name}.0.{used}" in survey.values for used in found.used)
        if has_more and not all(is_empty(find(record, name, None)) for record in fitting):
            raise UnknownShape(f"`{name}` holds more turns or records, which would be left out.")


def _refuse_lost_parts(survey: Survey, lost: list[str], found: Guess) -> None:
    if found.options["kind"] in ("text", "pile"):
        parts = {what: named(known, lost) for what, known in _BESIDE_A_TEXT.items()}
    else:
        parts = {what: named(known, lost) for what, known in _BESIDE_A_REPLY.items()}
        # Beside a preference, a `rationale` is the judge's.
        judged = named(("rationale",), lost) if found.options["kind"] == "preference" else []
        parts["reasoning"] = [name for name in lost if survey.is_reasoning(name) and name not in judged]
    for what, fields in parts.items():
        if fields:
            raise UnknownShape(f"{names.listed(fields)} may hold {what}.", without_them=found.options)
