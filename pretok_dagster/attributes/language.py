"""The language of each record, by Compact Language Detector 2, which has its model inside."""

import string
from collections.abc import Sequence
from functools import partial
from importlib.metadata import version
from types import ModuleType

import pyarrow as pa
import pyarrow.compute as pc

from pretok_dagster.attributes.annotator import VALUE, Annotator, Batch
from pretok_dagster.attributes.libraries import web_library
from pretok_dagster.core.keys import key_of

_REVISION = 1
_MOST_CHARS = 1_000_000
_UNKNOWN = "un"
_CODE = r"[!-~]*[_/\\@=][!-~]*"
"""URLs, paths and the names of variables, which look like English in any language."""
_REFUSED = r"[\x00-\x08\x0b\x0e-\x1f\x7f-\x9f\x{fdd0}-\x{fdef}]|" + "|".join(
    rf"[\x{{{plane:x}fffe}}\x{{{plane:x}ffff}}]" for plane in range(17)
)
"""The detector takes no text that has a control character or a noncharacter."""
_LATIN = string.ascii_letters.encode()
_OTHER_SCRIPTS = bytes([*range(0xCE, 0xE1), *range(0xE3, 0xEE)])
"""In UTF-8, the first bytes of Greek, Cyrillic, Hebrew, Arabic, the scripts of India, Han, kana and Hangul."""
_ISO_639 = {"iw": "he", "jw": "jv", "zh-Hant": "zh", _UNKNOWN: None, "zzp": None}
"""The detector's codes that differ. It also has `xx-…`, for a script in which it knows no language."""


class Language(Annotator):
    def __init__(self) -> None:
        web_library("pycld2")

    @property
    def key(self) -> str:
        return key_of(["language", _REVISION, version("pycld2")])

    def annotate(self, batch: Batch) -> dict[str, pa.Array]:
        return {VALUE: pa.array(languages_of(batch.texts()), pa.large_string())}


def languages_of(texts: Sequence[str]) -> list[str | None]:
    """That of most of each text, or of the start of a very long one. None where there is too little to tell."""
    prose = pa.array((text[:_MOST_CHARS].encode() for text in texts), pa.large_string(), size=len(texts))
    prose = pc.replace_substring_regex(prose, f"{_CODE}|{_REFUSED}", " ").cast(pa.large_binary())
    return list(map(partial(_language_of, web_library("pycld2")), prose.to_pylist()))


def _language_of(cld2: ModuleType, text: bytes) -> str | None:
    without_latin = text.translate(None, _LATIN)
    others = len(without_latin) - len(without_latin.translate(None, _OTHER_SCRIPTS))
    is_latin = 2 * others <= len(text) - len(without_latin)
    # The detector judges each run of one script apart, and Latin names would cut others into runs too short for it.
    _, _, found = cld2.detect(text if is_latin else without_latin, isPlainText=True)
    if found[0][1] == _UNKNOWN and not is_latin:
        # It finds no language in a tenth of Russian paragraphs. The hint bears on Cyrillic alone. In Latin letters it
        # is not made to guess, as it would find a language in any jumble.
        _, _, found = cld2.detect(without_latin, isPlainText=True, bestEffort=True, hintLanguageHTTPHeaders="ru")
    code = next((code for _, code, _, _ in found if code != _UNKNOWN), _UNKNOWN)
    return None if code.startswith("xx-") else _ISO_639.get(code, code)


BUILT_INS = {"language": Language}
