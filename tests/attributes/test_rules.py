"""The quality rules, on worked examples and against plain definitions."""

import random
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pretok_dagster.attributes.rules import pages, pieces
from pretok_dagster.attributes.rules.annotators import Rules, pages_of
from pretok_dagster.attributes.rules.characters import code_points, kinds_of
from pretok_dagster.attributes.rules.ngrams import Repeats
from pretok_dagster.attributes.rules.splitting import MARGIN, word_spans
from pretok_dagster.attributes.rules.words import Words
from pretok_dagster.recipe.thresholds import THRESHOLDS

SYLLABLES = [first + second for first in "bdfgklmnprstvz" for second in "aeiou"]
WORDS = [first + second for first in SYLLABLES for second in SYLLABLES]
random.Random(0).shuffle(WORDS)


def words(count, start=0):
    """Different words of four letters."""
    return " ".join(WORDS[start : start + count])


def lines(count, each=10, before="", after="."):
    return "\n".join(f"{before}{words(each, 1000 + at * each)}{after}" for at in range(count))


def prose(count=60):
    """It has `count` words, and passes every rule of Gopher's if they are enough."""
    return f"the {words(count - 2)} and"


def judge(name, *texts, **thresholds):
    return Rules(name, **thresholds).judge(pages_of(texts))


def twice(run, others):
    return f"{words(run, 3000)} {prose(others)} {words(run, 3000)}"


def scattered(run, times):
    return "the and " + " ".join(f"{words(run, 3000)} {words(5, 5 * at)}" for at in range(times))


EXAMPLES = {
    "gopher": [
        ("ok", prose(50)),
        ("empty", ""),
        ("max_duplicate_paragraphs", f"{prose()}\n\nx\n\n\nx"),  # 1 of 3
        ("ok", f"{prose()}\n\nx\n\n\nx\n\ny"),  # 1 of 4
        ("max_duplicate_paragraph_chars", "\n\n".join([prose(), "x", "y", prose()])),
        ("max_duplicate_lines", f"{prose()}\nx\nx"),
        ("max_duplicate_line_chars", "\n".join([prose(), "x", "y", prose()])),
        ("max_top_2_gram", scattered(2, 10)),  # 90 of 357 characters
        ("max_top_3_gram", scattered(3, 3) + " " + words(20, 500)),  # 42 of 227
        ("max_top_4_gram", twice(4, 40)),  # 38 of 237
        ("max_duplicate_5_grams", twice(20, 60)),  # 80 of 497
        ("max_duplicate_6_grams", twice(18, 60)),  # 72 of 477, of which 60 are in runs of 5
        ("max_duplicate_7_grams", twice(14, 56)),  # 56 of 417
        ("max_duplicate_8_grams", twice(16, 72)),  # 64 of 517
        ("max_duplicate_9_grams", twice(18, 90)),  # 72 of 627
        ("max_duplicate_10_grams", twice(20, 112)),  # 80 of 757
        ("ok", twice(20, 121)),  # 80 of 802
        ("min_words", prose(49) + " ! ?"),
        ("min_mean_word_length", " ".join(SYLLABLES)),
        ("max_mean_word_length", " ".join(word * 3 for word in WORDS[:60])),
        ("max_hashes_per_word", prose().replace(" ", " #", 7)),  # 7 of 67
        ("ok", prose().replace(" ", " #", 6)),  # 6 of 66
        ("max_ellipses_per_word", prose().replace(" ", "... ", 7)),
        ("max_bullet_lines", lines(10, before=" • ")),
        ("max_ellipsis_lines", f"{prose()}\n{words(5, 500)}… \n{words(5, 600)}\n"),  # 1 of 3
        ("min_alphabetic_words", f"{prose()} {' '.join(map(str, range(100, 116)))}"),  # 60 of 76
        ("ok", f"{prose()} {' '.join(map(str, range(100, 115)))}"),  # 60 of 75
        ("min_stop_words", f"the {words(60)} the And"),
    ],
    "c4": [
        ("ok", lines(5, after="")),
        ("ok", 'It is one. "Is it two?" It is three! (This is four.) And five'),
        ("min_sentences", "Mr. Lee of the U.S. Navy is one. It costs 2.50 now... or not. Three is here. So is four."),
        ("min_sentences", f"{lines(4)}\nTwo words.\nRead our Privacy Policy.\nPlease enable JavaScript."),
        ("min_sentences", f"{lines(4)}\nA long {'x' * 1001}"),
        ("min_sentences", f"{lines(4, after='.[12]')}"),
        ("min_sentences", ""),
        ("lorem_ipsum", f"{lines(5)}\nLorem Ipsum dolor\nif (a) {{"),
        ("curly_bracket", f"{lines(5)}\nif (a) {{\nLorem Ipsum dolor"),
        ("ok", f"{lines(5)}\nelse {{\nsome javascript {{ here"),
    ],
    "fineweb": [
        ("ok", f"{lines(7, after='')}\n\n \n{words(10)}؟"),  # 1 of 8
        ("empty", " \n\t"),
        ("min_punctuated_lines", f"{lines(8, after='')}\n{words(10)}."),  # 1 of 9
        ("max_short_lines", f"{lines(3, each=6)}\n{words(10)}."),  # 3 of 4 have 30 characters
        ("ok", f"{lines(3, each=6, after='?!')}\n{words(10)}."),
        ("max_duplicate_line_chars", f"{lines(4)}\nabc\nabc"),  # 3 of 206
        ("ok", f"{lines(4)}\nab\nab"),  # 2 of 204
        ("max_newlines_per_word", words(9) + "." + "\n" * 4),  # 4 for 10
        ("ok", words(9) + "." + "\n" * 3),
    ],
}


