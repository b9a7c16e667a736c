import copy
import shutil
from pathlib import Path

import numpy as np
import pytest

from pretok_dagster.core.errors import StoreError
from pretok_dagster.mixing.rows.row_columns import Rows
from pretok_dagster.store.manifest import MANIFEST
from pretok_dagster.store.output_manifests import shards_of
from pretok_dagster.store.versions import folder_of
from pretok_dagster.tokenizing.block import BlockTokenizer
from pretok_dagster.verifying.repair import set_aside
from tests.inspecting.helpers import chat, command, damage, every_kind, flip, pair, store, verdicts
from tests.project import TINY, Project, rows_of, save_byte_tokenizer, snapshot
from tests.support import GPT2, SMOL, XLMR, public_data
from tests.tokenizing.chats.stock import stock_template


def repair(project, found):
    set_aside(project.save(), found)
    return project.build(sizes=TINY)


def renewed(before, after):
    return {name for name in after if after[name].version != before[name].version}


def shard_of(project, manifest):
    return project.store / "shards" / shards_of(manifest)[0].key


def contents(folder):
    return {path: data for path, (data, _) in snapshot(folder).items()}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("original"))
    every_kind(project)
    project.build(sizes=TINY)
    return project


@pytest.fixture
def built(original, project):
    """The manifests of a copy of `original`, which `project` now is."""
    shutil.copytree(original.folder, project.folder, dirs_exist_ok=True)
    project.recipe = copy.deepcopy(original.recipe)
    return project.build(sizes=TINY)


def test_a_sound_store_passes_with_a_sample_of_every_kind_and_is_left_as_it_was(project, built):
    before = snapshot(project.store)
    found = verdicts(project)
    assert not any(verdict.damage or verdict.notes for verdict in found.values())
    sampled = {name: found[name].documents for name in ("web", "pairs", "chats", "ids", "quiz")}
    assert sampled == {"web": 30, "pairs": 10, "chats": 5, "ids": 1, "quiz": 2}
    assert (found["mix"].rows, found["quiz"].rows) == (7, 2)
    assert snapshot(project.store) == before


def test_a_flipped_byte_in_any_file_is_found_and_named(project):
    project.source("web", ["a", ""])
    project.eval("quiz", [pair("q", "a")], sequence_len=4)
    project.mix(["web"], exports=["megatron"])
    project.build(sizes=TINY)
    # A file's remembered hash is no part of any output, and a build makes it anew. `synced` is empty.
    files = [project.store / path for path in snapshot(project.store) if path.name not in ("hashes.json", "synced")]
    assert len(files) > 30
    for path in files:
        flip(path)
        assert [str(path) in one.message for one in damage(project, sample=0)] == [True], path
        flip(path)


@pytest.mark.parametrize("harm", [flip, Path.unlink, lambda path: path.write_bytes(b"")])
@pytest.mark.parametrize("pattern", ["000001-*.documents.arrow", "000001-*.index.arrow", "shard.json"])
def test_a_damaged_shard_is_rebuilt_alone(project, built, harm, pattern):
    shard = shard_of(project, built["web"])
    before, written = contents(shard), {path: path.stat().st_mtime_ns for path in shard.glob("000000-*")}
    harm(next(shard.glob(pattern)))
    (found,) = damage(project, sample=0)
    assert found.output == "web" and "the shard of web/0.jsonl" in found.message
    assert renewed(built, repair(project, [found])) == {"web"}
    assert project.built == 1
    assert contents(shard) == before
    if pattern != "shard.json":
        assert {path: path.stat().st_mtime_ns for path in written} == written
    assert not damage(project, sample=0)


@pytest.mark.parametrize(
    ("name", "file", "harm"),
    [
        ("mix", "train/part-00001.parquet", flip),
        ("mix", "train/part-00001.parquet", Path.unlink),
        ("mix", "train/stray.parquet", Path.touch),
        ("mix", "provenance-by-row/train/part-00000.arrow", flip),
        ("mix", "manifest.json", flip),
        ("pairs", "manifest.json", Path.unlink),
        ("quiz", "test/part-00000.parquet", flip),
        ("tokenizer", "pretrained/tokenizer.json", flip),
    ],
)
def test_a_damaged_output_gets_a_new_version_and_the_old_is_not_touched(project, built, name, file, harm):
    rows = rows_of(built["mix"])
    harm(Path(built[name].path, file))
    damaged = snapshot(built[name].path)
    (found,) = damage(project)
    assert found.output == name and file in found.message
    repaired = repair(project, [found])
    assert (renewed(built, repaired), project.built) == ({name}, 0)
    assert rows_of(repaired["mix"]) == rows
    assert snapshot(built[name].path) == damaged
    assert not damage(project)


