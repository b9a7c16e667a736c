"""The kinds that a recipe can name. A new one is a model, and a place in `AnySource`."""

from typing import Annotated, get_args

from pydantic import Field

from pretok_dagster.recipe.sources.base import Source
from pretok_dagster.recipe.sources.chat import ChatSource
from pretok_dagster.recipe.sources.preference import FeedbackSource, PreferenceSource, PromptSource
from pretok_dagster.recipe.sources.pretokenized import TokenSource
from pretok_dagster.recipe.sources.prompt_completion import PairSource
from pretok_dagster.recipe.sources.text import TextSource

AnySource = Annotated[
    TextSource | PairSource | ChatSource | TokenSource | PreferenceSource | FeedbackSource | PromptSource,
    Field(discriminator="kind"),
]
SOURCE_MODELS: dict[str, type[Source]] = {
    kind: model
    for model in get_args(get_args(AnySource)[0])
    for kind in get_args(model.model_fields["kind"].annotation)
}
