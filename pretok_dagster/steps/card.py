"""The dataset card in every output's folder: what it holds, and what it was made from."""

import re
from typing import Any

import yaml

from pretok_dagster.core.output_names import side_name
from pretok_dagster.core.reasons import BLOCKED
from pretok_dagster.core.safe_text import counted
from pretok_dagster.core.schema import TRAIN
from pretok_dagster.io.folder import Folder
from pretok_dagster.recipe.mixture_links import INHERITED
from pretok_dagster.recipe.model import Recipe
from pretok_dagster.steps.paperwork import origin_of, parts_of
from pretok_dagster.store.manifest import Manifest
from pretok_dagster.store.output_manifests import (
    AttributeManifest,
    RawManifest,
    RowsManifest,
    TokenizerManifest,
    branches_of,
)
from pretok_dagster.store.raw import raw_name
from pretok_dagster.store.screenings import ENTRIES
from pretok_dagster.store.versions import TOKENIZER, lineage
from pretok_dagster.tokenizing.shielding import map_strings

CARD = "README.md"
_MOST_FILES = 100
_SECTIONS = {"source": "sources", "subset": "subsets", "eval": "evals", "mixture": "mixtures"}
_WITH_VARIABLES = ("name", "tokenized_with", "transform_args", "args")
"""A manifest has these keys as they were typed."""


class _RecipeDumper(yaml.SafeDumper):
    """Quotes all text but plain words, as a recipe types the others by rules of its own."""

    def represent_data(self, data: Any) -> yaml.Node:
        if isinstance(data, str) and not re.fullmatch(r"[A-Za-z_][\w./:-]*", data, re.ASCII):
            return self.represent_scalar("tag:yaml.org,2002:str", data, style='"')
        return super().represent_data(data)


def card(store: Folder, manifest: Manifest) -> str:
    made_from = lineage(store, manifest)
    tokenizer = made_from[manifest.input_name(TOKENIZER)].of_kind(TokenizerManifest)
    facts = {
        key: getattr(tokenizer.details.tokenizer, key) for key in ("name", "identity", "vocab_size", "eos_id", "pad_id")
    }
    rows = "".join(
        f"| {name} | {split.rows:,} | {split.documents:,} | {split.tokens:,} | {split.trained_tokens:,} |\n"
        for name, split in manifest.splits.items()
    )
    after = "".join(f"It comes after {branch}.\n\n" for branch in branches_of(manifest))
    return (
        f"{_front_matter(manifest)}# {manifest.name}\n\n"
        f"The {manifest.kind} `{manifest.name}` of the pretok recipe `{manifest.recipe}`, "
        f"version `{manifest.version}`. `manifest.json` has its checksums and its ledger.\n\n{after}"
        f"| Split | Rows | Documents | Tokens | Trained tokens |\n|---|--:|--:|--:|--:|\n{rows}\n"
        f"## Recipe\n\n{_block(_recipe(made_from, tokenizer), _RecipeDumper)}\n"
        f"## Origins and licences\n\n{_origins(manifest, made_from)}\n"
        f"## Tokenizer\n\n{_block({**facts, **tokenizer.origin})}\n"
        f"## Inputs\n\n{_block({raw.name: _files(raw) for raw in made_from.values() if isinstance(raw, RawManifest)})}"
    )


def _origins(manifest: Manifest, made_from: dict[str, Manifest]) -> str:
    """Of a blocklist it gives only numbers: the entries are those who asked."""
    parts = {
        name: {"tokens": tokens, "origin": origin, "license": licence}
        for name, tokens, origin, licence in parts_of(manifest, made_from)
    }
    made = made_from[manifest.subject] if manifest.kind == "export" else manifest
    sources = [one for one in (made, *map(made_from.__getitem__, made.inputs)) if one.ledger.notes[ENTRIES]]
    if not sources:
        return _block(parts)
    entries = max(one.ledger.notes[ENTRIES] for one in sources)
    blocked = counted(sum(one.ledger.records.dropped[BLOCKED] for one in sources), "record")
    return f"{_block(parts)}\nA blocklist of {entries:,} {'entry' if entries == 1 else 'entries'} kept out {blocked}.\n"


def _front_matter(manifest: Manifest) -> str:
    """Lets `datasets.load_dataset(FOLDER)` find the splits."""
    is_parquet_export = manifest.kind == "export" and all(file.path.endswith(".parquet") for file in manifest.files)
    if not (isinstance(manifest, RowsManifest) or is_parquet_export):
        return ""
    files = [{"split": split, "path": f"{split}/*.parquet"} for split in manifest.splits]
    return f"---\n{yaml.safe_dump({'configs': [{'config_name': 'default', 'data_files': files}]})}---\n"


def _recipe(made_from: dict[str, Manifest], tokenizer: Manifest) -> dict[str, Any]:
    recipe = {TOKENIZER: _as_written(made_from.get(TOKENIZER, tokenizer))}
    for manifest in reversed(made_from.values()):
        name, _, suffix = manifest.name.partition(".")
        if name == TOKENIZER and suffix:
            recipe.setdefault("tokenizers", {})[suffix] = _as_written(manifest)
        if section := _SECTIONS.get(manifest.kind):
            origin = origin_of(made_from[raw].of_kind(RawManifest)) if (raw := f"{name}.raw") in manifest.inputs else {}
            options = _as_written(manifest)
            if "same_documents_as" in options:
                options = {key: value for key, value in options.items() if key not in INHERITED}
            elif section == "mixtures":
                sources = dict(options["sources"])
                options["sources"] = list(sources) if None in sources.values() else sources
            recipe.setdefault(section, {})[name] = {**options, **origin}
    for manifest in (one for one in made_from.values() if isinstance(one, AttributeManifest)):
        name, options = manifest.details.attribute, _as_written(manifest)
        if side := made_from.get(raw_name(side_name(manifest.subject, name))) if "by" in options else None:
            options["files"] = origin_of(side.of_kind(RawManifest))["files"][TRAIN]
        if manifest.basis.options != Recipe.implied_attribute(name).settings():
            recipe["sources"][manifest.subject].setdefault("attributes", {})[name] = options
    return recipe


def _as_written(manifest: Manifest) -> dict[str, Any]:
    """Its options as a recipe has them. A tokenizer's `markers` follow from the sources' `fim`, and are no key."""
    options = {key: value for key, value in manifest.basis.options.items() if key != "markers"}
    return {key: value if key in _WITH_VARIABLES else _escaped(value) for key, value in options.items()}


def _escaped(value: Any) -> Any:
    """So that no text is taken for a variable. Keys never are."""
    if isinstance(value, dict):
        return {key: _escaped(item) for key, item in value.items()}
    return map_strings(value, lambda text: re.sub(r"\$\$\{|\$\{(?![{%])", r"$\g<0>", text))


def _files(raw: RawManifest) -> dict[str, Any]:
    files = raw.entries
    listed = [{key: getattr(file, key) for key in ("split", "name", "size", "content")} for file in files[:_MOST_FILES]]
    revision = {"revision": raw.details.revision} if raw.details.revision else {}
    return {"version": raw.version, **revision, "file_count": sum(file.file_count for file in files), "files": listed}


def _block(value: Any, dumper: type[yaml.SafeDumper] = yaml.SafeDumper) -> str:
    """Users' text stays text: inside a fence that is longer than any in it."""
    text = yaml.dump(value, Dumper=dumper, sort_keys=False, allow_unicode=True, default_flow_style=None, width=116)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}yaml\n{text}{fence}\n"
