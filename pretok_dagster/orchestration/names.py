"""What Dagster calls the parts of a recipe. Every name holds the recipe's, so that recipes can share a deployment."""

import re

import dagster as dg

from pretok_dagster.recipe.model import Recipe
from pretok_dagster.steps.export import ExportStep
from pretok_dagster.steps.step import Step
from pretok_dagster.store.versions import TOKENIZER

_STAGES = {
    "raw": "raw",
    "records": "records",
    "source": "tokens",
    "subset": "subset",
    "eval": "eval",
    "curated": "curated",
    "mixture": "mixture",
}
# The UI's partition field gives a meaning to commas, brackets, `|`, spaces and `...`.
_UNSAFE_IN_PARTITION = re.compile(r"[^\w./:=-]|(?<=\.\.)\.")


def identifier(*parts: str | None) -> str:
    return "_".join(filter(None, parts)).replace("-", "_")


def asset_key(step: Step) -> dg.AssetKey:
    """The UI shows only a key's last part, so that names the stage too."""
    if step.kind == "tokenizer":
        return dg.AssetKey([step.recipe.name, identifier(step.tokenizer, TOKENIZER)])
    if step.kind == "attribute":
        return dg.AssetKey([step.recipe.name, identifier(*step.name.split("."))])
    stage = step.format if isinstance(step, ExportStep) else _STAGES[step.kind]
    tokenizer = step.tokenizer if step.kind == "source" else None
    return dg.AssetKey([step.recipe.name, identifier(step.subject, tokenizer, stage)])


def shards_key(recipe: Recipe, source: str, tokenizer: str | None = None) -> dg.AssetKey:
    return dg.AssetKey([recipe.name, identifier(source, tokenizer, "shards")])


def op_name(key: dg.AssetKey) -> str:
    return identifier("__".join(key.path))


def session_key(recipe: Recipe) -> str:
    return identifier("pretok_session", recipe.name)


def io_manager_key(recipe: Recipe) -> str:
    return identifier("pretok_manifests", recipe.name)


def partitions_name(recipe: Recipe, source: str) -> str:
    return f"{recipe.name}.{source}"


def partition_key(split: str, file: str) -> str:
    """Percent-encoded where need be, so that distinct files have distinct keys."""

    def escape(found: re.Match[str]) -> str:
        return "".join(f"%{byte:02X}" for byte in found[0].encode(errors="surrogatepass"))

    return _UNSAFE_IN_PARTITION.sub(escape, f"{split}/{file}")
