"""`pretok diff` and `pretok versions`."""

import json
import shutil
from collections import Counter
from contextlib import closing
from tempfile import TemporaryDirectory

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pretok_dagster import PretokError, load_recipe
from pretok_dagster.executor.processes import Processes
from pretok_dagster.inspecting.diff.comparison import compare
from pretok_dagster.loading.lookup import find_output
from pretok_dagster.store.versions import store_of
from tests.inspecting.helpers import HOSTILE, chat, command
from tests.project import TINY, Project, rows_of, snapshot, texts_of
from tests.support import ROOT

FEW_DOCUMENTS_TO_A_TASK = 160


def compared(recipe, before, after, examples=3, inline=2**30):
    with closing(Processes(lambda _: None, 2, inline)) as executor:
        return compare(store_of(recipe), before, after, executor, FEW_DOCUMENTS_TO_A_TASK, examples)


def places(comparison):
    """By how, source and reason: the place of each example, which must be all of the group."""
    found = {}
    for how in ("gained", "lost", "changed"):
        for group in comparison["documents"][how]["groups"]:
            assert len(group["examples"]) == group["documents"]
            found[how, group["source"], group["reason"]] = [f"{one['file']}:{one['line']}" for one in group["examples"]]
    return found


def rebuilt(project, change, name="mix", **options):
    before = project.build(sizes=TINY)[name]
    change()
    after = project.build(sizes=TINY)[name]
    return compared(project.save(), before, after, **options)


NUMBERS = st.lists(st.integers(10, 29), min_size=6, max_size=14, unique=True)
VERSION = st.fixed_dictionaries(
    {
        "a": NUMBERS,
        "b": NUMBERS,
        "cut": st.integers(0, 6),
        "is_one_line": st.booleans(),
        "skipped": st.sets(st.integers(10, 29), max_size=2),
        "mixture": st.fixed_dictionaries(
            {"sources": st.sampled_from([["a"], ["a", "b"], {"a": 1, "b": 2}]), "seed": st.integers(0, 2)},
            optional={"validation": st.just(0.1), "layout": st.sampled_from(["packed", "concat"])},
        ),
    }
)


def build_version(project, version):
    """Every text is 4 tokens, as `a17$`. Returns the manifest, and the split of each text that starts in a row."""
    for name in "ab":
        records = [{"text": f"{name}{number}", "keep": number not in version["skipped"]} for number in version[name]]
        project.source(name, records[: version["cut"]], where={"keep": [True]})
        rest = project.write(f"{name}/1.json", records[version["cut"] :])
        if version["is_one_line"]:
            rest.write_text(json.dumps(records[version["cut"] :]))
    project.mixture("mix", sequence_len=12 if "layout" in version["mixture"] else 4, **version["mixture"])
    manifest = project.build("mix", sizes=TINY)["mix"]
    rows = {split: "".join(texts_of(rows_of(manifest, split))) for split in manifest.splits}
    return manifest, {text: split for split, joined in rows.items() for text in joined.split("$")[:-1]}


@pytest.mark.slow
@settings(max_examples=12, derandomize=True, deadline=None)
@given(VERSION, VERSION, st.booleans())
def test_the_counts_are_a_set_difference(first, second, same_files):
    with TemporaryDirectory() as folder:
        project = Project(folder)
        before, old = build_version(project, first)
        after, new = build_version(project, {**first, "mixture": second["mixture"]} if same_files else second)
        documents = compared(project.save(), before, after, examples=100)["documents"]
    expected = {
        "gained": new.keys() - old.keys(),
        "lost": old.keys() - new.keys(),
        "changed": {text for text in old.keys() & new.keys() if old[text] != new[text]},
    }
    assert documents["kept"] == len(old.keys() & new.keys())
    for how, texts in expected.items():
        groups, by_source = documents[how]["groups"], Counter()
        for group in groups:
            by_source[group["source"]] += group["documents"]
        assert by_source == Counter(text[0] for text in texts)
        assert (documents[how]["documents"], documents[how]["tokens"]) == (len(texts), 4 * len(texts))
        assert {one["text"].removesuffix("</s>") for group in groups for one in group["examples"]} == texts


