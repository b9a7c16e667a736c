"""How much text is worked on at once. Short pages go in groups, and a long one in pieces, which bounds the memory."""

from collections.abc import Iterator, Sequence

PIECE_CHARS = 1_500_000
"""A word's index in a piece must fit in 21 bits."""
_GROUP_CHARS = 2**19
"""Enough to hide the cost of a call to NumPy, and little enough for its arrays to stay in the processor's cache."""


def in_groups(texts: Sequence[str]) -> Iterator[Sequence[str]]:
    """Consecutive texts. A long one stands alone."""
    start = chars = 0
    for end, text in enumerate(texts):
        if (chars := chars + len(text) + 1) > _GROUP_CHARS and end > start:
            yield texts[start:end]
            start, chars = end, len(text) + 1
    yield texts[start:]


def pieces_of(text: str) -> Iterator[str]:
    """Each has at most `PIECE_CHARS`, and ends before a space or a line break if one is near."""
    start = 0
    while len(text) - start > PIECE_CHARS:
        end = start + PIECE_CHARS
        space = max(text.rfind(character, end - PIECE_CHARS // 8, end) for character in " \n")
        yield text[start : (start := space if space > 0 else end)]
    yield text[start:]


def pieces_between(text: str, separator: str) -> Iterator[str]:
    """Each ends at the first `separator` after `PIECE_CHARS`, which is left out."""
    start = 0
    while (end := text.find(separator, start + PIECE_CHARS)) >= 0:
        yield text[start:end]
        start = end + len(separator)
    yield text[start:]
