import gzip
import io
import json
import os
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml

from pretok_dagster.core.errors import DataError, RecipeError
from pretok_dagster.io import retries
from pretok_dagster.reading.faults import Unreachable
from pretok_dagster.reading.fingerprint import assert_unchanged, fingerprint
from pretok_dagster.reading.hub import client
from tests.reading.helpers import fields, jsonl, listing, names, splits_and_names, write
from tests.reading.stand_in_hub import StandInHub
from tests.reading.web_server import DROP, WebServer
from tests.support import ROOT

CARD = b"""---
configs:
- config_name: en
  data_files:
  - {split: train, path: ["en/b*", "en/a*"]}
  - {split: test, path: en/held.jsonl.gz}
- config_name: de
  data_files: de/*
---
"""
FILES = {
    "README.md": CARD,
    "en/a 1.jsonl": jsonl([{"text": "a"}]),
    "en/b.jsonl": jsonl([{"text": "b"}]),
    "en/held.jsonl.gz": gzip.compress(jsonl([{"text": "held"}]), mtime=0),
    "de/eins.jsonl": jsonl([{"text": "eins"}]),
}
ENGLISH = {"dataset": "acme/notes", "config": "en"}
EXPECTED = [("test", "en/held.jsonl.gz"), ("train", "en/b.jsonl"), ("train", "en/a 1.jsonl")]


@pytest.fixture
def hub():
    with StandInHub() as hub:
        hub.commit = hub.push("acme/notes", FILES)
        yield hub


@pytest.fixture
def ask(hub, tmp_path):
    return lambda wanted, **keys: listing(tmp_path, {"storage_options": hub.storage_options}, hub=wanted, **keys)


def test_a_dataset_gives_every_split_in_the_order_of_its_card(hub, ask):
    listed = ask(ENGLISH)
    assert (splits_and_names(listed), listed.revision) == (EXPECTED, hub.commit)
    assert [fields(file) for file in listed.files] == [[{"text": "held"}], [{"text": "b"}], [{"text": "a"}]]
    assert splits_and_names(ask({**ENGLISH, "split": "test"})) == EXPECTED[:1]


def test_a_listing_that_gets_no_answer_is_asked_for_again(hub, ask, monkeypatch):
    monkeypatch.setattr(client, "_SILENCE_SECONDS", 0.3)
    hub.unanswered = 2
    assert (splits_and_names(ask(ENGLISH)), hub.unanswered) == (EXPECTED, 0)


def test_a_hub_that_never_answers_a_listing_is_given_up(hub, ask, monkeypatch):
    monkeypatch.setattr(client, "_SILENCE_SECONDS", 0.3)
    monkeypatch.setattr(retries, "ATTEMPTS", 2)
    hub.unanswered = 100
    with pytest.raises(Unreachable, match="dataset 'acme/notes'"):
        ask(ENGLISH)


def test_an_eval_reads_test_and_calls_any_split_test(ask):
    assert splits_and_names(ask(ENGLISH, is_eval=True)) == EXPECTED[:1]
    listed = ask({**ENGLISH, "split": "train"}, is_eval=True)
    assert splits_and_names(listed) == [("test", "en/b.jsonl"), ("test", "en/a 1.jsonl")]


def test_parquet_with_no_card_is_split_by_its_names_and_survives_a_dropped_download(hub, ask):
    paths = ["data/train-00000-of-00001.parquet", "data/validation-00000-of-00001.parquet"]
    hub.push("acme/plain", dict.fromkeys(paths, parquet("a", "b")))
    listed = ask("acme/plain")
    assert splits_and_names(listed) == list(zip(["train", "validation"], paths, strict=True))
    hub.cdn.faults = [DROP]
    assert fields(listed.files[0]) == [{"text": "a"}, {"text": "b"}]
    assert not hub.cdn.faults


