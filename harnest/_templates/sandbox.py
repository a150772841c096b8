"""The Jinja2 environment of templates, in which time, memory and output are bounded.

Jinja's sandbox guards attributes, but not resources. Here, besides:

* Every loop iteration, call, look-up and comparison checks the time.
* Every value that a template makes is weighed, and charged to one budget for the rendering.
* An operation that can make much from little, such as `*` or `center`, is estimated first.
* Only listed filters and methods exist, since nothing can interrupt one that is under way.
"""

import json
from collections.abc import Callable, Iterable, Mapping, Sized
from datetime import date, time
from functools import wraps
from typing import Any

from jinja2 import StrictUndefined, Undefined, nodes
from jinja2.exceptions import SecurityError
from jinja2.runtime import Context, LoopContext, Macro
from jinja2.sandbox import ImmutableSandboxedEnvironment, safe_range
from jinja2.utils import Namespace
from jinja2.visitor import NodeTransformer

from harnest._templates.budget import (
    allow,
    allow_bits,
    estimate,
    is_record,
    made,
    percent_size,
    tick,
    weigh,
)
from harnest._values.custom import REGISTERED
from harnest._values.text import as_json, as_text, strip_fences

_GLOBALS: dict[str, Any] = {"range": safe_range, "namespace": lambda **fields: Namespace(fields)}

_PEEKING_FILTERS = "count d default first last length"
"""These take no longer for a larger value, and make nothing."""
_OTHER_FILTERS = """abs batch capitalize center dictsort e escape float format groupby indent int
    items join list lower map max min reject rejectattr replace reverse round select selectattr
    slice sort string sum title trim truncate unique upper urlencode wordcount"""
_PRINTING_FILTERS = """capitalize center e escape format indent join lower replace string title trim
    upper urlencode"""
"""These turn what they are given into text."""
_METHODS: dict[Any, str] = {
    str: """capitalize casefold center count endswith find format isalnum isalpha isdigit islower
        isspace isupper join ljust lower lstrip partition removeprefix removesuffix replace rjust
        rsplit rstrip split splitlines startswith strip title upper zfill""",
    Mapping: "get items keys values",
    list | tuple: "count index",
    date | time: "isoformat strftime",
    LoopContext: "changed cycle",
}


def _guarded(name: str, function: Any) -> Callable[..., Any]:
    skipped, prints = int(hasattr(function, "jinja_pass_arg")), name in _PRINTING_FILTERS.split()

    @wraps(function)
    def guarded(*args: Any, **named: Any) -> Any:
        subject, *given = args[skipped:]
        allow(estimate(name, subject, [*given, *named.values()]))
        if prints:
            args, named = _printable(args), _printable(named)
        return made(function(*args, **named))

    return guarded


def _timed(function: Any) -> Callable[..., Any]:
    return wraps(function)(lambda *args, **named: tick(function(*args, **named)))


def _of_numbers(test: Any) -> Callable[..., Any]:
    """These tests use `%`, which would format text."""
    return lambda value, *args, **named: test(value + 0, *args, **named)


def _shown(value: Any) -> str:
    weigh(value)
    if isinstance(value, Mapping | list | tuple | set | frozenset) or _is_users(value):
        value = as_text(value)
    return str(made(str(value)))


def _is_users(value: Any) -> bool:
    return is_record(value) or REGISTERED.has(type(value))


class _Printable:
    """A value of a user's class that prints as `{{ value }}` does, not as its repr would (V6)."""

    def __init__(self, value: Any) -> None:
        self._value = value

    def __getattr__(self, name: str) -> Any:
        return _printable(getattr(self._value, name))

    def __repr__(self) -> str:
        return _shown(self._value)

    def __format__(self, spec: str) -> str:
        return format(self._value, spec) if spec else repr(self)


def _printable(value: Any) -> Any:
    if type(value) is dict:
        return {key: _printable(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_printable, value))
    return _Printable(value) if _is_users(value) else value


def _joined(pieces: Iterable[str]) -> str:
    kept, size = [], 0
    for piece in pieces:
        allow(size := size + len(piece))
        kept.append(piece)
    return str(made("".join(kept)))


def _from_json(text: Any) -> Any:
    try:
        return json.loads(str(text))
    except json.JSONDecodeError as error:
        raise ValueError(f"fromjson was given no JSON: {error}") from None


