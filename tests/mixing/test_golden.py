"""A seed gives the same rows in every release. Never make `golden_rows.json` again; add to it."""

import pytest

from pretok_dagster.building.workspace import Sizes
from tests.mixing.golden import MIXTURES, WINDOWS, digests, expected, furnish


@pytest.mark.parametrize(
    "sizes",
    [Sizes(block_bytes=1024, part_tokens=3000), pytest.param(Sizes(), marks=pytest.mark.slow)],
    ids=["in parts", "whole"],
)
def test_every_layout_and_selection_gives_the_released_rows(project, sizes):
    furnish(project, MIXTURES)
    assert digests(project.build(sizes=sizes)) == expected(MIXTURES)


@pytest.mark.slow
def test_packing_gives_the_released_rows_across_its_windows(project):
    furnish(project, WINDOWS)
    assert digests(project.build(sizes=Sizes(part_tokens=200_000, inline=10**9))) == expected(WINDOWS)
