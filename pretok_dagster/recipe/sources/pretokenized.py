"""The keys of `kind: pretokenized`."""

from typing import Annotated, ClassVar, Literal

from pretok_dagster.recipe.fields import Text
from pretok_dagster.recipe.key_marks import NO_KEY
from pretok_dagster.recipe.sources.base import Capped, TrainingSource


class TokenSource(Capped, TrainingSource):
    """Token files that another tool wrote."""

    kind_module: ClassVar[str] = "pretokenized"
    holds_ids: ClassVar[bool] = True

    kind: Literal["pretokenized"]
    """`pretokenized`."""
    input_ids: Text = "input_ids"
    """The column of token ids."""
    labels: Text | None = "labels"
    """The column of labels, or `null`. With no labels and no mask, every token is trained."""
    loss_mask: Text | None = None
    """The column that is 1 on trained tokens, or `null`. Default, without labels: `completion_mask`, `assistant_masks`
    or `loss_mask`."""
    check_labels: bool = True
    """Whether each label must be its token's id or -100."""
    attention_mask: Text | None = "attention_mask"
    """The column that marks padding, or `null`."""
    tokenized_with: Annotated[Text | None, NO_KEY] = None
    """The tokenizer that made the ids."""
    check_ids: Annotated[bool, NO_KEY] = True
    """Whether to test a sample of the ids, without `tokenized_with`."""
    untrained: Literal["keep", "drop"] = "keep"
    """Whether to `keep` or `drop` a row with nothing to train on."""
    allow_packed: bool = False
    """Whether to accept a row that packs several documents, and take it as one."""
