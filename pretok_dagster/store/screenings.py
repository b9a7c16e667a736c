"""What a blocklist matched in each file, under `_pretok_screenings/<recipe>/<list>/<file>/`.

It holds lines and hashes, and neither an entry nor any text. Losing it costs one read of the data.
"""

import pyarrow as pa

from pretok_dagster.store.manifest import Versioned

SCREENINGS = "_pretok_screenings"

SCREENED = pa.schema(
    {
        "line": pa.int64(),
        "tag": pa.int64(),
        "piece": pa.int32(),
        "content": pa.binary(16),
        "entries": pa.list_(pa.string()),
        "signature": pa.binary(),
    }
)
"""A row for each form of a record: as it is read, and as each piece that its transform gives.

`content` is null where the source's kind refuses that form. Only a match has `entries` and a `signature`.
"""
MATCHED_BY = "matched_by:"
"""Before the key of an entry, in the notes of a screening's ledger: it matched so many records."""
ENTRIES = "blocklist_entries"
"""In the notes of a source's ledger: how many there were when the version was built."""


class Blocked(Versioned):
    """The records of one file that a list and its lock block. `counts` has them by the key of each entry."""

    format_version: int = 2
    marks: list[tuple[int, int, int]] = []
    counts: dict[str, int] = {}
    records: int = 0
