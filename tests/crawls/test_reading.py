"""WARC, WET and HTML files to records."""

import gzip
import sys
import zlib

import brotli
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.warc_files import DATE, crawl_of, http_response, warc_record
from pretok_dagster.core.errors import DataError, Dropped, RecipeError
from pretok_dagster.io.location import Location
from pretok_dagster.reading import blocks
from pretok_dagster.reading.decompression import zstd
from pretok_dagster.reading.raw_file import RawFile
from pretok_dagster.reading.records import ReadOptions
from pretok_dagster.reading.signatures import stat
from pretok_dagster.recipe.file_names import format_and_compression
from tests.support import ROOT

URL, TEXT = "https://example.org/a", "The café opens with the first tide."
PAGE = f"<html><body><nav><a href=/>Home</a></nav><p>{TEXT}</p><script>x()</script></body></html>".encode()
COMMON_CRAWL = ROOT.parent / "shared/data/common-crawl"


def read(path, **options):
    location = Location(str(path))
    file = RawFile("train", path.name, location, *format_and_compression(path.name), *stat(location)[:3], path.name)
    return [record for block in blocks.read_blocks(file, ReadOptions(**options)) for record in block.records()]


@pytest.fixture
def read_bytes(tmp_path):
    def write_and_read(data, name="a.warc", **options):
        (tmp_path / name).write_bytes(data)
        return read(tmp_path / name, **options)

    return write_and_read


def response(body, status="200 OK", warc=None, **headers):
    return warc_record("response", URL, http_response(body, status, **headers), **(warc or {}))


def chunked(body):
    parts = [body[at : at + 20] for at in range(0, len(body), 20)]
    return b"".join(b"%x\r\n%s\r\n" % (len(part), part) for part in [*parts, b""])


def outcome(record):
    return record.fields.reason if isinstance(record.fields, Dropped) else record.fields["text"]


@pytest.mark.parametrize(
    ("name", "pack"), [("a.warc", bytes), ("a.warc.gz", gzip.compress), ("a.warc.zst", zstd.compress)]
)
def test_a_page_is_its_main_text_under_its_number_in_the_file(read_bytes, name, pack):
    records = read_bytes(b"".join(map(pack, crawl_of([(URL, PAGE)] * 2))), name, block_bytes=600)
    assert [record.line for record in records] == [1, 2, 3, 4, 5]
    assert list(map(outcome, records)) == ["warc_metadata", "warc_request", TEXT, "warc_request", TEXT]
    assert records[2].fields == {"text": TEXT, "url": URL, "date": DATE, "truncated": False}


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        (response(chunked(PAGE), Transfer_Encoding="chunked"), TEXT),
        (response(chunked(gzip.compress(PAGE)), Transfer_Encoding="chunked", Content_Encoding="gzip"), TEXT),
        (response(brotli.compress(PAGE), Content_Encoding="br"), TEXT),
        (response(zlib.compress(PAGE), Content_Encoding="deflate"), TEXT),
        (response(PAGE, Transfer_Encoding="chunked", Content_Encoding="gzip"), TEXT),
        (response(gzip.compress(PAGE), Transfer_Encoding="chunked", Content_Encoding="gzip"), TEXT),
        (response(b"\x01\x02\x03" * 9, Content_Encoding="gzip"), "bad_row"),
        (response(PAGE, Content_Type="TEXT/HTML; charset=latin1"), TEXT),
        (response(PAGE, Content_Type=""), TEXT),
        (warc_record("resource", URL, PAGE, Content_Type="text/html"), TEXT),
        (warc_record("conversion", URL, b"Home\nA line."), "Home\nA line."),
        (response(PAGE, "301 Moved"), "http_redirect"),
        (response(PAGE, "404 Not Found"), "http_error"),
        (response(b"\x89PNG", Content_Type="image/png"), "not_html"),
        (response(b"%PDF-1.4"), "not_html"),
        (response(PAGE, warc={"WARC_Identified_Payload_Type": "application/pdf"}), "not_html"),
        (warc_record("response", "dns:example.org", b"192.0.2.1", Content_Type="text/dns"), "not_html"),
        (warc_record("revisit", URL, b""), "warc_revisit"),
        (warc_record("metadata", URL, b"fetchTimeMs: 5"), "warc_metadata"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_sort_of_record(read_bytes, record, expected):
    assert list(map(outcome, read_bytes(record))) == [expected]


@pytest.mark.parametrize("pack", [bytes, zstd.compress])
def test_a_zstd_file_may_begin_with_its_dictionary(read_bytes, pack):
    records = list(crawl_of((f"{URL}{number}", PAGE) for number in range(50)))
    dictionary = zstd.train_dict(records, 2000)
    stored = pack(dictionary.dict_content)
    data = b"\x5d\x2a\x4d\x18" + len(stored).to_bytes(4, "little") + stored
    data += b"".join(zstd.compress(record, zstd_dict=dictionary) for record in records)
    assert list(map(outcome, read_bytes(data, "a.warc.zst"))).count(TEXT) == 50


RUSSIAN = "Гавань открывается с первым приливом и закрывается, когда последняя лодка возвращается домой."


@pytest.mark.parametrize(
    ("text", "encoding", "header", "meta"),
    [
        (RUSSIAN, "koi8-r", "koi8-r", ""),
        (RUSSIAN, "cp1251", "", "windows-1251"),
        (RUSSIAN, "cp1251", "utf-8", "utf-8"),
        (RUSSIAN, "cp1251", "", ""),
        (RUSSIAN, "utf-8", "", "iso-8859-1"),
        (RUSSIAN, "utf-16", "", ""),
        ("港は最初の潮とともに開きます。", "shift_jis", "Shift_JIS", ""),
        ("港は最初の潮とともに開きます。", "iso2022_jp", "iso-2022-jp", ""),
    ],
)
def test_the_charset_is_found(read_bytes, text, encoding, header, meta):
    page = f'<html><head><meta charset="{meta}"></head><p>{text}</p>'.encode(encoding)
    assert outcome(*read_bytes(response(page, Content_Type=f"text/html; charset={header}"))) == text


def test_a_character_between_two_tags_stays_unless_it_is_an_icon(read_bytes):
    page = "<p>From <b>1979</b>–<b>1983</b> and <b>1</b>&ndash;<b>2</b><i>\ue001</i> with <b>甲</b>、<b>乙</b></p>"
    assert outcome(*read_bytes(page.encode(), "a.html")) == "From 1979–1983 and 1–2 with 甲、乙"


@pytest.mark.parametrize(("pack", "headers"), [(bytes, {}), (chunked, {"Transfer_Encoding": "chunked"})])
def test_a_page_that_the_crawler_truncated_is_marked(read_bytes, pack, headers):
    body = pack(("<p>" + "é" * 500).encode())[:600]
    (record,) = read_bytes(response(body, warc={"WARC_Truncated": "length"}, **headers))
    assert record.fields["truncated"] is True and set(record.fields["text"]) == {"é"}


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.data(), st.sampled_from([("a.warc", bytes), ("a.warc.gz", gzip.compress)]))
def test_a_file_that_is_cut_within_a_record_is_a_bad_file(tmp_path_factory, data, packing):
    name, pack = packing
    *whole, last = map(pack, list(crawl_of([(URL, PAGE)]))[: data.draw(st.integers(1, 3))])
    path = tmp_path_factory.getbasetemp() / name
    path.write_bytes(b"".join(whole) + last[: data.draw(st.integers(1, len(last) - 1))])
    with pytest.raises(DataError, match=f"^{name}"):
        read(path)


