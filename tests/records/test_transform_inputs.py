"""A transform runs again when something that it read has changed, and only then."""

import os
import sqlite3
import tempfile
from contextlib import closing

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pretok_dagster import RecipeError
from tests.executor.dask_cluster import DaskCluster
from tests.project import TINY, Project, snapshot
from tests.records.transforming import calls, planned, source, texts, write

READS_ALL = """
import os, sqlite3, subprocess, sys
import pyarrow.parquet as pq
import on_path, wordlib
HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parent / "more"))
import inserted
def clean(record, path):
    note(record["text"])
    optional = HERE / f"optional.{'txt'}"
    words = [
        (HERE / ("beside" + ".txt")).read_text(),
        open(os.path.join(HERE, os.pardir, "shared", "w" + ".txt")).read(),
        subprocess.check_output(["cat", path], cwd=HERE, text=True),
        pq.read_table(f"{HERE}/words.parquet")["word"][0].as_py(),
        sqlite3.connect(HERE / "words.db").execute("select word from words").fetchone()[0],
        subprocess.check_output("cat lists/*/*.txt", shell=True, cwd=HERE, text=True),
        os.environ["WORD"],
        {**os.environ}.get("COPIED", "a"),
        on_path.WORD,
        inserted.WORD,
        wordlib.WORD,
        optional.read_text() if optional.exists() else "a",
        "".join(file.read_text() for file in HERE.glob("*.word")) or "a",
    ]
    return {"text": "".join(words)}
"""
CAUSES = [
    *("beside.txt", "../shared/w.txt", "argument.txt", "words.parquet", "words.db", "lists/link/w.txt"),
    *("the variable WORD", "the variable COPIED", "the module or library on_path", "../more/inserted.py"),
    *("the module or library wordlib", "optional.txt", "the folder ."),
]
"""In the order of the letters that they give."""


