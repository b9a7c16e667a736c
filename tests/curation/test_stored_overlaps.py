import pytest

from pretok_dagster.attributes.overlap.scanning import Scanner
from tests.curation.test_decontaminate import LEAK, QUESTION, quiz
from tests.project import TINY
from tests.store.test_garbage import now, tidy
from tests.support import spy_on


@pytest.fixture
def scans(monkeypatch):
    return spy_on(monkeypatch, Scanner)


def test_only_token_files_are_scanned_again_for_another_tokenizer(project, scans):
    quiz(project)
    project.source("text", ["clean", LEAK])
    project.source("ids", [{"input_ids": list(text.encode())} for text in ("clean", LEAK)], kind="pretokenized")
    assert len(project.mix(["text", "ids"], decontaminate=["quiz"])) == 2
    assert set(scans) == {"ids/0.jsonl", "text/0.jsonl"}

    scans.clear()
    project.recipe["sources"]["text"]["bos"] = True
    assert len(project.mix(["text", "ids"], decontaminate=["quiz"], seed=3, layout="padded", sequence_len=9)) == 2
    assert scans == []
    project.recipe["tokenizer"] = {"name": "bytes", "add_tokens": ["<new>"]}
    assert len(project.mix(["text", "ids"], decontaminate=["quiz"])) == 2
    assert set(scans) == {"ids/0.jsonl"}


def test_records_that_a_looser_filter_lets_in_are_searched(project):
    quiz(project)
    project.source("text", ["clean", LEAK], max_chars=10)
    assert len(project.mix(["text"], decontaminate=["quiz"])) == 1
    del project.recipe["sources"]["text"]["max_chars"]
    assert len(project.mix(["text"], decontaminate=["quiz"])) == 1


def test_gc_keeps_overlaps_while_a_curated_version_uses_them(project, scans):
    quiz(project)
    project.source("text", ["clean", LEAK])
    project.mix(["text"], decontaminate=["quiz"])
    quiz(project, question=f"{QUESTION} Think.")
    project.build(sizes=TINY)
    assert "unused attributes" not in tidy(project)
    assert tidy(project, now()).count("unused attributes") == 1

    scans.clear()
    assert len(project.mix(["text"], decontaminate=["quiz"], dedup="exact")) == 1
    assert scans == []
