"""A trainer's config goes through `pretok init --from` and a build, and through the trainer's own loader."""

import json
import os
import re
import subprocess
from pathlib import Path

import yaml

from tests.cli.guessing import init
from tests.project import Project
from tests.support import ROOT


class Converted:
    """`said` is what `init` printed, and `built` has the manifests.

    The folder gets `before.yaml`, which is the config, and `after.yaml`, which also has the lines that `init` printed.
    """

    def __init__(self, folder, config, *options):
        self.folder = folder
        (folder / "before.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
        self.said = init(folder, "--from", folder / "before.yaml", *options).stdout
        self.project = project = Project(folder)
        project.recipe = yaml.safe_load(project.path.read_text("utf-8"))
        self.built = project.build()
        lines = re.sub(r"FOLDER(\S*) +# pretok path (.*)", self._filled, self.said.partition("and set:\n")[2])
        (folder / "after.yaml").write_text(yaml.safe_dump(config | yaml.safe_load(lines)))

    def _filled(self, found):
        return self.built[found[2].replace(" --export ", ".")].path + found[1]

    def loaded(self, name):
        return json.loads((self.folder / f"{name}.json").read_text())


def load_with(trainer, script, configs):
    """One process loads them all, as it is slow to start."""
    result = subprocess.run(
        [ROOT / f".venv-{trainer}/bin/python", Path(__file__).with_name(script), *configs],
        env={**os.environ, "HF_HUB_OFFLINE": "1", "HF_DATASETS_CACHE": str(configs[0].with_name("cache"))},
        capture_output=True,
        text=True,
        timeout=1200,
    )
    assert result.returncode == 0, result.stderr[-5000:]


def save_base_model(folder, tokenizer):
    """The loaders read a model's tokenizer and its config, and no weights."""
    import transformers

    tokenizer.save_pretrained(folder)
    transformers.GPT2Config(vocab_size=len(tokenizer), bos_token_id=None, eos_token_id=None).save_pretrained(folder)
    return str(folder)


def columns(rows, *names):
    return sorted([row[name] for name in names] for row in rows)


def chat(*texts):
    return [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(texts)]
