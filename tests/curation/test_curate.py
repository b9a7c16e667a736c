from pathlib import Path

import pyarrow as pa
import pytest

from pretok_dagster import DataError, StoreError
from pretok_dagster.building.workspace import Sizes, Workspace
from pretok_dagster.steps.mixture import MixtureStep
from tests.project import rows_of, texts_of


def left_out(manifest):
    lists = sorted(Path(manifest.path, "left-out").iterdir())
    rows = [row for file in lists for row in pa.ipc.open_file(file).read_all().to_pylist()]
    return [(row["file"], row["line"], row["reason"], row["detail"]) for row in rows]


def test_the_first_copy_in_recipe_order_stays(project):
    project.source("one", ["a", "b", "a"])
    project.write("one/1.jsonl", ["b", "c"])
    project.source("two", ["c", "A", "d"])
    assert texts_of(project.mix(["two", "one"], dedup="exact", shuffle=False)) == ["c$", "A$", "d$", "a$", "b$"]
    assert left_out(project.manifest) == [
        ("one/0.jsonl", 3, "duplicate", "the same as one/0.jsonl, line 1."),
        ("one/1.jsonl", 1, "duplicate", "the same as one/0.jsonl, line 2."),
        ("one/1.jsonl", 2, "duplicate", "the same as two/0.jsonl, line 1."),
    ]


def test_across_splits_the_held_out_copy_stays(project):
    project.source("web", ["a", "b"], files={"train": "web", "validation": "held.jsonl"})
    project.write("held.jsonl", ["a"])
    assert texts_of(project.mix(["web"], dedup="exact")) == ["b$"]
    assert texts_of(rows_of(project.manifest, "validation")) == ["a$"]


def test_pairs_that_differ_in_where_the_prompt_ends_are_no_copies(project):
    records = [{"prompt": "a", "completion": "bc"}, {"prompt": "ab", "completion": "c"}]
    project.source("pairs", records * 2, kind="prompt_completion")
    assert len(project.mix(["pairs"], dedup="exact")) == 2


def test_a_source_that_curation_empties_warns_unless_it_has_a_weight(project):
    project.source("one", ["a"])
    project.source("two", ["a"])
    assert len(project.mix(["one", "two"], dedup="exact")) == 1
    assert project.warnings == ["mixture 'mix': no document of 'two' is in `train`."]
    with pytest.raises(DataError, match="'two' has a weight, but no tokens left"):
        project.mix({"one": 1, "two": 1}, dedup="exact")


def test_a_document_never_changes_sides_as_data_grows(project):
    def sides(**options):
        train = set(texts_of(project.mix(["web"], Sizes(), validation=0.2, **options)))
        return train, set(texts_of(rows_of(project.manifest, "validation")))

    project.source("web", [str(number) for number in range(400)] * 2)
    train, held = sides()
    assert not train & held
    assert len(held) == pytest.approx(80, abs=25)
    project.write("web/!first.jsonl", [str(number) for number in range(400, 600)])
    later_train, later_held = sides(seed=5)
    assert train < later_train
    assert held < later_held


def test_a_source_with_its_own_validation_gives_up_nothing_more(project):
    project.source("web", [str(number) for number in range(50)], files={"train": "web", "validation": "held.jsonl"})
    project.write("held.jsonl", ["x"])
    assert len(project.mix(["web"], validation=0.5)) == 50
    assert texts_of(rows_of(project.manifest, "validation")) == ["x$"]


@pytest.mark.parametrize("dedup", [None, "exact"])
@pytest.mark.parametrize("split", ["validation", "test"])
def test_a_held_out_document_never_reaches_train(project, split, dedup):
    project.source("web", ["a", "b", "a"], files={"train": "web", split: "held.jsonl"})
    project.write("held.jsonl", ["a"])
    project.source("more", ["c", "a"])
    assert texts_of(project.mix(["web", "more"], dedup=dedup, shuffle=False)) == ["b$", "c$"]
    assert texts_of(rows_of(project.manifest, split)) == ["a$"]
    assert project.manifest.ledger.documents.dropped == {"held_out": 3}
    assert left_out(project.manifest)[-1] == ("more/0.jsonl", 2, "held_out", "the same as held.jsonl, line 1.")


@pytest.mark.parametrize("dedup", [None, "exact"])
def test_what_a_hash_holds_out_of_one_source_leaves_train_in_a_source_with_its_own_validation(project, dedup):
    texts = [str(number) for number in range(40)]
    project.source("own", texts, files={"train": "own", "validation": "held.jsonl"})
    project.write("held.jsonl", ["x"])
    project.source("hashed", texts)
    train = set(texts_of(project.mix(["own", "hashed"], validation=0.3, dedup=dedup)))
    held = set(texts_of(rows_of(project.manifest, "validation"))) - {"x$"}
    assert held and not train & held
    assert train | held == {f"{text}$" for text in texts}
    assert project.manifest.ledger.documents.dropped["held_out"] == len(held)


