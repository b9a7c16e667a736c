"""Worked examples of pairs, feedback and prompts in `trl`, `llamafactory` and `hf`."""

from dataclasses import replace

import pytest
from datasets import load_dataset, load_from_disk

from pretok_dagster.core.errors import DataError, RecipeError
from tests.project import END, EOS, START, TINY, rows_of

X = -100
PAIR = {"prompt": "ab", "chosen": "c", "rejected": "de"}
ASKED = [{"role": "user", "content": "Q"}]
NO_MEDIA = {"images": None, "videos": None, "audios": None}


def said(text, **more):
    return [{"role": "assistant", "content": text, **more}]


def exported(project, export, sources="data", **options):
    """The rows of `train`, as the trainer's own call to `datasets` gives them."""
    project.mixture("mix", sources, shuffle=False, exports=[export], **options)
    folder = project.build()[f"mix.{export}"].path
    loaded = load_dataset(folder, cache_dir=project.folder / "cache") if export == "trl" else load_from_disk(folder)
    return list(loaded["train"])


def test_trl_has_a_pair_of_text_with_whole_ids_for_the_reward_trainer(project):
    project.source(
        "data", [{**PAIR, "margin": 0.5}], "preference", keep_fields=["margin"], field_types={"margin": "float"}
    )
    assert exported(project, "trl") == [
        {**PAIR, "chosen_ids": [*b"abc", EOS], "rejected_ids": [*b"abde", EOS], "margin": 0.5}
    ]


def test_trl_keeps_the_text_of_a_truncated_pair_whole_and_cuts_its_ids(project):
    project.source("data", [{**PAIR, "rejected": "defgh"}], "preference")
    assert exported(project, "trl", sequence_len=5, overlong="truncate") == [
        {**PAIR, "rejected": "defgh", "chosen_ids": [*b"abc", EOS], "rejected_ids": [*b"abdef"]}
    ]


def test_trl_has_turns_in_one_spelling_and_no_turn_gains_the_keys_of_another(project):
    sharegpt = [{"from": "human", "value": "Q"}, {"from": "gpt", "value": "A"}]
    named = [{**ASKED[0], "name": "Ann"}]
    records = [{"messages": sharegpt, "label": True}, {"messages": named + said("B"), "label": False}]
    project.source("data", records, "feedback")
    shared = {"tools": None, "chat_template_kwargs": {}}
    assert exported(project, "trl") == [
        {"prompt": ASKED, "completion": said("A"), "label": True, **shared},
        {"prompt": named, "completion": said("B"), "label": False, **shared},
    ]


@pytest.mark.parametrize(("last", "text"), [(said("B"), "42"), (said("B", name="Bo"), "B<|end|>")])
def test_a_trainer_can_map_a_column_of_turns_to_their_text(project, last, text):
    records = [{"prompt": ASKED, "chosen": chosen, "rejected": said("C")} for chosen in (said("A"), last)]
    project.source("data", records, "preference")
    project.mixture("mix", "data", shuffle=False, exports=["trl"])
    export = project.build(sizes=replace(TINY, part_tokens=1))["mix.trl"]
    loaded = load_dataset(export.path, split="train", cache_dir=project.folder / "cache")
    assert len(export.parts("train")) == 2
    assert list(loaded["chosen"]) == [said("A"), last]
    assert list(loaded.map(lambda _: {"chosen": text})["chosen"]) == [text, text]

    project.recipe["sources"]["data"]["files"] = f"{export.path}/train"
    assert [row["chosen"] for row in exported(project, "trl")] == [said("A"), last]


def test_trl_has_every_kept_field_as_its_type_and_follows_a_change_of_type(project):
    project.source("data", [{"prompt": "a", "n": 7, "tests": [{"in": 1}, "x"]}], "prompt", keep_fields=["n", "tests"])
    project.source("other", [{"prompt": "b"}], "prompt")
    assert exported(project, "trl")[0]["n"] == "7"
    project.recipe["sources"]["data"]["field_types"] = {"n": "int", "tests": "json"}
    assert exported(project, "trl")[0]["n"] == 7
    assert exported(project, "trl", ["data", "other"]) == [
        {"prompt": "a", "n": 7, "tests": [{"in": 1}, "x"]},
        {"prompt": "b", "n": None, "tests": None},
    ]


