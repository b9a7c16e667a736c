"""CSV and TSV as people, spreadsheets and pandas save them."""

import csv
import io

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pretok_dagster.core.errors import DataError
from tests.project import texts_of
from tests.reading.helpers import faults, fields

COLUMNS = ("prompt", "completion", "optional")
PAIRS = [("Hi, you; all", " Paris"), ('say "a|b"', "two\nlines"), ("prompt", "text")]
ROWS = [{"prompt": prompt, "completion": completion} for prompt, completion in PAIRS]


def table(delimiter=",", header=("prompt", "completion"), rows=PAIRS, **dialect):
    csv.writer(text := io.StringIO(), delimiter=delimiter, **dialect).writerows([header, *rows])
    return text.getvalue()


def values(found):
    return [record.fields for record in found]


@pytest.mark.parametrize("columns", [COLUMNS, None], ids=["build", "init"])
@pytest.mark.parametrize("name", ["a.csv", "a.tsv"])
@pytest.mark.parametrize("delimiter", ",;\t|")
@pytest.mark.parametrize(
    "above",
    [
        "",
        "sep=~\r\n",
        '\ufeff"sep=~"\n',
        "Questions\n",
        "My questions~\n~\n",
        "sep=~\nMy questions\nExported on May 5, 2024 by me\n\n",
        '"A title~ quoted,\nof two lines"\n',
        "# Exported: today\n# Source: me\n",
        "Author:~Ann\nDate:~today\n\n",
        "Prompt\n",
    ],
)
def test_any_delimiter_and_title_give_the_clean_rows_at_their_own_lines(read, above, delimiter, name, columns):
    found = read(name, (above.replace("~", delimiter) + table(delimiter)).encode(), columns=columns, block_bytes=9)
    assert values(found) == ROWS
    assert [record.line - above.count("\n") for record in found] == [2, 3, 5]


def test_a_sep_line_may_name_any_delimiter_and_the_recipe_has_the_last_word(read):
    assert values(read("a.csv", ("sep=§\n" + table("§")).encode(), columns=COLUMNS)) == ROWS
    assert values(read("a.csv", ("sep=,\n" + table(";")).encode(), columns=COLUMNS, delimiter=";")) == ROWS
    with pytest.raises(DataError, match="The header has: 'prompt;completion'"):
        read("a.csv", table(";").encode(), columns=COLUMNS, delimiter=",")


@pytest.mark.parametrize("header", [("Prompt", "COMPLETION"), ("prompt\xa0", " Completion "), ("prompt", "Completion")])
def test_names_in_another_case(read, header):
    assert values(read("a.csv", table(";", header, PAIRS[1:]).encode(), columns=COLUMNS)) == ROWS[1:]


def test_the_exact_name_wins_and_spaces_stand_for_underscores(read):
    (record,) = read("a.csv", b"Text,text,Input IDs\na,b,[1]\n", columns=("text", "input_ids"))
    assert record.fields == {"Text": "a", "text": "b", "input_ids": "[1]"}


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        ('a, b\n1,  own space\n"2, 3", "x,\n""y"""\n4,"z"\n5, \n', [" own space", 'x,\n"y"', "z", ""]),
        ('"a", "b"\n"1", " x"\n', [" x"]),
        ('a    | b  \n1    | x y  \n"2"  |   "|\n" \n', ["x y", "|\n"]),
        ("a,b\n1, Paris\n2, Rome\n", [" Paris", " Rome"]),
    ],
)
@pytest.mark.parametrize("block_bytes", [1, 2**22])
def test_spaces_that_the_header_has_too_are_padding(read, data, expected, block_bytes):
    found = read("a.csv", data.encode(), columns=("a", "b"), block_bytes=block_bytes)
    assert [record.fields["b"] for record in found] == expected


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("Text,TEXT\na,b\n", "`text` may be the column 'Text' or 'TEXT'"),
        ("My notes\n\nid;body\n1;a\n", "line 3: there is no column `text`. The header has: 'id', 'body'"),
        ("body,type\nhello,text\nbye,image\n", "The header has: 'body', 'type'"),
        ("body,type\n\nhello,text\n\nbye,image\n", "The header has: 'body', 'type'"),
        (",body\n0,text\n1,more\n", "The header has: '', 'body'"),
        ("word\ntext\napple\n", "The header has: 'word'"),
        ("word\n\ntext\n\napple\n", "The header has: 'word'"),
        ("First one\nSecond one\ntext\nThird one\n", "The header has: 'First one'"),
        ("a,1,\ntext,n,notes\nb,2,x\n", "make the header the first line"),
        ("q,n\nfirst,1\n\ntext,n\nsecond,2\n", "make the header the first line"),
    ],
)
def test_what_may_be_a_record_is_never_taken_for_a_title(read, data, message):
    with pytest.raises(DataError, match=message):
        read("a.csv", data.encode(), columns=("text",))


