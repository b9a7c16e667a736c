import builtins
import os

import fsspec
import pytest

from pretok_dagster.core.errors import DataError, RecipeError
from tests.reading.helpers import fields, listing, names, splits_and_names, write

TREE = ["d/a.jsonl", "d/b.JSONL.ZST", "d/sub/a.jsonl", "d/sub/deep/c.parquet", "e/x.csv"]


def make(folder, paths):
    write(folder, dict.fromkeys(paths, b"{}\n"))


@pytest.fixture(params=["local", "remote"])
def listed_names(request, tmp_path):
    """The names that `files` finds among some paths, on disk or in an object store."""
    if request.param == "local":
        return lambda paths, files: (make(tmp_path, paths), names(listing(tmp_path, files=files)))[1]

    def in_memory(paths, files):
        root = f"memory://{tmp_path.name}/"
        fsspec.filesystem("memory").pipe({root + path: b"{}\n" for path in paths})
        listed = listing(tmp_path, {"store": root + "store"}, files=[root + entry for entry in files])
        return [name.removeprefix(root) for name in names(listed)]

    return in_memory


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (["d/a.jsonl"], [0]),
        (["d"], [0, 1, 2, 3]),
        (["d/"], [0, 1, 2, 3]),
        (["d/*.jsonl"], [0]),
        (["d/**/*.jsonl"], [0, 2]),
        (["**/a.jsonl"], [0, 2]),
        (["?/[ax].*"], [0, 4]),
        (["d/s*"], [2, 3]),
        (["e", "d/sub", "d/sub/a.jsonl"], [4, 2, 3]),
    ],
    ids=str,
)
def test_files_folders_globs_and_lists(listed_names, files, expected):
    assert listed_names(TREE, files) == [TREE[index] for index in expected]


def test_odd_names_are_distinct_and_brackets_that_exist_are_no_glob(listed_names):
    odd = sorted(f"data [v1]/{name}.jsonl" for name in ["a b", "a[1]", "a1", "a,b", "a|b", "é", "x/é", "100%"])
    assert listed_names(odd, ["data [v1]"]) == odd
    assert listed_names(odd, ["data [v1]/a[1].jsonl"]) == ["data [v1]/a[1].jsonl"]
    assert listed_names(odd, ["data [v1]/x/*.jsonl"]) == ["data [v1]/x/é.jsonl"]


@pytest.mark.parametrize("files", ["*", "**", "**/*.json*"])
def test_the_store_and_housekeeping_are_never_data(listed_names, files):
    others = ["store/x/manifest.json", ".pretok/a.json", ".git/a.json", "._a.jsonl", "README.txt", "a.jsonl.part"]
    assert listed_names(["a.jsonl", "store2/b.jsonl", *others], [files]) == ["a.jsonl", "store2/b.jsonl"]


@pytest.mark.parametrize("files", ["absent", "d/absent.jsonl", "d/*.csv"])
def test_no_match_is_an_error(listed_names, files):
    with pytest.raises(DataError, match="source 'data': no file matches"):
        listed_names(TREE, ["e", files])


def test_the_recipe_folder_may_have_brackets_and_its_own_files_are_not_listed(tmp_path):
    make(folder := tmp_path / "run [2]", ["a.dat", "pretok.lock", ".pretok/b", "out/c"])
    listed = listing(folder, {"store": "out"}, files=".", format="jsonl")
    assert (names(listed), listed.skipped) == (["a.dat"], [])
    assert fields(listed.files[0]) == [{}]
    assert names(listing(folder, files="*.dat", format="jsonl")) == ["a.dat"]


def test_what_is_passed_over_is_reported(tmp_path):
    make(tmp_path, ["d/a.jsonl", "d/notes.pdf", "d/README.md", "e/b.pdf"])
    assert listing(tmp_path, files="d").skipped == ["d/README.md", "d/notes.pdf"]
    with pytest.raises(DataError, match=r"has no data file; passed over: e/b\.pdf\. Set `format`"):
        listing(tmp_path, files="e")
    with pytest.raises(DataError, match=r"the format of e/b\.pdf is unknown"):
        listing(tmp_path, files="e/b.pdf")


