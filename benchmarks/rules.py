"""The quality rules, against datatrove's."""

import itertools
import json
import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from benchmarks import inputs
from benchmarks.bench import Bench, Build, heading, row
from pretok_dagster import load_recipe
from pretok_dagster.loading.lookup import find_output

_RULES = ("gopher", "c4", "fineweb")
_PEERS = {
    "datatrove_verdicts": "for the same three verdicts on each document",
    "datatrove_filters": "stopping at a document's first failure",
}
_CORES = len(os.sched_getaffinity(0))
_PEER_CHARS = 3_000_000 * _CORES
_LONG_CHARS = 20_000_000


def rules(bench: Bench) -> None:
    heading("The rules of Gopher, C4 and FineWeb")
    built = _build(bench, bench.corpus)
    lengths = list(map(len, _texts(bench.corpus)))
    kept = find_output(load_recipe(built.recipe), "mix").ledger.documents.out
    row("pretok, a whole build to an export", built.cost, f"{kept:,} of {len(lengths):,} documents pass")

    step = max(1, sum(lengths) // _PEER_CHARS)
    part = [{"text": text} for text in itertools.islice(_texts(bench.corpus), 0, None, step)]
    share = sum(lengths[::step]) / sum(lengths)
    # Dealt out by length, so that no core waits for another.
    part.sort(key=lambda record: len(record["text"]))
    dealt = [record for core in range(_CORES) for record in part[core::_CORES]]
    files = inputs.write_files(bench.scratch / "part", dealt, _CORES, -(-len(part) // _CORES))
    idle = inputs.write_files(bench.scratch / "idle", itertools.repeat({"text": "One line."}), _CORES, 1)
    start, _ = bench.peer("datatrove_verdicts", idle)
    for peer, work in _PEERS.items():
        cost, _ = bench.peer(peer, files)
        seconds = start.seconds + (cost.seconds - start.seconds) / share
        ratio = f"{seconds:,.0f} s for all, with one start: pretok is {seconds / built.cost.seconds:.0f} times as fast"
        row(f"datatrove on {share:.1%} of the text, {work}", cost, ratio)

    # With its lines numbered, none repeats, and so it reaches the rules that split words.
    lines = (f"{at} {' '.join(piece.split())}." for at, piece in enumerate(inputs.pieces(bench.corpus, 100)))
    long = "\n".join(itertools.islice(lines, _LONG_CHARS // 80))[:_LONG_CHARS]
    files = inputs.write_files(bench.scratch / "long", [{"text": long}], 1, 1)
    built = replace(bench, repeats=1).build(files, sources={"data": _source(files)})
    row(f"pretok, one document of {len(long) / 1e6:.0f} million characters", built.cost)


def _source(files: list[Path]) -> dict[str, object]:
    return {"kind": "text", "files": list(map(str, files)), "attributes": {name: name for name in _RULES}}


def _build(bench: Bench, files: list[Path]) -> Build:
    subset = {"source": "data", "where": dict.fromkeys(_RULES, "ok")}
    mixture = {"sources": ["clean"], "layout": "concat", "sequence_len": 2048, "exports": ["megatron"]}
    return bench.build(files, sources={"data": _source(files)}, subsets={"clean": subset}, mixtures={"mix": mixture})


def _texts(files: list[Path]) -> Iterator[str]:
    return (json.loads(line)["text"] for file in files for line in pa.input_stream(file).read().splitlines())
