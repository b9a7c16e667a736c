"""Keys and comments as the lines of a recipe. PyYAML writes the keys, a run at a time, and comments go between."""

import re
import textwrap
from collections.abc import Iterable
from typing import Any

import yaml

from pretok_dagster.core.safe_text import printable, redact

HEAD = "A pretok recipe. `pretok build` builds it. Relative paths start at this file's folder."

_PLAIN = re.compile(r"(?!(true|false|null|yes|no|on|off|y|n)$)[a-z_./][\w./-]*", re.IGNORECASE | re.ASCII)
_WIDTH = 120
_NEVER_FOLDED = 2**30


class WithVariables(str):
    """Text whose `${NAME}` is meant to be read from the environment."""


class _Dumper(yaml.SafeDumper):
    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, indentless=False)


def flow(value: Any) -> str:
    """On one line."""
    return _dumped(_node([value]))[1:-1]


def block(keys: dict[str, Any], indent: str = "") -> list[str]:
    """A key to a line. A list or mapping that is too long for one gets a line for each entry."""
    root = _node(keys)
    _unfold(root, _WIDTH - len(indent))
    return [indent + line for line in _dumped(root).split("\n")]


def comment(text: str, indent: str = "") -> list[str]:
    one_line = re.sub("[\n\u2028\u2029\ufffe\uffff]", " ", printable(redact(text)))
    return textwrap.wrap(
        one_line, _WIDTH, initial_indent=f"{indent}# ", subsequent_indent=f"{indent}# ", break_on_hyphens=False
    )


def entry(name: str, keys: dict[str, Any], remarks: Iterable[str] = ()) -> list[str]:
    """A source, an eval or a mixture, with comments below its keys."""
    comments = [line for remark in remarks for line in comment(remark, "    ")]
    return [f"  {flow(name)}:", *block(keys, "    "), *comments]


def _node(value: Any) -> yaml.Node:
    if isinstance(value, dict):
        pairs = [(_text(key), _node(item)) for key, item in value.items()]
        return yaml.MappingNode("tag:yaml.org,2002:map", pairs, flow_style=True)
    if isinstance(value, list):
        return yaml.SequenceNode("tag:yaml.org,2002:seq", list(map(_node, value)), flow_style=True)
    if isinstance(value, str):
        return _text(value if isinstance(value, WithVariables) else value.replace("${", "$${"))
    return yaml.representer.SafeRepresenter().represent_data(value)


def _text(text: str) -> yaml.Node:
    return yaml.ScalarNode("tag:yaml.org,2002:str", str(text), style=None if _PLAIN.fullmatch(text) else '"')


def _unfold(node: yaml.Node, width: int) -> None:
    if isinstance(node, yaml.CollectionNode):
        node.flow_style = False
    for key, item in node.value if isinstance(node, yaml.MappingNode) else ():
        if isinstance(item, yaml.CollectionNode) and len(f"{key.value}: {_dumped(item)}") > width:
            _unfold(item, width - 2)


def _dumped(node: yaml.Node) -> str:
    return yaml.serialize(node, Dumper=_Dumper, allow_unicode=True, width=_NEVER_FOLDED).rstrip("\n")
