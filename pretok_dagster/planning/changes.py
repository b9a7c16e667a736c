"""Why one version of an output differs from another, in the recipe's own words."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from pretok_dagster.core.output_names import plain_name
from pretok_dagster.core.safe_text import printable, some_of
from pretok_dagster.store.input_list import described
from pretok_dagster.store.manifest import Basis, Manifest
from pretok_dagster.store.raw import Entry, raw_name
from pretok_dagster.store.records import records_name
from pretok_dagster.store.versions import TOKENIZER, curated_name

_ABSENT = object()
_MOST_CAUSES = 5
_TOKENIZER_PARTS = {
    "origin": "its files or revision changed",
    "chat_template": "the chat template changed",
    "rules": "this release loads tokenizers by new rules",
    "loaded_as": "transformers now loads it differently",
}


def changes(
    before: Manifest, after: Basis, files: tuple[list[Entry], list[Entry]] | None = None, of_files: Sequence[str] = ()
) -> list[str]:
    """Empty if the key is the same. Of two listings, `files` has the old and the new with their bundles opened.

    Of what is made from a listing, `of_files` says how that has changed.
    """
    old, new = before.basis.settings, after.settings
    if before.kind == "raw":
        found = list(_file_changes(*(files or ([Entry(**file) for file in one["files"]] for one in (old, new)))))
    else:
        found = list(_differences("", before.basis.options, after.options))
        found += [said for part, said in _TOKENIZER_PARTS.items() if old.get(part) != new.get(part)]
    if before.kind == "records" or (before.kind == "attribute" and "code" in old and "code" in new):
        found += _transform_changes(old, new, is_explained=bool(found))
    words = {
        TOKENIZER: "the tokenizer",
        records_name(before.subject): "its transformed records",
        curated_name(before.name): "its curation",
    }
    inputs = [name for name, key in after.inputs.items() if before.basis.inputs.get(name, key) != key]
    raw = raw_name(before.subject)
    found += [f"{words.get(plain_name(name), repr(name))} changed" for name in inputs if name != raw]
    if raw in inputs:
        found += of_files or ["its files changed"]
    if before.basis.blocked != after.blocked and raw not in inputs:
        found.append("the blocklist may block other records; a build redoes only the files that have some")
    if not found and records_name(before.subject) in after.inputs and before.basis.shards != after.shards:
        found.append("its transformed records were lost, and may come out differently")
    if not found and before.kind == "attribute":
        found.append("its source reads other records" if old["values"] != new["values"] else "its values were lost")
    if not found and before.basis.shards != after.shards:
        found.append("this release makes its shards in a new way")
    return [printable(change) for change in found]


def _transform_changes(old: dict[str, Any], new: dict[str, Any], is_explained: bool) -> list[str]:
    if "inputs" not in old:
        return ["an earlier release kept no list of what its transform read"]
    code = [path for path, now in new["code"].items() if old["code"].get(path, now) != now]
    then, now = old["inputs"]["states"], new["inputs"]["states"]
    names = [*code, *(described(key) for key, state in now.items() if then.get(key, state) != state)]
    if len(names) > _MOST_CAUSES:
        return [f"{some_of(names, _MOST_CAUSES)} changed"]
    found = [f"{name} changed" for name in names]
    if not (code or is_explained) and old["transform"] != new["transform"]:
        found.append("it imports other files, or a variable in its arguments changed")
    return found


def _differences(key: str, old: Any, new: Any) -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for inner in {**old, **new}:
            yield from _differences(f"{key}.{inner}".lstrip("."), old.get(inner, _ABSENT), new.get(inner, _ABSENT))
        if key and old.keys() == new.keys() and list(old) != list(new):
            yield f"`{key}` is in another order"
    elif old is _ABSENT or (old is None and new not in (None, _ABSENT)):
        yield f"`{key}` was added" if new is None else f"`{key}` is now {_shown(new)}"
    elif new is _ABSENT or (new is None and old is not None):
        yield f"`{key}` was removed" if old is None else f"`{key}` is no longer {_shown(old)}"
    elif old != new:
        yield f"`{key}` changed from {_shown(old)} to {_shown(new)}"


def _shown(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= 60 else text[:59] + "…"


def changed_files(before: list[Entry], after: list[Entry]) -> dict[str, list[str]]:
    """The names of those that are `new`, `changed`, `moved` and `deleted`."""
    old, new = _by_place(before), _by_place(after)
    left = {entry.content for place, entry in old.items() if place not in new}
    arrived = {entry.content for place, entry in new.items() if place not in old}
    named = {
        "new": [entry for place, entry in new.items() if place not in old and entry.content not in left],
        "changed": [entry for place, entry in new.items() if old.get(place, entry) != entry],
        "moved": [entry for place, entry in new.items() if place not in old and entry.content in left],
        "deleted": [entry for place, entry in old.items() if place not in new and entry.content not in arrived],
    }
    return {how: [entry.name for entry in entries] for how, entries in named.items()}


def _by_place(entries: list[Entry]) -> dict[tuple[str, str], Entry]:
    return {(entry.split, entry.name): entry._replace(path=None) for entry in entries}


def _file_changes(before: list[Entry], after: list[Entry]) -> Iterator[str]:
    for how, names in changed_files(before, after).items():
        if names:
            yield f"{how} file{'s' * (len(names) > 1)}: {some_of(names)}"
    old, new = _by_place(before), _by_place(after)
    if old == new and list(old) != list(new):
        yield "the files are in another order"
    elif old == new and before != after:
        yield "the field `path` is now read, is no longer read, or starts at another folder"
