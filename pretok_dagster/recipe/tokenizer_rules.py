"""What a recipe with several tokenizers must keep to."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pretok_dagster.core.output_names import STAGES
from pretok_dagster.core.safe_text import public_url, quote, some_of
from pretok_dagster.recipe.fields import InvalidKey, folded, suggest
from pretok_dagster.recipe.sources.pretokenized import TokenSource

if TYPE_CHECKING:
    from pretok_dagster.recipe.model import Recipe


def check_tokenizers(recipe: Recipe) -> None:
    for section in ("evals", "mixtures"):
        for name, options in getattr(recipe, section).items():
            if options.tokenizer and options.tokenizer not in recipe.tokenizers:
                advice = "Add it there, as in `tokenizers: {llama: meta-llama/Llama-3.2-1B}`, and use that name here."
                if recipe.tokenizers:
                    advice = suggest(options.tokenizer, recipe.tokenizers)
                wanted = quote(public_url(options.tokenizer))
                raise InvalidKey(f"there is no {wanted} under `tokenizers`. {advice}", section, name, "tokenizer")
    _check_names(recipe)
    _check_token_files(recipe)


def _check_names(recipe: Recipe) -> None:
    """No two outputs may share a folder or an asset key."""
    taken = dict.fromkeys(STAGES, "pretok itself")
    for name in recipe.tokenizers:
        if folded(name) in taken:
            raise InvalidKey(f"the name {name!r} is taken by {taken[folded(name)]}; choose another", "tokenizers", name)
        taken[folded(name)] = f"tokenizers.{name}"
    assets = {folded(source): repr(source) for source in recipe.sources}
    for source in recipe.sources:
        for name in filter(None, recipe.tokenizers_of(source)):
            asset, described = folded(f"{source}_{name}"), f"{source!r} under {name!r}"
            if asset in assets:
                message = f"{described} and {assets[asset]} would both be the asset `{asset}_tokens`; rename one"
                raise InvalidKey(message, "tokenizers", name)
            assets[asset] = described


def _check_token_files(recipe: Recipe) -> None:
    """With `tokenized_with`, the build compares the vocabularies."""
    for name, source in recipe.sources.items():
        if isinstance(source, TokenSource) and not source.tokenized_with and len(recipe.tokenizers_of(name)) > 1:
            files = [public_url(entry) for entries in (source.files or {}).values() for entry in entries]
            users = [repr(mixture) for mixture, options in recipe.mixtures.items() if name in options.source_names]
            raise InvalidKey(
                f"its documents{f' in {some_of(files)}' if files else ''} are token ids, which fit one vocabulary, but "
                f"{some_of(users)} have different tokenizers. Use the text in their place. If the vocabularies are "
                "the same, name the one that made the ids with `tokenized_with`",
                *("sources", name),
            )
