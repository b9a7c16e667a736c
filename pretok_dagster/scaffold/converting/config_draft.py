"""The text of a recipe for a trainer's config."""

import os
from pathlib import Path
from typing import Any

from pretok_dagster.core.errors import DataError, RecipeError
from pretok_dagster.core.safe_text import printable, some_of
from pretok_dagster.reading.listing.source_files import list_source
from pretok_dagster.recipe.loading import parse_recipe
from pretok_dagster.recipe.lock import Lock
from pretok_dagster.scaffold.converting import axolotl, llamafactory
from pretok_dagster.scaffold.converting.conversion import MIXTURE, Conversion
from pretok_dagster.scaffold.converting.places import Places
from pretok_dagster.scaffold.converting.settings import MOST_BYTES, Settings, Unconvertible
from pretok_dagster.scaffold.guessing.grouping import Group
from pretok_dagster.scaffold.guessing.guess import Guess
from pretok_dagster.scaffold.guessing.recipe_text import HEAD, block, comment, entry, flow
from pretok_dagster.scaffold.guessing.record_samples import Sample, samples_of, worth_reading
from pretok_dagster.scaffold.guessing.trial import Trial
from pretok_dagster.scaffold.guessing.url_secrets import MEANINGS

_CONVERTERS = {
    **dict.fromkeys(("base_model", "base_model_config"), axolotl.convert),
    **dict.fromkeys(("model_name_or_path", "train_dataset"), llamafactory.convert),
}
"""By a key that only that trainer's configs have."""
_WHERE = ("files", "hub")


def config_at(given: str) -> Settings | None:
    """None if it is rather data. YAML is never data, and JSON is a config if it is one object that names a model."""
    file = Path(os.path.abspath(os.path.expanduser(given)))
    if not os.path.isfile(file):
        return None
    if file.name == "dataset_info.json":
        raise DataError("--from: name the training config. pretok finds dataset_info.json by its `dataset_dir`.")
    if file.suffix in (".yaml", ".yml"):
        config = Settings.read(file)
        if config.values.keys().isdisjoint(_CONVERTERS):
            raise DataError(
                printable(
                    f"--from: {file} is no training config of axolotl or LLaMA-Factory: it has no `base_model`, "
                    "`model_name_or_path` or `train_dataset`."
                )
            )
        return config
    if file.suffix != ".json" or file.stat().st_size > MOST_BYTES:
        return None
    try:
        config = Settings.read(file)
    except DataError:
        return None
    return config if {"model_name_or_path", "dataset"} <= config.values.keys() else None


class ConfigDraft:
    """As `Draft`. `after` tells how to point the trainer at the result. `tokenizer` goes before the config's."""

    def __init__(self, config: Settings, recipe: Path, tokenizer: str | None, templates: Path | None) -> None:
        self._recipe = recipe
        self._conversion = conversion = convert(config, recipe, tokenizer, templates)
        self.warnings = [
            f"The recipe holds no secret. Before you build, set {variable} to {MEANINGS[variable]}."
            for variable in sorted(conversion.places.variables)
        ]
        if missing := conversion.places.missing:
            self.warnings.append(f"The recipe does not build yet. Nothing is at {some_of(missing)}.")
        try:
            self._try()
        except RecipeError as error:
            self.warnings.append(f"The recipe does not build yet. {error}")
        self.files = {recipe.with_name(name): text.encode() for name, text in conversion.files.items()}
        self.files[recipe] = recipe_text(conversion).encode()
        self.found = [f"{name}: {_summary(keys)}" for name, keys in conversion.sources.items()]
        self.found.append(f"{MIXTURE}: {flow(conversion.mixture)}")
        if conversion.left:
            self.found += ["", "Not carried over:", *(f"  {why}" for why in conversion.left)]
        self.after = conversion.trainer_lines

    def _try(self) -> None:
        """Tokenize some records of each local dataset, as `--from` does with files."""
        keys, folder = self._conversion.tokenizer, self._recipe.parent
        local = os.path.normpath(folder / keys["name"])
        trial = Trial(local if os.path.isdir(local) else keys["name"], keys.get("revision"))
        template = self._conversion.files.get(keys.get("chat_template", ""))
        if template is None and "chat_template" in keys:
            if not (file := folder / keys["chat_template"]).is_file():
                return
            template = file.read_text("utf-8-sig", "replace")
        trial.change(keys.get("add_tokens", []), template, keys.get("eos_token"))
        untried = []
        for name, source in self._conversion.sources.items():
            options = {key: value for key, value in source.items() if key not in (*_WHERE, "take")}
            group = Group(Guess((), options, []), self._samples(source))
            if trial.lacks_template_for(group):
                raise RecipeError(
                    f"{keys['name']} has no chat template. Name a Jinja file as the tokenizer's `chat_template`."
                )
            if group.samples:
                self.warnings += [f"{name}: {warning}" for warning in trial.adjust(group)]
                source.update(group.settings)
            else:
                untried.append(name)
        if untried:
            self.warnings.append(f"No record of {some_of(untried)} was read. Try `pretok build --limit 100` first.")

    def _samples(self, source: dict[str, Any]) -> list[Sample]:
        if "files" not in source or "://" in str(source["files"]):
            return []
        keys = {"kind": "text"} | {key: value for key, value in source.items() if key in ("files", "format")}
        recipe = parse_recipe(flow({"tokenizer": "none", "sources": {"given": keys}}), self._recipe)
        try:
            files = list_source(recipe, "given", Lock(recipe)).real_files
        except DataError:
            return []
        chosen = worth_reading(files)
        return [sample for sample in samples_of([one for one in files if one in chosen]).values() if sample.kept]


def convert(config: Settings, recipe: Path, tokenizer: str | None = None, templates: Path | None = None) -> Conversion:
    """Raises `DataError` unless the result is a recipe that loads."""
    converter = next(converter for key, converter in _CONVERTERS.items() if key in config.values)
    if templates and converter is not axolotl.convert:
        raise DataError("--templates goes with a config of axolotl: LLaMA-Factory's templates are Python.")
    if tokenizer:
        config.values.update(tokenizer_config=tokenizer, model=tokenizer, revision_of_model=None, model_revision=None)
    try:
        conversion = converter(config, Places(config.file, recipe, templates))
        text = recipe_text(conversion)
        for variable in conversion.places.variables:
            text = text.replace(f"${{{variable}}}", "secret")
        parse_recipe(text, recipe)
    except (Unconvertible, RecipeError) as why:
        raise DataError(printable(f"Cannot convert {config.file}, so nothing was written.\n{why}")) from None
    return conversion


def recipe_text(conversion: Conversion) -> str:
    tokenizer = conversion.tokenizer
    lines = [*comment(HEAD), *comment(f"It was made from a config of {conversion.trainer}.")]
    if conversion.left:
        lines += comment("Not carried over:") + [line for why in conversion.left for line in comment(f"- {why}")]
    lines += ["version: 1", *(["tokenizer:", *block(tokenizer, "  ")] if len(tokenizer) > 1 else [])]
    lines += block({"tokenizer": tokenizer["name"]}) if len(tokenizer) == 1 else []
    lines += ["", "sources:", *(line for name, keys in conversion.sources.items() for line in entry(name, keys))]
    lines += ["", "mixtures:", *entry(MIXTURE, conversion.mixture), ""]
    return "\n".join([*lines, *(f"# {line}" for line in conversion.trainer_lines), ""])


def _summary(keys: dict[str, Any]) -> str:
    """Without a template, which is too long for a line, or the key that every source has."""
    return flow({key: value for key, value in keys.items() if key not in ("prompt_template", "special_token_text")})
