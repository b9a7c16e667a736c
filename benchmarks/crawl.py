"""From WARC files to tokens, with language and rules, against datatrove's FineWeb steps."""

import os
import shutil
import sys
from pathlib import Path

import yaml

from benchmarks.bench import GPT2, Bench, heading, row
from benchmarks.measuring import Cost, measure
from benchmarks.warc_files import crawl_of, write_warc
from pretok_dagster import load_recipe
from pretok_dagster.loading.lookup import find_output

_HANDBOOK = "/usr/share/doc/debian-handbook/html"
_FILES = 6
"""Each has all the pages, under URLs of its own. pretok does the work for each, as it caches nothing by page."""
_PEER_STEP = 11
"""Each of datatrove's two files has one page in so many."""
_RULES = ("gopher", "c4", "fineweb")


def crawl(bench: Bench) -> None:
    top = Path(os.environ.get("PAGES", _HANDBOOK))
    if not (pages := [(path.relative_to(top).as_posix(), path.read_bytes()) for path in sorted(top.rglob("*.html"))]):
        sys.exit(f"There are no pages in {top}. Install debian-handbook, or set PAGES to a folder of HTML files.")

    def packed(name: str, some: list[tuple[str, bytes]]) -> Path:
        records = crawl_of((f"https://example.org/{name}/{path}", html) for path, html in some)
        return write_warc(bench.scratch / f"{name}.warc.gz", records)

    for number in range(_FILES):
        packed(f"crawl/{number}", pages)
    size = _FILES * sum(len(html) for _, html in pages)
    heading(f"{_FILES * len(pages):,} pages, {size / 1e6:,.0f} MB of HTML, from WARC to tokens with language and rules")
    ours = bench.median(lambda: _cold_build(bench))
    kept = find_output(load_recipe(bench.scratch / "project"), "mix").splits["train"].documents
    row("pretok, to a mixture", ours, f"keeps {kept / _FILES / len(pages):.0%} of the pages")

    # What the peer spends on starting is counted once, and not scaled.
    english = max(pages, key=lambda page: ("en-" in page[0], -abs(len(page[1]) - 20_000)))
    start, _ = _datatrove(bench, [packed(f"start/{number}", [english]) for number in range(2)])
    parts = [pages[number::_PEER_STEP] for number in (0, _PEER_STEP // 2)]
    files = [packed(f"part/{number}", part) for number, part in enumerate(parts)]
    share = sum(len(html) for part in parts for _, html in part) / size
    # FineWeb spares the rules the pages in other languages. pretok judges and tokenizes them all.
    for languages, work in (("en", "as FineWeb, with the rules on English pages"), ("all", "with the rules on all")):
        theirs, kept = _datatrove(bench, files, languages)
        seconds = start.seconds + (theirs.seconds - start.seconds) / share
        ratio = f"keeps {kept / sum(map(len, parts)):.0%}; pretok is {seconds / ours.seconds:.1f} times as fast"
        row(f"datatrove {work}, on {share:.1%} of the HTML", theirs, ratio)


def _cold_build(bench: Bench) -> Cost:
    source = {
        "kind": "text",
        "files": "../crawl/*.warc.gz",
        "transform": ["c4_lines", "mask_pii"],
        "attributes": {"lang": "language", **{name: name for name in _RULES}},
    }
    recipe = {
        "tokenizer": GPT2,
        "sources": {"data": source},
        "subsets": {"clean": {"source": "data", "where": {"lang": "en", **dict.fromkeys(_RULES, "ok")}}},
        "mixtures": {"mix": {"sources": ["clean"]}},
    }
    shutil.rmtree(folder := bench.scratch / "project", ignore_errors=True)
    folder.mkdir()
    (folder / "pretok.yaml").write_text(yaml.safe_dump(recipe))
    return bench.build_again(folder / "pretok.yaml")


def _datatrove(bench: Bench, files: list[Path], languages: str = "en") -> tuple[Cost, int]:
    """Returns the cost, and how many pages it kept."""
    folder, script = files[0].parent, Path(__file__).with_name("datatrove_crawl.py")
    cost = measure(bench.peers, script, GPT2, folder, out := f"{folder}.{languages}", languages)
    return cost, sum(index.stat().st_size // 8 for index in Path(out, "tokens").glob("*.index"))
