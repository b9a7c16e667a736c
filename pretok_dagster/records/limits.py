"""Limits on the time and the output of a Jinja template. Jinja's sandbox has none."""

import time
from typing import Any

import jinja2
from jinja2 import nodes
from jinja2.runtime import Context
from jinja2.visitor import NodeTransformer

from pretok_dagster.core.errors import BadRow, Dropped, RecipeError

MAX_SECONDS = 3.0
"""Of CPU time, for one render."""

_FREE_CHARACTERS = 2**22
_MAX_GROWTH = 16
"""A render may have `_FREE_CHARACTERS`, plus this many times the size of its input."""

_MAX_BITS = 2**16
_STEPS_PER_CHECK = 64
_MAX_SKIPPED = 2
_TAKE_A_WIDTH = {"batch", "center", "expandtabs", "indent", "ljust", "rjust", "slice", "tojson", "zfill"}
_MAY_GROW = (nodes.Add, nodes.Concat, nodes.Call, nodes.Filter)


TOO_SLOW = "too_slow"
"""The reason of a record whose render ran out of time. It always stops the build, so no ledger has it."""
_ADVICE = "Look in it for a loop or a repetition without end."


class Runaway(BadRow):
    """A template made too much of this record."""


class TooSlow(Dropped):
    """A template ran out of time. That depends on the machine, so it is no bad row, which could be skipped."""


class _Exceeded(Exception):
    pass


class LimitedTemplate:
    """A template from `compile_limited`, whose recipe key is `key`.

    A block's faults are looked at only once it is done, so after one that will stop the build, the rest fail at once.
    Where the source `skips_bad_rows`, the third runaway stops it.
    """

    def __init__(self, key: str, template: jinja2.Template, skips_bad_rows: bool) -> None:
        self._key = key
        self._template = template
        self._skips_bad_rows = skips_bad_rows
        self._faults: list[str] = []
        self._is_too_slow = False

    def render(self, names: dict[str, Any]) -> str:
        """`names` must hold the environment's globals too: merging them in costs as much as a short render."""
        if self._is_too_slow:
            raise self._too_slow()
        if self._faults and not self._skips_bad_rows:
            raise Runaway(self._faults[0])
        template = self._template
        meter = _Meter(template.environment, names, None, template.blocks)
        try:
            text = "".join(template.root_render_func(meter))
            if len(text) > meter.allowed:
                meter.check_size(len(text))
            return text
        except RecursionError:
            raise BadRow(f"`{self._key}` calls itself without end, or the record is nested too deeply.") from None
        except TimeoutError:
            self._is_too_slow = True
            raise self._too_slow() from None
        except _Exceeded as limit:
            self._faults.append(f"`{self._key}` {limit}. {_ADVICE}")
        if len(self._faults) > _MAX_SKIPPED:
            raise RecipeError(
                f"On several records, {self._faults[0]} To see the first record's line, set `on_bad_row: fail`."
            )
        raise Runaway(self._faults[-1])

    def _too_slow(self) -> TooSlow:
        return TooSlow(TOO_SLOW, f"`{self._key}` does not end within {MAX_SECONDS:g} seconds. {_ADVICE}")


def compile_limited(environment: jinja2.Environment, source: str) -> jinja2.Template:
    """Adds the checks to the template, and their filters to `environment`."""
    environment.globals.pop("lipsum", None)  # Random text, of any length.
    for check in (_step, _printed, _kept, _width, _times, _power):
        environment.filters[check.__name__] = check
    tree = _AddChecks().visit(environment.parse(source))
    return environment.from_string(tree.set_environment(environment))


class _Meter(Context):
    """What one render has used. The clock and the size of the input are slow to read, so short renders read neither."""

    steps = 0
    printed = 0
    allowed = _FREE_CHARACTERS
    deadline: float | None = None

    def check_time(self) -> None:
        if self.deadline is None:
            self.deadline = time.thread_time() + MAX_SECONDS
        elif time.thread_time() > self.deadline:
            raise TimeoutError

    def check_size(self, size: int) -> None:
        if size > self.allowed == _FREE_CHARACTERS:
            self.allowed += _MAX_GROWTH * len(str(self.parent))
        if size > self.allowed:
            raise _Exceeded(f"makes more than {self.allowed:,} characters, far more than the record holds")


