"""What each export must hold, with a reader of its files that follows the manual."""

import gzip
import json
from itertools import accumulate, pairwise

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tests.model.sources import UNTRAINED, replies_of, turns_of

WITHOUT_MASK = ("megatron", "nanotron", "llmc")


def parquet_rows(folder):
    return [row for part in sorted(folder.glob("*.parquet")) for row in pq.read_table(part).to_pylist()]


def dataset_rows(folder):
    parts = json.loads((folder / "state.json").read_text())["_data_files"]
    return [row for part in parts for row in pa.ipc.open_stream(folder / part["filename"]).read_all().to_pylist()]


def numbers(folder, pattern, dtype, header_bytes=0):
    return [int(one) for part in sorted(folder.glob(pattern)) for one in np.fromfile(part, dtype, offset=header_bytes)]


def ids_of(documents):
    return [id_ for one in documents for id_ in one.columns["input_ids"]]


def ends_of(documents):
    return list(accumulate(one.tokens for one in documents))


def check_hf(folder, rows, documents, sources):
    assert dataset_rows(folder) == rows


def check_llamafactory(folder, rows, documents, sources):
    for row, found in zip(rows, dataset_rows(folder), strict=True):
        if "input_ids" in row:
            length = len(row["input_ids"])
            assert (found["input_ids"][:length], found["labels"][:length]) == (row["input_ids"], row["labels"])
            assert set(found["labels"][length:]) <= {UNTRAINED}
        for prefix, column in {"chosen_": "chosen_ids", "rejected_": "rejected_ids", "": "completion_ids"}.items():
            if column in row:
                assert found[f"{prefix}input_ids"] == row["prompt_ids"] + row[column]
                assert found[f"{prefix}labels"] == [UNTRAINED] * len(row["prompt_ids"]) + row[column]
        assert found.get("kto_tags") == row.get("label")


def check_trl(folder, rows, documents, sources):
    for document, found in zip(documents, parquet_rows(folder), strict=True):
        record, options = document.record, sources[document.record.source]
        replies = {name.removesuffix("_ids"): text for name, text in replies_of(record.fields, record.kind).items()}
        expected = {"prompt": record.prompt, **replies}
        if options.get("as_chat"):
            expected = {name: [{"role": "assistant", "content": text}] for name, text in replies.items()}
            expected["prompt"] = turns_of(record.fields, options)
            found |= {name: [json.loads(t) if isinstance(t, str) else t for t in found[name]] for name in expected}
        expected |= {name: record.fields[name] for name in options.get("keep_fields", [])}
        assert {name: found[name] for name in expected} == expected
        assert found.get("label") == record.fields.get("label")


def check_megatron(folder, rows, documents, sources):
    assert numbers(folder, "*.bin", "<u2") == ids_of(documents)
    lengths = []
    for index in sorted(folder.glob("*.idx")):
        (count,) = np.fromfile(index, "<u8", count=1, offset=18)
        lengths += np.fromfile(index, "<i4", count=int(count), offset=34).tolist()
    assert lengths == [one.tokens for one in documents]


def check_megatron_bridge(folder, rows, documents, sources):
    for row, found in zip(rows, parquet_rows(folder), strict=True):
        assert found["input_ids"] == row["input_ids"]
        assert found["seq_start_id"] == [0, *accumulate(row["seq_lengths"])][:-1]
        assert found["loss_mask"] == [int(label != UNTRAINED) for label in row["labels"][1:]] + [0]


def check_nanotron(folder, rows, documents, sources):
    assert numbers(folder, "*.ds", "<u2") == ids_of(documents)
    assert numbers(folder, "*.ds.index", "<u8") == ends_of(documents)


def check_llmc(folder, rows, documents, sources):
    assert numbers(folder, "*.bin", "<u2", header_bytes=1024) == ids_of(documents)
    assert sum(np.fromfile(part, "<i4", count=3)[2] for part in folder.glob("*.bin")) == len(ids_of(documents))


def check_olmo(folder, rows, documents, sources):
    assert numbers(folder, "*.npy", "<u2") == ids_of(documents)
    mask = [int(label != UNTRAINED) for one in documents for label in one.columns["labels"]]
    assert (numbers(folder, "*.mask", "u1") or [1] * len(mask)) == mask
    tables = [gzip.decompress(part.read_bytes()).decode() for part in sorted(folder.glob("*.csv.gz"))]
    found = [line.split(",") for table in tables for line in table.splitlines()]
    spans = pairwise([0, *ends_of(documents)])
    assert [(int(start), int(end), file, int(line)) for start, end, _, file, line in found] == [
        (*span, one.record.file, one.record.line) for span, one in zip(spans, documents, strict=True)
    ]


CHECKS = {
    "hf": check_hf,
    "llamafactory": check_llamafactory,
    "trl": check_trl,
    "megatron": check_megatron,
    "megatron_bridge": check_megatron_bridge,
    "nanotron": check_nanotron,
    "llmc": check_llmc,
    "olmo": check_olmo,
}
"""Each takes a split's folder, the mixture's rows and fitted documents of that split, and the recipe's sources."""
