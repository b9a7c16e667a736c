import gzip
import json
import re
import tracemalloc
from pathlib import Path
from random import Random

import pytest

from pretok_dagster import RecipeError
from pretok_dagster.attributes.likeness.signatures import Signer
from pretok_dagster.building.workspace import Sizes
from pretok_dagster.curation.curate import Curation
from pretok_dagster.inspecting.drops import drops_of
from pretok_dagster.inspecting.tracing import LeftOut, trace_line
from pretok_dagster.store.versions import store_of
from tests.curation.similarity import edited, jaccard, passage
from tests.curation.test_curate import left_out
from tests.project import TINY, rows_of, texts_of
from tests.store.test_garbage import now, tidy
from tests.support import public_data, spy_on
from tests.tokenizing.kinds.test_fim import use_fim

A, B, C = passage("a"), passage("b"), passage("c")
WHOLE = Sizes(inline=2**30)


def near_drops(project, sources=("web",), sizes=WHOLE, **options):
    """From the file and line of each near duplicate to those of its match, and their similarity."""
    project.mix(list(sources), sizes, dedup="near", **options)
    found = {}
    for file, line, reason, detail in left_out(project.manifest) if project.manifest.ledger.documents.dropped else ():
        if reason == "near_duplicate":
            match = re.fullmatch(r"nearly the same as (.+), line (\d+) \(similarity (\d\.\d\d)\)\.", detail)
            found[file, line] = match[1], int(match[2]), float(match[3])
    return found


def matched_lines(project, **options):
    return {line: match for (_, line), (_, match, _) in near_drops(project, **options).items()}


@pytest.fixture
def signed(monkeypatch):
    return spy_on(monkeypatch, Signer)


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.sweep) for seed in range(1, 6))])
def test_planted_copies_of_real_pages_go_by_their_true_similarity(project, seed):
    with gzip.open(public_data("c4/c4-sample.00000-of-00001.json.gz")) as lines:
        pages = [" ".join(json.loads(line)["text"].split()[:400]) for line in lines]
    random = Random(seed)
    copies = [edited(page, random.uniform(*random.choice([(0.02, 0.07), (0.24, 0.42)])), random) for page in pages]
    project.source("web", pages)
    project.write("web/1.jsonl", copies)
    drops = near_drops(project)

    true = dict(enumerate(map(jaccard, pages, copies), 1))
    close = [("web/1.jsonl", line) in drops for line in true if true[line] >= 0.9]
    far = [("web/1.jsonl", line) in drops for line in true if true[line] <= 0.6]
    assert min(len(close), len(far)) > 200
    assert sum(close) >= 0.99 * len(close)
    assert sum(far) <= 0.005 * len(far)
    for (file, line), (match_file, match_line, similarity) in drops.items():
        assert (file, match_file, match_line) == ("web/1.jsonl", "web/0.jsonl", line)
        assert similarity == pytest.approx(true[line], abs=0.12)


def test_a_drop_names_its_match_in_the_ledger_the_trace_and_the_report(project):
    project.source("web", [A, B, A, A.upper().replace(" ", ",\n")])
    assert texts_of(project.mix(["web"], WHOLE, dedup="near", shuffle=False)) == [f"{A}$", f"{B}$"]
    assert project.manifest.ledger.documents.dropped == {"duplicate": 1, "near_duplicate": 1}
    store, detail = store_of(project.save()), "nearly the same as web/0.jsonl, line 1 (similarity 1.00)."
    traced = trace_line(store, project.manifest, "web/0.jsonl", 4)
    assert list(traced) == [LeftOut("web", "mix", "near_duplicate", detail)]
    [drops] = [one for one in drops_of(store, project.manifest) if one.reason == "near_duplicate"]
    assert [(example.place.short, example.detail) for example in drops.examples] == [("web/0.jsonl:4", detail)]


def test_similarity_sets_the_bar_and_needs_no_new_signatures(project, signed):
    # They share 96 of 146 5-grams, which is 0.66.
    project.source("web", [A, f"{A} {passage('b', 50)}"])
    assert matched_lines(project) == {}
    assert matched_lines(project, similarity=0.5) == {2: 1}
    assert signed == ["web/0.jsonl"]


@pytest.mark.parametrize("options", [{"similarity": 0.9}, {"dedup": "near", "similarity": 80}], ids=str)
def test_a_similarity_that_cannot_work_is_refused(project, options):
    project.source("web", [A])
    with pytest.raises(RecipeError, match="similarity"):
        project.mix(["web"], **options)


