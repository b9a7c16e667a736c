"""Every reason for which pretok leaves something out, with its words for people.

Ledgers and drop lists store the names. A source's `transform` may add reasons of its own.
"""

from typing import Literal, NamedTuple


class Reason(NamedTuple):
    """`by` says which outputs give it.

    A reason with a `cut_note` only takes the end off documents, and that note of the ledger counts them.
    pretok acts on the count of a reason that `is_reserved`, so a `transform` may not give it.
    """

    by: Literal["source", "mixture", "either"]
    meaning: str
    cut_note: str | None
    is_reserved: bool


REASONS: dict[str, Reason] = {}


def _reason(
    name: str,
    by: Literal["source", "mixture", "either"],
    words: str,
    cut_note: str | None = None,
    reserved: bool = False,
) -> str:
    REASONS[name] = Reason(by, words, cut_note, reserved)
    return name


DOCUMENTS_CUT, DOCUMENTS_TRUNCATED = "documents_cut", "documents_truncated"

ABOVE_HEADER = _reason("above_header", "source", "The row stands above the header of a CSV or TSV file.", reserved=True)
TAKE = _reason("take", "source", "The record comes after those that `take` asks for.", reserved=True)
WARC_REQUEST = _reason("warc_request", "source", "The WARC record is the crawler's request.", reserved=True)
WARC_METADATA = _reason("warc_metadata", "source", "The WARC record tells of the crawl or of a page.", reserved=True)
WARC_REVISIT = _reason("warc_revisit", "source", "The WARC record only points to an earlier visit.", reserved=True)
HTTP_REDIRECT = _reason("http_redirect", "source", "The server sent the crawler elsewhere.", reserved=True)
HTTP_ERROR = _reason("http_error", "source", "The server answered with an error, such as 404.", reserved=True)
NOT_HTML = _reason("not_html", "source", "The response is not a web page. It may be an image or a PDF.", reserved=True)
TRANSFORM = _reason("transform", "source", "The source's `transform` gave nothing for the record.")
BAD_ROW = _reason("bad_row", "source", "The record is faulty, and `on_bad_row` is `skip`.", reserved=True)
WHERE = _reason("where", "source", "A field does not meet what `where` asks of it.")
EMPTY = _reason("empty", "source", "The record has no text, or its text has no token.")
MIN_CHARS = _reason("min_chars", "source", "The record has fewer characters than `min_chars`.")
MAX_CHARS = _reason("max_chars", "source", "The record has more characters than `max_chars`.")
NOTHING_TRAINED = _reason("untrained", "source", "The record has nothing to train on, and `untrained` is `drop`.")
PADDING = _reason("padding", "source", "The tokens are a token file's padding.", reserved=True)
MAX_DOCUMENT_TOKENS = _reason(
    "max_document_tokens",
    "source",
    "The document is longer than `max_document_tokens`, and lost its end.",
    DOCUMENTS_CUT,
    reserved=True,
)
BLOCKED = _reason("blocked", "either", "The record matches the `blocklist`, or copies one that does.", reserved=True)
OVERLONG = _reason("overlong", "either", "The document is too long, and cannot be split or cut.", reserved=True)
EQUAL_SIDES = _reason("equal_sides", "either", "The pair's two replies have the same tokens, at least once cut.")
SUBSET = _reason("subset", "mixture", "The record is in none of the subsets that were asked for.", reserved=True)
HELD_OUT = _reason("held_out", "mixture", "A copy of the document, or one with its prompt, is in a held-out split.")
TRAINED_EARLIER = _reason("trained_earlier", "mixture", "The document is held out, but an earlier phase trained on it.")
DUPLICATE = _reason("duplicate", "mixture", "A document that stayed has the same content.")
NEAR_DUPLICATE = _reason("near_duplicate", "mixture", "A document that stayed has nearly the same words.")
CONTAMINATED = _reason("contaminated", "mixture", "The document shares text with an eval.")
UNSELECTED = _reason(
    "unselected", "mixture", "The mixture's groups, weights or budget did not call for the document.", reserved=True
)
TRUNCATED = _reason(
    "truncated",
    "mixture",
    "The document is longer than `sequence_len`, and lost its end.",
    DOCUMENTS_TRUNCATED,
    reserved=True,
)
REMAINDER = _reason("remainder", "mixture", "The tokens come after the last full row.", reserved=True)

GIVEN_BY_TRANSFORM = "The source's `transform` gave this reason."
NO_PAGE = (WARC_REQUEST, WARC_METADATA, WARC_REVISIT, HTTP_REDIRECT, HTTP_ERROR, NOT_HTML)
RESERVED = tuple(name for name, reason in REASONS.items() if reason.is_reserved)


def meaning(name: str) -> str:
    return REASONS[name].meaning if name in REASONS else GIVEN_BY_TRANSFORM
