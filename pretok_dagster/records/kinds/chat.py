"""`chat`: a conversation with at least one reply to train on."""

from collections.abc import Sequence
from itertools import takewhile
from typing import Any

from pretok_dagster.core.errors import BadRow
from pretok_dagster.reading.records import Fields
from pretok_dagster.recipe.sources.chat import ChatSource
from pretok_dagster.records.chats.conversation import Conversation
from pretok_dagster.records.chats.reader import ConversationReader
from pretok_dagster.records.content import Identity, Words, said_by, spoken, unspoken, words_of_turns
from pretok_dagster.records.kinds.parser import Parser

_REVISION = 5
"""Shards from before it may lack parts of a chat, or take two chats that differ for one."""


class ChatParser(Parser[ChatSource, Conversation]):
    def __init__(self, options: ChatSource) -> None:
        super().__init__(options)
        self._reader = ConversationReader(options)
        self.prompt_template = self._reader.prompt_template

    def columns(self) -> list[str]:
        return self._reader.columns()

    def optional_fields(self) -> list[str]:
        options = self.options
        paths = [options.system, options.history, options.reasoning, options.tools, *options.template_fields.values()]
        return [path for path in paths if isinstance(path, str)]

    def depends_on(self) -> dict[str, Any]:
        return {"revision": _REVISION}

    def parse(self, fields: Fields) -> Conversation:
        conversation = self._reader.read(fields)
        if self.options.train_on != "all" and not self.chosen_replies(conversation):
            if any(message["role"] == "assistant" for message in conversation.messages):
                raise BadRow(
                    "no reply is left to train on: `weight: 0`, a flag like it or `train_on: last` rules each out."
                )
            raise BadRow("it has no assistant turn, so there is nothing to train on.")
        return conversation

    def identity(self, item: Conversation) -> Identity:
        """Copies that differ in their flags, or in further keys of their turns, fall on one side."""
        said, rest, prompt = spoken(item), unspoken(item), said_by("user", item.messages)
        wording = prompt + said_by("assistant", item.messages)
        first = said_by("user", takewhile(lambda message: message["role"] != "assistant", item.messages))
        opening = None if first == prompt else first
        return Identity(said + rest, said if rest else None, prompt, wording, opening=opening)

    def words(self, item: Conversation) -> Words:
        return words_of_turns(item)

    def texts(self, item: Conversation) -> Sequence[str]:
        return item.texts()

    def chosen_replies(self, conversation: Conversation) -> set[int]:
        """The replies to train on or, where all else is trained, those to leave out."""
        replies = [at for at, message in enumerate(conversation.messages) if message["role"] == "assistant"]
        if self.options.train_on == "all":
            return set(replies) & conversation.muted
        return set(replies[-1:] if self.options.train_on == "last" else replies) - conversation.muted


PARSER = ChatParser
