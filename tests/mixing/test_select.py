import random
from collections import Counter

import pytest

from pretok_dagster import DataError
from pretok_dagster.building.workspace import Sizes
from pretok_dagster.cli.summary import print_summary
from pretok_dagster.inspecting.report.freshness import Freshness
from pretok_dagster.inspecting.report.sections import Section
from pretok_dagster.io.folder import Folder
from pretok_dagster.io.location import Location
from tests.project import rows_of, texts_of


def tokens_by_letter(rows):
    counts = Counter()
    for row in rows:
        counts[chr(row["input_ids"][0])] += len(row["input_ids"])
    return counts


@pytest.fixture
def two(project):
    """`a` has 10 documents of 10 tokens, and `b` 20 of 20."""
    project.source("a", [f"a{number:08}" for number in range(10)])
    project.source("b", [f"b{number:018}" for number in range(20)])
    return project


@pytest.mark.parametrize(
    ("sources", "options", "expected"),
    [
        (["a", "b"], {}, (100, 400)),
        ({"a": 1, "b": 1}, {}, (100, 100)),
        ({"a": 0.25, "b": 0.5}, {}, (100, 200)),
        ({"a": 1, "b": 1}, {"max_repeats": 2}, (200, 200)),
        ({"a": 1, "b": 1}, {"max_repeats": {"a": 3}}, (300, 300)),
        ({"a": 1, "b": 1}, {"max_repeats": {"a": 9}}, (400, 400)),
        ({"a": 1, "b": 1}, {"max_repeats": {"a": 3, "b": 0.5}}, (200, 200)),
        ({"a": 1, "b": 1}, {"max_repeats": {"b": 1}, "until": "all_exhausted"}, (400, 400)),
        ({"a": 1, "b": 1}, {"until": "all_exhausted"}, (400, 400)),
        ({"a": 1, "b": 1}, {"weight_by": "documents"}, (100, 200)),
        ({"a": 1, "b": 1}, {"weight_by": "documents", "token_budget": 90}, (30, 60)),
        ({"a": 1, "b": 2}, {"token_budget": 120}, (40, 80)),
        ({"a": 3, "b": 1}, {"token_budget": 320, "max_repeats": 3}, (240, 80)),
        (["a", "b"], {"token_budget": 100}, (20, 80)),
        (["a", "b"], {"temperature": 2}, (100, 200)),
        ({"a": 1, "b": 0}, {}, (100, 0)),
    ],
)
def test_tokens_taken_from_each_source(two, sources, options, expected):
    rows = two.mix(sources, **options)
    counts = tokens_by_letter(rows)
    assert (counts["a"], counts["b"]) == expected
    uses = Counter(text for text in texts_of(rows) if text.startswith("a")).values()
    assert max(uses) - min(uses) <= 1


def test_trained_tokens_leave_prompts_out_of_the_shares(two):
    two.source("c", [{"prompt": "c" * 15, "completion": "abcd"}] * 30, kind="prompt_completion")
    assert tokens_by_letter(two.mix({"a": 1, "c": 1}, weight_by="trained_tokens")) == {"a": 100, "c": 400}


def test_the_manifest_has_asked_against_achieved_shares_and_passes(two):
    two.mix({"a": 3, "b": 1}, token_budget=200, max_repeats=2)
    members = [(one.name, one.asked, one.achieved, one.passes) for one in two.manifest.details.members]
    assert members == [("a", 0.75, 150 / 190, 1.5), ("b", 0.25, 40 / 190, 0.1)]
    tokens = two.manifest.ledger.tokens
    assert (tokens.taken_in, tokens.added, tokens.out, tokens.unselected) == (500, {"repeats": 50}, 190, 360)


def test_a_shortfall_gives_the_numbers_for_each_source(two):
    with pytest.raises(DataError, match=r"a: asked for 500 tokens, has 100 .*\n.*b: asked for 500 tokens, has 400"):
        two.mix({"a": 1, "b": 1}, token_budget="1K")


def test_a_member_repeats_no_more_than_its_own_cap_allows(two):
    with pytest.raises(DataError, match=r"a: .*5.00 passes, of at most 5\)\n.*b: .*1.25 passes, of at most 1\)"):
        two.mix({"a": 1, "b": 1}, token_budget="1K", max_repeats={"a": 5})


def test_a_sources_cap_holds_for_its_groups_unless_they_have_their_own(project):
    project.source("web", [{"text": f"{name}{n}", "set": name} for n in range(4) for name in "xy"], group_by="set")
    rows = project.mix({"web:x": 3, "web:y": 2}, max_repeats={"web": 2, "web:x": 5})
    assert tokens_by_letter(rows) == {"x": 36, "y": 24}


