"""Subsets: what a new threshold costs, and the memory of a percentile."""

import ctypes
import os
import select
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import yaml

from benchmarks import inputs
from benchmarks.bench import GPT2, Bench, heading, row
from benchmarks.measuring import Cost, measure
from pretok_dagster import load_recipe
from pretok_dagster.store.versions import Versions, curated_name, store_of

_IN_ACCESS = 1


def threshold(bench: Bench) -> None:
    heading("A new percentile of `chars`, to its mixture's drop lists. Each row is a whole process, with no Dagster")

    def tokenize() -> Cost:
        shutil.rmtree(_recipe(bench).parent, ignore_errors=True)
        return _build(bench, bench.corpus, None, memory=False)

    row("Tokenizing", tokenizing := bench.median(tokenize))
    row("The first threshold, which reads the files", _build(bench, bench.corpus, 50, memory=False))
    lows = count(90, -1)
    with _unread(bench.corpus):
        again = bench.median(lambda: _build(bench, bench.corpus, next(lows), memory=False))
    row("A new threshold", again, f"{again.seconds / tokenizing.seconds:.2f} of the time; no raw file was read")


def percentile(bench: Bench, files: int = 80, each: int = 250_000) -> None:
    heading(f"The top tenth by `chars` of {files * each:,} documents of 60 characters, most of which tie")
    paths = inputs.short_files(bench.scratch / "short", bench.corpus, files, each)
    cost = _build(bench, paths, 90, memory=True)
    recipe = load_recipe(_recipe(bench))
    dropped = Versions(store_of(recipe), recipe.name, curated_name("mix")).get().ledger.documents
    if dropped.out != dropped.taken_in - dropped.taken_in * 9 // 10:
        sys.exit(f"The subset has {dropped.out:,} of {dropped.taken_in:,} documents.")
    row("Tokens, the attribute, the subset and the drop lists", cost, f"{dropped.out:,} documents stay")
    row("`pretok stats`", measure(sys.executable, "-m", "pretok_dagster", "stats", "data", "-r", _recipe(bench)))


def _recipe(bench: Bench) -> Path:
    return bench.scratch / "project" / "pretok.yaml"


def _build(bench: Bench, files: list[Path], low: int | None, memory: bool) -> Cost:
    """With `low`, the recipe has a mixture of the documents from that percentile up."""
    recipe = {"tokenizer": GPT2, "sources": {"data": {"kind": "text", "files": list(map(str, files))}}}
    if low is not None:
        recipe["subsets"] = {"best": {"source": "data", "where": {"chars": {"percentile": [low, 100]}}}}
        recipe["mixtures"] = {"mix": {"sources": ["best"]}}
    _recipe(bench).parent.mkdir(exist_ok=True)
    _recipe(bench).write_text(yaml.safe_dump(recipe))
    return measure(sys.executable, Path(__file__).with_name("steps_alone.py"), _recipe(bench), memory=memory)


@contextmanager
def _unread(files: list[Path]) -> Iterator[None]:
    """The kernel tells of a read by any process."""
    libc = ctypes.CDLL(None)
    watcher = libc.inotify_init()
    if any(libc.inotify_add_watch(watcher, bytes(file), _IN_ACCESS) < 0 for file in files):
        sys.exit("The corpus cannot be watched with inotify.")
    yield
    if select.select([watcher], [], [], 0)[0]:
        sys.exit("A raw file was read.")
    os.close(watcher)
