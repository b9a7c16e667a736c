"""Starts the processes that a build will need, so that they get ready while this one imports Dagster."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from pretok_dagster.building.inventory import new_files
from pretok_dagster.building.workspace import Workspace
from pretok_dagster.core.errors import PretokError
from pretok_dagster.core.keys import key_of
from pretok_dagster.core.output_names import under_tokenizer
from pretok_dagster.executor.processes import begin_in_subprocess, is_prepared, preparing
from pretok_dagster.mixing.rows.parquet_writer import warm_up as warm_up_mixing
from pretok_dagster.recipe.model import Recipe
from pretok_dagster.steps.tokenizer import TokenizerStep
from pretok_dagster.store.versions import TOKENIZER
from pretok_dagster.tokenizing.resolving import import_transformers
from pretok_dagster.tokenizing.shard_task import warm_up


@contextmanager
def head_start(workspace: Workspace, names: Sequence[str]) -> Iterator[None]:
    """A first build waits longest for its tokenizer, so its workers would only be in the way until `carry_on`.

    Faults are passed over here. The steps meet the same ones, and report them.
    """
    if workspace.versions(TOKENIZER).current_name():
        _start_workers(workspace, names)
        yield
        return
    with preparing():
        begin_in_subprocess(import_transformers)
        with suppress(PretokError):
            # To ask the Hub about an id, this process would have to wait for the other's start.
            if _has_local_tokenizer(workspace.recipe):
                TokenizerStep(workspace.recipe).begin_resolving(workspace)
        yield


def carry_on(workspace: Workspace, names: Sequence[str]) -> None:
    """For once Dagster is ready."""
    if not is_prepared():
        return
    _start_workers(workspace, names)
    if not workspace.recipe.tokenizers:  # Of several, this build may need only some.
        with suppress(PretokError):
            TokenizerStep(workspace.recipe).begin_resolving(workspace)


def _start_workers(workspace: Workspace, names: Sequence[str]) -> None:
    with suppress(PretokError):
        size = _new_bytes(workspace, names)
        workspace.executor.expect(size or _tokens_to_mix(workspace, names), warm_up if size else warm_up_mixing)


def _has_local_tokenizer(recipe: Recipe) -> bool:
    return not recipe.tokenizers and os.path.isdir(recipe.locate(recipe.tokenizer_named(None).name).url)


def _tokens_to_mix(workspace: Workspace, names: Sequence[str]) -> int:
    """In the sources of each mixture or export that is new or edited. A remote store is too slow to ask."""
    from pretok_dagster.steps.graph import steps_of  # A first build would wait for it.

    if workspace.limit is not None or not workspace.store.root.is_local:
        return 0
    recipe, sources = workspace.recipe, set[str]()
    for step in (step for step in steps_of(recipe, names).values() if step.kind in ("mixture", "export")):
        current, options = workspace.versions(step.name).current(), recipe.mixtures[step.subject]
        if not current or key_of(current.basis.settings) != key_of(step.settings(workspace)):
            sources.update(under_tokenizer(name, options.tokenizer) for name in options.source_names)
    return sum(made.tokens for name in sources if (made := workspace.versions(name).current()))


def _new_bytes(workspace: Workspace, names: Sequence[str]) -> int:
    """Less the Hub's datasets, which are slow to list."""
    if workspace.limit is not None:
        return 0
    recipe, sources = workspace.recipe, set()
    for name in names or recipe.sources:
        sources.update(recipe.mixtures[name].source_names if name in recipe.mixtures else [recipe.root_of(name)])
    return sum(file.size for name in sources if not recipe.source(name).hub for file in new_files(workspace, name))
