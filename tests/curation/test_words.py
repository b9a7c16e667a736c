import pytest

from pretok_dagster.attributes.words import is_word_edge, words_of


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("has_close(x,y) -> 1.5", ["has", "close", "x", "y", "1", "5"]),
        ("“Don’t”\u00a0go—don\u02bct", ["don", "t", "go", "don", "t"]),
        ("ÉCOLE e\u0301cole Straße ΟΔΟΣ οδός", ["ecole", "ecole", "strasse", "οδοσ", "οδοσ"]),
        ("ﬁn Ｆｉｎ 𝐅𝐢𝐧 x² İı", ["fin", "fin", "fin", "x2", "ii"]),
        ("我有3个苹果。OK", ["我有", "3", "个苹", "果", "ok"]),
        ("किताब 한국어", ["किताब", "한국어"]),
        ("❤\ufe0f \ud800 \0 1\ufe0f\u20e3", ["1"]),
    ],
)
def test_words_lose_case_accents_and_punctuation(text, words):
    assert words_of(text) == words


def test_every_position_is_an_edge_in_a_script_without_spaces():
    text = "ab c苹果"
    assert [position for position in range(7) if is_word_edge(text, position)] == [0, 2, 3, 4, 5, 6]
