"""The shapes of records that are known for certain. The first that fits counts, and there is no guess at any other."""

from typing import Any, NamedTuple

from pretok_dagster.scaffold.guessing import names
from pretok_dagster.scaffold.guessing.fields import Holds, Survey
from pretok_dagster.scaffold.guessing.guess import Guess, UnknownShape
from pretok_dagster.scaffold.guessing.other_fields import read_other_fields
from pretok_dagster.scaffold.guessing.unused import account_for_the_rest


class Part(NamedTuple):
    """A field with one of these names that `holds` one of these. With no names, it is the only field that does."""

    names: tuple[str, ...]
    holds: tuple[Holds, ...] = ("text",)


class Shape(NamedTuple):
    """`parts` are by the recipe's key for each. `marks` must be there too, and need no key."""

    kind: str
    parts: dict[str, Part]
    keys: dict[str, Any] = {}
    marks: tuple[Part, ...] = ()


_QUESTION = Part(names.PROMPTS)
_OPENING = Part((*names.PROMPTS, *names.TURNS, "input.messages", "context"), ("turns of a prompt",))
_CHAT = Part(names.TURNS, ("a chat",))
_REPLY = Part(names.REPLIES, ("text", "number", "turns of a reply"))
_ANSWER = Part((*names.REPLIES, *names.RESULTS, "sql", "code"), ("text", "number"))
_LABEL = Part(names.LABELS, ("true or false",))
_SIDES = {
    "chosen": Part(names.CHOSEN, ("text", "turns of a reply")),
    "rejected": Part(names.REJECTED, ("text", "turns of a reply")),
}
_WHOLE_SIDES = {"chosen": Part(names.CHOSEN, ("a chat",)), "rejected": Part(names.REJECTED, ("a chat",))}
_HUMANEVAL = tuple(Part((name,)) for name in ("task_id", "prompt", "canonical_solution", "entry_point", "test"))
_SQUAD_OR_SELF_INSTRUCT = Part(("answers.text.0", "instances.0.output", "instances.0.output.0"))

SHAPES = (
    Shape("pretokenized", {"input_ids": Part(names.IDS, ("whole numbers",))}),
    Shape("humaneval", {}, {"sequence_len": 1024}, _HUMANEVAL),
    Shape("preference", _WHOLE_SIDES, {"prompt": False}),
    Shape("preference", {"prompt": _OPENING, **_SIDES}),
    Shape("preference", {"prompt": _QUESTION, **_SIDES}),
    Shape("preference", {**_SIDES, "chosen": _CHAT}, {"prompt": False}),  # ms-swift
    Shape("preference", _SIDES, {"prompt": False}),  # HH-RLHF
    Shape("feedback", {"messages": _CHAT, "label": _LABEL}),
    Shape("feedback", {"prompt": _OPENING, "completion": _REPLY, "label": _LABEL}),
    Shape("feedback", {"prompt": _QUESTION, "completion": _REPLY, "label": _LABEL}),
    Shape("feedback", {"prompt": _QUESTION, "completion": _ANSWER, "label": _LABEL}),
    Shape("chat", {"messages": _CHAT}),
    Shape("chat", {"prompt": _OPENING, "completion": _REPLY}),
    Shape("chat", {"prompt": _QUESTION, "completion": Part(names.REPLIES, ("turns of a reply",))}),
    Shape("prompt", {"prompt": _OPENING}),  # TRL, verl, and OpenAI's form for RL
    Shape("prompt", {"prompt": Part(("prompt",), ("a chat",))}),  # The model goes on from the last turn.
    Shape("prompt_completion", {"prompt": _QUESTION, "completion": _ANSWER}),
    Shape("prompt_completion", {"prompt": _QUESTION, "completion": _SQUAD_OR_SELF_INSTRUCT}),
    Shape("prompt_completion", {"prompt": Part(("user", "human")), "completion": Part(("assistant",))}),
    Shape("prompt_completion", {"prompt": Part(("task",)), "completion": Part(("solution",))}),
    Shape("prompt_completion", {"prompt": Part(("text",)), "completion": Part(("code",), ("more than a label",))}),
    Shape("chat", {"messages": Part((), ("a chat",))}),
    Shape("pile", {"text": Part(names.TEXTS)}, marks=(Part(("meta.pile_set_name",)),)),
    Shape("text", {"text": Part(names.TEXTS)}),
    Shape("prompt", {"prompt": Part(("instruction", "prompt", "question", "problem", "query"))}),
    Shape("text", {"text": Part(("document", "body", "article", "code"), ("prose",))}),
    Shape("text", {"text": Part((), ("all the prose",))}),
)


def recognise(survey: Survey) -> Guess:
    """Raises `UnknownShape` where no shape fits, or the records say something that its recipe would not obey."""
    for shape in SHAPES:
        fields = [_field_for(survey, part) for part in (*shape.parts.values(), *shape.marks)]
        if len(used := [field for field in fields if field]) == len(fields):
            options = {"kind": shape.kind, **shape.keys, **dict(zip(shape.parts, used, strict=False))}
            found = Guess((shape.kind, *used), options, used)
            read_other_fields(survey, found)
            account_for_the_rest(survey, found)
            return found
    raise UnknownShape()


def _field_for(survey: Survey, part: Part) -> str | None:
    usual = [name for name in survey.values if survey.is_usual(name)]
    if part.names:
        named = [name for wanted in part.names for name in usual if names.plain(name) == wanted]
        return next((name for name in named if survey.has(name, part.holds)), None)
    fitting = [name for name in usual if survey.depth(name) == 1 and survey.has(name, part.holds)]
    return fitting[0] if len(fitting) == 1 else None
