"""What an entry matches, and what is said of a faulty list."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pretok_dagster.core.errors import RecipeError
from pretok_dagster.recipe.blocklist import Blocklist
from pretok_dagster.records.matching import Matcher
from pretok_dagster.records.phrases import Phrases

TEXT = st.text("aAsSßẞkKKіІé \n\u00a0\u2003", max_size=12)


@settings(max_examples=150)
@given(st.lists(TEXT.map(lambda text: text[:3]), max_size=3), TEXT)
def test_the_quick_look_misses_nothing_that_folding_finds(phrases, text):
    def plain(text):
        return " ".join(text.casefold().split())

    expected = {phrase for phrase in phrases if plain(phrase) and plain(phrase) in plain(text)}
    assert Phrases((phrase, phrase) for phrase in phrases).within(text) == expected


@pytest.mark.parametrize(
    ("value", "matches"),
    [
        ("https://example.net", True),
        ("HTTP://me:pw@A.B.Example.NET.:8080/x", True),
        ("example.net/page", True),
        ("ada@example.net", True),
        (["https://other.org", "//example.net"], True),
        ("https://notexample.net/", False),
        ("https://example.net.org/", False),
        ("https://other.org/example.net?to=a@example.net", False),
        ("https://example.net@other.org/", False),
        (None, False),
    ],
)
def test_a_domain_stands_for_its_subdomains(value, matches):
    assert bool(Matcher([("key", "domain", "meta.url", "example.net")]).in_record({"meta": {"url": value}})) == matches


@pytest.mark.parametrize(("value", "matches"), [(7, True), (7.0, True), ("7", True), ([1, 7], True), (77, False)])
def test_equals_takes_the_whole_value_however_it_is_typed(value, matches):
    assert bool(Matcher([("key", "equals", "id", "7")]).in_record({"id": value})) == matches


@pytest.mark.parametrize(
    "line",
    [
        "- Secret",
        "- {text: Secret, Street}",
        "- {text: [Secret]}",
        "- {equals: Secret}",
        '- {text: "Secret}',
        "- {field: url, domain: https://Secret.org}",
        '- {field: Secret, equals: " "}',
    ],
)
def test_a_faulty_entry_is_named_by_its_line_alone(project, line):
    project.source("web", ["a"])
    project.recipe["blocklist"] = "list.yaml"
    (project.folder / "list.yaml").write_text(f"- {{text: sound}}\n{line}")
    with pytest.raises(RecipeError, match=r"list\.yaml, line [23]: ") as raised:
        Blocklist.of(project.save())
    assert "Secret" not in str(raised.value)
