"""A `${VARIABLE}` in a URL may hold a secret, so files are known by the variable's name and not by its value."""

import os.path
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

from pretok_dagster.core.safe_text import public_url

_FROM_FIRST_GLOB = re.compile(r"/?[^/]*[*?\[].*")
_THROUGH_LAST_GLOB = re.compile(r".*[*?\]]")


@dataclass(frozen=True)
class UrlVariables:
    """Those of one URL in a recipe. `stretches` has each value, with the text before it, and what to show instead."""

    stretches: tuple[tuple[str, str], ...] = field(default=(), repr=False)

    @classmethod
    def of(cls, url: str, places: Iterable[tuple[str, int, int]]) -> Self:
        """`places` has each variable's name, and where its value starts and ends in `url`."""
        stretches = []
        for name, start, end in places:
            through = public_url(url[:end])
            before = os.path.commonprefix([public_url(url[:start]), through])  # noqa: RUF071 - these are no paths
            if not public_url(url).startswith(through):
                continue  # It is in the login, which is never shown.
            value, before = through.removeprefix(before), _THROUGH_LAST_GLOB.sub("", before)
            # What a glob finds has only the folders above that glob.
            for part in filter(None, dict.fromkeys([_FROM_FIRST_GLOB.sub("", value), value])):
                stretches.append((before + part, f"{before}${{{name}}}"))
        return cls(tuple(reversed(stretches)))

    def hide(self, url: str) -> str:
        """Of a public URL: that of the recipe, or that of a file which it led to."""
        for filled, shown in self.stretches:
            url = url.replace(filled, shown, 1)
        return url
