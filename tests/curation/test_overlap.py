import gzip
import json
import re
import string
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pretok_dagster.attributes.overlap.finding import EvalItem, Overlap, OverlapFinder, unmatchable
from tests.support import public_data

QUESTION = "Mara's café sells 1,200 buns on market days, and half as many when rain closes the Straße outside."
NUMBERS = " ".join(map(str, range(1, 21)))
PREAMBLE = "Read the question below with care, think about every step, and then give your final answer in bold."
LICENCE = (
    "# Permission is hereby granted to anybody who holds a copy of this program\n"
    "# to use it, change it and pass it on, for any purpose and without a fee.\n"
)
IMPORTS = "import os\nimport sys, json\nimport numpy as np\nfrom typing import (\n  Any, Dict, List,\n  Optional)\n"


def words(count, stem="word"):
    return " ".join(f"{stem}{number}" for number in range(count))


def items_of(*pairs):
    return [EvalItem(f"item {position}", *pair) for position, pair in enumerate(pairs)]


def finder_of(*pairs):
    return OverlapFinder(items_of(*pairs))


def named(finder, *documents):
    """The item that each document is found to hold, or None."""
    found = finder.find([[texts] if isinstance(texts, str) else texts for texts in documents])
    items = {overlap.document: overlap.item for overlap in found}
    return [items.get(position) for position in range(len(documents))]


def test_an_overlap_names_the_item_and_quotes_the_document():
    page = f"½ ﬁne Überschrift 🙂\n{QUESTION.upper()} More."
    assert finder_of((QUESTION, "600")).find([[], ["", "harmless"], ["hello", page]]) == [
        Overlap(2, "item 0", QUESTION.upper().removesuffix("."))
    ]


@pytest.mark.parametrize(
    "copy",
    [
        QUESTION.lower(),
        QUESTION.replace(" ", "\u00a0").replace("'", "’"),
        QUESTION.replace(" ", "\r\n\t  "),
        QUESTION.replace(" ", ""),
        QUESTION.replace("é", "e\u0301"),
        re.sub(r"[^\w ]", "", QUESTION),
        re.sub(r"([^\w ])", r" \1 ", QUESTION),
        QUESTION.replace("half", "ｈａ\u00adｌｆ\ud800"),
        QUESTION.replace(" ", " " * 20_000),
    ],
    ids=range(9),
)
def test_case_spacing_and_punctuation_do_not_matter(copy):
    assert named(finder_of((QUESTION, "")), copy) == ["item 0"]


def test_thirteen_whole_words_match_and_twelve_do_not():
    copies = words(13), words(12), words(13) + "0", "s" + words(13)
    assert named(finder_of(("", words(30))), *copies) == ["item 0", None, None, None]


@pytest.mark.parametrize("text", [words(8), words(12), "if a b c d e f g", "7 * 3 + 1 - 9 + 2 * 4 - 8 + 5"])
@pytest.mark.parametrize("indent", range(8))
def test_a_short_part_is_matched_whole(text, indent):
    copies = f"{'x' * indent} {text}", text.rsplit(" ", 1)[0]
    assert named(finder_of((text, "yes")), *copies) == named(finder_of(("why", text)), *copies) == ["item 0", None]


def test_short_halves_are_matched_together():
    prompt, solution = "Which river runs through Vienna?", "The Danube does."
    pairs = (prompt, solution), ("Name a large blue animal.", "A whale."), ("", "?")
    finder = finder_of(*pairs)
    copies = [prompt, solution], f"Q: {prompt}\nAnswer: {solution}", prompt, solution
    assert named(finder, *copies) == ["item 0", "item 0", None, None]
    assert unmatchable(items_of(*pairs)) == ["item 1", "item 2"]


def test_a_short_function_is_found_without_its_docstring_and_so_is_the_docstring():
    head, task, body = "def twice(n: int) -> int:\n", "Give back double the number that was passed in.", "return n * 2"
    finder = finder_of((f'import math\n{head}    """{task}"""\n', body))
    assert named(finder, head + body, f"Write twice(). {task}", head, body) == ["item 0", "item 0", None, None]


