"""The `type` of an axolotl dataset, and the keys that go with it, as the kind and fields of a source."""

from typing import Any

from pretok_dagster.records.chats.conversation import REASONING_KEYS
from pretok_dagster.scaffold.converting.conversion import Conversion
from pretok_dagster.scaffold.converting.prompt_formats import (
    STYLES,
    alpaca_template,
    formatted,
    if_filled,
    own_template,
    printed,
    variable,
)
from pretok_dagster.scaffold.converting.settings import Settings, Unconvertible
from pretok_dagster.scaffold.converting.turn_keys import check_turn_keys, roles_to_map

Options = dict[str, Any]

_ALPACAS = {
    "alpaca": ("instruct", "instruction", "input", "output"),
    "alpaca_instruct": ("instruct", "instruction", "input", "output"),
    "alpaca_chat": ("chat", "instruction", "input", "output"),
    "gpteacher": ("instruct", "instruction", "input", "response"),
    "oasst": ("instruct", "INSTRUCTION", None, "RESPONSE"),
}
"""The style, and the fields of the instruction, the input and the answer."""
WRITTEN_OUT_TEMPLATES = ("chatml", "llama3")
"""A type such as `chatml.intel` names the template, and then the shape of the records."""
_PROMPT_FIELDS = {
    "intel": "question",
    "icr": "input",
    "argilla": "instruction",
    "prompt_pairs": "prompt",
    "ultra": "prompt",
}
_FIRST_PROMPT_FIELD = (
    "{{ prompt if prompt is defined else input if input is defined else question if question is defined else "
    "instruction }}"
)
_TURN_FLAGS = ("train", "training", "trainable", "weight", "loss", "learn")


def options_for(dataset: Settings, family: str, conversion: Conversion) -> Options:
    if isinstance(dataset.get("type"), dict):
        written = dataset.section("type")
        options = _own_format(dataset, written, family)
        conversion.leave_unasked(written)
        return options
    if family == "sequence":
        return _sequence(dataset, conversion)
    if family == "prompt":
        if dataset.text("type"):
            raise dataset.refusal("type", "Write this function as the `transform` of a source of `kind: prompt`.")
        conversion.leave(dataset, "path", "List the fields that the reward functions read under `keep_fields`.")
        return {"kind": "prompt"}
    return _replied(dataset, family, conversion)


def _sequence(dataset: Settings, conversion: Conversion) -> Options:
    name, _, style = dataset.text("type").partition(":")
    if not name:
        return {"kind": "pretokenized"}
    if name in ("completion", "pretrain"):
        return {"kind": "text", "text": dataset.text("field") or dataset.text("text_column", "text")}
    if name in ("chat_template", "sharegpt"):
        return _chat(dataset, "messages" if name == "chat_template" else "conversations", conversion)
    if name in _ALPACAS:
        default, instruction, context, answer = _ALPACAS[name]
        style = style or (dataset.text("conversation") if name == "alpaca_chat" else "") or default
        if style in STYLES:
            template = alpaca_template(STYLES[style], instruction, context)
            return {"kind": "prompt_completion", "prompt_template": template, "completion": answer}
    raise _unknown_type(dataset)


