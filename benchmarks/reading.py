"""One way to read a mixture, in a process of its own: `reading.py WAY FOLDER`. Prints its figures as JSON.

Imports are not timed. Each whole pass adds up the ids, so that the suite can tell that all read the same tokens.
"""

import json
import sys
import time
from collections.abc import Iterable, Iterator
from types import ModuleType

import numpy as np
import pyarrow.compute as pc

from pretok_dagster import open_output
from pretok_dagster.io.folder import Folder

BATCH, RANKS = 8, 64


def batches(folder: str) -> Iterator[np.ndarray]:
    for table in open_output(folder).batches(BATCH):
        if len(table) == BATCH:
            yield pc.list_flatten(table["input_ids"]).to_numpy()


def stream(folder: str, **place: int) -> Iterator[np.ndarray]:
    return (batch["input_ids"] for batch in open_output(folder).stream(**{"batch_size": BATCH, **place}))


def mosaic(folder: str) -> Iterator[np.ndarray]:
    dataset = sys.modules["streaming"].StreamingDataset(local=folder, split="train", batch_size=BATCH)
    for samples in zip(*[iter(dataset)] * BATCH, strict=False):
        yield np.stack([sample["tokens"] for sample in samples])


def whole_pass(arrays: Iterable[np.ndarray]) -> dict[str, float]:
    started, spent, tokens, total = time.perf_counter(), time.process_time(), 0, 0
    for ids in arrays:
        tokens, total = tokens + ids.size, total + int(ids.sum())
    seconds, cpu_seconds = time.perf_counter() - started, time.process_time() - spent
    return {"seconds": seconds, "cpu_seconds": cpu_seconds, "tokens": tokens, "sum": total}


def starts(folder: str) -> dict[str, float]:
    """The median seconds from opening to the first batch, at the first step and at the last."""

    def start(step: int) -> float:
        started = time.perf_counter()
        next(stream(folder, step=step))
        seconds = time.perf_counter() - started
        time.sleep(0.1)  # Until the thread that reads ahead has ended.
        return seconds

    steps = {"first": 0, "last": len(open_output(folder)) // BATCH - 1}
    return {name: float(np.median([start(step) for _ in range(9)])) for name, step in steps.items()}


def one_of_many(folder: str) -> dict[str, float]:
    sizes, read = [], Folder.read

    def counted(*arguments: object) -> bytes:
        sizes.append(len(data := read(*arguments)))
        return data

    arrays = stream(folder, batch_size=BATCH * RANKS, rank=RANKS // 2, world_size=RANKS)
    Folder.read = counted
    steps = len(open_output(folder)) // (BATCH * RANKS)
    sizes.clear()
    return whole_pass(arrays) | {"steps": steps, "requests": len(sizes), "bytes": sum(sizes)}


if __name__ == "__main__":
    way, path = sys.argv[1:]
    if way == "mosaic":
        # Its sample datasets of images import torchvision, whose wheel does not load beside a CPU build of torch.
        sys.modules["streaming.vision"] = ModuleType("streaming.vision")
        import streaming  # noqa: F401
    elif way == "batches":
        import pandas  # noqa: F401 - Arrow's `to_numpy` would import it on the clock
    passes = {"batches": batches, "stream": stream, "mosaic": mosaic}
    others = {"starts": starts, "one_of_many": one_of_many}
    print(json.dumps(whole_pass(passes[way](path)) if way in passes else others[way](path)))
