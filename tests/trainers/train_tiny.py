"""Trains a tiny model under `torchrun`: `train_tiny.py RECIPE FOLDER DIE_AT`. It saves every third step."""

import json
import os
import signal
import sys
from pathlib import Path

import torch
import torch.distributed as dist

from pretok_dagster import open_output

recipe, folder, die_at = sys.argv[1], Path(sys.argv[2]), int(sys.argv[3])
dist.init_process_group("gloo")
rank, ranks = dist.get_rank(), dist.get_world_size()
folder.mkdir(exist_ok=True)

torch.manual_seed(0)
layers = torch.nn.Sequential(torch.nn.Embedding(260, 16), torch.nn.Tanh(), torch.nn.Linear(16, 260))
model = torch.nn.parallel.DistributedDataParallel(layers)
optimizer = torch.optim.SGD(model.parameters(), lr=1, momentum=0.9)
saved = {"version": None, "step": 0}
if (checkpoint := folder / "checkpoint.pt").exists():
    saved = torch.load(checkpoint)
    model.load_state_dict(saved["model"])
    optimizer.load_state_dict(saved["optimizer"])

output = open_output(recipe, "mix", version=saved["version"])
stream = output.stream(batch_size=8, rank=rank, world_size=ranks, step=saved["step"])
for step, batch in enumerate(stream, saved["step"]):
    if step == die_at and rank == 0:
        os.kill(os.getpid(), signal.SIGKILL)
    ids, labels = torch.from_numpy(batch["input_ids"]), torch.from_numpy(batch["labels"])
    loss = torch.nn.functional.cross_entropy(model(ids[:, :-1]).transpose(1, 2), labels[:, 1:])
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()

    dist.all_reduce(total := loss.detach())
    dist.all_gather(shares := [torch.empty_like(ids) for _ in range(ranks)], ids)
    if rank == 0:
        with (folder / "log.jsonl").open("a") as log:
            print(
                json.dumps({"step": step, "rows": torch.cat(shares).tolist(), "loss": total.item() / ranks}), file=log
            )
        if step % 3 == 2:
            state = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
            torch.save({**state, "version": output.version, "step": step + 1}, checkpoint)
dist.destroy_process_group()
