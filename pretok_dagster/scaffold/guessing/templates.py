"""Jinja that prints a record's fields."""

from pretok_dagster.scaffold.guessing.fields import Survey
from pretok_dagster.scaffold.guessing.guess import UnknownShape


def printed(survey: Survey, name: str) -> str:
    variable = _variable(survey, name)
    if survey.holds[name] == "list" and survey.holds.get(f"{name}.0") == "text":
        return f"{{{{ {variable} | join('\n\n') }}}}"
    if survey.holds[name] in ("text", "number") or not survey.is_filled(name) or survey.is_packed(name):
        return f"{{{{ {variable} }}}}"
    raise UnknownShape(
        f"`{name}` seems to belong in the prompt, but it is no text. Write a `prompt_template` that prints it.",
        {"kind": "prompt_completion", "prompt_template": "…", "completion": "FIELD"},
    )


def printed_if_filled(survey: Survey, name: str, before: str = "", after: str = "") -> str:
    variable = _variable(survey, name)
    has_zero = any(isinstance(value, int | float) and not value for value in survey.values[name])
    test = f"{variable} not in (none, '')" if has_zero else variable
    return f"{{% if {variable} is defined and {test} %}}{before}{printed(survey, name)}{after}{{% endif %}}"


def _variable(survey: Survey, name: str) -> str:
    first, *steps = survey.steps[name]
    if not str(first).isidentifier():
        raise UnknownShape(
            f"`{name}` belongs in a template, which cannot name a field with spaces or signs. Rename `{first}`.",
            {"kind": "prompt_completion", "prompt": "FIELD", "completion": "FIELD"},
        )
    # To Jinja, `a.items` is the method.
    is_plain = [isinstance(step, str) and step.isidentifier() and not hasattr(dict, step) for step in steps]
    return str(first) + "".join(
        f".{step}" if plain else f"[{step!r}]" for step, plain in zip(steps, is_plain, strict=True)
    )
