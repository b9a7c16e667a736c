"""The UI's flags and the sensor follow the plan through every kind of edit, with no click on "Reload definitions"."""

import pytest

from pretok_dagster.store.versions import Versions, store_of
from tests.orchestration.api import planned
from tests.orchestration.in_process import SETTLE, SLOW_AND_QUIET, Dagster, age
from tests.project import save_merging_tokenizer

pytestmark = SLOW_AND_QUIET

AFTER_THE_TRANSFORM = {"web_records", "web_tokens", "mix_mixture"}
AFTER_THE_TOKENIZER = {"tokenizer", "web_tokens", "mix_mixture"}


def test_each_edit_flags_what_the_plan_lists_and_one_run_clears_it(ui, project, cleaned):
    def flags_then_builds(expected):
        ui.save()
        assert ui.stale() == expected
        assert planned(project) == {name for name in expected if not name.endswith("_raw")}
        assert ui.settle() == ["SUCCESS"] * bool(expected)
        assert (ui.stale(), planned(project), ui.tick()) == (set(), set(), "Nothing to build.")

    assert ui.settle() == ["SUCCESS"]
    cleaned.write_text('def clean(record):\n    return {"text": record["text"] + open(__file__ + ".txt").read()}\n')
    (ending := project.folder / "clean.py.txt").write_text("!")
    flags_then_builds(AFTER_THE_TRANSFORM)
    ending.write_text("?")
    flags_then_builds(AFTER_THE_TRANSFORM)
    assert ui.texts() == ["one?$", "two?$", "three?$"]

    age(project.write("web/2.jsonl", ["four"]))
    flags_then_builds({"web_raw", *AFTER_THE_TRANSFORM})
    age(project.write("web/2.jsonl", ["four"]))
    flags_then_builds(set())

    save_merging_tokenizer(project.folder / "bytes")
    flags_then_builds(AFTER_THE_TOKENIZER)
    (template := project.folder / "chat.jinja").write_text("{{ messages }}")
    project.recipe["tokenizer"] = {"name": "bytes", "chat_template": "chat.jinja"}
    flags_then_builds(AFTER_THE_TOKENIZER)
    template.write_text("{{ messages[0] }}")
    flags_then_builds(AFTER_THE_TOKENIZER)

    project.recipe["mixtures"]["mix"]["seed"] = 1
    flags_then_builds({"mix_mixture"})
    (project.store / "pretok/mix/current.json").unlink()
    flags_then_builds({"mix_mixture"})


def test_an_attributes_code_and_a_subsets_threshold_flag_only_what_rests_on_them(ui, project):
    (code := project.folder / "score.py").write_text("def score(all):\n    return [len(one['text']) for one in all]")
    project.recipe["sources"]["web"]["attributes"] = {"size": "score.py:score"}
    project.recipe["subsets"] = {"long": {"source": "web", "where": {"size": {"min": 4}}}}
    project.mixture("mix", ["long"], shuffle=False)
    ui.save()
    assert (ui.settle(), ui.texts(), ui.stale()) == (["SUCCESS"], ["three$"], set())

    code.write_text(code.read_text().replace("len(", "8 - len("))
    assert ui.stale() == planned(project) == {"web_size_attribute", "long_subset", "mix_curated", "mix_mixture"}
    assert (ui.settle(), ui.texts(), ui.stale()) == (["SUCCESS"], ["one$", "two$"], set())

    project.recipe["subsets"]["long"]["where"]["size"]["min"] = 1
    ui.save()
    assert ui.stale() == planned(project) == {"long_subset", "mix_curated", "mix_mixture"}
    assert (ui.status(ui.materialize("mix_mixture")), len(ui.texts()), ui.stale()) == ("SUCCESS", 3, set())

    age(project.write("web/1.jsonl", ["x"]))
    code.write_text("def score(all):\n    return [1 / (len(one['text']) - 1) for one in all]")
    assert (ui.settle(), "web_size_attribute" in ui.red()) == (["FAILURE"], True)


