"""Subsets: which records they take, and how a mixture uses them."""

import math
import tempfile
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from pretok_dagster import DataError, RecipeError, load_recipe
from pretok_dagster.attributes.fields import Field
from pretok_dagster.building.workspace import Sizes
from pretok_dagster.curation import percentiles
from pretok_dagster.executor.processes import Processes
from pretok_dagster.inspecting.tracing import trace_line
from pretok_dagster.store.versions import store_of
from tests.mixing.test_phases import texts
from tests.project import TINY, Project, save_merging_tokenizer
from tests.support import spy_on
from tests.tokenizing.kinds.test_fim import use_fim

WHOLE = Sizes(inline=2**30)


def pages(count):
    """Page 7 has the text `p007`, the score 7, and the language `de`."""
    return [{"text": f"p{at:03}", "score": at, "meta": {"lang": ["en", "de", "en"][at % 3]}} for at in range(count)]


def taken(project, sources, split="train", sizes=WHOLE, **options):
    project.mix(sources, sizes, shuffle=False, **options)
    return [int(text[1:4]) for text in texts(project.manifest, split)]


def subset(project, name, source="web", **options):
    project.recipe.setdefault("subsets", {})[name] = {"source": source, **options}


def test_percentiles_rank_the_training_records_of_the_parent(project):
    records = pages(30)
    records[0]["score"] = None
    project.source("web", records[:14], files={"train": "web", "test": "held.jsonl"})
    project.write("web/1.jsonl", records[14:])
    project.write(
        "held.jsonl", [{"text": f"p{at}", "score": at - 500, "meta": {"lang": "en"}} for at in (400, 515, 900)]
    )
    subset(project, "english", where={"meta.lang": "en"})
    subset(project, "best", "english", where={"score": {"percentile": [75, 100]}})
    subset(project, "rest", "english", where={"score": {"percentile": [0, 75]}})
    # 19 English pages have a score. The first 14 of them lie below rank 19 * 0.75 = 14.25.
    english = [at for at in range(1, 30) if at % 3 != 1]
    assert (taken(project, ["best"], sizes=TINY), taken(project, ["best"], "test")) == (english[14:], [900])
    assert project.manifest.ledger.documents.dropped == {"subset": 33 - 6}
    store = store_of(project.save())
    details = [next(trace_line(store, project.manifest, "web/0.jsonl", line)).detail for line in (2, 3)]
    assert details == [
        "`meta.lang` is de, but english wants [en].",
        "`score` is 2, but best wants {percentile: [75, 100]}.",
    ]
    assert (taken(project, ["rest"]), taken(project, ["rest"], "test")) == (english[:14], [400, 515])


def test_a_new_threshold_or_grouping_reads_no_file_and_tokenizes_nothing(project, monkeypatch):
    read = spy_on(monkeypatch, Field)
    project.source("web", pages(10))
    subset(project, "best", where={"score": {"min": 8}}, group_by="meta.lang")
    assert taken(project, ["best"]) == [8, 9]
    assert read == ["web/0.jsonl"] * 2
    monkeypatch.delattr("pretok_dagster.records.stripes.read_blocks")
    subset(project, "best", where={"score": {"min": 2.5, "not": [4]}, "meta.lang": {"matches": "^d"}}, group_by="score")
    assert (taken(project, ["best:*"]), project.built) == ([7], 0)


@dataclass
class Chunk:
    rows: np.ndarray
    size = 1

    def keys(self):
        return self.rows


@given(
    st.lists(st.tuples(st.sampled_from([-2.5, -0.0, 0, 1e-9, 3, math.inf]), st.integers(0, 2)), max_size=40), st.data()
)
def test_the_key_at_a_rank_is_that_of_a_sort(records, data):
    numbers, contents = np.array([one[0] for one in records]) + 0.0, np.array([one[1] for one in records], np.uint64)
    keys = percentiles.rank_keys(numbers, contents, np.arange(len(records)))
    ranks = data.draw(st.lists(st.integers(0, len(records)), min_size=2, max_size=2))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(percentiles, "_FEW", 3)
        chunks = [Chunk(some) for some in np.array_split(keys, 3)]
        found = percentiles.keys_at(Processes(lambda _: None, 1, 2**30), chunks, lambda _: ranks)
    ordered = [*sorted((*record, at) for at, record in enumerate(records)), None]
    assert [key and (percentiles.value_of(key), *key[1:]) for key in found] == [ordered[rank] for rank in ranks]