@jinja2.pass_context
def _step(meter: _Meter, _: None) -> None:
    meter.steps += 1
    if not meter.steps % _STEPS_PER_CHECK:
        meter.check_time()


@jinja2.pass_context
def _printed(meter: _Meter, value: Any) -> Any:
    if isinstance(value, str):
        meter.printed += len(value)
        if meter.printed > meter.allowed:
            meter.check_size(meter.printed)
    return value


@jinja2.pass_context
def _kept(meter: _Meter, value: Any) -> Any:
    if isinstance(value, (str, list, tuple)) and len(value) > meter.allowed:
        meter.check_size(len(value))
    return value


@jinja2.pass_context
def _width(meter: _Meter, value: Any) -> Any:
    if isinstance(value, int):
        meter.check_size(value)
    return value


@jinja2.pass_context
def _times(meter: _Meter, left: Any, right: Any) -> Any:
    for repeated, count in ((left, right), (right, left)):
        if isinstance(count, int):
            _check_bits(count.bit_length())
            if isinstance(repeated, str | list | tuple):
                meter.check_size(len(repeated if isinstance(repeated, str) else str(repeated)) * count)
    return left * right


@jinja2.pass_context
def _power(_: _Meter, base: Any, exponent: Any) -> Any:
    if isinstance(base, int) and isinstance(exponent, int):
        _check_bits((base.bit_length() - 1) * exponent)
    return base**exponent


def _check_bits(bits: int) -> None:
    if bits > _MAX_BITS:
        raise _Exceeded(f"makes a number of more than {_MAX_BITS:,} bits")


def _through(check: Any, value: nodes.Node, *arguments: nodes.Expr) -> nodes.Filter:
    """Jinja calls a filter directly, and does not run one that takes the context while it compiles."""
    return nodes.Filter(value, check.__name__, list(arguments), [], None, None, lineno=value.lineno)


def _checked_if_growing(value: Any) -> Any:
    return _through(_kept, value) if isinstance(value, _MAY_GROW) or value.find(nodes.Concat) else value


def _loops_over_turns(node: nodes.Node) -> bool:
    match node:
        case nodes.For(iter=nodes.Name(name=name) | nodes.Getitem(node=nodes.Name(name=name), arg=nodes.Slice())):
            return name.endswith("messages") and not node.recursive
    return False


class _AddChecks(NodeTransformer):
    def visit(self, node: nodes.Node, is_in_loop: bool = False, is_unbounded: bool = False) -> Any:
        """What runs once, or once for each turn of a chat, is not metered: that is most of the work of a render."""
        repeats = isinstance(node, nodes.For | nodes.Macro | nodes.CallBlock | nodes.Block)
        if repeats and (is_in_loop or not _loops_over_turns(node)):
            is_unbounded = True
        node = self.generic_visit(node, is_in_loop or repeats, is_unbounded)
        match node:
            case nodes.For() | nodes.Macro() | nodes.CallBlock() | nodes.Block() if is_unbounded:
                step = _through(_step, nodes.Const(None, lineno=node.lineno))
                node.body.insert(0, nodes.ExprStmt(step, lineno=node.lineno))
            case nodes.Output() if is_unbounded:
                node.nodes = [_through(_printed, piece) for piece in node.nodes]
            case nodes.Assign() if is_unbounded or not is_in_loop or isinstance(node.target, nodes.NSRef):
                node.node = _checked_if_growing(node.node)
            case nodes.Mul():
                return _through(_times, node.left, node.right)
            case nodes.Pow():
                return _through(_power, node.left, node.right)
            case nodes.Filter(name=name) | nodes.Call(node=nodes.Getattr(attr=name)) if name in _TAKE_A_WIDTH:
                node.args = [_through(_width, argument) for argument in node.args]
                for keyword in node.kwargs:
                    keyword.value = _through(_width, keyword.value)
            case nodes.Call():
                node.args = list(map(_checked_if_growing, node.args))
        return node
