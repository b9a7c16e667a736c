"""What the recipe names as a tokenizer, to its origin and its chat template."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from fnmatch import fnmatch
from typing import Any

from pretok_dagster.core.errors import RecipeError
from pretok_dagster.core.keys import checksum
from pretok_dagster.executor.processes import in_subprocess
from pretok_dagster.io.location import Location, explain_access_fault, is_access_fault, raise_alone
from pretok_dagster.io.retries import with_retries
from pretok_dagster.recipe.lock import Lock
from pretok_dagster.recipe.model import Recipe, TokenizerOptions
from pretok_dagster.tokenizing.origin import Origin, hub_commit

_HUB_ID = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")
# A model's folder also holds weights, which are large and decide no id.
_TOKENIZER_FILES = (
    *("tokenizer*", "vocab*", "merges*", "special_tokens_map.json", "added_tokens.json", "config.json"),
    *("tekken.json", "*.model", "*.tiktoken", "chat_template.*", "additional_chat_templates/*.jinja"),
)


def find_origin(recipe: Recipe, lock: Lock, name: str, revision: str | None = None) -> Origin:
    folder = recipe.locate(name)
    if _HUB_ID.fullmatch(name) and not os.path.isdir(folder.url):
        locked_as = f"{name}@{revision}" if revision else name
        return Origin(name, lock.pin("tokenizers", locked_as, lambda: in_subprocess(hub_commit, name, revision)))
    if revision:
        raise RecipeError(f"tokenizer.revision is for a Hub id, but {folder} is a folder. Remove the key.")
    return Origin(recipe.shown(name), files=_read_folder(folder))


def identity_of(origin: Origin) -> dict[str, Any]:
    if origin.commit:
        return {"commit": origin.commit}
    return {"files": {name: checksum(data) for name, data in origin.files.items()}}


def read_chat_template(recipe: Recipe, options: TokenizerOptions) -> str | None:
    if (written := options.chat_template) is None:
        return None
    location = recipe.locate(written)
    fs, path = location.resolve()
    try:
        with _reading(f"the `chat_template` {location}"):
            return with_retries(fs.read_text)(path, "utf-8-sig")
    except UnicodeDecodeError:
        raise RecipeError(f"The `chat_template` {location} is not UTF-8. Save it as UTF-8.") from None


@contextmanager
def _reading(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not is_access_fault(error):
            raise
        raise_alone(RecipeError(f"Cannot read {what}: {explain_access_fault(error)}"))


def _read_folder(folder: Location) -> dict[str, bytes]:
    fs, root = folder.resolve()
    root = root.rstrip("/")
    with _reading(f"the tokenizer {folder}"):
        names = sorted(path[len(root) + 1 :] for path in with_retries(fs.find)(root, maxdepth=2))
        wanted = [
            name
            for name in names
            if any(fnmatch(name, pattern) and name.count("/") == pattern.count("/") for pattern in _TOKENIZER_FILES)
        ]
        files = {name: with_retries(fs.cat_file)(f"{root}/{name}") for name in wanted}
    if not files:
        raise RecipeError(f"There is no tokenizer at {folder}. Name a Hub id, or a folder that holds a tokenizer.json.")
    return files
