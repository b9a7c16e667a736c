"""What to say of records whose shape is not known: their fields, and a `transform` to start from."""

from pretok_dagster.core.safe_text import quote, some_of
from pretok_dagster.scaffold.guessing.fields import Survey
from pretok_dagster.scaffold.guessing.guess import UnknownShape
from pretok_dagster.scaffold.guessing.recipe_text import flow

TRANSFORM_FILE = "reshape.py"

_MOST_FIELDS = 40
_FUNCTION = """\
def reshape(record):
    # Return one record, a list of them, or None. `kind: text` reads `text`, and `preference` reads
    # `prompt`, `chosen` and `rejected`.
"""
_ONE_CHAT = """\
    asked, answered = record["FIELD"], record["FIELD"]
    return {"messages": [{"role": "user", "content": asked}, {"role": "assistant", "content": answered}]}
"""


def explained(survey: Survey, fault: UnknownShape) -> UnknownShape:
    """With the fields of the records and, where no keys settle it, a function for the user to finish."""
    top = [name for name in survey.values if survey.depth(name) == 1]
    fields = some_of([f"{quote(name, 40)} ({_described(survey, name)})" for name in top], _MOST_FIELDS) or "no fields"
    said = ["pretok does not know this shape.", f"Its records have: {fields}.", fault.why]
    if fault.without_them:
        said.append(f"If that is not to be trained, the source's keys are {flow(fault.without_them)}.")
    why = " ".join(filter(None, said))
    if fault.options:
        return UnknownShape(why, fault.options)
    options = {"kind": "chat", "transform": f"{TRANSFORM_FILE}:reshape"}
    return UnknownShape(why, options, function=_FUNCTION + _body(survey, top))


def _described(survey: Survey, name: str) -> str:
    for holder, sort in ((f"{name}.0", "a list of objects"), (name, "an object")):
        inner = [quote(one.rpartition(".")[2], 40) for one in survey.values if one.rpartition(".")[0] == holder]
        if inner and survey.holds[holder] == "object":
            return f"{sort} with {some_of(inner, 8)}"
    return survey.holds[name]


def _body(survey: Survey, top: list[str]) -> str:
    """A file of one record with one list of objects may be a wrapper round the real records."""
    lists = [name for name in top if survey.holds.get(f"{name}.0") == "object"]
    if len(lists) != 1 or any(survey.has_prose(name) for name in top if name not in lists):
        return _ONE_CHAT
    each = _ONE_CHAT.replace("record[", "item[").replace("return", "yield")
    return f"    for item in record[{lists[0]!a}]:\n" + "".join(
        f"    {line}" for line in each.splitlines(keepends=True)
    )
