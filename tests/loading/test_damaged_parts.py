"""Damage at any place in a part gives an error from `open_output`, never a wrong row."""

import random
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pretok_dagster import StoreError, open_output
from pretok_dagster.building.workspace import Sizes
from tests.project import EOS, Project
from tests.support import ROOT

TEXTS = [random.Random(number).randbytes(200).hex() for number in range(60)]
IDS = [[*text.encode(), EOS] for text in TEXTS]


@pytest.fixture(scope="module")
def version(tmp_path_factory):
    """The folder of a mixture of one part, in several row groups."""
    project = Project(tmp_path_factory.mktemp("damaged"))
    project.source("web", TEXTS)
    project.mix("web", shuffle=False, sizes=Sizes(row_group_tokens=5000))
    return Path(project.manifest.path)


@pytest.fixture(scope="module")
def released_version(tmp_path_factory):
    [folder] = (ROOT / "tests/fixtures/format-1/store/kept/pretrain").glob("*-*")
    return shutil.copytree(folder, tmp_path_factory.mktemp("released") / "copy")


@contextmanager
def changed(part, change):
    """Yields whether the change made a difference."""
    sound = part.read_bytes()
    part.write_bytes(change(sound))
    try:
        yield part.read_bytes() != sound
    finally:
        part.write_bytes(sound)


def ids_until_error(folder, **options):
    rows = []
    with pytest.raises(StoreError, match=r"part-00000\.parquet is damaged"):
        rows.extend(row["input_ids"] for row in open_output(folder, **options))
    return rows


CHANGES = {
    "flip a bit": lambda data, at, count: data[:at] + bytes([data[at] ^ 1 << count % 8]) + data[at + 1 :],
    "zero": lambda data, at, count: data[:at] + bytes(len(data[at : at + count])) + data[at + count :],
    "cut": lambda data, at, count: data[:at],
    "drop": lambda data, at, count: data[:at] + data[at + count :],
    "insert": lambda data, at, count: data[:at] + bytes(count) + data[at:],
}


@settings(max_examples=200)
@given(st.sampled_from(list(CHANGES)), st.integers(-3000, 10**6), st.integers(1, 4096), st.booleans())
def test_any_damage_is_an_error_and_the_rows_before_it_are_right(version, how, place, count, one_column):
    with changed(
        version / "train/part-00000.parquet", lambda data: CHANGES[how](data, place % len(data), count)
    ) as differs:
        if differs:
            rows = ids_until_error(version, columns=["input_ids"] if one_column else None)
            assert rows == IDS[: len(rows)]


def test_every_zeroed_page_is_an_error(version):
    part = version / "train/part-00000.parquet"
    assert [row["input_ids"] for row in open_output(version)] == IDS
    assert part.stat().st_size > 5 * 4096
    for page in range(0, part.stat().st_size, 4096):
        with changed(part, lambda data, page=page: CHANGES["zero"](data, page, 4096)):
            assert len(ids_until_error(version)) < len(IDS)


@given(place=st.integers(0, 10**6), bit=st.integers(0, 7))
def test_a_released_part_is_checked_whole(released_version, place, bit):
    part = released_version / "train/part-00000.parquet"
    with changed(part, lambda data: CHANGES["flip a bit"](data, place % len(data), bit)):
        assert ids_until_error(released_version) == []


def test_a_damaged_copy_in_the_cache_of_datasets_is_written_again(version, tmp_path, monkeypatch):
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path)
    open_output(version).to_dataset()
    [copy] = tmp_path.rglob("*.arrow")
    written = copy.stat().st_ino
    open_output(version).to_dataset()
    assert copy.stat().st_ino == written
    copy.write_bytes(CHANGES["zero"](copy.read_bytes(), 8192, 4096))
    assert list(open_output(version).to_dataset()["input_ids"]) == IDS