@pytest.mark.parametrize(
    ("data", "said"),
    [
        (response(PAGE) + response(PAGE).replace(b"first", b"f\0\0\0t"), "line 2: .* `WARC-Block-Digest`"),
        (response(PAGE) + b"junk\r\n" + response(PAGE), "line 2: .* damaged"),
        (response(PAGE) + bytes(100), "line 2: .* damaged"),
        (b"", "it is empty"),
        (b'{"text": "a"}', "no WARC file"),
    ],
    ids=["changed", "junk", "zeros", "empty", "json"],
)
def test_a_damaged_file_is_a_bad_file(read_bytes, data, said):
    with pytest.raises(DataError, match=said):
        read_bytes(data)


@pytest.mark.parametrize(
    ("page", "said"),
    [
        (b"<div>" * 20_000, "nested more than 512"),
        (b"".join(b"<p><font size=%d>x" % size for size in range(5000)), "too deep"),
        (b"<div>" * 400 + b"<br>" * 99_600, "nested more than 200"),
        (b"<select>" + b"<option>" * 30_000, "options"),
        (b"<p %s>" % b" ".join(b"a%d" % number for number in range(30_000)), "attributes"),
        (b"<br>" * 500_000, "more than 400,000 tags"),
        (b"<p>" + b"a" * 2**24, "too large"),
    ],
    ids=["deep", "unclosed", "deep and long", "options", "attributes", "tags", "bytes"],
)
def test_a_huge_or_deep_page_is_a_bad_row_and_the_next_is_read(read_bytes, page, said):
    bad, good = read_bytes(response(gzip.compress(page, 1), Content_Encoding="gzip") + response(PAGE))
    for record in (bad, *read_bytes(page, "a.html")):
        assert record.fields.reason == "bad_row" and said in record.fields.detail
    assert outcome(good) == TEXT


def test_a_large_record_is_a_bad_row_only_if_it_is_a_page(read_bytes):
    large = b"a" * 2**19
    data = response(large, Content_Type="video/mp4") + response(large) + response(PAGE)
    assert list(map(outcome, read_bytes(data, max_record_bytes=1000))) == ["not_html", "bad_row", TEXT]


def test_old_fashioned_markup_is_not_too_deep(read_bytes):
    page = b"<div>" * 100 + b"<p><font size=2><b>Words of a line.</b>" * 100
    assert outcome(*read_bytes(page, "a.htm")).count("Words of a line.") == 100


def test_without_the_extra_the_error_has_the_command(read_bytes, monkeypatch):
    blocks._reader.cache_clear()
    monkeypatch.delitem(sys.modules, "pretok_dagster.reading.formats.warc", raising=False)
    monkeypatch.setitem(sys.modules, "fastwarc.warc", None)
    with pytest.raises(RecipeError, match=r"pip install '\.\[web\]'"):
        read_bytes(response(PAGE))


@pytest.mark.skipif(not COMMON_CRAWL.exists(), reason="the public data is not beside the checkout")
@pytest.mark.parametrize(("name", "line", "has_menu"), [("warc", 3, False), ("warc.wet", 2, True)])
def test_common_crawls_own_files(read_bytes, name, line, has_menu):
    path = COMMON_CRAWL / f"whirlwind.{name}.gz"
    for records in (read(path), read_bytes(gzip.decompress(path.read_bytes()), f"a.{name}")):
        (page,) = (record for record in records if not isinstance(record.fields, Dropped))
        assert (page.line, page.fields["url"]) == (line, "https://an.wikipedia.org/wiki/Escopete")
        assert "Escopete ye un municipio" in page.fields["text"]
        assert ("Menú principal" in page.fields["text"]) == has_menu
