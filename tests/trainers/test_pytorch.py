"""Outputs and streams in PyTorch's `DataLoader`, and a real run under `torchrun` that is killed and resumed."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from pretok_dagster import open_output

pytestmark = [pytest.mark.trainers, pytest.mark.filterwarnings("ignore:This DataLoader will create")]

# torchrun's own store would listen on every interface, so it is handed a socket on loopback.
_TORCHRUN = """
import functools, socket, sys
from torch.distributed import run
from torch.distributed.elastic.rendezvous import static_tcp_rendezvous as static

host, port = (listener := socket.create_server(("127.0.0.1", 0))).getsockname()
static.TCPStore = functools.partial(static.TCPStore, master_listen_fd=listener.detach())
addresses = [f"--master-addr={host}", f"--master-port={port}", f"--local-addr={host}"]
run.main(["--rdzv-backend=static", *addresses, *sys.argv[1:]])
"""


@pytest.fixture
def rows(project):
    project.source("web", [f"{number:03} {'ab' * (number % 7)}" for number in range(80)])
    return [row["input_ids"] for row in project.mix("web", layout="concat", sequence_len=10)]


@pytest.mark.parametrize(("workers", "start"), [(0, None), (1, "fork"), (3, "fork"), (2, "spawn")])
def test_any_number_of_workers_gives_the_same_steps(project, rows, workers, start):
    import torch

    stream = open_output(project.manifest.path).stream(batch_size=6, rank=1, world_size=2, step=3)

    class Wrapped(torch.utils.data.IterableDataset):
        def __iter__(self):
            return iter(stream)

    for dataset in [stream] if start == "spawn" else [stream, Wrapped()]:
        loader = torch.utils.data.DataLoader(
            dataset, batch_size=None, num_workers=workers, multiprocessing_context=start
        )
        batches = [batch["input_ids"] for batch in loader]
        assert all(isinstance(batch, torch.Tensor) for batch in batches)
        assert [batch.tolist() for batch in batches] == [
            rows[6 * at + 3 : 6 * at + 6] for at in range(3, len(rows) // 6)
        ]


def test_a_distributed_sampler_draws_rows_that_stack(project, rows):
    from torch.utils.data import DataLoader, DistributedSampler

    output = open_output(project.manifest.path)
    for rank in range(2):
        sampler = DistributedSampler(output, num_replicas=2, rank=rank, drop_last=True)
        batches = DataLoader(output, batch_size=4, sampler=sampler, num_workers=2)
        assert [row for batch in batches for row in batch["input_ids"].tolist()] == [rows[at] for at in sampler]


def torchrun(project, folder, ranks, die_at=-1):
    """The exit code, and what the run has logged of each step. A later attempt at a step replaces an earlier one."""
    script = Path(__file__).with_name("train_tiny.py")
    result = subprocess.run(
        [sys.executable, "-c", _TORCHRUN, f"--nproc-per-node={ranks}", script, project.path, folder, str(die_at)],
        env={**os.environ, "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert (result.returncode == 0) == (die_at < 0), result.stderr[-5000:]
    return [json.loads(line) for line in (folder / "log.jsonl").read_text().splitlines()]


def test_a_run_that_is_killed_on_two_ranks_resumes_on_one_and_on_four(project, rows, tmp_path):
    steps = len(rows) // 8
    whole = torchrun(project, tmp_path / "whole", 2)
    assert [one["rows"] for one in whole] == [rows[8 * step : 8 * step + 8] for step in range(steps)]
    assert whole[-1]["loss"] < whole[0]["loss"] - 1

    assert [one["step"] for one in torchrun(project, tmp_path / "killed", 2, die_at=5)] == [0, 1, 2, 3, 4]
    project.mix("web", layout="concat", sequence_len=10, seed=1)  # The checkpoint names the version.
    for ranks in (1, 4):
        resumed = torchrun(project, shutil.copytree(tmp_path / "killed", tmp_path / f"on-{ranks}"), ranks)[5:]
        assert [(one["step"], one["rows"]) for one in resumed] == [(one["step"], one["rows"]) for one in whole[3:]]
        assert [one["loss"] for one in resumed] == pytest.approx([one["loss"] for one in whole[3:]], rel=1e-4)
