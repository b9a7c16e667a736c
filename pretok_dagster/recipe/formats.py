"""The registry of file formats and that of exports. A new one is a module, and a line here.

They name their code as text, since a recipe lies below the packages that read and export.
"""

from typing import TYPE_CHECKING, Literal, NamedTuple


class FileFormat(NamedTuple):
    """`reader` is a module of `reading/formats`, whose `read` yields blocks or row ranges.

    Raise `revision` when the same bytes give other records, or are cut into other blocks. It enters shard keys.
    `extra` is the one of pretok's that has the reader's libraries.
    """

    reader: str
    extensions: tuple[str, ...]
    revision: int = 1
    extra: str | None = None

    @property
    def is_columnar(self) -> bool:
        """Whether it reads only the columns that are asked for."""
        return self.reader in ("parquet", "arrow")

    @property
    def is_table(self) -> bool:
        """Whether the fields that are asked for bear on how it is read."""
        return self.is_columnar or self.reader in ("csv", "tsv")


FILE_FORMATS = {
    "jsonl": FileFormat("json", ("jsonl", "ndjson"), revision=2),
    "json": FileFormat("json", ("json",), revision=2),
    "parquet": FileFormat("parquet", ("parquet", "pq"), revision=2),
    "arrow": FileFormat("arrow", ("arrow", "feather"), revision=2),
    "csv": FileFormat("csv", ("csv",), revision=3),
    "tsv": FileFormat("tsv", ("tsv",), revision=3),
    "text": FileFormat("text", ("txt",), revision=2),
    "lines": FileFormat("lines", ()),
    "warc": FileFormat("warc", ("warc",), extra="web"),
    "wet": FileFormat("warc", ("wet",), extra="web"),
    "html": FileFormat("html", ("html", "htm"), extra="web"),
}
"""A format with no extension is one that only Hub datasets have, so a recipe cannot name it."""

WHOLE_FILE_FORMATS = ("text", "html")
"""A file is one record, which has its `path`."""
WEB_FORMATS = ("warc", "wet", "html")
EXTRACTED_FORMATS = ("warc", "html")
"""Their text is dear to make, so it is stored as a transform's results are."""

EXPORT_FORMATS = {
    "hf": "hf:export",
    "llamafactory": "llamafactory:export",
    "llmc": "llmc:Llmc.export",
    "mds": "mds:export",
    "megatron": "megatron:Megatron.export",
    "megatron_bridge": "megatron_bridge:export",
    "nanotron": "nanotron:Nanotron.export",
    "olmo": "olmo:Olmo.export",
    "trl": "trl:export",
    "verl": "verl:export",
}
"""Each one's module in `exporting`, and the function there that takes a `Job`."""

if TYPE_CHECKING:
    Format = str
    ExportFormat = str
else:
    Format = Literal[*(name for name, known in FILE_FORMATS.items() if known.extensions)]
    ExportFormat = Literal[*EXPORT_FORMATS]
