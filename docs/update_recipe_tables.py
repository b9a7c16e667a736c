"""Write the tables of docs/recipe.md from the recipe's models: `python docs/update_recipe_tables.py`."""

import inspect
import re
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from pretok_dagster.recipe import attributes, mixtures, model, thresholds
from pretok_dagster.recipe.sources import base, chat, conditions, pairs, pretokenized, prompted, text, turns

PAGE = Path(__file__).with_name("recipe.md")
TABLES: dict[str, tuple[type[BaseModel], type[BaseModel] | None]] = {
    "top level": (model.Recipe, None),
    "tokenizer": (model.TokenizerOptions, None),
    "executor": (model.ExecutorOptions, None),
    "any source or eval": (base.Source, None),
    "hub": (base.Hub, None),
    "any source": (base.TrainingSource, base.Source),
    "comparison": (conditions.Comparison, None),
    "condition": (conditions.Condition, conditions.Comparison),
    "text": (text.TextSource, base.TrainingSource),
    "fim": (text.Fim, None),
    "prompt_completion": (pairs.PairSource, base.TrainingSource),
    "chat": (chat.ChatSource, base.TrainingSource),
    "prompted": (prompted.PromptSource, turns.TurnSource),
    "preference": (prompted.PreferenceSource, prompted.PromptedSource),
    "feedback": (prompted.FeedbackSource, prompted.PromptedSource),
    "pretokenized": (pretokenized.TokenSource, base.TrainingSource),
    "attribute": (attributes.Attribute, None),
    **{name: (section, None) for name, section in thresholds.THRESHOLDS.items()},
    "subset": (attributes.Subset, None),
    "percentile": (attributes.SubsetCondition, conditions.Condition),
    "eval": (pairs.Eval, base.Source),
    "mixture": (mixtures.Mixture, None),
    "after": (mixtures.Phase, None),
}
"""Each table's model, and the model whose keys another table has already shown."""

_MARKED = re.compile(r"(<!-- generated: (.+?) -->\n).*?(<!-- end -->)", re.DOTALL)


def updated(page: str) -> str:
    return _MARKED.sub(lambda found: f"{found[1]}{_table(found[2])}{found[3]}", page)


def _table(name: str) -> str:
    if name == "presets":
        rows = [f"| `{kind}` | `{_as_yaml(keys)}` |" for kind, keys in base.PRESETS.items()]
        return "\n".join(["| Kind | Sets |", "|---|---|", *rows, ""])
    section, shown = TABLES[name]
    # A section's own keys first, then those that it shares with others.
    keys = dict.fromkeys(key for owner in section.__mro__ for key in inspect.get_annotations(owner))
    fields = {key: section.model_fields[key] for key in keys if key in section.model_fields}
    rows = [
        f"| `{field.alias or key}` | {_default(field)} | {_cell(str(field.description))} |"
        for key, field in fields.items()
        if shown is None or key not in shown.model_fields
    ]
    return "\n".join(["| Key | Default | Meaning |", "|---|---|---|", *rows, ""])


def _cell(said: str) -> str:
    return " ".join(said.split()).replace("|", "\\|")


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    default = field.json_schema_extra["default"] if isinstance(field.json_schema_extra, dict) else field.default
    return "" if default in (None, {}, []) else f"`{_as_yaml(default)}`"


def _as_yaml(value: Any) -> str:
    return yaml.safe_dump([value], default_flow_style=True, sort_keys=False, width=1000).strip()[1:-1]


if __name__ == "__main__":
    PAGE.write_text(updated(PAGE.read_text("utf-8")), "utf-8")