def test_a_push_changes_nothing_until_the_lock_is_updated(hub, ask):
    first = ask(ENGLISH)
    commit = hub.push("acme/notes", {**FILES, "en/b.jsonl": jsonl([{"text": "B"}])})
    assert ask(ENGLISH) == first
    assert fields(first.files[1]) == [{"text": "b"}]

    updated = ask(ENGLISH, update=True)
    assert (updated.revision, fields(updated.files[1])) == (commit, [{"text": "B"}])
    is_same = [fingerprint(old) == fingerprint(new) for old, new in zip(first.files, updated.files, strict=True)]
    assert is_same == [True, False, True]


def test_a_rerun_needs_neither_the_network_nor_datasets(hub, ask, tmp_path):
    listed = ask(ENGLISH)
    hub.requests.clear()
    assert_unchanged(listed.files[0])
    script = """
import sys
from pretok_dagster.reading.fingerprint import fingerprint
from pretok_dagster.reading.listing.source_files import list_source
from pretok_dagster.recipe.loading import load_recipe
from pretok_dagster.recipe.lock import Lock
recipe = load_recipe(sys.argv[1])
print(len({*map(fingerprint, list_source(recipe, "data", Lock(recipe)).files)}))
print({"datasets", "huggingface_hub"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True).split() == ["3", "set()"]
    assert hub.requests == []


def test_resolving_talks_to_no_other_host(hub, ask):
    from huggingface_hub import get_session

    hosts = set()

    def refuse_others(request):
        hosts.add(request.url.host)
        assert request.url.host == "127.0.0.1"

    get_session().event_hooks["request"].append(refuse_others)
    try:
        ask(ENGLISH)
    finally:
        get_session().event_hooks["request"].remove(refuse_others)
    assert hosts == {"127.0.0.1"}


def test_with_an_endpoint_the_usual_hub_hears_nothing(hub, tmp_path):
    script = f"""
