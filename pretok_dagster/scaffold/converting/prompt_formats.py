"""axolotl's instruction formats, which are Python format strings, as Jinja templates that give the same text."""

from collections.abc import Mapping
from string import Formatter
from typing import NamedTuple

from pretok_dagster.scaffold.converting.settings import Settings

_TASK = "Below is an instruction that describes a task"
_REQUEST = ". Write a response that appropriately completes the request."
_CONTEXT = ", paired with an input that provides further context"


class Style(NamedTuple):
    system: str
    with_input: str
    without_input: str


STYLES = {
    "instruct": Style(
        "{system}\n\n",
        "### Instruction:\n{instruction}\n\n### Input:\n{input}\n\n### Response:\n",
        "### Instruction:\n{instruction}\n\n### Response:\n",
    ),
    "chat": Style("SYSTEM: {system}\n", "USER: {instruction}\n{input}\nASSISTANT:", "USER: {instruction}\nASSISTANT:"),
    "chatml": Style(
        "<|im_start|>system\n{system}<|im_end|>\n",
        "<|im_start|>user\n{instruction}\n{input}<|im_end|>\n<|im_start|>assistant\n",
        "<|im_start|>user\n{instruction}<|im_end|>\n<|im_start|>assistant\n",
    ),
    "phi": Style(
        "<|system|>\n{system}<|end|>\n",
        "<|user|>\n{instruction}<|end|>{input}<|assistant|>",
        "<|user|>\n{instruction}<|end|>\n<|assistant|>\n",
    ),
}


def alpaca_template(style: Style, instruction: str, context: str | None) -> str:
    """With Alpaca's opening sentences. The arguments are the names of fields."""
    fields = {"instruction": printed(instruction), "input": printed(context or "")}
    without = style.system.format(system=_TASK + _REQUEST) + style.without_input.format(**fields)
    if not context:
        return without
    with_input = style.system.format(system=_TASK + _CONTEXT + _REQUEST) + style.with_input.format(**fields)
    return if_filled(context, with_input, without)


def own_template(written: Settings) -> str:
    """For a `type` that is a mapping of fields and formats."""
    names = {key: variable(written, f"field_{key}", key) for key in ("system", "instruction", "input")}
    fields = {key: printed(name) for key, name in names.items()}
    system = if_filled(names["system"], formatted(written, "system_format", "{system}", fields))
    if constant := written.text("system_prompt"):
        fallback = formatted(written, "system_format", "{system}", {"system": _literal(constant)})
        system = f"{{% if {names['system']} is defined %}}{system}{{% else %}}{fallback}{{% endif %}}"
    with_input = formatted(written, "format", "{instruction} {input} ", fields)
    without = formatted(written, "no_input_format", "{instruction} ", fields)
    return system + if_filled(names["input"], with_input, without)


def formatted(written: Settings, key: str, default: str, fields: Mapping[str, str]) -> str:
    """The format string at `key`, with the Jinja in `fields` for each of its names."""
    try:
        parts = list(Formatter().parse(written.text(key, default)))
    except ValueError as error:
        raise written.refusal(key, f"It is no format string: {error}.") from None
    if any(name is not None and (name not in fields or spec or conversion) for _, name, spec, conversion in parts):
        raise written.refusal(key, f"It may only have {', '.join(f'{{{name}}}' for name in fields)} in braces.")
    return "".join(_literal(text) + ("" if name is None else fields[name]) for text, name, _, _ in parts)


def variable(written: Settings, key: str, default: str) -> str:
    name = written.text(key, default)
    if not name.isidentifier():
        raise written.refusal(key, "A template cannot name a field with spaces or signs. Rename the field.")
    return name


def printed(name: str) -> str:
    return f"{{{{ {name} }}}}"


def if_filled(name: str, then: str, otherwise: str = "") -> str:
    return f"{{% if {name} is defined and {name} %}}{then}{'{% else %}' * bool(otherwise)}{otherwise}{{% endif %}}"


def _literal(text: str) -> str:
    return text.replace("{", "{{ '{' }}")
