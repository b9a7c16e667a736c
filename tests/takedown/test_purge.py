"""`pretok purge`, held to a look at every byte that is left."""

import json
import re
import shutil
from pathlib import Path

import pytest

from pretok_dagster import open_output
from pretok_dagster.core.errors import StoreError
from pretok_dagster.io.folder import Folder
from pretok_dagster.recipe.formats import EXPORT_FORMATS
from tests.orchestration.in_process import SLOW_AND_QUIET, Dagster
from tests.project import TINY, pretok, save_merging_tokenizer, texts_of
from tests.storage.bucket import Bucket
from tests.storage.proxy import Proxy
from tests.support import ROOT
from tests.takedown.traces import files_in, traces
from tests.test_docs import blocks, commands

pytestmark = SLOW_AND_QUIET
MARKER = "Quokka7Zx"
URL = f"https://example.org/{MARKER}"


def chat(reply):
    return {"messages": [{"role": "user", "content": "u"}, {"role": "assistant", "content": reply}]}


def everything(project):
    return files_in(project.store, project.folder / ".pretok")


def receipt(project):
    [path] = project.store.glob("_pretok_receipts/pretok/*.json")
    return json.loads(path.read_text())


@pytest.fixture(params=["disk", pytest.param("s3", marks=pytest.mark.cluster)])
def stored(request, project):
    """Gives every file of the store and of Dagster's home."""
    if request.param == "disk":
        yield lambda: everything(project)
        return
    with Proxy(request.getfixturevalue("seaweedfs"), 0) as proxy:
        bucket = Bucket(proxy)
        project.recipe.update(name="pretok", store=f"{bucket.url}/store", storage_options=bucket.storage_options)
        yield lambda: bucket.files(f"{bucket.url}/store") | files_in(project.folder / ".pretok")


def test_no_byte_of_a_marker_is_left_and_every_other_document_is(project, block, run, find, stored):
    save_merging_tokenizer(project.folder / "merging")
    project.recipe["tokenizers"] = {"other": "merging"}
    (project.folder / "clean.py").write_text(
        "def clean(record):\n    return {**record, 'text': record['text'] + '!'}\n"
    )
    pages = [
        {"text": f"at {MARKER}", "title": "a"},
        {"text": "the page one", "title": "b"},
        {"text": "hers", "title": MARKER},
    ]
    project.source("web", pages, transform="clean.py:clean")
    project.source("chats", [chat(MARKER), chat("two")], "chat")
    project.source("pairs", [{"prompt": "p", "completion": text} for text in (MARKER, "three")], "prompt_completion")
    project.source(
        "choices", [{"prompt": "p", "chosen": "x", "rejected": text} for text in (MARKER, "y")], "preference"
    )
    project.source("asks", [{"prompt": chat("")["messages"][:1], "answer": one} for one in (MARKER, "z")], "prompt")
    project.recipe["sources"]["asks"]["keep_fields"] = ["answer"]
    project.recipe["subsets"] = {"titled": {"source": "web", "where": {"title": {"matches": "^.$"}}}}
    by_rows = {"llamafactory", "trl", "verl"}
    project.mixture(
        "text",
        ["titled"],
        layout="concat",
        sequence_len=14,
        exports=sorted(EXPORT_FORMATS.keys() - by_rows - {"megatron_bridge"}),
    )
    project.mixture(
        "sft", ["chats", "pairs"], tokenizer="other", shuffle=False, exports=["llamafactory", "megatron_bridge"]
    )
    project.mixture("dpo", ["choices"], exports=["trl"])
    project.mixture("rl", ["asks"], exports=["verl"])
    run("build")
    project.write("web/0.jsonl", [*pages, {"text": "the page two", "title": "c"}])
    with Dagster(project, project.folder / ".pretok") as ui:
        assert ui.status(ui.materialize("text_mixture")) == "SUCCESS"
    project.build(limit=1)
    held = traces(stored(), MARKER)
    parts = [".pretok/", "_pretok_records", "_pretok_attributes", "_pretok_trials", "left-out"]
    parts += [f".{name}/" for name in EXPORT_FORMATS]
    assert [part for part in parts if not any(part in name for name in held)] == []

    block(MARKER.lower(), "Nobody7Asked")
    assert "Nothing was removed" in (asked := run("purge")).stdout
    assert 'line 2: {text: "Nobody7Asked"} matches no record' in asked.stderr
    assert set(traces(stored(), MARKER)) >= {name for name in held if ".pretok/" not in name}
    assert "web/0.jsonl:1, web/0.jsonl:3" in run("purge", "--yes").stdout
    assert traces(files := stored(), MARKER) == traces(files, "Nobody7Asked") == traces(files, "hers!") == []

    assert find(MARKER)["records"] == []
    assert sorted(texts_of(open_output(project.path, "text"))) == ["the page one!$", "the page two!$"]
    assert [len(open_output(project.path, name)) for name in ("sft", "dpo", "rl")] == [2, 1, 1]
    run("verify")


