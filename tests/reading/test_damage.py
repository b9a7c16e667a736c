"""Whatever is done to a file, reading it gives records or pretok's own error, soon and in little memory."""

import subprocess
import sys

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pretok_dagster.core.errors import BadRow, DataError
from pretok_dagster.reading.decompression import zstd
from tests.reading.helpers import COMPRESSORS, WRITERS, jsonl
from tests.support import ROOT

ROWS = [{"text": f'é "{n}"\n', "ids": [n, 2], "turns": [{"role": "user"}], "flag": [True]} for n in range(5)]
TABLE = pa.Table.from_pylist(ROWS).append_column("set", pa.array(list("ababa")).dictionary_encode())
SAMPLES = {
    "a.jsonl": jsonl(ROWS),
    "a.json": b"[\n" + jsonl(ROWS).replace(b"}\n", b"},\n") + b"{}]",
    "a.csv": b'text,n\n"a,\n""b""",1\nc,2\n',
    "a.tsv": b'text\tn\n"a ""b"""\t1\nc\t2\n',
    "a.txt": "é text\r\n".encode(),
    **{name: writer(TABLE) for name, writer in WRITERS.items()},
    **{f"a.jsonl{extension}": compress(jsonl(ROWS)) for extension, compress in COMPRESSORS.items()},
}
_INSERTED = st.binary(max_size=4) | st.sampled_from([bytes([mark]) for mark in b'"\\[]{},\t\r\n\0\xff'])


@st.composite
def damaged(draw, data):
    for _ in range(draw(st.integers(1, 3))):
        start, inserted = draw(st.integers(0, len(data))), draw(_INSERTED)
        # Overwriting keeps a binary file's offsets right, so that the damage reaches its values.
        removed = draw(st.sampled_from([len(inserted)] * 4 + [0, 9, len(data)]))
        data = data[:start] + inserted + data[start + removed :]
    return data


@pytest.mark.parametrize("name", SAMPLES)
@given(st.data(), st.sampled_from([7, 2**22]), st.sampled_from([30, 2**26]), st.sampled_from(["utf-8", "cp1252"]))
def test_a_damaged_file_gives_records_or_a_data_error(read, name, data, block_bytes, limit, encoding):
    try:
        found = read(
            name, data.draw(damaged(SAMPLES[name])), block_bytes=block_bytes, max_record_bytes=limit, encoding=encoding
        )
    except DataError as error:
        assert str(error).startswith(name)
    else:
        assert all(isinstance(record.fields, dict | BadRow) for record in found)
        assert [record.line for record in found] == sorted(record.line for record in found)


_CAPPED = """
import resource, sys
from pathlib import Path
resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))
from pretok_dagster.core.errors import DataError
from tests.reading.helpers import records
for path in sys.argv[1:]:
    try:
        print([str(record.fields)[:200] for record in records(Path(path))])
    except DataError as error:
        print(error)
"""


def read_under_2_gb(folder, files):
    """What came of each file. Their contents are hundreds of gigabytes, so only a refusal ends in time."""
    for name, data in files.items():
        (folder / name).write_bytes(data)
    command = [sys.executable, "-c", _CAPPED, *(folder / name for name in files)]
    lines = subprocess.check_output(command, cwd=ROOT, text=True, timeout=120).splitlines()
    return dict(zip(files, lines, strict=True))


def archive(start, filler, mebibytes, end=b""):
    mebibyte = zstd.compress(filler * (2**20 // len(filler)))
    return zstd.compress(start) + mebibyte * mebibytes + zstd.compress(end)


needs_memory_cap = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")


@pytest.mark.slow
@needs_memory_cap
def test_an_archive_of_one_endless_line_is_refused(tmp_path):
    starts = {"jsonl": b'{"text": "', "json": b'[{"text": "', "csv": b'text\n"', "tsv": b"text\n", "txt": b"a"}
    files = {f"a.{extension}.zst": archive(start, b"x", 100_000) for extension, start in starts.items()}
    for name, result in read_under_2_gb(tmp_path, files).items():
        assert result.startswith(f"{name}, line ")
        assert "a record has not ended after 268,435,456 bytes, and `max_document_bytes` is 67,108,864" in result


@needs_memory_cap
def test_a_record_past_the_limit_and_deep_json_are_bad_rows(tmp_path):
    deep = b'{"a":' * 50_000 + b"1" + b"}" * 50_000
    files = {
        "large.jsonl.zst": archive(b'{"text": "', b"x", 200, b'"}\n{"text": "next"}\n'),
        "deep.jsonl": deep + b'\n{"text": "next"}\n',
        "deep.json": b"[" + deep + b', {"text": "next"}]',
    }
    large, *deep_ones = read_under_2_gb(tmp_path, files).values()
    assert "more than `max_document_bytes`" in large
    assert all("nested more than 200 levels" in result for result in deep_ones)
    assert all("'next'" in result for result in (large, *deep_ones))
