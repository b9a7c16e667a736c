"""Listing and reading the way a build does, in one call."""

import bz2
import functools
import gzip
import io
import json
import lzma

import pyarrow as pa
import pyarrow.parquet as pq

from pretok_dagster.core.errors import BadRow
from pretok_dagster.io.location import Location
from pretok_dagster.reading.blocks import read_blocks
from pretok_dagster.reading.decompression import zstd
from pretok_dagster.reading.listing.source_files import list_source
from pretok_dagster.reading.raw_file import RawFile
from pretok_dagster.reading.records import ReadOptions
from pretok_dagster.reading.signatures import stat
from pretok_dagster.recipe.file_names import format_and_compression
from pretok_dagster.recipe.loading import load_recipe
from pretok_dagster.recipe.lock import Lock


def listing(folder, top=(), is_eval=False, update=False, **source):
    """What a recipe in `folder` lists for a source with these keys. `top` has more keys for its top level."""
    if is_eval:
        section = {"evals": {"data": {"kind": "prompt_completion", "sequence_len": 8, **source}}}
    else:
        section = {"sources": {"data": {"kind": "text", **source}}}
    (folder / "pretok.yaml").write_text(json.dumps({"tokenizer": "unused", **dict(top), **section}))
    recipe = load_recipe(folder / "pretok.yaml")
    return list_source(recipe, "data", Lock(recipe, update))


def names(listed):
    return [file.name for file in listed.files]


def splits_and_names(listed):
    return [(file.split, file.name) for file in listed.files]


def write(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)


def raw_file(path, format=None):
    location = Location(str(path))
    named_format, compression = format_and_compression(path.name)
    return RawFile("train", path.name, location, format or named_format, compression, *stat(location)[:3])


def records(file, **options):
    file = file if isinstance(file, RawFile) else raw_file(file)
    blocks = read_blocks(file, ReadOptions(**options))
    return [record for block in blocks if not block.is_above_header for record in block.records()]


def fields(file, **options):
    return [record.fields for record in records(file, **options)]


def faults(found):
    """Each bad row's line to its message."""
    return {record.line: str(record.fields) for record in found if isinstance(record.fields, BadRow)}


def jsonl(rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows).encode()


def _parquet(table):
    pq.write_table(table, sink := io.BytesIO(), row_group_size=2, use_compliant_nested_type=False)
    return sink.getvalue()


def _arrow(open_writer, table):
    with open_writer(sink := io.BytesIO(), table.schema) as writer:
        writer.write_table(table, max_chunksize=2)
    return sink.getvalue()


WRITERS = {
    "a.parquet": _parquet,
    "stream.arrow": functools.partial(_arrow, pa.ipc.new_stream),
    "file.arrow": functools.partial(_arrow, pa.ipc.new_file),
}
"""A file's name to what turns a table into its bytes, two rows to a batch."""

COMPRESSORS = {".gz": gzip.compress, ".zst": zstd.compress, ".bz2": bz2.compress, ".xz": lzma.compress}


def in_every_format(texts):
    """A file's name to its bytes. Each has one record for each text."""
    rows = [{"text": text} for text in texts]
    lines = "\n".join(["text", *texts, ""]).encode()
    tables = {name: writer(pa.Table.from_pylist(rows)) for name, writer in WRITERS.items()}
    return {"a.jsonl": jsonl(rows), "a.json": json.dumps(rows).encode(), "a.csv": lines, "a.tsv": lines, **tables}
