"""How far a trial reads."""

from pretok_dagster.building.transforming import naming_the_transform, transform_of
from pretok_dagster.building.workspace import Workspace
from pretok_dagster.reading.raw_file import RawFile
from pretok_dagster.records.trial_task import TrialTask


def trial_lengths(workspace: Workspace, source: str, files: list[RawFile], limit: int) -> dict[str, int]:
    """By split: `limit` records or, if the filters drop all of those, as many as it takes for `limit` to pass."""
    options, lengths = workspace.recipe.source(source), {}
    transform = transform_of(workspace, source) if options.transform else None
    for split in dict.fromkeys(file.split for file in files):
        of_split = [file for file in files if file.split == split]
        task = TrialTask(options, transform, of_split, workspace.sizes.block_bytes, limit)
        if transform:
            with naming_the_transform(workspace, source):
                job = workspace.executor.as_completed(f"Trying {source}", TrialTask.run, [task], [1], "", isolated=True)
                [(_, lengths[split])] = job
        else:
            lengths[split] = task.run()
        if lengths[split] > limit:
            workspace.observer.info(f"{source!r} drops its first records, so the trial reads on until some pass.")
    return lengths