def put(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def install_wordlib(folder, version, code):
    put(folder / "wordlib/__init__.py", code)
    put(folder / "wordlib.dist-info/METADATA", f"Name: wordlib\nVersion: {version}\n")
    put(folder / "wordlib.dist-info/RECORD", "wordlib/__init__.py,,\n")


def is_up_to_date(project):
    return {intent.action for intent in planned(project).values()} == {"keep"}


class Reader:
    """A project whose function gives one letter for each of `CAUSES`."""

    def __init__(self, top, monkeypatch):
        self.top, self.monkeypatch, self.project = top, monkeypatch, Project(top / "project")
        source(self.project, ["x"], READS_ALL, transform_args={"path": "argument.txt"}, transform_files="lists")
        for folder in ("elsewhere", "project/lists", "site", "modules"):
            (top / folder).mkdir()
        (top / "project/lists/link").symlink_to("../../elsewhere")
        (top / "elsewhere/circle").symlink_to("../project/lists")
        monkeypatch.syspath_prepend(top / "site")
        monkeypatch.syspath_prepend(top / "modules")
        for cause in CAUSES[:-2]:
            self.set(cause, "a")

    def set(self, cause, letter):
        folder = self.project.folder
        if cause == "words.parquet":
            pq.write_table(pa.table({"word": [letter]}), folder / cause)
        elif cause == "words.db":
            with closing(sqlite3.connect(folder / cause)) as database:
                database.executescript(f"drop table if exists words; create table words as select '{letter}' as word")
        elif "variable" in cause:
            self.monkeypatch.setenv(cause.split()[-1], letter)
        elif cause.endswith("wordlib"):
            install_wordlib(self.top / "site", ord(letter), f"WORD = {letter!r}" + " " * ord(letter))
        elif cause.endswith(("on_path", ".py")):
            put(folder / cause if cause.endswith(".py") else self.top / "modules/on_path.py", f"WORD = {letter!r}")
        else:
            put(folder / ("new.word" if "folder" in cause else cause), letter)


@pytest.fixture
def reader(tmp_path, monkeypatch):
    return Reader(tmp_path / "top", monkeypatch)


def test_plan_names_each_input_that_changed_and_runs_nothing(reader):
    project = reader.project
    assert texts(project) == ["a" * len(CAUSES) + "$"]
    assert (calls(project), project.warnings) == (["x"], [])
    assert is_up_to_date(project)
    for cause in CAUSES:
        kept = {path: path.read_bytes() for path in project.folder.glob("words.*")}
        reader.set(cause, "b")
        assert f"{cause} changed" in planned(project)["web.records"].reasons
        if cause not in CAUSES[-2:]:
            reader.set(cause, "a")
            for path, data in kept.items():
                path.write_bytes(data)
            assert is_up_to_date(project), cause
    assert calls(project) == []
    assert texts(project) == ["a" * (len(CAUSES) - 2) + "bb$"]


@pytest.mark.slow
def test_each_change_reaches_the_rows(reader):
    texts(reader.project)
    for done, cause in enumerate(CAUSES, 1):
        reader.set(cause, "b")
        assert texts(reader.project) == [("b" * done).ljust(len(CAUSES), "a") + "$"], cause
        assert is_up_to_date(reader.project), cause


@pytest.mark.slow
def test_a_project_that_moves_has_nothing_to_do(reader, tmp_path, monkeypatch):
    put(tmp_path / "stays.txt", "")
    write(
        reader.project,
        "clean.py",
        READS_ALL + f"open({str(tmp_path / 'stays.txt')!r}), __import__('shutil').which('cat')",
    )
    texts(reader.project)
    (tmp_path / "deeper").mkdir()
    top = reader.top.rename(tmp_path / "deeper/moved")
    monkeypatch.syspath_prepend(top / "site")
    monkeypatch.syspath_prepend(top / "modules")
    moved = Project(top / "project")
    moved.recipe = reader.project.recipe
    assert is_up_to_date(moved)


def test_what_it_writes_and_what_a_library_reads_for_itself_are_no_inputs(project, tmp_path_factory, monkeypatch):
    site, home = tmp_path_factory.mktemp("site"), tmp_path_factory.mktemp("home")
    put(home / "state", "1")
    library = f"import os\ndef use(): open({str(home / 'state')!r}).read(), os.getenv('LEVEL')"
    install_wordlib(site, 1, library)
    monkeypatch.syspath_prepend(site)
    code = """
    import json, sqlite3, tempfile, wordlib
    HERE = Path(__file__).parent
    LOG = HERE / "others.txt"
    def other(record): LOG.open("a").write("of another source")
    def clean(record):
        note(list(HERE.iterdir()) and wordlib.use())
        seen = json.loads((HERE / "seen.json").read_text()) if (HERE / "seen.json").exists() else []
        (HERE / "seen.json").write_text(json.dumps([*seen, record["text"]]))
        sqlite3.connect(HERE / "log.db").executescript("create table if not exists t (a); insert into t values (1)")
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "a").write_text(record["text"])
            return {"text": Path(folder, "a").read_text(), "unused": record.get("output")}
    """
    source(project, ["a"], code)
    put(project.folder / "output/checkpoint", "1")
    put(project.folder / "others.txt", "1")
    assert (texts(project), project.warnings) == (["a$"], [])
    for path in (
        home / "state",
        *(project.folder / name for name in ("seen.json", "log.db", "output/checkpoint", "others.txt")),
    ):
        path.write_text("2")
    calls(project)
    monkeypatch.setenv("LEVEL", "2")
    assert is_up_to_date(project)


def test_two_projects_that_share_a_store_and_their_code_keep_their_own_results(tmp_path):
    code = """
    BLOCKED = (Path(__file__).parent / "blocked.txt").read_text()
    def clean(record):
        note(record["text"])
        return None if record["text"] in BLOCKED else record
    """
    projects = {name: Project(tmp_path / name) for name in ("one", "two", "three")}
    for (name, project), blocked, kept in zip(projects.items(), "aba", "bab", strict=True):
        source(project, ["a", "b"], code)
        project.recipe |= {"name": name, "store": "../store"}
        put(project.folder / "blocked.txt", blocked)
        assert texts(project) == [f"{kept}$"]
    assert [calls(project) for project in projects.values()] == [["a", "b"], ["a", "b"], []]
    assert all(map(is_up_to_date, projects.values()))


@pytest.mark.slow
def test_a_list_that_is_read_once_counts_for_every_file_and_only_other_records_are_tokenized(project):
    code = """
    from functools import cache
    @cache
    def blocked(): return (Path(__file__).parent / ("blocked" + ".txt")).read_text()
    def clean(record): return note(record["text"]) or (None if record["text"] in blocked() else record)
    """
    source(project, ["a", "b"], code)
    project.write("web/1.jsonl", ["c", "d"])
    for blocked, rows, called, tokenized in (("a", "bcd", 4, 2), ("ad", "bc", 4, 1), ("a", "bcd", 0, 0)):
        put(project.folder / "blocked.txt", blocked)
        assert texts(project) == [f"{row}$" for row in rows]
        assert (len(calls(project)), project.built) == (called, tokenized)
    project.write("web/2.jsonl", ["e"])
    assert (len(texts(project)), calls(project)) == (4, ["e"])


@pytest.mark.slow
def test_the_value_of_a_variable_is_not_stored_even_where_it_is_a_path(project, monkeypatch, tmp_path_factory):
    words = tmp_path_factory.mktemp("elsewhere") / "hunter2" / "w.txt"
    put(words, "a")
    monkeypatch.setenv("WORDS", str(words.parent))
    source(project, ["x"], "import os\ndef clean(r): return {'text': open(os.environ['WORDS'] + '/w.txt').read()}")
    assert texts(project) == ["a$"]
    assert not any(b"hunter2" in data for data, _ in snapshot(project.store).values())
    put(words, "b")
    assert planned(project)["web.records"].reasons == ["${WORDS}/w.txt changed"]


@pytest.mark.slow
def test_an_edit_during_the_build_stops_it_and_the_next_one_is_right(project):
    code = """
    import subprocess
    WORD = (Path(__file__).parent / "word.txt").read_text()
    def clean(record):
        subprocess.run("printf new > word.txt", shell=True, cwd=Path(__file__).parent)
        return {"text": WORD}
    """
    source(project, ["x"], code)
    put(project.folder / "word.txt", "old")
    with pytest.raises(RecipeError, match=r"word\.txt changed during the build"):
        texts(project)
    assert texts(project) == ["new$"]


@pytest.mark.slow
def test_the_blocks_of_a_build_that_stopped_are_kept_only_while_their_inputs_hold(project):
    code = """
    WORD = (Path(__file__).parent / "word.txt").read_text()
    def clean(record):
        if record["text"] == "last" and WORD == "old":
            raise MemoryError
        return {"text": WORD}
    """
    source(project, ["x" * 300, "y" * 300, "last"], code)
    put(project.folder / "word.txt", "old")
    with pytest.raises(RecipeError, match="MemoryError"):
        project.build(sizes=TINY)
    assert list(project.store.glob("_pretok_records/*/*/*.arrow"))
    put(project.folder / "word.txt", "new")
    assert texts(project) == ["new$"] * 3


@pytest.mark.slow
def test_workers_agree_on_one_list_and_a_local_package_in_two_files_gives_no_warning(project):
    write(
        project, "tools/__init__.py", "from pathlib import Path\nEND = open(Path(__file__).parent / 'end').read()", ""
    )
    put(project.folder / "tools/end", "!")
    write(project, "second.py", "import tools\ndef mark(record): return {'text': record['text'][0] + tools.END}")
    code = "def clean(record): return note(1) or record"
    source(project, ["a" * 2**19] * 8, code, transform=["clean.py:clean", "second.py:mark"])
    project.recipe["executor"] = {"workers": 2}
    assert (texts(project), project.warnings) == (["a!$"] * 8, [])
    assert is_up_to_date(project)
    put(project.folder / "tools/end", "?")
    assert texts(project) == ["a?$"] * 8


def test_a_listed_path_must_be_there(project):
    source(project, ["a"], "def clean(record): return record", transform_files="list")
    with pytest.raises(RecipeError, match=r"The transform of 'web': there is no file at .*/list\. Paths in"):
        project.build()


@pytest.mark.slow
def test_settings_that_a_library_puts_into_the_environment_count_by_their_file(project):
    code = "import os, dotenv\ndotenv.load_dotenv()\ndef clean(r): return {'text': open(os.environ['LIST']).read()}"
    source(project, ["x"], code)
    for letter in "ab":
        put(project.folder / f"{letter}.txt", letter)
        put(project.folder / ".env", f"LIST={project.folder / letter}.txt")
        assert texts(project) == [f"{letter}$"]
        assert is_up_to_date(project)


@pytest.mark.cluster
def test_a_dask_worker_reads_again_what_has_changed_and_must_have_the_builds_variables(project, tmp_path, monkeypatch):
    code = """
    import os, sys
    sys.path.insert(0, str(Path(__file__).parent / "more"))
    import helper
    WORD = (Path(__file__).parent / "word.txt").read_text()
    def clean(record): return {"text": WORD + helper.WORD + os.environ.get("END", "")}
    """
    source(project, ["x"], code)
    with DaskCluster(tmp_path / "dask") as dask:
        project.recipe["executor"] = {"dask": dask.address}
        dask.add_workers(1, threads=2)
        for word, helpers in ("aa", "ba", "bb"):
            put(project.folder / "word.txt", word)
            put(project.folder / "more/helper.py", f"WORD = {helpers!r}")
            assert (texts(project), project.warnings) == ([f"{word}{helpers}$"], [])
            assert is_up_to_date(project)
        monkeypatch.setenv("END", "!")
        with pytest.raises(RecipeError, match=r"the variable END .* is not the same here as on a Dask worker"):
            texts(project)


@pytest.mark.slow
def test_a_named_file_that_another_program_writes_leaves_nothing_to_do(project):
    code = """
    import subprocess
    def clean(record):
        subprocess.run(["tee", "-a", "tally.txt"], input=b"1", capture_output=True, cwd=Path(__file__).parent)
        return record
    """
    source(project, ["a"], code)
    put(project.folder / "tally.txt", "")
    assert texts(project) == ["a$"]
    assert ["tally.txt changed as it ran" in warning for warning in project.warnings] == [True]
    assert is_up_to_date(project)


@pytest.mark.slow
def test_with_a_file_for_each_record_a_list_holds_only_its_own(project):
    source(project, [], "def clean(r): return {'text': (Path(__file__).parent / r['text']).read_text()}")
    for part in "01":
        names = [f"pages/{part}-{number}" for number in range(1100)]
        project.write(f"web/{part}.jsonl", names)
        for name in names:
            put(project.folder / name, "a")
    project.build()
    for part in "01":
        put(project.folder / f"pages/{part}-7", "b")
        assert [entry.name for entry in planned(project)["web.records"].to_transform] == [f"web/{part}.jsonl"]
        put(project.folder / f"pages/{part}-7", "a")


@pytest.mark.slow
@pytest.mark.skipif(not os.access("/dev/shm", os.W_OK), reason="there is no /dev/shm")
def test_a_file_in_shared_memory_counts_like_any_other():
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        project = Project(folder)
        source(project, ["x"], "def clean(r): return {'text': (Path(__file__).parent / 'word.txt').read_text()}")
        for word in "ab":
            put(project.folder / "word.txt", word)
            assert texts(project) == [f"{word}$"]
