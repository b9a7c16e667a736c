"""An entry of LLaMA-Factory's `dataset_info.json`, or of the dataset list of its v1, as the keys of a source."""

from typing import Any

from pretok_dagster.scaffold.converting.conversion import Conversion
from pretok_dagster.scaffold.converting.places import Place, split_of
from pretok_dagster.scaffold.converting.prompt_formats import variable
from pretok_dagster.scaffold.converting.settings import Settings
from pretok_dagster.scaffold.converting.turn_keys import check_turn_keys, roles_to_map

Options = dict[str, Any]

_ALPACA_COLUMNS = {"prompt": "instruction", "query": "input", "response": "output"}
_ROLE_TAGS = {"user_tag": "user", "assistant_tag": "assistant", "observation_tag": "tool", "system_tag": "system"}
_V1_CONVERTERS: dict[str, Options] = {
    "alpaca": {"kind": "chat", "prompt_template": "{{ instruction }}{{ input | default('') }}", "completion": "output"},
    "sharegpt": {"kind": "chat", "messages": "conversations"},
    "pair": {"kind": "preference", "prompt": False},
}
_FIRST_NOT_RANDOM = "`take` keeps the first so many records. They are not drawn at random, and none is repeated."


def place_of(dataset: Settings, folder: str, is_held_out: bool, conversion: Conversion) -> Place:
    places = conversion.places
    for key in ("ms_hub_url", "om_hub_url", "script_url"):
        if dataset.get(key) and not dataset.get("hf_hub_url"):
            raise dataset.refusal(key, "pretok cannot read it there. Save the data as files, and give a `file_name`.")
    if name := dataset.text("hf_hub_url"):
        keys = {"dataset": name, "config": dataset.text("subset"), "data_dir": dataset.text("folder")}
        return places.of_hub(dataset, {**keys, "split": split_of(dataset)[0]}, is_held_out)
    if url := dataset.text("cloud_file_name"):
        return places.of_files([url], is_held_out)
    if not (name := dataset.text("file_name")):
        raise dataset.refusal("file_name", "The dataset has neither this nor `hf_hub_url`.")
    return places.of_files([name if name.startswith("/") else f"{folder}/{name}"], is_held_out)


def options_of(dataset: Settings, kind: str, conversion: Conversion) -> Options:
    """`kind` is the one that the stage calls for."""
    columns = dataset.section("columns")
    for key in ("images", "videos", "audios"):
        if columns.get(key):
            raise columns.refusal(key, "Only text can be tokenized.")
    if bool(dataset.get("ranking")) != (kind == "preference"):
        raise dataset.refusal("ranking", "It must be true for the stages `dpo` and `rm`, and only for those.")
    formatting = dataset.text("formatting", "alpaca")
    if formatting not in ("alpaca", "sharegpt", "openai") or (kind == "text" and formatting != "alpaca"):
        raise dataset.refusal("formatting", "pretok does not know this format for this stage.")
    if not columns.values:
        # With no `columns`, these have their defaults. Beside any other, they have none.
        columns.values.update(_ALPACA_COLUMNS, messages="conversations")
    options: Options = {"kind": kind}
    if kind == "text":
        options["text"] = _column(columns, "prompt")
    else:
        options |= _alpaca(columns, kind) if formatting == "alpaca" else _turns(dataset, columns, kind)
        options |= _replies(columns, kind)
        options["system"] = columns.text("system") or False
        if tools := columns.text("tools"):
            options["tools"] = tools
    take = split_of(dataset)[1]
    if count := int(dataset.number("num_samples")):
        conversion.leave(dataset, "num_samples", _FIRST_NOT_RANDOM)
        take = min(count, take) if isinstance(take, int) else count
    return options | ({"take": take} if take else {})


def v1_source(dataset: Settings, is_held_out: bool, is_dpo: bool, conversion: Conversion) -> tuple[Place, Options]:
    path, (split, take) = dataset.text("path"), split_of(dataset)
    own = {"kind": "preference", "prompt": False, "chosen": "chosen_messages", "rejected": "rejected_messages"}
    converters = {**_V1_CONVERTERS, "": own if is_dpo else {"kind": "chat", "messages": "messages"}}
    if dataset.text("converter") not in converters:
        raise dataset.refusal("converter", "pretok does not know it. Write it as a source's `transform`.")
    options = dict(converters[dataset.text("converter")])
    if size := int(dataset.number("size")):
        conversion.leave(dataset, "size", _FIRST_NOT_RANDOM)
    if size or take:
        options["take"] = size or take
    if not path:
        raise dataset.refusal("path", "The dataset has no path.")
    if dataset.text("source", "hf_hub") == "hf_hub":
        return conversion.places.of_hub(dataset, {"dataset": path, "split": split}, is_held_out), options
    return conversion.places.of_files([path], is_held_out), options


def _alpaca(columns: Settings, kind: str) -> Options:
    options: Options = {"prompt": _column(columns, "prompt")}
    if columns.text("query"):
        prompt, query = variable(columns, "prompt", ""), variable(columns, "query", "")
        options = {"prompt_template": f"{{{{ [{prompt}, {query} | default('')] | select | join('\n') }}}}"}
    if kind in ("chat", "feedback"):
        options["completion"] = _column(columns, "response")
    if kind != "chat":
        options["as_chat"] = True
    return {**options, "history": columns.text("history") or False}


def _turns(dataset: Settings, columns: Settings, kind: str) -> Options:
    tags = dataset.section("tags")
    check_turn_keys(tags, "role_tag", "content_tag")
    if tags.text("function_tag", "function_call") not in ("function_call", "tool_call"):
        raise tags.refusal("function_tag", "pretok reads calls from turns of the role `function_call` or `tool_call`.")
    roles = roles_to_map(tags, {key: (role, tags.texts(key)) for key, role in _ROLE_TAGS.items()})
    return {"prompt" if kind == "preference" else "messages": _column(columns, "messages"), **roles}


def _replies(columns: Settings, kind: str) -> Options:
    if kind == "preference":
        return {side: _column(columns, side) for side in ("chosen", "rejected")}
    return {"label": _column(columns, "kto_tag")} if kind == "feedback" else {}


def _column(columns: Settings, key: str) -> str:
    if not (name := columns.text(key)):
        raise columns.refusal(key, "This stage needs that column, and the dataset does not name it.")
    return name
