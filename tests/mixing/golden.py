"""A project with every layout and every way of selecting.

`golden_rows.json` has what release 0.1.0 made of it, but for `packed_in_order`, which is that of 0.2.0.
"""

import hashlib
import io
import json
from pathlib import Path

import pyarrow.parquet as pq

_GROUPS = {"web:x": 5, "web:y": 1, "pairs": 2}
_ALL = ["pairs", "web", "notes"]
_ROW = {"sequence_len": 24, "max_dropped": 1}
_DESCRIBED = ["input_ids", "labels", "prefix_cutoff", "truncated", "source", "document_index", "topic"]

MIXTURES = {
    "whole": {"sources": _ALL, "columns": _DESCRIBED},
    "unpadded": {"sources": _ALL, **_ROW, "overlong": "truncate", "columns": _DESCRIBED},
    "padded": {"sources": _ALL, **_ROW, "layout": "padded", "seed": 1},
    "packed": {"sources": _ALL, **_ROW, "layout": "packed", "seed": 2, "exports": ["olmo"]},
    "packed_in_order": {"sources": _ALL, **_ROW, "layout": "packed", "shuffle": False},
    "concat": {"sources": ["notes", "web"], **_ROW, "layout": "concat", "exports": ["megatron", "nanotron"]},
    "concat_in_order": {"sources": _ALL, **_ROW, "layout": "concat", "shuffle": False},
    "first_exhausted": {"sources": _GROUPS, "max_repeats": 1.5},
    "all_exhausted": {"sources": _GROUPS, "until": "all_exhausted", "seed": 3},
    "repeats_in_order": {"sources": _GROUPS, "until": "all_exhausted", "shuffle": False},
    "budget": {"sources": {"notes": 1, "web": 3}, "token_budget": 2001, "max_repeats": 3},
    "budget_of_a_list": {"sources": _ALL, "token_budget": 1500},
    "temperature": {"sources": _ALL, "temperature": 3},
    "by_documents": {"sources": _GROUPS, "weight_by": "documents", "token_budget": 4000, "max_repeats": 4},
    "by_trained_tokens": {"sources": _GROUPS, "weight_by": "trained_tokens", "token_budget": 1700},
    "curated": {"sources": ["web", "pairs"], "dedup": "exact", "validation": 0.2, "decontaminate": ["quiz"]},
    "curated_with_weights": {"sources": {"notes": 1, "web:y": 2}, "dedup": "exact", **_ROW, "layout": "packed"},
}
WINDOWS = {"several_windows": {"sources": {"web": 1}, "max_repeats": 200, "sequence_len": 7, "layout": "packed"}}
"""More pieces than packing looks at in one go."""

_SECRET = "which of these eight rather long words is hidden"


def _text(name, longest):
    """Letters from a hash, as `random` promises no release the same numbers."""
    digest = hashlib.shake_128(name.encode()).digest(longest + 1)
    return "".join(chr(97 + byte % 26) for byte in digest[1 : 2 + digest[0] % longest])


def furnish(project, mixtures):
    pages = [{"text": _text(f"web {n % 130}", 60), "topic": "xxyz"[n % 4]} for n in range(150)]
    pages[77]["text"] = f"well, {_SECRET}?"
    project.source("web", pages[:60], group_by="topic", keep_fields=["topic"])
    project.write("web/1.jsonl", pages[60:])
    notes = [_text(f"note {n}", 12) + str(n) for n in range(50)]
    project.source("notes", notes[:40], files={"train": "notes", "validation": "held.jsonl", "test": "last.jsonl"})
    project.write("held.jsonl", notes[40:46])
    project.write("last.jsonl", notes[46:])
    pairs = [{"prompt": _text(f"ask {n % 55}", 28), "completion": _text(f"tell {n % 55}", 10)} for n in range(60)]
    project.source("pairs", pairs, kind="prompt_completion")
    project.eval("quiz", [{"prompt": _SECRET, "completion": "this"}, pairs[0]], sequence_len=50)
    project.recipe["mixtures"] = mixtures


def _local_files(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def digests(manifests, files_in=_local_files):
    """For each split of each mixture, eval and export: its rows, and a hash of them or of its files of ids."""
    found = {}
    for name, manifest in manifests.items():
        if manifest.kind not in ("mixture", "eval", "export"):
            continue
        files = dict(sorted(files_in(manifest.path).items()))
        for split, counts in manifest.splits.items():
            own = [(path, data) for path, data in files.items() if path.startswith(f"{split}/")]
            if manifest.kind == "export":
                whole = b"".join(data for path, data in own if path.endswith((".bin", ".ds", ".npy")))
            else:
                whole = json.dumps(
                    [row for _, data in own for row in pq.read_table(io.BytesIO(data)).to_pylist()]
                ).encode()
            found[f"{name}/{split}"] = f"{counts.rows} {hashlib.sha256(whole).hexdigest()[:16]}"
    return found


def expected(*mixtures):
    golden = json.loads(Path(__file__).with_name("golden_rows.json").read_text())
    names = {"quiz", *(name for some in mixtures for name in some)}
    return {place: digest for place, digest in golden.items() if place.partition("/")[0].partition(".")[0] in names}
