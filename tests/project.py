"""A recipe in a folder, built through the steps alone: quick, and with no Dagster."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import tokenizers
import yaml

from pretok_dagster import load_recipe
from pretok_dagster.building.workspace import Observer, Sizes, Workspace
from pretok_dagster.steps.graph import steps_of
from tests.support import write_jsonl

BOS, EOS, START, END = 256, 257, 258, 259
"""The special ids of the byte tokenizer, whose other ids are the text's UTF-8 bytes."""
AB = 260

TINY = Sizes(block_bytes=256, part_tokens=400, row_group_tokens=150, parts_per_export_file=2)
"""Many blocks, buckets and parts from little data."""

_TEMPLATE = "{% for m in messages %}<|start|>{{ m.role }}:{{ m.content }}<|end|>{% endfor %}"
_TEMPLATE += "{% if add_generation_prompt %}<|start|>assistant:{% endif %}"


def save_byte_tokenizer(folder, adds_bos=False, eos=True):
    """With it, an expected row can be written out by hand: "ab" is [97, 98]."""
    shown = [*range(33, 127), *range(161, 173), *range(174, 256)]
    hidden = [byte for byte in range(256) if byte not in shown]
    vocab = {**{chr(byte): byte for byte in shown}, **{chr(256 + n): byte for n, byte in enumerate(hidden)}}
    backend = tokenizers.Tokenizer(tokenizers.models.BPE(vocab, []))
    backend.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = tokenizers.decoders.ByteLevel()
    backend.add_special_tokens(["<s>", "</s>", "<|start|>", "<|end|>"])
    if adds_bos:
        backend.post_processor = tokenizers.processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", BOS)])
    folder.mkdir(parents=True, exist_ok=True)
    backend.save(str(folder / "tokenizer.json"))
    config = {"tokenizer_class": "PreTrainedTokenizerFast", "bos_token": "<s>", "chat_template": _TEMPLATE}
    write_jsonl(folder / "tokenizer_config.json", [{**config, **({"eos_token": "</s>"} if eos else {})}])


def save_merging_tokenizer(folder):
    """The byte tokenizer, but "ab" is the one token `AB`."""
    save_byte_tokenizer(folder)
    backend = json.loads((path := folder / "tokenizer.json").read_text())
    backend["model"]["vocab"].update({token["content"]: token["id"] for token in backend["added_tokens"]}, ab=AB)
    backend["model"]["merges"] = [["a", "b"]]
    path.write_text(json.dumps(backend))


class Heard(Observer):
    def __init__(self):
        self.warnings = []

    def warn(self, message):
        self.warnings.append(message)


class Project:
    """`recipe` is a plain dict to change at will. After `build`, `built` counts the shards that were tokenized."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.path = self.folder / "pretok.yaml"
        self.store = self.folder / "store"
        self.recipe = {"tokenizer": "bytes", "sources": {}, "evals": {}, "mixtures": {}}
        save_byte_tokenizer(self.folder / "bytes")

    def source(self, name, records, kind="text", **options):
        """One JSON Lines file, `NAME/0.jsonl`. A string stands for a record with that text."""
        self.write(f"{name}/0.jsonl", records)
        self.recipe["sources"][name] = {"kind": kind, "files": name, **options}

    def eval(self, name, records, kind="prompt_completion", **options):
        self.write(f"{name}/0.jsonl", records)
        self.recipe["evals"][name] = {"kind": kind, "files": name, **options}

    def mixture(self, name, sources, **options):
        self.recipe["mixtures"][name] = {"sources": sources, **options}

    def widen_tokenizer(self, **options):
        """Past two bytes for an id: the recipe adds `<t65536>` as the special token of that id."""
        backend = json.loads((path := self.folder / "bytes/tokenizer.json").read_text())
        backend["model"]["vocab"].update({token["content"]: token["id"] for token in backend["added_tokens"]})
        backend["model"]["vocab"].update({f"<t{id_}>": id_ for id_ in range(260, 65_536)})
        path.write_text(json.dumps(backend))
        self.recipe["tokenizer"] = {"name": "bytes", "add_tokens": ["<t65536>"], **options}

    def write(self, path, records):
        return write_jsonl(self.folder / path, [{"text": one} if isinstance(one, str) else one for one in records])

    def save(self):
        self.path.write_text(yaml.safe_dump(self.recipe, sort_keys=False))
        return load_recipe(self.path)

    def build(self, *names, **workspace_options):
        """The manifests, by the name of their output."""
        recipe, heard, manifests = self.save(), Heard(), {}
        self.warnings = heard.warnings
        with Workspace(recipe, heard, **workspace_options) as workspace:
            try:
                workspace.steps_to_run = list((steps := steps_of(recipe, names)).values())
                for name, step in steps.items():
                    manifests[name] = step.ensure(workspace, manifests)
            finally:
                self.built = len(workspace.shards_built)
        return manifests

    def mix(self, sources, sizes=TINY, **options):
        """The `train` rows of the mixture `mix`, with these settings. Its manifest is then `self.manifest`."""
        self.mixture("mix", sources, **options)
        self.manifest = self.build("mix", sizes=sizes)["mix"]
        return rows_of(self.manifest)

    def run(self, *arguments, **options):
        """The command line, in a process of its own."""
        self.save()
        return pretok(*arguments, cwd=self.folder, **options)


def pretok(*arguments, env=None, **options):
    command = [sys.executable, "-m", "pretok_dagster", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env={**os.environ, **(env or {})}, **options)


def table_of(manifest, split="train"):
    """Read as a trainer would: every file of the split's folder."""
    return pa.concat_tables(pq.read_table(part) for part in sorted(Path(manifest.path, split).iterdir()))


def rows_of(manifest, split="train"):
    return table_of(manifest, split).to_pylist()


def texts_of(rows):
    """Rows of the byte tokenizer as text, with `$` for EOS."""
    return [bytes(ord("$") if id_ == EOS else id_ for id_ in row["input_ids"]).decode() for row in rows]


def snapshot(folder):
    """Every file below a folder, with its bytes and when it was written."""
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder): (path.read_bytes(), path.stat().st_mtime_ns) for path in files}