def test_a_repair_whose_build_never_ran_is_still_reported(project, built):
    flip(part := Path(built["mix"].path, "train/part-00000.parquet"))
    set_aside(project.save(), damage(project, sample=0))
    flip(part)
    assert [one.message for one in damage(project, sample=0)] == ["a repair set it aside, and no build has replaced it"]


def test_a_ledger_that_does_not_balance(project, built):
    manifest = built["mix"].model_copy(deep=True)
    manifest.ledger.tokens.out -= 5
    manifest.save(folder_of(store(project), manifest), MANIFEST)
    off, unlike = damage(project, sample=0)
    assert off.message == "its ledger is off by 5 tokens"
    assert "but its splits hold" in unlike.message


@pytest.mark.parametrize(
    ("name", "column"), [(name, "ids") for name in ("web", "chats", "ids", "quiz")] + [("pairs", "labels")]
)
def test_wrong_tokens_under_sound_checksums_are_found_and_all_made_from_them_is_rebuilt(project, name, column):
    every_kind(project)
    right = BlockTokenizer._documents

    def wrong(self, *arguments):
        documents = right(self, *arguments)
        getattr(documents, column)[1] = 7
        return documents

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(BlockTokenizer, "_documents", wrong)
        project.build(name, sizes=TINY)
    built = project.build(sizes=TINY)
    (found,) = damage(project)
    assert found.output == name
    assert ("token 1 is 7 in the shard" if column == "ids" else "token 1 has the wrong label") in found.message
    assert renewed(built, repair(project, [found])) == {name} | ({"mix"} if name != "quiz" else set())
    assert not damage(project)


def test_a_row_that_differs_from_its_documents(project):
    project.source("web", ["abc"])
    right = Rows._by_token
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Rows, "_by_token", lambda self, column, values, pad: right(self, column, np.flip(values), pad))
        project.mix(["web"])
    (found,) = damage(project)
    assert found.message == "row 0 of `train` differs from the document of web/0.jsonl, line 1"


@pytest.mark.parametrize("adds_bos", [False, True])
def test_no_setting_raises_a_false_alarm(project, adds_bos):
    save_byte_tokenizer(project.folder / "bytes", adds_bos)
    template = "{{ strftime_now('%Y-%m-%d') }}{{ mood }}{{ topic }}{{ tools | tojson }}"
    template += "{% for m in messages %}<|start|>{{ m.role }}:{{ m.content }}<|end|>{% endfor %}"
    (project.folder / "chat.jinja").write_text(template)
    project.recipe["tokenizer"] = {"name": "bytes", "chat_template": "chat.jinja"}
    texts = ["plain", "<s>begins", "ends</s>", "a </s> b", "<s>", "</s>", "<s></s>", "<s><s>x</s></s>", "é" * 20]
    pairs = [pair(text, other) for text in [*texts[:5], ""] for other in [*texts[:4], ""]]
    ends = [{}, {"bos": True, "max_document_tokens": 9}, {"bos": False, "eos": False}, {"special_token_text": "parse"}]
    for number, options in enumerate(ends):
        project.source(f"text{number}", texts, **options)
        project.source(f"pairs{number}", pairs, kind="prompt_completion", train_on="all", **options)
    project.source("framed", pairs, kind="prompt_completion", prompt_template="<s><|start|>{{ prompt }}<|end|>")
    chats = [{**chat(text, "yes"), "about": "x", "tools": '[{"name": "f"}]'} for text in texts]
    options = {"template_args": {"mood": "calm"}, "template_fields": {"topic": "about"}, "date": "2020-02-03"}
    project.source("chats", chats, kind="chat", **options)
    project.source("parsed", chats, kind="chat", special_token_text="parse", train_on="last")
    project.source("flat", pairs[:4], kind="chat", prompt_template="<|end|>{{ prompt }}", completion="completion")
    project.source("ids", [{"input_ids": "[1, 2.0]"}], kind="pretokenized", max_document_tokens=1)
    (project.folder / "line.json").write_text('[{"text": "a"}, {"text": ""},\n{"text": "b"}, {"text": "c"}]')
    project.recipe["sources"]["line"] = {"kind": "text", "files": "line.json"}
    project.build(sizes=TINY)
    found = verdicts(project, sample=200)
    assert [one.message for verdict in found.values() for one in verdict.damage] == []
    assert all(found[name].documents for name in project.recipe["sources"])
    assert [found[name].documents for name in ("chats", "parsed", "line")] == [2, 9, 2]


