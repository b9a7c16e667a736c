"""Searching every field of the files that the sources have now."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from pretok_dagster.building.inventory import inventory
from pretok_dagster.building.workspace import Workspace
from pretok_dagster.core.errors import DataError, PretokError
from pretok_dagster.curation.screening import whole_blocks
from pretok_dagster.recipe.sources.base import Source
from pretok_dagster.records.matching import Wanted
from pretok_dagster.records.stripes import Stripe, run_in_stripes
from pretok_dagster.store.places import Places
from pretok_dagster.store.raw import Entry


@dataclass(frozen=True)
class _SearchFile:
    source: str
    entry: Entry
    options: Source = field(repr=False)
    is_stored: bool
    stripe: Stripe
    wanted: Wanted

    def run(self) -> list[int] | DataError:
        matcher = self.wanted.matcher
        try:
            blocks = whole_blocks(self.stripe, self.options, self.is_stored)
            lines = [line for block in blocks for line, _, fields in block.records() if matcher.in_record(fields)]
            self.stripe.assert_content(self.entry.content)
        except DataError as fault:
            return fault
        return lines


def search_files(workspace: Workspace, wanted: Wanted) -> Iterator[tuple[str, Entry, Places, set[int]]]:
    """Each file that could be read, with its source and the lines that match. A warning names the others."""
    recipe, tasks = workspace.recipe, []
    for source in (*recipe.sources, *recipe.evals):
        try:
            files = inventory(workspace, source).files
        except PretokError as fault:
            workspace.observer.warn(f"the files of {source!r} were not searched: {fault}")
            continue
        options, is_stored = recipe.source(source), recipe.has_records(source)
        stripes = {entry: Stripe(file, workspace.sizes.block_bytes) for entry, file in files.items() if file}
        tasks += [_SearchFile(source, entry, options, is_stored, stripe, wanted) for entry, stripe in stripes.items()]
    for done, results in run_in_stripes(workspace.executor, "Searching the files", _SearchFile.run, tasks):
        if faults := [one for one in results if isinstance(one, DataError)]:
            workspace.observer.warn(f"a file of {done.source!r} was not searched: {faults[0]}")
        else:
            lines = {line for one in results if isinstance(one, list) for line in one}
            yield done.source, done.entry, done.stripe.file.places, lines
