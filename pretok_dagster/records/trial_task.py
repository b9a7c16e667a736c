"""Counting the records that a trial must read of one split."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import nullcontext, redirect_stdout
from dataclasses import dataclass, field

from pretok_dagster.core.errors import Dropped
from pretok_dagster.core.reasons import BAD_ROW
from pretok_dagster.reading.raw_file import RawFile
from pretok_dagster.recipe.sources.base import Source
from pretok_dagster.records.items import ItemReader
from pretok_dagster.records.stripes import Stripe
from pretok_dagster.records.transforms.calling import Caller, Transform
from pretok_dagster.records.transforms.stored import fields_read, load_fields
from pretok_dagster.records.user_code.running import loaded


@dataclass(frozen=True)
class TrialTask:
    options: Source = field(repr=False)
    transform: Transform | None
    files: list[RawFile]
    block_bytes: int
    limit: int

    def run(self) -> int:
        """`limit` or, if the filters drop all of those, as many as it takes for `limit` to pass."""
        options, limit = self.options, self.limit
        most = options.taken if isinstance(options.taken, int) else None
        read = passed = 0
        # What a function prints must not get into the output of `pretok build --json`.
        with redirect_stdout(sys.stderr), loaded(self.transform.program) if self.transform else nullcontext() as code:
            for read, passes in enumerate(self._verdicts(Caller(options, code, set()) if code else None), 1):
                passed += passes
                if (passes and read <= limit) or passed == limit or read == most:
                    break
        return max(read, limit)

    def _verdicts(self, caller: Caller | None) -> Iterator[bool]:
        """A bad row passes, being what a trial is there to show."""
        reader, wanted = ItemReader(self.options), fields_read(self.options)
        for file in self.files:
            blocks = (block for block in reader.blocks(Stripe(file, self.block_bytes)) if not block.is_above_header)
            for record in (record for block in blocks for record in block.records()):
                pieces = [record]
                if caller:
                    pieces = [
                        record._replace(fields=one if isinstance(one, Dropped) else load_fields(one, file, wanted))
                        for one in caller.apply(record).outcomes
                    ]
                parsed = reader.parse(pieces)
                yield bool(parsed.accepted or parsed.ledger.records.dropped[BAD_ROW])
