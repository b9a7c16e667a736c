import pytest

from pretok_dagster import DataError
from tests.project import EOS, rows_of, table_of


def test_rows_are_cut_or_padded_and_none_is_dropped_or_moved(project):
    pairs = [("ab", "c"), ("ab", "cde"), ("abcdef", "g"), ("", ""), ("ab", "cd")]
    project.eval("quiz", [{"prompt": prompt, "completion": solution} for prompt, solution in pairs], sequence_len=4)
    manifest = project.build()["quiz"]
    assert [tuple(row.values()) for row in rows_of(manifest, "test")] == [
        ([97, 98, 99, EOS], [1, 1, 1, 0], [-100, -100, 99, -100], 2, False),
        ([97, 98, 99, 100], [1, 1, 1, 1], [-100, -100, 99, 100], 2, True),
        ([97, 98, 99, 100], [1, 1, 1, 1], [-100] * 4, 4, True),
        ([EOS] * 4, [0] * 4, [-100] * 4, 0, False),
        ([97, 98, 99, 100], [1, 1, 1, 1], [-100, -100, 99, 100], 2, False),
    ]
    assert manifest.ledger.tokens.dropped == {"truncated": 4}


def test_humaneval_keeps_what_running_a_solution_needs(project):
    item = {"task_id": "T/0", "prompt": "a \n", "canonical_solution": " b", "entry_point": "f", "test": "t"}
    project.eval("code", [item], kind="humaneval", sequence_len=6, eos=True)
    table = table_of(project.build()["code"], "test")
    assert table.column_names[3:] == ["prefix_cutoff", "truncated", "task_id", "entry_point", "test"]
    assert list(table.to_pylist()[0].values()) == [
        [*b"a \n b", EOS],
        [1] * 6,
        [-100, -100, -100, *b" b", EOS],
        *(3, False, "T/0", "f", "t"),
    ]


def test_a_bad_row_fails_with_no_word_of_skipping(project):
    project.eval("quiz", [{"prompt": "a"}, {"prompt": "b", "completion": "c"}], sequence_len=4)
    with pytest.raises(DataError, match=r"quiz/0.jsonl, line 1: .*\nFix the line\.$"):
        project.build()
