"""Folders whose files, read as they are, would train on the wrong thing."""

import json
from collections.abc import Sequence

from pretok_dagster.core.errors import DataError
from pretok_dagster.core.safe_text import printable, some_of
from pretok_dagster.reading.faults import TwinFiles
from pretok_dagster.reading.listing.split_names import Steps, paths_by_split
from pretok_dagster.reading.raw_file import RawFile

_MOST_SHOWN = 12


def refuse_twins(owner: str, files: Sequence[RawFile], named: set[RawFile]) -> None:
    """Unpacking often leaves the packed file. Where the recipe names each of the two, they are meant."""
    if not any(file.compression for file in files):
        return
    twins: dict[tuple[str, str], list[RawFile]] = {}
    for file in sorted(files, key=lambda file: bool(file.compression)):
        plain = file.name.rpartition(".")[0] if file.compression else file.name
        twins.setdefault((file.split, plain), []).append(file)
    doubtful = [group for group in twins.values() if len(group) > 1 and not named.issuperset(group)]
    if not doubtful:
        return
    first, second = (file.name for file in doubtful[0][:2])
    others = f" So it is with {len(doubtful) - 1:,} more." if len(doubtful) > 1 else ""
    glob = "*." + ".".join(second.split(".")[-2:])
    is_glob_safe = not any(group[0].name.endswith(glob[1:]) for group in twins.values())
    copies = [file.name for group in doubtful for file in group[1:]]
    raise TwinFiles(
        printable(
            f"{owner}: {first} lies beside {second}, so the same records would be read twice.{others} Remove one, or "
            f"leave it out with `exclude: {_flow([glob] if is_glob_safe else copies)}`. If they differ, list both "
            "under `files`."
        ),
        copies,
    )


def refuse_mixed_splits(owner: str, entry: str, split: str, files: Sequence[tuple[RawFile, Steps]]) -> None:
    """`files` are those of one folder or glob, each with its path below the folder."""
    by_split = paths_by_split([steps for _, steps in files], all(file.path for file, _ in files))
    if len(by_split) < 2:
        return
    file, steps = files[0]
    folder = "".join(f"{step}/" for step in file.name.split("/")[: -len(steps)])
    entries = {split: _flow([folder + path for path in paths]) for split, paths in by_split.items()}
    if split == "train":
        remedy = "Say which is which:\n  files:" + "".join(f"\n    {key}: {paths}" for key, paths in entries.items())
    else:
        remedy = f"Name the eval's own:\n  files: {entries.get('test') or entries['validation']}"
    raise DataError(
        printable(
            f"{owner}: {entry} holds files of several splits, which would all be read as `{split}`. {remedy}\n"
            f"Or leave some out with `exclude`, or take them all with `files: {{{split}: {_flow([entry])}}}`."
        )
    )


def refuse_eval_files(owner: str, eval_name: str, names: Sequence[str]) -> None:
    if names:
        raise DataError(
            printable(
                f"{owner} would train on {some_of(names)}, which eval {eval_name!r} reads. Add "
                f"`exclude: {_flow(names)}` to the source, or move the eval's files out of its folder."
            )
        )


def _flow(paths: Sequence[str]) -> str:
    """As they can be pasted into a recipe."""
    shown = [path if _is_plain_yaml(path) else json.dumps(path, ensure_ascii=False) for path in paths[:_MOST_SHOWN]]
    if len(paths) > _MOST_SHOWN:
        shown.append("…")
    return shown[0] if len(shown) == 1 else f"[{', '.join(shown)}]"


def _is_plain_yaml(path: str) -> bool:
    return path[0].isalpha() and all(letter.isalnum() or letter in "/._-" for letter in path)
