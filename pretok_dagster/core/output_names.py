"""The names of outputs that a recipe has once for each tokenizer.

Under the tokenizer that the recipe calls `llama`, the source `web` is the output `web.llama`, and that tokenizer itself
is `tokenizer.llama`. Under the default tokenizer both have their plain names.
"""

import re

STAGES = ("raw", "records", "curated", "attribute")
"""What else can follow the dot in the name of an input, and so cannot be the name of a tokenizer."""


def under_tokenizer(name: str, tokenizer: str | None) -> str:
    return f"{name}.{tokenizer}" if tokenizer else name


def plain_name(input_name: str) -> str:
    """Without its tokenizer. An output has no two inputs with the same plain name."""
    subject, _, suffix = input_name.partition(".")
    return input_name if suffix.rpartition(".")[2] in STAGES else subject


def attribute_name(source: str, attribute: str) -> str:
    """The output that lists an attribute's values. A field's name may have any character, and a folder's may not."""
    return f"{source}.{re.sub(r'[^A-Za-z0-9_]', _respelled, attribute)[:120]}.attribute"


def _respelled(found: re.Match[str]) -> str:
    return "-" if found[0] in ".- " else f"-{ord(found[0]):x}"


def side_name(source: str, attribute: str) -> str:
    """What an attribute's side file is listed as, like a source."""
    return f"{source}_{attribute}"
