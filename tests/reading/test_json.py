import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pretok_dagster.core.errors import DataError
from tests.reading.helpers import faults, fields, jsonl, raw_file, records
from tests.support import public_data

ROWS = [{"text": 'é "q" \\', "n": [1, {"a": "]},"}]}, {"text": "second\nline", "n": None}]
CLEAN = jsonl(ROWS)
PRETTY = json.dumps(ROWS, indent=2).encode()


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("bom.jsonl", b"\xef\xbb\xbf" + CLEAN),
        ("joined_boms.jsonl", b"".join(b"\xef\xbb\xbf" + line for line in CLEAN.splitlines(keepends=True))),
        ("crlf.jsonl", CLEAN.replace(b"\n", b"\r\n")),
        ("cr.jsonl", CLEAN.replace(b"\n", b"\r")),
        ("no_line_ends.json", CLEAN.replace(b"\n", b"")),
        ("blank.jsonl", b"\n" + CLEAN.replace(b"\n", b"\n \t\n\n")),
        ("no_last_newline.jsonl", CLEAN.rstrip()),
        ("UPPER.JSONL", CLEAN),
        ("lines.json", CLEAN),
        ("array.jsonl", json.dumps(ROWS).encode()),
        ("pretty.json", PRETTY),
        ("pretty_windows.json", b"\xef\xbb\xbf\r\n" + PRETTY.replace(b"\n", b"\r\n") + b"\r\n"),
        ("key_beside_the_brace.jsonl", CLEAN.replace(b', "n"', b',\n "n"')),
        ("only_a_later_one_spans_lines.jsonl", CLEAN.replace(b', "n": null', b',\r\n "n": null')),
        ("pretty_objects.jsonl", "\n".join(json.dumps(row, indent=2) for row in ROWS).encode()),
    ],
)
@pytest.mark.parametrize("block_bytes", [1, 2**22])
def test_as_the_clean_file(read, name, data, block_bytes):
    assert [record.fields for record in read(name, data, block_bytes=block_bytes)] == ROWS


def test_lines_count_blank_ones_and_give_where_a_record_starts(read):
    assert [record.line for record in read("a.jsonl", b'\n{"a": 1}\r\n\r\n{"a": 2}', block_bytes=4)] == [2, 4]
    assert [record.line for record in read("a.json", b'[\n {\n "a": 1\n },\n\n {"a": 2}, {}\n]')] == [2, 6, 6]


@pytest.mark.parametrize("separator", ["\u2028", "\u2029", "\x85", "\f"])
def test_unicode_line_separators_end_no_record(read, separator):
    row = {"text": f"a{separator}b"}
    assert [record.fields for record in read("a.jsonl", jsonl([row]))] == [row]


def test_values_are_never_inferred(read):
    rows = [{"text": "2020-01-01", "meta": {"a": 1}}, {"text": "007", "meta": {"a": "x", "b": []}}, {"meta": 2**70}]
    assert [record.fields for record in read("a.jsonl", jsonl(rows))] == rows


@pytest.mark.parametrize("data", [b'{"text": "a", "score": NaN, "top": -Infinity}', b'[{"text": "a", "score": NaN}]'])
def test_nan_is_read(read, data):
    assert [record.fields["text"] for record in read("a.json", data)] == ["a"]


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (rb'{"text": "a \ud83d b"}', "lone surrogate"),
        (rb'{"text": "a \ude00 b"}', "lone surrogate"),
        (rb'{"text": "\ud83d"}', "lone surrogate"),
        (rb'{"text": "\ud83d\u0041"}', "lone surrogate"),
        (b'{"text": "caf\xe9"}', 'after \'{"text": "caf\' are not UTF-8. If the file was saved in another encoding'),
        (b'{"text": "\xed\xa0\xbd"}', "`encoding`"),
        (b'"text"', "expected an object"),
        (b'{"a": ' + b"[" * 5000 + b"]" * 5000 + b"}", "nested more than 200"),
    ],
    ids=range(8),
)
@pytest.mark.parametrize("frame", [b"{}\n%b\n{}\n", b"[{},\n%b,\n{}]"])
def test_a_faulty_record_is_a_bad_row_with_its_line(read, frame, bad, message):
    found = read("a.json", frame % bad)
    assert [record.line for record in found] == [1, 2, 3]
    assert list(faults(found)) == [2]
    assert message in faults(found)[2]


