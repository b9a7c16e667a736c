"""Dagster's webserver and daemon, for one recipe, on this machine."""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
import traceback
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import dagster as dg
import filelock
import psutil

from pretok_dagster.core.errors import BuildError
from pretok_dagster.orchestration.definitions import standalone_definitions
from pretok_dagster.orchestration.home import dagster_home, open_instance
from pretok_dagster.orchestration.liveness import fail_dead_runs, fail_unstarted_runs
from pretok_dagster.orchestration.server import process_tree
from pretok_dagster.orchestration.server.following import Follower
from pretok_dagster.recipe.model import Recipe

_HOST = "127.0.0.1"
_CODE_LOCATION = "pretok_dagster.definitions"
_WATCHDOG_LOCK = "pretok.watchdog"
_RELOAD_SECONDS = 300
_PAUSE_AFTER_A_FAULT_SECONDS = 30


def serve(recipe: Recipe, port: int, on_ready: Callable[[str], None]) -> None:
    """Until SIGINT, SIGTERM or SIGHUP, which also end the runs that were launched from the UI."""
    # A fault here is a plain message. In the code server it would be a traceback behind a link.
    standalone_definitions(recipe)
    url = f"http://{_HOST}:{port}"
    with open_instance(recipe) as instance, _only_server(recipe, url):
        _require_free(port)
        _fail_abandoned_runs(instance)
        follower = Follower(instance, recipe, partial(_reload, url))
        stops = _stop_signals()
        # Listing files may take long, and must not delay a stop.
        following = threading.Thread(target=_follow, args=(follower, stops), daemon=True)
        with _dagster(recipe, port) as (server, tree):
            is_ready = False
            while not stops and server.poll() is None:
                tree.update()
                fail_dead_runs(instance)
                if not is_ready and _answers(port):
                    is_ready = True
                    following.start()
                    on_ready(url)
                time.sleep(1 if is_ready else 0.2)
        _fail_abandoned_runs(instance)
    if not stops:
        raise BuildError("Dagster stopped by itself. Its messages above say why.")


def _follow(follower: Follower, stops: list[int]) -> None:
    while not stops:
        try:
            follower.follow()
        except Exception:  # noqa: BLE001 - a full disk or a locked database may pass, and the UI must follow again then
            traceback.print_exc()
            time.sleep(_PAUSE_AFTER_A_FAULT_SECONDS)
        time.sleep(1)


def _reload(url: str) -> None:
    """As the button does. It answers once the recipe has loaded, or has failed to."""
    query = f'mutation {{ reloadRepositoryLocation(repositoryLocationName: "{_CODE_LOCATION}") {{ __typename }} }}'
    body = json.dumps({"query": query}).encode()
    request = urllib.request.Request(f"{url}/graphql", body, {"Content-Type": "application/json"})
    urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=_RELOAD_SECONDS).close()


@contextmanager
def _only_server(recipe: Recipe, url: str) -> Iterator[None]:
    """Two daemons on one history would each launch every run."""
    home = dagster_home(recipe)
    lock, note = filelock.FileLock(home / "pretok.serving"), home / "pretok.served"
    try:
        lock.acquire(timeout=1)
    except filelock.Timeout:
        raise BuildError(
            f"`pretok ui` is already running {note.read_text()}. Use that one, or stop it first."
        ) from None
    try:
        note.write_text(f"at {url}, for {recipe.path}, as process {os.getpid()}")
        # One that was killed may have left a watchdog, which is still ending its Dagster.
        with filelock.FileLock(home / _WATCHDOG_LOCK):
            pass
        yield
    finally:
        lock.release()


def _stop_signals() -> list[int]:
    """A list that gets each of them as it comes."""
    stops: list[int] = []
    numbers = [signal.SIGINT, signal.SIGTERM]
    # Windows has no SIGHUP, and `nohup` has asked to ignore it.
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        numbers.append(signal.SIGHUP)
    for number in numbers:
        signal.signal(number, lambda number, _: stops.append(number))
    return stops


def _fail_abandoned_runs(instance: dg.DagsterInstance) -> None:
    fail_dead_runs(instance)
    fail_unstarted_runs(instance, _CODE_LOCATION)


@contextmanager
def _dagster(recipe: Recipe, port: int) -> Iterator[tuple[psutil.Popen, process_tree.ProcessTree]]:
    """Dagster, and a watchdog that ends it should this process be killed."""
    command = [sys.executable, "-m", "dagster", "dev", "--module-name", _CODE_LOCATION]
    command += ["--host", _HOST, "--port", str(port), "--log-level", "warning", "--code-server-log-level", "warning"]
    environment = {
        # Dagster would advise its other command line, which needs a project of its own layout.
        "PYTHONWARNINGS": "ignore:Function `dev_command`",
        **os.environ,
        "DAGSTER_HOME": str(dagster_home(recipe)),
        "DAGSTER_DISABLE_TELEMETRY": "1",
        "PRETOK_RECIPE": str(recipe.path),
    }
    server = psutil.Popen(command, env=environment, stdin=subprocess.DEVNULL, stdout=sys.stderr)
    tree = process_tree.ProcessTree(server)
    lock = dagster_home(recipe) / _WATCHDOG_LOCK
    watchdog = [sys.executable, "-m", process_tree.__name__, str(server.pid), str(lock)]
    with subprocess.Popen(watchdog, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, start_new_session=True):
        try:
            yield server, tree
        finally:
            tree.end()


def _require_free(port: int) -> None:
    try:
        socket.create_server((_HOST, port)).close()
    except OSError as error:
        reason = os.strerror(error.errno or 0)
        raise BuildError(f"Cannot listen on {_HOST}:{port}: {reason}. Choose another port with --port.") from None


def _answers(port: int) -> bool:
    with socket.socket() as client:
        return client.connect_ex((_HOST, port)) == 0
