"""Steps count with NumPy, and Dagster's metadata takes only Python's own numbers."""

import dataclasses

from pydantic import BaseModel

import pretok_dagster
from tests.project import rows_of


def types_in(value):
    if isinstance(value, BaseModel) or dataclasses.is_dataclass(value):
        value = vars(value)
    if isinstance(value, dict):
        value = list(value.values())
    return set().union(*map(types_in, value)) if isinstance(value, list | tuple) else {type(value)}


def test_a_padded_token_file_builds_and_its_manifests_hold_no_numpy_number(project):
    project.source("ids", [{"input_ids": [5, 6, 7, 0], "attention_mask": [1, 1, 1, 0]}], kind="pretokenized")
    project.mixture("mix", ["ids"])

    outputs = pretok_dagster.build(project.save()).outputs

    assert [row["input_ids"] for row in rows_of(outputs["mix"])] == [[5, 6, 7]]
    assert outputs["ids"].ledger.tokens.dropped == {"padding": 1}
    assert types_in(outputs) <= {int, float, bool, str, type(None)}
