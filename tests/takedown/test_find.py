"""`pretok find`."""

import json
import shutil

import pytest

from tests.project import TINY
from tests.support import GPT2, XLMR

PHRASE = "12 Harbour Lane"


def places(found):
    return [(one["source"], one["file"], one["line"]) for one in found["records"]]


def rows(record):
    return {(one["name"], one["version"], one["split"]): one["rows"] for one in record["outputs"]}


def test_every_version_row_and_export_is_named_when_the_file_is_gone(project, find):
    project.source("web", ["one", "at 12  HARBOUR\nlane", "two"])
    project.mixture("mix", ["web"], layout="concat", sequence_len=8, shuffle=False, exports=["megatron"])
    old = project.build(sizes=TINY)
    project.write("web/0.jsonl", ["one", "12 Harbour Lanterns"])
    project.build()
    found = find(PHRASE)
    assert places(found) == [("web", "web/0.jsonl", 2)]
    # Its 20 tokens come after the first 4.
    assert rows(found["records"][0]) == {
        (name, old[name].version, "train"): [0, 1, 2] for name in ("mix", "mix.megatron")
    }
    assert find("12 HarbourLane")["records"] == []


@pytest.mark.parametrize("fim", [{"middle": "<M>"}, {"middle": "<M>", "order": "spm"}, {"order": "spm", "span": 12}])
def test_a_phrase_is_found_across_the_cuts_of_fim(project, find, fim):
    project.recipe["tokenizer"] = {"name": "bytes", "add_tokens": ["<P>", "<S>", "<M>"]}
    project.source(
        "code", [*(f"{n}{PHRASE}" for n in range(9)), "other"], fim={"rate": 1, "prefix": "<P>", "suffix": "<S>", **fim}
    )
    project.build()
    shutil.rmtree(project.folder / "code")
    assert [line for _, _, line in places(find(PHRASE))] == list(range(1, 10))


def test_a_field_is_found_in_files_and_in_what_was_kept_of_them(project, find, run):
    pages = [{"text": f"text {n}", "url": f"https://{n}.org"} for n in range(3)]
    project.source("kept", pages, keep_fields=["url"])
    project.source("chosen", pages[::-1])
    project.source("bare", [pages[0], pages[0], pages[2]])
    project.source("array", [], files="all.json", keep_fields=["url"])
    (project.folder / "all.json").write_text(json.dumps(pages))
    project.recipe["subsets"] = {"some": {"source": "chosen", "where": {"url": {"matches": "org"}}}}
    project.mixture("mix", ["kept", "some", "bare", "array"], shuffle=False)
    project.build()

    def found():
        return {one["source"]: one["outputs"][0]["rows"] for one in find("--field", "url=https://2.org")["records"]}

    assert found() == {"kept": [2], "chosen": [3], "bare": [8], "array": [11]}
    for name in ("kept", "chosen", "bare"):
        shutil.rmtree(project.folder / name)
    assert found() == {"kept": [2], "chosen": [3], "array": [11]}
    assert "did not keep `url`" in run("find", "--field", "url=https://2.org").stderr


def test_a_blocked_record_is_shown_apart_and_an_unbuilt_one_is_found(project, find, block):
    project.source("web", ["one", PHRASE])
    assert find(PHRASE)["records"] == [{"source": "web", "file": "web/0.jsonl", "line": 2, "outputs": [], "stored": []}]
    block(PHRASE)
    project.build()
    assert find(PHRASE) == {"records": [], "blocked": [{"source": "web", "file": "web/0.jsonl", "line": 2}]}


@pytest.mark.slow
@pytest.mark.parametrize("tokenizer", [GPT2, XLMR])
def test_a_phrase_is_found_wherever_it_starts_under_real_vocabularies(project, find, tokenizer):
    project.recipe["tokenizer"] = tokenizer
    project.source("web", ["Unharbouring Ёлка²", "x(HARBOURING\u00a0 ёЛКА²s", "harbouring елка²", "harbour ing ёлка²"])
    project.build()
    shutil.rmtree(project.folder / "web")
    assert [line for _, _, line in places(find("bouring ёлка²"))] == [1, 2]
