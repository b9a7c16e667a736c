"""What pydantic found wrong, in the recipe's own terms."""

import re
from typing import Any

from pydantic import BaseModel
from pydantic_core import ErrorDetails

from pretok_dagster.core.safe_text import printable, quote, redact
from pretok_dagster.recipe.attributes import Attribute, Subset
from pretok_dagster.recipe.fields import InvalidKey, suggest
from pretok_dagster.recipe.mixtures import Mixture, Phase
from pretok_dagster.recipe.model import ExecutorOptions, Recipe, TokenizerOptions
from pretok_dagster.recipe.sources.base import Hub
from pretok_dagster.recipe.sources.prompt_completion import Eval
from pretok_dagster.recipe.sources.registry import SOURCE_MODELS
from pretok_dagster.recipe.yaml_text import Place, YamlText

_SECTION_MODELS: dict[str | int, type[BaseModel]] = {
    "tokenizer": TokenizerOptions,
    "tokenizers": TokenizerOptions,
    "executor": ExecutorOptions,
    "subsets": Subset,
    "evals": Eval,
    "mixtures": Mixture,
}
_HOMES: dict[str, type[BaseModel]] = {
    "on a mixture": Mixture,
    "on a subset": Subset,
    "on an eval": Eval,
    "under `tokenizer`": TokenizerOptions,
    "under `executor`": ExecutorOptions,
    "under `hub`": Hub,
    "at the top level": Recipe,
}
_WHY_NOT = {
    "max_length": "`max_length` means two things elsewhere. Here `max_document_tokens`, on a source, caps one "
    "document, and `sequence_len`, on a mixture or an eval, is the size of a row.",
    **dict.fromkeys(
        ("bos", "eos"),
        "`bos` and `eos` belong on text, pairs and evals: a chat's special tokens come from its template, and token "
        "files are taken as they are.",
    ),
}
_ELSEWHERE_CALLED = {
    **dict.fromkeys(("path", "paths", "data_files", "data_dir"), "files"),
    **dict.fromkeys(("max_seq_length", "max_seq_len", "block_size", "cutoff_len", "context_length"), "sequence_len"),
    "packing": "layout",
    "weights": "sources",
    "datasets": "sources",
    "model": "tokenizer",
}
"""Other tools' names for pretok's keys."""


def explain(fault: ErrorDetails, text: YamlText) -> tuple[int, str]:
    """The line, and what is wrong there."""
    place: Place = tuple(step for step in fault["loc"] if step != "[key]")
    model = _SECTION_MODELS.get(place[0], Recipe) if len(place) > 1 else Recipe
    if len(place) > 2 and place[0] == "sources":
        # pydantic puts the kind into the path.
        model, place = SOURCE_MODELS[str(place[2])], place[:2] + place[3:]
    if len(place) == 4 and place[2] == "hub":
        model = Hub
    if len(place) == 5 and place[2] == "attributes":
        model = Attribute
    if len(place) == 5 and place[2] == "after":
        model = Phase
    if isinstance(cause := fault.get("ctx", {}).get("error"), InvalidKey):
        place += cause.place
    if fault["type"] == "union_tag_invalid":
        place += ("kind",)
    # An unknown key is a fault of the mapping that holds it, and a list's item is named in the message.
    named = text.written_part(place[:-1] if fault["type"] == "extra_forbidden" else place)[:4]
    if len(named) == 4 and (*named[:3], 0) in text.lines:
        named = named[:3]
    message = text.without_environment(_message(fault, place, model, text)).rstrip(".")
    where = f"{'.'.join(str(step)[:100] for step in named)}: " if named else ""
    return text.line_of(place), printable(redact(f"{where}{message}{'' if message.endswith('?') else '.'}"))


def _message(fault: ErrorDetails, place: Place, model: type[BaseModel], text: YamlText) -> str:
    context: dict[str, Any] = fault.get("ctx", {})
    match fault["type"]:
        case "extra_forbidden":
            key = redact(str(place[-1]))[:100]
            return f"unknown key `{key}`. {_WHY_NOT.get(key) or _instead_of(key, model)}"
        case "missing":
            return f"`{place[-1]}` is missing"
        case "union_tag_not_found":
            return f"`kind` is missing. Choose from: {', '.join(SOURCE_MODELS)}"
        case "union_tag_invalid" if context["tag"] == "humaneval":
            return "`humaneval` is a kind of eval. Move it under `evals`"
        case "union_tag_invalid":
            return f"unknown kind {quote(context['tag'])}. {suggest(context['tag'], SOURCE_MODELS)}"
        case "value_error":
            return str(context["error"])
        case "too_short" | "string_too_short":
            return "it is empty"
        case "model_type" | "model_attributes_type" | "dict_type":
            expected = "expected a mapping of keys, indented below it"
        case "string_type":
            expected = "expected text" + ", so put quotes around it" * isinstance(fault["input"], bool)
        case "bool_type" | "bool_parsing":
            expected = "expected true, false or auto" if place[-1] == "bos" else "expected true or false"
        case "int_type" | "int_parsing" | "int_parsing_size" | "int_from_float":
            expected = "expected a whole number such as 2048"
        case "float_type" | "float_parsing" | "finite_number":
            expected = "expected a number such as 0.25 or 30"
        case _:
            expected = re.sub("^Input should be", "expected", fault["msg"])
    return expected if "storage_options" in place else f"{expected}; found {_shown(fault['input'], text)}"


def _shown(value: Any, text: YamlText) -> str:
    if isinstance(value, str):
        # Cut short last, or half a URL would no longer show that it holds a password.
        hidden = text.without_environment(repr(value))
        return quote(redact(value)) if hidden == repr(value) else hidden
    words = {dict: "a mapping", list: "a list", type(None): "nothing"}
    return words.get(type(value)) or str(value).lower()


def _instead_of(key: str, model: type[BaseModel]) -> str:
    meant = _ELSEWHERE_CALLED.get(key, key)
    if meant in model.model_fields:
        return f"Did you mean `{meant}`?"
    kinds = [kind for kind, other in SOURCE_MODELS.items() if meant in other.model_fields]
    of_kinds = "" if len(kinds) == len(SOURCE_MODELS) else f" of kind {', '.join(kinds)}"
    homes = [f"on a source{of_kinds}"] * bool(kinds) + [home for home in _HOMES if meant in _HOMES[home].model_fields]
    elsewhere = f"`{meant}` belongs {', or '.join(homes)}. " if homes else ""
    return elsewhere + suggest(key, model.model_fields)
