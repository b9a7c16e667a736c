"""Which split a file's name says that it belongs to."""

import os
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

_SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "valid", "val", "dev"), "validation"),
    **dict.fromkeys(("test", "testing", "eval", "evaluation", "holdout", "heldout"), "test"),
}
"""The words that `datasets` knows, and the last two."""
_ANY_SPLIT = re.compile("|".join([*_SPLITS, "h[eo]ld.out"]))
_NUMBERING = {"of", "part", "shard", "split", "set", "data"}
_RUN_TOGETHER = re.compile(rf"({'|'.join(_SPLITS)})(?:data)?(?:sets?|splits?)?")
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])(?!Ops)|(?<=[A-Z])(?=[A-Z][a-z])")

Steps = Sequence[str]
"""A file's path below the folder that was listed, such as `["en", "test-0.jsonl"]`."""


def splits_named(paths: Sequence[Steps], are_documents: bool = False) -> list[str | None]:
    """For each path `train`, `validation`, `test`, or None if it names no split.

    Beside `00.jsonl`, `val.jsonl` is a split but `test_cases.jsonl` is not. Beside `c4-train.0.json`, so is
    `c4-validation.0.json`. Files that are one document each are named for what they say, so there only a plain
    `train` beside a plain `test` or `validation` counts.
    """
    return [split for split, _ in _deciding_steps(paths, are_documents)]


def paths_by_split(paths: Sequence[Steps], are_documents: bool = False) -> dict[str, list[str]]:
    """Few folders, globs and files that stand for each split's paths. What names no split is `train`."""
    folders: dict[str, dict[str, str]] = {}
    for steps, (split, position) in zip(paths, _deciding_steps(paths, are_documents), strict=True):
        folder = "".join(f"{step}/" for step in steps[:position])
        folders.setdefault(folder, {})[steps[position]] = split or "train"
    entries: dict[str, list[str]] = {"train": [], "validation": [], "test": []}
    for folder, splits in folders.items():
        for split, found in entries.items():
            found += (
                folder + entry for entry in _shortened([name for name in splits if splits[name] == split], splits)
            )
    return {split: found for split, found in entries.items() if found}


def usual_split(name: str) -> str:
    """For a dataset's own split, such as `train_sft`: weights and trainers know only three."""
    said = {_SPLITS.get(word) for word in _words(name)}
    return next((split for split in ("validation", "test") if split in said), "train")


def _deciding_steps(paths: Sequence[Steps], are_documents: bool) -> list[tuple[str | None, int]]:
    """Each path's split, and the position of the step that says so."""
    decided = [_deciding_step(steps, by_any_word=not are_documents) for steps in paths]
    splits = {split for split, _ in decided}
    if are_documents and not ("train" in splits and splits & {"validation", "test"}):
        return [(None, len(steps) - 1) for steps in paths]
    return decided if "train" in splits else [_deciding_step(steps, by_any_word=False) for steps in paths]


def _deciding_step(steps: Steps, by_any_word: bool) -> tuple[str | None, int]:
    """The last step that is a split's name and nothing else, or failing that the last that has one among its words."""
    inner_first = [(position, step) for position, step in enumerate(steps) if _ANY_SPLIT.search(step.lower())][::-1]
    for position, step in inner_first:
        words = set(_words(step.partition(".")[0])) - _NUMBERING
        if len(words) == 1 and words <= _SPLITS.keys():
            return _SPLITS[words.pop()], position
    if by_any_word:
        for position, step in inner_first:
            said = {_SPLITS[word] for word in _words(step) if word in _SPLITS}
            if len(said) == 1:
                return said.pop(), position
    return None, len(steps) - 1


def _words(name: str) -> list[str]:
    """`squadTest`, `testset` and `TestData` have the word `test`. `latest` and `testament` do not."""
    # The Hub's Parquet files may end in a hash, whose letters are no words.
    name = re.sub(r"\b[0-9a-fA-F]{16}\b", "", name)
    name = re.sub(r"(h[eo]ld)[ _-](out)", r"\1\2", _CAMEL_HUMP.sub(" ", name).lower())
    return [found[1] if (found := _RUN_TOGETHER.fullmatch(word)) else word for word in re.findall(r"[^\W\d_]+", name)]


def _shortened(names: list[str], all_names: dict[str, str]) -> list[str]:
    """One glob, if there is a plain one that matches `names` and no other."""
    if len(names) > 1:
        start = os.path.commonprefix(names).rstrip("0123456789")  # noqa: RUF071 - letter by letter is what is wanted
        for glob in (f"{start}*", f"{start}[0-9]*"):
            if [name for name in all_names if fnmatchcase(name, glob)] == names:
                return [glob]
    return names
