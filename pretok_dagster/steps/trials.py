"""How far a trial reads."""

import sys
from collections.abc import Iterator
from contextlib import redirect_stdout

from jiter import from_json

from pretok_dagster.core.errors import BAD_ROW, Dropped
from pretok_dagster.reading.raw_file import RawFile
from pretok_dagster.reading.records import Record
from pretok_dagster.recipe.sources.base import TrainingSource
from pretok_dagster.records.items import ItemReader
from pretok_dagster.records.stripes import Stripe
from pretok_dagster.records.transforms.calling import Caller
from pretok_dagster.steps.transforming import transform_of
from pretok_dagster.steps.workspace import Workspace


def trial_lengths(workspace: Workspace, source: str, files: list[RawFile], limit: int) -> dict[str, int]:
    """By split: `limit` records or, if the filters drop all of those, as many as it takes for `limit` to pass."""
    with redirect_stdout(sys.stderr):  # for a transform that prints
        return {
            split: _length(workspace, source, [file for file in files if file.split == split], limit)
            for split in dict.fromkeys(file.split for file in files)
        }


def _length(workspace: Workspace, source: str, files: list[RawFile], limit: int) -> int:
    options = workspace.recipe.source(source)
    most = options.take if isinstance(options, TrainingSource) and isinstance(options.take, int) else None
    read = passed = 0
    for read, passes in enumerate(_verdicts(workspace, source, files), 1):
        passed += passes
        if (passes and read <= limit) or passed == limit or read == most:
            break
        if read == limit:
            workspace.observer.info(f"{source!r} drops its first records, so the trial reads on until some pass.")
    return max(read, limit)


def _verdicts(workspace: Workspace, source: str, files: list[RawFile]) -> Iterator[bool]:
    """A bad row passes, being what a trial is there to show."""
    reader = ItemReader(options := workspace.recipe.source(source))
    caller = Caller(transform_of(workspace, source)) if options.transform else None
    for file in files:
        for block in reader.blocks(Stripe(file, workspace.sizes.block_bytes)):
            for record in block.records():
                parsed = reader.parse(_transformed(caller, record) if caller else [record])
                yield bool(parsed.accepted or parsed.ledger.records.dropped[BAD_ROW])


def _transformed(caller: Caller, record: Record) -> Iterator[Record]:
    for outcome in caller.apply(record).outcomes:
        yield record._replace(fields=outcome if isinstance(outcome, Dropped) else from_json(outcome))
