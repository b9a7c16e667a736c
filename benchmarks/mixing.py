"""What follows the shards: a mixture, its export, many phases, and a large eval."""

import shutil
from dataclasses import replace
from typing import Any

import yaml

from benchmarks import inputs
from benchmarks.bench import Bench, heading, row
from benchmarks.measuring import Cost, median
from tests.tokenizing.real_vocabularies import real_vocabulary

_PACKED = {"sources": ["data"], "layout": "packed", "sequence_len": 4096}


def packed(bench: Bench) -> None:
    """Each round adds one step at a time to a new project. A last one gives the memory."""

    def one_round(bench: Bench) -> list[Cost]:
        shards = bench.build(bench.corpus, tokenizer=real_vocabulary("llama3"))
        recipe, costs = yaml.safe_load(shards.recipe.read_text()), [shards.cost]
        for mixture in (_PACKED, {**_PACKED, "exports": ["megatron"]}):
            shards.recipe.write_text(yaml.safe_dump(recipe | {"mixtures": {"mix": mixture}}))
            costs.append(bench.build_again(shards.recipe))
        costs.append(bench.build_again(shards.recipe))
        shutil.rmtree(shards.recipe.parent)
        return costs

    rounds = [one_round(bench.timed_once) for _ in range(bench.repeats)]
    peaks = one_round(replace(bench, repeats=1))
    shards, mixture, export, idle = (
        replace(median(costs), megabytes=peak.megabytes) for *costs, peak in zip(*rounds, peaks, strict=True)
    )
    heading("From shards to a `packed` mixture and an export, with Llama 3's vocabulary")
    row("Making the shards", shards)
    row("The mixture, with the default columns", mixture, f"{mixture.seconds / shards.seconds:.2f} times as long")
    share = (export.seconds - idle.seconds) / (shards.seconds - idle.seconds)
    row("Its `megatron` export", export, f"{share:.2f} times as long, each less a rerun")
    row("A rerun with nothing to do", idle)


def phases(bench: Bench) -> None:
    heading("Chained phases, with nothing to do")
    files, costs = inputs.write_files(bench.scratch / "texts", inputs.texts(bench.corpus, 200), 1, 2000), {}
    for count in (4, 40):
        mixtures: dict[str, Any] = {
            f"phase_{number:02}": {"sources": ["data"], "token_budget": 1000}
            | ({"after": f"phase_{number - 1:02}"} if number else {})
            for number in range(count)
        }
        recipe = bench.timed_once.build(files, mixtures=mixtures).recipe
        costs[count] = median(bench.build_again(recipe) for _ in range(bench.repeats))
        row(f"{count} phases", costs[count], f"{costs[count].seconds / costs[4].seconds:.1f} times as long as four")


def large_eval(bench: Bench, count: int = 20_000) -> None:
    heading("Decontamination of two files")
    [items] = inputs.write_files(bench.scratch / "eval", inputs.eval_items(count), 1, count)
    evals = {"quiz": {"kind": "prompt_completion", "files": str(items), "sequence_len": 512}}
    mixtures = {"mix": {**_PACKED, "decontaminate": "quiz"}}
    built = replace(bench, repeats=1).build(bench.corpus[:2], evals=evals, mixtures=mixtures)
    row(f"Against {count:,} items", built.cost)
