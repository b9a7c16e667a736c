"""Marks by which a source's field says which stored keys it enters. One with no mark decides its items."""

from dataclasses import dataclass
from typing import Literal

from pydantic.fields import FieldInfo

StoredKey = Literal["records", "items", "shards"]
"""That of a transform's records, of the items that attributes are made from, or of the shards."""


@dataclass(frozen=True)
class Enters:
    keys: tuple[StoredKey, ...]


NO_KEY = Enters(())
"""It decides which files there are, or what is done with the documents."""
OF_RECORDS = Enters(("records",))
"""It decides which records there are. What follows is keyed by those."""
OF_READING = Enters(("records", "items", "shards"))
OF_TOKENS = Enters(("shards",))
_OF_ITEMS = Enters(("items", "shards"))


def enters(field: FieldInfo, key: StoredKey) -> bool:
    return key in next((mark for mark in field.metadata if isinstance(mark, Enters)), _OF_ITEMS).keys
