"""The mixtures of a guessed recipe: one for each family of rows."""

from typing import Any

from pretok_dagster.core.families import FAMILY_COLUMNS
from pretok_dagster.scaffold.guessing.recipe_text import entry, flow

MIXTURE_NAMES = ("all", *(f"all_{family}" for family in FAMILY_COLUMNS))

_SEQUENCE_HINTS = (
    "sequence_len: 2048  # the size of a row: longer text is split, and longer pairs and chats are dropped",
    "layout: packed      # or unpadded, padded, concat",
    "exports: [hf]       # or megatron, nanotron, olmo",
)
_PROMPTED_HINTS = (
    "sequence_len: 2048  # longer records are dropped",
    "exports: [trl]      # what TRL's trainers load as it is",
)


def mixture_lines(sources: dict[str, dict[str, Any]], evals: list[str]) -> list[str]:
    """`sources` has each one's keys. The only mixture, or that of sequences, is `all`."""
    families: dict[str, list[str]] = {}
    for name, options in sources.items():
        families.setdefault(options["kind"] if options["kind"] in FAMILY_COLUMNS else "sequence", []).append(name)
    lines = []
    for family, members in families.items():
        keys: dict[str, Any] = {"sources": members}
        hints = list(_SEQUENCE_HINTS if family == "sequence" else _PROMPTED_HINTS)
        kept = dict.fromkeys(field for name in members for field in sources[name].get("keep_fields", ()))
        if kept and family in FAMILY_COLUMNS:
            keys["columns"] = [*FAMILY_COLUMNS[family], *kept]
        if evals:
            hints.append(f"decontaminate: {flow(evals)}")
        lines += entry("all" if len(families) == 1 or family == "sequence" else f"all_{family}", keys, hints)
    return lines
