"""What a build costs before its first token, and on each further one, with Llama 3's vocabulary."""

import json
import sys
from dataclasses import replace
from pathlib import Path

from benchmarks import agreement
from benchmarks.bench import Bench, heading, row
from benchmarks.measuring import Cost, measure, median
from tests.tokenizing.real_vocabularies import real_vocabulary


def llama3(bench: Bench) -> None:
    """The two sides run in turns. One more build gives the memory and the ids."""
    tokenizer, files, timed = real_vocabulary("llama3"), bench.corpus, bench.timed_once
    if len(files) < 3:
        sys.exit("The suite llama3 needs a corpus of at least three files.")
    rounds = []
    for _ in range(bench.repeats):
        costs = []
        for some in (files[:2], files):
            built = timed.build(some, tokenizer=tokenizer)
            script, out = timed.plain_script(some, Path(tokenizer))
            costs += [built.cost, script]
        rounds.append(costs)
    ours_on_two, theirs_on_two, ours, theirs = map(median, zip(*rounds, strict=True))
    built = replace(bench, repeats=1).build(files, tokenizer=tokenizer)
    built.require_same(files, "the script", agreement.of_plain_script(out))

    store, uses = built.shards()
    size, tokens = agreement.record_bytes(store, uses), sum(use.tokens for use in uses)
    heading(f"Llama 3's vocabulary: {len(files)} files, {size / 1e6:,.0f} MB of JSON Lines, {tokens:,} tokens")
    engines = " and the ".join(sorted({use.engine for use in uses}))
    ratio = f"{ours.seconds / theirs.seconds:.2f} times the script's {theirs.seconds:.1f} s, on the {engines} engine"
    row("pretok, to shards", replace(ours, megabytes=built.cost.megabytes), ratio)
    further, their_further = ours.seconds - ours_on_two.seconds, theirs.seconds - theirs_on_two.seconds
    ratio = f"{further / their_further:.2f} times the script's {their_further:.1f} s"
    row("Less the time of two files", replace(built.cost, seconds=further), ratio)


def one_line(bench: Bench) -> None:
    """The two sides run in turns. One more build gives the memory."""
    (file := bench.scratch / "line.jsonl").write_text('{"text": "The first line."}\n')
    recipe = bench.timed_once.build([file], tokenizer=real_vocabulary("llama3")).recipe

    def edited(bench: Bench, number: int) -> Cost:
        file.write_text(json.dumps({"text": f"The line after edit {number}."}) + "\n")
        if json.loads((cost := bench.build_again(recipe)).stdout)["shards_built"] != 1:
            sys.exit("The edited line was not tokenized.")
        return cost

    rounds = [
        (edited(bench.timed_once, number), measure(sys.executable, "-c", "import dagster", memory=False))
        for number in range(bench.repeats)
    ]
    ours, importing = map(median, zip(*rounds, strict=True))
    heading("A project of one line, with Llama 3's vocabulary")
    ratio = f"{ours.seconds / importing.seconds:.1f} times the {importing.seconds:.2f} s of `import dagster`"
    row("After the line changes", replace(ours, megabytes=edited(bench, bench.repeats).megabytes), ratio)
