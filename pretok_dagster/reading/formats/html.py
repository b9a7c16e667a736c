"""A web page: the file is one record, with the fields `text`, which is its main content, and `path`."""

from collections.abc import Iterator

from pretok_dagster.core.errors import BadRow
from pretok_dagster.reading.content import BINARY, Content
from pretok_dagster.reading.formats.text import not_text
from pretok_dagster.reading.pages import huge, is_binary, main_text, most_bytes
from pretok_dagster.reading.records import Block, Fields, ReadOptions, Record
from pretok_dagster.reading.zeros import refusing_zeros


def read(content: Content, options: ReadOptions) -> Iterator[Block]:
    if is_binary(content.head):
        yield Block([Record(1, content.file.size, not_text(BINARY))].copy, 1.0)
        return
    page = bytearray()
    for chunk in refusing_zeros(content.chunks()):
        page += chunk
        if len(page) > most_bytes(options):
            size = max(len(page), content.file.size)
            yield Block([Record(1, size, huge(size, options))].copy, 1.0)
            return

    def fields() -> Fields | BadRow:
        try:
            return {"text": main_text(bytes(page), options.encoding), "path": content.file.path}
        except BadRow as fault:
            return fault

    yield Block(lambda: [Record(1, len(page), fields())], 1.0)