@pytest.mark.parametrize("sizes", [TINY, replace(TINY, part_tokens=1)], ids=["in one part", "in two"])
def test_trl_refuses_text_beside_turns(project, sizes):
    project.source("data", [{"prompt": ASKED}, {"prompt": "a"}], "prompt")
    project.mixture("mix", "data", exports=["trl"])
    with pytest.raises(DataError, match=r"(?s)data/0.jsonl, line 2 .*has text and .*line 1 .*has turns.*as_chat"):
        project.build(sizes=sizes)


def test_no_kept_field_takes_a_name_that_trl_reads(project):
    project.source("data", [{"prompt": "a", "completion": "b"}], "prompt", keep_fields=["completion"])
    with pytest.raises(RecipeError, match="original_completion: completion"):
        exported(project, "trl")


def test_trl_has_the_mixtures_documents_in_its_order(project):
    pairs = [{"prompt": f"{number}?", "chosen": "y" * (1 + number % 9), "rejected": "n"} for number in range(60)]
    project.source("data", pairs + pairs[:5], "preference")
    project.mixture("mix", "data", dedup="exact", validation=0.2, exports=["trl"])
    built = project.build(sizes=TINY)
    for split in ("train", "validation"):
        prompts = [bytes(row["prompt_ids"]).decode() for row in rows_of(built["mix"], split)]
        assert [row["prompt"] for row in rows_of(built["mix.trl"], split)] == prompts
    assert built["mix.trl"].splits == built["mix"].splits
    assert built["mix.trl"].rows == 60
    assert len(built["mix.trl"].parts("train")) > 1


def test_llamafactory_has_each_side_of_a_pair_with_its_prompt(project):
    project.source("data", [PAIR], "preference")
    assert exported(project, "llamafactory") == [
        {
            "chosen_input_ids": [*b"abc", EOS],
            "chosen_attention_mask": [1, 1, 1, 1],
            "chosen_labels": [X, X, *b"c", EOS],
            "rejected_input_ids": [*b"abde", EOS],
            "rejected_attention_mask": [1, 1, 1, 1, 1],
            "rejected_labels": [X, X, *b"de", EOS],
            **NO_MEDIA,
        }
    ]


def test_llamafactory_also_has_each_prompt_with_another_reply_cut_to_the_length(project):
    records = [{"prompt": "ab", "completion": "c", "label": True}, {"prompt": "d", "completion": "ef", "label": False}]
    project.source("data", records, "feedback")
    first, second = exported(project, "llamafactory", sequence_len=4)
    assert first == {
        "input_ids": [*b"abc", EOS],
        "attention_mask": [1, 1, 1, 1],
        "labels": [X, X, *b"c", EOS],
        "kl_input_ids": [*b"abef"],
        "kl_attention_mask": [1, 1, 1, 1],
        "kl_labels": [X, X, *b"ef"],
        "kto_tags": True,
        **NO_MEDIA,
    }
    assert (second["kl_labels"], second["kto_tags"]) == ([X, *b"c", EOS], False)


def test_hf_has_the_familys_columns_and_typed_fields(project):
    kept = {"n": 7, "score": 0.5, "hard": False, "tests": {"in": [1]}}
    types = {"n": "int", "score": "float", "hard": "bool", "tests": "json"}
    project.source("data", [{"prompt": ASKED, **kept}], "prompt", keep_fields=[*kept], field_types=types)
    assert exported(project, "hf", columns=["prompt_ids", *kept]) == [
        {"prompt_ids": [START, *b"user:Q", END, START, *b"assistant:"], **kept}
    ]
