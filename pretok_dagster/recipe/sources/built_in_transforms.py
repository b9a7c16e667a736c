"""The transforms that a recipe names without a file. Their code is in `records/transforms/built_in`."""

from typing import Any

from pretok_dagster.core.safe_text import quote
from pretok_dagster.recipe.fields import InvalidKey

PARAMETERS: dict[str, dict[str, type]] = {
    "c4_lines": {"min_words_per_line": int, "max_word_length": int, "terminal_punctuation": bool},
    "mask_pii": {},
}
"""What each takes of `transform_args`."""


def check_arguments(transform: list[str], arguments: dict[str, Any]) -> None:
    """A user's function says what it takes only once it is loaded."""
    taken = {key: kind for name in transform for key, kind in PARAMETERS.get(name, {}).items()}
    for key, value in arguments.items():
        if key not in taken and set(transform) <= set(PARAMETERS):
            known = f"; there are {', '.join(taken)}" if taken else ""
            raise InvalidKey(f"{quote(key)} is no parameter of {' or '.join(transform)}{known}", "transform_args")
        if key in taken and not (isinstance(value, int) and value >= 0 and type(value) is taken[key]):
            expected = "true or false" if taken[key] is bool else "a whole number, 0 or more"
            raise InvalidKey(f"`{key}` must be {expected}, not {quote(value)}", "transform_args")
