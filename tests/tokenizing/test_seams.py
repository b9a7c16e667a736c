"""A text that is encoded in pieces has the ids that `tokenizers` gives it whole."""

import functools

import pytest
import tokenizers
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import AddedToken, Regex, normalizers, pre_tokenizers

from benchmarks.split_patterns import SPLIT_PATTERNS, with_split_pattern
from pretok_dagster.building.workspace import Sizes
from pretok_dagster.tokenizing import encoder
from pretok_dagster.tokenizing.encoder import Engines
from pretok_dagster.tokenizing.seams import cut_at_seams, has_seams
from tests.support import GPT2, SMOL, oracle, plain_ids

BITS = [
    *("a", "the", "Z", "7", "1234", "'s", "'LL", "'", ".", "é", "e\u0301", "\u0301", "\u212a", "日本", "🇳🇴"),
    *(" ", " ", "  ", "\n", "\n\n", "\r\n", "\t", "\u00a0", "<|endoftext|>", "<mask>", "  x"),
]


def gpt2():
    backend = tokenizers.Tokenizer.from_str(oracle(GPT2).backend_tokenizer.to_str())
    backend.post_processor = None
    return backend


@functools.cache
def engines_of(style):
    backend = gpt2()
    backend.add_tokens([AddedToken("<mask>", lstrip=True), AddedToken("  x")])
    return Engines(backend.to_str() if style == "gpt2" else with_split_pattern(backend.to_str(), style))


def test_a_text_is_cut_after_a_letter_or_digit_and_before_a_space_or_line_feed():
    assert list(cut_at_seams("one two,  3\nfour. é five", 0)) == ["one", " two,  3", "\nfour. é five"]
    assert list(cut_at_seams("a b c d e", 3)) == ["a b c", " d e"]


@pytest.mark.parametrize("style", ["gpt2", *SPLIT_PATTERNS])
@settings(max_examples=300)
@given(st.lists(st.lists(st.sampled_from(BITS) | st.text(max_size=2), max_size=30).map("".join)), st.booleans())
def test_a_cut_at_every_seam_changes_no_id(style, texts, parse_special):
    engines = engines_of(style)
    assert has_seams(engines.reference)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(encoder, "_FAST_BATCH_CHARS", 1)
        flat = engines.encode_fast(texts, parse_special)
    engines.reference.encode_special_tokens = not parse_special
    expected = [engines.reference.encode(text).ids for text in texts]
    assert [flat.at(position).tolist() for position in range(len(texts))] == expected


def split_by(pattern):
    steps = [
        pre_tokenizers.Split(Regex(pattern), "isolated"),
        pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
    ]
    return lambda backend: setattr(backend, "pre_tokenizer", pre_tokenizers.Sequence(steps))


WOULD_DIFFER = {
    "a prefix space": lambda backend: setattr(backend, "pre_tokenizer", pre_tokenizers.ByteLevel()),
    "another pattern": split_by(r".{1,5}"),
    "a normalizer that strips": lambda backend: setattr(backend, "normalizer", normalizers.Strip()),
    "a token of two words": lambda backend: backend.add_tokens(["one two"]),
    "a token that takes the space after it": lambda backend: backend.add_tokens([AddedToken("one", rstrip=True)]),
    "a token that must stand alone": lambda backend: backend.add_tokens([AddedToken(" two", single_word=True)]),
}


@pytest.mark.parametrize("change", WOULD_DIFFER.values(), ids=WOULD_DIFFER)
def test_a_tokenizer_that_would_give_other_ids_has_no_seams(change):
    change(backend := gpt2())
    text = "one two\nthree"
    assert [id_ for piece in cut_at_seams(text, 0) for id_ in backend.encode(piece).ids] != backend.encode(text).ids
    assert not has_seams(backend)


@pytest.mark.slow
@pytest.mark.parametrize("name", [GPT2, SMOL])
def test_a_long_document_among_short_ones(project, name):
    texts = ["short", "".join(f"#define BIT_{n}   0x{n:x}\n\n" for n in range(25_000)), "and short"]
    project.recipe["tokenizer"] = name
    project.source("web", texts, eos=False)
    rows = project.mix(["web"], sizes=Sizes(), shuffle=False)
    assert [row["input_ids"] for row in rows] == [plain_ids(name, text) for text in texts]


def test_a_block_with_more_tokens_than_characters_and_an_id_past_two_bytes(project):
    long, short = "日本語のテキスト a " * 14_000, "é" * 500
    project.widen_tokenizer()
    project.source("web", [short, long, "<t65536>", short], eos=False, special_token_text="parse")
    rows = project.mix(["web"], sizes=Sizes(), shuffle=False)
    assert [row["input_ids"] for row in rows] == [[*short.encode()], [*long.encode()], [65_536], [*short.encode()]]
    assert [shard.engine for shard in project.build()["web"].details.shards] == ["fast"]