def test_the_first_in_recipe_order_stays_unless_a_later_one_is_held_out(project):
    project.source("one", [f"{A} x", f"{B} x"], files={"train": "one", "test": "held.jsonl"})
    project.write("held.jsonl", [B])
    project.source("two", [A, f"{B} y"])
    assert {drop: match[:2] for drop, match in near_drops(project, ["two", "one"], TINY).items()} == {
        ("one/0.jsonl", 1): ("two/0.jsonl", 1),
        ("one/0.jsonl", 2): ("held.jsonl", 1),
        ("two/0.jsonl", 2): ("held.jsonl", 1),
    }


def test_no_near_copy_of_what_a_hash_holds_out_stays_in_train(project):
    project.source("web", [passage(f"t{number}x", 8) + end for number in range(30) for end in "!?"])
    project.mix(["web"], WHOLE, validation=0.3)
    held = {text[:-2] for text in texts_of(rows_of(project.manifest, "validation"))}
    train = texts_of(project.mix(["web"], WHOLE, validation=0.3, dedup="near"))
    assert sorted(text[:-2] for text in texts_of(rows_of(project.manifest, "validation"))) == sorted(held)
    assert len(train) == 30 - len(held)
    assert held.isdisjoint(text[:-2] for text in train)


def test_no_document_goes_in_favour_of_one_that_is_dropped(project):
    project.eval("quiz", [{"prompt": passage("q", 13), "completion": "yes"}], sequence_len=99)
    long = passage("a", 400)
    project.source("web", [f"{long} {passage('q', 13)}", long, f"{long} x"])
    assert matched_lines(project, decontaminate=["quiz"]) == {3: 2}


def test_likeness_does_not_pass_along_a_chain(project):
    words = passage("w", 700).split()
    texts = [" ".join(words[first : first + 100]) for first in range(0, 600, 4)]
    project.source("web", texts)
    matches = matched_lines(project)
    assert matches.keys().isdisjoint(matches.values())
    assert min(jaccard(texts[line - 1], texts[match - 1]) for line, match in matches.items()) > 0.65
    # Neighbours are 0.92 alike.
    assert all(line in matches or line + 1 in matches for line in range(1, len(texts)))


@pytest.mark.slow
def test_a_crowd_of_alike_documents_keeps_its_first_however_the_work_is_cut(project):
    random = Random(0)
    texts = [edited(passage(random.choice("ab"), 40), random.uniform(0, 0.3), random) for _ in range(100)]
    project.source("web", [C, *(f"{C} {number}" for number in range(40)), *texts])
    whole = near_drops(project)
    assert {whole["web/0.jsonl", line][1] for line in range(2, 42)} == {1}
    project.recipe["name"] = "cut"
    assert near_drops(project, sizes=Sizes(block_bytes=4096, part_tokens=4000)) == whole


def test_copies_are_found_among_many_pages_of_one_template(project):
    # Any two pages are 0.6 alike, so their buckets are crowded.
    pages = [f"{passage('t', 75)} {passage(f'p{number}x', 25)}" for number in range(300)]
    project.source("web", [*pages, *(f"{page} more" for page in pages)])
    assert matched_lines(project) == {300 + line: line for line in range(1, 301)}


def test_texts_without_words_are_like_no_other(project):
    project.source("web", ["!!!", "???", "🙂", "Yes.", "yes", "no"])
    assert matched_lines(project) == {5: 4}


@pytest.mark.parametrize(("first", "count"), [(0x4E00, 3000), (0x0E01, 46)], ids=["chinese", "thai"])
def test_scripts_without_spaces(project, first, count):
    random = Random(0)
    one, other = ("".join(chr(first + random.randrange(count)) for _ in range(600)) for _ in range(2))
    project.source("web", [one, other, one[:7] + chr(first) + one[7:], one[:300] + other[300:]])
    assert matched_lines(project) == {3: 1}


def chat(question, reply, **flags):
    return {"messages": [{"role": "user", "content": question}, {"role": "assistant", "content": reply, **flags}]}


def test_every_kind_is_compared_by_its_own_text(project):
    project.source("web", [f"{A} {B}"])
    project.source("chats", [chat(A, B), chat(A, C)], kind="chat")
    project.source("pairs", [{"prompt": A, "completion": B}, {"prompt": B, "completion": C}], kind="prompt_completion")
    project.source("ids", [{"input_ids": [*f"{B} {C}".encode(), 257]}], kind="pretokenized")
    assert near_drops(project, ["web", "chats", "pairs", "ids"]) == {
        ("chats/0.jsonl", 1): ("web/0.jsonl", 1, 1),
        ("pairs/0.jsonl", 1): ("web/0.jsonl", 1, 1),
        ("ids/0.jsonl", 1): ("pairs/0.jsonl", 2, 1),
    }


def test_chats_that_differ_only_in_their_flags_both_stay(project):
    turns = [chat(A, B, weight=weight)["messages"] + chat("And?", C)["messages"] for weight in (0, 1)]
    project.source("web", [{"messages": messages} for messages in turns], kind="chat")
    assert len(project.mix(["web"], WHOLE, dedup="near")) == 2


