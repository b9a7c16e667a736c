"""An axolotl config to the keys of a recipe."""

import os
from pathlib import Path
from typing import Any

from pretok_dagster.core.families import FAMILY_COLUMNS
from pretok_dagster.recipe.file_names import format_and_compression
from pretok_dagster.scaffold.converting.axolotl_templates import choose_template
from pretok_dagster.scaffold.converting.axolotl_types import options_for
from pretok_dagster.scaffold.converting.conversion import Conversion
from pretok_dagster.scaffold.converting.places import Place, Places, is_text_file, split_of
from pretok_dagster.scaffold.converting.settings import Settings
from pretok_dagster.scaffold.converting.trainer_lines import axolotl_lines
from pretok_dagster.scaffold.guessing.paths import name_for

_FAMILIES = {
    "": "sequence",
    **dict.fromkeys(("dpo", "ipo", "orpo", "simpo"), "preference"),
    "kto": "feedback",
    **dict.fromkeys(("grpo", "gdpo"), "prompt"),
}
_OVERLONG = {"drop": "drop", "truncate": "truncate", "raise": "fail"}
_BUILDERS = ("json", "csv", "parquet", "arrow", "text")
_MOST_ROWS_OF_A_TEXT = 64
_READS_ALL = "axolotl streams only what `max_steps` needs, but pretok reads it all. Cap a large source with `take`."
_NOT_CARRIED = {
    "pretraining_dataset": f"{_READS_ALL} Its texts are cut into rows that neither overlap nor join.",
    "streaming": _READS_ALL,
    "processor_type": "Only text is tokenized. A record with an image or a sound is a bad row.",
    "tokenizer_use_mistral_common": "pretok uses `transformers` and a Jinja chat template, whose ids may differ.",
    "tokenizer_legacy": "pretok loads the tokenizer with its own default.",
    "added_tokens_overrides": "Save the tokenizer with these tokens renamed, and name its folder in the recipe.",
    "default_system_message": "Write it into a `chat_template`, or add it with a `transform`.",
    "eval_sequence_len": "Every split has the one `sequence_len`.",
    "min_sample_len": "pretok has no least number of tokens. A source's `min_chars` counts characters.",
    "max_prompt_len": "A prompt is limited only by `sequence_len`.",
    "dataset_shard_num": "All the data is used. A source's `take` caps it.",
    "shuffle_before_merging_datasets": "pretok shuffles all the sources together, or not at all.",
    "pretraining_sample_concatenation": "The mixture's `layout: concat` joins documents.",
    "use_pose": "pretok writes no such positions.",
}


def convert(config: Settings, places: Places) -> Conversion:
    conversion = Conversion("axolotl", places)
    family = "preference" if config.get("reward_model") else _FAMILIES.get(config.text("rl"))
    if not family or config.get("process_reward_model"):
        raise config.refusal("process_reward_model" if family else "rl", "pretok has no kind of rows for this method.")
    _tokenizer(config, conversion)
    with_turns = []
    for key in ("pretraining_dataset", "datasets", "test_datasets"):
        for dataset in config.sections(key):
            if key == "pretraining_dataset":
                dataset.values["type"] = dataset.values.get("type") or "pretrain"
            with conversion.one_dataset():
                options = _add_dataset(config, dataset, family, key == "test_datasets", conversion)
                if options["kind"] in ("chat", "prompt") or options.get("as_chat"):
                    with_turns.append(dataset)
    conversion.require_training_data(config, "datasets")
    choose_template(config, with_turns, conversion)
    _mixture(config, conversion)
    conversion.leave_given(config, _NOT_CARRIED)
    method = "reward_model" if config.get("reward_model") else config.text("rl")
    conversion.trainer_lines = axolotl_lines(conversion, method, has_turns=bool(with_turns))
    return conversion


def _tokenizer(config: Settings, conversion: Conversion) -> None:
    conversion.name_tokenizer(config, ("tokenizer_config", "base_model_config", "base_model"), "revision_of_model")
    if config.text("tokenizer_type", "AutoTokenizer") != "AutoTokenizer":
        conversion.leave(config, "tokenizer_type", "pretok loads the class that `AutoTokenizer` chooses.")
    special = config.section("special_tokens")
    # In axolotl's order, which decides the ids of new tokens.
    for key in ("bos_token", "eos_token", "pad_token", "unk_token"):
        if token := special.text(key):
            conversion.add_tokens([token])
            if key in ("eos_token", "pad_token"):
                conversion.tokenizer[key] = token
            else:
                conversion.leave(special, key, "The token is added, but the tokenizer's own keeps this role.")
    if isinstance(config.get("tokens"), dict):
        conversion.leave(config, "tokens", "Expected a list of tokens.")
    else:
        conversion.add_tokens(config.texts("tokens"))
    conversion.add_tokens(special.texts("additional_special_tokens"))
    conversion.leave_unasked(special)