def test_files_and_settings_that_have_moved_on_are_no_damage(project, built):
    project.write("web/0.jsonl", ["rewritten"])
    shutil.rmtree(project.folder / "chats")
    project.recipe["sources"]["pairs"]["eos"] = False
    project.source("later", ["unbuilt"])
    found = verdicts(project)
    assert not any(verdict.damage for verdict in found.values())
    assert "1 of its files have changed or gone" in found["web"].notes[0]
    assert "cannot be listed" in found["chats"].notes[0]
    assert "settings have changed" in found["pairs"].notes[0]
    assert found["later"].version is None


def test_names_and_the_sample_size_bound_the_work(project, built):
    found = verdicts(project, "web", sample=3)
    assert set(found) == {"tokenizer", "web.raw", "web"}
    assert found["web"].documents == 3


def test_the_command_says_what_it_checked(project):
    every_kind(project)
    project.save()
    with pytest.raises(StoreError, match="Nothing has been built"):
        command(project, "verify")
    version = project.build("pairs")["pairs"].version
    lines = [" ".join(line.split()) for line in command(project, "verify")]
    assert lines[-1] == "No damage found." and "not built mix" in lines
    assert any(line.startswith(f"ok pairs {version} 3 files") and "10 documents tokenized" in line for line in lines)


@pytest.mark.slow
def test_the_command_line_finds_and_repairs(project):
    every_kind(project)
    built = project.build()
    rows = rows_of(built["mix"])
    flip(shard := next(shard_of(project, built["web"]).glob("*.documents.arrow")))
    flip(part := Path(built["mix"].path, "train/part-00000.parquet"))
    (deleted := Path(built["quiz"].path, "test/part-00000.parquet")).unlink()
    done = project.run("verify")
    assert done.returncode == 1 and "pretok verify --repair" in done.stderr and "Traceback" not in done.stderr
    assert all(str(path) in done.stdout for path in (shard, part, deleted))
    done = project.run("verify", "--repair")
    assert done.returncode == 0 and "Shards: 1 built" in done.stdout, done.stderr
    assert project.run("verify").returncode == 0
    repaired = project.build()
    assert renewed(built, repaired) == {"web", "mix", "quiz"}
    assert rows_of(repaired["mix"]) == rows


@pytest.mark.slow
@pytest.mark.parametrize("tokenizer", [GPT2, SMOL, XLMR])
def test_real_data_and_tokenizers_raise_no_false_alarm(project, tokenizer):
    project.recipe["tokenizer"] = tokenizer
    sources = {"pile": ("pile", "pile"), "c4": ("text", "c4"), "code": ("prompt_completion", "code-instruct")}
    if tokenizer == SMOL:
        sources |= {"sharegpt": ("chat", "sharegpt"), "messages": ("chat", "messages")}
    project.recipe["sources"] = {
        name: {"kind": kind, "files": str(public_data(folder))} for name, (kind, folder) in sources.items()
    }
    if tokenizer == SMOL:
        project.recipe["sources"]["messages"]["allow_unprinted"] = ["tools", "tool_calls"]
    project.recipe["evals"]["he"] = {"kind": "humaneval", "files": str(public_data("humaneval")), "sequence_len": 256}
    project.build()
    lines = command(project, "verify", "--sample", 500)
    assert sum("documents tokenized again" in line for line in lines) == len(sources) + 1


@pytest.mark.slow
@pytest.mark.parametrize("template", ["qwen3", "llama3_1", "gptoss"])
def test_stock_templates_with_tools_raise_no_false_alarm(project, template):
    (project.folder / "chat.jinja").write_text(stock_template(template))
    project.recipe["tokenizer"] = {"name": "bytes", "chat_template": "chat.jinja"}
    for name in ("sharegpt-tools", "messages-tools"):
        options = {"on_bad_row": "skip", "max_dropped": 1}
        project.recipe["sources"][name] = {"kind": "chat", "files": str(public_data(name)), **options}
    project.build()
    assert sum("documents tokenized again" in line for line in command(project, "verify", "--sample", 50)) == 2
