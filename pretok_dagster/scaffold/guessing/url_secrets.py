"""A recipe is shared and committed, so a URL's login and signature are read from the environment."""

import re
from urllib.parse import parse_qsl, urlsplit

from pretok_dagster.scaffold.guessing.recipe_text import WithVariables

LOGIN, QUERY = "DATA_LOGIN", "DATA_QUERY"
MEANINGS = {LOGIN: "the part of the URL before `@`", QUERY: "the part of the URL after `?`"}

_SECRET_KEY = re.compile("sig|token|key|secret|credential|pass|auth|code|jwt", re.IGNORECASE)
_LONG_VALUE = 20


def without_secrets(url: str) -> tuple[str, list[str]]:
    """The URL for the recipe, and the variables that it reads. A query such as `download=true` stays."""
    if "://" not in url:
        return url, []
    parts = urlsplit(url)
    written, variables = url.replace("${", "$${"), []
    login = parts.netloc.rpartition("@")[0]
    # In `abfs://container@account…` it is no login.
    if parts.password is not None or (login and parts.scheme in ("http", "https")):
        written = written.replace(f"{login.replace('${', '$${')}@", f"${{{LOGIN}}}@", 1)
        variables.append(LOGIN)
    pairs = parse_qsl(parts.query, keep_blank_values=True) if parts.scheme in ("http", "https") else []
    if any(_SECRET_KEY.search(key) or len(key + value) > _LONG_VALUE for key, value in pairs):
        written = f"{written.partition('?')[0]}?${{{QUERY}}}"
        variables.append(QUERY)
    return WithVariables(written), variables
