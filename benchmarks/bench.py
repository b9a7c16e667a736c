"""What the suites share: running pretok and its peers from a cold start, and printing a row for each."""

import json
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import yaml

from benchmarks import agreement
from benchmarks.measuring import Cost, measure, median
from pretok_dagster import load_recipe
from pretok_dagster.io.folder import Folder
from pretok_dagster.loading.lookup import find_output
from pretok_dagster.store.output_manifests import shards_of
from pretok_dagster.store.shards import ShardUse
from pretok_dagster.store.versions import store_of

GPT2 = "openai-community/gpt2"


@dataclass(frozen=True)
class Build:
    """Of a recipe with one source, `data`."""

    cost: Cost
    recipe: Path

    @property
    def result(self) -> dict[str, Any]:
        return json.loads(self.cost.stdout)

    def shards(self, files: Sequence[Path] = ()) -> tuple[Folder, list[ShardUse]]:
        """Those of some files, or else all."""
        recipe, names = load_recipe(self.recipe), {file.name for file in files}
        uses = shards_of(find_output(recipe, "data"))
        return store_of(recipe), [use for use in uses if not names or Path(use.file).name in names]

    def require_same(self, files: list[Path], peer: str, documents: Iterable[Any]) -> None:
        if agreement.digest(agreement.of_pretok(*self.shards(files))) != agreement.digest(documents):
            sys.exit(f"pretok and {peer} made different documents.")


@dataclass(frozen=True)
class Bench:
    """What is quick runs `repeats` times, and the run of median time counts."""

    corpus: list[Path]
    peers: Path
    tokenizers: Path
    scratch: Path
    repeats: int
    memory: bool = True

    @property
    def timed_once(self) -> "Bench":
        """For a ratio whose two sides run in turns. The sampler of memory would slow them unequally."""
        return replace(self, repeats=1, memory=False)

    def median(self, run: Callable[[], Cost]) -> Cost:
        return median(run() for _ in range(self.repeats))

    def build(self, files: list[Path] | Path, kind: str = "text", format: str | None = None, **recipe: Any) -> Build:
        """With a new store, lock file and Dagster home. It lasts until the next build."""
        path = self.scratch / "project" / "pretok.yaml"
        named = str(files) if isinstance(files, Path) else [str(file) for file in files]

        source = {"kind": kind, "files": named} | ({"format": format} if format else {})

        def cold() -> Cost:
            shutil.rmtree(path.parent, ignore_errors=True)
            path.parent.mkdir()
            path.write_text(yaml.safe_dump({"tokenizer": GPT2, "sources": {"data": source}} | recipe))
            return self.build_again(path)

        return Build(self.median(cold), path)

    def build_again(self, recipe: Path) -> Cost:
        return measure(sys.executable, "-m", "pretok_dagster", "build", "--json", "-r", recipe, memory=self.memory)

    def peer(self, name: str, files: list[Path], tokenizer: str = GPT2) -> tuple[Cost, Path]:
        """And the folder that it wrote."""
        out = Path(tempfile.mkdtemp(dir=self.scratch))
        script = Path(__file__).with_name("peers.py")
        return measure(self.peers, script, name, tokenizer, out, *files, memory=self.memory), out

    def plain_script(self, files: list[Path], tokenizer: Path) -> tuple[Cost, Path]:
        """And the folder that it wrote, which lasts until its next run."""
        shutil.rmtree(out := self.scratch / "script", ignore_errors=True)
        out.mkdir()
        script = Path(__file__).with_name("plain_script.py")
        return measure(self.tokenizers, script, tokenizer, out, *files, memory=self.memory), out


def heading(title: str) -> None:
    print(f"\n{title}\n\n| Work | Seconds | Peak MB | Ratio |\n|---|---:|---:|---|", flush=True)


def row(work: str, cost: Cost, ratio: str = "") -> None:
    print(f"| {work} | {cost.seconds:.1f} | {cost.megabytes:,.0f} | {ratio} |", flush=True)
