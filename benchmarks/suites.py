"""Each suite prints one table."""

import json
import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import cycle, islice
from math import ceil
from pathlib import Path

from benchmarks import agreement, inputs
from benchmarks.bench import GPT2, Bench, Build, heading, row
from benchmarks.crawl import crawl
from benchmarks.measuring import Cost, measure, median
from benchmarks.mixing import large_eval, packed, phases
from benchmarks.rules import rules
from benchmarks.selecting import percentile, threshold
from benchmarks.split_patterns import SPLIT_PATTERNS, with_split_pattern
from benchmarks.starting import llama3, one_line
from benchmarks.takedown import blocklist, find
from pretok_dagster import load_recipe
from pretok_dagster.loading.lookup import find_output
from tests.tokenizing.real_vocabularies import real_vocabulary

_CONCAT = {"sources": ["data"], "layout": "concat", "sequence_len": 2048, "columns": ["input_ids"]}
_MIXTURES = {"mix": {**_CONCAT, "exports": ["megatron"]}}
_TRAINERS = Path(__file__).parents[1] / ".venv-trainers/bin/python"
"""TRL needs torch, which would slow the imports of the other peers if their venv had it."""
_SLOW_PEER_BYTES = 64 * 2**20
"""Past this much compressed corpus, the slow peers get an eighth of its files."""


