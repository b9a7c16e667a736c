"""Runs in axolotl's venv: loads each config's data as `axolotl train` would, and saves it as JSON beside the config."""

import json
import os
import sys
from pathlib import Path

os.environ["AXOLOTL_DO_NOT_TRACK"] = "1"  # Its telemetry starts when it is imported.

from axolotl.cli.config import load_cfg
from axolotl.common.datasets import load_datasets, load_preference_datasets
from axolotl.loaders import load_tokenizer
from datasets import Dataset

# It keeps a copy of what it has loaded for the next run, and starts two slow processes to write that.
Dataset.save_to_disk = lambda *_, **__: None

if __name__ == "__main__":
    for path in map(Path, sys.argv[1:]):
        os.chdir(path.parent)
        config = load_cfg(str(path))
        rows = (load_preference_datasets if config.rl else load_datasets)(cfg=config).train_dataset
        loaded = {"rows": list(rows), "added_tokens": load_tokenizer(config).get_added_vocab()}
        path.with_suffix(".json").write_text(json.dumps(loaded))