def _add_dataset(
    config: Settings, dataset: Settings, family: str, is_held_out: bool, conversion: Conversion
) -> dict[str, Any]:
    options = options_for(dataset, family, conversion)
    if config.get("train_on_inputs") and options["kind"] in ("chat", "prompt_completion"):
        options["train_on"] = "all"
        if options["kind"] == "chat":
            conversion.leave(config, "train_on_inputs", "pretok also trains the header of each turn.")
    if options["kind"] == "chat" and not config.get("eot_tokens"):
        why = "Without it, axolotl trains the marker that closes a reply only if that is EOS. pretok always trains it."
        conversion.leave(config, "eot_tokens", why)
    if dataset.get("type") == "completion":
        options["max_document_tokens"] = _MOST_ROWS_OF_A_TEXT * _sequence_len(config)
    if (arguments := config.section("chat_template_kwargs").values) and options["kind"] in ("chat", *FAMILY_COLUMNS):
        options["template_args"] = dict(arguments)
    split, take = split_of(dataset)
    if take := _share(dataset, take, conversion):
        options["take"] = take
    for subset in dataset.texts("name") or [""]:
        place = _place(dataset, subset, split, is_held_out, conversion.places)
        if is_text_file(place):
            conversion.leave(dataset, "path", "A text file is one document, and not one for each line.")
        stem = name_for([dataset.text("path") if dataset.text("path") not in _BUILDERS else "data"])
        conversion.add_source(f"{stem}_{subset}", place, options)
    for key in ("chat_template", "chat_template_jinja", "trust_remote_code", "preprocess_shards"):
        dataset.get(key)
    conversion.leave_unasked(dataset)
    return options


def _share(dataset: Settings, take: int | str | None, conversion: Conversion) -> int | str | None:
    """`weight` and `shards` each keep a random part of what the split gives."""
    for key, share in (("weight", dataset.number("weight", 1)), ("shards", 1 / (dataset.number("shards") or 1))):
        if 0 < share < 1:
            if isinstance(take, int):
                take = max(1, int(take * share))
            else:
                take = f"{float((take or '100%')[:-1]) * share:.6f}".rstrip("0").rstrip(".") + "%"
            conversion.leave(dataset, key, "`take` keeps as many records, but the first ones and not a random draw.")
    return take


def _place(dataset: Settings, subset: str, split: str, is_held_out: bool, places: Places) -> Place:
    path, revision = dataset.text("path"), dataset.text("revision")
    if not path:
        raise dataset.refusal("path", "The dataset has no path.")
    if isinstance(dataset.get("data_files"), dict):
        files = dataset.section("data_files").texts(split)
    else:
        files = dataset.texts("data_files")
    is_hub = path not in _BUILDERS and places.is_hub_id(path)
    found = None if "://" in path else places.find(path)
    if files and is_hub:
        files = [f"hf://datasets/{path}{'@' * bool(revision)}{revision}/{file}" for file in files]
    elif files:
        files = [file if "://" in file or places.find(file) or not found else f"{path}/{file}" for file in files]
    elif is_hub or (found and _has_splits(found, split)):
        name = path if is_hub else places.written(path)
        keys = {"dataset": name, "config": subset, "split": split, "revision": revision if is_hub else ""}
        return places.of_hub(dataset, keys, is_held_out)
    elif found and os.path.isfile(found / "dataset_dict.json"):
        files = [f"{path}/{split}"]
    place = places.of_files(files or [path], is_held_out)
    written = dataset.text("ds_type") or (path if path in _BUILDERS else "")
    is_unnamed = not any(format_and_compression(file.partition("?")[0])[0] for file in files or [path])
    if is_unnamed and written in _BUILDERS and not (found and found.is_dir() and not files):
        place.keys["format"] = written
    return place


def _has_splits(folder: Path, split: str) -> bool:
    """Whether `datasets` would choose among its files, by a card or by their names."""
    if not folder.is_dir() or any(os.path.isfile(folder / mark) for mark in ("dataset_dict.json", "state.json")):
        return False
    named = (path for word in (split, "test", "val", "dev", "eval") for path in folder.rglob(f"*{word}*"))
    return os.path.isfile(folder / "README.md") or any(named)


def _sequence_len(config: Settings) -> int:
    return int(config.number("sequence_len", 512))


def _mixture(config: Settings, conversion: Conversion) -> None:
    mixture = conversion.mixture
    mixture["sources"] = list(conversion.sources)
    mixture["sequence_len"] = _sequence_len(config)
    overlong = _OVERLONG.get(config.text("excess_length_strategy", "drop"))
    if not overlong or (overlong == "truncate" and conversion.family == "prompt"):
        conversion.leave(config, "excess_length_strategy", "Records that are too long are dropped.")
    elif overlong != "drop":
        mixture["overlong"] = overlong
    conversion.hold_out(config, "val_set_size")
    if config.get("dataset_exact_deduplication"):
        mixture["dedup"] = "exact"
    if config.get("shuffle_merged_datasets") is False or config.get("curriculum_sampling"):
        mixture["shuffle"] = False
    if seed := int(config.number("seed")):
        mixture["seed"] = seed
    if conversion.family != "sequence":
        mixture["exports"] = ["trl"]
