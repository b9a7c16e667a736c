"""YAML text to plain values, with the line of every key, and `${VAR}` filled in."""

import os
import re
from dataclasses import dataclass, field
from typing import Any

import yaml

from pretok_dagster.core.errors import RecipeError
from pretok_dagster.core.safe_text import printable, quote, redact
from pretok_dagster.core.url_variables import UrlVariables

MAX_DEPTH = 32
MAX_VALUES = 100_000
MAX_CHARACTERS = 2**22
Place = tuple[str | int, ...]

# `${{ price }}` and `${% … %}` are a dollar sign and Jinja.
_VARIABLE = re.compile(r"\$\$\{|\$\{(?![{%])(?:(?P<name>\w+)(?::-(?P<default>[^{}]*))?\})?")
_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}
_PYTHON_FLOAT = re.compile(r"-?(\.[0-9]+|[0-9]+(\.[0-9]+)?[eE][-+]?[0-9]{1,2})")
_PASTED = re.compile(r"[“‘„].*[”’“]|[^\S \t].*|.*[^\S \t]")
_SECRET_NAME = re.compile(r"(api[_-]?key|secret|password)\Z", re.IGNORECASE)
_SPACE_AFTER_COLON = "Put a space between a key's colon and its value."
_ADVICE = {
    r"^ *\t": "Indent with spaces, not tabs.",
    r"[^\S \t]": "The line has a non-breaking or wide space. Type an ordinary one.",
    r"^```": "Remove the ``` lines.",
    r"^---": "A recipe is one document. Remove the `---`.",
    r"[{\[].*\$\{": "Within braces or brackets, put quotes around a value that holds `${…}`.",
    r'"[^"]*\\': "In double quotes a backslash starts an escape. Use single quotes, or `/` in a path.",
    r"[:,\[-] *([*@%!&`]|\{[{%])": "Put quotes around a value that starts with `*`, `@`, `!`, `&`, `%` or `{{`.",
    r"^\s*[\w-]+:\S": _SPACE_AFTER_COLON,
    r"^[^{\[]*: .*:( |$)": "Put quotes around a value that holds `: `, and give each key its own line.",
}
"""What a line that the parser stopped at may show, and what to do about it."""


