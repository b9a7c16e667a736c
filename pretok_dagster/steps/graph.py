"""The steps of a recipe."""

from collections.abc import Sequence
from typing import cast

from pretok_dagster.recipe.mixture_links import in_building_order, original_of
from pretok_dagster.recipe.model import Recipe
from pretok_dagster.steps.attribute import AttributeStep
from pretok_dagster.steps.curated import CuratedStep
from pretok_dagster.steps.evals import EvalStep
from pretok_dagster.steps.export import ExportStep
from pretok_dagster.steps.mixture import MixtureStep
from pretok_dagster.steps.raw import RawStep
from pretok_dagster.steps.records import RecordsStep
from pretok_dagster.steps.same_documents import SameDocumentsStep
from pretok_dagster.steps.source import SourceStep
from pretok_dagster.steps.step import Step
from pretok_dagster.steps.subset import SubsetStep
from pretok_dagster.steps.tokenizer import TokenizerStep
from pretok_dagster.store.versions import needs_curation


def steps_of(recipe: Recipe, names: Sequence[str] = ()) -> dict[str, Step]:
    """By name, each after those that it needs. With `names`: those, their exports, and what they need."""
    steps: list[Step] = [TokenizerStep(recipe, tokenizer) for tokenizer in (None, *recipe.tokenizers)]
    # Evals come first, so that the pass which tokenizes a file can look for them too.
    for source, options in recipe.evals.items():
        steps += [*_before_tokens(recipe, source), EvalStep(recipe, source, options.tokenizer)]
    steps += [RawStep(recipe, side) for side in recipe.side_files]
    for source in recipe.sources:
        steps += _before_tokens(recipe, source)
        steps += [SourceStep(recipe, source, tokenizer) for tokenizer in recipe.tokenizers_of(source)]
        steps += [AttributeStep(recipe, source, attribute) for attribute in recipe.attributes_of(source)]
    steps += [SubsetStep(recipe, name) for name in sorted(recipe.subsets, key=lambda name: len(recipe.chain_of(name)))]
    for name in in_building_order(recipe.mixtures):
        mixture = recipe.mixtures[name]
        steps += [CuratedStep(recipe, name)] if needs_curation(recipe, name) else []
        steps.append(SameDocumentsStep(recipe, name) if mixture.same_documents_as else MixtureStep(recipe, name))
        steps += [ExportStep(recipe, name, export) for export in mixture.exports]

    for name in names:
        recipe.require(name)
    wanted = {step.name for step in steps if not names or step.subject in names}
    # To look at a subset, one needs its documents.
    roots = {recipe.root_of(name) for name in names if name in recipe.subsets}
    wanted |= {step.name for step in steps if step.kind == "source" and step.subject in roots}
    for step in reversed(steps):
        if step.name in wanted:
            wanted.update(step.needs)
    chosen = {step.name: step for step in steps if step.name in wanted}
    for phase in (name for name in recipe.mixtures if name in chosen and not recipe.mixtures[name].same_documents_as):
        for named in (name for name, version in recipe.mixtures[phase].phases.items() if version is None):
            for earlier in {named, original_of(recipe.mixtures, named)}:
                cast(MixtureStep, chosen[earlier]).later_phases.append((phase, named))
    return chosen


def _before_tokens(recipe: Recipe, source: str) -> list[Step]:
    raw = RawStep(recipe, source)
    return [raw, RecordsStep(recipe, source)] if recipe.has_records(source) else [raw]