def test_scripts_without_spaces():
    question = "小明有五个苹果，他给了妹妹两个，又从商店买了七个，请问他现在一共有多少个苹果？"
    thai = "แม่ค้ามีมะม่วงสิบสองผลและขายไปห้าผลในตอนเช้าเธอจะเหลือมะม่วงกี่ผล"
    same_codes = question.replace("妹", chr(ord("妹") + 127))
    copies = f"题{question[1:]}答", " ".join(question), question[:18], same_codes, f"ก{thai}ก"
    assert named(finder_of((question, ""), (thai, "")), *copies) == ["item 0", "item 0", None, None, "item 1"]


@pytest.mark.parametrize(
    "stock",
    [
        LICENCE,
        IMPORTS,
        NUMBERS,
        " ".join(string.ascii_lowercase),
        "0 " * 20,
        "one two three four five six seven eight nine ten eleven twelve thirteen",
    ],
)
def test_boilerplate_alone_is_harmless_but_an_item_made_of_it_is_found(stock):
    for item in (f"{stock}\n{words(13)}", ""), (stock, words(13)), (words(13), stock):
        assert named(finder_of(item), stock, f"{stock}\nword0 else", words(13)) == [None, None, "item 0"]
    assert named(finder_of((stock, "")), stock) == ["item 0"]
    assert named(finder_of(("Go on.", stock)), stock, ["Go on.", stock]) == [None, "item 0"]


def test_prose_about_imports_and_licences_is_no_boilerplate():
    text = "import duty on a car is 12 percent, and a license to drive it costs 40 dollars"
    assert named(finder_of((text, words(13))), text) == ["item 0"]


def test_a_preamble_or_solution_of_many_items_is_harmless():
    refusal = "None of the choices given above is the right one."
    questions = [words(20, "long"), words(9, "short"), "Why so?"]
    finder = finder_of(*[(f"{PREAMBLE} {question}", refusal) for question in questions])
    assert named(finder, PREAMBLE, refusal, f"{PREAMBLE} Why not?") == [None] * 3
    assert named(finder, *questions[:2], f"{PREAMBLE} Why so?") == ["item 0", "item 1", "item 2"]


def test_repeats_in_the_eval_or_the_training_data_spare_nothing():
    assert named(finder_of(*[(QUESTION, "600")] * 5), *[QUESTION] * 2000) == ["item 0"] * 2000
    variants = [f"{QUESTION} Day {day}?" for day in range(5)]
    assert named(finder_of(*[(text, "") for text in variants]), *variants) == [f"item {day}" for day in range(5)]


def test_the_best_item_has_the_most_phrases_found_then_the_fewest_missing():
    finder = finder_of((words(14), words(20, "other")), (words(14), ""), (words(80, "long"), ""))
    assert named(finder, words(14), [words(14), words(13, "other")]) == ["item 1", "item 0"]
    assert finder.find([[words(14), words(80, "long")]]) == [Overlap(0, "item 2", words(80, "long")[:300])]


def test_a_match_never_spans_documents():
    first, second = words(13).split(" word7 ")
    assert named(finder_of((words(13), "")), first, f"word7 {second}") == [None, None]


def test_nothing_to_find_or_to_search():
    assert finder_of().find([[QUESTION]]) == finder_of((QUESTION, "")).find([]) == []


@pytest.mark.parametrize("boundary", [1 << 14, 1 << 17])
def test_a_match_is_found_across_the_pieces_of_a_long_page(boundary):
    finder = finder_of((words(13), ""))
    for before in range(boundary - 90, boundary + 9):
        assert finder.find([["é" * before + f" {words(13)} end"]]) == [Overlap(0, "item 0", words(13))]


def test_a_huge_document_takes_memory_near_its_own_size():
    finder, page = finder_of((QUESTION, "")), "Some “harmless” text. " * 400_000 + QUESTION
    tracemalloc.start()
    found = named(finder, page)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found == ["item 0"]
    assert peak < 2 * len(page)


def plain_phrases(part):
    size = min(13, len(part))
    return [part[first : first + size] for first in range(len(part) - size + 1)] if size >= 8 else []


