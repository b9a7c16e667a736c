"""The keys of `kind: text`."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from pretok_dagster.core.safe_text import quote
from pretok_dagster.recipe.fields import InvalidKey, Section, Share, Text
from pretok_dagster.recipe.key_marks import OF_TOKENS
from pretok_dagster.recipe.sources.base import Capped, LengthFiltered, TrainingSource, WithEnds


class Fim(Section):
    """Fill-in-the-middle: a text is cut in three, and its middle is moved to the end."""

    rate: Share
    """The share of the texts that become examples."""
    prefix: Text
    """The token before the prefix."""
    suffix: Text
    """The token before the suffix."""
    middle: Text | None = None
    """The token before the middle. For Codestral, leave it out and set `order: spm`."""
    order: Literal["psm", "spm"] = "psm"
    """`psm` is `<PRE>` prefix `<SUF>` suffix `<MID>` middle. `spm` is `<PRE>` `<SUF>` suffix `<MID>` prefix middle."""
    span: int | None = Field(None, ge=8, le=2**30)
    """The most tokens in one example."""
    seed: int = Field(0, ge=0)
    """With a text's content, it decides the choice and the cuts."""

    @property
    def markers(self) -> tuple[str, ...]:
        return (self.prefix, self.suffix, self.middle) if self.middle else (self.prefix, self.suffix)

    def fits(self, tokens: int) -> bool:
        """Whether no example is longer than that."""
        return self.span is not None and self.span <= tokens

    @model_validator(mode="after")
    def _check_markers(self) -> Self:
        if len(set(self.markers)) < len(self.markers):
            raise InvalidKey("`prefix`, `suffix` and `middle` must be different tokens")
        if not self.middle and self.order != "spm":
            raise InvalidKey("`middle` is missing; for a model that has no such token, set `order: spm`")
        return self


class TextSource(Capped, WithEnds, LengthFiltered, TrainingSource):
    """Plain documents: BOS, text, EOS, all trained."""

    kind_module: ClassVar[str] = "text"

    kind: Literal["text", "pile"]
    """`text`, or its preset `pile`."""
    text: Text = "text"
    """The field that holds the text."""
    fim: Annotated[Fim | None, OF_TOKENS] = None
    """Turns some texts into fill-in-the-middle examples."""

    @property
    def text_field(self) -> str:
        return self.text

    @model_validator(mode="after")
    def _check_fim(self) -> Self:
        if self.fim is None:
            return self
        if (cap := self.max_document_tokens) and not self.fim.fits(cap):
            raise InvalidKey(
                f"it would cut the middle off an example; give `fim` a `span` of at most {cap}", "max_document_tokens"
            )
        listed = self.special_token_text if isinstance(self.special_token_text, list) else []
        for marker in filter(listed.__contains__, self.fim.markers):
            raise InvalidKey(f"{quote(marker)} is a marker of `fim`, which no text may forge", "special_token_text")
        return self
