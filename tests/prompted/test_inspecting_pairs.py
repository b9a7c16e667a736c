"""`show`, `trace`, `verify` and the report, on pairs, feedback and prompts."""

import re

import pytest

from pretok_dagster.core.preference import take_parts
from pretok_dagster.tokenizing.preference import texts, turns
from tests.inspecting.helpers import command, damage, verdicts
from tests.project import TINY, Project
from tests.prompted.parts_support import assistant, pair, user


def post_training(project):
    pairs = [
        pair("Q", "long one", "no"),
        pair("R", "same", "same"),
        pair([user("S")], [assistant("a")], [assistant("b" * 30)]),
        pair("T", "c" * 40 + "d", "c" * 40 + "e"),
        pair("U", "four", "two"),
    ]
    project.source("pairs", pairs, "preference")
    project.source("votes", [{"prompt": "Q", "completion": "A" * n, "label": n > 1} for n in range(1, 5)], "feedback")
    project.source("asks", [{"prompt": [user("Q")]}, {"prompt": "R"}], "prompt")
    project.mixture("dpo", "pairs", sequence_len=30, overlong="truncate", shuffle=False)
    project.mixture("kto", "votes", shuffle=False)
    project.mixture("grpo", "asks")
    project.build(sizes=TINY)
    return project


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return post_training(Project(tmp_path_factory.mktemp("built")))


@pytest.mark.parametrize("name", ["pairs", "dpo"])
def test_show_names_each_part(built, name):
    assert command(built, "show", name, 0)[2:] == [
        "Row 0 of train: 13 tokens, 1 in prompt_ids, 9 in chosen_ids, 3 in rejected_ids",
        "══════════╡ pairs  pairs/0.jsonl:1",
        "──────────┤ prompt_ids",
        "untrained ┆ Q",
        "──────────┤ chosen_ids",
        "  trained ┃ long one⟦</s>⟧",
        "──────────┤ rejected_ids",
        "  trained ┃ no⟦</s>⟧",
    ]


def test_show_gives_the_label(built):
    for name in ("votes", "kto"):
        assert command(built, "show", name, 0)[-2:] == [
            "──────────┤ completion_ids, label false",
            "  trained ┃ A⟦</s>⟧",
        ]
    assert command(built, "show", "asks", 1)[-1] == "untrained ┆ R"


def test_trace_tells_what_became_of_each_pair(built):
    assert [command(built, "trace", "dpo", f"pairs/0.jsonl:{line}")[0].split("  ")[2] for line in range(1, 5)] == [
        "row 0 of train (whole)",
        "dropped as equal_sides by pairs: its chosen and rejected replies are the same.",
        "row 1 of train (cut to 32 tokens of its 52)",
        "dropped as equal_sides by dpo: its replies are the same once they are cut to `sequence_len` (30).",
    ]
    assert command(built, "trace", "dpo", 2)[1].endswith("pairs  pairs/0.jsonl:5")


def test_the_report_compares_lengths_and_labels(built):
    command(built, "report", "-o", path := built.folder / "report.html")
    page = " ".join(re.sub("<[^>]+>", " ", path.read_text()).split())
    assert "The chosen reply is the longer one in 2 of 3 pairs (66.7%), and the rejected one in 1." in page
    assert "chosen 3 16 5.3 66.7% rejected 3 18 6.0 33.3%" in page
    assert "Of 4 replies, 3 (75.0%) have the label true, and 1 false." in page


def test_verify_tokenizes_every_kind_again(built):
    found = verdicts(built)
    assert all(verdict.sound for verdict in found.values())
    assert [found[name].documents for name in ("pairs", "votes", "asks")] == [4, 4, 2]
    assert [found[name].rows for name in ("dpo", "kto", "grpo")] == [3, 4, 2]


@pytest.mark.parametrize("module", [texts, turns])
@pytest.mark.parametrize(
    "spoil",
    [
        lambda prompt, replies: (prompt, replies[::-1]),
        lambda prompt, replies: (prompt, [reply[:-2] for reply in replies]),
        lambda prompt, replies: (prompt[1:], replies),
    ],
    ids=["swapped", "cut", "shifted"],
)
def test_verify_finds_a_pair_that_was_encoded_wrongly(project, monkeypatch, module, spoil):
    sound = module.Parts
    monkeypatch.setattr(module, "Parts", lambda prompt, replies, *rest: sound(*spoil(prompt, replies), *rest))
    project.source("pairs", [pair("QQ", "aaa", "bbbb")], "preference", as_chat=module is turns)
    project.build(sizes=TINY)
    (found,) = damage(project)
    assert found.message.startswith("pairs/0.jsonl, line 1: ")


def test_verify_finds_a_row_whose_sides_are_swapped(project, monkeypatch):
    def swapped(slices, parts):
        return take_parts(slices, [(0, 2, 1)[part] for part in parts])

    monkeypatch.setattr("pretok_dagster.mixing.rows.row_columns.take_parts", swapped)
    project.source("pairs", [pair("Q", "a", "b")], "preference")
    project.mix("pairs")
    (found,) = damage(project)
    assert found.message == "row 0 of `train` differs from the document of pairs/0.jsonl, line 1"
