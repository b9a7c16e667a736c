"""One conversation, in the shape that chat templates read."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

Message = dict[str, Any]

REASONING_KEYS = ("reasoning_content", "thinking", "reasoning")


@dataclass(slots=True)
class Conversation:
    """`variables` are the record's template fields. `muted` holds the positions of replies that are not trained.

    `weights` has, by position, what the record's own flags say of a turn: whether to train it.

    `templated_prompt` has the position of the turn that `prompt_template` wrote, and the record that it wrote it from.
    """

    messages: list[Message]
    tools: list[dict[str, Any]] | None = None
    variables: dict[str, Any] = field(default_factory=dict)
    muted: frozenset[int] = frozenset()
    templated_prompt: tuple[int, dict[str, Any]] | None = None
    weights: dict[int, bool] | None = None

    def through(self, position: int) -> "Conversation":
        """Cut off after that turn."""
        weights = self.weights and {at: weight for at, weight in self.weights.items() if at <= position}
        prompt = self.templated_prompt if self.templated_prompt and self.templated_prompt[0] <= position else None
        return replace(self, messages=self.messages[: position + 1], weights=weights, templated_prompt=prompt)

    def texts(self) -> list[str]:
        """Each turn's reasoning, content and call arguments."""
        texts = []
        for message in self.messages:
            if "reasoning_content" in message:
                texts.append(message["reasoning_content"])
            if "content" in message:
                texts.append(message["content"])
            for call in message.get("tool_calls", ()):
                texts += strings_in(call["function"]["arguments"], keys=False)
        return texts


def strings_in(value: Any, keys: bool = True) -> list[str]:
    found: list[str] = []
    _gather_strings([value], keys, found)
    return found


def _gather_strings(items: Iterable[Any], keys: bool, found: list[str]) -> None:
    for item in items:
        if isinstance(item, str):
            found.append(item)
        elif isinstance(item, dict):
            if keys:
                found += item
            _gather_strings(item.values(), keys, found)
        elif isinstance(item, list):
            _gather_strings(item, keys, found)
