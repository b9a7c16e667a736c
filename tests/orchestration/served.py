"""A real `pretok ui`, with its daemon, and what its GraphQL says."""

import json
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager, suppress

import psutil

from tests.orchestration.api import FINISHED, Api


def wait_for(condition, seconds=300, pause=0.5):
    deadline = time.monotonic() + seconds
    while not (outcome := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(pause)
    return outcome


def running(processes):
    alive = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                alive.append(process)
    return alive


def make_endless(project):
    """A template so slow, over so many records, that no run ends by itself."""
    slow = "{% for a in range(99999) %}{% endfor %}{{ q }}" * 20
    records = [{"q": f"{number} " + "x" * 20, "completion": "a"} for number in range(50_000)]
    project.source("pairs", records, "prompt_completion", prompt_template=slow)
    project.save()


def busy_workers(ancestor, project):
    """Waits for those of `make_endless`. They may start before the run does, and the tokenizer loads in one too."""

    def workers():
        with suppress(psutil.NoSuchProcess):
            return [child for child in ancestor.children(recursive=True) if "LokyProcess" in " ".join(child.cmdline())]

    for output in ("tokenizer", "pairs.raw"):
        wait_for((project.store / "pretok" / output / "current.json").exists)
    return wait_for(workers)


class Served(Api):
    def __init__(self, process, url):
        self.process = process
        self.url = url

    def ask(self, query, **variables):
        body = json.dumps({"query": query, "variables": variables}).encode()
        request = urllib.request.Request(f"{self.url}/graphql", body, {"Content-Type": "application/json"})
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
            (answer,) = json.load(response)["data"].values()
        return answer

    def finished_run(self, number):
        def finished():
            return next((run for run in self.runs()[number:][:1] if run["status"] in FINISHED), None)

        return wait_for(finished)

    def finished_backfill(self, number):
        """Its status."""

        def finished():
            statuses = [backfill["status"] for backfill in self.backfills()[number:][:1]]
            return next((status for status in statuses if status != "REQUESTED"), None)

        return wait_for(finished)

    def loaded_at(self):
        return self._location("updatedTimestamp")["updatedTimestamp"]

    def load_error(self):
        found = self._location("locationOrLoadError { ... on PythonError { message causes { message } } }")
        error = found["locationOrLoadError"]
        return error and "".join(one["message"] for one in (error, *error["causes"]))

    def _location(self, fields):
        query = f"{{ workspaceOrError {{ ... on Workspace {{ locationEntries {{ {fields} }} }} }} }}"
        return self.ask(query)["locationEntries"][0]


@contextmanager
def serving(recipe, exit_code=0):
    """Leaving it checks that SIGTERM, if the test sent no signal itself, ends every process."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "pretok_dagster", "ui", "-r", str(recipe), "--port", str(port)]
    with psutil.Popen(command, stdout=subprocess.PIPE, text=True, start_new_session=True) as process:
        try:
            url = f"http://127.0.0.1:{port}"
            assert url in process.stdout.readline()
            yield Served(process, url)
        finally:
            family = process.children(recursive=True) if process.poll() is None else []
            if process.poll() is None:
                process.terminate()
            process.wait(120)
    assert (process.returncode, running(family)) == (exit_code, [])