def test_a_first_object_may_span_any_number_of_lines(read):
    rows = [{"lines": ["é"] * 50_000}, {"lines": []}]
    assert [record.fields for record in read("a.json", jsonl(rows).replace(b", ", b",\n"))] == rows


@pytest.mark.parametrize("cut", [b'{"a": 1,', b'{"a":', b'{"a": [', b'{"a": "open'])
@pytest.mark.parametrize("later", [1, 20_000])
def test_a_first_line_that_is_cut_short_begins_no_object_over_lines(read, cut, later):
    found = read("a.jsonl", cut + b"\n" + b'{"a": 2}\n' * later)
    assert (list(faults(found)), len(found)) == ([1], 1 + later)


def test_a_broken_line_spoils_only_itself(read):
    found = read("a.jsonl", b'{"a": 1}\n{"a": "open\n{"a": 3} {"a": 4}\n{"a": 5}\n{"a"')
    assert list(faults(found)) == [2, 3, 5]
    assert all("not valid JSON" in message for message in faults(found).values())
    assert found[3].fields == {"a": 5}


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b'[{"a": 1},\n{"a": 2}', "a.json: the JSON is cut short"),
        (b'[{"a": 1},\n{"a": 2},', "a.json: the JSON is cut short"),
        (b'[{"a": 1},\n{"a": 2} {"a": 3}]', "a.json, line 2: it is not valid JSON"),
        (b'[\n{"a": 1}\n]\n[{"a": 2}]', "more after the end of the JSON array"),
    ],
)
def test_a_broken_array_may_hide_records_so_the_file_is_refused(read, data, message):
    with pytest.raises(DataError, match=message):
        read("a.json", data)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-32", "cp1252"])
def test_other_encodings(read, encoding):
    assert [record.fields for record in read("a.jsonl", CLEAN.decode().encode(encoding), encoding=encoding)] == ROWS


def test_a_byte_outside_the_encoding_is_one_bad_row(read):
    assert list(faults(read("a.jsonl", b'{"a": "\x81"}\n{"a": "\xe9"}\n', encoding="cp1252"))) == [1]


def test_utf16_without_a_byte_order_mark_names_the_key(read):
    with pytest.raises(DataError, match="`encoding: utf-16-le`"):
        read("a.jsonl", CLEAN.decode().encode("utf-16-le"))


@pytest.mark.parametrize("frame", [b'{"text": "%b"}\n{}\n', b'[{"text": "%b"}, {}]'])
def test_one_30_mb_line(read, frame):
    first, second = read("a.json", frame % (b"0123456789" * 3_000_000))
    assert first.fields["text"] == "0123456789" * 3_000_000
    assert second.fields == {}


_TEXT = st.text('ab"\\[]{},:\n é😀', max_size=6)
_VALUES = st.recursive(
    _TEXT | st.integers() | st.none(), lambda inner: st.lists(inner) | st.dictionaries(_TEXT, inner), max_leaves=5
)


@given(st.lists(st.dictionaries(_TEXT, _VALUES), max_size=5), st.sampled_from([None, 1]), st.integers(1, 20))
def test_an_array_is_read_as_json_reads_it_wherever_blocks_end(tmp_path, rows, indent, block_bytes):
    (tmp_path / "a.json").write_text(json.dumps(rows, indent=indent))
    assert fields(tmp_path / "a.json", block_bytes=block_bytes) == rows


@pytest.mark.parametrize("name", ["sharegpt/dummy_conversation.json", "sharegpt-tools/glaive_toolcall_en_demo.json"])
def test_public_arrays(name):
    path = public_data(name)
    assert fields(path, block_bytes=50_000) == json.loads(path.read_bytes())


def test_public_lines_under_a_json_name():
    assert len(records(raw_file(public_data("c4/c4-sample.00000-of-00001.json.gz")))) == 1000
