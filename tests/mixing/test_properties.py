"""Every layout against a plain Python account of the same documents."""

import json
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from pretok_dagster.building.workspace import Sizes
from tests.project import EOS, TINY, Project, rows_of
from tests.support import GPT2, plain_ids, public_data

LAYOUTS = ["unpadded", "padded", "packed", "concat"]
letters = st.text("abc", min_size=1, max_size=40)


def slices_of(rows):
    """Each stretch of one document as its ids and labels, padding removed."""
    for row in rows:
        start = 0
        for length in row.get("seq_lengths", [sum(row["attention_mask"])]):
            yield tuple(row["input_ids"][start : start + length]), tuple(row["labels"][start : start + length])
            start += length


@pytest.mark.parametrize("layout", LAYOUTS)
@settings(max_examples=12)
@given(
    texts=st.lists(letters, min_size=6, max_size=30),
    pairs=st.lists(st.tuples(letters, letters), min_size=1, max_size=10),
    size=st.integers(2, 12) | st.just(45),
    overlong=st.sampled_from(["drop", "truncate"]),
    shuffle=st.booleans(),
)
def test_every_token_is_in_one_row_or_in_the_ledger(layout, texts, pairs, size, overlong, shuffle):
    texts = [*texts, "d" * size]
    documents = [([*text.encode(), EOS], 0) for text in texts]
    documents += [([*(prompt + completion).encode(), EOS], len(prompt)) for prompt, completion in pairs]
    expected = []
    for ids, untrained in documents:
        labels = [-100] * untrained + ids[untrained:]
        if layout == "concat":
            expected.append((ids, labels))
        elif not untrained:
            expected += [(ids[at : at + size], ids[at : at + size]) for at in range(0, len(ids), size)]
        elif len(ids) <= size or (overlong == "truncate" and untrained < size):
            expected.append((ids[:size], labels[:size]))
    if layout == "packed":
        expected = [(ids, [-100, *labels[1:]]) for ids, labels in expected]

    # A fan-out of 2 sends slices through several levels of buckets.
    with tempfile.TemporaryDirectory() as folder, mock.patch("pretok_dagster.executor.exchange.FAN_OUT", 2):
        project = Project(Path(folder))
        project.source("web", texts)
        project.source("pairs", [{"prompt": p, "completion": c} for p, c in pairs], kind="prompt_completion")
        options = {"layout": layout, "sequence_len": size, "overlong": overlong, "shuffle": shuffle, "max_dropped": 1}
        rows = project.mix(["web", "pairs"], **options)

    tokens = project.manifest.ledger.tokens
    assert tokens.taken_in == sum(len(ids) for ids, _ in documents)
    assert tokens.out == sum(sum(row["attention_mask"]) for row in rows) == tokens.taken_in - tokens.dropped.total()
    assert project.manifest.ledger.imbalances == {}
    assert all(
        len(row["input_ids"]) == size if layout in ("padded", "concat") else len(row["input_ids"]) <= size
        for row in rows
    )
    if layout == "concat":
        stream = [token for ids, labels in slices_of(rows) for token in zip(ids, labels, strict=True)]
        whole = [token for ids, labels in expected for token in zip(ids, labels, strict=True)]
        assert len(stream) == len(whole) // size * size
        assert Counter(stream) <= Counter(whole) if shuffle else stream == whole[: len(stream)]
    else:
        arrange = sorted if shuffle else list
        assert arrange(slices_of(rows)) == arrange((tuple(ids), tuple(labels)) for ids, labels in expected)


@pytest.mark.slow
@settings(max_examples=2, phases=[Phase.generate])
@given(texts=st.lists(letters, min_size=80, max_size=120), seed=st.integers(0, 9))
def test_workers_and_block_sizes_change_no_row(texts, seed):
    builds = []
    for workers, sizes in ((1, Sizes()), (1, replace(TINY, inline=0)), (2, replace(TINY, inline=0))):
        with tempfile.TemporaryDirectory() as folder:
            project = Project(Path(folder))
            project.recipe["executor"] = {"workers": workers}
            project.source("web", texts)
            for layout in LAYOUTS:
                project.mixture(layout, ["web"], layout=layout, sequence_len=16, seed=seed)
            built = project.build(sizes=sizes)
            builds.append([(rows_of(built[layout]), built[layout].ledger, built[layout].files) for layout in LAYOUTS])
    whole, one, two = builds
    assert [layout[:2] for layout in whole] == [layout[:2] for layout in one] == [layout[:2] for layout in two]
    parts = [
        [[file for file in files if file.path.startswith("train/")] for *_, files in build] for build in (one, two)
    ]
    assert parts[0] == parts[1]


@pytest.mark.slow
def test_packing_code_instruct_fills_99_percent(project):
    [file] = public_data("code-instruct").glob("*.jsonl")
    project.recipe["tokenizer"] = GPT2
    project.recipe["sources"]["code"] = {"kind": "prompt_completion", "files": str(file)}
    rows = project.mix(["code"], Sizes(), layout="packed", sequence_len=2048)
    assert sum(len(row["input_ids"]) for row in rows[:-1]) >= 0.99 * 2048 * (len(rows) - 1)
    pairs = map(json.loads, file.read_text().splitlines())
    documents = [(*plain_ids(GPT2, pair["prompt"]), *plain_ids(GPT2, pair["completion"]), 50256) for pair in pairs]
    assert sorted(ids for ids, _ in slices_of(rows)) == sorted(ids for ids in documents if len(ids) <= 2048)
