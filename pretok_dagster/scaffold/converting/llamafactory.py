"""A LLaMA-Factory config, with its `dataset_info.json`, to the keys of a recipe."""

from collections.abc import Iterator
from typing import Any

from pretok_dagster.scaffold.converting.conversion import Conversion
from pretok_dagster.scaffold.converting.llamafactory_datasets import options_of, place_of, v1_source
from pretok_dagster.scaffold.converting.places import Place, Places, is_text_file
from pretok_dagster.scaffold.converting.settings import Settings
from pretok_dagster.scaffold.converting.trainer_lines import llamafactory_lines
from pretok_dagster.scaffold.guessing.paths import name_for
from pretok_dagster.scaffold.guessing.trial import CHATML

_KINDS = {"pt": "text", "sft": "chat", "dpo": "preference", "rm": "preference", "kto": "feedback"}
_UNTIL = {"interleave_under": "first_exhausted", "interleave_over": "all_exhausted"}
_INFO = "dataset_info.json"
_CHATML_TOKENS = ["<|im_end|>", "<|im_start|>"]
"""In the order in which its template adds them, after the config's own. The first becomes EOS."""
_JOINED_TEXTS = (
    "pretok joins all the texts after its shuffle. LLaMA-Factory joins each batch, and drops what is left over. With "
    "the tokenizer's `add_bos_token` it writes BOS over each row's first token, and it puts none before a text."
)
_SINGLE_TEXTS = (
    "A text starts with BOS if the tokenizer adds one. LLaMA-Factory goes by the tokenizer's `add_bos_token` alone: "
    "where that is not set, `bos: false` on the sources gives its ids."
)
_NOT_CARRIED = {
    "split_special_tokens": "Set `special_token_text: plain` on the sources. A template's own tokens stay whole.",
    "streaming": "pretok reads all the data. Cap a large source with `take`.",
    "default_system": "Write it into a `chat_template`, or add it with a `transform`.",
    "tool_format": "The chat template decides how tools and calls are written.",
    "preserve_thinking": "The chat template decides. `train_on: each` trains the reasoning of every reply.",
    "new_special_tokens_config": "List its tokens under the tokenizer's `add_tokens`.",
    "eval_on_each_dataset": "The held-out datasets become one split.",
    "tokenized_path": "The recipe reads the raw datasets, and not what is saved there.",
}


def convert(config: Settings, places: Places) -> Conversion:
    conversion = Conversion("LLaMA-Factory", places)
    stage, is_v1 = config.text("stage", "sft"), "train_dataset" in config.values
    if stage not in _KINDS:
        raise config.refusal("stage", f"pretok prepares data for the stages {', '.join(_KINDS)}.")
    conversion.name_tokenizer(config, ("model", "model_name_or_path"), "model_revision")
    for key in ("add_tokens", "add_special_tokens", "new_special_tokens"):
        conversion.add_tokens(config.texts(key, ","))
    datasets_key = "train_dataset" if is_v1 else "dataset"
    positions = {}
    for key in (datasets_key, "eval_dataset"):
        for position, (name, dataset) in enumerate((_v1_datasets if is_v1 else _datasets)(config, key, places)):
            with conversion.one_dataset():
                place, options = _source(config, dataset, is_v1, key == "eval_dataset", conversion)
                conversion.leave_unasked(dataset)
                positions[conversion.add_source(name, place, options)] = position
    conversion.require_training_data(config, datasets_key)
    _template(config, stage == "pt", conversion)
    _mixture(config, positions, conversion)
    conversion.leave_given(config, _NOT_CARRIED)
    conversion.trainer_lines = llamafactory_lines(conversion, stage, is_v1)
    return conversion


def _datasets(config: Settings, key: str, places: Places) -> Iterator[tuple[str, Settings]]:
    names, folder = config.texts(key, ","), config.text("dataset_dir", "data")
    if folder == "ONLINE":
        yield from ((name_for([name]), Settings({"hf_hub_url": name}, config.file)) for name in names)
    elif folder.startswith("REMOTE:"):
        raise config.refusal("dataset_dir", f"Download its {_INFO}, and name the folder that holds it.")
    elif names:
        if not (file := places.find(f"{folder}/{_INFO}")):
            why = f"There is no {folder}/{_INFO}. Run this in the folder where you run LLaMA-Factory."
            raise config.refusal("dataset_dir", why)
        info = Settings.read(file)
        for name in names:
            if name not in info.values:
                raise config.refusal(key, f"{file} has no dataset `{name}`.")
            yield name, info.section(name)