@pytest.mark.parametrize("name", EXAMPLES)
def test_worked_examples_alone_and_together(name):
    expected, texts = map(list, zip(*EXAMPLES[name], strict=True))
    assert [judge(name, text)[0] for text in texts] == expected
    assert judge(name, *texts, *texts) == expected * 2


@pytest.mark.parametrize("name", EXAMPLES)
def test_every_rule_can_be_turned_off(name):
    for rule, text in EXAMPLES[name]:
        if field := THRESHOLDS[name].model_fields.get(rule):
            assert judge(name, text, **{rule: False if field.default is True else None}) != [rule]


def test_thresholds_can_be_set():
    assert judge("gopher", prose(40), prose(39), prose(46), min_words=40, max_words=45) == [
        "ok",
        "min_words",
        "max_words",
    ]
    assert judge("gopher", f"für {words(60)} und", prose(), stop_words=["für", "und"]) == ["ok", "min_stop_words"]
    ends = [lines(5, after=end) for end in (".", ".[edit]", "", "...")]
    assert judge("c4", *ends, terminal_punctuation=True) == ["ok", "ok", "min_sentences", "min_sentences"]
    assert judge("c4", lines(5, each=1), min_words_per_line=1) == ["ok"]
    assert judge("c4", lines(5, after=""), lines(5), max_word_length=4) == ["ok", "min_sentences"]
    assert judge("fineweb", lines(5), short_line_length=50) == ["max_short_lines"]


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_script_without_spaces_has_no_verdict(name):
    unspaced = ["今天天气很好，我们去公园散步。", "これは Debian の本です。", "วันนี้อากาศดีมาก เราไปเดินเล่น"]
    assert judge(name, *unspaced) == [None] * 3
    assert None not in judge(name, "오늘은 날씨가 좋습니다.", "The name of the city is written 東京 at home.")


def test_words_are_those_of_spacy():
    text = """("Don't," Dr. Lee's well-known aide said...) $3.50, 10% and/or 1-2: https://a.org/x-y. U.S. end.Next😀"""
    spacy = """( " Do n't , " Dr. Lee 's well - known aide said ... ) $ 3.50 , 10 % and / or 1 - 2 : """
    spacy += "https://a.org/x-y . U.S. end . Next 😀"
    points = code_points(text := MARGIN + text + MARGIN)
    assert [text[start:end] for start, end in zip(*word_spans(points, kinds_of(points)), strict=True)] == spacy.split()


def top_chars(split, n):
    runs = Counter(" ".join(split[at : at + n]) for at in range(len(split) - n + 1))
    return sum(len(run) * count for run, count in runs.most_common(1))


def duplicate_chars(split, n):
    seen, chars, at = set(), 0, 0
    while len(run := tuple(split[at : at + n])) == n:
        chars, at = (chars + len("".join(run)), at + n) if run in seen else (chars, at + 1)
        seen.add(run)
    return chars


@given(st.lists(st.lists(st.sampled_from(["a", "bb", "äää"]), max_size=40), min_size=1, max_size=4), st.floats(0, 0.6))
def test_repeated_runs_are_as_defined(splits, share):
    texts = list(map(" ".join, splits))
    repeats, chars = Repeats(Words(texts)), np.maximum(list(map(len, texts)), 1)
    for n in range(2, 7):
        repeats.lengthen(np.ones(len(texts), bool))
        assert list(repeats.top_share()) == list([top_chars(split, n) for split in splits] / chars)
        exceeds = [duplicate_chars(split, n) for split in splits] / chars > share
        assert list(repeats.duplicates_exceed(share)) == list(exceeds)


@given(st.lists(st.text("aZ9 \n\r.'(:/{#-…é中\0"), min_size=1, max_size=5))
def test_a_verdict_depends_on_no_other_page(texts):
    lenient = {"gopher": {"min_words": 0, "max_top_2_gram": 1}, "c4": {"min_sentences": 2}, "fineweb": {}}
    shared = pages_of(texts)
    for name, thresholds in reversed(lenient.items()):
        assert Rules(name, **thresholds).judge(shared) == [judge(name, text, **thresholds)[0] for text in texts]


def test_a_page_that_is_read_in_pieces_is_measured_whole(monkeypatch):
    for module in (pieces, pages):
        monkeypatch.setattr(module, "PIECE_CHARS", 120)
    runs = {rule: None for rule in THRESHOLDS["gopher"].model_fields if "_gram" in rule or rule == "min_stop_words"}
    for name, examples in EXAMPLES.items():
        for rule, text in (example for example in examples if example[0] not in runs):
            assert judge(name, text, **(runs if name == "gopher" else {})) == [rule]
