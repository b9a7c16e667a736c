"""A conversation's text, as `apply_chat_template` gives it."""

import datetime
import json
from functools import lru_cache
from typing import Any

import jinja2

from pretok_dagster.core.errors import BadRow, RecipeError
from pretok_dagster.core.safe_text import printable
from pretok_dagster.core.tokenizer import Tokenizer
from pretok_dagster.recipe.sources.turns import TurnSource
from pretok_dagster.records.chats.conversation import Conversation, Message
from pretok_dagster.records.limits import LimitedTemplate, Runaway, TooSlow, compile_limited
from pretok_dagster.tokenizing.chats.sandbox import ChatEnvironment
from pretok_dagster.tokenizing.chats.spellings import Spelling, as_given, other_spellings

_LONGEST_MESSAGE = 400
_GOES_ON = "CONTINUE_FINAL_MESSAGE_TAG "
"""With its space, as in `transformers`, it also shows whether the template trims a turn."""


class _Raised(BadRow):
    """The template called `raise_exception`, so the message was written for people."""


class Renderer:
    def __init__(self, options: TurnSource, tokenizer: Tokenizer) -> None:
        if "default" not in tokenizer.chat_templates:
            raise RecipeError(
                f"The tokenizer {tokenizer.name} has no default chat template. Set `chat_template` under `tokenizer` "
                "to a Jinja file, or name a tokenizer that has one."
            )
        self.sources = {
            name: text for name, text in tokenizer.chat_templates.items() if name in ("default", "tool_use")
        }
        compiled = {name: _compile(source, options.date) for name, source in self.sources.items()}
        skips = options.on_bad_row == "skip"
        limited = {name: LimitedTemplate("chat_template", template, skips) for name, template in compiled.items()}
        self._plain = limited["default"]
        self._with_tools = limited.get("tool_use", self._plain)
        self._constants = {
            **compiled["default"].environment.globals,
            **tokenizer.named_tokens,
            "tools": None,
            "documents": None,
            "add_generation_prompt": False,
            **json.loads(json.dumps(options.template_args, default=str)),
        }

    def ignores_any(self, variables: dict[str, Any]) -> bool:
        """Whether one has a value, though no template names it."""
        sources = self.sources.values()
        return any(value and not any(name in text for text in sources) for name, value in variables.items())

    def render(self, messages: list[Message], tools: Any, variables: dict[str, Any]) -> str:
        names = {**self._constants, **variables, "messages": messages}
        if tools is not None:
            names["tools"] = tools
        template = self._plain if names["tools"] is None else self._with_tools
        try:
            return template.render(names)
        except (Runaway, TooSlow, RecipeError):
            raise
        except Exception as error:  # noqa: BLE001 - a template is a program, and can raise anything
            message = printable(" ".join(str(error).split())[:_LONGEST_MESSAGE]).rstrip(".")
            fault = _Raised if type(error) is jinja2.TemplateError else BadRow
            raise fault(f"the chat template refuses it: {message or type(error).__name__}.") from None

    def render_accepted(self, conversation: Conversation) -> tuple[str, Spelling]:
        """The text of the first spelling that the template takes, and that spelling."""
        messages, tools, variables = conversation.messages, conversation.tools, conversation.variables
        try:
            return self.render(messages, tools, variables), as_given
        except Runaway:
            raise
        except BadRow as refusal:
            refusals = [refusal]
        for spell in other_spellings(messages):
            try:
                return self.render(spell(messages), tools, variables), spell
            except BadRow as refusal:
                refusals.append(refusal)
        raise next((refusal for refusal in refusals if isinstance(refusal, _Raised)), refusals[0])

    def render_open(self, conversation: Conversation, spell: Spelling) -> str:
        """Up to the end of the last turn's text, as `continue_final_message` gives it."""
        *earlier, last = spell(conversation.messages)
        tagged = [*earlier, {**last, "content": last["content"] + _GOES_ON}]
        text, tag, rest = self.render(tagged, conversation.tools, conversation.variables).rpartition(_GOES_ON.strip())
        if not tag or last["content"].strip() not in text:
            raise BadRow("the chat template does not print the last turn as it is, so the model cannot go on from it.")
        return text if rest.startswith(" ") else text.rstrip()


@lru_cache(16)  # A worker makes a renderer for each file.
def _compile(source: str, date: datetime.date) -> jinja2.Template:
    try:
        return compile_limited(ChatEnvironment(date), source)
    except jinja2.TemplateSyntaxError as error:
        raise RecipeError(
            f"The `chat_template` is not valid Jinja, at its line {error.lineno}: {error.message}"
        ) from None
    except (SyntaxError, RecursionError) as error:
        raise RecipeError(f"The `chat_template` cannot be compiled: {error}") from None
