"""Whether a token file's ids mean what the recipe's tokenizer takes them to mean."""

from pretok_dagster.building.workspace import Workspace
from pretok_dagster.core.errors import RecipeError
from pretok_dagster.core.safe_text import quote
from pretok_dagster.executor.processes import in_subprocess
from pretok_dagster.recipe.sources.pretokenized import TokenSource
from pretok_dagster.tokenizing.origin_lookup import find_origin
from pretok_dagster.tokenizing.stored_tokenizer import StoredTokenizer


def check_tokenized_with(
    workspace: Workspace, options: TokenSource, stored: StoredTokenizer, tokenizer: str | None
) -> None:
    """Vocabularies are compared, not names: a fine-tuned model's tokenizer is often its base's."""
    name = stored.tokenizer.name
    if options.tokenized_with and options.tokenized_with != workspace.recipe.tokenizer_named(tokenizer).name:
        origin = find_origin(workspace.recipe, workspace.lock, options.tokenized_with)
        ours = stored.engines.reference.get_vocab()
        if differing := [
            (id_, token) for token, id_ in in_subprocess(origin.vocabulary).items() if ours.get(token) != id_
        ]:
            id_, token = min(differing)
            raise RecipeError(
                f"`tokenized_with` is {origin.name}, but the recipe's tokenizer is {name}, and {len(differing):,} "
                f"tokens differ: {quote(token)} is {id_} there and {ours.get(token, 'absent')} here.\n"
                "Use the tokenizer that made the ids, or tokenize the text again."
            )
