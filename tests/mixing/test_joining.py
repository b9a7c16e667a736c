"""Token files of different list types and fresh chats give one schema, which `datasets` can join."""

import itertools

import datasets
import pyarrow as pa
import pyarrow.parquet as pq

from pretok_dagster.building.workspace import Sizes
from tests.project import table_of
from tests.support import SMOL, public_data


def assert_every_order_joins(project, rows):
    orders = list(itertools.permutations(project.recipe["sources"]))
    for number, order in enumerate(orders):
        project.mixture(f"mix{number}", list(order), shuffle=False)
    built = project.build(sizes=Sizes(inline=10**9))
    mixtures = [built[f"mix{number}"] for number in range(len(orders))]
    assert len({table_of(mixture).schema for mixture in mixtures}) == 1
    loaded = [
        datasets.load_dataset("parquet", data_dir=f"{mixture.path}/train", split="train", cache_dir=project.folder)
        for mixture in (mixtures[0], mixtures[-1])
    ]
    assert loaded[0].column_names == ["input_ids", "attention_mask", "labels"]
    assert len(datasets.concatenate_datasets(loaded)) == len(datasets.interleave_datasets(loaded)) == 2 * rows


def test_own_files(project):
    for name, list_of in (("wide", pa.large_list), ("narrow", pa.list_)):
        pq.write_table(
            pa.table({"input_ids": pa.array([[1, 2]], list_of(pa.int64()))}), project.folder / f"{name}.parquet"
        )
        project.recipe["sources"][name] = {"kind": "pretokenized", "files": f"{name}.parquet"}
    turns = [{"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}]
    project.source("chats", [{"messages": turns}], kind="chat")
    assert_every_order_joins(project, rows=3)


def test_public_files(project):
    project.recipe["tokenizer"] = SMOL
    ids = {"kind": "pretokenized", "check_ids": False}  # Another tokenizer made them, and only their types matter here.
    project.recipe["sources"] = {
        "wide": {**ids, "files": str(public_data("pretokenized") / "*largelist.parquet")},
        "narrow": {**ids, "files": str(public_data("pretokenized") / "*sequence.parquet")},
        "chats": {"kind": "chat", "files": str(public_data("messages")), "allow_unprinted": ["tools"]},
    }
    assert_every_order_joins(project, rows=2018)