def plain_holds(document, prompt, solution):
    phrases = plain_phrases(prompt) + plain_phrases(solution)
    if not phrases and len(prompt + solution) >= 8:
        phrases = [prompt + solution]
    return any(document[first : first + len(phrase)] == phrase for phrase in phrases for first in range(len(document)))


# No word starts another, so equal letters mean equal words. Two items with no repeated word hold no boilerplate.
VOCABULARY = [head + tail for head in "bcdfghжλ" for tail in ("x", "y", "z", "é", "ßq", "uvw", "illion")]
PARTS = st.integers(0, 20).flatmap(lambda size: st.permutations(VOCABULARY).map(lambda order: order[:size]))


@settings(max_examples=150)
@given(st.lists(st.tuples(PARTS, PARTS), min_size=1, max_size=2), st.randoms(use_true_random=True))
def test_agrees_with_a_plain_search_of_word_lists(items, random):
    documents, texts = [], []
    for _ in range(12):
        document = []
        for _ in range(random.randrange(3)):
            prompt, solution = random.choice(items)
            source = random.choice([prompt, solution, prompt + solution])
            document += random.choices(VOCABULARY, k=random.randrange(3))
            document += source[random.choice([0, 0, 1, 5]) : random.choice([None, None, -1, 13])]
        gaps = [" ", "\n\t", "_", "’", "\u00a0", " — ", "🙂"]
        spelled = [random.choice([word, word.upper()]) + random.choice(gaps) for word in document]
        cut = random.randint(0, len(spelled))
        documents.append(document)
        texts.append(["".join(spelled[:cut]), "".join(spelled[cut:])])

    found = finder_of(*[(" ".join(prompt), " ".join(solution)) for prompt, solution in items]).find(texts)

    held = [[f"item {n}" for n, item in enumerate(items) if plain_holds(document, *item)] for document in documents]
    assert [overlap.document for overlap in found] == [position for position, names in enumerate(held) if names]
    for overlap in found:
        assert overlap.item in held[overlap.document]
        assert overlap.text in "\n".join(texts[overlap.document])


def records(relative):
    path = public_data(relative)
    with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as lines:
        return [json.loads(line) for line in lines]


@pytest.fixture(scope="module")
def humaneval():
    return finder_of(
        *[(task["prompt"], task["canonical_solution"]) for task in records("humaneval/HumanEval.jsonl.gz")]
    )


@pytest.fixture(scope="module")
def gsm8k():
    return finder_of(*[(task["question"], task["answer"]) for task in records("gsm8k/test.jsonl")])


@pytest.mark.parametrize("field", ["prompt", "instruction", "declaration"])
@pytest.mark.parametrize(
    "disguise",
    [
        str,
        str.lower,
        lambda text: text.replace("    ", "\t"),
        lambda text: re.sub(r"[^\w\s]", "", text),
        lambda text: "Café talk. " * 1480 + text + " More talk." * 500,
    ],
)
def test_all_of_humanevalpack_is_found(humaneval, field, disguise):
    tasks = records("humanevalpack/humanevalpack_python.jsonl")
    found = named(humaneval, *[disguise(f"{task[field]}\n{task['canonical_solution']}") for task in tasks])
    # Tasks 56 and 61 differ only in their kind of bracket.
    assert found == [f"item {56 if task == 61 else task}" for task in range(164)]


def test_every_gsm8k_question_is_found_in_a_chat(gsm8k):
    chats = [["Be brief.", f"Help! {task['question'].lower()}", "42"] for task in records("gsm8k/test.jsonl")]
    assert named(gsm8k, *chats) == [f"item {task}" for task in range(1319)]


def test_harmless_data_is_kept(humaneval, gsm8k):
    pairs = [[pair["prompt"], pair["completion"]] for pair in records("code-instruct/oasstcommitpackftmanual.jsonl")]
    pages = [[page["text"]] for page in records("c4/c4-sample.00000-of-00001.json.gz")]
    for finder in humaneval, gsm8k:
        assert len(finder.find(pairs)) <= len(pairs) // 100
        assert len(finder.find(pages)) <= len(pages) // 100
