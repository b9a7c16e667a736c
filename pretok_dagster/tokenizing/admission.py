"""Whether the fast engine may serve a tokenizer: only if it matches the reference on texts chosen to trip it.

Unigram and WordPiece have no fast engine, as none gave the same ids for T5, XLM-R and BERT on the benchmark corpus.
`fastokens` 0.3.5 loads none of them. `tokenizers` 1.0.1 differs on T5, and does not install beside `transformers`.
kitoken 0.11.1 differs on all three. tokie 0.1.4 differs on T5 and BERT, and fails the probes for XLM-R.
splintr-rs 0.22 fails a probe for T5 and XLM-R: it gives two ids for the text `<unk><unk>`, and the reference one.
"""

from __future__ import annotations

import random
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np

from pretok_dagster.core.safe_text import quote

if TYPE_CHECKING:
    from pretok_dagster.tokenizing.encoder import Engines

_PROBES = [
    "The quick brown fox doesn't jump; it's 3.14159 o'clock, and THEY'VE GOT 1234567890 reasons.",
    "def f(x):\n\tif x:\r\n        return  {'a': [1, 2]}   \n\n\n  # done \t \n",
    " leading",
    "trailing  ",
    "\n",
    "▁a ▁ b▁▁c <0x41>",
    "",
    "naïve café, nai\u0308ve cafe\u0301, Å \u212b A\u030a, q\u0323\u0307 q\u0307\u0323, ﬁ ǅ İı ſ ß ① ｆｕｌｌ ½ ²",
    "日本語のテキスト、中文文本。한국어 \u1112\u1161\u11ab Русский Ελληνικά עברית العربية हिन्दी ไทย ١٢٣",
    "👩\u200d👩\u200d👧 🇳🇴 ❤\ufe0f \U0001f3fd \ufffd \ufeff \u200b \u00ad",
    "a\u00a0b\u2003c\u2028d\u2029e\u0085f\u3000g\x0bh\x0ci\x1cj\u180ek",
    "https://example.org/a_b?c=1&d=%20 <tag attr='x'> ==== ---- .... !!!! 'S 'Ll \\n",
    " " * 300 + "a" * 300 + "\n" * 40 + "9" * 50,
]
_BLOCKS = [(0x20, 0x7F), (0x20, 0x7F), (0xA0, 0x530), (0x900, 0xE80), (0x2000, 0x3100), (0x1F300, 0x1FB00)]
_MOST_OF_A_SORT = 500


def reason_to_refuse(engines: Engines) -> str | None:
    """None if the fast engine is admitted."""
    try:
        engines.fast  # noqa: B018 - loads it
    except ImportError:
        return "fastokens is not installed"
    except ValueError as error:
        return f"the fast engine cannot load it ({error})"
    added = [token.content for token in engines.reference.get_added_tokens_decoder().values()]
    probes = [*_PROBES, *_random_texts(), *_around_added_tokens(added)]
    if engines.sentence_piece:
        probes += [f"{word}\n{word}\n" for word in engines.sentence_piece.words_of_unknown_letters()[:_MOST_OF_A_SORT]]
    served = 0
    for parse_special in (False, True):
        expected = engines.encode_reference(probes, parse_special)
        for position, text in enumerate(probes):
            try:
                ids = engines.encode_fast([text], parse_special).ids
            except ValueError:
                continue  # A text that it refuses goes to the reference.
            if not np.array_equal(ids, expected.at(position)):
                return f"the fast engine differs from the reference on {quote(text)}"
            served += 1
    return None if served > len(probes) else "the fast engine refuses most texts"


def _random_texts() -> list[str]:
    dice = random.Random(0)
    return ["".join(chr(dice.randrange(*dice.choice(_BLOCKS))) for _ in range(24)) for _ in range(100)]


def _around_added_tokens(added: list[str]) -> list[str]:
    """Each token among words and spaces, and run into any token that begins the way it ends."""
    by_start: dict[str, dict[str, None]] = {}
    for token in added:
        for size in range(1, len(token)):
            by_start.setdefault(token[:size], {})[token] = None
    overlaps = (
        f"a{token}{other[size:]}b"
        for token in added
        for size in range(1, len(token))
        for other in islice(by_start.get(token[-size:], ()), 3)
    )
    return [*(f"{token}a {token} b{token}{token}\n{token}" for token in added), *islice(overlaps, _MOST_OF_A_SORT)]
