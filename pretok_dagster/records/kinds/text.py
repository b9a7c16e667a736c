"""`text` and `pile`: one field of text."""

from pretok_dagster.core.errors import Dropped
from pretok_dagster.core.reasons import EMPTY
from pretok_dagster.reading.records import Fields, find_text
from pretok_dagster.recipe.sources.text import TextSource
from pretok_dagster.records.content import Identity, Words
from pretok_dagster.records.kinds.parser import Parser


class TextParser(Parser[TextSource, str]):
    def columns(self) -> list[str]:
        return [self.options.text]

    def parse(self, fields: Fields) -> str:
        text = find_text(fields, self.options.text)
        if not text:
            raise Dropped(EMPTY)
        return text

    def identity(self, item: str) -> Identity:
        return Identity(item.encode())

    def words(self, item: str) -> Words:
        return Words((item,))


PARSER = TextParser
