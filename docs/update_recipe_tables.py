"""Write the tables of docs/reference.md from the source: `python docs/update_recipe_tables.py`."""

import inspect
import re
from collections import defaultdict
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from pretok_dagster.core.reasons import REASONS
from pretok_dagster.recipe import attributes, mixtures, model, thresholds
from pretok_dagster.recipe.sources import (
    base,
    chat,
    conditions,
    preference,
    pretokenized,
    prompt_completion,
    text,
    turns,
)

PAGE = Path(__file__).with_name("reference.md")
TABLES: dict[str, tuple[type[BaseModel], type[BaseModel] | None]] = {
    "top level": (model.Recipe, None),
    "tokenizer": (model.TokenizerOptions, None),
    "executor": (model.ExecutorOptions, None),
    "any source or eval": (base.Source, None),
    "hub": (base.Hub, None),
    "any source": (base.TrainingSource, base.Source),
    "condition": (conditions.Condition, None),
    "text": (text.TextSource, base.TrainingSource),
    "fim": (text.Fim, None),
    "prompt_completion": (prompt_completion.PairSource, base.TrainingSource),
    "chat": (chat.ChatSource, base.TrainingSource),
    "prompted": (preference.PromptSource, turns.TurnSource),
    "preference": (preference.PreferenceSource, preference.PromptedSource),
    "feedback": (preference.FeedbackSource, preference.PromptedSource),
    "pretokenized": (pretokenized.TokenSource, base.TrainingSource),
    "attribute": (attributes.Attribute, None),
    **{name: (section, None) for name, section in thresholds.THRESHOLDS.items()},
    "subset": (attributes.Subset, None),
    "percentile": (attributes.SubsetCondition, conditions.Condition),
    "eval": (prompt_completion.Eval, base.Source),
    "mixture": (mixtures.Mixture, None),
    "after": (mixtures.Phase, None),
}
"""Each table's model, and the model whose keys another table has already shown."""

_MARKED = re.compile(r"(<!-- generated: (.+?) -->\n).*?(<!-- end -->)", re.DOTALL)


def updated(page: str) -> str:
    first_in: dict[str, str] = {}
    return _MARKED.sub(lambda found: f"{found[1]}{_generated(found[2], first_in)}{found[3]}", page)


def _generated(name: str, first_in: dict[str, str]) -> str:
    if name == "presets":
        return _table(["Kind", "Sets"], [f"`{kind}` | `{_as_yaml(keys)}`" for kind, keys in base.PRESETS.items()])
    if name == "reasons":
        rows = [f"`{key}` | {reason.by} | {reason.meaning}" for key, reason in REASONS.items()]
        return _table(["Reason", "Left out by", "Meaning"], rows)
    if name in thresholds.THRESHOLDS:
        defaults = [f"`{key}: {_as_yaml(field.default)}`" for key, field in _fields(name).items()]
        return f"**`{name}`** has {_listed(defaults)}.\n"
    return _keys(name, first_in)


def _keys(name: str, first_in: dict[str, str]) -> str:
    """A row that an earlier table has is only named. `first_in` says which table first had each row."""
    rows, repeated = [], defaultdict(list)
    for key, field in _fields(name).items():
        row = f"`{key}` | {_default(field)} | {_cell(str(field.description))}"
        if issubclass(TABLES[name][0], base.Source) and first_in.setdefault(row, name) != name:
            repeated[first_in[row]].append(f"`{key}`")
        else:
            rows.append(row)
    others = " ".join(f"It shares {_listed(keys)} with `{table}`." for table, keys in repeated.items())
    return _table(["Key", "Default", "Meaning"], rows) + (f"\n{others}\n" if others else "")


def _fields(name: str) -> dict[str, FieldInfo]:
    """A section's own keys come first, then those that it inherits."""
    section, shown = TABLES[name]
    keys = dict.fromkeys(key for owner in section.__mro__ for key in inspect.get_annotations(owner))
    fields = {key: section.model_fields[key] for key in keys if key in section.model_fields}
    return {field.alias or key: field for key, field in fields.items() if not (shown and key in shown.model_fields)}


def _table(header: list[str], rows: list[str]) -> str:
    return "\n".join([f"| {' | '.join(header)} |", "|---" * len(header) + "|", *(f"| {row} |" for row in rows), ""])


def _listed(items: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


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
