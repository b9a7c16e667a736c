"""Makes Dagster's "Unsynced" flags say what the plan says, while `pretok ui` runs.

Dagster flags an asset whose code version is not that of its last materialization. So an asset that is due gets a new
one, and any other gets the one that it was last materialized with. A run reads the same file, and so clears the flag.
"""

import uuid
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import dagster as dg
from pydantic import ValidationError

from pretok_dagster.orchestration.history import CODE_VERSION, last_materializations
from pretok_dagster.orchestration.home import dagster_home
from pretok_dagster.orchestration.names import asset_key
from pretok_dagster.planning.plan import Intent
from pretok_dagster.recipe.model import Recipe
from pretok_dagster.store.leases import Process
from pretok_dagster.store.manifest import Stored

Flags = Mapping[str, str]
"""By the name of its step, the code version of each asset that has been materialized."""


class _Written(Stored):
    server: Process
    recipe: Path
    flags: dict[str, str]


def read_flags(recipe: Recipe) -> Flags | None:
    """None unless `pretok ui` is serving this recipe."""
    with suppress(FileNotFoundError, ValidationError):
        written = _Written.model_validate_json(_file(recipe).read_bytes())
        if written.recipe == recipe.path and written.server.is_alive():
            return written.flags
    return None


def write_flags(recipe: Recipe, flags: Flags) -> None:
    draft = _file(recipe).with_suffix(".next-flags")
    draft.write_text(_Written(server=Process.current(), recipe=recipe.path, flags=dict(flags)).model_dump_json())
    draft.replace(_file(recipe))


def next_flags(instance: dg.DagsterInstance, intents: Mapping[str, Intent], flags: Flags) -> Flags:
    """They change only where the UI would show the wrong thing, as each change costs a reload."""
    chosen = {}
    for name, last in last_materializations(instance, [intent.step for intent in intents.values()]).items():
        intent, built_as = intents[name], (last.tags or {}).get(CODE_VERSION, "")
        was_flagged = flags.get(name, built_as) != built_as
        if not intent.is_due:
            chosen[name] = built_as
        else:
            chosen[name] = flags[name] if was_flagged else uuid.uuid4().hex[:12]
        if intent.is_due != was_flagged:
            said = "; ".join(intent.reasons) or "up to date"
            instance.report_runless_asset_event(dg.AssetObservation(asset_key(intent.step), metadata={"plan": said}))
    return chosen


def _file(recipe: Recipe) -> Path:
    return dagster_home(recipe) / "pretok.flags"
