import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pretok_dagster import DataError
from pretok_dagster.building.workspace import Sizes
from tests.project import EOS, table_of, texts_of

TEXTS = ["abcdefghijkl", "m", "n", "opq"]
"""13, 2, 2 and 4 tokens."""


def pairs(project, *halves):
    records = [{"prompt": prompt, "completion": completion} for prompt, completion in halves]
    project.source("pairs", records, kind="prompt_completion")


@pytest.mark.parametrize(
    ("layout", "expected"),
    [
        ("unpadded", ["abcde", "fghij", "kl$", "m$", "n$", "opq$"]),
        ("padded", ["abcde", "fghij", "kl$$$", "m$$$$", "n$$$$", "opq$$"]),
        ("packed", ["abcde", "fghij", "kl$m$", "n$", "opq$"]),
        ("concat", ["abcde", "fghij", "kl$m$", "n$opq"]),
    ],
)
def test_text_is_split_into_rows(project, layout, expected):
    project.source("web", TEXTS)
    assert texts_of(project.mix(["web"], sequence_len=5, layout=layout, shuffle=False)) == expected
    assert project.manifest.ledger.tokens.dropped == ({"remainder": 1} if layout == "concat" else {})


def test_packed_documents_keep_their_order_without_a_shuffle(project):
    project.source("web", ["ab", "cde", "f", "", "g", "hijk", "l"])
    rows = project.mix(["web"], sequence_len=5, layout="packed", shuffle=False)
    assert texts_of(rows) == ["ab$", "cde$", "f$g$", "hijk$", "l$"]


def test_padding_is_masked_by_position_so_the_real_eos_is_trained(project):
    project.source("web", ["a"])
    assert project.mix(["web"], sequence_len=4, layout="padded") == [
        {"input_ids": [97, EOS, EOS, EOS], "attention_mask": [1, 1, 0, 0], "labels": [97, EOS, -100, -100]}
    ]


def test_a_packed_document_is_never_trained_from_its_neighbour(project):
    project.source("web", ["ab"])
    pairs(project, ("c", "d"))
    columns = ["input_ids", "labels", "position_ids"]
    assert project.mix(["web", "pairs"], sequence_len=8, layout="packed", shuffle=False, columns=columns) == [
        {
            "input_ids": [97, 98, EOS, 99, 100, EOS],
            "labels": [-100, 98, EOS, -100, 100, EOS],
            "position_ids": [0, 1, 2, 0, 1, 2],
            "seq_lengths": [3, 3],
        }
    ]


def test_concat_keeps_labels_and_drops_no_long_pair(project):
    pairs(project, ("abc", "de"))
    rows = project.mix(["pairs"], sequence_len=2, layout="concat")
    assert [row["labels"] for row in rows] == [[-100, -100], [-100, 100], [101, EOS]]


def test_overlong_pairs_are_dropped_cut_or_refused_but_never_split(project):
    pairs(project, ("a", "b"), ("a", "bcde"), ("abcd", "e"))
    options = {"sequence_len": 4, "shuffle": False, "columns": ["input_ids", "prefix_cutoff", "truncated"]}
    with pytest.raises(DataError, match=r"(?s)2 of 3 documents.*pairs/0.jsonl, line 2: 6 tokens.*overlong: truncate"):
        project.mix(["pairs"], **options)
    assert texts_of(project.mix(["pairs"], max_dropped=0.7, **options)) == ["ab$"]

    rows = project.mix(["pairs"], overlong="truncate", max_dropped=0.4, **options)
    assert [tuple(row.values()) for row in rows] == [([97, 98, EOS], 1, False), ([97, 98, 99, 100], 1, True)]
    assert project.manifest.ledger.documents.dropped == {"overlong": 1}
    assert project.manifest.ledger.tokens.dropped == {"overlong": 6, "truncated": 2}

    with pytest.raises(DataError, match=r"pairs/0.jsonl, line 2: the document has 6 tokens"):
        project.mix(["pairs"], overlong="fail", **options)


def test_a_stream_that_fills_no_row_is_an_error(project):
    project.source("web", ["ab"])
    with pytest.raises(DataError, match="3 tokens fill no row"):
        project.mix(["web"], sequence_len=4, layout="concat")


def test_list_type_and_column_order_are_the_recipes(project):
    project.source("web", ["a"])
    project.mix(["web"], list_type="large_list", columns=["labels", "input_ids", "document_index"])
    schema = table_of(project.manifest).schema
    assert schema == pa.schema(
        {"labels": pa.large_list(pa.int64()), "input_ids": pa.large_list(pa.int32()), "document_index": pa.int64()}
    )
    assert not schema.metadata


def test_parts_and_row_groups_stay_near_their_sizes(project):
    project.source("web", ["x" * 83] * 40)
    project.mix(["web"])
    parts = [pq.ParquetFile(f"{project.manifest.path}/{part}").metadata for part in project.manifest.parts("train")]
    assert [part.num_rows for part in parts] == [4] * 10
    assert {part.row_group(n).num_rows for part in parts for n in range(part.num_row_groups)} == {1, 2}


@pytest.mark.parametrize(("columns", "warnings"), [(["input_ids"], 1), (["input_ids", "prefix_cutoff"], 0)])
def test_columns_that_lose_the_mask_are_warned_of(project, columns, warnings):
    project.source("pairs", [{"prompt": "a", "completion": "b"}], kind="prompt_completion")
    project.mix(["pairs"], columns=columns)
    assert sum("has no `labels`" in warning for warning in project.warnings) == warnings


def test_max_dropped_is_a_share_of_the_documents_that_reach_the_length_check(project):
    short, long = {"prompt": "a", "completion": "b"}, {"prompt": "a", "completion": "too long"}
    project.source("pairs", [short] * 99 + [long], kind="prompt_completion")
    assert len(project.mix(["pairs"], sequence_len=4)) == 99
    with pytest.raises(DataError, match=r"1 of 2 documents \(50.0%\) of 'pairs' were dropped"):
        project.mix(["pairs"], sequence_len=4, dedup="exact")


@pytest.mark.parametrize(("small", "said"), [("validation", " in `validation`"), ("train", "")])
def test_max_dropped_holds_for_each_split(project, small, said):
    large = "train" if small == "validation" else "validation"
    many = [{"prompt": "a", "completion": str(number)} for number in range(90)]
    project.source("pairs", many, kind="prompt_completion", files={large: "pairs", small: "few.jsonl"})
    project.write("few.jsonl", [{"prompt": "b", "completion": "c"}, {"prompt": "b", "completion": "too long"}])
    with pytest.raises(DataError, match=rf"1 of 2 documents \(50.0%\) of 'pairs'{said} were .*\n  few.jsonl, line 2"):
        project.mix(["pairs"], sequence_len=4)


def test_max_dropped_holds_for_each_member(project):
    project.source("web", [str(number) for number in range(400)])
    pairs(project, *[("a", "b")] * 2, *[("far too", "long")] * 18)
    with pytest.raises(
        DataError, match=r"18 of 20 documents \(90.0%\) of 'pairs'.*\n  pairs/0.jsonl, line 3: 12 tokens"
    ):
        project.mix(["web", "pairs"], Sizes(), sequence_len=5)
