"""These tests import the trainers inside their functions, so that the other suites can collect them without torch."""

import random

import pytest

from pretok_dagster.building.workspace import Sizes

_WORDS = ["the", "river", "def", "return", "naïve", "東京", "Привет", "🙂", "3.14", "x_1", "(a, b)", "mañana", "\n"]


@pytest.fixture
def texts():
    """Of 1 to 200 words in several scripts, which reach the far end of a multilingual vocabulary."""
    chance = random.Random(0)
    return [f"{number} " + " ".join(chance.choices(_WORDS, k=chance.randint(1, 200))) + "." for number in range(150)]


@pytest.fixture
def sizes():
    """Several files, of several buckets each, from `texts`."""
    return Sizes(part_tokens=3000, row_group_tokens=1000, parts_per_export_file=3)


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "cache")