def test_a_phase_still_builds_on_a_purged_version_and_an_innocent_version_stays(project, block, run, find):
    pages = [{"text": text, "url": f"https://{text}.org"} for text in ("one", "two")]
    project.source("web", [{"text": "her words", "url": URL}, *pages], keep_fields=["url"], group_by="url")
    project.source("more", ["one", "three"])
    project.mixture("main", ["web"], shuffle=False, dedup="near")
    project.mixture("some", ["web:https://two.org"])
    old = project.build(sizes=TINY)
    after = {"mixture": f"main@{old['main'].version[:8]}", "rows": 2}
    project.mixture("late", ["more"], after=after, dedup="near")
    block({"field": "url", "equals": URL})
    assert re.search(r"main@\w+ +1 +1  all but its hashes", run("purge", "--yes").stdout)
    assert traces(files := everything(project), MARKER) == traces(files, "her words") == []
    main = next(one for one in receipt(project)["versions"] if one["name"] == "main")
    assert (main["version"], main["records"], main["rows"]) == (old["main"].version, 1, {"train": [0]})

    project.recipe["mixtures"]["late"]["similarity"] = 0.7
    assert project.build()["late"].details.members[0].earlier_passes > 0
    assert texts_of(open_output(project.path, "some", version=old["some"].version)) == ["two$"]
    with pytest.raises(StoreError, match="has left only its hashes"):
        open_output(project.path, "main", version=old["main"].version)
    for command in (
        ["verify"],
        ["report", "-o", str(project.folder / "r.html")],
        ["versions", "main"],
        ["gc", "--yes"],
    ):
        run(*command)
    assert "Nothing to remove" in run("purge", "--yes").stdout
    # What the purged shard still has can be found, and a withdrawn entry brings its record back.
    assert old["some"].version in json.dumps(find("two"))
    block()
    assert texts_of(project.mix(["web"], shuffle=False)) == ["her words$", "one$", "two$"]


def test_a_purge_that_is_killed_can_be_run_again(project, block, run, monkeypatch):
    project.source("web", [MARKER, "one"])
    project.mixture("mix", ["web"], exports=["hf"])
    project.build()
    block(MARKER)
    remove, calls = Folder.remove, []

    def until_killed(folder, path=""):
        if "leases" not in folder.prefix and "scratch" not in folder.prefix + path:
            calls.append(path)
            if len(calls) % 7 == 0:
                raise SystemExit(9)
        remove(folder, path)

    with monkeypatch.context() as patch:
        patch.setattr(Folder, "remove", until_killed)
        for _ in range(2):
            run("purge", "--yes", status=9)
    assert not receipt(project)["finished"]
    run("purge", "--yes")
    assert traces(everything(project), MARKER) == []
    assert receipt(project)["finished"]
    assert {one["name"]: one["records"] for one in receipt(project)["versions"]} == {"web": 1, "mix": 1, "mix.hf": 1}


def test_what_cannot_be_removed_is_named(project, block, run):
    project.source("web", [{"text": "her words", "url": URL}, {"text": "one", "url": "https://one.org"}])
    project.source("more", ["two"])
    project.recipe["name"] = "theirs"
    theirs = project.build()["web"]
    project.recipe["name"] = "pretok"
    project.build()
    project.write("more/0.jsonl", ["three"])
    project.recipe["sources"]["web"]["where"] = {"url": {"not": [URL]}}
    block({"field": "url", "equals": URL})
    stopped = run("purge", "--yes", status=1)
    assert "still in current versions: web@" in str(stopped.exception)
    assert f"theirs/web@{theirs.version[:8]}" in stopped.stdout
    assert re.search(r"only a `field` entry matches.*: more@", stopped.stdout)
    assert traces(files_in(project.store / "shards"), "her words")

    del project.recipe["sources"]["web"]["where"]
    shutil.rmtree(project.store / "theirs")
    run("purge", "--yes")
    assert traces(files := everything(project), MARKER) == traces(files, "her words") == []


def test_the_copy_of_a_record_that_only_the_store_has_goes_too(project, block, run):
    pages = [{"text": "her words", "url": url} for url in (URL, "https://mirror.org")] + [{"text": "one", "url": ""}]
    project.source("web", pages, keep_fields=["url"])
    project.build()
    project.write("web/0.jsonl", pages[1:])
    block({"field": "url", "equals": URL})
    run("purge", "--yes")
    assert traces(everything(project), "her words") == []


def test_the_guide_answers_a_request(tmp_path):
    assert pretok("init", cwd=tmp_path).returncode == 0
    printed = {}
    for language, text in blocks(ROOT / "docs/takedown.md"):
        if named := re.match(r"# (\S+\.yaml)\n", text):
            Path(tmp_path, named[1]).write_text(text)
        for command in commands(text) if language in ("sh", "console") else []:
            done = pretok(*command, cwd=tmp_path)
            assert done.returncode == 0, done.stderr
            printed.setdefault(command[0], []).append(done.stdout)
            shown = text.partition("\n")[2] if language == "console" else ""
            assert re.sub(r"@\w{8}", "", shown) in re.sub(r"@\w{8}", "", done.stdout)
    assert "0 of them in the store" in printed["find"][-1]
    assert traces(files_in(tmp_path / ".pretok", tmp_path / "store"), "frost forms") == []
