"""Runs in LLaMA-Factory's venv: trains with each config that it is given, as `llamafactory-cli train` would."""

import sys
import types
from importlib.machinery import ModuleSpec

import transformers  # noqa: F401  # It must look for torchaudio before the stand-in exists.
import yaml

# LLaMA-Factory imports torchaudio for audio alone, and its wheel does not load beside a CPU build of torch.
sys.modules["torchaudio"] = types.ModuleType("torchaudio")
sys.modules["torchaudio"].__spec__ = ModuleSpec("torchaudio", None)

from llamafactory.train.tuner import run_exp  # noqa: E402

if __name__ == "__main__":
    for path in sys.argv[1:]:
        with open(path) as file:
            run_exp(yaml.safe_load(file))
