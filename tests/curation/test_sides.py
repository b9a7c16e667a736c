"""Hold-outs, where they meet near dedup, transforms, other kinds and phases."""

import pytest

from pretok_dagster import DataError
from pretok_dagster.building.workspace import Sizes
from tests.curation.similarity import passage
from tests.curation.test_near import WHOLE, chat
from tests.mixing.test_phases import texts
from tests.project import rows_of

PAGES = [passage(f"p{number}x", 90) for number in range(40)]


def pages(manifest, split="train"):
    """Each text's page, which its first word tells."""
    return {text.partition("x")[0] for text in texts(manifest, split)}


@pytest.fixture
def web_and_hq(project):
    project.source("web", PAGES)
    project.source("hq", [f"{page} and one more" for page in PAGES])
    return project


@pytest.mark.parametrize("sizes", [WHOLE, pytest.param(Sizes(4096, 9000), marks=pytest.mark.slow)])
def test_a_later_phase_trains_on_no_near_copy_of_what_was_held_out(web_and_hq, sizes):
    web_and_hq.mixture("main", ["web", "hq"], dedup="near", validation=0.2)
    web_and_hq.mixture("anneal", ["hq"], after="main")
    web_and_hq.mixture("again", ["hq", "web"], after="main", max_repeats=2)
    built = web_and_hq.build(sizes=sizes)
    assert 5 < len(pages(built["main"], "validation")) < 25
    assert pages(built["anneal"]) == pages(built["again"]) == pages(built["main"])
    assert sorted(texts(built["again"], "validation")) == sorted(texts(built["main"], "validation"))


def test_many_held_out_copies_do_not_hide_a_near_copy_that_was_trained_on(web_and_hq):
    web_and_hq.source("crowd", PAGES * 10)
    web_and_hq.mixture("main", ["crowd"], validation=0.3)
    web_and_hq.mixture("anneal", ["hq"], after="main")
    web_and_hq.source("new", [passage(f"n{number}x", 30) for number in range(20)])
    web_and_hq.mixture("last", ["web", "new"], after="anneal", dedup="near", validation=0.5)
    built = web_and_hq.build(sizes=WHOLE)
    assert pages(built["main"], "validation") and len(pages(built["anneal"])) == len(PAGES)
    assert {page[0] for page in pages(built["last"], "validation")} == {"n"}


@pytest.mark.parametrize("dedup", ["near", None])
def test_a_later_phase_holds_out_no_near_copy_of_what_was_trained_on(web_and_hq, dedup):
    web_and_hq.source("new", [passage(f"n{number}x", 30) for number in range(20)])
    web_and_hq.mixture("plain", ["web"], dedup=dedup)
    web_and_hq.mixture("later", ["web", "hq", "new"], after="plain", validation=0.3, max_repeats=2, dedup="near")
    built = web_and_hq.build(sizes=WHOLE)
    assert {page[0] for page in pages(built["later"], "validation")} == {"n"}
    assert pages(built["later"]) > pages(built["plain"])


CHUNKING = """
def chunks(record, size):
    words = record["text"].split()
    return [{"text": "all rights reserved"}] + [{"text": " ".join(words[at : at + size])} for at in range(0, 90, size)]
"""


def chunked(project, name, size):
    (project.folder / "clean.py").write_text(CHUNKING)
    project.source(name, PAGES, transform="clean.py:chunks", transform_args={"size": size})


def test_the_pieces_of_a_record_stay_on_one_side_in_every_phase(project):
    chunked(project, "web", 30)
    chunked(project, "finer", 10)
    project.mixture("main", ["web"], validation=0.2, token_budget=4000)
    project.mixture("later", ["finer"], after="main", validation=0.6, max_repeats=2)
    built = project.build(sizes=WHOLE)
    train, held = (pages(built["main"], split) | pages(built["later"], split) for split in ("train", "validation"))
    assert train.isdisjoint(held)
    assert len(train | held) == len(PAGES) + 1
    assert pages(built["main"], "validation") < pages(built["later"], "validation")


def test_a_record_that_comes_back_whole_keeps_its_side(project):
    (project.folder / "clean.py").write_text("def clean(record):\n    yield record\n")
    project.source("web", PAGES)
    project.source("same", PAGES, transform="clean.py:clean")
    project.mixture("one", ["web"], validation=0.3)
    project.mixture("two", ["same"], validation=0.3)
    built = project.build(sizes=WHOLE)
    assert pages(built["one"], "validation") == pages(built["two"], "validation")


def prompts(manifest, split):
    return {bytes(row["prompt_ids"]).decode().partition("?")[0] for row in rows_of(manifest, split)}


def whole_pairs(form):
    ends = [("The sun", "The moon"), ("A rock", "A stone"), ("Yes", "No")]
    return [
        {"chosen": form.format(number, good), "rejected": form.format(number, bad)}
        for number in range(20)
        for good, bad in ends
    ]


def test_pairs_of_whole_texts_are_held_out_only_where_their_prompt_shows(project):
    project.source("web", whole_pairs("Question: what is {}?\nAnswer: {}"), kind="preference")
    assert len(project.mix(["web"], WHOLE)) == 60
    with pytest.raises(DataError, match=r"'web' has 60 pairs of whole texts .* with `prompt`"):
        project.mix(["web"], WHOLE, validation=0.3)
    project.source("web", whole_pairs("\n\nHuman: what is {}?\n\nAssistant: {}"), kind="preference")
    project.mix(["web"], WHOLE, validation=0.3)
    assert prompts(project.manifest, "train").isdisjoint(prompts(project.manifest, "validation"))


QUESTIONS = [f"<{number:02}>" for number in range(40)]
FORMS = {
    "pairs": ("prompt_completion", lambda asked: {"prompt": asked, "completion": "yes"}),
    "chats": ("chat", lambda asked: {"system": "Be brief.", **chat(asked, "yes")}),
    "talks": ("chat", lambda asked: {"messages": chat(asked, "yes")["messages"] + chat("Sure?", "Yes.")["messages"]}),
    "choices": ("preference", lambda asked: {"prompt": asked, "chosen": "sure", "rejected": "no"}),
    "prompts": ("prompt", lambda asked: {"prompt": asked}),
    "texts": ("text", lambda asked: f"{asked}yes"),
}


def asked_in(manifest, split):
    rows = rows_of(manifest, split) if split in manifest.splits else []
    shown = [bytes(id_ % 256 for id_ in row.get("prompt_ids") or row["input_ids"]) for row in rows]
    return {asked for asked in QUESTIONS if any(asked.encode() in text for text in shown)}


@pytest.mark.parametrize(
    "pair",
    [
        ("pairs", "choices"),
        ("chats", "prompts"),
        ("choices", "chats"),
        ("pairs", "chats"),
        ("texts", "pairs"),
        ("talks", "choices"),
        ("prompts", "talks"),
    ],
    ids=str,
)
def test_phases_know_a_record_in_another_kind(project, pair):
    for name in pair:
        project.source(name, list(map(FORMS[name][1], QUESTIONS)), kind=FORMS[name][0])
    project.mixture("first", [pair[0]], validation=0.2)
    project.mixture("second", [pair[1]], after="first", validation=0.5)
    built = project.build(sizes=WHOLE)
    for split in ("train", "validation"):
        assert asked_in(built["second"], split) == asked_in(built["first"], split) != set()
