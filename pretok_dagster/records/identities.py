"""What a shard's index keeps of each record's identity."""

from collections import defaultdict
from collections.abc import Sequence

from pretok_dagster.core.ledger import Ledger
from pretok_dagster.records.content import key_of_text
from pretok_dagster.records.items import ItemReader, Parsed

PROMPTS_UNMARKED = "prompts_unmarked"
"""A note of the ledger: pairs of whole texts, in which nothing shows where the prompt ends."""


def identity_columns(
    reader: ItemReader, records: Sequence[Parsed], ledger: Ledger
) -> tuple[list[bytes], dict[str, list[int]]]:
    """Their hashes, and those further keys that any of them has."""
    hashes, prompts, wordings, openings = [], [], [], []
    for record in records:
        identity = reader.identity(record)
        hashes.append(identity.hash())
        if identity.prompt is not None:
            prompts.append(key_of_text(identity.prompt))
            wordings.append(key_of_text(identity.wording))
            openings.append(key_of_text(identity.opening))
            ledger.notes[PROMPTS_UNMARKED] += not identity.is_side_known
    keys = {"prompt": prompts, "wording": wordings, "origin": _origins(records, hashes)}
    if any(openings):
        keys["opening"] = openings
    return hashes, {name: values for name, values in keys.items() if values}


def _origins(records: Sequence[Parsed], hashes: Sequence[bytes]) -> list[int]:
    """Pieces that share a side already, as those with one prompt do, keep it."""
    sides = defaultdict(set)
    for record, its_hash in zip(records, hashes, strict=True):
        if record.origin is not None:
            sides[record.origin].add(its_hash[8:])
    parted = {origin for origin, its_sides in sides.items() if len(its_sides) > 1}
    return [record.origin if record.origin in parted else 0 for record in records] if parted else []
