"""Runs in LLaMA-Factory's venv: loads each config's data as training would, and saves it as JSON beside the config."""

import json
import os
import sys
from pathlib import Path

import run_llamafactory  # noqa: F401  # It makes LLaMA-Factory importable.
import yaml
from llamafactory.data import get_dataset, get_template_and_fix_tokenizer
from llamafactory.hparams import get_train_args
from llamafactory.model import load_tokenizer

for path in map(Path, sys.argv[1:]):
    os.chdir(path.parent)
    model, data, training, finetuning, _ = get_train_args(yaml.safe_load(path.read_text()))
    tokenizer = load_tokenizer(model)["tokenizer"]
    template = get_template_and_fix_tokenizer(tokenizer, data)
    stage = "rm" if finetuning.stage == "dpo" else finetuning.stage
    rows = get_dataset(template, model, data, training, stage, tokenizer)["train_dataset"]
    loaded = {"rows": list(rows), "added_tokens": tokenizer.get_added_vocab()}
    path.with_suffix(".json").write_text(json.dumps(loaded))