@pytest.mark.parametrize("options", [{"dedup": "exact"}, {"validation": 0.5}, {"sequence_len": 4}], ids=str)
def test_a_member_with_no_weight_changes_nothing(project, options):
    def splits(sources):
        project.mix(sources, **options)
        return {split: rows_of(project.manifest, split) for split in project.manifest.splits}

    project.source("a", ["x", "y", "only here"], files={"train": "a", "test": "held.jsonl"})
    project.write("held.jsonl", ["z"])
    project.source("long", [{"prompt": "far too", "completion": "long"}], kind="prompt_completion")
    project.source("b", [*"xyzuvw"])
    alone = splits({"b": 1})
    assert sum(map(len, alone.values())) == 6
    assert splits({"a": 0, "long": 0, "b": 1}) == alone


def test_a_source_of_held_out_files_alone_needs_no_weight(project):
    project.source("web", ["a", "b"])
    project.source("held", ["a"], files={"validation": "held"})
    assert texts_of(project.mix({"web": 1, "held": 0})) == ["b$"]
    assert texts_of(rows_of(project.manifest, "validation")) == ["a$"]


def test_a_content_with_more_copies_than_a_task_holds_keeps_its_first(project):
    project.source("web", ["b", *["a"] * 300, "c"])
    assert texts_of(project.mix(["web"], dedup="exact", shuffle=False)) == ["b$", "a$", "c$"]
    assert {detail for *_, detail in left_out(project.manifest)} == {"the same as web/0.jsonl, line 2."}


def test_only_a_change_to_curation_repeats_it(project):
    def curated(sources, **options):
        project.mixture("mix", sources, **{"dedup": "exact", **options})
        return project.build()["mix.curated"]

    project.source("a", ["x", "y"])
    project.source("b", ["x", "z"])
    first = curated(["a", "b"])
    assert (first.ledger.documents.taken_in, first.ledger.documents.dropped, first.ledger.documents.out) == (
        4,
        {"duplicate": 1},
        3,
    )
    others = {"seed": 3, "token_budget": 4, "layout": "packed", "sequence_len": 8}
    assert curated({"a": 1, "b": 1}, **others).version == first.version
    assert first.version not in (curated({"a": 0, "b": 1}).version, curated(["a", "b"], validation=0.01).version)


def test_drop_lists_of_another_version_of_a_source_are_refused(project):
    project.source("web", ["a", "a", "b"])
    project.mixture("mix", ["web"], dedup="exact")
    earlier = project.build()
    project.write("web/0.jsonl", ["b", "a", "a"])
    inputs = {**earlier, **project.build("web")}
    with Workspace(project.save()) as workspace, pytest.raises(StoreError, match="materialize mix_curated first"):
        MixtureStep(workspace.recipe, "mix").ensure(workspace, inputs)


def test_a_copy_with_other_labels_is_no_duplicate_but_stays_out_of_train(project):
    rows = [{"input_ids": [1, 2], "labels": labels} for labels in ([1, 2], [-100, 2], [1, -100])]
    project.source("ids", [*rows[:2], {"input_ids": [3]}], kind="pretokenized")
    assert len(project.mix(["ids"], dedup="exact")) == 3
    project.write("held.jsonl", rows[2:])
    project.recipe["sources"]["ids"]["files"] = {"train": "ids", "test": "held.jsonl"}
    assert [row["input_ids"] for row in project.mix(["ids"])] == [[3]]


@pytest.mark.parametrize("dedup", [None, "exact", "near"])
def test_a_held_out_files_record_outranks_a_copy_that_its_hash_would_move(project, dedup):
    texts = [f"text {number}" for number in range(20)]
    project.source("hashed", [*texts, *"abcdefgh"])
    project.mix(["hashed"], validation=0.5)
    assert {f"{text}$" for text in texts} & set(texts_of(rows_of(project.manifest, "validation")))

    project.source("held", texts, files={"test": "held"})
    train = project.mix({"hashed": 1, "held": 0}, validation=0.5, dedup=dedup, shuffle=False)
    assert texts_of(rows_of(project.manifest, "test")) == [f"{text}$" for text in texts]
    assert sorted(texts_of(train + rows_of(project.manifest, "validation"))) == [f"{text}$" for text in "abcdefgh"]
    assert left_out(project.manifest) == [
        ("hashed/0.jsonl", line, "held_out", f"the same as held/0.jsonl, line {line}.") for line in range(1, 21)
    ]
