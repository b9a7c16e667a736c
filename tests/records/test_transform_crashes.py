"""A function that ends or blocks its process, through the command line."""

import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

from tests.records.transforming import source
from tests.storage.servers import wait_until

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("ending", "flags"), [("os._exit(0)", []), ("ctypes.string_at(0)", []), ("os._exit(0)", ["--limit", 9])]
)
def test_the_build_fails_and_names_the_function_and_the_file(project, ending, flags):
    source(
        project, ["a"], f"import ctypes, os\ndef clean(record): return {ending} if record['text'] == 'b' else record"
    )
    project.write("web/1.jsonl", ["b"])
    project.write("web/2.jsonl", ["c"])
    done = project.run("build", *flags)
    assert done.returncode == 1
    assert "clean.py:clean ended its process on web/1.jsonl, each time" in " ".join(done.stderr.split())


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux ends a process with its parent")
def test_a_worker_that_is_stuck_in_a_regular_expression_ends_with_the_build(project):
    code = "import os, re\ndef clean(record): note(os.getpid()), re.match('(a+)+$', 'a' * 99 + 'b')"
    source(project, ["a"], code)
    project.save()
    log = project.folder / "calls.txt"
    with subprocess.Popen([sys.executable, "-m", "pretok_dagster", "build"], cwd=project.folder) as build:
        try:
            wait_until(lambda: log.exists() and log.read_text())
            worker = psutil.Process(int(log.read_text()))
            begun = worker.cpu_times().user
            wait_until(lambda: worker.cpu_times().user > begun + 0.2)
        finally:
            build.kill()

    def has_ended():
        with suppress(psutil.NoSuchProcess):
            return worker.status() == psutil.STATUS_ZOMBIE
        return True

    try:
        wait_until(has_ended)
    finally:
        with suppress(psutil.NoSuchProcess):
            worker.kill()
