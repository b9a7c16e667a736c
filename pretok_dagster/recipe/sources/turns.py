"""The keys of every kind that reads turns and has the chat template render them."""

import datetime
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ValidationInfo, field_validator

from pretok_dagster.recipe.fields import InvalidKey, Text, as_list
from pretok_dagster.recipe.key_marks import OF_TOKENS
from pretok_dagster.recipe.sources.base import FieldOrFalse, FieldsByName, LengthFiltered, SpecialText, TrainingSource

ChatPart = Literal["reasoning", "tools", "system", "tool_calls", "call_text", "tool_results"]
Role = Literal["system", "developer", "user", "assistant", "tool"]


class TurnSource(SpecialText, LengthFiltered, TrainingSource):
    """The keys of chats, preference pairs, feedback and prompts."""

    system: FieldOrFalse = None
    """The field of the system prompt, or `false`. Default: `system`, `system_prompt`, `system_message`,
    `systemInstruction` or `system_instruction`."""
    history: FieldOrFalse = None
    """The field of earlier turns or `[prompt, reply]` pairs, or `false`. Default: `history`."""
    tools: Text | None = None
    """The field of tools. Default: `tools`, else `functions`."""
    roles: dict[str, Role] = {}
    """Maps the data's roles to `system`, `developer`, `user`, `assistant` or `tool`."""
    template_fields: FieldsByName = {}
    """Fields that the chat template gets as variables, such as `documents`."""
    template_args: Annotated[dict[str, Any], OF_TOKENS] = {}
    """Constants that the chat template gets, such as `{enable_thinking: false}`."""
    date: Annotated[datetime.date, OF_TOKENS] = datetime.date(2025, 1, 1)
    """The day that the template takes for today, so that the ids are the same tomorrow."""
    allow_unprinted: Annotated[
        list[ChatPart], BeforeValidator(as_list, json_schema_input_type=ChatPart | list[ChatPart]), OF_TOKENS
    ] = []
    """What the template may leave out: `reasoning`, `tools`, `system`, `tool_calls`, `call_text` (a reply's text beside
    its call) or `tool_results`."""

    @field_validator("date", mode="before")
    @classmethod
    def _iso_date(cls, written: Any) -> Any:
        # pydantic would take a number for seconds since 1970.
        try:
            return datetime.date.fromisoformat(str(written))
        except ValueError:
            raise ValueError("expected a day that exists, written as 2025-01-31") from None

    @field_validator("template_fields", "template_args")
    @classmethod
    def _not_given_already(cls, variables: dict[str, Any], info: ValidationInfo) -> dict[str, Any]:
        for name in sorted({"messages", "add_generation_prompt"} & variables.keys()):
            raise InvalidKey(f"it cannot set `{name}`, which pretok gives the chat template; remove it", name)
        if "tools" in variables and info.field_name == "template_fields":
            raise InvalidKey("it cannot set `tools`; name that field with the source's `tools` key", "tools")
        return variables
