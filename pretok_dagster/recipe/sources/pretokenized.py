"""The keys of `kind: pretokenized`."""

from typing import ClassVar, Literal

from pretok_dagster.recipe.fields import Text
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
    """The column of labels. It may be absent unless you name it, and `null` ignores it. With no labels and no mask,
    every token is trained."""
    loss_mask: Text | None = None
    """The column of 0 and 1 that says which tokens are trained; `null` ignores every mask. Default, where there are no
    labels: `completion_mask`, `assistant_masks` or `loss_mask`, and a token is trained where all of those are 1."""
    check_labels: bool = True
    """With `false`, labels that are neither their token's id nor -100 are accepted."""
    attention_mask: Text | None = "attention_mask"
    """The column that marks padding, which is removed. It may be absent unless you name it, and `null` ignores it."""
    tokenized_with: Text | None = None
    """The tokenizer that made the ids. Its vocabulary must agree with the recipe's."""
    check_ids: bool = True
    """Without `tokenized_with`, a sample is decoded and encoded again, and the build stops if the ids do not seem to be
    this tokenizer's. With `false` they are accepted."""
    untrained: Literal["keep", "drop"] = "keep"
    """What becomes of a row with nothing to train on: `keep` it, with a warning, or `drop` it."""
    allow_packed: bool = False
    """A row whose `seq_lengths` or `position_ids` show several documents is a bad row. With `true` it becomes one
    document, and is counted."""
