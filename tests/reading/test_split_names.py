import pytest

from pretok_dagster.core.errors import DataError
from pretok_dagster.reading.listing.split_names import splits_named
from tests.reading.helpers import listing, write

NAMES = {
    "train": "trainset TrainData trainingset TRAINSET squadTrain train_set traindataset",
    "validation": "valset devset DevData validationset",
    "test": "testset TestData evalset myTestSet MMLUTest holdout HoldOut held-out held_out heldout2 holdoutset",
    None: "contest latest testament protest attestation constraint trainer value interval devices DevOps holdings",
}


@pytest.mark.parametrize(("name", "split"), [(name, split) for split, names in NAMES.items() for name in names.split()])
def test_a_file_or_folder_beside_train(name, split):
    assert splits_named([["train.jsonl"], [f"{name}.jsonl"], [name, "0.jsonl"]]) == ["train", split, split]


@pytest.mark.parametrize("files", [("trainset", "TestData"), ("00", "holdout")])
def test_such_a_folder_stops_the_build_with_its_mapping(tmp_path, files):
    write(tmp_path, {f"d/{name}.jsonl": b"{}\n" for name in files})
    with pytest.raises(DataError, match=f"train: d/{files[0]}.jsonl\n    test: d/{files[1]}.jsonl"):
        listing(tmp_path, files="d")