def test_each_way_for_a_file_to_change_has_its_reason(project):
    project.source("web", ["same", "edit me", "gets filtered", "last"], min_chars=2)
    project.write("web/gone.jsonl", ["gone"])
    project.write("web/moves.jsonl", ["moves"])
    project.source("old", ["old"])
    project.mixture("mix", ["web", "old"])

    def change():
        project.write("web/0.jsonl", ["same", "edited", "x"])
        (project.folder / "web/gone.jsonl").unlink()
        (project.folder / "web/moves.jsonl").rename(project.folder / "web/moved.jsonl")
        project.write("web/new.jsonl", ["new"])
        project.mixture("mix", ["web"])

    comparison = rebuilt(project, change)
    assert places(comparison) == {
        ("gained", "web", "edited"): ["web/0.jsonl:2"],
        ("gained", "web", "no_file"): ["web/new.jsonl:1"],
        ("lost", "web", "edited"): ["web/0.jsonl:2"],
        ("lost", "web", "min_chars"): ["web/0.jsonl:3"],
        ("lost", "web", "no_record"): ["web/0.jsonl:4"],
        ("lost", "web", "no_file"): ["web/gone.jsonl:1"],
        ("lost", "old", "no_source"): ["old/0.jsonl:1"],
    }
    files = {"new": "new", "changed": "0", "moved": "moved", "deleted": "gone"}
    assert comparison["files"] == {"web": {how: [f"web/{name}.jsonl"] for how, name in files.items()}}
    assert comparison["settings"] == {"mix": ["`sources.old` was removed"]}
    assert [side["shares"]["web"]["share"] for side in (comparison["before"], comparison["after"])] == [43 / 47, 1]


def test_a_mixtures_reasons_stay_with_their_records_on_one_line(project):
    texts = ["much too long", "a", "a", "b", "a", "also too long"]
    (project.folder / "all.json").write_text(json.dumps([{"prompt": text, "completion": "!"} for text in texts]))
    project.recipe["sources"]["pairs"] = {"kind": "prompt_completion", "files": "all.json"}
    project.mixture("mix", ["pairs"])
    comparison = rebuilt(
        project, lambda: project.mixture("mix", ["pairs"], dedup="exact", sequence_len=5, max_dropped=1)
    )
    lost = comparison["documents"]["lost"]["groups"]
    assert {group["reason"]: [one["text"] for one in group["examples"]] for group in lost} == {
        "duplicate": ["a!</s>"] * 2,
        "overlong": ["much too long!</s>", "also too long!</s>"],
    }


def test_a_cut_document_is_kept_and_repeats_are_a_change(project):
    project.source("web", ["abc", "defgh", "i"])
    project.mixture("all", ["web"])
    project.mixture("cut", ["web"], layout="concat", sequence_len=7, shuffle=False)
    project.mixture("twice", ["web"], token_budget=24, max_repeats=2)
    built = project.build(sizes=TINY)
    assert places(compared(project.save(), built["all"], built["cut"])) == {
        ("lost", "web", "remainder"): ["web/0.jsonl:3"]
    }
    assert places(compared(project.save(), built["web"], built["twice"])) == {
        ("changed", "web", "more_copies"): [f"web/0.jsonl:{line}" for line in (1, 2, 3)]
    }


def test_another_tokenizer_changes_no_document_and_siblings_count_each(project):
    project.source("chats", [chat("a", "b", "c", "d"), chat("e", "f")], kind="chat", train_on="each")
    project.recipe["tokenizers"] = {"wide": {"name": "bytes", "add_tokens": ["user"]}}
    project.mixture("plain", ["chats"], sequence_len=30, max_dropped=1)
    project.mixture("other", ["chats"], tokenizer="wide")
    built = project.build()
    comparison = compared(project.save(), built["plain"], built["other"])
    assert comparison["documents"]["kept"] == 2
    assert places(comparison) == {("gained", "chats", "overlong"): ["chats/0.jsonl:1"]}
    assert comparison["tokenizer"] == ['`add_tokens` is now ["user"]']


@pytest.mark.slow
def test_files_that_share_a_shard_are_known_by_their_own_names(project):
    for number in range(120):
        project.write(f"tree/{number:03}.txt", [f"file {number}"])
    project.recipe["sources"]["tree"] = {"kind": "text", "files": "tree", "min_chars": 2}

    def change():
        (project.folder / "tree/005.txt").unlink()
        (project.folder / "tree/050.txt").write_text("x")

    assert places(rebuilt(project, change, "tree")) == {
        ("lost", "tree", "no_file"): ["tree/005.txt:1"],
        ("lost", "tree", "min_chars"): ["tree/050.txt:1"],
    }


def test_what_take_leaves_is_named(project):
    project.source("web", ["a", "b"])
    project.write("web/1.jsonl", ["c"])
    comparison = rebuilt(project, lambda: project.recipe["sources"]["web"].update(take=1), "web")
    assert places(comparison) == {("lost", "web", "take"): ["web/0.jsonl:2", "web/1.jsonl:1"]}


