"""The Jinja2 environment of templates, in which time, memory and output are bounded.

Jinja's sandbox guards attributes, but not resources. Here, besides:

* Every lap of a loop, call, look-up and comparison checks the time.
* Every value that a template makes is weighed, and charged to one budget for the rendering.
* An operation that can make much from little, such as `*` or `center`, is estimated first.
* Only listed filters and methods exist, since nothing can interrupt one that is under way.
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, MappingView, Sized
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, is_dataclass
from datetime import date, time
from functools import wraps
from time import thread_time
from typing import Any

from jinja2 import StrictUndefined, Undefined, nodes
from jinja2.runtime import Context, LoopContext, Macro
from jinja2.sandbox import ImmutableSandboxedEnvironment, SecurityError, safe_range
from jinja2.utils import Namespace
from jinja2.visitor import NodeTransformer
from markupsafe import Markup

from harnest._text import as_json, strip_fences

MAX_SIZE = 5_000_000
"""The characters in the output, and in any value that a template makes or filters."""
MAX_MADE = 50_000_000
"""The characters in all the values that one rendering makes."""
MAX_SECONDS = 2.0
"""Of processor time, so that a busy machine fails no template."""
MAX_BITS = 10_000

_ITEM = 8
"""What an item weighs, besides its text."""

GLOBALS: dict[str, Any] = {"range": safe_range, "namespace": lambda **fields: Namespace(fields)}

_PEEKING_FILTERS = "count d default first last length"
"""These take no longer for a larger value, and make nothing."""
_OTHER_FILTERS = """abs batch capitalize center dictsort e escape float format groupby indent int
    items join list lower map max min reject rejectattr replace reverse round select selectattr
    slice sort string sum title trim truncate unique upper urlencode wordcount"""
_METHODS: dict[Any, str] = {
    str: """capitalize casefold center count endswith find format isalnum isalpha isdigit islower
        isspace isupper join ljust lower lstrip partition removeprefix removesuffix replace rjust
        rsplit rstrip split splitlines startswith strip title upper zfill""",
    Mapping: "get items keys values",
    list | tuple: "count index",
    date | time: "isoformat strftime",
    LoopContext: "changed cycle",
}


@dataclass
class _Budget:
    deadline: float
    made: int = 0


# Unset while Jinja compiles, which keeps it from working out constants beyond these bounds.
_budget: ContextVar[_Budget] = ContextVar("budget")


@contextmanager
def bounded() -> Iterator[None]:
    token = _budget.set(_Budget(thread_time() + MAX_SECONDS))
    try:
        yield
    finally:
        _budget.reset(token)


def _tick(value: Any = None) -> Any:
    if thread_time() > _budget.get().deadline:
        raise SecurityError(f"it takes more than {MAX_SECONDS:g} seconds")
    return value


def _allow(size: float) -> None:
    if size > MAX_SIZE:
        raise SecurityError(f"a value or the output would pass {MAX_SIZE:,} characters")


def _allow_bits(bits: int) -> None:
    if bits > MAX_BITS:
        raise SecurityError(f"a number would pass {MAX_BITS:,} bits")


def _weigh(value: Any) -> int:
    """About the length of its text. A part counts each time that it appears."""
    total, waiting = 0, [value]
    while waiting:
        item = waiting.pop()
        if isinstance(item, str | bytes):
            total += len(item)
        elif isinstance(item, int):
            total += item.bit_length() // 3
        elif parts := _parts(item):
            total += _ITEM * len(parts)
            waiting += parts
        _allow(total)
    _tick()
    return total


def _parts(value: Any) -> list[Any]:
    if isinstance(value, Namespace):
        value = value._Namespace__attrs
    elif is_dataclass(value) or hasattr(type(value), "model_fields"):
        value = getattr(value, "__dict__", {})
    if isinstance(value, Mapping):
        return [*value, *value.values()]
    is_container = isinstance(value, list | tuple | set | frozenset | range | MappingView)
    return list(value) if is_container else []


def _made(value: Any) -> Any:
    if isinstance(value, Iterator):
        value = list(map(_tick, value))
    elif isinstance(value, Markup):  # It would escape whatever it is added to.
        value = str(value)
    elif isinstance(value, int):
        _allow_bits(value.bit_length())
    budget = _budget.get()
    budget.made += _weigh(value)
    if budget.made > MAX_MADE:
        raise SecurityError(f"its values would pass {MAX_MADE:,} characters in all")
    return value


def _estimate(operation: str, subject: Any, given: list[Any]) -> float:
    """A bound on what an operation makes or costs, where that can far exceed what it takes."""
    size, extra = _weigh(subject), _weigh(given)
    count = len(subject) if isinstance(subject, Sized) else size
    widest = max((abs(each) for each in given if isinstance(each, int | float)), default=0)
    longest = max((len(each) for each in given if isinstance(each, str)), default=0)
    match operation:
        case "center" | "ljust" | "rjust" | "zfill" | "round":
            return widest * (1000 if operation == "round" else 1)
        case "batch" | "slice":
            return widest * extra
        case "indent":
            return size + (len(str(subject).splitlines()) + 1) * max(widest, longest, 4)
        case "tojson":
            return size + as_json(subject, 0).count("\n") * max(widest, longest) * _depth(subject)
        case "join":  # The filter is given the separator, and the method is called on it.
            return count * longest
        case "str.join":
            return size * sum(len(each) for each in given if isinstance(each, Sized))
        case "replace":
            texts = [str(each) for each in given]
            places = max((str(subject).count(text) for text in texts[:2]), default=0)
            return places * max(map(len, texts), default=0)
        case "format":
            return _formatted(str(subject), given)
        case "strip" | "lstrip" | "rstrip" | "trim" | "rsplit":  # These can take quadratic time.
            return size * longest / 100
        case "sum" if any(isinstance(each, list | tuple) for each in given):
            return size * count / 100
    return 0


def _depth(value: Any) -> int:
    return 1 + max(map(_depth, _parts(value)), default=0)


def _formatted(pattern: str, given: list[Any]) -> float:
    """For `%` and `str.format`: each field may repeat the arguments, or be padded or precise."""
    specs = re.findall(r"(?:[%)][-+ #\d.*]*|:[^{}:]*)", pattern)
    widths = [int(digits[:12]) for spec in specs for digits in re.findall(r"[1-9]\d*", spec)]
    fields = pattern.count("%") + pattern.count("{")
    if re.search(r"\{[^{}]*\{", pattern.replace("{{", "")) or any("*" in each for each in specs):
        raise SecurityError("a format's width must be written in the format")
    return sum(widths) + fields * _weigh(given)


def _guarded(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    skipped = int(hasattr(function, "jinja_pass_arg"))

    @wraps(function)
    def guarded(*args: Any, **named: Any) -> Any:
        subject, *given = args[skipped:]
        _allow(_estimate(name, subject, [*given, *named.values()]))
        return _made(function(*args, **named))

    return guarded


def _timed(function: Callable[..., Any]) -> Callable[..., Any]:
    return wraps(function)(lambda *args, **named: _tick(function(*args, **named)))


def _shown(value: Any) -> str:
    _weigh(value)
    is_structure = isinstance(value, Mapping | list | tuple | set | frozenset | MappingView)
    if is_structure or is_dataclass(value) or hasattr(type(value), "model_fields"):
        value = as_json(list(value) if isinstance(value, MappingView) else value)
    return str(_made(str(value)))


def _joined(pieces: Iterable[str]) -> str:
    kept, size = [], 0
    for piece in pieces:
        _allow(size := size + len(piece))
        kept.append(piece)
    return str(_made("".join(kept)))


def _from_json(text: Any) -> Any:
    try:
        return json.loads(str(text))
    except json.JSONDecodeError as error:
        raise ValueError(f"fromjson was given no JSON: {error}") from None


class Sandbox(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset(["+", "*", "**", "%"])
    concat = staticmethod(_joined)  # type: ignore[assignment]

    def __init__(self) -> None:
        super().__init__(
            undefined=StrictUndefined, finalize=_shown, optimized=False, keep_trailing_newline=True
        )
        others = {name: self.filters[name] for name in _OTHER_FILTERS.split()} | {
            "tojson": as_json,
            "fromjson": _from_json,
            "strip_fences": lambda text: strip_fences(str(text)),
        }
        self.globals = {}
        self.tests = {name: _timed(test) for name, test in self.tests.items()}
        self.filters = {
            **{name: _timed(self.filters[name]) for name in _PEEKING_FILTERS.split()},
            **{name: _guarded(name, function) for name, function in others.items()},
            # For `metered`, under names that a template cannot write.
            "<tick>": _tick,
            "<made>": _made,
            "<concat>": lambda operands: _joined(map(_shown, operands)),
            "<method>": self._method,
        }

    def getattr(self, obj: Any, attribute: str) -> Any:
        return self.getitem(obj, attribute)

    def getitem(self, obj: Any, argument: Any) -> Any:
        """Only ever data: `parsed.items` is a key, and `parsed.items()` goes to `_method`."""
        _tick()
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
            found = _tick(method(*args, **named))
            return found if name == "get" else list(found)
        _allow(_estimate("str.join" if name == "join" else name, owner, [*args, *named.values()]))
        return _made((self.wrap_str_format(method) or method)(*args, **named))

    def call(self, context: Context, function: Any, /, *args: Any, **named: Any) -> Any:  # type: ignore[override]
        is_ours = any(function is each for each in GLOBALS.values())
        if not is_ours and not isinstance(function, Macro | LoopContext | Undefined):
            raise SecurityError(f"a template cannot call a {type(function).__name__}")
        return _tick(super().call(context, function, *args, **named))

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if isinstance(left, int) and isinstance(right, int):
            if operator == "**" and abs(left) > 1:
                _allow_bits((left.bit_length() - 1) * right)
        elif operator == "*":
            for repeated, times in ((left, right), (right, left)):
                if isinstance(times, int) and isinstance(repeated, Sized):
                    _allow(_weigh(repeated) * times)
        elif operator == "%" and isinstance(left, str | bytes):
            _allow(_formatted(str(left), [right]))
        return _made(super().call_binop(context, operator, left, right))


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