def test_a_member_with_only_held_out_files_is_not_called_unused(two, capsys):
    two.source("held", ["x", "y"], files={"validation": "held"})
    two.mix(["a", "held"])
    assert [one.unused for one in two.manifest.details.members] == [0, None]
    assert two.warnings == []
    print_summary({"mix": two.manifest})
    assert capsys.readouterr().out.splitlines()[-1].split() == ["held", "0.0%", "0.0%", "0.00", "-"]
    section = Section(Folder(Location(str(two.store))), two.manifest, Freshness([]))
    assert section.members()["Unused"].tolist() == ["0.0%", "-"]


def test_groups_take_weights_and_a_misspelt_one_is_named(project):
    records = [{"text": f"{name[0]}{n}", "set": name} for n in range(9) for name in ("code", "wiki (en)", "other")]
    project.source("web", records, group_by="set")
    assert tokens_by_letter(project.mix({"web:code": 1, "web:wiki (en)": 3})) == {"c": 9, "w": 27}
    with pytest.raises(DataError, match="Did you mean `code`"):
        project.mix(["web:cod"])


def test_weights_apply_to_train_alone(two):
    two.write("held.jsonl", ["x", "y"])
    two.recipe["sources"]["b"]["files"] = {"train": "b", "validation": "held.jsonl"}
    assert tokens_by_letter(two.mix({"a": 4, "b": 1}, token_budget=100)) == {"a": 80, "b": 20}
    assert sorted(texts_of(rows_of(two.manifest, "validation"))) == ["x$", "y$"]


def test_shares_hold_overall_and_in_every_tenth_when_lengths_differ_a_hundredfold(project):
    dice = random.Random(0)
    project.source("short", ["s" * dice.randint(4, 14) for _ in range(60_000)])
    project.source("long", ["l" * dice.randint(500, 1500) for _ in range(1500)])
    sizes = Sizes(part_tokens=200_000, inline=10**9)
    rows = project.mix({"short": 0.3, "long": 0.7}, sizes, token_budget="1.5M", columns=["input_ids"])
    counts = tokens_by_letter(rows)
    assert 1_498_500 <= counts.total() <= 1_500_000
    assert counts["s"] / counts.total() == pytest.approx(0.3, abs=0.005)
    for tenth in range(10):
        counts = tokens_by_letter(rows[tenth * len(rows) // 10 : (tenth + 1) * len(rows) // 10])
        # A tenth holds about 105 long documents, so chance alone moves its share by 2 points.
        assert counts["s"] / counts.total() == pytest.approx(0.3, abs=0.07)


def test_the_seed_decides_the_order(two):
    first, again, other = (texts_of(two.mix(["a", "b"], seed=seed)) for seed in (1, 1, 2))
    assert first == again != other
    assert sorted(first) == sorted(other) == texts_of(two.mix(["a", "b"], shuffle=False))


@pytest.mark.parametrize(
    ("layout", "expected"),
    [("concat", [(1, 4, 4, 0), (1, 1, 0, 0.75)]), ("packed", [(1, 4, 3, 0), (1, 4, 2, 0)])],
)
def test_shares_count_what_is_in_the_rows(project, layout, expected):
    project.source("web", ["abc"])
    project.source("pairs", [{"prompt": "de", "completion": "f"}], kind="prompt_completion")
    project.mix(["web", "pairs"], layout=layout, sequence_len=5, shuffle=False)
    members = project.manifest.details.members
    assert [(one.documents, one.tokens, one.trained_tokens, one.unused) for one in members] == expected
    assert members[0].achieved == 4 / project.manifest.tokens


@pytest.mark.slow
def test_build_prints_each_members_share_passes_and_unused_part(project):
    project.source("big", [f"{number:09}" for number in range(90)])
    project.source("tiny", ["t" * 9])
    project.mixture("mix", {"big": 0.9, "tiny": 0.1})
    project.mixture("long", {"big": 0.9, "tiny": 0.1}, until="all_exhausted")
    lines = [" ".join(line.split()) for line in project.run("build").stdout.splitlines()]
    assert "mix unselected 81 documents, 810 tokens" in lines
    assert lines[lines.index("In mix, by tokens Asked Share Passes Unused") + 1] == "big 90.0% 90.0% 0.10 90.0%"
    assert "tiny 10.0% 10.0% 10.00 0.0%" in lines
