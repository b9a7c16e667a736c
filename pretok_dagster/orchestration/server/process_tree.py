"""Ending Dagster with everything that it started. Run as a program, this does so once its standard input closes."""

import signal
import sys
import threading
from contextlib import suppress

import filelock
import psutil

_GRACE_SECONDS = 10


class ProcessTree:
    """Members are remembered as they come, since a process whose parent has died is nobody's child."""

    def __init__(self, root: psutil.Process) -> None:
        self._root = root
        self._members = {root}

    def update(self) -> None:
        self._members = {process for process in self._members if _is_alive(process)}
        with suppress(psutil.NoSuchProcess):
            self._members.update(self._root.children(recursive=True))

    def end(self) -> None:
        """Dagster stops its services when it is asked to, but lets runs go on."""
        self.update()
        with suppress(psutil.NoSuchProcess):
            self._root.send_signal(signal.SIGINT)
        psutil.wait_procs([self._root], _GRACE_SECONDS)
        for end in (psutil.Process.terminate, psutil.Process.kill):
            # A run may have started workers since the root ended.
            for process in list(self._members):
                with suppress(psutil.NoSuchProcess):
                    self._members.update(process.children(recursive=True))
            self.update()
            for process in self._members:
                with suppress(psutil.NoSuchProcess):
                    end(process)
            psutil.wait_procs(self._members, _GRACE_SECONDS / 2)


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def _watch(pid: int, lock: str) -> None:
    """The pipe closes even if `pretok ui` is killed. The next `pretok ui` waits for `lock`."""
    reader = threading.Thread(target=sys.stdin.read, daemon=True)
    reader.start()
    with filelock.FileLock(lock), suppress(psutil.NoSuchProcess):
        tree = ProcessTree(psutil.Process(pid))
        while reader.is_alive():
            tree.update()
            reader.join(1)
        tree.end()


if __name__ == "__main__":
    _watch(int(sys.argv[1]), sys.argv[2])
