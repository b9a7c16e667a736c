"""`pretok find` against tokenizing, and a long blocklist against a short one."""

import json
import random
import sys
from dataclasses import replace
from itertools import islice

from benchmarks import inputs
from benchmarks.bench import Bench, heading, row
from benchmarks.measuring import measure
from pretok_dagster import load_recipe
from pretok_dagster.loading.lookup import find_output


def _phrases(bench: Bench, count: int) -> list[str]:
    """Some that the corpus has, each in few records."""
    long_enough = (piece for piece in inputs.pieces(bench.corpus[:1], 120) if len(set(piece.split())) > 14)
    return list(islice(long_enough, 0, 50 * count, 50))


def find(bench: Bench) -> None:
    heading("`pretok find`, for a phrase")
    built = replace(bench, repeats=1).build(bench.corpus)
    row("A build, to shards", built.cost)
    command = sys.executable, "-m", "pretok_dagster", "find", "--json", "-r", built.recipe, "--", *_phrases(bench, 1)

    def timed(work: str) -> None:
        cost = measure(*command, memory=bench.memory)
        if not (records := [record for record in json.loads(cost.stdout)["records"] if record["stored"]]):
            sys.exit("The phrase was not found.")
        row(work, cost, f"{cost.seconds / built.cost.seconds:.2f} of the build's time; {len(records):,} found")

    timed("In the files and the store")
    built.recipe.write_text(built.recipe.read_text().replace(str(bench.corpus[0].parent), "gone"))
    timed("In the store alone, with the files gone")


def blocklist(bench: Bench) -> None:
    heading("A first build with a blocklist, to shards")
    dice, seconds = random.Random(0), []
    words = sorted({word for piece in islice(inputs.pieces(bench.corpus, 500), 5000) for word in piece.split()})
    words = [word for word in words if word.isalpha()]

    def entry(number: int) -> dict[str, str]:
        """Phrases of the corpus's own words begin to match everywhere, which is the slow case."""
        if number % 2:
            return {"text": f"{' '.join(dice.choices(words, k=3))} {number}"}
        return {"field": "url", "equals" if number % 4 else "domain": f"site-{number}.example.org"}

    for count in (10, 100_000):
        entries = [*({"text": phrase} for phrase in _phrases(bench, 5)), *map(entry, range(count - 5))]
        path = bench.scratch / f"entries-{count}.yaml"
        path.write_text("".join(f"- {json.dumps(one, ensure_ascii=False)}\n" for one in entries), "utf-8")
        built = replace(bench, repeats=1).build(bench.corpus, blocklist=str(path))
        seconds.append(built.cost.seconds)
        blocked = find_output(load_recipe(built.recipe), "data").ledger.records.dropped["blocked"]
        row(f"{count:,} entries", built.cost, f"{seconds[-1] / seconds[0]:.2f} times as long; {blocked:,} blocked")
