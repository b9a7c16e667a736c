"""What the other steps ask of the blocklist. A recipe with none imports nothing of it, and keeps its keys."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from pretok_dagster.building.workspace import Workspace
from pretok_dagster.core.keys import key_of
from pretok_dagster.records.blocking import Mark
from pretok_dagster.store.raw import Entry

if TYPE_CHECKING:
    from pretok_dagster.building.blocking import Blocking


def blocking_of(workspace: Workspace) -> Blocking | None:
    if not workspace.recipe.blocklist:
        return None
    from pretok_dagster.building.blocking import blocking  # It reads files through the modules that ask here.

    return blocking(workspace)


def marks_of(workspace: Workspace, source: str, entry: Entry) -> tuple[Mark, ...] | None:
    """A file's blocked records. None until a build has screened it. A side file has no records of its own."""
    recipe = workspace.recipe
    blocking = blocking_of(workspace) if source in recipe.sources or source in recipe.evals else None
    return blocking.marks(source, entry) if blocking else ()


def blocked_key(workspace: Workspace, source: str, entries: Sequence[Entry]) -> str | None:
    """Of all that is blocked in these files, or None if nothing is."""
    marks = [marks_of(workspace, source, entry) for entry in entries] if workspace.recipe.blocklist else []
    return key_of(marks) if any(some != () for some in marks) else None
