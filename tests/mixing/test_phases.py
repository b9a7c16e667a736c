"""`after`: what a later phase takes, and what it holds out."""

import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pretok_dagster import DataError
from pretok_dagster.building.workspace import Sizes
from pretok_dagster.cli.summary import print_summary
from pretok_dagster.inspecting.tracing import trace_line
from pretok_dagster.mixing.selecting.supply import Supply
from pretok_dagster.store.versions import store_of
from tests.project import TINY, Project, rows_of, texts_of


def texts(manifest, split="train"):
    return [text.removesuffix("$") for text in texts_of(rows_of(manifest, split))] if split in manifest.splits else []


def numbered(letter, count):
    """Each has 10 tokens."""
    return [f"{letter}{number:08}" for number in range(count)]


@pytest.fixture
def after_main(project):
    """`main` takes 6 of the 10 documents of `a`, and 6 of the 20 of `b`. Gives what a next phase takes."""
    project.source("a", numbered("a", 10))
    project.source("b", numbered("b", 20))
    project.mixture("main", {"a": 1, "b": 1}, token_budget=120)

    def build(sources, **options):
        project.mixture("next", sources, **{"after": "main", **options})
        built = project.build()
        project.manifest, project.main = built["next"], texts(built["main"])
        return texts(built["next"])

    return build


@pytest.mark.parametrize(
    ("sources", "options", "new", "repeated"),
    [
        (["a", "b"], {}, {"a": 4, "b": 14}, {}),
        (["a", "b"], {"max_repeats": {"a": 2}}, {"a": 4, "b": 14}, {"a": 6}),
        (["a", "b"], {"token_budget": 90, "max_repeats": 2}, {"a": 2, "b": 7}, {}),
        (["a", "b"], {"token_budget": 240, "max_repeats": 2}, {"a": 4, "b": 14}, {"a": 2, "b": 4}),
        ({"a": 1, "b": 1}, {}, {"a": 4, "b": 4}, {}),
        ({"a": 1, "b": 1}, {"max_repeats": 1.5}, {"a": 4, "b": 9}, {"a": 5}),
        ({"a": 1, "b": 1}, {"until": "all_exhausted"}, {"a": 8, "b": 14}, {"a": 6}),
        (
            {"a": 1, "b": 1},
            {"token_budget": 100, "max_repeats": 2, "weight_by": "documents"},
            {"a": 4, "b": 5},
            {"a": 1},
        ),
    ],
)
def test_what_a_later_phase_takes(project, after_main, sources, options, new, repeated):
    taken = after_main(sources, **options)
    assert Counter(text[0] for text in taken if text not in project.main) == new
    assert Counter(text[0] for text in taken if text in project.main) == repeated


def test_earlier_passes_count_toward_max_repeats(after_main):
    with pytest.raises(DataError, match=r"a: asked for 50 tokens, has 100 \(0.50 passes after 0.60 in earlier phases"):
        after_main({"a": 1, "b": 1}, token_budget=100)


@pytest.mark.slow
@pytest.mark.parametrize("sources", [["a"], {"a": 1, "b": 1}])
def test_a_member_that_is_used_up_is_named(project, after_main, sources):
    project.mixture("main", ["a"])
    with pytest.raises(DataError, match=r"mixture 'next': earlier phases have used up 'a'\. Raise `max_repeats`"):
        after_main(sources)
    assert len(project.build(limit=3)["next"].splits) == 1


def test_the_summary_and_the_trace_tell_of_earlier_phases(project, after_main, capsys):
    after_main({"a": 1, "b": 1})
    print_summary({"next": project.manifest})
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert lines[-2:] == ["a 50.0% 50.0% 0.60 + 0.40 0.0%", "b 50.0% 50.0% 0.30 + 0.20 50.0%"]
    line = 1 + int(min(project.main)[1:])
    [outcome] = trace_line(store_of(project.save()), project.manifest, "a/0.jsonl", line)
    assert (outcome.reason, outcome.detail) == ("unselected", "an earlier phase took it.")


@pytest.mark.slow
def test_a_document_is_known_by_its_content_and_a_changed_phase_rebuilds_the_next(project, after_main):
    project.source("best", [*reversed(numbered("a", 10)), "new"])
    first = after_main(["best"], after="main@latest")
    assert set(first) == {*numbered("a", 10), "new"} - set(project.main)
    project.recipe["mixtures"]["main"]["seed"] = 1
    assert (
        set(first) != set(after_main(["best"], after="main@latest")) == {*numbered("a", 10), "new"} - set(project.main)
    )
    assert project.built == 0


