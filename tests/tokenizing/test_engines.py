"""The fast engine serves only where it is seen to be right."""

import gzip
import threading

import numpy as np
import pytest
import tokenizers

from benchmarks.split_patterns import SPLIT_PATTERNS, with_split_pattern
from pretok_dagster.building.workspace import Sizes
from pretok_dagster.tokenizing.admission import reason_to_refuse
from pretok_dagster.tokenizing.encoder import Engines, Flat
from pretok_dagster.tokenizing.spot_check import EngineMismatch, SpotCheck
from tests.project import texts_of
from tests.support import GPT2, XLMR, oracle


def break_fast_engine(monkeypatch, on):
    honest = Engines.encode_fast

    def faulty(self, texts, parse_special):
        flat = honest(self, texts, parse_special)
        return Flat(flat.ids ^ any(on in text for text in texts), flat.offsets)

    monkeypatch.setattr(Engines, "encode_fast", faulty)


def test_a_shard_on_which_the_engines_differ_is_redone_on_the_reference(project, monkeypatch):
    project.source("web", ["good"])
    project.build()
    break_fast_engine(monkeypatch, on="trap")
    project.write("web/1.jsonl", ["fine"] * 20 + ["trap"] * 20)
    assert texts_of(project.mix(["web"], shuffle=False)) == ["good$"] + ["fine$"] * 20 + ["trap$"] * 20
    assert [shard.engine for shard in project.build()["web"].details.shards] == ["fast", "reference"]
    assert any("differed on 1 of 2 files" in warning for warning in project.warnings)


LONG = " ".join(f"word{number % 977}s" for number in range(6000))


@pytest.mark.parametrize(
    "fault",
    [
        lambda ids: ids[:-1],
        lambda ids: np.delete(ids, len(ids) // 3),
        lambda ids: np.where(np.arange(len(ids)) == 7000, ids + 1, ids),
        lambda ids: ids[::-1],
    ],
    ids=["the end is lost", "one id is lost", "one id is wrong", "the order is wrong"],
)
def test_a_fault_that_only_long_texts_meet_is_found(project, monkeypatch, fault):
    honest = Engines.encode_fast

    def faulty(self, texts, parse_special):
        flat = honest(self, texts, parse_special)
        return Flat.join([fault(flat.at(at)) if len(text) > 5000 else flat.at(at) for at, text in enumerate(texts)])

    monkeypatch.setattr(Engines, "encode_fast", faulty)
    project.source("web", ["short"] * 50 + [LONG])
    assert texts_of(project.mix(["web"], sizes=Sizes(), shuffle=False))[-1] == LONG + "$"
    assert any("differed on 1 of 1 files" in warning for warning in project.warnings)


def test_excerpts_of_long_texts_need_no_second_look():
    engines = Engines(with_split_pattern(oracle(GPT2).backend_tokenizer.to_str(), next(iter(SPLIT_PATTERNS))))
    for text in (LONG, "x" * 60_000, "1234567" * 9000, "日本語のテキスト、中文。" * 5000):
        texts = [text] * 20
        checked = SpotCheck(engines).check(texts, engines.encode_fast(texts, False), False)
        assert 1000 < checked <= 0.001 * 20 * len(text) + 1000


@pytest.mark.slow
def test_excerpts_are_found_and_faults_too_all_through_a_text_too_long_to_spell():
    engines = Engines(oracle(GPT2).backend_tokenizer.to_str())
    texts = [" ".join(f"{number} apples" for number in range(200_000))]
    flat = engines.encode_fast(texts, False)
    assert SpotCheck(engines).check(texts, flat, False) <= 0.001 * len(texts[0]) + 1000
    faulty = flat.ids.copy()
    faulty[len(faulty) // 2 : -1000 : 50] += 1
    with pytest.raises(EngineMismatch):
        SpotCheck(engines).check(texts, Flat(faulty, flat.offsets), False)


def test_about_a_thousandth_of_the_text_is_compared(project):
    project.source("web", ["word " * 20] * 10_000)
    assert project.build(sizes=Sizes(inline=2**30))["web"].ledger.notes["characters_checked"] == pytest.approx(
        1000, abs=100
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", [GPT2, XLMR])
def test_ids_become_text_without_the_merges(name):
    tokenizer = oracle(name)
    ids = tokenizer.encode(f'naïve 日本語 ,"merges":[ {tokenizer.eos_token}')
    decoder = Engines(tokenizer.backend_tokenizer.to_str()).decoder
    assert decoder.decode(ids, False) == tokenizer.backend_tokenizer.decode(ids, False)


def test_an_engine_that_fails_a_probe_is_not_admitted(project, monkeypatch):
    engines = Engines((project.folder / "bytes/tokenizer.json").read_text())
    assert reason_to_refuse(engines) is None
    break_fast_engine(monkeypatch, on="\u2028")
    assert "differs from the reference" in reason_to_refuse(engines)


def test_overlapping_added_tokens_get_the_references_ids(project):
    saved = str(project.folder / "bytes/tokenizer.json")
    backend = tokenizers.Tokenizer.from_file(saved)
    backend.add_tokens([tokenizers.AddedToken("xy", normalized=True), tokenizers.AddedToken("yz", normalized=False)])
    backend.save(saved)
    project.source("web", ["filler " * 50, "axyzb"], eos=False)
    assert project.mix(["web"], shuffle=False)[1]["input_ids"] == [97, 120, 261, 98]


def test_a_job_of_a_few_kilobytes_does_not_load_the_fast_engine(project, monkeypatch):
    monkeypatch.setattr("pretok_dagster.building.sharding._LITTLE_BYTES", 3000)
    project.source("web", ["a" * 2000])
    project.write("web/1.jsonl", ["b" * 2000])
    project.build()
    (project.folder / "web/2.jsonl.gz").write_bytes(gzip.compress(b'{"text": "%b"}' % (b"c" * 2000)))
    project.build()
    monkeypatch.setattr(Engines, "fast", property(lambda _: pytest.fail("It was loaded.")))
    project.write("web/3.jsonl", ["d" * 2000])
    assert [shard.engine for shard in project.build()["web"].details.shards] == [*["fast"] * 3, "reference"]
    assert not project.warnings
    assert texts_of(project.mix(["web"], Sizes(), shuffle=False)) == [letter * 2000 + "$" for letter in "abcd"]


def test_the_recipe_can_ask_for_the_reference(project):
    project.recipe["tokenizer"] = {"name": "bytes", "engine": "reference"}
    project.source("web", ["a"])
    assert project.build()["web"].details.shards[0].engine == "reference"


@pytest.mark.parametrize("style", SPLIT_PATTERNS)
def test_llama_and_qwen_split_patterns_stay_on_the_fast_engine(style):
    assert reason_to_refuse(Engines(with_split_pattern(oracle(GPT2).backend_tokenizer.to_str(), style))) is None


def test_a_new_process_probes_its_own_fast_engine(project, monkeypatch):
    project.source("web", ["good"])
    project.build()
    break_fast_engine(monkeypatch, on="\u2028")
    monkeypatch.setattr("pretok_dagster.tokenizing.stored_tokenizer._loaded", threading.local())
    project.write("web/1.jsonl", ["fine"])
    manifest = project.build()["web"]
    assert [shard.engine for shard in manifest.details.shards] == ["fast", "reference"]
    assert "alone on 1 of 2 files: the fast engine differs from the reference" in manifest.checks[-1].message
