"""Drawn projects are built with Dagster, and held to the model of what a recipe means."""

import gc
import json
import shutil
from collections import Counter
from contextlib import nullcontext
from copy import deepcopy
from functools import cache
from pathlib import Path

import dagster as dg
import pytest
import yaml
from hypothesis import assume, given, seed, settings
from transformers import AutoTokenizer

from pretok_dagster import DataError, build
from tests.model.comparison import Model
from tests.model.curation import check_curation, check_sides_are_kept, held_and_expected
from tests.model.draws import cases
from tests.model.inputs import TEMPLATE
from tests.model.selection import is_short
from tests.project import save_byte_tokenizer
from tests.support import write_jsonl

BATCHES, DRAWS_IN_A_BATCH = 20, 25
SELECTING_KEYS = ("token_budget", "temperature", "until", "weight_by", "max_repeats", "when_short")
EDITS_THAT_CALL_NOTHING = {"a weight", "a threshold", "the scores"}
ROW_KEYS = ("sequence_len", "overlong", "layout", "exports")


class Bench:
    """Builds the projects of drawn cases in folders of their own."""

    def __init__(self, folder, monkeypatch):
        self.folder, self.monkeypatch = folder, monkeypatch
        self.held = self.expected_held = 0
        # Writing Dagster's history to disk would take two thirds of the time.
        self.history = dg.DagsterInstance.ephemeral()
        monkeypatch.setattr("pretok_dagster.orchestration.run.recording", lambda *_: nullcontext(self.history))

    @cache  # noqa: B019 - a bench lasts as long as its test
    def tokenizer(self, adds_bos):
        save_byte_tokenizer(folder := self.folder / f"bytes-{adds_bos}", adds_bos)
        return AutoTokenizer.from_pretrained(folder, chat_template=TEMPLATE)

    def new_folder(self, name, adds_bos):
        self.history.wipe()
        shutil.rmtree(folder := self.folder / name, ignore_errors=True)
        save_byte_tokenizer(folder / "bytes", adds_bos)
        return folder

    def write(self, folder, project):
        """Leaves the files alone that stay as they are."""
        for path in folder.glob("?/*/*.jsonl"):
            if str(path.relative_to(folder)) not in project["files"]:
                path.unlink()
        files = {**project["files"], "pretok.yaml": yaml.safe_dump(project["recipe"], sort_keys=False)}
        for name, content in files.items():
            text = content if isinstance(content, str) else "".join(json.dumps(one) + "\n" for one in content)
            (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
            if not path.exists() or path.read_text() != text:
                path.write_text(text)
        for name, value in project["variables"].items():
            self.monkeypatch.setenv(name, value)

    def check(self, case):
        """Returns `built`, or `refused` where that is right. A failure leaves the case and its project behind."""
        write_jsonl(self.folder / "case.json", [case])
        folder, models, versions, outputs = self.new_folder("project", case["adds_bos"]), [], {}, {}
        for project in case["projects"]:
            project = pinned(project, outputs) if case["is_pinned"] and outputs else project
            self.write(folder, project)
            blocked = models[-1].blocklist.matches if models else ()
            model = Model(folder, project["recipe"], self.tokenizer(case["adds_bos"]), versions, blocked)
            models.append(model)
            (calls := folder / "calls.log").write_text("")
            try:
                result = build(folder)
            except DataError as fault:
                if not (any(said in str(fault) for said in model.voids()) or self.is_short(folder, project, model)):
                    raise
                return "refused"
            model.check(outputs := result.outputs)
        model.check_figures()
        for held, expected in map(held_and_expected, model.mixtures.values()):
            self.held, self.expected_held = self.held + held, self.expected_held + expected
        if edits := set(case["edits"]):
            assert not (edits <= EDITS_THAT_CALL_NOTHING and calls.read_text()), "records were scored again"
            assert not (edits <= EDITS_THAT_CALL_NOTHING | {"a scorer"} and result.shards_built), "tokenized again"
            for name, before in models[0].mixtures.items():
                check_sides_are_kept(before, model.mixtures[name])
        if case["edits"] and project == case["projects"][-1]:  # a fresh store has no versions to pin
            self.write(fresh := self.new_folder("fresh", case["adds_bos"]), project)
            for lock in folder.glob("opt-outs.lock"):
                shutil.copy(lock, fresh)
            assert contents(build(fresh).outputs) == contents(outputs)
        return "built"

    def is_short(self, folder, project, model):
        """Whether the mixture that stops lacks data. A build that takes all shows what its hold-out has left."""
        for name, options in project["recipe"]["mixtures"].items():
            try:
                model.observe(name, build(folder, [name]).outputs[name])
            except DataError:
                taking_all = {key: value for key, value in options.items() if key not in SELECTING_KEYS + ROW_KEYS}
                taking_all["sources"] = list(options["sources"])
                taking_all |= {"max_repeats": 99} if "after" in options else {}
                (project := deepcopy(project))["recipe"]["mixtures"][name] = taking_all
                self.write(folder, project)
                return self.lacks_data(folder, name, model)
        return False

    def lacks_data(self, folder, name, model):
        try:
            check_curation(mixture := model.observe(name, build(folder, [name]).outputs[name]))
            return is_short(mixture)
        except DataError as fault:
            assert "no documents are left for `train`" in str(fault), fault
        pointers = (folder / "store/pretok").glob(f"{name}.curated/current.json")
        curated = next((one.parent / json.loads(one.read_text())["version"] for one in pointers), None)
        check_curation(mixture := model.judged(name, curated))
        return not mixture.on("train")


def pinned(project, outputs):
    """The project with each phase after the version that was built, as when a model has been trained on it."""

    def pin(link):
        if isinstance(link, dict):
            return {**link, "mixture": pin(link["mixture"])}
        return f"{link}@{outputs[link].version}"

    for options in (project := deepcopy(project))["recipe"]["mixtures"].values():
        if "after" in options:
            options["after"] = [pin(link) for link in options["after"]]
    return project


def contents(outputs):
    """What a trainer gets of each output, with its ledger and the part of its version that every checkout shares."""
    return {
        name: (
            output.version[:16],
            output.ledger,
            {str(path.relative_to(output.path)): path.read_bytes() for path in Path(output.path).glob("[tv]*/*")},
        )
        for name, output in outputs.items()
    }


def check_draws(bench, batch, count):
    outcomes = {}

    @seed(batch)
    @settings(max_examples=count)
    @given(cases())
    def check(case):
        # hypothesis often varies the case before by a little. Each build is to have a case of its own.
        assume(case["seed"] not in outcomes)
        outcomes[case["seed"]] = bench.check(case)

    check()
    assert len(outcomes) == count
    return Counter(outcomes.values())


@pytest.fixture
def bench(tmp_path, monkeypatch):
    gc.freeze()  # or the collector walks all of Dagster and transformers again and again
    yield Bench(tmp_path, monkeypatch)
    gc.unfreeze()


def test_a_few_drawn_projects_mean_what_the_model_says(bench):
    assert check_draws(bench, BATCHES, 3)["built"] >= 2


@pytest.mark.sweep
@pytest.mark.parametrize("batch", range(BATCHES))
def test_many_drawn_projects_mean_what_the_model_says(bench, batch):
    assert check_draws(bench, batch, DRAWS_IN_A_BATCH)["refused"] <= DRAWS_IN_A_BATCH // 4
    assert bench.expected_held / 2 - 5 < bench.held < bench.expected_held * 2 + 5