def test_preference_pairs_are_near_copies_unless_they_share_their_prompt(project):
    rows = [(A, B, C), (A, C, B), (f"{A}?", B, C), (passage("d"), B, C)]
    pairs = [dict(zip(("prompt", "chosen", "rejected"), row, strict=True)) for row in rows]
    project.source("web", pairs, kind="preference")
    assert matched_lines(project) == {3: 1}


@pytest.mark.slow
def test_the_documents_of_one_record_stay_or_go_together(project):
    use_fim(project, [A, B], "web", span=64)
    alone = project.mix(["web"], WHOLE, shuffle=False)
    assert len(alone) > 10
    use_fim(project, [A, A.upper(), B], "web", span=64)
    # Spans of a few documents, so that a record lies in several.
    assert matched_lines(project, sizes=TINY, shuffle=False) == {2: 1}
    assert [row["input_ids"] for row in rows_of(project.manifest)] == [row["input_ids"] for row in alone]


def test_a_match_in_a_bundle_is_named_by_its_own_file(project):
    (project.folder / "tree").mkdir()
    texts = {f"{number:03}": passage(f"t{number}x", 6) for number in range(120)}
    for name, text in {**texts, "110": texts["007"].upper()}.items():
        (project.folder / f"tree/{name}.txt").write_text(text)
    project.recipe["sources"]["web"] = {"kind": "text", "files": "tree", "format": "text"}
    assert near_drops(project) == {("tree/110.txt", 1): ("tree/007.txt", 1, 1)}
    assert project.built < 120


def test_the_text_that_a_transform_gives_is_compared(project):
    project.source("web", [f"{A}|{B}", f"{A}!|{C}"], transform="clean.py:clean")
    for returned, expected in (("record", {}), ("[{'text': one} for one in record['text'].split('|')]", {2: 1})):
        (project.folder / "clean.py").write_text(f"def clean(record):\n    return {returned}\n")
        assert matched_lines(project, shuffle=False) == expected
    assert texts_of(rows_of(project.manifest)) == [f"{A}$", f"{B}$", f"{C}$"]


def test_records_that_a_larger_take_lets_in_are_signed(project):
    project.source("web", [A, B, f"{A}!"], take=2)
    assert matched_lines(project) == {}
    project.recipe["sources"]["web"]["take"] = 3
    assert matched_lines(project) == {3: 1}


def test_only_new_files_are_signed_under_any_tokenizer(project, signed):
    project.source("web", [A, B])
    assert near_drops(project) == {}
    project.write("web/1.jsonl", [f"{B}!"])
    expected = {("web/1.jsonl", 1): ("web/0.jsonl", 2, 1)}
    assert near_drops(project) == expected
    project.recipe["tokenizer"] = {"name": "bytes", "add_tokens": ["<new>"]}
    assert near_drops(project) == expected
    assert signed == ["web/0.jsonl", "web/1.jsonl"]


@pytest.mark.parametrize("pattern", ["*.arrow", "*.json"])
def test_damaged_signatures_are_made_again(project, pattern):
    project.source("web", [A, f"{A}!"])
    near_drops(project)
    [file] = Path(project.store, "_pretok_attributes").rglob(pattern)
    file.write_bytes(bytes(file.stat().st_size))
    assert matched_lines(project, similarity=0.9) == {2: 1}


def test_gc_keeps_signatures_while_a_curated_version_uses_them(project, signed):
    project.source("web", [A])
    for text in (B, C):
        project.write("web/1.jsonl", [text])
        near_drops(project)
    assert "unused attributes" not in tidy(project)
    assert tidy(project, now()).count("unused attributes") == 1
    signed.clear()
    near_drops(project, similarity=0.9)
    assert signed == []

    project.mix(["web"], WHOLE, dedup="exact")
    assert tidy(project, now()).count("unused attributes") == 2
    assert list(Path(project.store, "_pretok_attributes").rglob("*.*")) == []


@pytest.mark.slow
def test_memory_stays_flat_where_all_documents_are_alike(project, monkeypatch):
    run, peaks = Curation.run, []

    def measured(*arguments):
        tracemalloc.start()
        try:
            return run(*arguments)
        finally:
            peaks.append(tracemalloc.get_traced_memory()[1])
            tracemalloc.stop()

    monkeypatch.setattr(Curation, "run", measured)
    for count in (20_000, 80_000):
        # They differ in their punctuation alone.
        marks = (f"{number:b}".translate({48: ".", 49: "!"}) for number in range(count))
        project.source("web", [f"a b c d e{end}" for end in marks])
        sizes = Sizes(block_bytes=2**17, part_tokens=2**18, inline=2**30)
        assert len(project.mix(["web"], sizes, dedup="near")) == 1
    assert peaks[1] < 1.3 * peaks[0]