def _chat(dataset: Settings, default: str, conversion: Conversion) -> Options:
    options = {"kind": "chat", "messages": dataset.text("field_messages", default), **_turn_options(dataset)}
    if (tools := dataset.text("field_tools", "tools")) != "tools":
        options["tools"] = tools
    if system := dataset.text("field_system"):
        options["system"] = system
    if dataset.text("message_field_training", "train") not in _TURN_FLAGS or dataset.get(
        "message_field_training_detail"
    ):
        key = "message_field_training" + "_detail" * bool(dataset.get("message_field_training_detail"))
        raise dataset.refusal(key, "pretok trains a reply whole or not at all. Give each a `weight` of 0 or 1.")
    for key in ("field_thinking", "template_thinking_key"):
        if dataset.text(key, REASONING_KEYS[0]) not in REASONING_KEYS:
            raise dataset.refusal(key, "Rename it to `reasoning_content`, which is where pretok reads reasoning.")
    if dataset.texts("roles_to_train") not in ([], ["assistant"], ["gpt"], ["gpt", "assistant"], ["assistant", "gpt"]):
        conversion.leave(dataset, "roles_to_train", "Only replies are trained. `train_on: all` trains every token.")
    for key in ("train_on_eos", "train_on_eot"):
        if dataset.text(key, "turn") != "turn":
            conversion.leave(dataset, key, "pretok trains the token that closes each trained reply, and no other.")
    reasons = {
        "drop_system_message": "System turns are kept. A `transform` can remove them.",
        "split_thinking": "Reasoning stays in the reply's text, where the chat template may read it.",
    }
    conversion.leave_given(dataset, reasons)
    return options


def _turn_options(dataset: Settings) -> Options:
    mappings = dataset.section("message_property_mappings")
    check_turn_keys(mappings, "role", "content")
    check_turn_keys(dataset, "message_field_role", "message_field_content")
    for key in mappings.unasked():
        if mappings.values[key] != key:
            raise mappings.refusal(key, "pretok renames no key of a turn. A `transform` can.")
    roles = dataset.section("roles")
    return roles_to_map(roles, {key: (key, roles.texts(key)) for key in roles.values})


def _replied(dataset: Settings, family: str, conversion: Conversion) -> Options:
    module, _, shape = dataset.text("type").partition(".")
    options: Options = {"kind": family}
    if module in ("", "passthrough"):
        return options
    if (module, family) == ("bradley_terry", "preference"):
        return {**options, "prompt": "input", "as_chat": True}
    if (module, family) == ("chat_template", "preference"):
        prompt = dataset.text("field_messages", "messages") if shape in ("", "default") else False
        sides = {side: dataset.text(f"field_{side}", side) for side in ("chosen", "rejected")}
        return {**options, "prompt": prompt, **sides, "as_chat": True, **_turn_options(dataset)}
    if module in WRITTEN_OUT_TEMPLATES:
        if family == "preference" and shape in ("argilla_chat", "ultra"):
            return {**options, "prompt": False, "as_chat": True}
        if shape == "argilla_chat":
            return {**options, "messages": "completion", "as_chat": True}
        if shape in _PROMPT_FIELDS:
            return {**options, "prompt": _PROMPT_FIELDS[shape], "as_chat": True}
        if shape in ("", "default"):
            return {**options, "prompt_template": _FIRST_PROMPT_FIELD, "as_chat": True}
    raise _unknown_type(dataset)


def _own_format(dataset: Settings, written: Settings, family: str) -> Options:
    if family == "sequence":
        template, answer = own_template(written), written.text("field_output", "output")
        return {"kind": "prompt_completion", "prompt_template": template, "completion": answer}
    if family == "prompt":
        raise _unknown_type(dataset)
    system, prompt = (variable(written, f"field_{key}", key) for key in ("system", "prompt"))
    fields = {"system": if_filled(system, printed(system)), "prompt": printed(prompt)}
    options = {"kind": family, "prompt_template": formatted(written, "prompt_format", "{prompt}", fields)}
    for reply in ("chosen", "rejected") if family == "preference" else ("completion",):
        options[reply] = written.text(f"field_{reply}", reply)
        if written.text(f"{reply}_format", f"{{{reply}}}") != f"{{{reply}}}":
            why = "A reply is taken as it is, with EOS. For a chat's markers use `as_chat`, and else a `transform`."
            raise written.refusal(f"{reply}_format", why)
    if family == "feedback":
        options["label"] = written.text("field_label", "label")
    return {**options, "system": False}


def _unknown_type(dataset: Settings) -> Unconvertible:
    return dataset.refusal(
        "type", "pretok does not know this format. Write it as a `prompt_template`, or as a `transform`."
    )
