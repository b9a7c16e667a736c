"""The keys of `kind: chat`."""

from typing import ClassVar, Literal, Self

from pydantic import model_validator

from pretok_dagster.recipe.fields import InvalidKey, Text
from pretok_dagster.recipe.sources.base import Capped, FieldOrFalse
from pretok_dagster.recipe.sources.turns import TurnSource


class ChatSource(Capped, TurnSource):
    """Conversations, rendered by the chat template."""

    kind_module: ClassVar[str] = "chat"

    kind: Literal["chat"]
    """`chat`."""
    messages: Text | None = None
    """The field of turns. Default: `messages`, else `conversations`."""
    prompt: Text | None = None
    """In a flat record, the field of the user's turn."""
    prompt_template: Text | None = None
    """A Jinja template in place of `prompt`."""
    completion: Text | None = None
    """In a flat record, the field of the reply."""
    reasoning: FieldOrFalse = None
    """The field of the last reply's reasoning, or `false`. Default: `reasoning_content`."""
    train_on: Literal["assistant", "last", "each", "all"] = "assistant"
    """`assistant` (every reply), `last`, `each` (every reply, in its own document) or `all` (every token)."""

    @model_validator(mode="after")
    def _check_chat(self) -> Self:
        self._refuse_both("prompt", "prompt_template")
        for flat in ("prompt", "prompt_template", "completion"):
            self._refuse_both("messages", flat)
        if bool(self.prompt or self.prompt_template) != bool(self.completion):
            raise InvalidKey("flat chats need both `prompt` (or `prompt_template`) and `completion`")
        return self