def test_a_version_of_store_format_1(tmp_path):
    project = Project(tmp_path / "other")
    folder = shutil.copytree(ROOT / "tests/fixtures/format-1", tmp_path / "copy")
    project.path = folder / "pretok.yaml"
    before = find_output(load_recipe(folder), "pretrain")
    web = {
        "kind": "text",
        "files": {"train": ["data/web.jsonl", "data/held.jsonl"]},
        "on_bad_row": "skip",
        "max_dropped": 1,
    }
    project.recipe = {
        "name": "kept",
        "tokenizer": "bytes",
        "sources": {"web": web},
        "mixtures": {"pretrain": {"sources": ["web"]}},
    }
    after = project.build()["pretrain"]
    assert places(compared(project.save(), before, after)) == {
        ("gained", "web", "duplicate"): ["data/web.jsonl:2"],
        ("gained", "web", "contaminated"): ["data/web.jsonl:4"],
        ("changed", "web", "validation_to_train"): ["data/held.jsonl:1"],
    }
    listed = json.loads("".join(command(project, "versions", "pretrain", "--json")))["versions"]
    assert [(one["version"], one["current"]) for one in listed] == [(before.version, False), (after.version, True)]
    assert '`dedup` is no longer "exact"' in listed[1]["changes"]["pretrain"]


@pytest.mark.slow
def test_workers_give_the_same_answer(project):
    project.source("web", [f"page {number}" for number in range(60)])
    project.mixture("mix", ["web"])
    comparison = rebuilt(project, lambda: project.write("web/0.jsonl", [f"page {n}" for n in range(1, 62)]), inline=0)
    assert places(comparison) == {
        ("gained", "web", "no_record"): ["web/0.jsonl:60", "web/0.jsonl:61"],
        ("lost", "web", "no_record"): ["web/0.jsonl:1"],
    }


def test_the_commands(project):
    project.source("web", ["ab", "ab"])
    project.mixture("mix", ["web"], exports=["hf"])
    first = project.build()["mix"]
    with pytest.raises(PretokError, match="no version before mix"):
        command(project, "diff", "mix")
    project.write("web/1.jsonl", [HOSTILE])
    project.mixture("mix", ["web"], dedup="exact", exports=["hf"])
    second = project.build()["mix"]
    stored = snapshot(project.store)

    _, old, new, *changes = command(project, "versions", "mix")
    assert old.split()[:5] == [first.version, *first.created[:19].split("T"), "2", "6"]
    assert (new.split()[0], new.split()[-1]) == (second.version, "current")
    assert changes == ['    mix: `dedup` is now "exact"', "    web: new file: web/1.jsonl"]
    assert len(json.loads("".join(command(project, "versions", "mix", "--export", "hf", "--json")))["versions"]) == 2

    said = command(project, "diff", f"mix@{first.version[:6]}", "mix")
    assert said == command(project, "diff", "mix")
    assert {"  web: 1 new: web/1.jsonl", "Documents: 1 in both, 1 gained, 1 lost"} <= set(said)
    assert said[-2:] == ["  web: 1 document (3 tokens) lost. Missing from B: duplicate", "      web/0.jsonl:2  ab</s>"]
    assert "\x1b" not in "".join(said)
    assert json.loads("".join(command(project, "diff", "mix", "mix", "--json")))["identical"]
    with pytest.raises(PretokError, match="has no documents"):
        command(project, "diff", "tokenizer", "mix")
    assert snapshot(project.store) == stored


def test_two_checkouts_agree_on_the_first_part_of_a_name(tmp_path):
    names = []
    for folder in ("here", "some/where/else"):
        project = Project(tmp_path / folder)
        project.source("web", ["ab"])
        project.mixture("mix", ["web"])
        names.append(project.build()["mix"].version.split("-"))
    assert names[0][0] == names[1][0]
    assert names[0][1] != names[1][1]


def test_a_copy_is_compared_by_its_originals_keys_and_knows_of_its_originals_tokenizer(project):
    project.source("web", ["ab", "ab", "cd"])
    project.recipe["tokenizers"] = {"wide": {"name": "bytes", "add_tokens": ["ab"]}}
    project.mixture("main", ["web"], dedup="exact", seed=1)
    project.recipe["mixtures"]["copy"] = {"same_documents_as": "main", "tokenizer": "wide"}
    project.build()
    said = json.loads("".join(command(project, "diff", "main", "copy", "--json")))
    assert said["settings"] == {"copy": ['`same_documents_as` is now "main"', '`tokenizer` is now "wide"']}

    project.recipe["tokenizer"] = {"name": "bytes", "add_tokens": ["cd"]}
    project.recipe["mixtures"]["main"]["seed"] = 2
    project.build()
    assert command(project, "versions", "copy")[3:] == [
        "    main: `seed` changed from 1 to 2",
        '    default tokenizer: `add_tokens` is now ["cd"]',
    ]


def test_an_example_keeps_a_prompt_and_its_replies_apart(project):
    project.source("pairs", [{"prompt": "a", "chosen": "b", "rejected": "c"}], "preference")
    added = [{"prompt": "q", "chosen": "yes", "rejected": "no"}]
    [group] = rebuilt(project, lambda: project.write("pairs/1.jsonl", added), "pairs")["documents"]["gained"]["groups"]
    assert group["examples"][0]["text"] == "q ┆ yes</s> ┆ no</s>"