def test_splits_formats_and_an_empty_file(tmp_path):
    write(tmp_path, {"t/a.json.gz": b"", "t/b.TSV": b"text\n", "v.txt": b"v"})
    listed = listing(tmp_path, files={"train": "t", "validation": "v.txt"})
    assert [(file.split, file.name, file.format, file.compression, file.size) for file in listed.files] == [
        ("train", "t/a.json.gz", "json", "gzip", 0),
        ("train", "t/b.TSV", "tsv", None, 5),
        ("validation", "v.txt", "text", None, 1),
    ]


@pytest.mark.parametrize("files", ["a.jsonl", {"validation": "a.jsonl"}])
def test_an_evals_split_is_test(tmp_path, files):
    make(tmp_path, ["a.jsonl"])
    assert splits_and_names(listing(tmp_path, is_eval=True, files=files)) == [("test", "a.jsonl")]


def test_links_are_followed_but_not_round_a_loop_or_into_the_store(tmp_path):
    make(tmp_path, ["d/a.jsonl", "far/b.jsonl", "blob", "store/c.jsonl"])
    for link, target in {"d/loop": "d", "d/near": "far", "d/z.jsonl": "blob", "d/kept": "store"}.items():
        (tmp_path / link).symlink_to(tmp_path / target)
    assert names(listing(tmp_path, files="d")) == ["d/a.jsonl", "d/near/b.jsonl", "d/z.jsonl"]
    (tmp_path / "blob").unlink()
    with pytest.raises(DataError, match=r"z\.jsonl is a link to nothing"):
        listing(tmp_path, files="d")


def test_a_pipe_is_refused_rather_than_waited_for(tmp_path):
    os.mkfifo(tmp_path / "a.jsonl")
    with pytest.raises(DataError, match="pipe or a device"):
        listing(tmp_path, files="a.jsonl")


def test_a_name_that_is_not_utf8_is_spelled_out(tmp_path):
    make(tmp_path, [os.fsdecode(b"d/caf\xe9.jsonl")])
    (file,) = listing(tmp_path, files="d").files
    assert (file.name, fields(file)) == ("d/caf\\xe9.jsonl", [{}])


def test_listing_opens_no_file(tmp_path, monkeypatch):
    make(tmp_path, TREE)
    monkeypatch.setattr(builtins, "open", None)
    listed = listing(tmp_path, files="d")
    monkeypatch.undo()
    assert names(listed) == TREE[:4]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    import datasets

    folder = tmp_path_factory.mktemp("saved")
    splits = {name: datasets.Dataset.from_dict({"text": [f"{name} 0", f"{name} 1"]}) for name in ("train", "test")}
    datasets.DatasetDict(splits).save_to_disk(folder / "both", num_shards={"train": 2, "test": 1})
    # Leaves a cache beside the parts.
    datasets.load_from_disk(folder / "both" / "test").map(lambda row: {"text": "mapped"})
    return folder


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"files": "both"}, {"test": ["test 0", "test 1"], "train": ["train 0", "train 1"]}),
        ({"hub": "both"}, {"test": ["test 0", "test 1"], "train": ["train 0", "train 1"]}),
        ({"hub": {"dataset": "both", "split": "train"}}, {"train": ["train 0", "train 1"]}),
        ({"files": "both/test"}, {"train": ["test 0", "test 1"]}),
        ({"files": {"validation": "both/test"}}, {"validation": ["test 0", "test 1"]}),
        ({"files": "both", "is_eval": True}, {"test": ["test 0", "test 1"]}),
        ({"hub": {"dataset": "both", "split": "train"}, "is_eval": True}, {"test": ["train 0", "train 1"]}),
    ],
    ids=str,
)
def test_save_to_disk_folders(saved, keys, expected):
    found = {}
    for file in listing(saved, **keys).files:
        found.setdefault(file.split, []).extend(row["text"] for row in fields(file))
    assert found == expected


def test_what_a_saved_dataset_lacks(saved):
    with pytest.raises(DataError, match=r"no split 'dev'\. Name the folder of one of: test, train"):
        listing(saved, files={"dev": "both"})
    with pytest.raises(RecipeError, match="no `config` or `revision`"):
        listing(saved, hub={"dataset": "both", "config": "en"})


@pytest.mark.parametrize("files", ["data", "data/a.xlsx", "data/B.XLS"])
def test_a_spreadsheet_is_to_be_saved_as_csv(tmp_path, files):
    write(tmp_path, {"data/a.xlsx": b"PK\x03\x04", "data/B.XLS": b"\xd0\xcf\x11\xe0"})
    with pytest.raises(DataError, match="Save each sheet as CSV"):
        listing(tmp_path, files=files)
