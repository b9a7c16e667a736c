"""What the parser of a kind must do."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from importlib import import_module
from typing import Any, Generic, TypeVar

from pretok_dagster.reading.records import Fields
from pretok_dagster.recipe.sources.base import Source
from pretok_dagster.records.content import Identity, Words

Options = TypeVar("Options")
Item = TypeVar("Item")


class Parser(ABC, Generic[Options, Item]):
    """One record to one item. Filters, kept fields and the ledger are the work of `ItemReader`.

    The constructor raises `RecipeError` for what no record can mend, such as a broken template.
    """

    kept_fields_are_content = False
    """Whether two records that differ only in a kept field train something else."""

    def __init__(self, options: Options) -> None:
        self.options = options

    @abstractmethod
    def columns(self) -> list[str] | None:
        """The fields that `parse` may read, or None if it may read any."""

    def optional_fields(self) -> list[str]:
        """Those that the recipe names and a record may lack. One that every record lacks is a slip in the recipe."""
        return []

    def depends_on(self) -> dict[str, Any]:
        """What decides the items besides the options, as JSON. It enters the keys of all that is made from them."""
        return {}

    @abstractmethod
    def parse(self, fields: Fields) -> Item:
        """Raises `BadRow`, or `Dropped` for a sound record that gives no item."""

    @abstractmethod
    def identity(self, item: Item) -> Identity:
        """What is its content, and what decides its side."""

    @abstractmethod
    def words(self, item: Item) -> Words:
        """Near dedup and decontamination read them."""

    def texts(self, item: Item) -> Sequence[str]:
        """What `min_chars` and `max_chars` measure."""
        return self.words(item).said


def parser_for(options: Source) -> Parser[Any, Any]:
    """By name, so that a worker imports only the kind that it runs."""
    return import_module(f"{__package__}.{options.kind_module}").PARSER(options)
