"""Drawn edits, faults, mends and buttons against the real daemon. After each, the UI must agree with `pretok plan`."""

import random

import pytest

from pretok_dagster import open_output
from pretok_dagster.orchestration.names import partition_key
from tests.orchestration.api import FINISHED, planned
from tests.orchestration.served import serving, wait_for
from tests.project import save_byte_tokenizer, save_merging_tokenizer, texts_of

# The rows are also read while a run is halfway.
pytestmark = pytest.mark.filterwarnings("ignore:'mix' is out of date")

CODE = """\
def clean(record):
    with open({ending!r}) as file:
        return {{"text": {start!r} + record["text"] + file.read()}}
"""
SOURCES = ("plain", "cleaned")
BUTTONS = ("FROM_FAILURE", "FROM_ASSET_FAILURE", "ALL_STEPS", "the red assets", "a backfill of Failed")


class User:
    """Knows what the mixture must hold, from what it wrote."""

    def __init__(self, project, seed):
        self.project, self.chance = project, random.Random(seed)
        self.files = {source: {} for source in SOURCES}
        self.merges = False
        project.recipe |= {"watch": False, "settle": 0}
        project.recipe["sources"] = {source: {"kind": "text", "files": source} for source in SOURCES}
        project.recipe["sources"]["cleaned"]["transform"] = "clean.py:clean"
        project.mixture("mix", list(SOURCES), shuffle=False)
        for source in SOURCES:
            self.write(source, "0.jsonl")
            self.write(source, "1.jsonl")
        self.edit_what_the_code_reads()
        self.edit_code()
        project.save()

    @property
    def watches(self):
        return self.project.recipe["watch"]

    def word(self):
        return str(self.chance.randrange(10**6))

    def put(self, path, text):
        """At once, so that nothing sees half a file."""
        (draft := self.project.folder / "draft").write_text(text)
        (file := self.project.folder / path).parent.mkdir(exist_ok=True)
        draft.replace(file)

    def write(self, source, name):
        self.files[source][name] = text = self.word()
        self.put(f"{source}/{name}", f'{{"text": "{text}"}}\n')

    def save(self):
        loaded = self.ui.loaded_at()
        self.project.save()
        wait_for(lambda: self.ui.loaded_at() != loaded and not self.ui.load_error())

    def edit_a_file(self):
        source, name = self.chance.choice(SOURCES), f"{self.chance.randrange(4)}.jsonl"
        if name in self.files[source] and len(self.files[source]) > 1 and self.chance.random() < 0.5:
            del self.files[source][name]
            (self.project.folder / source / name).unlink()
        else:
            self.write(source, name)

    def edit_code(self):
        self.start = self.word()
        self.put("clean.py", CODE.format(ending=str(self.project.folder / "ending.txt"), start=self.start))

    def edit_what_the_code_reads(self):
        self.ending = self.word()
        self.put("ending.txt", self.ending)

    def edit_the_tokenizer(self):
        self.merges = not self.merges
        (save_merging_tokenizer if self.merges else save_byte_tokenizer)(self.project.folder / "next")
        (self.project.folder / "next/tokenizer.json").replace(self.project.folder / "bytes/tokenizer.json")

    def add_a_mixture(self):
        self.project.mixture(f"m{self.word()}", [self.chance.choice(SOURCES)], exports=["llmc"])
        self.save()

    def break_the_recipe(self):
        self.put("pretok.yaml", self.project.path.read_text() + "sorces: {}\n")
        assert "unknown key `sorces`" in wait_for(self.ui.load_error)
        self.save()

    def switch_the_sensor(self):
        self.project.recipe["watch"] = not self.watches
        self.save()

    def spoil_a_file(self, source=None):
        source = source or self.chance.choice(SOURCES)
        name = self.chance.choice(sorted(self.files[source]))
        failed = self.meet(lambda: self.put(f"{source}/{name}", f"{{broken {self.word()}\n"))
        red = [key for key, colour in self.ui.partitions(f"{source}_shards").items() if colour == "red"]
        assert red == [partition_key("train", f"{source}/{name}")]
        self.try_again(failed, lambda: self.write(source, name), BUTTONS, {f"{source}_shards": red})

    def spoil_a_transformed_file(self):
        self.spoil_a_file("cleaned")

    def spoil_the_code(self):
        code = self.chance.choice(["def clean(", "def clean(record):\n    return 1 / 0"])
        self.try_again(self.meet(lambda: self.put("clean.py", code)), self.edit_code, BUTTONS[:-1])

    def lose_a_source(self):
        folder = self.project.folder / (source := self.chance.choice(SOURCES))
        self.files[source].clear()
        failed = self.meet(lambda: folder.rename(folder.with_name(f"gone{self.word()}")))
        self.try_again(failed, lambda: self.write(source, "0.jsonl"), BUTTONS[:-1])

    def meet(self, fault):
        """Gives the one run that fails on it."""
        before = len(self.ui.runs())
        fault()
        if not self.watches:
            wait_for(lambda: "mix_mixture" in self.ui.stale())
            self.ui.launch()
        run = self.ui.finished_run(before)
        if self.watches:
            wait_for(lambda: self.ui.skip_reasons()[0] == f"Run {run['id'][:8]} failed, and nothing has changed since.")
        assert (run["status"], len(self.ui.runs())) == ("FAILURE", before + 1)
        wait_for(lambda: "mix_mixture" in self.ui.stale() & self.ui.red())
        return run["id"]

    def try_again(self, failed, mend, buttons, red_partitions=None):
        ui, button, red = self.ui, self.chance.choice(buttons), self.ui.red()
        print("  then", button)
        mend()
        if button == "a backfill of Failed":
            ((asset, keys),), number = red_partitions.items(), len(ui.backfills())
            ui.launch_backfill(keys, [asset])
            assert ui.finished_backfill(number) == "COMPLETED_SUCCESS"
        else:
            self.succeeds(ui.launch(*red) if button == "the red assets" else ui.launch_again(failed, button))
            assert not planned(self.project)

    def succeeds(self, run_id):
        wait_for(lambda: self.ui.status(run_id) in FINISHED)
        assert self.ui.status(run_id) == "SUCCESS", self.ui.log(run_id)

    def check(self):
        """The flags are the plan's. Then the sensor's run, or a click, leaves nothing to do and the right rows."""
        ui = self.ui
        if not self.watches and (work := planned(self.project)):
            wait_for(lambda: {name for name in ui.stale() if not name.endswith("_raw")} == work)
            self.succeeds(ui.launch(*self.chance.choice([(), work])))
        if self.watches:
            wait_for(lambda: self.texts() == self.expected() and not planned(self.project), pause=2)
            wait_for(lambda: ui.skip_reasons()[:1] == ["Nothing to build."])
        wait_for(lambda: all(run["status"] in FINISHED for run in ui.runs()) and not ui.stale())
        assert (planned(self.project), ui.red(), self.texts()) == (set(), set(), self.expected())
        for source, files in self.files.items():
            assert ui.partitions(f"{source}_shards") == {f"train/{source}/{name}": "green" for name in files}

    def texts(self):
        return texts_of(open_output(self.project.path, "mix"))

    def expected(self):
        plain, cleaned = ([text for _, text in sorted(self.files[source].items())] for source in SOURCES)
        return [f"{text}$" for text in plain] + [f"{self.start}{text}{self.ending}$" for text in cleaned]

    def go_through(self, events):
        with serving(self.project.path) as self.ui:
            self.check()
            for event in events:
                print(event.__name__)
                event(self)
                self.check()


EDITS = [User.edit_a_file, User.edit_code, User.edit_what_the_code_reads, User.edit_the_tokenizer]
EDITS_OF_THE_RECIPE = [User.add_a_mixture, User.break_the_recipe]
FAULTS = [User.spoil_a_file, User.spoil_a_transformed_file, User.spoil_the_code, User.lose_a_source]


@pytest.mark.browser
def test_a_short_sequence_by_hand_and_then_with_the_sensor(project):
    user = User(project, seed=0)
    by_hand, watched = ([user.chance.choice(events) for events in (EDITS[:3], FAULTS)] for _ in range(2))
    user.go_through([*by_hand, User.switch_the_sensor, *EDITS_OF_THE_RECIPE, *watched])


@pytest.mark.sweep
@pytest.mark.parametrize("seed", range(1, 4))
def test_every_event_in_a_drawn_order_with_and_without_the_sensor(project, seed):
    user, events = User(project, seed), [*EDITS, *EDITS_OF_THE_RECIPE, *FAULTS]
    first, second = (user.chance.sample(events, len(events)) for _ in range(2))
    user.go_through([*first, User.switch_the_sensor, *second])
