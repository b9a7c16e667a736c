"""The paths and modules that code names. A compiled library opens files out of Python's sight, so those count too."""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import groupby, islice
from pathlib import Path
from typing import Any, NamedTuple

from pretok_dagster.records.user_code.code import imports_in
from pretok_dagster.records.user_code.project import Project

LONGEST_PATH = 1024
_MOST_IN_A_FOLDER = 1000
_READ_BY_COMPILED_CODE = (".parquet", ".arrow", ".feather", ".db", ".sqlite", ".bin", ".model", ".onnx", ".safetensors")
_TAKE_A_KEY = ("get", "pop", "setdefault", "Drop")


class Mention(NamedTuple):
    """A string that may be a path. A word that is used as a key, as in `record["output"]`, is no folder."""

    text: str
    may_be_folder: bool = True


def modules_in(tree: ast.Module) -> set[str]:
    return {".".join(module) for level, module, _ in imports_in(tree) if not level}


def mentions_in(tree: ast.Module) -> Iterator[Mention]:
    """Its string literals, but for where it writes. Those that `/` or `join` put side by side come as one."""
    joined: set[ast.AST] = set()
    outputs = _outputs(tree)
    for node in ast.walk(tree):
        if node in outputs:
            continue
        if node not in joined:
            for is_text, run in groupby(_path_parts(node, joined), lambda part: _text_of(part) is not None):
                if is_text:
                    yield Mention(os.path.join("", *filter(None, map(_text_of, run))))
        takes_path = isinstance(node, ast.Assign | ast.AnnAssign | ast.keyword | ast.arguments) or (
            isinstance(node, ast.Call) and _called(node) not in _TAKE_A_KEY
        )
        for child in ast.iter_child_nodes(node):
            if child not in joined and child not in outputs and (text := _text_of(child)):
                yield Mention(text, takes_path or "/" in text)


def strings_in(value: Any) -> Iterator[str]:
    """Of arguments, at any depth."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from strings_in(item)


def paths_of(mention: Mention, starts: list[Path], project: Project) -> Iterator[Path]:
    """What it names from any of these folders. A folder comes with all below it."""
    text = os.path.expanduser(mention.text) if mention.text.startswith("~/") else mention.text
    # `folder + "/words.parquet"` makes a relative path look absolute.
    for spelling in {text, text.lstrip("/")} - {""}:
        for start in starts:
            joined = os.path.join(start, spelling)
            if os.path.isfile(joined) or (spelling == text and os.path.splitext(text)[1] in _READ_BY_COMPILED_CODE):
                yield project.absolute(joined)
            elif mention.may_be_folder and os.path.isdir(joined):
                yield from _below(project.absolute(joined), project)


def could_be_path(text: str) -> bool:
    return 0 < len(text) <= LONGEST_PATH and text.isprintable() and "://" not in text


def _below(folder: Path, project: Project) -> list[Path]:
    """Nothing, for a folder that is more likely named for another purpose."""
    holds_more = any(path.is_relative_to(folder) for path in (project.folder, *project.outputs, *project.data))
    if not (holds_more or len(folder.parts) <= 2 or any(map(folder.is_relative_to, project.data))):
        with suppress(OSError):
            if len(paths := list(islice(project.walk(folder), _MOST_IN_A_FOLDER + 2))) <= _MOST_IN_A_FOLDER + 1:
                return paths
    return []


def _outputs(tree: ast.Module) -> set[ast.AST]:
    """The expressions of the paths that it plainly writes. One function's log is no input of the file's others."""
    targets: list[ast.AST] = []
    for call in (node for node in ast.walk(tree) if isinstance(node, ast.Call)):
        arguments = [*call.args, *(keyword.value for keyword in call.keywords)]
        opens = _called(call) == "open" and any(re.fullmatch("[wax][bt+]*", _text_of(one) or "") for one in arguments)
        if opens or _called(call) in ("FileHandler", "basicConfig"):
            targets += [*arguments, call.func]
        elif _called(call) in ("write_text", "write_bytes"):
            targets.append(call.func)
    paths = (target.value if isinstance(target, ast.Attribute) else target for target in targets)
    names = {path.id for path in paths if isinstance(path, ast.Name)}
    for node in tree.body:
        if isinstance(node, ast.Assign) and getattr(node.targets[0], "id", None) in names:
            targets.append(node.value)
    return {node for target in targets for node in ast.walk(target)}


def _path_parts(node: ast.AST, joined: set[ast.AST]) -> list[ast.AST]:
    """The operands of a chain of `/`, or of a call that joins paths. Adds the literals among them to `joined`."""
    parts: list[ast.AST] = []
    while isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div):
        joined.add(node)
        parts.insert(0, node.right)
        node = node.left
    if isinstance(node, ast.Call) and _called(node) in ("join", "joinpath", "Path"):
        joined.add(node)
        parts[:0] = node.args
    elif parts:
        parts.insert(0, node)
    joined.update(part for part in parts if isinstance(part, ast.Constant))
    return parts


def _called(call: ast.Call) -> str | None:
    return getattr(call.func, "attr", None) or getattr(call.func, "id", None)


def _text_of(node: ast.AST) -> str | None:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None
