"""Each promise, broken on purpose in one line of a copy of the source, makes a test fail."""

import shutil
import subprocess
import sys

import pytest

from tests.support import ROOT

BREAKS = {
    "exact": (
        "tokenizing/encoder.py",
        ("split_special_tokens=not parse_special", "split_special_tokens=False"),
        "tokenizing/test_exact.py::test_awkward_text[openai-community/gpt2]",
    ),
    "nothing is lost silently": (
        "mixing/shuffling/order.py",
        ("-(-lengths // row_size)", "lengths // row_size"),
        "mixing/test_layout.py::test_text_is_split_into_rows[unpadded-expected0]",
    ),
    "work is done once": (
        "building/inventory.py",
        ("= [entry.content, entry.format", "= [entry.name, entry.content, entry.format"),
        "steps/test_reruns.py::test_a_change_tokenizes_just_what_changed_and_gives_a_clean_builds_rows[rename]",
    ),
    "the same rows": (
        "mixing/shuffling/seeds.py",
        ("np.random.PCG64([seed, ", "np.random.PCG64([np.random.randint(2**30), "),
        "mixing/test_golden.py::test_every_layout_and_selection_gives_the_released_rows[in parts]",
    ),
    "published output never changes": (
        "store/versions.py",
        ("uuid.uuid4().hex[:8]", "8 * '0'"),
        "steps/test_reruns.py::test_a_version_that_lost_a_part_is_replaced_and_not_written_into",
    ),
}


def run_in_a_copy(folder, tests, module=None, edit=None):
    for package in ("pretok_dagster", "tests"):
        shutil.copytree(ROOT / package, folder / package)
    shutil.copy(ROOT / "pyproject.toml", folder)
    if module:
        source, (sound, broken) = folder / "pretok_dagster" / module, edit
        assert source.read_text().count(sound) == 1
        source.write_text(source.read_text().replace(sound, broken))
    # Where CI is set, pytest would spend many minutes on a full diff of the rows.
    command = [sys.executable, "-m", "pytest", "--assert=plain", *(f"tests/{test}" for test in tests)]
    run = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    return run.stdout + run.stderr


@pytest.mark.slow
@pytest.mark.parametrize("promise", BREAKS)
def test_breaking_a_promise_fails_a_test(promise, tmp_path):
    module, edit, test = BREAKS[promise]
    assert "1 failed" in run_in_a_copy(tmp_path, [test], module, edit)


@pytest.mark.slow
def test_the_same_tests_pass_in_a_copy_that_is_not_broken(tmp_path):
    said = run_in_a_copy(tmp_path, [test for *_, test in BREAKS.values()])
    assert f" {len(BREAKS)} passed" in said and "failed" not in said
