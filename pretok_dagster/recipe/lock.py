"""`pretok.lock`: the commit that each Hub name was resolved to, so that a push upstream changes no run unasked."""

import json
import os
import threading
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pretok_dagster.core.errors import RecipeError
from pretok_dagster.recipe.model import Recipe

LOCK_VERSION = 1


class Lock:
    """The recipes of one folder share the file. With `update`, each entry that is asked for is resolved anew."""

    def __init__(self, recipe: Recipe, update: bool = False) -> None:
        self.path: Path = recipe.path.with_name("pretok.lock")
        self._update = update
        self._writing = threading.Lock()

    def pin(self, section: str, name: str, resolve: Callable[[], Any]) -> Any:
        """The entry for `name`. `resolve` asks the Hub, and runs only where there is none yet."""
        if not self._update and name in (entries := self.read().get(section, {})):
            return entries[name]
        return self.replace(section, name, resolve())

    def replace(self, section: str, name: str, entry: Any) -> Any:
        with self._writing:
            locked = self.read()
            locked.setdefault(section, {})[name] = entry
            write_json(self.path, locked)
        return entry

    def read(self) -> dict[str, Any]:
        try:
            locked = json.loads(self.path.read_text("utf-8-sig"))
        except FileNotFoundError:
            return {"version": LOCK_VERSION}
        except (OSError, ValueError) as error:
            raise RecipeError(f"Cannot read {self.path}: {error}. Restore it, or delete it to resolve anew.") from None
        if not isinstance(locked, dict) or locked.get("version") != LOCK_VERSION:
            raise RecipeError(f"{self.path} is not a lock file of this pretok. Upgrade pretok, or delete the file.")
        return locked


def write_json(path: Path, locked: dict[str, Any]) -> None:
    """The file appears whole, and in an order that suits a diff."""
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    try:
        with draft.open("w", encoding="utf-8") as stream:
            stream.write(json.dumps(locked, indent=2, sort_keys=True) + "\n")
            stream.flush()
            os.fsync(stream.fileno())
        os.replace(draft, path)
    except OSError as error:
        raise RecipeError(f"Cannot write {path}: {error.strerror}. Free space, or allow writing.") from None