def _for_slow_peers(files: list[Path]) -> list[Path]:
    is_large = sum(file.stat().st_size for file in files) > _SLOW_PEER_BYTES
    return files[: max(2, len(files) // 8)] if is_large else files


def peers(bench: Bench) -> None:
    files = bench.corpus
    some = _for_slow_peers(files)
    shards = bench.build(files)
    store, uses = shards.shards(files)
    tokens, size = sum(use.tokens for use in uses), agreement.record_bytes(store, uses)
    scale = size / agreement.record_bytes(*shards.shards(some))
    heading(f"{len(files)} files, {size / 1e6:,.0f} MB of JSON Lines, {tokens:,} tokens")
    row("pretok, to shards", shards.cost)

    seconds = {}
    for peer, name, read in (
        ("datatrove", "datatrove", agreement.of_datatrove),
        ("datasets_map", "`datasets.map`", agreement.of_datasets),
    ):
        cost, out = bench.peer(peer, some)
        shards.require_same(some, peer, read(out))
        seconds[peer] = cost.seconds * scale
        share = f", on {len(some)} of the files" if some != files else ""
        row(name + share, cost, f"pretok is {seconds[peer] / shards.cost.seconds:.1f} times as fast")

    mixed = bench.build(files, mixtures=_MIXTURES).cost
    row(
        "pretok, to a mixture and an export",
        mixed,
        f"{seconds['datatrove'] / mixed.seconds:.1f} times as fast as datatrove",
    )


def mistral(bench: Bench) -> None:
    files = bench.corpus[: max(2, len(bench.corpus) // 4)]
    _against_script(bench, "Mistral's vocabulary", Path(real_vocabulary("mistral")), files)


def gpt2(bench: Bench) -> None:
    from transformers import AutoTokenizer

    AutoTokenizer.from_pretrained(GPT2).save_pretrained(folder := bench.scratch / "gpt2")
    ours = _against_script(bench, "GPT-2's vocabulary", folder, bench.corpus)
    bare = bench.median(lambda: bench.timed_once.peer("gigatoken", bench.corpus)[0])
    sampled, out = bench.peer("gigatoken_ids", bench.corpus)
    ours.require_same(bench.corpus, "gigatoken", agreement.of_plain_script(out))
    bare = replace(bare, megabytes=sampled.megabytes)
    row("Bare gigatoken, in memory", bare, f"pretok takes {ours.cost.seconds / bare.seconds:.2f} times as long")


def _against_script(bench: Bench, title: str, tokenizer: Path, files: list[Path]) -> Build:
    ours, theirs, out, spread = _in_turns(
        bench,
        lambda bench: bench.build(files, tokenizer=str(tokenizer)),
        lambda bench: bench.plain_script(files, tokenizer),
    )
    ours.require_same(files, "the script", agreement.of_plain_script(out))
    store, uses = ours.shards(files)
    size, tokens = agreement.record_bytes(store, uses), sum(use.tokens for use in uses)
    heading(f"{title}: {len(files)} files, {size / 1e6:,.0f} MB of JSON Lines, {tokens:,} tokens")
    row("pretok, to shards", ours.cost, f"on the {' and the '.join(sorted({use.engine for use in uses}))} engine")
    ratio = f"pretok takes {ours.cost.seconds / theirs.seconds:.2f} times as long; {spread}"
    row("A plain script on `tokenizers` 1.x", theirs, ratio)
    return ours


def _in_turns(
    bench: Bench, build: Callable[[Bench], Build], peer: Callable[[Bench], tuple[Cost, Path]]
) -> tuple[Build, Cost, Path, str]:
    """The build, the peer's cost and folder, and the spread. A last run of each gives its memory and its ids."""
    timed, once = bench.timed_once, replace(bench, repeats=1)
    ours, theirs = zip(*[(build(timed).cost, peer(timed)[0]) for _ in range(bench.repeats)], strict=True)
    built, (sampled, out) = build(once), peer(once)
    built = replace(built, cost=replace(median(ours), megabytes=built.cost.megabytes))
    return built, replace(median(theirs), megabytes=sampled.megabytes), out, _spread(ours, theirs)


def one_file(bench: Bench) -> None:
    heading("The corpus as one file")
    with (joined := bench.scratch / "all.jsonl.zst").open("wb") as frames:
        frames.writelines(file.read_bytes() for file in bench.corpus)
    once = replace(bench, repeats=1)
    peaks = [once.build([joined], executor={"workers": workers}).cost.megabytes for workers in (1, 2)]
    in_turns = [bench.timed_once.build([joined], executor={"workers": n}).cost for n in (1, 2) * bench.repeats]
    one, two = (replace(median(in_turns[n::2]), megabytes=peaks[n]) for n in (0, 1))
    row("1 worker", one)
    row("2 workers", two, f"{one.seconds / two.seconds:.2f} times as fast; {_spread(in_turns[::2], in_turns[1::2])}")


def _spread(these: Sequence[Cost], those: Sequence[Cost]) -> str:
    ratios = [this.seconds / that.seconds for this, that in zip(these, those, strict=True)]
    return f"single pairs gave {min(ratios):.2f} to {max(ratios):.2f}"


def _curated(bench: Bench, files: list[Path], mixture: dict[str, object]) -> Cost:
    [items] = inputs.write_files(bench.scratch / "eval", inputs.eval_items(1500), 1, 1500)
    evals = {"quiz": {"kind": "prompt_completion", "files": str(items), "sequence_len": 512}}
    return bench.build(
        files, evals=evals, mixtures={"mix": {**mixture, "dedup": "exact", "decontaminate": "quiz"}}
    ).cost


def curation(bench: Bench) -> None:
    heading("Deduplication, and decontamination against 1,500 items")
    plain = bench.build(bench.corpus, mixtures={"mix": _CONCAT}).cost
    row("A mixture", plain)
    curated = _curated(bench, bench.corpus, _CONCAT)
    row("With both", curated, f"{curated.seconds / plain.seconds:.2f} times as long")


def near(bench: Bench) -> None:
    files, mixture = bench.corpus, {**_CONCAT, "dedup": "near"}
    heading("Near duplicates")
    exact = bench.build(files, mixtures={"mix": {**mixture, "dedup": "exact"}}).cost
    row("A whole build with `dedup: exact`", exact)
    built = bench.build(files, mixtures={"mix": mixture})
    row("With `dedup: near`", built.cost, f"{built.cost.seconds / exact.seconds:.2f} times as long; {_dropped(built)}")

    some = _for_slow_peers(files)
    scale = agreement.record_bytes(*built.shards(files)) / agreement.record_bytes(*built.shards(some))
    cost, _ = bench.peer("datatrove_signatures", some)
    share = f", on {len(some)} of the files" if some != files else ""
    ratio = f"pretok's whole build is {cost.seconds * scale / built.cost.seconds:.1f} times as fast"
    row(f"datatrove's signatures alone{share}", cost, ratio)


def alike(bench: Bench) -> None:
    heading("Documents that are all alike, through `dedup: near`")
    files = inputs.write_files(bench.scratch / "alike", inputs.alike(bench.corpus), 8, 250_000)
    for millions in (1, 2):
        built = replace(bench, repeats=1).build(
            files[: 4 * millions], mixtures={"mix": {"sources": ["data"], "dedup": "near"}}
        )
        row(f"{millions} million", built.cost, _dropped(built))


def _dropped(built: Build) -> str:
    documents = find_output(load_recipe(built.recipe), "mix").ledger.documents
    return f"{documents.dropped['near_duplicate']:,} of {documents.taken_in:,} documents are near duplicates"


def short_documents(bench: Bench) -> None:
    heading("Documents of 60 characters, through `dedup: exact`, `validation`, the shuffle and `packed`")
    files = inputs.short_files(bench.scratch / "short", bench.corpus, 200, 250_000)
    mixture = {"sources": ["data"], "dedup": "exact", "validation": 0.01, "layout": "packed", "sequence_len": 2048}
    costs = {
        millions: (bench if millions == 2 else replace(bench, repeats=1))
        .build(files[: 4 * millions], mixtures={"mix": mixture})
        .cost
        for millions in (2, 20, 50)
    }
    for millions, cost in costs.items():
        longer = f"{cost.seconds / costs[2].seconds:.1f} times as long as 2 million; " if millions > 2 else ""
        row(f"{millions} million", cost, f"{longer}the coordinator takes {cost.first_share:.1%} of the processor time")


def small_files(bench: Bench) -> None:
    heading("Small files, of 10 documents each")
    start = bench.median(lambda: measure(sys.executable, "-c", "import dagster"))
    row("`import dagster`", start)
    folder = inputs.write_files(bench.scratch / "thousand", inputs.texts(bench.corpus, 1000), 1000, 10)[0].parent
    first = bench.build(folder, mixtures={"mix": {"sources": ["data"]}})
    row("1,000 files, the first build", first.cost, f"{first.cost.seconds / start.seconds:.1f} times the import")
    again = bench.median(lambda: bench.build_again(first.recipe))
    row("1,000 files, nothing to do", again, f"{again.seconds / start.seconds:.1f} times the import")

    folder = inputs.write_files(bench.scratch / "many", inputs.texts(bench.corpus, 100), 10_000, 10)[0].parent
    recipe = bench.scratch / "watch.yaml"
    recipe.write_text(
        f"{{tokenizer: {GPT2}, watch: true, settle: 0, sources: {{data: {{kind: text, files: {folder}}}}}}}"
    )
    process = measure(sys.executable, Path(__file__).with_name("sensor_tick.py"), recipe)
    tick = Cost(float(process.stdout), process.megabytes, "")
    row("10,000 files, a sensor's tick", tick, f"{tick.seconds / 60:.1%} of its time-out")


def many_sources(bench: Bench) -> None:
    heading("30 sources in one mixture")
    files = inputs.write_files(bench.scratch / "thirty", inputs.texts(bench.corpus, 1000), 30, 10)
    sources = {f"source_{number}": {"kind": "text", "files": str(file)} for number, file in enumerate(files)}
    first = replace(bench, repeats=1).build(files, sources=sources, mixtures={"mix": {"sources": list(sources)}})
    start = bench.median(lambda: measure(sys.executable, "-c", "import dagster"))
    row("`import dagster`", start)
    again = bench.median(lambda: bench.build_again(first.recipe))
    row("Nothing to do", again, f"{again.seconds / start.seconds:.1f} times the import")


def tree(bench: Bench, count: int = 50_000) -> None:
    heading(f"A tree of {count:,} source files, of 500 to 12,000 characters each")
    # The reader turns CRLF into LF, and would take a file with NUL for a binary one.
    plain = (re.sub("[\0\r\ufeff]", " ", piece) for piece in inputs.pieces(bench.corpus, 500))
    texts = ["".join(islice(plain, pieces)) for pieces in islice(cycle((1, 2, 3, 4, 6, 8, 12, 24)), count)]
    paths = inputs.source_tree(folder := bench.scratch / "tree", texts)
    files = inputs.write_files(bench.scratch / "four", ({"text": text} for text in texts), 4, ceil(count / 4))
    joined = bench.build(files)
    row("The same text in four JSON Lines files", joined.cost)
    expected = agreement.digest(agreement.of_pretok(*joined.shards()))

    built = bench.build(folder, format="text")
    store, before = built.shards()
    if agreement.digest(agreement.of_pretok(store, before)) != expected:
        sys.exit("The tree and the JSON Lines files made different documents.")
    row(
        "The tree",
        built.cost,
        f"{built.cost.seconds / joined.cost.seconds:.1f} times as long, in {len(before):,} shards",
    )
    row("Nothing to do", bench.median(lambda: bench.build_again(built.recipe)))

    # In the largest bundle, which is the worst case.
    largest = max(range(len(before)), key=lambda at: before[at].file_count)
    paths[sum(use.file_count for use in before[:largest])].write_text("edited")
    cost, known = bench.build_again(built.recipe), {use.key for use in before}
    again = sum(use.file_count for use in built.shards()[1] if use.key not in known)
    row("After one file changes", cost, f"{again:,} files, or {again / count:.2%}, are tokenized again")


def chats(bench: Bench) -> None:
    heading("100,000 chats, with SmolLM2")
    tokenizer = "HuggingFaceTB/SmolLM2-135M-Instruct"
    files = inputs.write_files(bench.scratch / "chats", inputs.chats(bench.corpus), 1, 100_000)
    ours, theirs, out, _ = _in_turns(
        bench,
        lambda bench: bench.build(files, kind="chat", tokenizer=tokenizer),
        lambda bench: bench.peer("datasets_chats", files, tokenizer),
    )
    ours.require_same(files, "datasets", agreement.of_datasets(out))
    row("pretok, with masks", ours.cost)
    row("`datasets.map`, ids alone", theirs, f"pretok is {theirs.seconds / ours.cost.seconds:.1f} times as fast")


def pairs(bench: Bench, count: int = 50_000) -> None:
    heading(f"{count:,} preference pairs, with SmolLM2")
    tokenizer = "HuggingFaceTB/SmolLM2-135M-Instruct"
    files = inputs.write_files(bench.scratch / "pairs", inputs.pairs(bench.corpus), 1, count)
    cost, out = replace(bench, peers=_TRAINERS).peer("trl_pairs", files, tokenizer)
    theirs = replace(cost, seconds=float((out / "seconds.txt").read_text()))
    row("TRL's `DPOTrainer`, without its imports", theirs)
    for work, exports in (("pretok, to a mixture", []), ("pretok, to a mixture and the `trl` export", ["trl"])):
        mixture = {"sources": ["data"], "sequence_len": 2048, "exports": exports}
        ours = bench.build(files, kind="preference", tokenizer=tokenizer, mixtures={"mix": mixture})
        ours.require_same(files, "TRL", agreement.of_trl(out))
        row(work, ours.cost, f"{ours.cost.seconds / theirs.seconds:.2f} of TRL's time")


def split_patterns(bench: Bench) -> None:
    from transformers import AutoTokenizer

    heading("GPT-2's vocabulary under other split patterns, to shards")
    backend, costs = AutoTokenizer.from_pretrained(GPT2).backend_tokenizer.to_str(), []
    for style in ("gpt2", *SPLIT_PATTERNS):
        (folder := bench.scratch / style).mkdir()
        (folder / "tokenizer.json").write_text(backend if style == "gpt2" else with_split_pattern(backend, style))
        (folder / "tokenizer_config.json").write_text('{"tokenizer_class": "TokenizersBackend"}')
        built = bench.build(bench.corpus, tokenizer={"name": str(folder), "eos_token": "<|endoftext|>"})
        costs.append(built.cost)
        engines = ", ".join({use.engine for use in built.shards(bench.corpus)[1]})
        row(style, built.cost, f"{built.cost.seconds / costs[0].seconds:.2f} times as long, on the {engines} engine")


def stream(bench: Bench, documents: int = 40_000) -> None:
    """Rows of 2,048 tokens, eight to a rank, with only `input_ids` and with the default columns."""
    files = inputs.write_files(bench.scratch / "texts", inputs.texts(bench.corpus, 3000), 4, documents // 4)
    every = {key: value for key, value in _CONCAT.items() if key != "columns"}
    mixtures = {"ids": {**_CONCAT, "exports": ["mds"]}, "default": {**every, "exports": ["mds"]}}
    recipe = load_recipe(replace(bench, repeats=1).build(files, mixtures=mixtures).recipe)

    def read(way: str, folder: str, python: Path | str = sys.executable) -> Cost:
        """Its seconds are those of the reading alone."""
        cost = measure(python, Path(__file__).with_name("reading.py"), way, folder)
        return replace(cost, seconds=json.loads(cost.stdout).get("seconds", 0))

    for name in mixtures:
        mixture, export = find_output(recipe, name), find_output(recipe, name, export="mds")
        heading(f"Reading {mixture.tokens:,} tokens in the columns {', '.join(mixture.columns)}")
        costs = {
            "`stream`": bench.median(partial(read, "stream", mixture.path)),
            "`batches`": bench.median(partial(read, "batches", mixture.path)),
            "`StreamingDataset`": read("mosaic", export.path, _TRAINERS),
        }
        figures = {work: json.loads(cost.stdout) for work, cost in costs.items()}
        if len({(one["tokens"], one["sum"]) for one in figures.values()}) != 1:
            sys.exit("The readers gave different tokens.")
        for work, its in figures.items():
            by_clock, by_cpu = (its[key] / figures["`stream`"][key] for key in ("seconds", "cpu_seconds"))
            ratio = f"; `stream` is {by_clock:.2f} times as fast, and {by_cpu:.2f} by processor time"
            rate = f"{its['tokens'] / its['seconds'] / 1e6:.0f}M tokens a second"
            row(work, costs[work], rate + ratio * (work != "`stream`"))
        starts = json.loads((cost := read("starts", mixture.path)).stdout)
        said = f"{starts['first'] * 1000:.0f} ms at the first step, {starts['last'] * 1000:.0f} ms at the last"
        row("To the first batch", replace(cost, seconds=starts["first"]), said)
        one = json.loads((cost := read("one_of_many", mixture.path)).stdout)
        size, requests, seconds = (one[key] / one["steps"] for key in ("bytes", "requests", "seconds"))
        said = f"for a step of 512 rows: {size / 1e6:.1f} MB, {requests:.1f} requests, {seconds * 1000:.0f} ms"
        row("One of 64 ranks", cost, said)


SUITES = {
    suite.__name__: suite
    for suite in (
        peers,
        mistral,
        llama3,
        one_line,
        packed,
        phases,
        large_eval,
        gpt2,
        one_file,
        curation,
        near,
        rules,
        alike,
        short_documents,
        small_files,
        tree,
        many_sources,
        chats,
        pairs,
        split_patterns,
        threshold,
        percentile,
        crawl,
        stream,
        find,
        blocklist,
    )
}
