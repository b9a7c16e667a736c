"""A file of which the source's filters leave no record has no values, and no verdicts of any subset."""

from pretok_dagster import build, open_output
from tests.inspecting.helpers import command, report, said
from tests.project import texts_of


def test_nested_subsets_build_and_every_command_reads_them(project):
    project.source("web", [], where={"lang": "en"})
    for number, lang in enumerate(["de", "en", "de", "en", "de"]):
        scores = range(10 * number, 10 * number + 4)
        project.write(f"web/{number}.jsonl", [{"text": f"t{score}", "score": score, "lang": lang} for score in scores])
    project.recipe["subsets"] = {
        "good": {"source": "web", "where": {"score": {"min": 12}}},
        "best": {"source": "good", "where": {"score": {"percentile": [50, 100]}}},
    }
    project.mixture("mix", ["best"], shuffle=False)
    project.mixture("wide", ["good"], dedup="near")
    build(project.save())

    assert texts_of(open_output(project.path, "mix")) == ["t31$", "t32$", "t33$"]
    assert open_output(project.path, "best").to_pandas().score.tolist() == [31, 32, 33]
    assert "score in 8 records of web" in said(report(project), "web")
    for arguments, expected in [
        (["stats", "good", "score"], "6 records"),
        (["show", "good", "--where", "score: {percentile: [0, 20]}"], "t12"),
        (["show", "mix", "--dropped", "subset"], "t10"),
        (["trace", "best", "web/2.jsonl:1"], "dropped as where"),
        (["diff", "wide", "mix"], "subset"),
    ]:
        assert expected in "\n".join(command(project, *arguments)), arguments
    command(project, "verify")
