"""Text that is safe to show: no secret, and nothing that a terminal would obey."""

import re
from collections.abc import Sequence
from urllib.parse import urlsplit

_AT_SIGN_IS_PUBLIC = ("abfs", "abfss", "az", "hf")
"""In `abfs://container@account…` and `hf://name@revision`, what comes before it is no login."""
_MOST_NESTED = 20
_AFTER_A_URL = "'\"`)]>,.:;"
_VARIABLE = re.compile(r"\$\{\w+\}")
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def public_url(url: str) -> str:
    """A URL without its login, and without its query, where signatures travel. A path comes back as it is."""
    protocols, separator, rest = url.partition("://")
    if not separator:
        return url
    if rest.partition("?")[0].count("://") > _MOST_NESTED:
        return f"{protocols}://…"
    protocol = protocols.lower()  # in a message, with a quote or a bracket before it
    is_web = protocol.endswith(("http", "https"))
    first, _, chained = rest.partition("::")
    if not is_web and "://" in chained:  # fsspec's `zip://a.jsonl::https://…`
        return f"{public_url(f'{protocols}://{first}')}::{public_url(chained)}"
    try:
        parts = urlsplit(f"//{rest}", allow_fragments=is_web)
        if is_web or ("@" in rest and not rest.startswith("arn:")):
            # This raises where a `/` or `?` in a password has cut the host short.
            urlsplit(f"//{_VARIABLE.sub('0', parts.netloc)}").port  # noqa: B018
    except ValueError:
        return f"{protocols}://…" if is_web or "@" in rest or "=" in rest else url
    keeps_user = protocol.endswith(_AT_SIGN_IS_PUBLIC) and parts.password is None
    host = parts.netloc if keeps_user else parts.netloc.rpartition("@")[2]
    # In a bucket, `?` may be a glob's wildcard, as in `part-?/lang=en`.
    key, equals, _ = parts.query.partition("=")
    is_wildcard = "?" in rest and not is_web and (not equals or "/" in key)
    # The path of a proxy's URL may be a URL itself.
    return f"{protocols}://{host}{public_url(parts.path)}" + (f"?{parts.query}" if is_wildcard else "")


def redact(text: str) -> str:
    """A message, with `public_url` applied to each URL in it. There, a URL ends at the next white space."""
    if "://" not in text:
        return text
    return "".join(map(_redact_word, re.split(r"(\s+)", text)))


def _redact_word(word: str) -> str:
    url = word.rstrip(_AFTER_A_URL)
    return public_url(url) + word[len(url) :]


def printable(text: str) -> str:
    """Spell out control characters, except tab and newline."""
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def quote(value: object, limit: int = 80) -> str:
    """The start of a user's value, on one line, for a message."""
    text = repr(value[: limit + 1] if isinstance(value, str | bytes) else value)
    return text if len(text) <= limit + 3 else text[:limit] + "…"


def some_of(names: Sequence[str], most: int = 5) -> str:
    """The start of a list, for a message."""
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