def test_an_edit_that_is_undone_takes_its_flags_with_it(ui, cleaned):
    ui.materialize()
    code = cleaned.read_text()
    cleaned.write_text("def clean(")
    assert ui.stale() == AFTER_THE_TRANSFORM
    assert (ui.settle(), "web_records" in ui.red()) == (["FAILURE"], True)
    cleaned.write_text(code)
    assert ui.stale() == set()
    assert (ui.settle(), ui.red()) == (["SUCCESS"], set())


def test_a_new_mixture_and_export_are_built_with_the_file_that_came_with_them(ui, project, cleaned):
    assert ui.settle() == ["SUCCESS"]
    project.mixture("second", ["web"], exports=["hf"])
    project.save()
    age(project.write("web/2.jsonl", ["four"]))
    assert ui.tick().endswith("It is being reloaded.")
    too_soon = ui.materialize()
    assert ui.status(too_soon) == "FAILURE" and "was edited after Dagster loaded it" in ui.log(too_soon)
    ui.follow()
    assert (ui.settle(), planned(project), ui.stale()) == (["SUCCESS"], set(), set())
    assert (project.store / "pretok/second.hf/current.json").exists()


def test_other_files_for_a_source_are_one_run(ui, project, cleaned):
    assert ui.settle() == ["SUCCESS"]
    age(project.write("other/0.jsonl", ["other"]))
    project.recipe["sources"]["web"]["files"] = "other"
    ui.save()
    assert (ui.settle(), ui.tick(), ui.texts()) == (["SUCCESS"], "Nothing to build.", ["OTHER$"])
    assert ui.partitions() == {"train/other/0.jsonl": "green"}


def test_a_source_that_has_lost_its_last_file_fails_once_and_visibly(ui, project, web, cleaned):
    assert ui.settle() == ["SUCCESS"]
    for file in web.iterdir():
        file.unlink()
    assert (ui.settle(), ui.partitions()) == (["FAILURE"], {})
    assert ui.red() == ui.stale() == {"web_raw", *AFTER_THE_TRANSFORM}
    age(project.write("web/9.jsonl", ["back"]))
    assert (ui.settle(), ui.texts(), ui.stale()) == (["SUCCESS"], ["BACK$"], set())


def test_a_new_source_with_no_files_does_not_freeze_a_built_mixture_in_silence(ui, project):
    assert ui.settle() == ["SUCCESS"]
    project.recipe["sources"]["books"] = {"kind": "text", "files": "bokos"}
    project.mixture("mix", ["web", "books"])
    ui.save()
    assert (ui.settle(), "books_raw" in ui.red()) == (["FAILURE"], True)


def test_a_phase_that_needs_a_version_fails_once_and_builds_when_it_is_named(ui, project):
    project.source("books", ["five"])
    age(project.folder / "books/0.jsonl")
    project.mixture("late", ["books"], after="mix")
    ui.save()
    assert ui.settle() == ["SUCCESS"]
    seen = Versions(store_of(project.save()), "pretok", "mix").current_name()
    age(project.write("web/2.jsonl", ["four"]))
    assert ui.settle() == ["FAILURE"]
    assert "Which version did the model see?" in ui.log(ui.runs()[-1]["id"])
    project.mixture("late", ["books"], after=f"mix@{seen[:8]}")
    ui.save()
    assert (ui.settle(), planned(project), ui.stale()) == (["SUCCESS"], set(), set())


@pytest.mark.parametrize("edit", ["mixture", "files"])
def test_in_a_hosts_deployment_a_run_on_an_outdated_definition_fails_once_and_says_so(project, web, home, edit):
    project.recipe |= {"watch": True, "settle": SETTLE}
    age(*web.iterdir(), project.write("other/0.jsonl", ["other"]))
    with Dagster(project, home, is_hosted=True) as host:
        assert host.settle() == ["SUCCESS"]
        if edit == "mixture":
            project.mixture("second", ["web"])
        else:
            project.recipe["sources"]["web"]["files"] = "other"
        project.save()
        assert host.settle() == ["FAILURE"]
        for said in (host.tick(), host.log(host.runs()[-1]["id"]), host.log(host.materialize("mix_mixture"))):
            assert 'was edited after Dagster loaded it. Click "Reload definitions"' in said
        host.reload()
        assert (host.settle(), planned(project), host.stale()) == (["SUCCESS"], set(), set())
