"""Taking blocked text out of Dagster's history.

A preview is wrapped and cut short, so no search could clear it. It goes unless its version is known to be clean.
Dagster cannot delete one event, so the whole run goes.
"""

import json
import shutil
import sqlite3
from collections.abc import Collection, Iterator
from contextlib import closing
from pathlib import Path

import dagster as dg

from pretok_dagster.core.errors import StoreError
from pretok_dagster.orchestration.home import dagster_home, open_instance
from pretok_dagster.orchestration.private_api import events_of
from pretok_dagster.recipe.model import Recipe
from pretok_dagster.records.chats.conversation import strings_in
from pretok_dagster.records.matching import Matcher

_SAMPLES = {"preview", "drop_examples"}
_CHUNK_BYTES, _OVERLAP_BYTES = 2**24, 2**14

Runs = dict[str, set[dg.AssetKey]]
"""By its id, the recipe's assets that each run has told of."""


def suspect_runs(recipe: Recipe, clean: Collection[str], matcher: Matcher) -> Runs:
    """Those of the recipe that show a version which is not `clean`, or quote an entry. Errors may quote records."""
    found = {}
    with open_instance(recipe) as instance:
        for run in (record.dagster_run for record in instance.get_run_records()):
            events = events_of(instance, run.run_id)
            keys = (event.dagster_event.asset_key for event in events if event.dagster_event)
            if not (assets := {key for key in keys if key and key.path[0] == recipe.name}):
                continue
            shown = (event.asset_materialization for event in events if event.asset_materialization)
            samples = (one.metadata for one in shown if one.asset_key in assets and _SAMPLES & one.metadata.keys())
            texts = (text for event in events for text in strings_in(json.loads(dg.serialize_value(event)), keys=False))
            if (
                (run.is_finished and not run.is_success)
                or any(str(getattr(metadata.get("version"), "value", "")) not in clean for metadata in samples)
                or matcher.quoted_in("\0".join(texts))
            ):
                found[run.run_id] = assets
    return found


def forget(recipe: Recipe, runs: Runs) -> None:
    """An asset keeps a copy of its last event, and SQLite keeps deleted rows until it is vacuumed."""
    home = dagster_home(recipe)
    with open_instance(recipe) as instance:
        if assets := {key for keys in runs.values() for key in keys}:
            instance.wipe_assets(list(assets))
        for run_id in runs:
            shutil.rmtree(home / "storage" / run_id, ignore_errors=True)
            instance.delete_run(run_id)
        left = {record.dagster_run.run_id for record in instance.get_run_records()}
    history = home / "history"
    # Those of runs that are gone include what a purge that was killed, or a deletion in the UI, has left.
    for database in (*history.glob("*.db"), *history.glob("runs/*.db")):
        if database.stem not in left:
            _vacuum(database)


def _vacuum(database: Path) -> None:
    try:
        with closing(sqlite3.connect(database, timeout=60, isolation_level=None)) as connection:
            connection.execute("VACUUM")
            is_busy, *_ = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
    except sqlite3.Error as error:
        raise StoreError(f"Cannot clear {database}: {error}. Stop `pretok ui`, and purge again.") from None
    if is_busy:
        raise StoreError(f"Cannot clear {database} while it is being read. Stop `pretok ui`, and purge again.")


def out_of_reach(recipe: Recipe, matcher: Matcher) -> Iterator[str]:
    """What a last look at every byte of Dagster's home still finds, such as the runs of another recipe."""
    home = dagster_home(recipe)
    if not (home / "history" / "runs" / "index.db").exists():
        yield f"The database that {home / 'dagster.yaml'} names, which may keep deleted rows until it is vacuumed."
    if holders := [str(path) for path in sorted(home.rglob("*")) if path.is_file() and _quotes(path, matcher)]:
        yield f"Files of Dagster's that still hold the text of an entry: {', '.join(holders)}."


def _quotes(path: Path, matcher: Matcher) -> bool:
    try:
        with path.open("rb") as stream:
            data = b""
            while chunk := stream.read(_CHUNK_BYTES):
                if matcher.quoted_in((data := data[-_OVERLAP_BYTES:] + chunk).decode(errors="replace")):
                    return True
    except FileNotFoundError:  # SQLite's own files come and go.
        pass
    return False
