"""The `args` of the built-in quality rules. The defaults are datatrove's, and null turns a rule off."""

from typing import Annotated, Any

from pydantic import Field, ValidationError

from pretok_dagster.core.safe_text import quote
from pretok_dagster.recipe.fields import InvalidKey, Section, Share, Text, suggest

Count = Annotated[int, Field(ge=0, le=10**9)]
Ratio = Annotated[float, Field(ge=0)]


class GopherThresholds(Section):
    """The repetition rules and the quality rules of Gopher (Rae et al., 2021), in the order in which they apply."""

    max_duplicate_paragraphs: Share | None = 0.3
    """The share of paragraphs that repeat an earlier one."""
    max_duplicate_paragraph_chars: Share | None = 0.2
    """The share of characters in those."""
    max_duplicate_lines: Share | None = 0.3
    """The share of lines that repeat an earlier one."""
    max_duplicate_line_chars: Share | None = 0.2
    """The share of characters in those."""
    max_top_2_gram: Ratio | None = 0.2
    """The share of characters in the commonest run of 2 words."""
    max_top_3_gram: Ratio | None = 0.18
    """The same for 3 words."""
    max_top_4_gram: Ratio | None = 0.16
    """The same for 4 words."""
    max_duplicate_5_grams: Share | None = 0.15
    """The share of characters in runs of 5 words that repeat an earlier run."""
    max_duplicate_6_grams: Share | None = 0.14
    """The same for 6 words."""
    max_duplicate_7_grams: Share | None = 0.13
    """The same for 7 words."""
    max_duplicate_8_grams: Share | None = 0.12
    """The same for 8 words."""
    max_duplicate_9_grams: Share | None = 0.11
    """The same for 9 words."""
    max_duplicate_10_grams: Share | None = 0.1
    """The same for 10 words."""
    min_words: Count | None = 50
    """Words, not counting punctuation."""
    max_words: Count | None = 100_000
    """The same count."""
    min_mean_word_length: Ratio | None = 3
    """The mean length of those words, in characters."""
    max_mean_word_length: Ratio | None = 10
    """The same mean."""
    max_hashes_per_word: Ratio | None = 0.1
    """The number of `#` for each word."""
    max_ellipses_per_word: Ratio | None = 0.1
    """The number of `...` and `…` for each word."""
    max_bullet_lines: Share | None = 0.9
    """The share of lines that start with `•` or `-`."""
    max_ellipsis_lines: Share | None = 0.3
    """The share of lines that end with an ellipsis."""
    min_alphabetic_words: Share | None = 0.8
    """The share of words that have a letter."""
    min_stop_words: Count | None = 2
    """How many different `stop_words` occur."""
    stop_words: list[Text] = ["the", "be", "to", "of", "and", "that", "have", "with"]
    """Give others for another language. Case counts."""


class C4Thresholds(Section):
    """The rules of C4 (Raffel et al., 2020) that drop a whole page."""

    lorem_ipsum: bool = True
    """Fails a page with `lorem ipsum` in a line that counts."""
    curly_bracket: bool = True
    """Fails a page with `{` in a line that counts, unless that line names JavaScript."""
    min_sentences: Count | None = 5
    """Sentences in the lines that count, without those that name JavaScript, cookies or a site's policies."""
    min_words_per_line: Annotated[int, Field(ge=0, le=100)] | None = 3
    """A line with fewer words, split at white space, does not count."""
    max_word_length: Count | None = 1000
    """A line with a longer word does not count."""
    terminal_punctuation: bool = False
    """Whether a line counts only if it ends as a sentence does. C4 has this rule, and FineWeb leaves it out."""


class FineWebThresholds(Section):
    """The rules that FineWeb (Penedo et al., 2024) adds to those of Gopher and C4. They pass over blank lines."""

    min_punctuated_lines: Share | None = 0.12
    """The share of lines that end with `.`, `!`, `?` or their like in another script."""
    max_short_lines: Share | None = 0.67
    """The share of lines of at most `short_line_length` characters."""
    max_duplicate_line_chars: Share | None = 0.01
    """The share of characters in lines that repeat an earlier one."""
    max_newlines_per_word: Ratio | None = 0.3
    """The number of line breaks for each word. It is high in lists."""
    short_line_length: Count = 30
    """The most characters of a short line."""


THRESHOLDS: dict[str, type[Section]] = {"gopher": GopherThresholds, "c4": C4Thresholds, "fineweb": FineWebThresholds}


def check_thresholds(function: str, args: dict[str, Any]) -> None:
    """Raises `InvalidKey` for the first of a built-in attribute's `args` that is wrong."""
    section = THRESHOLDS.get(function, Section)
    for name, value in args.items():
        if name not in section.model_fields:
            advice = suggest(name, section.model_fields) if section.model_fields else "It takes no `args`."
            raise InvalidKey(f"`{function}` has no threshold {quote(name)}. {advice}", "args", name)
        try:
            section.model_validate({name: value})
        except ValidationError as error:
            said = error.errors()[0]["msg"].removeprefix("Value error, ").replace("Input should", f"`{name}` must")
            raise InvalidKey(said, "args", name) from None