@pytest.mark.parametrize(("earlier", "later"), [(0.3, 0), (0.3, 0.1), (0.2, 0.7), (0, 0.5)])
def test_hold_outs_are_inherited_and_nothing_trained_on_is_held_out(project, earlier, later):
    project.source("web", numbered("w", 60))
    project.mixture("next", ["web"], after="main", validation=later, max_repeats=2)
    project.mixture("main", ["web"], token_budget=200, validation=earlier)
    project.mixture("alone", ["web"], validation=later)
    built = project.build(sizes=replace(TINY, part_tokens=1500))
    held = {*texts(built["main"], "validation"), *texts(built["alone"], "validation")} - set(texts(built["main"]))
    assert sorted(texts(built["next"], "validation")) == sorted(held) != []
    assert sorted(texts(built["next"])) == sorted(set(numbered("w", 60)) - held)


@pytest.mark.parametrize("dedup", [None, "exact"])
def test_held_out_files_of_either_phase(project, dedup):
    project.source("old", ["trained"], files={"train": "old", "test": "old_test.jsonl"})
    project.write("old_test.jsonl", ["secret"])
    project.source("new", ["secret", "fresh", "trained"], files={"train": "new", "validation": "new_held.jsonl"})
    project.write("new_held.jsonl", ["trained", "unseen"])
    project.mixture("main", ["old"])
    project.mixture("next", ["new"], after="main", max_repeats=2, dedup=dedup)
    later = project.build()["next"]
    assert (sorted(texts(later)), texts(later, "validation")) == (["fresh", "trained"], ["unseen"])
    assert +later.ledger.documents.dropped == {"held_out": 1, "trained_earlier": 1}
    assert later.warnings == ["dropped 1 held-out document that an earlier phase trained on."]


@pytest.mark.slow
def test_a_document_that_one_phase_trained_on_and_another_held_out_is_on_neither_side(project):
    project.source("web", numbered("w", 30))
    project.source("more", ["more"])
    project.mixture("one", ["web"], validation=0.5)
    project.mixture("two", ["web"])
    project.mixture("next", ["web", "more"], after=["one", "two"], max_repeats=3)
    built = project.build()
    assert list(built["next"].splits) == ["train"]
    assert sorted(texts(built["next"])) == sorted(["more", *texts(built["one"])])


@given(st.dictionaries(st.integers(1, 6), st.integers(0, 4), max_size=3), st.integers(0, 4), st.integers(0, 40))
def test_a_quota_is_filled_as_by_always_taking_a_least_used_document(taken_before, unused, quota):
    levels, amounts = zip(*sorted({0: unused, **taken_before}.items()), strict=True)
    if not (times := [level for level, amount in zip(levels, amounts, strict=True) for _ in range(amount)]):
        return
    for _ in range(quota):
        times[times.index(min(times))] += 1
    found = []
    for level, amount, (whole, rest) in zip(levels, amounts, Supply(levels, amounts).divided(quota), strict=True):
        found += [level + whole + (number < rest) for number in range(amount)]
    assert sorted(found) == sorted(times)


PHASE = st.fixed_dictionaries(
    {
        "sources": st.sampled_from([{"web": 1, "code": 2}, {"web": 1}, {"web": 3, "code": 1}]),
        "token_budget": st.integers(60, 260),
        "weight_by": st.sampled_from(["tokens", "documents"]),
        "validation": st.sampled_from([0, 0.1, 0.3]),
        "seed": st.integers(0, 3),
    }
)


@pytest.mark.slow
@settings(max_examples=8)
@given(lengths=st.lists(st.integers(0, 9), min_size=24, max_size=40), phases=st.lists(PHASE, min_size=3, max_size=3))
def test_phases_never_share_a_document_while_unused_ones_remain(lengths, phases):
    documents = [f"{'wc'[number % 2]}{number:02}{'x' * length}" for number, length in enumerate(lengths)]
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder))
        project.source("web", documents[::2])
        project.source("code", documents[1::2])
        for number, phase in enumerate(phases):
            project.mixture(f"p{number}", **phase, max_repeats=99, after=[f"p{number - 1}"] if number else [])
        built = project.build(sizes=Sizes(part_tokens=1200))
        rows = [(texts(built[f"p{number}"]), texts(built[f"p{number}"], "validation")) for number in range(3)]

    times, held = Counter(), set()
    for train, validation in rows:
        times.update(train)
        held.update(validation)
        assert held.isdisjoint(times)
        for letter in "wc":
            counts = [times[text] for text in documents if text[0] == letter and text not in held]
            assert max(counts) - min(counts) <= 1


def test_a_later_phase_does_not_take_what_an_earlier_one_dropped(project):
    question = "how many loaves does the baker have left when seven of the ten are sold"
    page = " ".join(f"word{number}" for number in range(30))
    project.source("web", [page, page.upper(), question, "kept", "kept"])
    project.source("more", ["new", "new"])
    project.eval("quiz", [{"prompt": question, "completion": "3"}], sequence_len=8)
    project.mixture("main", ["web"], dedup="near", decontaminate=["quiz"])
    project.mixture("next", ["web", "more"], after="main")
    project.mixture("bare", ["more"], after="main", dedup=None)
    built = project.build()
    assert (texts(built["next"]), texts(built["bare"])) == (["new"], ["new", "new"])