@pytest.mark.parametrize("above", ["", "My notes\n", "Notes\n\n"])
def test_one_column_keeps_the_commas_of_sentences(read, above):
    found = read("a.csv", f'{above}text\nHello, world\n"a;b"\nc;d|e\n"f,g"\n1,2\n'.encode(), columns=("text",))
    assert [record.fields["text"] for record in found[:-1]] == ["Hello, world", "a;b", "c;d|e", "f,g"]
    assert "2 cells" in faults(found)[found[-1].line]


@pytest.mark.parametrize("rows", [["Hello, world", "Bye, all"], ["a;b", "c;d"], ["a|b", "c|d"]])
def test_one_column_is_one_when_no_column_is_asked_for(read, rows):
    assert values(read("a.csv", "\n".join(["text", *rows]).encode())) == [{"text": row} for row in rows]


@pytest.mark.parametrize("odd", ["two\nlines", "a\ttab", 'a "quote"', "", "a\r\nb", '"long"\n' * 50_000], ids=range(6))
@pytest.mark.parametrize("rows_before", [0, 300], ids=["early", "late"])
@pytest.mark.parametrize("index", [False, True], ids=["one column", "two"])
def test_tsv_from_pandas(read, odd, rows_before, index):
    texts = ["plain " * 100] * rows_before + [odd, "last"]
    data = pd.DataFrame({"text": texts}).to_csv(sep="\t", index=index).encode()
    assert [record.fields["text"] for record in read("a.tsv", data, columns=("text",))] == texts


@pytest.mark.parametrize(
    "texts",
    [['"open', "plain"], ['"open', '5" disk', 'close"'], ['"whole"', '"open', 'close"'], ['"a, b"'], ['"Hi," he said']],
)
def test_one_column_of_tsv_with_quotes_that_no_writer_would_add(read, texts):
    assert values(read("a.tsv", "\n".join(["text", *texts, ""]).encode())) == [{"text": text} for text in texts]


def test_excel_quotes_commas_in_tsv_too(read):
    assert values(read("a.tsv", b'text\tn\r\n"a, b"\t1\r\nc\t2\r\n'))[0]["text"] == "a, b"
    assert values(read("a.tsv", b'text\tn\r\nc, d\t2\r\n"a, b"\t1\r\n'))[1]["text"] == '"a, b"'


_CELLS = st.text('a",;|\t\n é', max_size=5).map("{}x".format)
_PAIRS = st.lists(st.tuples(_CELLS, _CELLS), max_size=5)


@given(_PAIRS, st.sampled_from(",;\t|"), st.sampled_from(["", "A title\n"]), st.sampled_from(["a.csv", "a.tsv"]))
def test_what_csv_writes_in_any_dialect_is_read_back(tmp_path, pairs, delimiter, title, name):
    (tmp_path / name).write_bytes((title + table(delimiter, ("Prompt", "completion"), pairs)).encode())
    assert [tuple(row.values()) for row in fields(tmp_path / name, columns=COLUMNS)] == pairs


@given(_PAIRS, st.integers(1, 12))
def test_a_space_after_each_comma_changes_nothing_wherever_blocks_end(tmp_path, pairs, block_bytes):
    def cell(text):
        return table(header=[text], rows=[]).removesuffix("\r\n")

    (tmp_path / "a.csv").write_text("".join(f"{cell(a)}, {cell(b)}\n" for a, b in [COLUMNS[:2], *pairs]), "utf-8")
    assert [
        tuple(row.values()) for row in fields(tmp_path / "a.csv", columns=COLUMNS, block_bytes=block_bytes)
    ] == pairs


def test_a_build_reads_a_spreadsheet_s_export(project):
    (project.folder / "a.csv").write_bytes(b"sep=;\r\nMy notes;\r\n;\r\nID; Text\r\n7; one, two\r\n")
    project.recipe["sources"]["data"] = {"kind": "text", "files": "a.csv", "keep_fields": ["id"]}
    rows = project.mix(["data"], columns=["input_ids", "id"])
    assert (texts_of(rows), rows[0]["id"]) == (["one, two$"], "7")


