"""Which outputs are out of date, as `pretok plan` has it."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from pretok_dagster.building.workspace import Workspace
from pretok_dagster.core.errors import PretokError
from pretok_dagster.core.safe_text import redact
from pretok_dagster.loading.lookup import out_of_date
from pretok_dagster.planning.plan import Intent, plan
from pretok_dagster.store.manifest import Manifest


class Freshness(NamedTuple):
    """`reasons` is empty unless it is out of date. `fault` says why it could not be compared with its files."""

    reasons: list[str]
    fault: str | None = None


def freshness_of(workspace: Workspace, manifests: Sequence[Manifest]) -> dict[str, Freshness]:
    """A source whose files are gone or out of reach leaves in doubt only what is made from it."""
    intents: dict[str, Intent] = {}
    with suppress(PretokError):
        for intent in plan(workspace, list(dict.fromkeys(manifest.subject for manifest in manifests))):
            intents[intent.step.name] = intent
    found = {}
    for manifest in manifests:
        try:
            if manifest.name not in intents:
                for intent in plan(workspace, [manifest.subject]):
                    intents[intent.step.name] = intent
            found[manifest.name] = Freshness(intents[manifest.name].reasons)
        except PretokError as fault:
            found[manifest.name] = Freshness(out_of_date(workspace.store, manifest), redact(str(fault)))
    return found
