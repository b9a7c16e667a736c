"""Files whose records look alike make one source."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

from pretok_dagster.reading.raw_file import RawFile
from pretok_dagster.recipe.formats import WEB_FORMATS
from pretok_dagster.scaffold.guessing.crawls import guess_for_pages
from pretok_dagster.scaffold.guessing.guess import Guess, UnknownShape
from pretok_dagster.scaffold.guessing.record_samples import Sample, samples_of, survey_of, worth_reading
from pretok_dagster.scaffold.guessing.shapes import recognise
from pretok_dagster.scaffold.guessing.unknown import explained

_ANY_TEXT = {"kind": "text", "text": "FIELD"}


@dataclass(eq=False)
class Group:
    """`settings` are the keys that the trial calls for."""

    found: Guess | UnknownShape
    samples: list[Sample]
    files: list[RawFile] = field(default_factory=list)
    settings: dict[str, Any] = field(default_factory=dict)

    @property
    def guess(self) -> Guess | None:
        return self.found if isinstance(self.found, Guess) else None

    @property
    def function(self) -> list[str]:
        """The lines of a `transform` to start from, if the shape is unknown."""
        return self.found.function.splitlines() if isinstance(self.found, UnknownShape) else []

    @property
    def options(self) -> dict[str, Any]:
        return {**self.found.options, **self.settings}

    @property
    def is_whole(self) -> bool:
        """Whether every record was read. Text files and pages always have the same fields."""
        read = {sample.file for sample in self.samples if sample.is_whole}
        return all(file in read or file.format in ("text", *WEB_FORMATS) for file in self.files)


def group_files(files: list[RawFile]) -> list[Group]:
    """A file that is empty or was not read goes with the file of its format before it."""
    chosen = worth_reading(files)
    samples = samples_of([file for file in files if file in chosen])
    singles = [_group_of([read], read.is_whole) for read in samples.values() if read.kept or read.fault]
    if not singles:
        return [Group(UnknownShape("There is no record in it.", _ANY_TEXT), [], files)]
    is_all_read = len(chosen) == len(files)
    groups = [group for alike in _alike(singles, _shape) for group in _joined(alike, is_all_read)]

    homes = {read.file: group for group in groups for read in group.samples}
    latest = {file.format: homes[file] for file in reversed(files) if file in homes}
    for file in files:
        latest[file.format] = homes.get(file) or latest.get(file.format) or groups[0]
        latest[file.format].files.append(file)
        if file in samples and file not in homes:
            latest[file.format].samples.append(samples[file])
    return groups


def _alike(groups: list[Group], key: Callable[[Group], Hashable]) -> list[list[Group]]:
    by_key: dict[Hashable, list[Group]] = {}
    for group in groups:
        by_key.setdefault(key(group), []).append(group)
    return list(by_key.values())


def _shape(group: Group) -> Hashable:
    return group.guess.shape if group.guess else str(group.found)


def _joined(singles: list[Group], is_all_read: bool) -> list[Group]:
    """Roles, tools and optional fields may show in only some of the files, so the guess is made anew from all."""
    samples = [read for group in singles for read in group.samples]
    pooled = _group_of(samples, is_all_read and all(read.is_whole for read in samples))
    if _shape(pooled) == _shape(singles[0]):
        return [pooled]
    # Together they say something else than each does: `train.jsonl` and `test.jsonl` may name their split in a field.
    groups = []
    for first, *others in _alike(singles, lambda group: repr(group.options)):
        first.samples += [read for group in others for read in group.samples]
        if first.guess:
            unused = [name for group in (first, *others) if group.guess for name in group.guess.unused]
            first.guess.unused = list(dict.fromkeys(unused))
        groups.append(first)
    return groups


def _group_of(samples: list[Sample], is_whole: bool) -> Group:
    read = samples[0]
    if not read.fields:
        why = read.fault or f"{read.file.name}, line {read.kept[0][0].line}: {read.kept[0][0].fields}"
        return Group(UnknownShape(why, _ANY_TEXT), samples)
    if read.file.format in WEB_FORMATS:
        return Group(guess_for_pages(read.file.format), samples)
    survey = survey_of(samples, is_whole)
    try:
        return Group(recognise(survey), samples)
    except UnknownShape as fault:
        return Group(explained(survey, fault), samples)