class Sandbox(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset(["+", "*", "**", "%"])
    concat = staticmethod(_joined)

    def __init__(self) -> None:
        super().__init__(
            undefined=StrictUndefined, finalize=_shown, optimized=False, keep_trailing_newline=True
        )
        others = {name: self.filters[name] for name in _OTHER_FILTERS.split()} | {
            "tojson": as_json,
            "fromjson": _from_json,
            "strip_fences": lambda text: strip_fences(str(text)),
        }
        self.globals = dict(_GLOBALS)
        self.tests = {name: _timed(test) for name, test in self.tests.items()}
        for name in ("divisibleby", "even", "odd"):
            self.tests[name] = _of_numbers(self.tests[name])
        self.filters = {
            **{name: _timed(self.filters[name]) for name in _PEEKING_FILTERS.split()},
            **{name: _guarded(name, function) for name, function in others.items()},
            # For `metered`, under names that a template cannot write.
            "<tick>": tick,
            "<made>": made,
            "<concat>": lambda operands: _joined(map(_shown, operands)),
            "<method>": self._method,
        }

    def getattr(self, obj: Any, attribute: str) -> Any:
        return self.getitem(obj, attribute)

    def getitem(self, obj: Any, argument: Any) -> Any:
        """Only ever data: `parsed.items` is a key, and `parsed.items()` goes to `_method`."""
        tick()
        if isinstance(obj, Mapping):
            return obj[argument] if argument in obj else self.undefined(obj=obj, name=argument)
        found = super().getitem(obj, argument)
        if callable(found) and not isinstance(found, Undefined | Macro):
            return self.undefined(obj=obj, name=argument)
        return found

    def _method(self, owner: Any, name: str, /, *args: Any, **named: Any) -> Any:
        if isinstance(owner, Undefined):
            owner._fail_with_undefined_error()
        if not any(isinstance(owner, cls) and name in ok.split() for cls, ok in _METHODS.items()):
            raise SecurityError(f"a template cannot call {name}() of a {type(owner).__name__}")
        method = getattr(owner, name)
        if isinstance(owner, Mapping):
            found = tick(method(*args, **named))
            return found if name == "get" else list(found)
        operation = f"str.{name}" if name in ("format", "join") else name  # Unlike the filters.
        allow(estimate(operation, owner, [*args, *named.values()]))
        if name == "format":
            args, named = _printable(args), _printable(named)
        return made((self.wrap_str_format(method) or method)(*args, **named))

    def call(self, context: Context, function: Any, /, *args: Any, **named: Any) -> Any:
        is_ours = any(function is each for each in _GLOBALS.values())
        if not is_ours and not isinstance(function, Macro | LoopContext | Undefined):
            raise SecurityError(f"a template cannot call a {type(function).__name__}")
        return tick(super().call(context, function, *args, **named))

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if isinstance(left, int) and isinstance(right, int):
            if operator == "**" and abs(left) > 1:
                allow_bits((left.bit_length() - 1) * right)
        elif operator == "*":
            for repeated, times in ((left, right), (right, left)):
                if isinstance(times, int) and isinstance(repeated, Sized):
                    allow(weigh(repeated) * times)
        elif operator == "%" and isinstance(left, str | bytes):
            allow(percent_size(str(left), [right]))
            right = _printable(right)
        return made(super().call_binop(context, operator, left, right))


def metered(tree: nodes.Template) -> nodes.Template:
    """Send through the sandbox what Jinja would compile to plain Python."""
    _Meter().visit(tree)
    return tree


def _through(name: str, node: nodes.Node, *args: nodes.Expr) -> nodes.Filter:
    return nodes.Filter(node, f"<{name}>", list(args), [], None, None, lineno=node.lineno)


class _Meter(NodeTransformer):
    def visit(self, node: nodes.Node, *args: Any, **kwargs: Any) -> nodes.Node:
        self.generic_visit(node)
        match node:
            case nodes.For():
                node.test = node.test and _through("tick", node.test)
                lap = _through("tick", nodes.Const(None, lineno=node.lineno))
                node.body.insert(0, nodes.ExprStmt(lap, lineno=node.lineno))
            case nodes.Compare():
                return _through("tick", node)
            case nodes.Concat():
                return _through("concat", nodes.List(node.nodes, lineno=node.lineno))
            case nodes.Call(node=nodes.Getattr(node=owner, attr=name)):
                call = _through("method", owner, nodes.Const(name), *node.args)
                call.kwargs, call.dyn_args = node.kwargs, node.dyn_args  # type: ignore[assignment]
                call.dyn_kwargs = node.dyn_kwargs
                return call
            case (
                nodes.List()
                | nodes.Dict()
                | nodes.Tuple(ctx="load")
                | nodes.Getitem(arg=nodes.Slice())
            ):
                return _through("made", node)
        return node