def _v1_datasets(config: Settings, key: str, places: Places) -> Iterator[tuple[str, Settings]]:
    if (path := config.text(key)).endswith(".yaml"):
        if not (file := places.find(path)):
            raise config.refusal(key, "There is no such file. Run this in the folder where you run LLaMA-Factory.")
        listed = Settings.read(file)
        yield from ((name, listed.section(name)) for name in listed.values)
    elif path:
        source = "hf_hub" if places.is_hub_id(path) else "local"
        yield name_for([path]), Settings({"path": path, "source": source}, config.file)


def _source(
    config: Settings, dataset: Settings, is_v1: bool, is_held_out: bool, conversion: Conversion
) -> tuple[Place, dict[str, Any]]:
    kind = _KINDS[config.text("stage", "sft")]
    if is_v1:
        place, options = v1_source(dataset, is_held_out, kind == "preference", conversion)
    else:
        options = options_of(dataset, kind, conversion)
        place = place_of(dataset, config.text("dataset_dir", "data"), is_held_out, conversion)
        dataset.get("file_sha1")
    if is_text_file(place):
        conversion.leave(dataset, "file_name", "A text file is one document, and not one for each line.")
    if most := int(config.number("max_samples")):
        take = options.get("take", most)
        if isinstance(take, int):
            options["take"] = min(take, most)
        else:
            conversion.leave(config, "max_samples", "A source has one `take`, which is its share of a split.")
    if options["kind"] == "text" and config.get("packing") is False:
        options["max_document_tokens"] = _cutoff_len(config)
    if options["kind"] == "chat" and (config.get("train_on_prompt") or config.get("mask_history")):
        options["train_on"] = "all" if config.get("train_on_prompt") else "last"
    if options["kind"] != "text" and config.get("enable_thinking") is False:
        options["template_args"] = {"enable_thinking": False}
    return place, options


def _template(config: Settings, is_pretraining: bool, conversion: Conversion) -> None:
    """Its templates are Python, so none can be copied. One may also add tokens, and replace EOS."""
    name = config.text("template")
    if name == "chatml":
        conversion.add_tokens(_CHATML_TOKENS)
        conversion.tokenizer["eos_token"] = _CHATML_TOKENS[0]
        if not is_pretraining:
            conversion.use_template(CHATML.name, CHATML.read_text("utf-8"))
            why = (
                "LLaMA-Factory also trains the line break after a reply, and writes tools and calls in words of its "
                "own. The rest is carried over."
            )
            conversion.leave(config, "template", why)
    elif not is_pretraining:
        why = "The tokenizer's own chat template is used, which may differ. Look at `pretok show all`."
        conversion.leave(config, "template", why)
    elif name:
        why = "Texts end with the tokenizer's own EOS, which a template may replace. If so, set `eos_token`."
        conversion.leave(config, "template", why)


def _cutoff_len(config: Settings) -> int:
    return int(config.number("cutoff_len", 2048))


def _mixture(config: Settings, positions: dict[str, int], conversion: Conversion) -> None:
    """`positions` has each source's place among the config's datasets, which is that of its probability."""
    mixture = conversion.mixture
    mixture["sources"] = list(conversion.sources)
    strategy = config.text("mix_strategy", "concat")
    if strategy in _UNTIL:
        shares = _probabilities(config, max(positions.values()) + 1)
        # Weights choose among the training data only.
        mixture["sources"] = {
            name: shares[position] if conversion.splits[name] == "train" else 0 for name, position in positions.items()
        }
        mixture.update(weight_by="documents", until=_UNTIL[strategy])
    elif strategy != "concat":
        conversion.leave(config, "mix_strategy", "Every record is taken once, and all are shuffled together.")
    mixture["sequence_len"] = _cutoff_len(config)
    if config.text("stage") == "pt":
        mixture["layout"] = "unpadded" if config.get("packing") is False else "concat"
        conversion.leave(config, "stage", _JOINED_TEXTS if mixture["layout"] == "concat" else _SINGLE_TEXTS)
    else:
        mixture["overlong"] = "truncate"
        why = "It is `sequence_len`. pretok cuts a longer record at its end, and never shortens its prompt."
        conversion.leave(config, "cutoff_len", why)
        if conversion.family == "sequence" and (config.get("packing") or config.get("neat_packing")):
            mixture["layout"] = "packed"
    conversion.hold_out(config, "val_size")
    if config.get("disable_shuffling"):
        mixture["shuffle"] = False
    if seed := int(config.number("seed")):
        mixture["seed"] = seed
    mixture["exports"] = ["llamafactory"]


def _probabilities(config: Settings, count: int) -> list[float]:
    try:
        shares = list(map(float, config.texts("interleave_probs", ","))) or [1.0] * count
    except ValueError:
        shares = []
    if len(shares) < count:
        raise config.refusal("interleave_probs", "Expected a number for each dataset.")
    return shares