@settings(max_examples=4)
@given(st.lists(st.integers(0, 3), min_size=4, max_size=30), st.integers(1, 99))
def test_neighbouring_ranges_part_the_records_exactly_even_among_copies(scores, cut):
    with tempfile.TemporaryDirectory() as folder:
        project = Project(folder)
        project.source("web", [{"text": f"p{score:03}", "score": score} for score in scores])
        subset(project, "low", where={"score": {"percentile": [0, cut]}})
        subset(project, "high", where={"score": {"percentile": [cut, 100]}})
        assert sorted(taken(project, ["high"], sizes=TINY)) == sorted(scores)[len(scores) * cut // 100 :]
        assert taken(project, ["low", "high"], sizes=TINY) == scores


def test_records_keep_their_values_past_drops_pieces_and_copies_on_one_line(project):
    code = "    return [{'text': r['text'], 'n': 0}, {'text': r['text'], 'n': 1}, {'text': r['text'] + '!', 'n': 2}]"
    (project.folder / "clean.py").write_text(f"def split(r):\n{code}\n")
    records = [f"p{at:03}" + "<|start|>" * (at % 4 == 1) for at in range(24)]
    options = {"special_token_text": ["<|end|>"], "on_bad_row": "skip", "max_dropped": 1, "where": {"n": {"max": 2}}}
    project.source("web", records, transform="clean.py:split", **options)
    subset(project, "second", where={"n": 1})
    project.mix(["web"], TINY, shuffle=False)
    kept = [text for text in texts(project.manifest) if not text.endswith("!")][::2]
    project.mix(["second"], TINY, shuffle=False)
    assert texts(project.manifest) == kept


def test_all_the_documents_of_a_record_follow_it(project):
    use_fim(project, [{"text": letter * 200, "score": at} for at, letter in enumerate("abc")], "web", span=64)
    subset(project, "middle", where={"score": 1})
    rows = project.mix(["middle"], TINY)
    assert len(rows) > 1
    assert {id_ for row in rows for id_ in row["input_ids"] if id_ < 256} == {ord("b")}


def test_members_that_share_a_record_stop_the_build(project):
    project.source("web", pages(6))
    subset(project, "high", where={"score": {"min": 3}})
    subset(project, "german", where={"meta.lang": "de"})
    with pytest.raises(DataError, match=r"'high' and 'german' share records, such as web/0.jsonl, line 5"):
        taken(project, ["high", "german"])


def test_a_star_stands_for_each_group_that_is_not_listed_also_in_a_copy(project):
    project.source(
        "web", [*pages(30), {"text": "p099"}, {"text": "p001", "meta": {"lang": "fr"}}], group_by="meta.lang"
    )
    subset(project, "thirds", group_by="meta.lang", where={"chars": {"max": 4}})
    save_merging_tokenizer(project.folder / "merging")
    project.recipe["tokenizers"] = {"other": "merging"}
    project.recipe["mixtures"]["copy"] = {"same_documents_as": "mix", "tokenizer": "other"}
    for whole in ("web", "thirds"):
        found = taken(project, {f"{whole}:*": 1, f"{whole}:en": 2}, dedup="exact", token_budget=60)
        assert Counter(at % 3 == 1 for at in found) == {True: 4, False: 8}
        assert [one.name for one in project.manifest.details.members] == [
            f"{whole}:{one}" for one in ("de", "fr", "en")
        ]
    assert texts(project.build("copy")["copy"]) == texts(project.manifest)


@pytest.mark.parametrize(("repeats", "expected"), [(1, [2, 10, 18]), ({"a": 4, "b": 1}, [8, 10, 12])])
def test_what_a_short_member_lacks_goes_to_the_others(project, repeats, expected):
    for name, count in (("a", 2), ("b", 10), ("c", 40)):
        project.source(name, [f"{name}{at:03}" for at in range(count)])
    options = {"max_repeats": repeats, "when_short": "redistribute"}
    project.mix({"a": 1, "b": 1, "c": 1}, WHOLE, token_budget=150, **options)
    assert [one.documents for one in project.manifest.details.members] == expected
    with pytest.raises(DataError, match="too little data"):
        project.mix({"a": 1, "b": 1, "c": 1}, WHOLE, token_budget=1000, **options)


def test_a_field_that_no_record_has_or_that_is_no_number_is_named(project):
    project.source("web", pages(3))
    subset(project, "best", where={"scor": {"min": 1}})
    with pytest.raises(DataError, match=r"attribute 'scor' of 'web': no record has that field.*'score'"):
        taken(project, ["best"])
    subset(project, "best", where={"meta.lang": {"percentile": [50, 100]}})
    with pytest.raises(DataError, match=r"web/0.jsonl, line 1: `meta.lang` is 'en', but `percentile` ranks numbers"):
        taken(project, ["best"])


@pytest.mark.parametrize(
    ("subsets", "said"),
    [
        ({"a": {"source": "b", "group_by": "x"}, "b": {"source": "a", "group_by": "x"}}, "made from itself"),
        ({"a": {"source": "wbe", "group_by": "x"}}, "Did you mean `web`"),
        ({"a": {"source": "web"}}, "give `where` or `group_by`"),
        ({"a": {"source": "web", "where": {"x": {"percentile": [90, 10]}}}}, "lower bound first"),
        ({"web": {"source": "web", "group_by": "x"}}, "names must be unique"),
    ],
)
def test_a_subset_that_cannot_work_is_refused(project, subsets, said):
    project.source("web", ["a"])
    project.recipe["subsets"] = subsets
    with pytest.raises(RecipeError, match=said):
        project.save()


def test_the_card_has_the_subsets_and_their_attributes(project):
    project.write("scores.jsonl", [{"text": "p001", "value": 1}])
    attributes = {"judged": {"files": ["scores.jsonl"], "by": "text", "field": "value"}}
    project.source("web", pages(3), attributes=attributes)
    subset(project, "best", where={"judged": {"min": 1}, "score": {"percentile": [0, 100]}})
    assert taken(project, ["best"]) == [1]
    shown = (project.store / project.manifest.path / "README.md").read_text().split("```yaml\n")[1].partition("```")[0]
    (project.folder / "card.yaml").write_text(shown)
    assert yaml.safe_load(shown)["sources"]["web"]["attributes"] == attributes
    assert load_recipe(project.folder / "card.yaml").subsets == project.save().subsets
