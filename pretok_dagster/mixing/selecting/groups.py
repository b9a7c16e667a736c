"""The groups that `source:*` stands for."""

from collections import defaultdict

from pretok_dagster.core.errors import DataError
from pretok_dagster.executor.base import Executor
from pretok_dagster.recipe.mixtures import EVERY_GROUP
from pretok_dagster.store.catalog import Catalog
from pretok_dagster.store.members import Members
from pretok_dagster.store.spans import Span

MOST_GROUPS = 1000


def find_groups(catalog: Catalog, executor: Executor, members: Members) -> dict[str, set[str]]:
    """Of each source or subset that has a `*`."""
    wanted = {member.whole: member.source for member in members.members if member.group == EVERY_GROUP}
    spans, found = [span for span in catalog.spans() if span.source in wanted.values()], defaultdict(set)
    tasks = ((span, members) for span in spans)
    for _, groups in executor.as_completed("Finding groups", _groups, tasks, [span.cost for span in spans], ""):
        for whole in groups.keys() & wanted:
            found[whole].update(groups[whole])
            if len(found[whole]) > MOST_GROUPS:
                raise DataError(f"{whole!r} has more than {MOST_GROUPS:,} groups. Choose a coarser `group_by`.")
    for whole in (whole for whole in wanted if not found[whole]):
        raise DataError(f"{whole!r} has no groups for `*` to stand for. Check its `group_by`.")
    return found


def _groups(task: tuple[Span, Members]) -> dict[str, list[str]]:
    span, members = task
    return {whole: groups[: MOST_GROUPS + 1] for whole, groups in members.groups(span, span.index()).items()}
