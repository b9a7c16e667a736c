"""The keys of the kinds that keep a prompt apart from its replies: `preference`, `feedback` and `prompt`."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from pretok_dagster.core.families import FAMILY_COLUMNS, Family
from pretok_dagster.recipe.fields import InvalidKey, Length, Text
from pretok_dagster.recipe.key_marks import OF_TOKENS
from pretok_dagster.recipe.sources.base import BoolOrAuto, FieldOrFalse
from pretok_dagster.recipe.sources.turns import TurnSource


class PromptedSource(TurnSource):
    """The keys of preference pairs, feedback and prompts."""

    kind_module: ClassVar[str] = "preference"

    prompt: FieldOrFalse = None
    """The field of the prompt. Default: `prompt`, `messages` or `conversations`. `false` takes it from whole
    conversations."""
    prompt_template: Text | None = None
    """A Jinja template in place of `prompt`."""
    messages: Text | None = None
    """The field of turns, in place of `prompt`."""
    as_chat: bool = False
    """Whether text alone becomes turns, for the chat template."""
    bos: Annotated[BoolOrAuto, OF_TOKENS] = Field(None, json_schema_extra={"default": "auto"})
    """Whether a prompt of text starts with BOS: `true`, `false` or `auto`."""
    max_document_tokens: Annotated[Length | None, OF_TOKENS] = None
    """Cuts each reply to fit, together with the prompt."""

    @model_validator(mode="after")
    def _check_prompt(self) -> Self:
        self._refuse_both("prompt", "prompt_template")
        self._refuse_both("messages", "prompt")
        self._refuse_both("messages", "prompt_template")
        if self.as_chat:
            for key in sorted(self.model_fields_set & {"bos", "eos"}):
                raise InvalidKey("with `as_chat`, the chat template writes BOS and EOS; remove it", key)
        for name in self.keep_fields.keys() & FAMILY_COLUMNS[self.family]:
            raise InvalidKey(
                f"`{name}` is one of pretok's own columns; keep it under a new name: {{original_{name}: {name}}}",
                "keep_fields",
            )
        return self


class RepliedSource(PromptedSource):
    eos: Annotated[bool, OF_TOKENS] = True
    """Whether a reply of text ends with EOS."""


class PreferenceSource(RepliedSource):
    """A prompt with a better and a worse reply, for DPO and for reward models."""

    family: ClassVar[Family] = "preference"

    kind: Literal["preference"]
    """`preference`."""
    chosen: Text = "chosen"
    """The field of the better reply."""
    rejected: Text = "rejected"
    """The field of the worse reply."""

    @model_validator(mode="after")
    def _check_sides(self) -> Self:
        if self.chosen == self.rejected:
            raise InvalidKey(f"`chosen` and `rejected` both name the field `{self.chosen}`", "rejected")
        return self


class FeedbackSource(RepliedSource):
    """A prompt with one reply that is labelled good or bad, for KTO."""

    family: ClassVar[Family] = "feedback"

    kind: Literal["feedback"]
    """`feedback`."""
    completion: Text | None = None
    """The field of the reply. Default: `completion`, else the last turn."""
    label: Text | None = None
    """The field that is true or 1 for a good reply. Default: `label`, else `kto_tag`."""


class PromptSource(PromptedSource):
    """Prompts for a trainer that generates its own replies, such as GRPO."""

    family: ClassVar[Family] = "prompt"

    kind: Literal["prompt"]
    """`prompt`."""

    @model_validator(mode="after")
    def _needs_a_prompt(self) -> Self:
        if self.prompt is False:
            raise InvalidKey("expected the name of a field", "prompt")
        return self
