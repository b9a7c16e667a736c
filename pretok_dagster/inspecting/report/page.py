"""The page itself."""

from __future__ import annotations

import numbers
from collections.abc import Sequence
from contextlib import closing
from typing import Any

import jinja2
from jinja2.sandbox import SandboxedEnvironment
from markupsafe import Markup

from pretok_dagster.building.workspace import Observer, Workspace
from pretok_dagster.core.errors import StoreError
from pretok_dagster.core.safe_text import counted, printable
from pretok_dagster.inspecting.figures import percent
from pretok_dagster.inspecting.origins import pinned
from pretok_dagster.inspecting.report.freshness import freshness_of
from pretok_dagster.inspecting.report.sections import Section
from pretok_dagster.inspecting.report.tokenizers import bytes_per_token
from pretok_dagster.recipe.model import Recipe
from pretok_dagster.steps.graph import steps_of
from pretok_dagster.store.output_manifests import SubsetManifest
from pretok_dagster.store.versions import Versions, store_of

_KINDS = ("mixture", "eval", "source")


def report_html(recipe: Recipe, names: Sequence[str] = (), observer: Observer | None = None) -> str:
    """On the current versions of `names` and of what they need, or of everything."""
    store, steps = store_of(recipe), steps_of(recipe, names)
    wanted = [Versions(store, recipe.name, name) for kind in _KINDS for name in steps if steps[name].kind == kind]
    current = {versions: versions.current_name() for versions in wanted}
    manifests = [versions.load(name) for versions, name in current.items() if name]
    if not manifests:
        raise StoreError(f"Nothing has been built in {store}. Run `pretok build`.")
    with closing(Workspace(recipe, observer or Observer())) as workspace:
        freshness = freshness_of(workspace, manifests)
    built = (Versions(store, recipe.name, name).current() for name in recipe.subsets)
    subsets = [one for one in built if isinstance(one, SubsetManifest)]
    sections = [
        Section(store, made, freshness[made.name], [one for one in subsets if one.details.source == made.subject])
        for made in manifests
    ]
    tokenizers = {(one.tokenizer.name, one.tokenizer.version): one.tokenizer for one in sections}
    environment = SandboxedEnvironment(
        loader=jinja2.PackageLoader(str(__package__)),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_finalize,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(counted=counted, percent=percent, pinned=pinned, prose=_prose)
    return environment.get_template("page.jinja").render(
        recipe=recipe.name,
        tokenizers=[tokenizers[name] for name in sorted(tokenizers)],
        bytes_per_token=bytes_per_token(store, [one.manifest for one in sections if one.manifest.kind == "source"]),
        sections=sections,
        unbuilt=[versions.output for versions, name in current.items() if not name],
    )


def _finalize(value: Any) -> Any:
    if isinstance(value, numbers.Integral):
        return f"{value:,}"
    if isinstance(value, float):
        return f"{value:,.2f}"
    return value if isinstance(value, Markup) else printable(str(value))


def _prose(message: str) -> Markup:
    """One of pretok's messages, with what it has in backticks set as code."""
    pieces = printable(message).split("`")
    return Markup().join(Markup("<code>{}</code>" if at % 2 else "{}").format(piece) for at, piece in enumerate(pieces))