@dataclass
class YamlText:
    """Plain words are typed by JSON's rules, so that `no`, `007` and `1.10` stay as they were typed.

    `url_variables` has those of each URL that is read from, by the URL with their values in it.
    """

    origin: str
    lines: dict[Place, int] = field(default_factory=dict)
    url_variables: dict[str, UrlVariables] = field(default_factory=dict, repr=False)
    _as_written: dict[str, str] = field(default_factory=dict)
    _values: int = 0
    _characters: int = 0

    def parse(self, text: str) -> Any:
        try:
            self._check_events(text)
            root = yaml.compose(text, yaml.CBaseLoader)
        except yaml.MarkedYAMLError as error:
            raise self._syntax_fault(error, text) from None
        except yaml.reader.ReaderError as error:
            line = text.encode().count(b"\n", 0, error.position) + 1
            raise self._fault(line, f"character {error.character:#x} is not allowed. Save the file as UTF-8.") from None
        return None if root is None else self._value(root, (), 0)

    def written_part(self, place: Place) -> Place:
        """The key itself, or the nearest key above it that was written."""
        while place and place not in self.lines:
            place = place[:-1]
        return place

    def line_of(self, place: Place) -> int:
        return self.lines.get(self.written_part(place), 1)

    def without_environment(self, message: str) -> str:
        """A message that quotes values as they were typed: what a variable holds may be a secret."""
        for filled, written in self._as_written.items():
            message = message.replace(repr(filled), quote(written)).replace(quote(filled), quote(written))
        return message

    def as_typed(self, value: Any) -> Any:
        """A parsed value with its variables put back, and with no secret in a URL."""
        if isinstance(value, dict):
            return {key: self.as_typed(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.as_typed(item) for item in value]
        if isinstance(value, str):
            return redact(self._as_written.get(value, value))
        return self._as_written.get(str(value), value)

    def _syntax_fault(self, error: yaml.MarkedYAMLError, text: str) -> RecipeError:
        stopped, begun = (mark.line if mark else None for mark in (error.problem_mark, error.context_mark))
        stopped, lines = stopped or 0, re.split("\r\n|[\r\n\x85\u2028\u2029]", text)
        problem = f"not valid YAML: {(error.problem or '').removeprefix('but ')}"
        # A key with no space after its colon shows only on the next line.
        for suspect in (stopped, max(0, stopped - 1)):
            shown = "".join(lines[suspect : suspect + 1])[:500].partition(" #")[0]
            for sign, advice in _ADVICE.items():
                if re.search(sign, shown) and (suspect == stopped or re.match(r"\s*[\w-]+:[^ \t]", shown)):
                    return self._fault(suspect + 1, f"{problem}. {advice}")
        since = f", from line {begun + 1} on" if begun is not None and begun != stopped else ""
        return self._fault(stopped + 1, f"{problem}. Check the indentation, quotes and brackets{since}.")

    def _check_events(self, text: str) -> None:
        """Before any tree is built, since building one recurses."""
        depth = 0
        for event in yaml.parse(text, yaml.CBaseLoader):
            line = event.start_mark.line + 1 if event.start_mark else 1
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH:
                raise self._fault(line, f"nested more than {MAX_DEPTH} deep.")
            if getattr(event, "tag", None):
                raise self._fault(line, "a recipe has no YAML tags. Put quotes around a value that starts with `!`.")

    def _value(self, node: yaml.Node, place: Place, depth: int) -> Any:
        self._values += 1
        self._characters += len(node.value)
        if self._values > MAX_VALUES or self._characters > MAX_CHARACTERS or depth > MAX_DEPTH:
            raise self._fault(_line(node), "with its aliases expanded, it is larger or deeper than a recipe may be.")
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, place, depth)
        if isinstance(node, yaml.SequenceNode):
            items = [self._value(item, (*place, position), depth + 1) for position, item in enumerate(node.value)]
            for position, (item, written) in enumerate(zip(items, node.value, strict=True)):
                self.lines[(*place, position)] = _line(written)
                if isinstance(item, str):
                    self.lines[(*place, item)] = _line(written)
            return items
        assert isinstance(node, yaml.ScalarNode)
        self._refuse_typed_secret(node, place)
        text = self._filled(node, place)
        if node.style:
            return text
        is_free_form = place[:1] == ("storage_options",) or place[2:3] == ("template_args",) or _in_arguments(place)
        if is_free_form and text.lower() in ("yes", "no", "on", "off"):
            raise self._fault(_line(node), f"write true or false, or put quotes around `{text}` if it is text.")
        if _in_arguments(place) and _PYTHON_FLOAT.fullmatch(text):
            return float(text)
        return _typed(text, is_free_form)

    def _filled(self, node: yaml.ScalarNode, place: Place) -> str:
        text, rest, places = "", 0, []
        for found in _VARIABLE.finditer(self._text(node)):
            text += node.value[rest : found.start()]
            value, rest = self._variable(found, node), found.end()
            if found["name"] and os.environ.get(found["name"]):
                places.append((found["name"], len(text), len(text) + len(value)))
            text += value
        text += node.value[rest:]
        if text != node.value:
            self._as_written[text] = node.value
        # Outputs are opened by their path, so that of the store stays whole.
        if places and "://" in text.removeprefix("file://") and place != ("store",):
            self.url_variables[text] = UrlVariables.of(text, places)
        return text

    def _refuse_typed_secret(self, node: yaml.ScalarNode, place: Place) -> None:
        """Manifests and dataset cards have a function's arguments as they were typed."""
        if not _in_arguments(place) or node.value.lower() in _WORDS:
            return
        variables = [found for found in _VARIABLE.finditer(node.value) if found["name"]]
        if variables and not any(found["default"] for found in variables):
            return
        for key in filter(_SECRET_NAME.search, map(str, place[3:])):
            name = re.sub(r"\W", "_", key).upper()
            raise self._fault(
                _line(node),
                f"`{key}` seems to be a secret, and dataset cards show such arguments. Put it in the environment, "
                f'and write "${{{name}}}" here.',
            )

    def _mapping(self, node: yaml.MappingNode, place: Place, depth: int) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        for key, value in node.value:
            if key.value == "<<":
                for base in reversed(value.value) if isinstance(value, yaml.SequenceNode) else [value]:
                    if not isinstance(base, yaml.MappingNode):
                        raise self._fault(_line(key), "`<<` takes a mapping.")
                    merged.update(self._value(base, place, depth + 1))
        own: dict[str, int] = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise self._fault(_line(key), "a key must be a word. Put quotes around a value that starts with `{{`.")
            if (name := self._text(key)) == "<<":
                continue
            if ":" in name and node.flow_style and not (key.style or value.value):
                raise self._fault(_line(key), f"a key has no value. {_SPACE_AFTER_COLON}")
            if name in own:
                raise self._fault(_line(key), f"{quote(name)} is already set on line {own[name]}. Keep one of the two.")
            own[name] = self.lines[(*place, name)] = _line(key)
            merged[name] = self._value(value, (*place, name), depth + 1)
        return merged

    def _text(self, node: yaml.ScalarNode) -> str:
        if "\0" in node.value:
            raise self._fault(_line(node), "`\\0` in double quotes is the NUL character. Use single quotes.")
        if not node.style and _PASTED.fullmatch(node.value[:1] + node.value[1:][-1:]):
            raise self._fault(_line(node), "it has curly quotes or a non-breaking space. Type ordinary ones.")
        return node.value

    def _variable(self, found: re.Match[str], node: yaml.Node) -> str:
        name, default = found["name"], found["default"]
        if found[0] == "$${":
            return "${"
        if name is None:
            raise self._fault(
                _line(node), "write a variable as ${NAME} or ${NAME:-default}, and a plain `${` as `$${`."
            )
        if default is not None:
            return os.environ.get(name) or default
        if name not in os.environ:
            message = f"the environment variable {name} is not set. Set it, or write ${{{name}:-default}}."
            raise self._fault(_line(node), message)
        return os.environ[name]

    def _fault(self, line: int, message: str) -> RecipeError:
        return RecipeError(printable(f"{self.origin}, line {line}: {message}"))


def _in_arguments(place: Place) -> bool:
    """Whether it lies in those of a transform, or of an attribute's function."""
    return place[2:3] == ("transform_args",) or place[2:5:2] == ("attributes", "args")


def _line(node: yaml.Node) -> int:
    return node.start_mark.line + 1


def _typed(word: str, is_free_form: bool) -> Any:
    """Outside free-form sections a number may stand for text, so it is one only if it would print as typed."""
    if word.lower() in _WORDS:
        return _WORDS[word.lower()]
    if re.fullmatch(r"0|-?[1-9][0-9]{0,30}", word):
        return int(word)
    if re.fullmatch(r"-?[0-9]+\.[0-9]+(e[-+][0-9]+)?", word) and (is_free_form or str(float(word)) == word):
        return float(word)
    return word