@pytest.mark.parametrize("columns", [COLUMNS, None], ids=["build", "init"])
@pytest.mark.parametrize(("name", "delimiter"), [("a.tsv", "\t"), ("a.csv", ",")])
@pytest.mark.parametrize("row_names", [("1", "2"), ("Mazda RX4", "Valiant")])
def test_row_names_in_the_quotes_of_r_are_a_column_without_a_name(read, name, delimiter, row_names, columns):
    text = '"prompt"|"completion"|"n"\n"{}"|"a, b"|"c"|5\n"{}"|"d"|""|NA\n'.format(*row_names).replace("|", delimiter)
    assert [(record.line, record.fields) for record in read(name, text.encode(), columns=columns)] == [
        (2, {"": row_names[0], "prompt": "a, b", "completion": "c", "n": "5"}),
        (3, {"": row_names[1], "prompt": "d", "completion": "", "n": "NA"}),
    ]


def test_so_they_are_beside_one_column(read):
    assert values(read("a.tsv", b'"text"\n"1"\t"a"\n"2"\t"b"\n', columns=("text",))) == [
        {"": "1", "text": "a"},
        {"": "2", "text": "b"},
    ]


@pytest.mark.parametrize(
    ("name", "rows"),
    [
        ("a.tsv", "1|a|b|c\n2|d|e|f\n"),
        ("a.tsv", "1|a|b|\n2|d|e|\n"),
        ("a.tsv", "x|a|b|c\ny|d|e|f\n"),
        ("a.csv", "1|a|b|\n2|d|e|\n"),
        ("a.csv", "x|a|b|\ny|d|e|f\n"),
    ],
)
def test_without_quotes_they_stop_the_build_and_are_never_shifted(read, name, rows):
    text = f"\nprompt|completion|note\n{rows}".replace("|", "\t" if name == "a.tsv" else ",")
    with pytest.raises(
        DataError, match=r"line 2: each row has one cell more than the header, as when R saves row names"
    ):
        read(name, text.encode(), columns=COLUMNS)


@pytest.mark.parametrize("header", ["id|text", "n|text", '"id"|"text"', "text|id"])
@pytest.mark.parametrize("rows", ["1|7|\n2|8|\n", "x|7|\ny|8|\n", '"x"|"7"|\n"y"|"8"|\n', "3|7|\n"])
@pytest.mark.parametrize(("name", "delimiter"), [("a.tsv", "\t"), ("a.csv", ",")])
def test_an_empty_last_column_may_be_a_delimiter_after_each_row_so_it_stops(read, name, delimiter, header, rows):
    with pytest.raises(DataError, match="line 1: each row has one cell more than the header"):
        read(name, f"{header}\n{rows}".replace("|", delimiter).encode(), columns=("text",))


@pytest.mark.parametrize(("header", "texts"), [(",id,text", ["", ""]), ("id,text,", ["7", "8"])])
def test_a_delimiter_in_the_header_settles_it(read, header, texts):
    assert [row["text"] for row in values(read("a.csv", f"{header}\n1,7,\n2,8,\n".encode()))] == texts


def test_two_delimiters_that_fit_alike_stop_the_build(read):
    with pytest.raises(DataError, match="may be parted by ',' or by ';'"):
        read("a.csv", b"a,b;c\n1,2;3\n")


@pytest.mark.parametrize(("take", "texts"), [({}, ["a$", "b$", "c$"]), ({"take": 2}, ["a$", "b$"])])
def test_rows_above_the_header_are_counted_and_are_none_of_the_first_records(project, take, texts):
    (project.folder / "a.csv").write_text("sep=,\nMy notes\n# Of today\n\nid,text\n1,a\n2,b\n3,c\n")
    project.recipe["sources"]["data"] = {"kind": "text", "files": "a.csv", **take}
    assert sorted(texts_of(project.mix(["data"]))) == texts
    records = project.build()["data"].ledger.records
    assert (records.taken_in, records.dropped["above_header"], records.out) == (5, 2, len(texts))


@pytest.mark.parametrize("saved_as", ["utf-16-le", "utf-16-be", "utf-32-le"])
@pytest.mark.parametrize(("name", "delimiter"), [("a.tsv", "\t"), ("a.csv", "\t"), ("a.csv", ",")])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "cp1252"])
def test_the_unicode_text_of_excel_needs_no_setting(read, name, delimiter, saved_as, encoding):
    data = ("\ufeff" + table(delimiter, rows=[*PAIRS, ("Ω 上", "😀")])).encode(saved_as)
    assert values(read(name, data, columns=COLUMNS, encoding=encoding)) == [
        *ROWS,
        {"prompt": "Ω 上", "completion": "😀"},
    ]
