"""Runs in torchtitan's venv. Takes two microbatches from the manual's loader on 2 ranks, and the rest on 1."""

import json
import sys
from itertools import islice
from pathlib import Path

import torch.distributed.checkpoint as checkpoint
import torch.distributed.pipelining as pipelining

# torchtitan's data package imports its models, which name these two of a nightly PyTorch. No loader calls them.
pipelining.analyze_pipeline_activation_liveness = pipelining.PipelineStageInfo = object

job = json.loads((path := Path(sys.argv[1])).read_text())
exec(job["program"], documented := {"__name__": "__main__"})


def loader(rank, ranks):
    sizes = {"max_context_length": job["length"], "num_tokens_per_microbatch": 2 * job["length"]}
    config = documented["Loader"].Config(folder=job["folder"])
    return config.build(dp_world_size=ranks, dp_rank=rank, tokenizer=None, **sizes)


first, second, resumed = loader(0, 2), loader(1, 2), loader(0, 1)
batches = [batch for pair in islice(zip(first, second, strict=True), 2) for batch in pair]
checkpoint.save({"dataloader": first}, checkpoint_id=path.with_name("checkpoint"), no_dist=True)
checkpoint.load({"dataloader": resumed}, checkpoint_id=path.with_name("checkpoint"), no_dist=True)
batches += resumed
loaded = {
    name: [id_ for one in batches for id_ in getattr(one, name).tolist()] for name in ("input", "labels", "positions")
}
path.with_name("loaded.json").write_text(json.dumps(loaded))
