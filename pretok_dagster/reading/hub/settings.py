"""A dataset's card may say how its files are read. pretok reads them that way, or stops."""

import codecs
from collections.abc import Mapping

from pretok_dagster.core.safe_text import quote
from pretok_dagster.recipe.file_names import format_and_compression
from pretok_dagster.recipe.sources.base import Source

_DELIMITERS = {"csv": ",", "tsv": "\t"}
_USUAL = {("header", "0"), ("sample_by", "document")}


def format_of(path: str, source: Source, settings: Mapping[str, str]) -> str | None:
    """To `load_dataset`, each line of a text file is a record, unless the card says otherwise."""
    named = format_and_compression(path)[0]
    if source.format or named != "text":
        return source.format or named
    return "text" if settings.get("sample_by") == "document" else "lines"


def unmet_setting(path: str, source: Source, settings: Mapping[str, str], url: str) -> str | None:
    """Why the file at `url` would not give the records that `load_dataset` gives, and what to do."""
    others = {key: value for key, value in settings.items() if (key, value) not in _USUAL}
    separator, encoding = others.pop("sep", None), others.pop("encoding", None)
    delimiter = others.pop("delimiter", separator)
    usual_delimiter = _DELIMITERS.get(format_of(path, source, settings) or "")
    if delimiter and len(delimiter) > 1:
        others["sep"] = delimiter
    if others:
        said = ", ".join(f"`{key}: {value[:200]}`" for key, value in others.items())
        remedy = " and choose the records with `where`" if "filters" in others else ""
        return (
            f"its card sets {said}, which pretok does not apply. To read the files as they are, name them under "
            f"`files` (such as {url}){remedy}. Or save what `load_dataset` gives with `to_parquet`."
        )
    if delimiter and usual_delimiter and delimiter != (source.delimiter or usual_delimiter):
        typed = '"\\t"' if delimiter == "\t" else quote(delimiter)
        return f"its card says that its cells are parted by {quote(delimiter)}. Set `delimiter: {typed}`."
    if encoding and _codec(encoding) != _codec(source.encoding):
        return f"its card says that its text is in {quote(encoding)}. Set `encoding: {encoding[:40]}`."
    return None


def _codec(name: str) -> str:
    try:
        return codecs.lookup(name).name.removesuffix("-sig")
    except LookupError:
        return name
