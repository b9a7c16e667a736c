"""What to put in the trainer's config so that it reads what pretok built. The manual's page on trainers has more."""

from pretok_dagster.scaffold.converting.conversion import MIXTURE, Conversion

_AXOLOTL_TRAINERS = {"kto": "KTOTrainer", "orpo": "ORPOTrainer", "reward_model": "RewardTrainer"}


def axolotl_lines(conversion: Conversion, method: str, has_turns: bool) -> list[str]:
    """`method` is the config's `rl`, or `reward_model`."""
    path, types = f"pretok path {MIXTURE}", ["type:"]
    if conversion.family != "sequence":
        path += " --export trl"
        if method == "reward_model" or method == "orpo" or (method == "kto" and has_turns):
            return [
                f"axolotl has no dataset type for what `{path}` holds. TRL's {_AXOLOTL_TRAINERS[method]} loads that "
                "folder as it is."
            ]
        is_chat_pair = has_turns and conversion.family == "preference"
        types = ["type: chat_template.default", "field_messages: prompt"] if is_chat_pair else []

    def dataset(key: str, split: str) -> list[str]:
        return [f"{key}:", f"  - path: FOLDER    # {path}", *(f"    {line}" for line in (f"split: {split}", *types))]

    lines = dataset("datasets", "train")
    if split := conversion.held_out_split:
        lines += dataset("test_datasets", split)
    lines += ["val_set_size: 0", f"sequence_len: {conversion.mixture['sequence_len']}"]
    if conversion.tokenizer.keys() & {"chat_template", "add_tokens"}:
        lines.append("tokenizer_config: FOLDER/pretrained    # pretok path tokenizer")
    if has_turns:
        lines.append("chat_template: tokenizer_default")
    advice = "Then, in axolotl's config, remove any `pretraining_dataset` or `dataset_prepared_path`, and set:"
    return [advice, *(f"  {line}" for line in lines)]


def llamafactory_lines(conversion: Conversion, stage: str, is_v1: bool) -> list[str]:
    if is_v1 and conversion.family == "preference":
        stage = "dpo"
    elif conversion.mixture.get("layout") == "unpadded":
        stage = "sft"  # The collator of `pt` cannot pad `labels`.
    lines = [
        f"stage: {stage}",
        f"tokenized_path: FOLDER    # pretok path {MIXTURE} --export llamafactory",
        "dataset: pretok           # any name: it is never read",
        *(["eval_dataset: pretok"] if conversion.held_out_split == "validation" else []),
        f"cutoff_len: {conversion.mixture['sequence_len']}",
        *(["neat_packing: true"] if conversion.mixture.get("layout") == "packed" else []),
    ]
    advice = ["Then, in LLaMA-Factory's config, remove any `val_size` or `eval_dataset`, and set:"]
    if is_v1:
        advice = ["LLaMA-Factory's v1 trainers read no tokenized data. In a config for its usual ones, set:"]
    after = ["LLaMA-Factory does not read the split `test`."] if "test" in conversion.splits.values() else []
    return [*advice, *(f"  {line}" for line in lines), *after]
