"""Some records of some of the files: the first, and any later one that is unlike them."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from pretok_dagster.core.errors import DataError
from pretok_dagster.reading.blocks import read_blocks
from pretok_dagster.reading.raw_file import RawFile
from pretok_dagster.reading.records import Fields, ReadOptions, Record
from pretok_dagster.scaffold.guessing.fields import Survey
from pretok_dagster.scaffold.guessing.traits import Traits, traits_of

MOST_FILES = 200
MOST_RECORDS = 200_000
MOST_BYTES = 2**27
"""The last two are shared among the files that are read."""

_FIRST_RECORDS = 200
_FIRST_BYTES = 2**19
_MOST_KEPT = 1000

Item = TypeVar("Item")


@dataclass
class Sample:
    """`fault` says why the file cannot be read.

    `kept` has records with their traits, and `counts` how many records that were read have those traits.
    """

    file: RawFile
    kept: list[tuple[Record, Traits]] = field(default_factory=list)
    counts: Counter[Traits] = field(default_factory=Counter)
    records_read: int = 0
    bytes_read: int = 0
    is_whole: bool = False
    fault: str | None = None

    @property
    def fields(self) -> list[Fields]:
        return [record.fields for record, _ in self.kept if isinstance(record.fields, dict)]


def survey_of(samples: list[Sample], is_whole: bool) -> Survey:
    weighted = []
    for read in samples:
        kept = Counter(traits for _, traits in read.kept)
        weighted += [
            (record.fields, read.counts[traits] / kept[traits])
            for record, traits in read.kept
            if isinstance(record.fields, dict)
        ]
    return Survey(weighted, is_whole)


def spread(items: Sequence[Item], most: int) -> list[Item]:
    count = min(most, len(items))
    return [items[number * len(items) // count] for number in range(count)]


def worth_reading(files: list[RawFile]) -> set[RawFile]:
    """Where there are too many: some from all over, and the first of each format and of some folders."""
    if len(files) <= MOST_FILES:
        return set(files)
    by_format = {file.format: file for file in reversed(files)}
    by_folder = {(file.name.rpartition("/")[0], file.format): file for file in reversed(files)}
    chosen = {*by_format.values(), *spread(list(by_folder.values()), MOST_FILES // 2)}
    return chosen | set(spread(files, MOST_FILES - len(chosen)))


def samples_of(files: list[RawFile]) -> dict[RawFile, Sample]:
    """The small files are read first, and leave what they do not need of their share to the large ones."""
    samples = {}
    records_left, bytes_left = MOST_RECORDS, MOST_BYTES
    for done, file in enumerate(sorted(files, key=lambda file: file.size)):
        files_left = len(files) - done
        samples[file] = read = _sample(file, records_left // files_left, bytes_left // files_left)
        records_left, bytes_left = records_left - read.records_read, bytes_left - read.bytes_read
    return {file: samples[file] for file in files}


def _sample(file: RawFile, most_records: int, most_bytes: int) -> Sample:
    sample = Sample(file)
    seen: set[Hashable] = set()
    try:
        for record in _records(file):
            is_first = sample.records_read < _FIRST_RECORDS and sample.bytes_read < _FIRST_BYTES
            is_enough = sample.records_read >= most_records or sample.bytes_read >= most_bytes
            if not is_first and (is_enough or len(sample.kept) == _MOST_KEPT):
                return sample
            traits = traits_of(record)
            # Optional fields can combine in very many ways. Past some of those, only a new trait is worth a record.
            is_new = traits not in sample.counts and (len(sample.counts) < _FIRST_RECORDS or not traits <= seen)
            if is_first or is_new:
                sample.kept.append((record, traits))
                seen |= traits
            if is_first or is_new or traits in sample.counts:
                sample.counts[traits] += 1
            sample.records_read += 1
            sample.bytes_read += record.size
    except DataError as error:
        return Sample(file, fault=str(error))
    sample.is_whole = True
    return sample


def _records(file: RawFile) -> Iterator[Record]:
    for block in read_blocks(file, ReadOptions(block_bytes=_FIRST_BYTES)):
        if not block.is_above_header:
            yield from block.records()