import pathlib
from tests.reading.helpers import listing
keys = dict(storage_options={hub.storage_options})
print(len(listing(pathlib.Path({str(tmp_path)!r}), keys, hub={ENGLISH}).files))
"""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
    with WebServer() as usual:
        environment.update(HF_ENDPOINT=usual.url, HF_HOME=str(tmp_path / "home"))
        assert subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, env=environment) == b"3\n"
    assert (usual.requests, bool(hub.requests)) == ([], True)


def test_a_revision_with_slashes(hub, ask):
    commit = hub.push("acme/notes", {"train.csv": b"text\nx\n"}, branch="refs/convert/parquet")
    listed = ask({"dataset": "acme/notes", "revision": "refs/convert/parquet"})
    assert (names(listed), listed.revision) == (["train.csv"], commit)


def test_a_gated_dataset_opens_with_a_token_that_is_not_recorded(hub, ask, tmp_path):
    hub.tokens["acme/notes"] = "hf_secret"
    with pytest.raises(DataError, match=r"gated.*HF_TOKEN"):
        ask(ENGLISH)
    hub.storage_options["hf"]["token"] = "hf_secret"
    listed = ask(ENGLISH)
    assert fields(listed.files[0]) == [{"text": "held"}]
    assert "hf_secret" not in (tmp_path / "pretok.lock").read_text() + repr(listed)
    assert [headers["Authorization"] for _, _, headers in hub.cdn.requests] == [None]


def test_the_login_for_the_usual_hub_goes_to_no_other_endpoint(hub, ask, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_secret")
    del hub.storage_options["hf"]["token"]
    assert fields(ask(ENGLISH).files[1]) == [{"text": "b"}]
    assert {headers["Authorization"] for _, _, headers in hub.requests} == {None}
    monkeypatch.setenv("HF_ENDPOINT", hub.url)
    hub.tokens["acme/notes"] = "hf_secret"
    assert fields(ask(ENGLISH).files[1]) == [{"text": "b"}]


@pytest.mark.parametrize(
    ("wanted", "message"),
    [
        ("acme/nothing", "no such folder, and no such dataset on the Hub"),
        ("acme/notes", "several configs. Set `config` to one of: 'en', 'de'"),
        ({**ENGLISH, "config": "fr"}, "no config 'fr'. Set `config` to one of: 'en', 'de'"),
        ({**ENGLISH, "split": "dev"}, "no split 'dev'. Set `split` under `hub` to one of: test, train"),
        ({**ENGLISH, "revision": "v9"}, "no revision 'v9'"),
    ],
)
def test_a_wrong_name_says_what_there_is(ask, wanted, message):
    with pytest.raises(DataError, match=f"source 'data': .*{message}"):
        ask(wanted)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"odd.py": b"raise SystemExit", "train.csv": b"text\n"}, "script, which pretok never runs"),
        ({"README.md": b"# Nothing here"}, "files cannot be resolved: .*data files"),
        ({"README.md": b"---\nconfigs: [1]\n---\n", "train.csv": b"text\n"}, "files cannot be resolved"),
        ({"train.xml": b"<a/>"}, "format of train.xml is unknown"),
    ],
)
def test_a_dataset_that_cannot_be_read_says_why(hub, ask, files, message):
    hub.push("acme/odd", files)
    with pytest.raises(DataError, match=message):
        ask("acme/odd")


def test_a_card_cannot_name_files_on_this_machine(hub, ask, tmp_path):
    write(tmp_path, {"private.jsonl": jsonl([{"text": "mine"}])})
    card = f"---\nconfigs:\n- config_name: default\n  data_files: {tmp_path}/private.jsonl\n---\n"
    hub.push("acme/odd", {"README.md": card.encode()})
    with pytest.raises(DataError, match="repository"):
        ask("acme/odd")


def test_an_unreachable_hub_and_offline_mode_say_so(tmp_path, monkeypatch):
    with StandInHub() as gone:
        top = {"storage_options": gone.storage_options}
    with pytest.raises(DataError, match="Check the address and the connection"):
        listing(tmp_path, top, hub="acme/notes")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(DataError, match="Unset HF_HUB_OFFLINE"):
        listing(tmp_path, top, hub="acme/notes")
    assert not (tmp_path / "pretok.lock").exists()


def test_a_damaged_lock_entry(ask, tmp_path):
    (tmp_path / "pretok.lock").write_text(json.dumps({"version": 1, "datasets": {"acme/notes:en": {"commit": 1}}}))
    with pytest.raises(RecipeError, match="entry of acme/notes:en is damaged"):
        ask(ENGLISH)


def test_a_local_folder_follows_its_card_and_is_not_locked(tmp_path):
    write(tmp_path / "notes", FILES)
    listed = listing(tmp_path, hub={"dataset": "notes", "config": "en"})
    assert splits_and_names(listed) == [(split, f"notes/{name}") for split, name in EXPECTED]
    assert fields(listed.files[0]) == [{"text": "held"}]
    assert listed.revision is None
    assert not (tmp_path / "pretok.lock").exists()


@pytest.mark.parametrize(
    ("wanted", "message"),
    [
        ("./absent/a/b", "neither a folder nor a Hub id"),
        ({"dataset": "notes", "revision": "v1"}, "has no `revision`"),
        ("notes [v2]", "for a glob. Use `files`"),
        (".", "holds the store"),
    ],
)
def test_local_folders_that_datasets_would_misread(tmp_path, wanted, message):
    write(tmp_path, dict.fromkeys(["notes/train.jsonl", "notes [v2]/train.jsonl"], b"{}"))
    with pytest.raises(RecipeError, match=message):
        listing(tmp_path, hub=wanted)


def test_a_worker_never_calls_the_hubs_api_which_is_rationed(hub, ask):
    from huggingface_hub import HfFileSystem

    file = ask(ENGLISH).files[1]
    HfFileSystem.clear_instance_cache()
    hub.requests.clear()
    assert fields(file) == [{"text": "b"}]
    assert ["/resolve/" in path for _, path, _ in hub.requests] == [True]


def test_a_rate_limit_is_waited_out_and_told(hub, ask, monkeypatch, caplog):
    pauses = []
    monkeypatch.setattr("time.sleep", lambda seconds: (pauses.append(seconds), hub.wait(seconds)))
    hub.limited = {"api": 287.5}
    file = ask(ENGLISH).files[0]
    hub.limited = {"resolvers": 299.9}
    assert (fields(file), pauses) == ([{"text": "held"}], [288, 300])
    assert caplog.messages == [
        f"The server's rate limit is reached (429). Waiting {s:.0f} s for it to reset." for s in pauses
    ]

    monkeypatch.setattr("time.sleep", pauses.append)
    hub.limited = {"resolvers": 5}
    with pytest.raises(DataError, match="limits how many requests it takes"):
        fields(file)


def parquet(*texts):
    pq.write_table(pa.table({"text": texts}), sink := io.BytesIO())
    return sink.getvalue()


BRANCH = "refs/convert/parquet"
COPIES = {
    "de/test/0000.parquet": parquet("de test"),
    "de/train_sft-part0/0000.parquet": parquet("de 0"),
    "de/train_sft-part1/0000.parquet": parquet("de 1"),
    "en/partial-train/0000.parquet": parquet("en"),
    "en/validation/0000.parquet": parquet("en validation"),
}


def texts_by_split(listed):
    return [(file.split, row["text"]) for file in listed.files for row in fields(file)]


@pytest.mark.parametrize("by_commit", [False, True])
def test_the_parquet_branch_gives_one_config_and_never_a_partial_split(hub, ask, by_commit):
    commit = hub.push("acme/notes", {".gitattributes": b"", "de/test/index.duckdb": b"", **COPIES}, branch=BRANCH)
    converted = {"dataset": "acme/notes", "revision": commit if by_commit else BRANCH}
    expected = [("test", "de test"), ("train_sft", "de 0"), ("train_sft", "de 1")]
    assert texts_by_split(ask({**converted, "config": "de"})) == expected
    assert texts_by_split(ask({**converted, "config": "en", "split": "validation"})) == [
        ("validation", "en validation")
    ]
    with pytest.raises(DataError, match=r"several configs\. Set `config` to one of: 'de', 'en'"):
        ask(converted)
    with pytest.raises(DataError, match="en/partial-train is a partial copy") as raised:
        ask({**converted, "config": "en"})
    part = str(raised.value).partition("`files: ")[2].rstrip("`.")
    assert texts_by_split(ask(None, files=part)) == [("train", "en")]


def test_so_do_the_copies_that_the_hub_made_in_its_older_layout(hub, ask):
    copies = {
        f"{config}/notes-{split}.parquet": parquet(config) for config in ("de", "en") for split in ("train", "test")
    }
    hub.push("acme/notes", copies, branch=BRANCH)
    assert texts_by_split(ask({**ENGLISH, "revision": BRANCH})) == [("test", "en"), ("train", "en")]


def test_an_entry_of_the_first_release_is_resolved_anew_at_its_own_commit(hub, ask, tmp_path, monkeypatch):
    commit = hub.push("acme/notes", COPIES, branch=BRANCH)
    hub.push("acme/notes", {"de/train/0000.parquet": parquet("newer")}, branch=BRANCH)
    merged = {"test": [{"path": path, "size": len(data), "blob": path} for path, data in COPIES.items()]}
    entry = {"dataset": "acme/notes", "commit": commit, "splits": merged}
    entries = {f"acme/notes:de@{BRANCH}": entry, "acme/notes:en": entry}
    (tmp_path / "pretok.lock").write_text(json.dumps({"version": 1, "datasets": entries}))
    listed = ask({"dataset": "acme/notes", "config": "de", "revision": BRANCH, "split": "test"})
    assert (names(listed), listed.revision) == (["de/test/0000.parquet"], commit)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    assert names(ask(ENGLISH)) == list(COPIES)


def with_card(path, data, **settings):
    card = {"configs": [{"config_name": "default", "data_files": path, **settings}]}
    return {"README.md": f"---\n{yaml.safe_dump(card)}---\n".encode(), path: data}


LINES = b"one\r\n\n two \rthree\x0bfour\nlast"


@pytest.mark.parametrize(
    ("files", "keys"),
    [
        ({"train.txt": LINES}, {}),
        ({"train.txt.gz": gzip.compress(LINES + b"\n", mtime=0)}, {}),
        (with_card("a.txt", b"one\ntwo\n", sample_by="document"), {}),
        ({"train.tsv": b"text\tn\na,b\t1\n"}, {}),
        (with_card("a.csv", b"text|n\na,b|1\n", sep="|"), {"delimiter": "|"}),
        (with_card("a.csv", b"text\ncaf\xe9\n", encoding="latin-1"), {"encoding": "latin1"}),
    ],
    ids=range(6),
)
def test_the_records_are_those_of_load_dataset(hub, ask, tmp_path, files, keys):
    import datasets

    write(tmp_path / "copy", files)
    expected = list(datasets.load_dataset(str(tmp_path / "copy"), split="train", cache_dir=str(tmp_path / "c"))["text"])
    hub.push("acme/odd", files)
    for dataset in ("acme/odd", "copy"):
        (file,) = ask(dataset, **keys).files
        assert [row["text"] for row in fields(file, block_bytes=4, **keys)] == expected


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (with_card("a.parquet", b"", filters=[["lang", "==", "en"]]), r"sets `filters: .*lang.*with `where`"),
        (with_card("a.parquet", b"", columns=["text"]), "sets `columns: "),
        (with_card("a.csv", b"", sep=";"), "Set `delimiter: ';'`"),
        (with_card("a.csv", b"", delimiter="\t"), r'Set `delimiter: "\\t"`'),
        (with_card("a.csv", b"", column_names=["text"]), "`column_names: "),
        (with_card("a.csv", b"", encoding="cp1252"), "Set `encoding: cp1252`"),
        (with_card("a.json", b"", field="data"), "sets `field: data`"),
        (with_card("a.txt", b"", sample_by="paragraph"), "sets `sample_by: paragraph`"),
    ],
    ids=range(8),
)
def test_a_setting_of_the_card_is_never_ignored(hub, ask, tmp_path, files, message):
    hub.push("acme/odd", files)
    write(tmp_path / "copy", files)
    for dataset in ("acme/odd", "acme/odd", "copy"):  # the second time from the lock
        with pytest.raises(DataError, match=message):
            ask(dataset)


def test_exclude_takes_paths_within_the_dataset(ask):
    assert names(ask(ENGLISH, exclude=["en/b.jsonl", "held.*"])) == ["en/a 1.jsonl"]


def test_a_hub_url_under_files_is_listed_anew_each_time(hub, tmp_path):
    def texts():
        listed = listing(tmp_path, {"storage_options": hub.storage_options}, files="hf://datasets/acme/notes/de")
        assert all(map(fingerprint, listed.files))
        return [row["text"] for file in listed.files for row in fields(file)]

    assert texts() == ["eins"]
    hub.push("acme/notes", {**FILES, "de/zwei.jsonl": jsonl([{"text": "zwei"}])})
    assert texts() == ["eins", "zwei"]


@pytest.mark.parametrize(("split", "becomes"), [("train_sft", "train"), ("test_sft", "test"), ("dev", "validation")])
def test_a_split_that_is_asked_for_gets_the_name_that_trainers_know(hub, ask, split, becomes):
    hub.push("acme/odd", {**FILES, "README.md": CARD.replace(b"split: test", b"split: " + split.encode())})
    listed = ask({"dataset": "acme/odd", "config": "en", "split": split})
    assert splits_and_names(listed) == [(becomes, "en/held.jsonl.gz")]
